"""The rotations that a pose search starts from."""

import functools

import numpy as np
from scipy.spatial.transform import Rotation

from anatomykit.compute.arrays import Array, namespace
from anatomykit.geometry.rigid import principal_axes

_SPIRAL_TURNS = 500


def from_own_axes(points: Array, turns: Array, sides: tuple[int, ...]) -> Array:
    """The turns for each side, counted from the points' own axes, so that the pose they came in changes nothing."""
    signed = np.concatenate([turns * [1, 1, side] for side in sides]).astype(np.float32)
    return namespace(points).asarray(signed) @ principal_axes(points).swapaxes(-1, -2)[..., None, :, :]


@functools.cache
def axis_turns() -> Array:
    """Those of a cube, which pair the principal axes in every way, and those of an icosahedron, which lie between."""
    return np.concatenate([Rotation.create_group(group).as_matrix() for group in "OI"])


@functools.cache
def rolls() -> Array:
    """About the longest axis, with either end first."""
    angles = [(roll, flip, 0) for roll in range(0, 360, 20) for flip in (0, 180)]
    return Rotation.from_euler("xyz", angles, degrees=True).as_matrix()


@functools.cache
def even_turns() -> Array:
    """Turns spread over all directions (a super-Fibonacci spiral: Alexa, 2022), and the rolls."""
    steps = np.arange(_SPIRAL_TURNS) + 0.5
    inner, outer = np.sqrt(steps / _SPIRAL_TURNS), np.sqrt(1 - steps / _SPIRAL_TURNS)
    first, second = 2 * np.pi * steps / np.sqrt(2), 2 * np.pi * steps / 1.533751168755204
    spiral = np.column_stack(
        [inner * np.sin(first), inner * np.cos(first), outer * np.sin(second), outer * np.cos(second)]
    )
    return np.concatenate([Rotation.from_quat(spiral).as_matrix(), rolls()])
