"""The paper's fit: closest points, a rigid pose and a linear solve for the coefficients, in turn."""

import math
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.progress import Progress
from anatomykit.compute.surface import closest_on_triangles
from anatomykit.geometry.rigid import Rigid, fit_rigid
from anatomykit.geometry.sampling import sample_surface
from anatomykit.shape_model.model import ShapeModel
from anatomykit.shape_model.settings import FitSettings

#: Residuals are counted in this share of the model's size, which frees mu from the units.
_RESIDUAL_UNIT = 0.01
#: The cost has stopped falling when a round takes off less than this share.
_STALLED = 1e-4
#: Keeps the system solvable at mu = 1 when the points leave a mode free.
_RIDGE = 1e-9


@dataclass(frozen=True, eq=False)
class Sites:
    """The model at points spread evenly over its surface, so that matches do not depend on how it is meshed.

    `mean` is (n, 3) and `modes` (n, 3, k), each scaled to one standard deviation. `unit` is the residuals' unit.
    """

    mean: Array
    modes: Array
    unit: float

    @classmethod
    def of(cls, model: ShapeModel, count: int) -> "Sites":
        points, faces = sample_surface(model.mean, count, np.random.default_rng(0))
        corners = model.mean.faces[faces]
        weights = closest_on_triangles(points, model.mean.vertices[corners])[1]
        modes = sum(weights[:, corner, None, None] * model.modes[corners[:, corner]] for corner in range(3))
        return cls(points, modes * model.variances**0.5, _RESIDUAL_UNIT * model.mean.size)


@dataclass(frozen=True, eq=False)
class Estimate:
    """`pose` takes the points to the model's frame. `deviations` are the coefficients, in standard deviations."""

    pose: Rigid
    deviations: Array
    cost: float = math.inf
    rounds: int = 0


def solve_deviations(modes: Array, offsets: Array, mu: float) -> Array:
    """The b that minimises mu |offsets - modes b|^2 + (1 - mu) |b|^2, for (n, 3, k) and (n, 3): equations 18 to 21."""
    xp = namespace(modes)
    design = modes.reshape(offsets.size, -1)
    system = mu * design.T @ design + (1 - mu + _RIDGE) * xp.eye(design.shape[1])
    return xp.linalg.solve(system, mu * design.T @ offsets.ravel())


def alternate(sites: Sites, points: Array, start: Estimate, settings: FitSettings, progress: Progress) -> Estimate:
    """Lower the paper's cost (equation 16) until it stops falling, or the distance is under the threshold."""
    mu, estimate = settings.mu, Estimate(start.pose, start.deviations)
    flat_modes = sites.modes.reshape(sites.mean.size, -1)
    for done in range(settings.iterations):
        progress("Fitting", done / settings.iterations)
        shape = sites.mean + (flat_modes @ estimate.deviations).reshape(-1, 3)
        matches = NeighbourIndex(shape).nearest(estimate.pose.apply(points))[1]
        pose = fit_rigid(points, shape[matches])
        modes, offsets = sites.modes[matches], pose.apply(points) - sites.mean[matches]
        deviations = solve_deviations(modes / sites.unit, offsets / sites.unit, mu)
        squared = float(((offsets - modes @ deviations) ** 2).sum())
        # The cost over mu, so that poses can still be told apart at mu = 0.
        cost = squared / sites.unit**2 + ((1 - mu) / mu * float(deviations @ deviations) if mu else 0)
        has_stalled = cost >= estimate.cost * (1 - _STALLED)
        estimate = Estimate(pose, deviations, cost, done + 1)
        if has_stalled or squared <= len(points) * settings.threshold**2:
            break
    return estimate
