"""Other scans that a training scan might have been: bent, shaded, noisy, blotched and barred."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.geometry.image import Image
from anatomykit.geometry.rigid import rotations_by
from anatomykit.geometry.vectors import unit
from anatomykit.shape_prior.lattice import regridded
from anatomykit.shape_prior.pose import Pose, unturned_pose

Random = np.random.Generator
_DAMAGED_SHARE = 0.3
#: Standard deviations: of the warp in sizes, of the turn in radians, and of the skew.
_BEND, _TURN, _SKEW = 0.1, 0.13, 0.06


@dataclass(frozen=True, eq=False)
class Example:
    """The scan round an organ, and each voxel's share of the organ. The organ's grey is 0, and the scan's spread 1."""

    grey: Image
    truth: Image
    pose: Pose


def jittered(pose: Pose, random: Random) -> Pose:
    """A pose as the search might give it. Its rotation is also skewed, which stands for another body's proportions."""
    dimension, slip = len(pose.centre), random.uniform(0.03, 0.2)
    turn = rotations_by(random.normal(0, _TURN, 1 if dimension == 2 else 3))
    rotation = pose.rotation @ turn @ (np.eye(dimension) + random.normal(0, _SKEW, (dimension, dimension)))
    centre = pose.centre + pose.size * random.normal(0, slip, dimension)
    return Pose(centre, rotation, pose.size * float(np.exp(random.normal(0, slip))))


def bent(example: Example, random: Random) -> Example:
    """The example turned and smoothly warped within its slices. One warp serves them all, which makes it cheap."""
    grey, pose, xp = example.grey, example.pose, namespace(example.grey.voxels)
    sides, spacing, middle = grey.voxels.shape[-2:], grey.spacing[-2:], grey.to_index(pose.centre)[-2:]
    turn = rotations_by(random.normal(0, 0.3, 1))
    plane = Image(np.empty(sides), np.diag([*spacing, 1.0]))
    warps = np.stack([_waves(plane, 0.6 * pose.size, random).ravel() for _ in sides], axis=1)
    offsets = (np.indices(sides).reshape(2, -1).T - middle) * spacing
    places = np.clip((offsets @ turn + _BEND * pose.size * warps) / spacing + middle, 0, np.array(sides) - 1.001)
    corner = xp.asarray(places.astype(int) @ [sides[1], 1])
    down, across = xp.asarray((places % 1).T, dtype=xp.float32)

    def warped(image: Image) -> Image:
        slices = image.voxels.reshape(-1, len(corner))
        corners = [slices.take(corner + step, axis=1) for step in (0, 1, sides[1], sides[1] + 1)]
        upper, lower = (left + across * (right - left) for left, right in (corners[:2], corners[2:]))
        return image.with_voxels((upper + down * (lower - upper)).reshape(image.voxels.shape))

    truth, axes = warped(example.truth), grey.affine[:-1, -3:-1] / spacing
    rotation = np.eye(grey.ndim) + axes @ (turn - np.eye(2)) @ axes.T
    return Example(warped(grey), truth, unturned_pose(truth).turned(rotation @ pose.rotation))


def noise_for(examples: Sequence[Example]) -> Array:
    """Standard normal values, of which `spoilt` takes a run: drawing them afresh would take longer than the rest."""
    count = 2 * max(example.grey.voxels.size for example in examples)
    return namespace(examples[0].grey.voxels).asarray(np.random.default_rng(0).standard_normal(count, np.float32))


def spoilt(example: Example, noise: Array, random: Random) -> Image:
    """The example's scan with other greys."""
    image, pose = example.grey, example.pose
    xp, grey, axes = namespace(image.voxels), image.voxels, _coordinates(image, pose)
    grey = grey + random.normal(0, 0.1) * example.truth.voxels + random.normal(0, 0.12) * xp.abs(grey)
    grey = grey + random.uniform(0, 0.4) * _waves(image, 0.7 * pose.size, random) * (grey - grey.min()).clip(0, 1.5)
    for _ in range(random.integers(6)):
        grey += random.normal(0, 0.5) * _blob(axes, random) * example.truth.voxels
    level = random.uniform(0, 0.1)
    if random.random() < _DAMAGED_SHARE:
        level, darkest = random.uniform(0.05, 0.45), float(image.voxels.min())
        for _ in range(random.integers(5)):
            grey = xp.where(_slab(axes, random), float(random.choice([0, 0, darkest, random.normal()])), grey)
    first = int(random.integers(len(noise) - grey.size))
    return image.with_voxels(grey + level * noise[first : first + grey.size].reshape(grey.shape))


def _coordinates(image: Image, pose: Pose) -> list[Array]:
    """For each array axis, how many sizes its voxels lie from the organ's centre, ready to broadcast."""
    xp, sides = namespace(image.voxels), image.spacing / pose.size
    grids: tuple[Array, ...] = np.indices(image.voxels.shape, sparse=True)
    triples = zip(grids, image.to_index(pose.centre), sides, strict=True)
    return [xp.asarray((indices - middle) * side, dtype=xp.float32) for indices, middle, side in triples]


def _blob(axes: list[Array], random: Random) -> Array:
    """A soft ellipsoid, like a lesion."""
    radii = random.uniform(0.04, 0.2) * np.exp(random.normal(0, 0.25, len(axes)))
    triples = zip(axes, random.normal(0, 0.4, len(axes)).tolist(), radii.tolist(), strict=True)
    squares = sum(((axis - middle) / radius) ** 2 for axis, middle, radius in triples)
    return namespace(axes[0]).clip(2.5 - 2 * squares, 0, 1)


def _slab(axes: list[Array], random: Random) -> Array:
    across: Any = axes[random.integers(len(axes))]
    if random.random() < 0.5:
        slopes = unit(random.normal(size=len(axes))).tolist()
        across = sum(axis * slope for axis, slope in zip(axes, slopes, strict=True))
    return abs(across - random.uniform(-1, 1)) < random.uniform(0.02, 0.11)


def _waves(grid: Image, wavelength: float, random: Random) -> Array:
    """A random field of about unit height on the grid."""
    ratios = wavelength / grid.spacing
    knots = random.standard_normal(np.ceil(grid.voxels.shape / ratios).astype(int) + 1, np.float32)
    coarse = Image(namespace(grid.voxels).asarray(knots), grid.affine @ np.diag([*ratios, 1.0]))
    return regridded(coarse, grid.affine, grid.voxels.shape).voxels
