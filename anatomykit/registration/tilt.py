"""An image's centroid and tilt (sections 1.2 and 1.3 of the paper), and the poses that match two images' own."""

from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.geometry.image import Image
from anatomykit.geometry.rigid import Rigid
from anatomykit.geometry.vectors import dot, unit
from anatomykit.registration.foreground import positions

_MOST_ROUNDS = 300
#: A slope has no direction, so each axis may be reversed, in the ways that leave a rotation.
_REVERSALS = {2: [(1, 1), (-1, -1)], 3: [(1, 1, 1), (-1, -1, 1), (-1, 1, -1), (1, -1, -1)]}


@dataclass(frozen=True, eq=False)
class Tilt:
    """`centroid`, (d,), is in the world. `axes`, (d, d), is a rotation whose first column joins the two clusters."""

    centroid: Array
    axes: Array


def tilt_of(image: Image, mask: Image) -> Tilt:
    """The centroid from the foreground's moments, and the axes from 2-means on its coordinates."""
    xp = namespace(image.voxels)
    points = positions(mask)
    mass = (image.voxels[mask.voxels] - image.voxels.min()).astype(xp.float64)
    centroid = mass @ points / mass.sum()
    # On an exact lattice, 2-means stalls wherever its boundary falls between two rows of voxels.
    scatter = np.random.default_rng(0).uniform(-0.5, 0.5, points.shape) @ image.affine[:-1, :-1].T
    centred = points + xp.asarray(scatter) - centroid
    # The paper's halves can be mirror images, which 2-means never leaves, so the voxels are listed along each axis.
    orders = [xp.argsort(indices, kind="stable") for indices in xp.nonzero(mask.voxels)]
    return _tilt(centroid, centred, orders)


def tilt_of_points(points: Array) -> Tilt:
    """The same for points, (n, d), of equal mass."""
    centroid = points.mean(axis=0)
    return _tilt(centroid, points - centroid, [namespace(points).argsort(column) for column in points.T])


def _tilt(centroid: Array, centred: Array, orders: list[Array]) -> Tilt:
    xp = namespace(centred)
    first = _line_between_clusters(centred, orders)
    if len(centroid) == 2:
        return Tilt(centroid, xp.stack([first, xp.stack([-first[1], first[0]])], axis=1))
    second = _line_between_clusters(centred - (centred @ first)[:, None] * first, orders)
    return Tilt(centroid, xp.stack([first, second, xp.cross(first, second)], axis=1))


def two_means(points: Array) -> Array:
    """Two cluster centres, (..., 2, d), by Lloyd's iteration from the means of the points' first and second halves."""
    xp, size = namespace(points), points.shape[-2]
    total = points.sum(axis=-2, keepdims=True)
    in_second = (xp.arange(size) >= size // 2)[None]
    for _ in range(_MOST_ROUNDS):
        members = in_second.astype(points.dtype)
        count, second_total = members.sum(axis=-1, keepdims=True), members @ points
        first, second = (total - second_total) / xp.maximum(size - count, 1), second_total / xp.maximum(count, 1)
        way, before = second - first, in_second
        in_second = way @ points.swapaxes(-1, -2) > way @ (second + first).swapaxes(-1, -2) / 2
        if bool((in_second == before).all()):
            break
    return xp.concatenate([first, second], axis=-2)


def kmeans_poses(fixed: Tilt, moving: Tilt) -> Rigid:
    """The motions, two in 2D and four in 3D, that lay the moving centroid and axes on the fixed ones."""
    xp = namespace(fixed.axes)
    reversals = xp.asarray(np.array(_REVERSALS[len(fixed.axes)], float))
    return Rigid.about((fixed.axes * reversals[:, None, :]) @ moving.axes.T, moving.centroid, fixed.centroid)


def _line_between_clusters(points: Array, orders: list[Array]) -> Array:
    """The direction between the two centres, for the order of the points that ends in the tightest clusters."""
    centres = two_means(points.take(namespace(points).stack(orders), axis=0)) - points.mean(axis=0)
    # About the mean, this product is minus the variance that the split explains.
    first, second = centres[int(dot(centres[:, 0], centres[:, 1]).argmin())]
    return unit(second - first)
