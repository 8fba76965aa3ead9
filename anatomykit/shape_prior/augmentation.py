"""Other scans that a training scan might have been: bent, shaded, noisy, blotched and barred.

A variation is drawn once, in the organ's own units, and then worked out only on the grids that the stages ask for.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, namespace, upload_together
from anatomykit.compute.fusion import fused
from anatomykit.compute.sparse import sparse_matrix
from anatomykit.geometry.image import Image
from anatomykit.geometry.rigid import rotations_by
from anatomykit.geometry.vectors import unit
from anatomykit.shape_prior.cascade import STAGES, Scales
from anatomykit.shape_prior.lattice import Grid, along_axes, tents, whole
from anatomykit.shape_prior.pose import Pose, unturned_pose

Random = np.random.Generator
_BENT_SHARE, _DAMAGED_SHARE = 0.7, 0.3
#: Standard deviations: of the warp in sizes, of the turn in radians, and of the skew.
_BEND, _TURN, _SKEW = 0.1, 0.13, 0.06
#: The warp and the shading are interpolated between this many random values along each axis, this many sizes apart.
_KNOTS, _WARP_LENGTH, _SHADE_LENGTH = 9, 0.6, 0.7
#: A stage reads a copy with voxels this share of its cell. Interpolating it blurs as much as averaging the scan would.
_SOURCE_CELL = 0.6
_NOISE_SIDE = {2: 256, 3: 64}


@dataclass(frozen=True, eq=False)
class _Source:
    """`columns` has a row for each place within the slices: its greys through them, and then its shares."""

    grid: Image
    columns: Array

    @classmethod
    def of(cls, grey: Image, truth: Image) -> "_Source":
        xp, places = namespace(grey.voxels), grey.voxels.shape[-2] * grey.voxels.shape[-1]
        columns = xp.ascontiguousarray(xp.stack([grey.voxels, truth.voxels]).reshape(-1, places).T)
        return cls(grey.with_voxels(np.broadcast_to(0, grey.voxels.shape)), columns)


class Example:
    """The scan round an organ, and each voxel's share of the organ. The organ's grey is 0, and the scan's spread 1."""

    def __init__(self, grey: Image, truth: Image, pose: Pose, scales: Scales) -> None:
        self.pose, self.darkest = pose, float(grey.voxels.min())
        self.sources = [_Source.of(grey, truth)]
        for stage in reversed(range(STAGES - 1)):
            step = _SOURCE_CELL * scales.cell(stage, pose.size)
            if (is_finer := step > 1.2 * grey.spacing).any():
                coarse = (whole(image, np.where(is_finer, step, grey.spacing)) for image in (grey, truth))
                self.sources.insert(0, _Source.of(*coarse))
            else:
                self.sources.insert(0, self.sources[0])
        self.grid = self.sources[-1].grid


def jittered(pose: Pose, random: Random) -> Pose:
    """A pose as the search might give it. Its rotation is also skewed, which stands for another body's proportions."""
    dimension, slip = len(pose.centre), random.uniform(0.03, 0.2)
    turn = rotations_by(random.normal(0, _TURN, 1 if dimension == 2 else 3))
    rotation = pose.rotation @ turn @ (np.eye(dimension) + random.normal(0, _SKEW, (dimension, dimension)))
    centre = pose.centre + pose.size * random.normal(0, slip, dimension)
    return Pose(centre, rotation, pose.size * float(np.exp(random.normal(0, slip))))


def standard_noise(dimension: int, xp: Any) -> Array:
    """A tile of standard normal values. Drawing them afresh for each variation would take longer than the rest."""
    return xp.asarray(np.random.default_rng(0).standard_normal((_NOISE_SIDE[dimension],) * dimension, np.float32))


