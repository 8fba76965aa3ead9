"""Where a shape lies, how it is turned and how large it is. The shape frame has the centroid at 0 and a size of 1."""

import dataclasses
import itertools
from dataclasses import dataclass, field

import numpy as np

from anatomykit.compute.arrays import ON_HOST, Array, download, namespace, ndimage_for
from anatomykit.geometry.image import Image
from anatomykit.geometry.rigid import principal_axes, rotations_by
from anatomykit.geometry.vectors import length

_OUTLINE_POINTS = 1500
#: Keeps a round shape, whose turn is undecided, from spinning. A share of the outline's squared radius.
_TURN_DAMPING = 0.01
#: An organ is nearly symmetric, so a far turn is believed only if it leaves this share of the near one's misfit.
_FAR_TURN_MISFIT = 0.4


@dataclass(frozen=True, eq=False)
class Pose:
    """`size` is the side of a square or cube with the shape's area or volume."""

    centre: Array = field(metadata=ON_HOST)
    rotation: Array = field(metadata=ON_HOST)
    size: float

    @property
    def matrix(self) -> Array:
        """The homogeneous matrix from the shape frame to the world."""
        matrix = np.eye(len(self.centre) + 1)
        matrix[:-1, :-1], matrix[:-1, -1] = self.size * self.rotation, self.centre
        return matrix

    def turned(self, rotation: Array) -> "Pose":
        return dataclasses.replace(self, rotation=rotation)


def homogeneous(points: Array) -> Array:
    """Points, (n, d), as the columns of a matrix whose last row is 1."""
    xp = namespace(points)
    return xp.concatenate([points.T, xp.ones((1, len(points)), points.dtype)]).astype(xp.float64, copy=False)


def sampled_under(image: Image, matrices: Array, points: Array, outside: float | None = None) -> Array:
    """The image's values, (k, n), at `homogeneous` points under each of k host matrices. See `Image.sample`."""
    rows = (np.linalg.inv(image.affine) @ matrices)[:, :-1].swapaxes(0, 1).reshape(-1, image.ndim + 1)
    indices = (namespace(points).asarray(rows) @ points).reshape(image.ndim, -1)
    edge = {"mode": "nearest"} if outside is None else {"mode": "grid-constant", "cval": outside}
    values = ndimage_for(indices).map_coordinates(image.voxels, indices, np.float32, order=1, **edge)
    return values.reshape(len(matrices), -1)


def unturned_pose(mask: Image) -> Pose:
    """The centroid and size of a mask that is not empty, along the world's axes."""
    xp, voxels, profiles = namespace(mask.voxels), mask.voxels, []
    for _ in range(mask.ndim):
        profiles.append(voxels.reshape(len(voxels), -1).sum(axis=1, dtype=xp.float32).astype(xp.float64))
        voxels = voxels.sum(axis=0, dtype=xp.float32)
    moments = download(xp.stack([profiles[0].sum(), *(row @ xp.arange(len(row), dtype=float) for row in profiles)]))
    size = float(moments[0] * mask.voxel_volume) ** (1 / mask.ndim)
    return Pose(mask.to_world(moments[1:] / moments[0]), np.eye(mask.ndim), size)


