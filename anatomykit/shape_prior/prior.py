"""A trained prior, and its stored form."""

from dataclasses import dataclass, field

import numpy as np

from anatomykit.compute.arrays import ON_HOST, Array
from anatomykit.errors import InputError
from anatomykit.geometry.archive import Archive
from anatomykit.shape_prior.grids import Frame

KIND = "shape prior"
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Prior:
    """The aligned training shapes, (n, *frame.shape), and where they lay.

    `shapes` are float16 signed distances in cells. `sizes`, (n,), are in millimetres. `usual_offset`, (d,), is the mean
    step from an image's centre to the organ's. `name` is what messages call the prior, and is never stored.
    """

    frame: Frame
    shapes: Array
    sizes: Array = field(metadata=ON_HOST)
    usual_offset: Array = field(metadata=ON_HOST)
    name: str = ""

    @property
    def dimension(self) -> int:
        return len(self.frame.shape)

    @property
    def usual_size(self) -> float:
        return float(np.median(self.sizes))

    def to_archive(self) -> Archive:
        arrays = {"shapes": self.shapes, "grid": self.frame.affine, "sizes": self.sizes}
        return Archive(KIND, FORMAT_VERSION, {**arrays, "usual_offset": self.usual_offset})

    @classmethod
    def from_archive(cls, archive: Archive) -> "Prior":
        archive.require(KIND, FORMAT_VERSION)
        arrays = shapes, grid, sizes, offset = [archive[key] for key in ("shapes", "grid", "sizes", "usual_offset")]
        dimension = shapes.ndim - 1
        if not (
            dimension in (2, 3)
            and min(shapes.shape) >= 2
            and all(values.dtype.kind == "f" for values in arrays)
            and (grid.shape, sizes.shape, offset.shape) == ((dimension + 1,) * 2, shapes.shape[:1], (dimension,))
            and sizes.min() > 0
            and np.linalg.det(grid) != 0
        ):
            raise InputError(f"this {KIND} is damaged: its arrays do not fit together", archive.name)
        return cls(Frame(grid, shapes.shape[1:]), shapes, sizes, offset, archive.name)
