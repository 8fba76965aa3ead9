"""Catching a label map that is paired with someone else's image."""

from collections.abc import Sequence

import numpy as np

from anatomykit.compute.arrays import Array, download, host_stage, namespace
from anatomykit.compute.batches import map_with_progress
from anatomykit.compute.progress import Progress
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.geometry.plane import flattened
from anatomykit.geometry.vectors import length
from anatomykit.shape_prior.grids import covers, cropped
from anatomykit.shape_prior.pose import outline_with_normals, unturned_pose

#: A pair is wrong if its fit is under this share of the label's fit to another image, or of the usual fit.
_OF_ANOTHER, _OF_THE_USUAL = 0.7, 0.45
#: Two pairs are swapped if exchanging their images makes the sum of their fits this many times as large.
_SWAP_GAIN = 1.06
#: Fits under this are chance.
_CHANCE = 0.15


def check_pairs(masks: Sequence[Image], images: Sequence[Image], progress: Progress) -> None:
    fits = edge_fits(masks, images, progress)
    own, usual = np.diag(fits), float(np.median(np.diag(fits)))
    for image, fit in zip(images, own, strict=True):
        if fit == 0 and float(image.voxels.min()) == float(image.voxels.max()):
            raise InputError("it is blank", image.name)
    is_better = (_OF_ANOTHER * fits > own[:, None]) | (fits + fits.T > _SWAP_GAIN * (own[:, None] + own))
    gains = np.where(is_better & (fits > _CHANCE), fits - own[:, None], 0)
    if gains.max() > 0:
        label, better = divmod(int(gains.argmax()), len(images))
        raise InputError(
            f"its outline follows {images[better].name} and not {images[label].name}, the image paired with it; "
            "give the images in the labels' order",
            masks[label].name,
        )
    for index, (mask, image) in enumerate(zip(masks, images, strict=True)):
        if not covers(image, unturned_pose(cropped(mask)).centre):
            raise InputError(f"its label lies outside {image.name}, the image paired with it", mask.name)
        if usual > _CHANCE and own[index] < _OF_THE_USUAL * usual:
            raise InputError(f"its outline follows no edge in {image.name}, the image paired with it", mask.name)


def edge_fits(masks: Sequence[Image], images: Sequence[Image], progress: Progress) -> Array:
    """How well each label's outline runs along the edges of each image: 1 at best, and 0 by chance."""
    flats = list(map(flattened, images))

    def fits_of(mask: Image) -> Array:
        box = cropped(flattened(mask))
        step = max(unturned_pose(box).size / 30, float(box.spacing.min()))
        points, normals = outline_with_normals(box, 1.5 * step, 400)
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
        seen = xp.nan_to_num(xp.stack([image.sample(probes) for image in flats], axis=-1)).mean(axis=0)
        slopes = xp.abs(seen[0] - seen[1]).mean(axis=1)
        across, along = slopes[0], slopes[1:].mean(axis=0)
        return (across - along) / (across + along + 1e-20)

    fits = map_with_progress(fits_of, masks, masks[0].voxels, "Checking the pairs", progress)
    with host_stage("pairing"):
        return download(namespace(fits[0]).stack(fits))
