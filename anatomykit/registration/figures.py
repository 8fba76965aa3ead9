"""A rigid motion in the words of a report."""

import math
from typing import Any

from anatomykit.compute.arrays import Array
from anatomykit.geometry.rigid import rotation_degrees
from anatomykit.geometry.vectors import apply_affine


def motion_figures(matrix: Array, centre: Array) -> dict[str, Any]:
    """A 4 x 4 world motion as turns about the R, A and S axes through `centre`, in that order, and then a shift."""
    rotation = matrix[:3, :3]
    about_r = math.atan2(rotation[2, 1], rotation[2, 2])
    about_a = math.atan2(-rotation[2, 0], math.hypot(rotation[0, 0], rotation[1, 0]))
    # Taken from what the first turn leaves, so that the three stay consistent when the second is a right angle.
    turned_a = math.cos(about_r) * rotation[:, 1] - math.sin(about_r) * rotation[:, 2]
    about_s = math.atan2(-turned_a[0], turned_a[1])
    return {
        "rotation_degrees": round(rotation_degrees(rotation), 3),
        "turns_degrees": _by_axis([math.degrees(turn) for turn in (about_r, about_a, about_s)]),
        "shift_mm": _by_axis((apply_affine(matrix, centre) - centre).tolist()),
        "centre_mm": _by_axis(centre.tolist()),
    }


def _by_axis(values: list[float]) -> dict[str, float]:
    # Adding zero turns -0.0 into 0.0.
    return {axis: round(value, 4) + 0.0 for axis, value in zip("RAS", values, strict=True)}
