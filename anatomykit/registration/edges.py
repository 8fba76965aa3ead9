"""Edge points from the B-spline gradient (steps 4 and 5 of the paper's method)."""

from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, namespace, ndimage_for
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.geometry.vectors import length, unit

#: The cubic B-spline and its derivative, at the knots.
_SPLINE, _SLOPE = (1 / 6, 4 / 6, 1 / 6), (-0.5, 0.0, 0.5)
_STRONG_PERCENTILE = 98
_FEWEST_POINTS = 12
_AREA_POINTS = 1000


@dataclass(frozen=True, eq=False)
class Edges:
    """World points and a unit normal, or zero, at each, (n, d), shuffled, so that any first few are a fair sample."""

    points: Array
    normals: Array

    def __getitem__(self, rows: slice) -> "Edges":
        return Edges(self.points[rows], self.normals[rows])

    @property
    def has_normals(self) -> bool:
        return bool(self.normals[0].any())

    @property
    def area(self) -> float:
        """The surface's size, up to a constant factor, from how densely a fixed number of its points lie."""
        some = self.points[:_AREA_POINTS]
        gaps = NeighbourIndex(some).query(some, 3)[0][:, -1]
        return len(some) * float(namespace(gaps).median(gaps)) ** (some.shape[1] - 1)


def spline_gradient(image: Image) -> Array:
    """The world gradient, (..., d), of the cubic B-spline that has the voxels as its coefficients."""
    xp, ndimage = namespace(image.voxels), ndimage_for(image.voxels)
    slopes = []
    for along in range(image.ndim):
        slope = image.voxels
        for axis in range(image.ndim):
            slope = ndimage.correlate1d(slope, xp.asarray(_SLOPE if axis == along else _SPLINE), axis, mode="nearest")
        slopes.append(slope)
    to_index = xp.asarray(np.linalg.inv(image.affine[:-1, :-1]).astype(np.float32))
    return (xp.stack(slopes, axis=-1).reshape(-1, image.ndim) @ to_index).reshape(*image.voxels.shape, image.ndim)


def edges_of(image: Image, region: Image, threshold: float) -> Edges:
    """The crests of the gradient's length in the boolean `region`, where it passes `threshold` of its strong values."""
    xp = namespace(image.voxels)
    gradient = spline_gradient(image)
    strength = image.with_voxels(length(gradient))
    inside = region.resampled(image.affine, image.voxels.shape, order=0).voxels
    strong = inside & (strength.voxels > threshold * xp.percentile(strength.voxels[inside], _STRONG_PERCENTILE))
    points, normals = image.to_world(xp.argwhere(strong).astype(xp.float64)), unit(gradient[strong])
    in_voxels = normals @ xp.asarray(np.linalg.inv(image.affine[:-1, :-1]).T)
    step = normals / length(in_voxels)[:, None]
    behind, here, ahead = strength.sample(points - step), strength.voxels[strong], strength.sample(points + step)
    crest = xp.flatnonzero((here > behind) & (here >= ahead))
    if len(crest) < _FEWEST_POINTS:
        raise InputError(f"it has too few edges to register ({len(crest)} points)", image.name)
    crest = crest[xp.asarray(np.random.default_rng(0).permutation(len(crest)))]
    rise, fall = (here - behind)[crest], (here - ahead)[crest]
    # The top of the parabola through the three. Points left on the lattice would hold ICP to whole voxels.
    offset = (rise - fall) / (rise + fall) / 2
    return Edges(points[crest] + offset[:, None] * step[crest], normals[crest])
