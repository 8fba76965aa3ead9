"""The deformable stage: small smooth steps, composed coarse to fine, as in the demons of Vercauteren et al. (2009)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.fields import linear_values
from anatomykit.compute.fusion import fused
from anatomykit.compute.progress import Progress
from anatomykit.geometry.deformation import determinant
from anatomykit.geometry.vectors import dot
from anatomykit.registration.deformable.evidence import Warp, WarpEvidence, WarpLevel, tensor_entries
from anatomykit.registration.deformable.grids import Regrid, per_axis, shape_of, spacing_of
from anatomykit.registration.deformable.thresholds import (
    GLOBAL_DAMPING,
    KEPT_SHARES,
    LOCAL_DAMPING,
    MIN_DOUBTS,
    MOMENTUM,
    SMOOTHING,
    STEP_BLUR,
    STEPS_PER_CURVATURE,
    WARP_BLUR,
    WARP_GAIN,
    WARP_STEPS,
)


def fit_warp(evidence: WarpEvidence, warp: Warp, sides: Sequence[float], stiffness: float, progress: Progress) -> Warp:
    """Improve the warp on the levels that have these sides."""
    for side in sides:
        finer = evidence.sides[evidence.sides.index(side) + 1 :]
        level, from_finest = evidence.level(side, warp), min(len(finer), len(WARP_STEPS) - 1)
        # A level takes about four times as long as the one before.
        part = progress.part((sides[-1] / side) ** 2 / 4, (sides[-1] / side) ** 2)
        before = warp.on(level.nodes)
        warp = _climb(level, before, from_finest, side, stiffness * evidence.stiffness, part)
        if len(finer) > 1:
            warp = _keep_what_helps(evidence.level(finer[-2], before), before, warp, side)
    return warp


def _climb(level: WarpLevel, warp: Warp, from_finest: int, side: float, stiffness: float, progress: Progress) -> Warp:
    xp, nodes = namespace(warp.shifts), level.nodes
    steps, min_doubt = WARP_STEPS[from_finest], MIN_DOUBTS[from_finest]
    pool = Regrid(nodes, nodes, STEP_BLUR * side, xp)
    soften = Regrid(nodes, nodes, WARP_BLUR * side * max(stiffness, 1) ** 0.5, xp)
    indices, per_cell = xp.indices(shape_of(nodes), np.float32), per_axis(1 / spacing_of(nodes), warp.shifts)
    velocity = xp.zeros_like(warp.shifts)
    for step in range(steps):
        progress("Warping", step / steps)
        pull = level.pull(warp, step % STEPS_PER_CURVATURE == 0)
        if pull.curvature is not None:
            gains = _gains(pool(pull.curvature), len(nodes))
        velocity = _accelerated(velocity, *gains.swapaxes(0, 1), *pool(pull.force))
        across = xp.moveaxis(velocity, 0, -1)
        velocity, places = _limited(velocity, dot(across, across), side**-2, indices, per_cell)
        shifts = velocity + linear_values(warp.shifts, places)
        doubt, limits = xp.asarray(pull.doubt, np.float32), (min_doubt, SMOOTHING * stiffness, min(stiffness, 1.0))
        warp = warp.with_shifts(_softened(shifts, soften(shifts), doubt, *map(np.float32, limits)))
    return warp


@fused
def _accelerated(_: Any, velocity: Array, *parts: Array) -> Array:
    """`parts` are the d columns of the gains, and then the d components of the force."""
    steps = (gain * force for gain, force in zip(parts[: len(parts) // 2], parts[len(parts) // 2 :], strict=True))
    return sum(steps, MOMENTUM * velocity)


@fused
def _limited(xp: Any, velocity: Array, squared: Array, precision: float, indices: Array, per_cell: Array) -> Any:
    """The velocity kept shorter than half a cell, and where it takes the nodes."""
    velocity = velocity / xp.sqrt(1 + squared * precision)
    return velocity, indices + velocity * per_cell


@fused
def _softened(xp: Any, shifts: Array, soft: Array, doubt: Array, least: Array, rate: Array, most: Array) -> Array:
    doubt = xp.maximum(doubt, least)
    return shifts + xp.minimum(rate * doubt * doubt, most) * (soft - shifts)


def _gains(curvature: Array, dimension: int) -> Array:
    """From the force to the step: the damped inverse of the curvature, (d, d, *nodes)."""
    xp, entries = namespace(curvature), tensor_entries(dimension)
    first, *others = (curvature[entries.index((axis, axis))] for axis in range(dimension))
    trace = sum(others, first)
    return xp.stack(_damped_inverse(trace, trace.mean(), *curvature)).reshape(dimension, dimension, *trace.shape)


@fused
def _damped_inverse(_: Any, trace: Array, mean_trace: Array, *curvature: Array) -> tuple[Array, ...]:
    """Row by row."""
    dimension = len(curvature) // 3 + 1
    axes, entries = range(dimension), dict(zip(tensor_entries(dimension), curvature, strict=True))
    per_damping = 1 / (LOCAL_DAMPING * trace + GLOBAL_DAMPING * mean_trace + 1e-20)
    # Scaled to be near the identity, whose determinant float32 can hold in any unit of length.
    scaled = {(row, column): entry * per_damping + int(row == column) for (row, column), entry in entries.items()}
    rows = [[scaled[min(row, column), max(row, column)] for column in axes] for row in axes]
    factor = WARP_GAIN * per_damping / determinant(rows)

    def inverse(row: int, column: int) -> Array:
        minor = [[line[at] for at in axes if at != column] for index, line in enumerate(rows) if index != row]
        return (-1) ** (row + column) * (minor[0][0] if dimension == 2 else determinant(minor)) * factor

    upper = {entry: inverse(*entry) for entry in entries}
    # A fused kernel writes each result from a value of its own.
    return tuple(upper[row, column] if row <= column else 1 * upper[column, row] for row in axes for column in axes)


def _keep_what_helps(judge: WarpLevel, before: Warp, after: Warp, side: float) -> Warp:
    """Each place keeps as much of a coarse level's change as suits the `judge`, whose finer detail it did not see."""
    xp, change = namespace(after.shifts), after.shifts - before.shifts
    start, stop = before.on(judge.nodes), after.on(judge.nodes)
    trials = (start.with_shifts(start.shifts + share * (stop.shifts - start.shifts)) for share in KEPT_SHARES)
    scores = Regrid(judge.nodes, after.nodes, side, xp)(xp.stack([judge.local_likeness(trial) for trial in trials]))
    shares = xp.asarray(KEPT_SHARES, np.float32).take(scores.argmax(axis=0))
    return after.with_shifts(before.shifts + Regrid(after.nodes, after.nodes, 2 * side, xp)(shares[None]) * change)
