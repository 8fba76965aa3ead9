"""An image made ready for comparing intensities. A voxel that says nothing about the anatomy is NaN."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.registration.foreground import foreground, grown, positions
from anatomykit.registration.levels import masked, prepared, shrunk
from anatomykit.registration.poses import Body
from anatomykit.registration.probes import Probe

#: The most voxels in the two levels, by dimension. Counts, unlike lengths, suit a mouse as well as a thigh.
_FINE_VOXELS = {2: 300_000, 3: 4_500_000}
_COARSE_VOXELS = {2: 20_000, 3: 160_000}
#: The rim of background that is sampled with the anatomy, as a share of its radius.
_RIM = 0.3
_FEWEST_VOXELS, _MARGIN = 12, 4


@dataclass(frozen=True, eq=False)
class Scan:
    """`anatomy` is the foreground, on a coarse grid. `region` lists its voxels' positions, and a rim's."""

    fine: Image
    probe: Probe
    anatomy: Image
    region: Array
    body: Body
    volume: float


def scan_of(image: Image, mask: Image | None = None) -> Scan:
    """Only what lies in the boolean `mask`, which may be on any grid, is known."""
    xp = namespace(image.voxels)
    if mask is not None:
        image = _around(image, mask)
    fine = _without_padding(prepared(image, _FINE_VOXELS[image.ndim]))
    if mask is not None:
        fine = masked(fine, mask)
    fine = _cropped(fine, *_bounds(xp.isfinite(fine.voxels)))
    coarse = shrunk(fine, _COARSE_VOXELS[image.ndim])
    anatomy = foreground(coarse)
    points = positions(anatomy)
    if len(points) < _FEWEST_VOXELS:
        raise InputError("too little in it stands out from the background", image.name)
    body = Body.of(points)
    steps = np.maximum(np.rint(_RIM * body.radius / anatomy.spacing), 1).astype(int)
    region = positions(anatomy.with_voxels(grown(anatomy.voxels, steps.tolist()) & xp.isfinite(coarse.voxels)))
    return Scan(fine, Probe(fine), anatomy, region, body, len(points) * anatomy.voxel_volume)


def smoothed(image: Image, sigma: float) -> Image:
    """The known voxels under a Gaussian of `sigma` world units."""
    xp = namespace(image.voxels)
    known = xp.isfinite(image.voxels)
    if bool(known.all()):
        return image.blurred(sigma)
    total, weight = (
        image.with_voxels(part).blurred(sigma).voxels for part in (xp.where(known, image.voxels, 0), known)
    )
    return image.with_voxels(total / xp.where(known, weight, xp.float32(math.nan)))


def _without_padding(image: Image) -> Image:
    """A measured image is never exactly flat, so a flat area of a corner's value lies outside the field of view."""
    xp, voxels, once = namespace(image.voxels), image.voxels, [1] * image.ndim
    corners = download(voxels[tuple(slice(None, None, max(side - 1, 1)) for side in voxels.shape)])
    values, counts = np.unique(corners, return_counts=True)
    padding = xp.zeros(voxels.shape, dtype=bool)
    for value in {*values[counts > 1].tolist(), float(voxels.min())}:
        padding |= ~grown(voxels != value, once)
    if not bool(padding.any()):
        return image
    # Two steps undo the erosion and take the voxels that are part padding.
    known = ~grown(padding, [2] * image.ndim)
    repeats = (voxels[..., 1:] == voxels[..., :-1]) & known[..., 1:]
    if int(repeats.sum()) >= int(known.sum()) / 2:  # A drawing or a label map, whose flat background is real.
        return image
    return image.with_voxels(xp.where(known, voxels, xp.float32(math.nan)))


def _around(image: Image, mask: Image) -> Image:
    """The part of the image near the mask, so that a small region keeps its full resolution."""
    corners = np.array(list(itertools.product(*(np.transpose(_bounds(mask.voxels)) - 0.5))))
    indices, shape = image.to_index(mask.to_world(corners)), np.array(image.voxels.shape)
    if (indices.max(axis=0) < 0).any() or (indices.min(axis=0) > shape).any():
        return image  # Whole, so that the mask is blamed and not a blank corner.
    starts = np.clip(indices.min(axis=0) - _MARGIN, 0, np.maximum(shape - 2 * _MARGIN, 0))
    stops = np.maximum(indices.max(axis=0) + _MARGIN, 2 * _MARGIN)
    return _cropped(image, starts.astype(int).tolist(), stops.astype(int).tolist())


def _bounds(keep: Array) -> tuple[list[int], list[int]]:
    """The starts and stops of the smallest box that holds all of `keep`."""
    lines: list[Array] = [
        namespace(keep).any(keep, axis=tuple({*range(keep.ndim)} - {axis})) for axis in range(keep.ndim)
    ]
    return [int(line.argmax()) for line in lines], [len(line) - int(line[::-1].argmax()) for line in lines]


def _cropped(image: Image, starts: list[int], stops: list[int]) -> Image:
    shift = np.eye(image.ndim + 1)
    shift[:-1, -1] = starts
    return Image(image.voxels[tuple(map(slice, starts, stops))], image.affine @ shift, image.name)
