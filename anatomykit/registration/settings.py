"""The settings of a registration."""

from dataclasses import dataclass

from anatomykit.settings import JobSettings, setting


@dataclass(frozen=True, kw_only=True)
class RegistrationSettings(JobSettings):
    start: str = setting(
        "anywhere",
        "Search every pose, or refine the current one. With the published method, current is plain ICP.",
        label="Start from", choices=("anywhere", "current"), advanced=False,
    )  # fmt: skip
    edge_threshold: float = setting(
        0.25,
        "The weakest edge of a volume that ICP uses, as a share of the anatomy's strong gradients.",
        low=0.01, high=0.95,
    )  # fmt: skip
    edge_points: int = setting(4000, "The most moving points in the published method's ICP.", low=50)
    iterations: int = setting(100, "The most iterations of the published method's ICP.", low=1)
