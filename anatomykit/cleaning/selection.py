"""The quick half of cleaning, on the host: which points go, at this strength and with this guidance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from anatomykit.cleaning import thresholds as th
from anatomykit.cleaning.guidance import Guidance, deselected_points, marked_points
from anatomykit.cleaning.point_scores import Examination
from anatomykit.cleaning.reasons import Reason
from anatomykit.cleaning.settings import CleanSettings
from anatomykit.compute.arrays import Array
from anatomykit.compute.batches import each_batch, in_batches
from anatomykit.compute.groups import count_by, sum_by
from anatomykit.report import Report


@dataclass(frozen=True, kw_only=True, eq=False)
class Cleaning(Report):
    """`reasons` holds a `Reason` for each input point, as int8, and `probabilities` that it is an outlier."""

    reasons: Array
    probabilities: Array
    examination: Examination

    @property
    def kept(self) -> Array:
        return self.reasons == Reason.KEPT.value


def select_points(points: Array, examination: Examination, guidance: Guidance, settings: CleanSettings) -> Cleaning:
    """Remove the `points`, (n, 3), whose odds times the squared strength are over 1, then apply the ROI and marks.

    The figures give each body's centre in the points' frame. Like a scene's, their unit is taken to be the millimetre.
    """
    found, rows = examination.scores, examination.rows
    is_missing = found.reasons == Reason.NOT_FINITE
    doubts, limit = found.with_colour if settings.use_colour else found.by_shape, 1 / (1 + settings.strength**2)
    row_reasons = np.where((doubts > limit) | is_missing, found.reasons, Reason.KEPT.value)
    row_reasons[(row_reasons == Reason.ATTACHED) & (found.by_shape <= limit)] = Reason.COLOUR
    by_row = row_reasons, found.bodies, doubts
    reasons, bodies, doubts = in_batches(lambda batch: tuple(each.take(rows[batch]) for each in by_row), rows, 1)
    kept, warnings = reasons == Reason.KEPT.value, list(examination.warnings)
    if (removed := 1 - np.count_nonzero(kept) / np.count_nonzero(rows >= 0)) > th.WARN_REMOVED_FRACTION:
        warnings.append(f"{removed:.0%} of the points were removed, so look among them for true surface.")
    reasons[deselected_points(points, kept, bodies, examination, guidance, settings)] = Reason.DESELECTED
    if len(guidance.keep_marks) or len(guidance.remove_marks):
        to_keep, to_remove = marked_points(points, kept, found.at(rows), guidance, settings.mark_radius)
        reasons[to_remove & kept] = Reason.DESELECTED
        reasons[to_keep] = Reason.KEPT
    figures = {
        **_count_reasons(reasons),
        "bodies": _describe_bodies(points, (bodies + 1) * (reasons == Reason.KEPT.value)),
        **examination.figures,
    }
    return Cleaning(
        reasons=reasons, probabilities=doubts, figures=figures, warnings=tuple(warnings), examination=examination
    )


def _count_reasons(reasons: Array) -> dict[str, int]:
    kept, *removed = (int(np.count_nonzero(reasons == reason.value)) for reason in Reason)
    by_reason = {f"removed_{Reason(code).name.lower()}": count for code, count in enumerate(removed)}
    return {"input_points": len(reasons), "kept_points": kept, "removed_points": sum(removed), **by_reason}


def _describe_bodies(points: Array, labels: Array) -> list[dict[str, Any]]:
    """The size and centre of each body, largest first. Label 0 is for the removed points."""
    count = int(labels.max()) + 1

    def add_up(batch: slice) -> tuple[Array, Array]:
        own = labels[batch].astype(np.intp)
        return count_by(own, count)[1:], sum_by(own, points[batch], count)[1:]

    sizes, sums = (np.sum(parts, axis=0) for parts in zip(*each_batch(add_up, labels, 3), strict=True))
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    return [{"points": int(sizes[body]), "centre_mm": (sums[body] / sizes[body]).tolist()} for body in order]