def outline(mask: Image, pose: Pose) -> Array:
    """Points, (n, d), spread by area over the mask's boundary, about the pose's centre and in units of its size."""
    xp = namespace(mask.voxels)
    padded = xp.pad(mask.voxels, 1)
    faces = [xp.argwhere(xp.diff(padded, axis=axis)) - 1 + xp.eye(mask.ndim)[axis] / 2 for axis in range(mask.ndim)]
    areas = np.array([len(group) for group in faces]) / mask.spacing
    counts = np.ceil(areas / areas.sum() * min(_OUTLINE_POINTS, sum(map(len, faces)))).astype(int).tolist()
    chosen = [group[xp.arange(count) * len(group) // count] for group, count in zip(faces, counts, strict=True)]
    return (mask.to_world(xp.concatenate(chosen)) - xp.asarray(pose.centre)) / pose.size


def outline_with_normals(mask: Image, reach: float, count: int) -> tuple[Array, Array]:
    """About `count` world points on the mask's boundary, and its outward normals, judged within `reach` of each."""
    xp, pose = namespace(mask.voxels), unturned_pose(mask)
    points = outline(mask, pose)
    points = points[:: max(len(points) // count, 1)] * pose.size + xp.asarray(pose.centre)
    around = reach * xp.asarray(np.array(list(itertools.product((-1.0, 0, 1), repeat=mask.ndim))))
    normals = -mask.with_voxels(mask.voxels.view(np.uint8)).sample(points[:, None] + around, outside=0) @ around
    return points, normals / (length(normals)[:, None] + 1e-9 * reach)


class Template:
    """A signed distance map in the shape frame, onto which outlines are turned."""

    def __init__(self, distances: Image) -> None:
        self._distances = distances

    def nearest_turn(self, points: Array, start: Array, steps: int = 12) -> Array:
        """The pose rotation, near `start`, under which the outline best lies on the template."""
        return self._descend(points, start[None], steps)[0][0]

    def best_turn(self, points: Array, own_points: Array) -> Array:
        """The same from any start: also tries laying the outline's axes on those of the template's `own_points`."""
        axes, own_axes = download((principal_axes(points), principal_axes(own_points)))
        signs = [flips for flips in itertools.product((1, -1), repeat=len(axes)) if np.prod(flips) > 0]
        starts = np.stack([np.eye(len(axes)), *((axes * flips) @ own_axes.T for flips in signs)])
        rotations, misfits = self._descend(points, starts, 12)
        misfits[0] *= _FAR_TURN_MISFIT
        return rotations[misfits.argmin()]

    def _descend(self, points: Array, rotations: Array, steps: int) -> tuple[Array, Array]:
        """Gauss-Newton on the squared distances, for a batch of host rotations. Returns them and their misfits."""
        xp, dimension, step = namespace(points), points.shape[1], float(self._distances.spacing[0])
        probes = np.tile(np.eye(dimension + 1), (len(rotations), 2 * dimension + 1, 1, 1))
        probes[..., :-1, -1] = np.vstack([np.zeros(dimension), np.eye(dimension), -np.eye(dimension)]) * step
        damping = _TURN_DAMPING * float((points * points).sum()) * np.eye(1 if dimension == 2 else 3)
        # A torque is linear in these products, so the device only sums them and the host does the rest.
        torque_of = cross(*np.broadcast_arrays(np.eye(dimension)[:, None], np.eye(dimension)))
        columns = homogeneous(points)
        for _ in range(steps):
            probes[..., :-1, :-1] = rotations.swapaxes(1, 2)[:, None]
            seen = sampled_under(self._distances, probes.reshape(-1, dimension + 1, dimension + 1), columns)
            seen = seen.reshape(len(rotations), -1, len(points))
            slopes = (seen[:, 1 : 1 + dimension] - seen[:, 1 + dimension :]) / 2
            products = (columns[:-1, None] * slopes[:, None]).reshape(len(rotations), -1, len(points))
            terms = xp.concatenate([products, seen[:, :1] * step], axis=1)
            sums = np.stack([download(each) for each in terms @ terms.swapaxes(1, 2)])
            mixing = np.einsum("kpq,qst->ktps", rotations, torque_of).reshape(len(rotations), len(damping), -1)
            across = mixing @ sums[:, :-1]
            turns = np.linalg.solve(across[..., :-1] @ mixing.swapaxes(1, 2) + damping, across[..., -1:])
            rotations = rotations @ rotations_by(turns[..., 0])
        return rotations, sums[:, -1, -1] / len(points)


def cross(first: Array, second: Array) -> Array:
    if first.shape[-1] == 3:
        return namespace(first).cross(first, second)
    return first[..., :1] * second[..., 1:] - first[..., 1:] * second[..., :1]
