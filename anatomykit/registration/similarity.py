"""How well two images' intensities agree under a pose, whatever their modalities."""

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.groups import count_by
from anatomykit.geometry.rigid import Rigid
from anatomykit.registration.features import Features
from anatomykit.registration.foreground import positions

_SAMPLES, _BINS = 20_000, 24


def mutual_information(fixed: Features, moving: Features, poses: Rigid) -> Array:
    """Bits for each of a batch of poses, over the moving anatomy. What leaves the fixed image counts for nothing."""
    xp = namespace(fixed.fine.voxels)
    random, voxels = np.random.default_rng(0), positions(moving.region)
    scatter = random.uniform(-0.5, 0.5, (_SAMPLES, moving.region.ndim)) @ moving.region.affine[:-1, :-1].T
    points = voxels[xp.asarray(random.integers(len(voxels), size=_SAMPLES))] + xp.asarray(scatter)
    moved, count = poses.apply(points), len(poses.rotation)
    indices = fixed.fine.to_index(moved)
    inside = ((indices > -0.5) & (indices < xp.asarray(np.array(fixed.fine.voxels.shape) - 0.5))).all(axis=-1)
    cells = (xp.arange(count)[:, None] * _BINS + _binned(fixed, moved)) * _BINS + _binned(moving, points)
    joint = count_by(cells[inside], count * _BINS**2).reshape(count, _BINS, _BINS).astype(xp.float64)
    by_chance = joint.sum(axis=1, keepdims=True) * joint.sum(axis=2, keepdims=True)
    ratio = xp.maximum(joint * joint.sum(axis=(1, 2), keepdims=True), 1) / xp.maximum(by_chance, 1)
    return (joint * xp.log2(ratio)).sum(axis=(1, 2)) / _SAMPLES


def _binned(features: Features, points: Array) -> Array:
    xp = namespace(points)
    low, high = float(features.coarse.voxels.min()), float(features.coarse.voxels.max())
    return xp.clip((features.fine.sample(points) - low) * (_BINS / (high - low)), 0, _BINS - 1).astype(xp.int64)
