"""What either method makes of the patches, before the boundaries are refined among the faces."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from anatomykit.compute.arrays import Array


@dataclass(frozen=True, eq=False)
class CoarseParts:
    """`labels` holds each patch's part, or UNCLAIMED on a shell that has none. Patch `seeds[i]` lies in part i."""

    labels: Array
    seeds: Array
    figures: Mapping[str, float] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
