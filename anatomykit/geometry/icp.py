"""Iterative closest point: point to point (Besl and McKay, 1992), and point to plane (Chen and Medioni, 1992)."""

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.geometry.rigid import Rigid, fit_rigid
from anatomykit.geometry.vectors import cross_components, length


def iterate_closest_points(
    source: Array, target: NeighbourIndex, start: Rigid, *, iterations: int, tolerance: float, slack: float = 0.0
) -> tuple[Rigid, Array]:
    """Move `source`, (n, d), onto the target's points from each starting pose, until no point moves by `tolerance`.

    Returns the poses and the RMS distance that each leaves.
    """
    xp = namespace(source)
    pose, moved = start, start.apply(source)
    for _ in range(iterations):
        pose = fit_rigid(source, target.points[target.nearest(moved, slack)[1]])
        moved, before = pose.apply(source), moved
        if tolerance and float(length(moved - before).max()) < tolerance:
            break
    return pose, xp.sqrt((target.nearest(moved)[0] ** 2).mean(axis=-1))


def point_to_plane_step(
    arms: Array, normals: Array, residuals: Array, weights: Array, damping: Array, gradient: Array | float = 0.0
) -> Array:
    """One damped Gauss-Newton step, (..., p), on the weighted squared distances of points from their matches' planes.

    Coordinates come first. `arms`, (d, ..., n), are the points about their centre of rotation, and `normals` those of
    their matches; any rows past the d-th are the residuals' derivatives in further parameters, such as a shape's modes.
    `residuals` (point minus match, along the normal) and `weights` are (..., n). `damping`, (..., p, p), and
    `gradient`, (..., p), are the Hessian and the gradient of any further cost.

    The step holds a rotation (an angle in 2D, a vector in 3D), a translation, and then the further parameters.
    """
    xp, jacobian = namespace(arms), rigid_jacobian(arms, normals)
    weighted = xp.moveaxis(jacobian * weights, 0, -2)
    gradient = (weighted @ residuals[..., None])[..., 0] + gradient
    return -xp.linalg.solve(weighted @ xp.moveaxis(jacobian, 0, -1) + damping, gradient[..., None])[..., 0]


def rigid_jacobian(arms: Array, directions: Array) -> Array:
    """How far points at `arms`, (d, ...), move along `directions` for a unit of each rotation and translation."""
    if len(arms) == 2:
        rotational = [arms[0] * directions[1] - arms[1] * directions[0]]
    else:
        rotational = cross_components(*arms, *directions[:3])
    return namespace(arms).concatenate([*(row[None] for row in rotational), directions])
