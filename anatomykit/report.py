"""What every result says about itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True, eq=False)
class Report:
    """The base of a method's result and of a Logic's.

    `figures` holds plain Python numbers, text and lists, under snake_case names that end in their unit (`_mm`, `_ml`,
    `_degrees`). Each warning is one sentence on why the result should not be trusted.
    """

    figures: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    device: str = "cpu"

    def summary(self) -> dict[str, Any]:
        """The report alone, ready for JSON or to start another result with `**`."""
        return {"figures": dict(self.figures), "warnings": self.warnings, "device": self.device}
