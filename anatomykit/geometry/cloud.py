"""Point clouds."""

from dataclasses import dataclass

from anatomykit.compute.arrays import Array


@dataclass(frozen=True, eq=False)
class PointCloud:
    """`points` is (n, 3) and `colours`, if any, (n, 3) uint8. `name` is what messages call the cloud."""

    points: Array
    colours: Array | None = None
    name: str = ""
