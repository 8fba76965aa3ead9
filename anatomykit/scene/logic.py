"""What the five Logic classes share."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from anatomykit.compute.devices import Result, run_method
from anatomykit.compute.progress import Progress
from anatomykit.settings import JobSettings

Answer = TypeVar("Answer")


class Runner(Protocol):
    """Runs work that touches no node: at once in a script, and in a thread behind a panel."""

    def __call__(self, work: Callable[[Progress], Answer], /) -> Answer: ...


def reporting_to(listener: Callable[[str, float], None] | None) -> Runner:
    """A runner that works in the calling thread, and tells the listener each stage and the share done."""
    return lambda work: work(Progress(listener))


class JobLogic:
    """A job reads its nodes into values, calls `compute`, and only then adds its outputs to the scene."""

    runner: Runner = staticmethod(reporting_to(None))

    def compute(
        self, method: Callable[..., Result], inputs: Sequence[Any], settings: JobSettings, *, gainsFromGpu: bool
    ) -> Result:
        """`method(*inputs, settings, progress)`, on the chosen device and through the runner."""
        return self.runner(lambda progress: run_method(method, inputs, settings, progress, gains_from_gpu=gainsFromGpu))
