"""Training a prior from label maps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import download, namespace
from anatomykit.compute.progress import Progress
from anatomykit.errors import InputError
from anatomykit.geometry.distances import dice
from anatomykit.geometry.image import Image
from anatomykit.geometry.plane import flattened
from anatomykit.report import Report
from anatomykit.shape_prior.alignment import align
from anatomykit.shape_prior.grids import centre_of, covers, cropped
from anatomykit.shape_prior.pose import unturned_pose
from anatomykit.shape_prior.prior import Prior
from anatomykit.shape_prior.settings import TrainSettings

_FEW_SHAPES = 5
_UNLIKE_DICE = 0.5


@dataclass(frozen=True, kw_only=True, eq=False)
class Training(Report):
    prior: Prior


def train(
    masks: Sequence[Image], images: Sequence[Image] | None, settings: TrainSettings, progress: Progress
) -> Training:
    """A prior from boolean masks, none empty, on any grids in the world; all 3D, or all single slices.

    The paper learns nothing from grey values. `images`, one for each mask, give the field of view in which the organ's
    usual place is measured; without them the masks' own grids do.
    """
    _check(masks, images)
    aligned = align([flattened(mask) for mask in masks], progress.part(0, 0.95))
    progress("Measuring the shapes", 0.95)
    xp, poses = namespace(aligned.shapes), aligned.poses
    offsets = [pose.centre - centre_of(flattened(view)) for pose, view in zip(poses, images or masks, strict=True)]
    sizes = np.array([pose.size for pose in poses])
    prior = Prior(aligned.frame, aligned.shapes.astype(xp.float16), sizes, np.mean(offsets, axis=0))
    mean = aligned.shapes.mean(axis=0) < 0
    if not download(mean.any()):
        raise InputError("the labels have no shape in common, so they cannot be of one organ")
    overlaps = [dice(shape < 0, mean) for shape in aligned.shapes]
    warnings = [
        f"{mask.name} is unlike the other shapes (Dice {overlap:.2f} with their mean); check its label."
        for mask, overlap in zip(masks, overlaps, strict=True)
        if overlap < _UNLIKE_DICE
    ]
    if len(masks) < _FEW_SHAPES:
        warnings.append(f"{len(masks)} shapes say little about how the organ varies; a dozen is a good start.")
    figures = {
        "shapes": len(masks),
        "dimension": prior.dimension,
        "cell_size_mm": prior.frame.step * prior.usual_size,
        "dice_with_mean_shape": float(np.mean(overlaps)),
        "lowest_dice_with_mean_shape": min(overlaps),
    }
    return Training(prior=prior, figures=figures, warnings=tuple(warnings))


def _check(masks: Sequence[Image], images: Sequence[Image] | None) -> None:
    if len(masks) < 2:
        raise InputError(f"a prior needs at least 2 label maps, not {len(masks)}")
    if images is not None and len(images) != len(masks):
        raise InputError(f"there are {len(masks)} label maps and {len(images)} images; give one image for each")
    dimension = flattened(masks[0]).ndim
    for item in (*masks, *(images or ())):
        if flattened(item).ndim != dimension:
            raise InputError(f"it is {flattened(item).ndim}D and {masks[0].name} is {dimension}D", item.name)
    for mask, image in zip(masks, images or (), strict=False):
        if not covers(image, unturned_pose(cropped(mask)).centre):
            raise InputError(f"its label lies outside {image.name}, the image paired with it", mask.name)
