"""How far the true surface may lie from a fitted one, and where one more point would help most."""

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.vectors import dot
from anatomykit.shape_model.posterior import Fitter, Solution
from anatomykit.shape_model.topology import smoothed

#: 95% lies within this many standard deviations. Near points it is over a normal distribution's 1.96, as matches are
#: uncertain too. Far from them only the prior counts, whose variance came from few people: Student's t for about nine.
_NEAR_BAND, _FAR_BAND = 2.05, 2.3
#: The standard deviation, as a share of the size, at which the band is halfway between the two.
_HALFWAY = 0.004
#: Variances are found at about so many vertices, or at fewer beyond so many multiplications, and spread to the others.
_MOST_VERTICES, _MOST_WORK = 1250, 3e9
_CANDIDATES = 300


def band_of(deviations: Array) -> Array:
    """The distance within which the true surface lies, 19 times in 20."""
    return deviations * (_FAR_BAND + (_NEAR_BAND - _FAR_BAND) / (1 + (deviations / _HALFWAY) ** 2))


class Uncertainty:
    """Of the height of the true surface above the solution's, in the model's `Frame`."""

    def __init__(self, fitter: Fitter, solution: Solution) -> None:
        self._fitter, self._solution = fitter, solution
        self._root, self._wide_root, self._novelty = (
            values.astype(np.float32) for values in (solution.whitener, solution.wide_root, solution.novelty)
        )

    def variances(self, rows: Array | slice, points: Array, normals: Array) -> Array:
        """At these vertices, which the solution has moved to about these points, with these normals."""
        slopes, wide, explained = self._heights(rows, points, normals)
        local = slopes[:, self._fitter.terms.whole_count :]
        variances = self._novelty * dot(local, local) + dot(wide, wide) - dot(explained, explained)
        return namespace(points).maximum(variances, 0) + self._fitter.roughness**2

    def deviations(self, surface: Mesh) -> Array:
        """The standard deviation at each vertex of the solution's surface."""
        vertices = surface.vertices
        stride = max(round(len(vertices) / _MOST_VERTICES), 1 + int(len(vertices) * len(self._root) ** 2 / _MOST_WORK))
        rows = slice(None, None, stride)
        found = self.variances(rows, vertices[rows], surface.vertex_normals[rows]) ** 0.5
        if stride == 1:
            return found
        deviations = smoothed(surface, found[NeighbourIndex(vertices[rows]).nearest(vertices, slack=1)[1]])
        deviations[rows] = found
        return deviations

    def best_next(self, surface: Mesh, noise_variance: Array) -> Array:
        """The place on the surface where a point is expected to lower the mean standard deviation most."""
        xp, count = namespace(self._root), len(surface.vertices)
        rows = xp.asarray(np.random.default_rng(len(self._root)).permutation(count)[:_CANDIDATES])
        slopes, wide, explained = self._heights(rows, surface.vertices[rows], surface.vertex_normals[rows])
        places = self._fitter.shape.vertices[rows]
        local = self._fitter.terms.local_covariance(places, slopes, places, slopes)
        covariance = self._novelty * local + wide @ wide.T - explained @ explained.T
        variances = xp.maximum(xp.diagonal(covariance), 0) + self._fitter.roughness**2 + 1e-10
        gains = (surface.vertex_areas[rows] / xp.sqrt(variances)) @ covariance**2 / (variances + noise_variance)
        return surface.vertices[rows[gains.argmax(axis=0, keepdims=True)]][0]

    def _heights(self, rows: Array | slice, points: Array, normals: Array) -> tuple[Array, Array, Array]:
        """At these vertices: every term's slopes, those of the whole-bone terms, and what the points explain."""
        fitter, solution = self._fitter, self._solution
        slopes = fitter.terms.slopes(rows, normals)
        wide = fitter.wide_slopes(slopes, points - solution.pivot, normals)
        local = fitter.terms.local_covariance(fitter.shape.vertices[rows], slopes, solution.places, solution.slopes)
        return slopes, wide, self._novelty * (local @ self._root.T) + wide @ self._wide_root.T
