"""Iterative closest point (Besl and McKay, 1992)."""

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.geometry.rigid import Rigid, fit_rigid
from anatomykit.geometry.vectors import length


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
