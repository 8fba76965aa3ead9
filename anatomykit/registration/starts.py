"""The poses from which a search sets out."""

import numpy as np

from anatomykit.compute.arrays import Array, host_stage
from anatomykit.geometry.rigid import Rigid, rotations_by
from anatomykit.geometry.vectors import unit
from anatomykit.registration.poses import Body, even_rotations, joined
from anatomykit.registration.tilt import Tilt, kmeans_poses, tilt_of_points

#: Points that give a tilt good enough to start from.
TILT_POINTS = 600


def clustered_starts(points: Array, target: Array) -> Rigid:
    """The paper's poses, from about `TILT_POINTS` of each side's points."""
    with host_stage("k-means tilt"):
        return kmeans_poses(tilt_of_points(target), tilt_of_points(points))


def spread_starts(body: Body, target: Body, count: int, scatter: float, random: np.random.Generator) -> Rigid:
    """Even rotations, each with a shift from the target's centre as far as a part could lie from its whole's.

    `scatter` adds random shifts, as a share of the body's radius, for when each shows what the other lacks.
    """
    dimension, radius = len(body.centre), body.radius
    rotations = even_rotations(count, dimension) @ rotations_by(random.normal(size=2 * dimension - 3))
    spare, axes = np.linalg.eigh(target.spread - rotations @ body.spread @ rotations.swapaxes(1, 2))
    along_axes = np.sqrt(spare.clip(0)) * random.uniform(-1.3, 1.3, (count, dimension))
    shifts = (axes @ along_axes[..., None])[..., 0] + scatter * radius * random.normal(size=(count, dimension))
    return Rigid.about(rotations, body.centre, target.centre + shifts)


def look_alikes(body: Body, pose: Rigid) -> Rigid:
    """One pose after the half turns about the body's main axes, which a nearly symmetric shape hardly shows."""
    tilt = Tilt(body.centre, np.linalg.eigh(body.spread)[1])
    return pose @ kmeans_poses(tilt, tilt)[1:]


def shaken(body: Body, pose: Rigid, count: int, reach: float, random: np.random.Generator) -> Rigid:
    """Poses on opposite sides of one pose, at `reach` times the body's radius from it."""
    steps = unit(random.normal(size=(count // 2, body.steps.count))) * reach * body.radius
    return joined(body.stepped(pose, steps), body.stepped(pose, -steps))


def shifted(poses: Rigid, count: int, reach: float, random: np.random.Generator) -> Rigid:
    """So many of the poses, taken in turn, each with a random shift of about `reach` along each axis."""
    copies = poses[np.arange(count) % len(poses.rotation)]
    return Rigid(copies.rotation, random.normal(copies.translation, reach))
