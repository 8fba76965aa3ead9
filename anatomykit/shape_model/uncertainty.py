"""How far the true surface may lie from a fitted one, and where one more point would help most."""

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.vectors import dot
from anatomykit.shape_model.kernels import pose_slopes
from anatomykit.shape_model.posterior import Fitter, Solution

#: 95% lies within this many standard deviations. Near points it is over a normal distribution's 1.96, as matches are
#: uncertain too. Far from them only the prior counts, whose variance came from few people: Student's t for about nine.
_NEAR_BAND, _FAR_BAND = 2.05, 2.3
#: The standard deviation, as a share of the size, at which the band is halfway between the two.
_HALFWAY = 0.004
#: Beyond this many multiplications, variances are found at fewer vertices and spread to the others.
_MOST_WORK = 3e9
_CANDIDATES = 300


def band_of(deviations: Array) -> Array:
    """The distance within which the true surface lies, 19 times in 20."""
    return deviations * (_FAR_BAND + (_NEAR_BAND - _FAR_BAND) / (1 + (deviations / _HALFWAY) ** 2))


class Uncertainty:
    """Of the height of the true surface above `surface`, which is the solution's, in the model's `Frame`."""

    def __init__(self, fitter: Fitter, solution: Solution, surface: Mesh) -> None:
        self._fitter, self._solution, self._surface = fitter, solution, surface
        self._root = solution.whitener.astype(np.float32)
        wide = fitter.wide_slopes(solution.slopes, solution.pose_slopes)
        self._wide_root = (solution.whitener @ wide).astype(np.float32)
        self._novelty = solution.novelty.astype(np.float32)

    def deviations(self, *, is_rough: bool = False) -> Array:
        """The standard deviation at each vertex."""
        xp, vertices = namespace(self._root), self._surface.vertices
        stride = 1 + int(len(vertices) * len(self._root) ** 2 / _MOST_WORK) + 4 * is_rough
        slopes, wide, explained = self._heights(slice(None, None, stride))
        local = slopes[:, self._fitter.global_terms.stop :]
        variances = self._novelty * dot(local, local) + dot(wide, wide) - dot(explained, explained)
        deviations = xp.sqrt(xp.maximum(variances, 0) + self._fitter.roughness**2)
        if stride == 1:
            return deviations
        return deviations[NeighbourIndex(vertices[::stride]).query(vertices, 3)[1]].mean(axis=1)

    def best_next(self, noise_variance: Array) -> Array:
        """The place on the surface where a point is expected to lower the mean standard deviation most."""
        xp, count = namespace(self._root), len(self._surface.vertices)
        rows = xp.asarray(np.random.default_rng(len(self._root)).permutation(count)[:_CANDIDATES])
        slopes, wide, explained = self._heights(rows)
        places = self._fitter.shape.vertices[rows]
        local = self._fitter.local_covariance(places, slopes, places, slopes)
        covariance = self._novelty * local + wide @ wide.T - explained @ explained.T
        variances = xp.maximum(xp.diagonal(covariance), 0) + self._fitter.roughness**2 + 1e-10
        gains = (self._surface.vertex_areas[rows] / xp.sqrt(variances)) @ covariance**2 / (variances + noise_variance)
        return self._surface.vertices[rows[gains.argmax(axis=0, keepdims=True)]][0]

    def _heights(self, rows: Array | slice) -> tuple[Array, Array, Array]:
        """At these vertices: every term's slopes, those of the whole-bone terms, and what the points explain."""
        fitter, solution = self._fitter, self._solution
        normals = self._surface.vertex_normals[rows]
        slopes = namespace(normals).einsum("vd,vdc->vc", normals, fitter.terms[rows])
        poses = pose_slopes(self._surface.vertices[rows] - solution.pivot, normals)
        wide = fitter.wide_slopes(slopes, poses).astype(np.float32)
        local = fitter.local_covariance(fitter.shape.vertices[rows], slopes, solution.places, solution.slopes)
        return slopes, wide, self._novelty * (local @ self._root.T) + wide @ self._wide_root.T
