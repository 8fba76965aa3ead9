"""Segmenting an image with a prior."""

from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.progress import Progress
from anatomykit.errors import InputError
from anatomykit.geometry.distances import dice
from anatomykit.geometry.image import Image
from anatomykit.geometry.plane import flattened
from anatomykit.report import Report
from anatomykit.shape_prior import start
from anatomykit.shape_prior.grids import coarsened, covers, cropped, inside_on_grid_of
from anatomykit.shape_prior.level_set import Contour, evolve
from anatomykit.shape_prior.pose import unturned_pose
from anatomykit.shape_prior.prior import Prior
from anatomykit.shape_prior.region import explained_share, two_means
from anatomykit.shape_prior.settings import SegmentSettings

#: A contour that explains less of the grey variance than this has little support in the image.
_FAINT_SHARE = 0.2
_UNLIKE_DICE = 0.8


@dataclass(frozen=True, kw_only=True, eq=False)
class Segmentation(Report):
    """`mask` is boolean, on the image's grid."""

    mask: Image


def segment(
    prior: Prior, image: Image, init: Image | None, settings: SegmentSettings, progress: Progress
) -> Segmentation:
    """The organ in an image in the world, starting from the boolean mask `init` or else from the mean shape."""
    flat = flattened(image)
    if flat.ndim != prior.dimension:
        raise InputError(f"it is {flat.ndim}D and the prior was trained on {prior.dimension}D shapes", image.name)
    progress("Placing the contour", 0)
    pose, phi = start.from_mean_shape(prior, flat) if init is None else start.from_outline(prior, _drawn(init, image))
    grey = coarsened(flat, prior.frame.step * pose.size)
    _require_contrast(prior.frame.pull(grey, pose, outside=np.nan), image.name)
    contour = evolve(prior, grey, pose, phi, two_means, settings, progress.part(0.1, 0.9))
    progress("Drawing the segment", 0.9)
    mask = inside_on_grid_of(prior.frame.placed(contour.phi, contour.pose), flat)
    count = int(namespace(mask).count_nonzero(mask))
    if count == 0:
        raise InputError("the contour left the image; start it on the organ with a rough label (--init)", image.name)
    size = count * flat.voxel_volume
    figures = {
        **({"volume_ml": size / 1000} if flat.ndim == 3 else {"area_mm2": size}),
        "contrast_explained_percent": 100 * explained_share(contour.grey, contour.phi < 0),
        "rounds": contour.rounds,
    }
    if settings.kernel != "none":
        figures["dice_with_likely_shape"] = dice(contour.phi < 0, contour.likely < 0)
    placed = image.with_voxels(mask.reshape(image.voxels.shape))
    return Segmentation(mask=placed, figures=figures, warnings=_warnings(contour, mask, figures))


def _drawn(init: Image, image: Image) -> Image:
    """The starting mask in the image's own space: for a single slice, where it cuts that slice."""
    if flattened(image).ndim == 2:
        on_slice = init.with_voxels(init.voxels.view(np.uint8)).resampled(image.affine, image.voxels.shape, 0, 0)
        if on_slice.voxels.any():
            return flattened(on_slice.with_voxels(on_slice.voxels > 0))
    elif covers(image, unturned_pose(cropped(init)).centre):
        return init
    raise InputError(f"it lies outside {image.name}", init.name)


def _require_contrast(grey: Array, name: str) -> None:
    values = grey[namespace(grey).isfinite(grey)]
    if values.size == 0 or float(values.max() - values.min()) <= 1e-6 * abs(float(values.max())):
        raise InputError("it is blank where the contour starts", name)


def _warnings(contour: Contour, mask: Array, figures: dict[str, float]) -> tuple[str, ...]:
    doubts = {
        "The contour was still moving when it stopped; check it, or allow more rounds.": not contour.settled,
        "The segment touches the edge of the image, so part of the organ may be missing.": _touches_edge(mask),
        "The contour ran to the edge of the prior's grid, so it has probably leaked.": _touches_edge(contour.phi < 0),
        "The segment's grey values barely differ from those around it, so it may not be the organ.": (
            figures["contrast_explained_percent"] < 100 * _FAINT_SHARE
        ),
        "The segment is unlike the training shapes.": figures.get("dice_with_likely_shape", 1) < _UNLIKE_DICE,
    }
    return tuple(doubt for doubt, holds in doubts.items() if holds)


def _touches_edge(mask: Array) -> bool:
    return any(bool(mask.swapaxes(0, axis)[:: max(side - 1, 1)].any()) for axis, side in enumerate(mask.shape))
