"""Small steps from many poses at once, and what forces on a body's points do along each step."""

import numpy as np

from anatomykit.compute.arrays import Array


class Steps:
    """A step is p lengths: turns, measured at `radius` from the origin, then shifts, then a growth if `growing`.

    Each is a homogeneous generator matrix, so that a whole batch steps in a few array operations.
    """

    def __init__(self, centre: Array, radius: float, growing: bool = False) -> None:
        axes = np.eye(len(centre) + 1)
        planes = [(0, 1)] if len(centre) == 2 else [(1, 2), (2, 0), (0, 1)]
        generators = [(np.outer(axes[b], axes[a]) - np.outer(axes[a], axes[b])) / radius for a, b in planes]
        generators += [np.outer(axis, axes[-1]) for axis in axes[:-1]]
        if growing:
            generators.append((axes - np.outer(axes[-1], axes[-1])) / radius)
        self.count, self._identity = len(generators), axes
        self._generators = np.array(generators)
        self._halves = np.reshape(generators, (self.count, -1)) / 2

    def matrices(self, steps: Array) -> Array:
        """Homogeneous matrices from `steps`, (k, p). Cayley's transform keeps turns and shifts exactly rigid."""
        half = (steps @ self._halves).reshape(-1, *self._identity.shape)
        return np.linalg.solve(self._identity - half, self._identity + half)

    def levers(self, matrices: Array) -> Array:
        """(k, p, m): what turns `moments` into work along each step, for points under `matrices`, (k, d, d + 1)."""
        return (matrices[:, None] @ self._generators).reshape(len(matrices), self.count, -1)


def moments(forces: Array, points: Array) -> Array:
    """(k, m, n): each part of the `forces`, (k, d, n), times each of the homogeneous `points`, (d + 1, n)."""
    return (forces[:, :, None] * points).reshape(len(forces), -1, points.shape[1])
