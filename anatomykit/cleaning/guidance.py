"""What a user adds to the findings: a choice among the bodies, and marks."""

from dataclasses import dataclass, field

import numpy as np

from anatomykit.cleaning.findings import Findings
from anatomykit.cleaning.reasons import Reason
from anatomykit.cleaning.settings import CleanSettings
from anatomykit.compute.arrays import Array
from anatomykit.compute.groups import argmin_by, count_by
from anatomykit.errors import InputError
from anatomykit.geometry.vectors import apply_affine, length

#: A mark's radius, unless set, as a share of the diagonal of the box of the kept points.
_MARK_SHARE = 0.02
#: A mark on a smaller piece than this means the place, and not the piece.
_LEAST_PIECE = 4


@dataclass(frozen=True, kw_only=True, eq=False)
class Guidance:
    """`to_roi` maps the world to where the ROI is the cube from -1 to 1. Marks are (m, 3)."""

    to_roi: Array | None = None
    roi_name: str = ""
    keep_marks: Array = field(default_factory=lambda: np.zeros((0, 3)))
    remove_marks: Array = field(default_factory=lambda: np.zeros((0, 3)))


def deselected(points: Array, kept: Array, bodies: Array, guidance: Guidance, settings: CleanSettings) -> Array:
    """The mask of kept points that the ROI or `largest_only` leaves out.

    An ROI takes each body that is mostly inside it, or else the one with the most points there.
    """
    chosen, count = kept.copy(), int(bodies.max()) + 1
    if guidance.to_roi is not None and kept.any():
        inside = np.zeros(len(kept), bool)
        inside[kept] = (np.abs(apply_affine(guidance.to_roi, points[kept])) <= 1).all(axis=1)
        if not inside.any():
            raise InputError("it holds no point of the specimen", guidance.roi_name)
        held = count_by(bodies[inside], count)
        is_taken = 2 * held > count_by(bodies[kept], count)
        is_taken[held.argmax()] |= not is_taken.any()
        chosen &= inside if settings.crop_to_roi else is_taken[bodies]
    if settings.largest_only:
        chosen &= bodies == count_by(bodies[chosen], count).argmax()
    return kept & ~chosen


def marked(points: Array, kept: Array, found: Findings, guidance: Guidance, radius: float | None) -> list[Array]:
    """The masks of points that are marked to keep, and to remove.

    A mark takes the whole piece that it is on. On the largest piece, or among strays, it takes a ball.
    """
    from anatomykit.compute.neighbours import NeighbourIndex  # Slicer imports this file at start-up, and SciPy is slow.

    rows = np.flatnonzero(found.shape_reasons != Reason.NOT_FINITE)
    points, pieces = points[rows].clip(-1e100, 1e100), found.pieces[rows]
    if radius is None:
        radius = _MARK_SHARE * float(length(np.ptp(points[kept[rows]] if kept.any() else points, axis=0)))
    sizes, masks = np.bincount(pieces), []
    for marks in guidance.keep_marks, guidance.remove_marks:
        masks.append(np.zeros(len(kept), bool))
        if len(marks):
            gaps, nearest = NeighbourIndex(marks).nearest(points)
            touched = np.minimum(argmin_by(nearest, gaps, len(marks)), len(rows) - 1)
            piece, is_on = pieces[touched], (gaps[touched] <= radius) & (nearest[touched] == np.arange(len(marks)))
            is_whole = is_on & (piece != sizes.argmax()) & (sizes[piece] >= _LEAST_PIECE)
            masks[-1][rows] = np.isin(pieces, piece[is_whole]) | (gaps <= radius) & ~is_whole[nearest]
    return masks