class Variation:
    """The example turned and smoothly warped within its slices, and with other greys. `pose` follows the warp."""

    def __init__(self, example: Example, noise: Array, random: Random) -> None:
        self._example, self._noise = example, noise
        self._noise_shift = random.integers(len(noise), size=noise.ndim)
        dimension, is_bent = example.grid.ndim, random.random() < _BENT_SHARE
        self._turn = rotations_by(is_bent * random.normal(0, 0.3, 1))
        self._middle_knot = _KNOTS / 2 - random.random(dimension)
        self._warp = is_bent * _BEND * random.standard_normal((2, _KNOTS, _KNOTS))
        self._shade = random.uniform(0, 0.4) * random.standard_normal((_KNOTS,) * dimension, np.float32)
        self._contrasts = random.normal(0, 0.1), random.normal(0, 0.12)
        self._blobs = [_Blob.drawn(dimension, random) for _ in range(random.integers(6))]
        self._level, self._slabs = random.uniform(0, 0.1), []
        if random.random() < _DAMAGED_SHARE:
            self._level = random.uniform(0.05, 0.45)
            self._slabs = [_Slab.drawn(dimension, example.darkest, random) for _ in range(random.integers(5))]
        self.pose = self._bent_pose() if is_bent else example.pose

    def on(self, grid: Grid, stage: int, *, averaged: bool = True) -> tuple[Array, Array]:
        """The greys and the organ's shares on a grid along the example's axes: means over its cells, or samples."""
        source, own, (affine, shape) = self._example.sources[stage], self._example.grid, grid
        placing, size, middle = (
            np.linalg.solve(own.affine, affine),
            self._example.pose.size,
            own.to_index(self._example.pose.centre),
        )
        indices = [placing[axis, -1] + placing[axis, axis] * np.arange(side) for axis, side in enumerate(shape)]
        nearest = [np.rint(each).astype(int) for each in indices]
        spacing = own.spacing * (np.maximum(np.diag(placing)[:-1], 1) if averaged else 1)
        triples = zip(indices if averaged else nearest, middle, own.spacing / size, strict=True)
        axes = [(each - origin) * step for each, origin, step in triples]
        grey, truth = self._bent(source, axes, spacing)
        xp = namespace(grey)
        knots, weights = self._between(self._shade, axes, _SHADE_LENGTH)
        knots, *weights = upload_together([knots, *weights], xp)
        shade = along_axes(knots, dict(reversed(list(enumerate(weights)))))
        grey = _shaded(grey, truth, shade, *self._contrasts, self._example.darkest)
        for blob in self._blobs:
            blob.add_to(grey, truth, axes)
        for slab in self._slabs:
            slab.paint(grey, axes, (spacing - own.spacing) / size)
        # A voxel has the same noise at every stage, as it will in a real scan.
        noise = self._noise
        for axis, read in enumerate(upload_together(list(map(np.add, nearest, self._noise_shift)), xp)):
            noise = noise.take(read % len(self._noise), axis)
        grey += self._level * float(np.prod(own.spacing / spacing)) ** 0.5 * noise
        return grey, truth

    def _bent_pose(self) -> Pose:
        source, pose = self._example.sources[0], self._example.pose
        grid, spacing = source.grid, source.grid.spacing
        pairs = zip(grid.voxels.shape, grid.to_index(pose.centre), spacing / pose.size, strict=True)
        axes = [(np.arange(side) - middle) * step for side, middle, step in pairs]
        plane = grid.affine[:-1, -3:-1] / spacing[-2:]
        turn = np.eye(grid.ndim) + plane @ (self._turn - np.eye(2)) @ plane.T
        return unturned_pose(grid.with_voxels(self._bent(source, axes, spacing)[1])).turned(turn @ pose.rotation)

    def _bent(self, source: _Source, axes: list[Array], spacing: Array) -> Array:
        """One warp serves all the slices, which makes it cheap."""
        xp, grid = namespace(source.columns), source.grid
        sides, shape = grid.voxels.shape, [len(axis) for axis in axes]
        voxels_per_size, middle = self._example.pose.size / grid.spacing, grid.to_index(self._example.pose.centre)
        knots, (down, across) = self._between(self._warp, axes[-2:], _WARP_LENGTH)
        offsets = self._turn[0, :, None, None] * axes[-2][:, None] + self._turn[1, :, None, None] * axes[-1]
        places = (offsets + down @ knots @ across.T).reshape(2, -1) * voxels_per_size[-2:, None] + middle[-2:, None]
        places = np.minimum(np.maximum(places, 0), np.array(sides[-2:])[:, None] - 1.001)
        corner = places.astype(int)
        low, high = ((1 - part, part) for part in (places - corner).astype(np.float32))
        weights = np.stack([first * second for first in low for second in high], axis=1)
        read = (corner[0] * sides[-1] + corner[1])[:, None] + [0, 1, sides[-1], sides[-1] + 1]
        rows, columns = upload_together([np.repeat(np.arange(len(read)), 4), read.ravel()], xp)
        mixed = (
            sparse_matrix(xp.asarray(weights.ravel()), rows, columns, (len(read), len(source.columns))) @ source.columns
        )
        slices = mixed.reshape(len(read), 2, -1).transpose(1, 2, 0)
        if grid.ndim == 3:
            some, weights = tents(axes[0] * voxels_per_size[0] + middle[0], sides[0], spacing[0] / grid.spacing[0])
            slices = xp.asarray(weights) @ slices[:, some]
        return xp.ascontiguousarray(slices).reshape(2, *shape)

    def _between(self, knots: Array, axes: list[Array], wavelength: float) -> tuple[Array, list[Array]]:
        """The knots that places along their last axes lie between, and the weights along each axis."""
        pairs = zip(axes, self._middle_knot, strict=False)
        read, weights = zip(*(tents(axis / wavelength + middle, _KNOTS) for axis, middle in pairs), strict=True)
        return knots[..., *read], list(weights)


