"""What the classifier is told about each voxel near the contour.

The scan is never turned, since that would blur thick slices. The pattern of neighbours that is read turns instead.
"""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.geometry.image import Image
from anatomykit.geometry.vectors import length
from anatomykit.shape_prior.lattice import smoothed
from anatomykit.shape_prior.pose import Pose
from anatomykit.shape_prior.region import histogram_odds, probability, sorted_sample, squashed

#: How far from the contour, in cells, the scan is needed.
REACH = 9
#: Only the coarse stages are told where a voxel lies in the shape. A fine one would learn its people by heart.
PLACED_STAGES = 2
_ALONG_NORMAL = np.array([-5, -3, -2, -1, 1, 2, 3, 5], np.float32)
_QUANTILES = np.array([1, 8, 24, 31]) / 32
#: The maps: greys about the organ's own at three blurs, their likeness to the organ's nearby, their roughness, the
#: belief sharp and blurred, the scan's histograms, the local means inside and outside, and greys between the levels.
_GREY, _SOFT, _COARSE, _ALIKE, _ROUGH, _ODDS, _WIDE, _OWN, _INNER, _OUTER, _PLAIN = range(11)


@dataclass(frozen=True, eq=False)
class Patch:
    """A piece of scan with the log-odds so far on its grid. `cell` is the unit of length, in millimetres.

    `slab`, (d,), is the step to a next voxel along each axis of the shape frame: longer across thick slices.
    `levels` are the dark grey round the organ and the step from it to the bright one.
    """

    grey: Image
    odds: Array
    pose: Pose
    cell: float
    slab: Array
    levels: tuple[Array, Array]


