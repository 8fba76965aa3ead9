"""Progress reports, which are also the places where a job can be cancelled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Progress:
    """Called by a method with its stage and how far it is. The listener cancels by raising `Cancelled`."""

    listener: Callable[[str, float], None] | None = None
    start: float = 0.0
    stop: float = 1.0
    viewer: Callable[[Any], None] | None = None

    def __call__(self, stage: str, fraction: float) -> None:
        if self.listener is not None:
            self.listener(stage, self._overall(fraction))

    def part(self, start: float, stop: float) -> "Progress":
        """The progress of a step that fills this share of the whole."""
        return Progress(self.listener, self._overall(start), self._overall(stop), self.viewer)

    def preview(self, make: Callable[[], Any]) -> None:
        """Offer the unfinished result, as a host value. It is made only if someone is watching."""
        if self.viewer is not None:
            self.viewer(make())

    def _overall(self, fraction: float) -> float:
        return self.start + (self.stop - self.start) * fraction


SILENT = Progress()