@fused
def _shaded(xp: Any, grey: Array, truth: Array, shade: Array, lift: float, bow: float, darkest: float) -> Array:
    grey = grey + lift * truth + bow * xp.abs(grey)
    return grey + shade * xp.clip(grey - darkest, 0, 1.5)


@dataclass(frozen=True, eq=False)
class _Blob:
    """A soft ellipsoid within the organ, like a lesion."""

    centre: Array
    radii: Array
    height: float

    @classmethod
    def drawn(cls, dimension: int, random: Random) -> "_Blob":
        radii = random.uniform(0.04, 0.2) * np.exp(random.normal(0, 0.25, dimension))
        return cls(random.normal(0, 0.4, dimension), radii, random.normal(0, 0.5))

    def add_to(self, grey: Array, truth: Array, axes: list[Array]) -> None:
        gaps = [(axis - middle) / radius for axis, middle, radius in zip(axes, self.centre, self.radii, strict=True)]
        box = tuple(slice(*np.searchsorted(gap, [-1.12, 1.12]).tolist()) for gap in gaps)
        squares = sum(np.ix_(*(gap[part].astype(np.float32) ** 2 for gap, part in zip(gaps, box, strict=True))))
        grey[box] += namespace(grey).asarray(self.height * np.clip(2.5 - 2 * squares, 0, 1)) * truth[box]


@dataclass(frozen=True, eq=False)
class _Slab:
    normal: Array
    middle: float
    half_width: float
    grey: float

    @classmethod
    def drawn(cls, dimension: int, darkest: float, random: Random) -> "_Slab":
        normal = random.choice([np.eye(dimension)[random.integers(dimension)], unit(random.normal(size=dimension))])
        grey = float(random.choice([0, 0, darkest, random.normal()]))
        return cls(normal, random.uniform(-1, 1), random.uniform(0.02, 0.11), grey)

    def paint(self, grey: Array, axes: list[Array], blur: Array) -> None:
        """`blur` is how wide, along each axis, the grid makes a sharp edge."""
        xp, width = namespace(grey), float(np.linalg.norm(blur * self.normal)) + 1e-4
        along = np.ix_(
            *(axis.astype(np.float32) * slope for axis, slope in zip(axes, self.normal.tolist(), strict=True))
        )
        across: Any = sum(upload_together(along, xp), -self.middle)
        shares = xp.clip((self.half_width + width / 2 - abs(across)) / width, 0, min(2 * self.half_width / width, 1))
        grey += shares * (self.grey - grey)
