"""How far the true surface may lie from a fitted one, and where one more point would help most."""

from typing import NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.vectors import dot
from anatomykit.shape_model.estimates import Solution
from anatomykit.shape_model.posterior import Fitter
from anatomykit.shape_model.topology import smoothed
from anatomykit.shape_model.vertex_grid import one_per_cube

#: 95% lies within this many standard deviations. Near points it is over a normal distribution's 1.96, as matches are
#: uncertain too. Far from them only the prior counts, whose variance came from few people: Student's t for about nine.
_NEAR_BAND, _FAR_BAND = 2.05, 2.3
#: The standard deviation, as a share of the size, at which the band is halfway between the two.
_HALFWAY = 0.004
#: Variances are found at about so many vertices, or at fewer beyond so many multiplications, and spread to the others.
_MOST_VERTICES, _MOST_WORK = 1100, 3e9
_CANDIDATES = 300


def band_of(deviations: Array) -> Array:
    """The distance within which the true surface lies, 19 times in 20."""
    return deviations * (_FAR_BAND + (_NEAR_BAND - _FAR_BAND) / (1 + (deviations / _HALFWAY) ** 2))


class _Heights(NamedTuple):
    """At some vertices: every term's slopes, those of the whole-bone terms, what the points explain, what is left."""

    slopes: Array
    wide: Array
    explained: Array
    variances: Array


class Uncertainty:
    """Of the height of the true surface above the solution's, in the model's `Frame`."""

    def __init__(self, fitter: Fitter, solution: Solution) -> None:
        self._fitter, self._solution = fitter, solution
        self._root, self._wide_root, self._novelty = (
            values.astype(np.float32) for values in (solution.whitener, solution.wide_root, solution.novelty)
        )

    def variances(self, rows: Array | slice, points: Array, normals: Array) -> Array:
        """At these vertices, which the solution has moved to about these points, with these normals."""
        return self._heights(rows, points, normals).variances

    def survey(self, surface: Mesh, noise_variance: Array) -> tuple[Array, Array]:
        """The standard deviation at each vertex of the solution's surface, and the best place for one more point."""
        count = min(_MOST_VERTICES, _MOST_WORK / len(self._root) ** 2)
        # A surface at random angles crosses 1.5 cubes for each cube's face of area.
        rows, cubes = one_per_cube(self._fitter.shape.vertices, (1.5 / count) ** 0.5)
        heights = self._heights(rows, surface.vertices[rows], surface.vertex_normals[rows])
        found = heights.variances**0.5
        deviations = smoothed(surface, found[cubes])
        deviations[rows] = found
        return deviations, surface.vertices[self._most_telling(rows, heights, noise_variance)][0]

    def _most_telling(self, rows: Array, heights: _Heights, noise_variance: Array) -> Array:
        """Which of these evenly spread vertices, (1,), is expected to lower their mean standard deviation most."""
        xp = namespace(rows)
        tried = xp.asarray(np.random.default_rng(len(self._root)).permutation(len(rows))[:_CANDIDATES])
        rows, slopes, wide, explained, variances = (values[tried] for values in (rows, *heights))
        places = self._fitter.shape.vertices[rows]
        local = self._fitter.terms.local_covariance(places, slopes, places, slopes)
        covariance = self._novelty * local + wide @ wide.T - explained @ explained.T
        gains = (variances + 1e-10) ** -0.5 @ covariance**2 / (variances + noise_variance)
        return rows[gains.argmax(axis=0, keepdims=True)]

    def _heights(self, rows: Array | slice, points: Array, normals: Array) -> _Heights:
        fitter, solution = self._fitter, self._solution
        slopes = fitter.terms.slopes(rows, normals)
        wide = fitter.wide_slopes(slopes, points - solution.pivot, normals)
        local = slopes[:, fitter.terms.whole_count :]
        shared = fitter.terms.local_covariance(fitter.shape.vertices[rows], slopes, solution.places, solution.slopes)
        explained = self._novelty * (shared @ self._root.T) + wide @ self._wide_root.T
        variances = self._novelty * dot(local, local) + dot(wide, wide) - dot(explained, explained)
        return _Heights(slopes, wide, explained, namespace(points).maximum(variances, 0) + fitter.roughness**2)