class Features:
    """`band` holds the flat indices of the voxels in doubt, and `rows` describes any of them."""

    def __init__(self, patch: Patch, mean_shape: Image | None) -> None:
        xp, cells = namespace(patch.odds), patch.cell / patch.grey.spacing
        self.patch, self._mean_shape = patch, mean_shape
        maps, self._levels = _maps(patch)
        self.band = xp.flatnonzero((xp.abs(maps[_WIDE] - 0.5) < 0.47) | (xp.abs(patch.odds) < 3))
        offsets, channels = _pattern(patch.grey.ndim, tuple(np.round(patch.slab / patch.cell, 2).tolist()))
        to_index = np.linalg.inv(patch.grey.affine)[:-1, :-1]
        steps = np.rint(offsets @ (patch.cell * to_index @ patch.pose.rotation).T).astype(int)
        self._border = np.maximum(np.abs(steps).max(axis=0), np.ceil(_ALONG_NORMAL[-1] * cells).astype(int))
        self._maps = _padded(maps, self._border.tolist())
        map_stride, *strides = (stride // self._maps.itemsize for stride in self._maps.strides)
        self._strides, self._wide_start = np.array(strides), _WIDE * map_stride
        self._offsets = xp.asarray(steps @ self._strides + channels * map_stride)

    def rows(self, voxels: Array) -> Array:
        """Float32, (n, features)."""
        xp, patch, flat = namespace(voxels), self.patch, self._maps.ravel()
        indices = xp.stack(xp.unravel_index(voxels, patch.odds.shape))
        strides = xp.asarray(self._strides)[:, None]
        cells = xp.asarray(patch.cell / patch.grey.spacing, dtype=xp.float32)[:, None]
        centres = (indices * strides).sum(axis=0) + int(self._border @ self._strides)
        wide = centres + self._wide_start
        slopes = (flat.take(wide - strides) - flat.take(wide + strides)) * cells
        steepness = xp.sqrt((slopes * slopes).sum(axis=0, keepdims=True))
        across = xp.rint(slopes * cells / (steepness + 1e-6) * xp.asarray(_ALONG_NORMAL)[:, None, None])
        profile = centres + (across.astype(xp.int32) * strides.astype(xp.int32)).sum(axis=1)
        columns = [flat.take(self._offsets[:, None] + centres), flat.take(profile), steepness]
        columns.append(xp.broadcast_to(self._levels[:, None], (len(self._levels), len(voxels))))
        if self._mean_shape is not None:
            placed = Image(patch.odds, np.linalg.solve(patch.pose.matrix, patch.grey.affine))
            places = placed.to_world(indices.T.astype(xp.float32)).astype(xp.float32)
            columns += [places.T, self._mean_shape.sample(places, order=0)[None]]
        return xp.concatenate(columns).T


def _maps(patch: Patch) -> tuple[list[Array], Array]:
    """The maps that features are read from, and the grey levels that describe the whole patch."""
    xp, cells = namespace(patch.odds), patch.cell / patch.grey.spacing
    inside = probability(patch.odds)
    core, wide = inside * inside, smoothed(inside, 2.5 * cells)
    grey = squashed(patch.grey.voxels, inside, wide)
    soft = smoothed(grey, 0.9 * cells)
    inner = smoothed(core * grey, 4 * cells) / (smoothed(core, 4 * cells) + 0.01)
    plain = xp.tanh((smoothed(patch.grey.voxels, 0.9 * cells) - patch.levels[0]) / patch.levels[1] - 1)
    maps = {
        _GREY: grey,
        _SOFT: soft,
        _COARSE: smoothed(grey, 2.2 * cells),
        _ALIKE: smoothed(1 / (1 + 30 * (soft - inner) ** 2), 1.2 * cells),
        _ROUGH: smoothed(xp.abs(grey - soft), 1.2 * cells),
        _ODDS: xp.clip(patch.odds, -6, 6) / 3,
        _WIDE: wide,
        _OWN: histogram_odds(soft, inside, wide),
        _INNER: inner,
        _OUTER: smoothed((1 - inside) * grey, 2.5 * cells) / (1.01 - wide),
        _PLAIN: plain,
    }
    near = sorted_sample(grey, wide > 0.01)
    quantiles = near[xp.asarray((_QUANTILES * len(near)).astype(int))]
    return list(maps.values()), xp.concatenate([quantiles, ((plain * core).sum() / (core.sum() + 1e-9))[None]])


def _padded(maps: list[Array], border: list[int]) -> Array:
    """The maps stacked, with their edges repeated. `pad` takes several times as long."""
    shape = maps[0].shape
    padded = namespace(maps[0]).empty((len(maps), *(np.add(shape, 2 * np.array(border)).tolist())), np.float32)
    inner = tuple(slice(width, width + side) for width, side in zip(border, shape, strict=True))
    for index, values in enumerate(maps):
        padded[index, *inner] = values
    for axis in reversed(range(len(shape))):
        rows, width = padded[:, *inner[:axis]].swapaxes(0, axis + 1), border[axis]
        rows[:width], rows[-width:] = rows[width], rows[-width - 1]
    return padded


@functools.lru_cache(64)
def _pattern(dimension: int, slab: tuple[float, ...]) -> tuple[Array, Array]:
    """Offsets in cells, in the shape frame, and the map that each one reads."""
    cube = np.array([step for step in itertools.product((-1.0, 0, 1), repeat=dimension) if any(step)])
    centre, turns = np.zeros((1, dimension)), np.abs(cube).sum(axis=1)
    axes, diagonals, edges = cube[turns == 1], cube[turns == dimension], cube[turns == 2]
    if dimension == 2:
        angles = np.arange(12) * np.pi / 6
        axes, edges = cube / length(cube)[:, None], 2**0.5 * np.column_stack([np.cos(angles), np.sin(angles)])
        diagonals = 1.2 * diagonals

    def ring(directions: Array, radius: float) -> Array:
        return directions * np.maximum(radius, slab)

    reads = [
        (_GREY, [centre, ring(cube, 1), ring(axes, 2)]),
        (_SOFT, [centre, ring(edges, 2), ring(axes, 4)]),
        (_COARSE, [centre, ring(diagonals, 3.5), ring(axes, 9)]),
        (_ALIKE, [centre, ring(axes, 3)]),
        (_ODDS, [centre, ring(axes, 2)]),
        (_WIDE, [centre, ring(axes, 5)]),
        *((channel, [centre]) for channel in (_ROUGH, _OWN, _INNER, _OUTER, _PLAIN)),
    ]
    offsets = [np.vstack(rings) for _, rings in reads]
    return np.vstack(offsets), np.repeat([channel for channel, _ in reads], [len(group) for group in offsets])


def feature_count(dimension: int, stage: int) -> int:
    placing = dimension + 1 if stage < PLACED_STAGES else 0
    return len(_pattern(dimension, (1.0,) * dimension)[1]) + len(_ALONG_NORMAL) + len(_QUANTILES) + 2 + placing
