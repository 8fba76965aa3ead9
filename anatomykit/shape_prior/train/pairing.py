"""Noticing a label map that is paired with someone else's image."""

from collections.abc import Sequence

import numpy as np
import scipy
from scipy.special import bdtrc, stdtrit

from anatomykit.compute.arrays import Array, download, host_stage, namespace
from anatomykit.compute.batches import map_with_progress
from anatomykit.compute.progress import Progress
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.geometry.plane import flatten_slice
from anatomykit.geometry.vectors import length
from anatomykit.shape_prior.preprocess.grids import contains_point, crop_to_mask
from anatomykit.shape_prior.shapes.pose import boundary_with_normals, centroid_pose

#: How often a sound set may be warned about.
_FALSE_ALARMS = 0.05
#: Fewer cases leave too few wrong pairs to measure chance by.
_FEWEST_CASES = 4


def check_pairs(masks: Sequence[Image], images: Sequence[Image], progress: Progress) -> tuple[str, ...]:
    """A warning that names every label whose outline fits its image as a stranger's would. `masks` may hold integers.

    Only a blank image, or a label that lies outside its image, is refused.
    """
    fits = edge_fits(masks, images, progress)
    for image, fit in zip(images, np.diag(fits), strict=True):
        if fit == 0 and float(image.voxels.min()) == float(image.voxels.max()):
            raise InputError("it is blank", image.name)
    for mask, image in zip(masks, images, strict=True):
        box = crop_to_mask(mask)
        if not contains_point(image, centroid_pose(box.with_voxels(box.voxels != 0)).centre):
            raise InputError(f"its label lies outside {image.name}, the image paired with it", mask.name)
    suspects = [
        f"{masks[index].name} with {images[index].name}"
        + ("" if better is None else f" (it fits {images[better].name})")
        for index, better in suspect_pairs(fits).items()
    ]
    warning = f"These labels do not follow the edges in their scans, so check the pairs: {'; '.join(suspects)}."
    return (warning,) if suspects else ()


def suspect_pairs(fits: Array) -> dict[int, int | None]:
    """The labels whose own fit is unlike a right pair's, each with the image that it fits better, if one is free.

    Both tests take their scales from the set itself. Where right pairs fit no better than wrong ones, as in
    ultrasound, they say nothing.
    """
    if len(fits) < _FEWEST_CASES:
        return {}
    best = scipy.optimize.linear_sum_assignment(fits, maximize=True)[1]
    suspects = np.flatnonzero(_is_like_chance(fits, best) | _is_below_the_rest(fits, best)).tolist()
    return {at: int(best[at]) if at != best[at] == fits[at].argmax() else None for at in suspects}


def _is_like_chance(fits: Array, best: Array) -> Array:
    """A likelihood ratio test. The `best` assignment shows what a right pair scores, and the rest what chance does."""
    count, chance = len(fits), fits.astype(float)
    chance[np.arange(count), best] = np.nan
    # Some outlines fit any image, and some images any outline.
    usual = np.nanmean(chance, axis=1, keepdims=True)
    usual = usual + np.nanmean(chance - usual, axis=0)
    spread = np.sqrt(np.nansum((chance - usual) ** 2) / (count**2 - 3 * count + 1))
    scores = (fits - usual) / max(float(spread), 1e-6)
    right = max(float(np.median(scores[scipy.optimize.linear_sum_assignment(scores, maximize=True)])), 0)
    return right * (np.diag(scores) - right / 2) < np.log(_FALSE_ALARMS / count)


def _is_below_the_rest(fits: Array, best: Array) -> Array:
    """A t-test against the pairs that seem right, for organs that lie so alike that wrong pairs fit fairly well too."""
    count = len(fits)
    cases = np.arange(count)
    # A stranger's image is what the assignment has left over, so a kept pair must also beat its label's median fit.
    is_kept = (best == cases) & (np.diag(fits) > np.median(fits, axis=1))
    is_right = is_kept
    if 2 * is_right.sum() <= count:
        # By chance, about half of the labels and images are each other's best.
        is_right = (fits.argmax(axis=1) == best) & (fits.argmax(axis=0)[best] == cases)
        if bdtrc(is_right.sum() - 1, count, 0.5) > _FALSE_ALARMS:
            return np.zeros(count, bool)
    right = fits[cases, best][is_right]
    margin = stdtrit(len(right) - 1, 1 - _FALSE_ALARMS / count) * right.std(ddof=1) * np.sqrt(1 + 1 / len(right))
    return ~is_kept & (np.diag(fits) < right.mean() - margin)


def edge_fits(masks: Sequence[Image], images: Sequence[Image], progress: Progress) -> Array:
    """How well each label's outline runs along the edges of each image: 1 at best, and 0 by chance."""
    flats = list(map(flatten_slice, images))

    def fit_case(mask: Image) -> Array:
        box = crop_to_mask(flatten_slice(mask))
        xp = namespace(box.voxels)
        with host_stage("pairing"):
            values = [value for value in download(xp.unique(box.voxels)).tolist() if value]
        return xp.stack([fit_label(crop_to_mask(box.with_voxels(box.voxels == value))) for value in values]).mean(
            axis=0
        )

    def fit_label(box: Image) -> Array:
        step = max(centroid_pose(box).size / 30, float(box.spacing.min()))
        points, normals = boundary_with_normals(box, 1.5 * step, 400)
        xp, dimension = namespace(points), points.shape[1]
        axes = xp.eye(dimension)
        if dimension == 2:
            directions = xp.stack([normals, normals[:, ::-1] * xp.asarray([1.0, -1.0])])
        else:
            first = xp.cross(normals, axes[xp.abs(normals).argmin(axis=1)])
            first /= length(first)[:, None] + 1e-9
            directions = xp.stack([normals, first, xp.cross(normals, first)])
        probes = xp.stack([points + step * directions, points - step * directions])
        # A probe along the outline averages both sides, since on a sharp edge it would fall to either by chance.
        aside = xp.stack([0 * normals, *[step / 2 * normals] * (dimension - 1)])
        probes = xp.stack([probes + aside, probes - aside])
        values = xp.nan_to_num(xp.stack([image.sample(probes) for image in flats], axis=-1), posinf=0, neginf=0).mean(
            axis=0
        )
        gradients = xp.abs(values[0] - values[1]).mean(axis=1)
        across, along = gradients[0], gradients[1:].mean(axis=0)
        return (across - along) / (across + along + 1e-20)

    fits = map_with_progress(fit_case, masks, masks[0].voxels, "Checking the pairs", progress)
    with host_stage("pairing"):
        return download(namespace(fits[0]).stack(fits))
