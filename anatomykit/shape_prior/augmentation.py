"""Other scans that a training scan might have been: bent, shaded, noisy, blotched and barred.

A variation is drawn once, in the organ's own units, and then worked out only where the stages ask for it.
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
from anatomykit.shape_prior.lattice import Grid, along_axes, corners_of, grid_around, regridded, tents
from anatomykit.shape_prior.pose import Pose, unturned_pose

Random = np.random.Generator
_BENT_SHARE, _DAMAGED_SHARE = 0.7, 0.3
#: Standard deviations: of the warp in sizes, of the turn in radians, and of the skew.
_BEND, _TURN, _SKEW = 0.1, 0.13, 0.06
#: The warp and the shading are interpolated between this many random values along each axis, this many sizes apart.
_KNOTS, _WARP_LENGTH, _SHADE_LENGTH = 9, 0.6, 0.7
#: Samples to the organ's size, from which its pose under the warp is measured.
_POSE_SAMPLES = 16
_NOISE_SIDE = {2: 256, 3: 64}


class Example:
    """The scan round an organ, and each voxel's share of the organ. The organ's grey is 0, and the scan's spread 1.

    `columns` has a row for each place within the slices: its greys through them, and then its shares.
    """

    def __init__(self, grey: Image, truth: Image, pose: Pose) -> None:
        xp, places = namespace(grey.voxels), grey.voxels.shape[-2] * grey.voxels.shape[-1]
        self.pose, self.darkest = pose, float(grey.voxels.min())
        self.grid = grey.with_voxels(np.broadcast_to(0, grey.voxels.shape))
        self.columns = xp.ascontiguousarray(xp.stack([grey.voxels, truth.voxels]).reshape(-1, places).T)
        self.middle, self.voxels_per_size = grey.to_index(pose.centre), pose.size / grey.spacing

    def axes(self, indices: list[Array]) -> list[Array]:
        """How many sizes the voxels along each axis lie from the organ's centre."""
        triples = zip(indices, self.middle, self.voxels_per_size, strict=True)
        return [(each - middle) / count for each, middle, count in triples]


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

    def on(self, grid: Grid) -> tuple[Array, Array]:
        """The greys and the organ's shares on a grid along the example's axes.

        They are made on the example's own voxels and then averaged, as a real scan is. Making them straight on a coarse
        grid is quicker, but the classifiers then segment real scans worse.
        """
        own, wanted = self._example.grid, Image(np.broadcast_to(0, grid[1]), grid[0])
        corners = wanted.to_world(corners_of(np.zeros(own.ndim), np.subtract(grid[1], 1)))
        fine = grid_around(own, corners, float(np.max(wanted.spacing - own.spacing, initial=0)), own.spacing)
        grey, shares = (regridded(Image(values, fine[0]), *grid).voxels for values in self.at(fine))
        return grey, shares

    def at(self, grid: Grid) -> tuple[Array, Array]:
        """The same at the example's voxels nearest to the grid's."""
        placing = np.linalg.solve(self._example.grid.affine, grid[0])
        places = [placing[axis, -1] + placing[axis, axis] * np.arange(side) for axis, side in enumerate(grid[1])]
        nearest = [np.rint(each).astype(int) for each in places]
        axes, (grey, truth) = self._example.axes(nearest), self._bent(nearest)
        xp = namespace(grey)
        knots, weights = self._between(self._shade, axes, _SHADE_LENGTH)
        knots, *weights = upload_together([knots, *weights], xp)
        shade = along_axes(knots, dict(reversed(list(enumerate(weights)))))
        grey = _shaded(grey, truth, shade, *self._contrasts, self._example.darkest)
        for blob in self._blobs:
            blob.add_to(grey, truth, axes)
        for slab in self._slabs:
            slab.paint(grey, axes)
        # A voxel has the same noise at every stage, as it will in a real scan.
        noise = self._noise
        for axis, read in enumerate(upload_together(list(map(np.add, nearest, self._noise_shift)), xp)):
            noise = noise.take(read % len(self._noise), axis)
        grey += self._level * noise
        return grey, truth

    def _bent_pose(self) -> Pose:
        example, grid = self._example, self._example.grid
        strides = np.maximum(example.voxels_per_size // _POSE_SAMPLES, 1).astype(int)
        indices = [np.arange(0, side, stride) for side, stride in zip(grid.voxels.shape, strides, strict=True)]
        shares = Image(self._bent(indices)[1], grid.affine @ np.diag([*strides, 1]))
        plane = grid.affine[:-1, -3:-1] / grid.spacing[-2:]
        turn = np.eye(grid.ndim) + plane @ (self._turn - np.eye(2)) @ plane.T
        return unturned_pose(shares).turned(turn @ example.pose.rotation)

    def _bent(self, indices: list[Array]) -> Array:
        """One warp serves all the slices, which makes it cheap."""
        example, xp, axes = self._example, namespace(self._example.columns), self._example.axes(indices)
        sides, voxels_per_size, middle = example.grid.voxels.shape, example.voxels_per_size, example.middle
        knots, (down, across) = self._between(self._warp, axes[-2:], _WARP_LENGTH)
        offsets = self._turn[0, :, None, None] * axes[-2][:, None] + self._turn[1, :, None, None] * axes[-1]
        places = (offsets + down @ knots @ across.T).reshape(2, -1) * voxels_per_size[-2:, None] + middle[-2:, None]
        places = np.minimum(np.maximum(places, 0), np.array(sides[-2:])[:, None] - 1.001)
        corner = places.astype(int)
        low, high = ((1 - part, part) for part in (places - corner).astype(np.float32))
        weights = np.stack([first * second for first in low for second in high], axis=1)
        read = (corner[0] * sides[-1] + corner[1])[:, None] + [0, 1, sides[-1], sides[-1] + 1]
        rows, columns = upload_together([np.repeat(np.arange(len(read)), 4), read.ravel()], xp)
        mixing = sparse_matrix(xp.asarray(weights.ravel()), rows, columns, (len(read), len(example.columns)))
        slices = (mixing @ example.columns).reshape(len(read), 2, -1).transpose(1, 2, 0)
        if len(sides) == 3:
            slices = slices[:, xp.asarray(indices[0].clip(0, sides[0] - 1))]
        return xp.ascontiguousarray(slices).reshape(2, *map(len, indices))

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

    def paint(self, grey: Array, axes: list[Array]) -> None:
        xp, pairs = namespace(grey), zip(axes, self.normal.tolist(), strict=True)
        along = np.ix_(*(axis.astype(np.float32) * slope for axis, slope in pairs))
        across: Any = sum(upload_together(along, xp), -self.middle)
        xp.copyto(grey, self.grey, where=abs(across) < self.half_width)
