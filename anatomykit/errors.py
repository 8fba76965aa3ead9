"""The two ways a job ends without a result and without being at fault."""


class InputError(ValueError):
    """The input or the settings cannot be used. The message is one sentence that names the source and the cause."""

    def __init__(self, cause: str, source: object = "") -> None:
        super().__init__(f"{source}: {cause}" if source else cause)


class Cancelled(Exception):
    """The caller stopped the job."""
