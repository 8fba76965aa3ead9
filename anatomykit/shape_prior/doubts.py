"""What a method found, and the reasons not to trust it."""

from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.shape_prior.lattice import smoothed

FAINT = "The segment's grey values barely differ from those around it, so it may not be the organ."
UNLIKE = "The segment is unlike the training shapes."


@dataclass(frozen=True, eq=False)
class Finding:
    """`field` is negative inside the organ, on any grid."""

    field: Image
    figures: dict[str, float]
    warnings: tuple[str, ...]


class NotFound(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(
            "the organ was not found; if it is there, in the contrast that was trained on, check the voxel size "
            "or mark the organ (--init)",
            name,
        )


def those_that_hold(doubts: dict[str, bool]) -> tuple[str, ...]:
    return tuple(doubt for doubt, holds in doubts.items() if holds)


def touches_edge(mask: Array) -> bool:
    return any(bool(mask.swapaxes(0, axis)[:: max(side - 1, 1)].any()) for axis, side in enumerate(mask.shape))


def brightness(grey: Image, inside: Array, size: float) -> float:
    """The share of the organ's surroundings that is darker than its median. Gain and offset do not change it."""
    xp = namespace(inside)
    around = ~inside & (smoothed(inside.astype(np.float32), 0.15 * size / grey.spacing) > 0.02)
    signs = xp.sign(xp.median(grey.voxels[inside]) - grey.voxels[around])
    return 0.5 + 0.5 * float(signs.sum()) / max(len(signs), 1)
