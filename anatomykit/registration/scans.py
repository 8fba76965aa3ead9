"""An image made ready for comparing intensities. A voxel that says nothing about the anatomy is NaN."""

import functools
import itertools
import math
import operator
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, download, host_stage, namespace
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.registration.foreground import foreground, grown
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
    """`region` lists the voxels of the anatomy and a rim round it, as flat indices into `grid`, a host thumbnail."""

    fine: Image
    probe: Probe
    grid: Image
    region: Array
    body: Body
    volume: float

    def points(self, count: int, random: np.random.Generator) -> Array:
        """Points spread evenly through the region and off its lattice, in the order of its voxels."""
        chosen = ((np.arange(count) + random.random(count)) * (len(self.region) / count)).astype(int)
        return _positions(self.grid, self.region.take(chosen), random.random((count, self.grid.ndim)).T - 0.5)

    def outline(self, count: int) -> Array:
        """About `count` of the region's voxels."""
        return _positions(self.grid, self.region[:: len(self.region) // count | 1])


def scan_of(image: Image, mask: Image | None = None) -> Scan:
    """Only what lies in the boolean `mask`, which may be on any grid, is known."""
    if mask is not None:
        image = _around(image, mask)
    fine = _without_padding(prepared(image, _FINE_VOXELS[image.ndim]))
    if mask is not None:
        fine = masked(fine, mask)
        fine = _cropped(fine, *_bounds(namespace(fine.voxels).isfinite(fine.voxels)))
    coarse = shrunk(fine, _COARSE_VOXELS[image.ndim])
    with host_stage("thumbnails"):
        coarse = download(coarse)
        anatomy = foreground(coarse).voxels
        inside = np.flatnonzero(anatomy)
        if len(inside) < _FEWEST_VOXELS:
            raise InputError("too little in it stands out from the background", image.name)
        body = Body.of(_positions(coarse, inside))
        steps = np.maximum(np.rint(_RIM * body.radius / coarse.spacing), 1).astype(int)
        region = np.flatnonzero(grown(anatomy, steps.tolist()) & np.isfinite(coarse.voxels))
    scan = Scan(fine, Probe(fine), coarse, region, body, len(inside) * coarse.voxel_volume)
    if mask is not None and _is_too_thin(scan):
        raise InputError(f"it covers too little of {image.name or 'the image'}: it is too thin", mask.name)
    return scan


def _is_too_thin(scan: Scan) -> bool:
    """A mask that is one voxel thick leaves nothing to interpolate between."""
    values = scan.probe.at(scan.points(400, np.random.default_rng(0)))
    return bool(np.isfinite(values).sum() < _FEWEST_VOXELS)


def _positions(grid: Image, voxels: Array, scatter: Array | float = 0.0) -> Array:
    """World positions, (n, d), from flat indices. Each coordinate lies in one run, which suits all that follows."""
    indices = np.add(np.unravel_index(voxels, grid.voxels.shape), scatter)
    return (grid.affine[:-1, :-1] @ indices + grid.affine[:-1, -1:]).T


def _without_padding(image: Image) -> Image:
    """A measured image is never exactly flat, so a flat area of a corner's value lies outside the field of view."""
    xp, voxels, once = namespace(image.voxels), image.voxels, [1] * image.ndim
    corners = voxels[tuple(slice(None, None, max(side - 1, 1)) for side in voxels.shape)]
    lowest, *corners = download(xp.concatenate([voxels.min()[None], corners.ravel()])).tolist()
    values = {lowest, *(value for value in corners if corners.count(value) > 1)}
    varied = functools.reduce(operator.and_, (grown(voxels != value, once) for value in values))
    if bool(varied.all()):
        return image
    # Two steps undo the erosion and take the voxels that are part padding.
    known = ~grown(~varied, [2] * image.ndim)
    repeats = (voxels.ravel()[1:] == voxels.ravel()[:-1]) & known.ravel()[1:]
    if bool(2 * xp.count_nonzero(repeats) >= xp.count_nonzero(known)):
        return image  # A drawing or a label map, whose flat background is real.
    bounds = _bounds(known)
    image, inside = (_cropped(image.with_voxels(part), *bounds) for part in (voxels, known))
    return image.with_voxels(xp.where(inside.voxels, image.voxels, xp.float32(math.nan)))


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
    xp = namespace(keep)
    lines: list[Array] = []
    for _ in keep.shape:
        lines.append(xp.any(keep.reshape(len(keep), -1), axis=1))
        keep = xp.any(keep, axis=0)
    with host_stage("thumbnails"):
        lines = np.split(download(xp.concatenate(lines)), np.cumsum([len(line) for line in lines[:-1]]))
    return [int(line.argmax()) for line in lines], [len(line) - int(line[::-1].argmax()) for line in lines]


def _cropped(image: Image, starts: list[int], stops: list[int]) -> Image:
    shift = np.eye(image.ndim + 1)
    shift[:-1, -1] = starts
    return Image(image.voxels[tuple(map(slice, starts, stops))], image.affine @ shift, image.name)
