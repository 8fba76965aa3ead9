"""Point-to-plane ICP that lets go of the edges which only one image shows."""

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.progress import Progress
from anatomykit.geometry.rigid import Rigid, rotations_by
from anatomykit.geometry.vectors import dot, length
from anatomykit.registration.edges import Edges

#: The distance, in voxels, beyond which a pair loses its pull, for each iteration.
_REACHES = np.geomspace(5, 0.7, 24).tolist()
_EARLY_POINTS, _LATE_POINTS, _LATE_BELOW = 800, 2500, 1.0
#: The cosine of the widest angle between two edges that can be the same. Its sign differs between modalities.
_PARALLEL = 0.8
_DAMPING = 1e-3


def robust_matches(
    moving: Edges, fixed: Edges, index: NeighbourIndex, starts: Rigid, voxel: float, progress: Progress
) -> Rigid:
    """Refine a batch of poses. `index` holds the fixed points, and `voxel` is the size of the coarser image's."""
    xp = namespace(moving.points)
    centre = moving.points.mean(axis=0)
    radius, dimension, poses = length(moving.points - centre).mean(), len(centre), starts
    for done, reach in enumerate(_REACHES):
        progress("Refining the matches", done / len(_REACHES))
        count = _LATE_POINTS if reach < _LATE_BELOW else _EARLY_POINTS
        moved, pivots = poses.apply(moving.points[:count]), poses.apply(centre[None])
        distances, nearest = index.nearest(moved, slack=0.5)
        normals = fixed.normals[nearest]
        parallel = xp.abs(dot(moving.normals[:count] @ poses.rotation.swapaxes(-1, -2), normals)) > _PARALLEL
        weights = parallel / (1 + (distances / (reach * voxel)) ** 2) ** 2
        slopes = xp.concatenate([_torques((moved - pivots) / radius, normals), normals], axis=-1)
        weighted = slopes.swapaxes(-1, -2) * weights[:, None, :]
        damping = _DAMPING * (1 + weights.sum(axis=-1))[:, None, None] * xp.eye(slopes.shape[-1])
        gaps = dot(fixed.points[nearest] - moved, normals)
        steps = xp.linalg.solve(weighted @ slopes + damping, weighted @ gaps[..., None])[..., 0]
        turns = rotations_by(steps[:, :-dimension] / radius)
        poses = Rigid.about(turns, pivots[:, 0], pivots[:, 0] + steps[:, -dimension:]) @ poses
    return poses


def _torques(arms: Array, normals: Array) -> Array:
    if arms.shape[-1] == 2:
        return arms[..., :1] * normals[..., 1:] - arms[..., 1:] * normals[..., :1]
    return namespace(arms).cross(arms, normals)
