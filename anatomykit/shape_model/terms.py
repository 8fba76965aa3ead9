"""A prior's terms in the fit's frame: the covariances that they give, and the displacements that they make."""

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.shape_model.kernels import batches, distance_factors, gaussian, leading_modes
from anatomykit.shape_model.prior import Prior
from anatomykit.shape_model.sites import Sites


class Terms:
    """Of a prior whose mean, once turned onto `axes`, has these `vertices`. Arguments may have a leading batch axis."""

    def __init__(self, prior: Prior, axes: Array, vertices: Array) -> None:
        # The terms stay on the model's own axes, as turning the few vectors that go in and out costs less.
        self._vertices, self._axes = vertices, axes.astype(np.float32)
        self._all = prior.terms.astype(np.float32, copy=False)
        (_, whole), *self._levels = prior.levels
        #: So many leading terms act on the whole bone at once. The others are local.
        self.whole_count = whole.stop

    def leading(self, count: int) -> Array:
        """The likeliest ways, (n, 3, count), in which the whole bone varies."""
        return self._axes.T @ leading_modes(self._all[:, :, : self.whole_count], count)

    def slopes(self, rows: Array | slice, directions: Array) -> Array:
        """How far each term moves these vertices along the directions, (m, c)."""
        return ((directions @ self._axes.T)[..., None, :] @ self._all[rows])[..., 0, :]

    def slopes_at(self, sites: Sites, directions: Array) -> Array:
        return ((directions @ self._axes.T)[..., None, :] @ sites.blend(self._all))[..., 0, :]

    def displacements(self, rows: Array | slice, places: Array, drives: Array) -> Array:
        """How far these vertices move when each of the places, (m, 3), drives each term's field by `drives`, (m, c)."""
        xp, (left, right) = namespace(places), distance_factors(self._vertices[rows], places)
        fields = xp.empty((*left.shape[:-1], drives.shape[-1]), dtype=np.float32)
        fields[..., : self.whole_count] = drives[..., : self.whole_count].sum(axis=-2, keepdims=True)
        for batch in batches(left.shape[-2], places):
            squared = left[..., batch, :] @ right
            for reach, columns in self._levels:
                fields[..., batch, columns] = gaussian(squared, reach) @ drives[..., columns]
        return (self._all[rows] @ fields[..., None])[..., 0] @ self._axes

    def local_covariance(self, places: Array, slopes: Array, other_places: Array, other_slopes: Array) -> Array:
        """The covariance, (m, m'), that the local terms give two sets of heights."""
        xp, (left, right) = namespace(places), distance_factors(places, other_places)
        total = xp.zeros((*places.shape[:-1], other_places.shape[-2]), dtype=np.float32)
        others = other_slopes.swapaxes(-1, -2).copy()
        for batch in batches(places.shape[-2], other_places):
            squared, run = left[..., batch, :] @ right, total[..., batch, :]
            for reach, columns in self._levels:
                part = gaussian(squared, reach)
                part *= slopes[..., batch, columns] @ others[..., columns, :]
                run += part
        return total
