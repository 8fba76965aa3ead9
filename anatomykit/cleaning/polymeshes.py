"""What the job needs from a PolyMesh, and the part of one that it removes."""

import numpy as np

from anatomykit.cleaning.reasons import REASON_ARRAY, Reason
from anatomykit.compute.arrays import Array
from anatomykit.geometry.polymesh import PolyMesh


def face_links(scan: PolyMesh) -> Array:
    """Pairs of points, (m, 2), that tie each face's corners to its first."""
    first = scan.corners[np.repeat(scan.offsets[:-1], np.diff(scan.offsets))]
    return np.column_stack([first, scan.corners])[first != scan.corners]


def removed_points(scan: PolyMesh, reasons: Array) -> PolyMesh:
    """The removed points that have a place to be drawn at, with their arrays and their reasons."""
    points = PolyMesh(scan.points, point_data={**scan.point_data, REASON_ARRAY: reasons.astype(np.uint8)})
    return points.with_points((reasons != Reason.KEPT) & (reasons != Reason.NOT_FINITE))
