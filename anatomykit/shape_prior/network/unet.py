"""A small U-Net and its gradients, in array code for 2D and 3D.

Activations are (batch, *cells, channels). A layer's weights are (taps * inputs + 1, outputs), with the biases last.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.fusion import fused
from anatomykit.compute.neighbourhoods import neighbourhood_rows

Sides = tuple[int, ...]


@dataclass(frozen=True)
class Convolution:
    """A `down` layer folds blocks of `pool` cells into channels first, and an `up` layer unfolds them afterwards."""

    role: Literal["stem", "residual", "down", "up", "head"]
    kernel: Sides
    inputs: int
    outputs: int
    pool: Sides = ()

    @property
    def shape(self) -> tuple[int, int]:
        return math.prod(self.kernel) * self.inputs + 1, self.outputs


def pooling_factors(spacing: Array, levels: int) -> list[Sides]:
    """How many voxels or cells make a cell of each level. Thick slices are pooled once the other axes catch up."""
    pools = []
    for _ in range(levels):
        pools.append(tuple(np.where(spacing < 2 * spacing.min(), 2, 1).tolist()))
        spacing = spacing * pools[-1]
    return pools


def plan_layers(spacing: Array, levels: Sequence[Sequence[int]], inputs: int, outputs: int) -> tuple[Convolution, ...]:
    """`levels` gives each level's width, and its residual layers on the way down and up. The counts are per cell.

    A residual layer convolves in one plane, and the planes take turns: three such cost as much as one cubic kernel,
    and see further.
    """
    pools, point = pooling_factors(spacing, len(levels) + 1), (1,) * len(spacing)
    turns = itertools.count()

    def residuals(level: int, count: int) -> list[Convolution]:
        width, axes = levels[level][0], [axis for axis, factor in enumerate(pools[level + 1]) if factor > 1]
        planes = list(itertools.combinations(axes, min(len(axes), 2)))
        chosen = [planes[next(turns) % len(planes)] for _ in range(count)]
        kernels = [tuple(3 if axis in plane else 1 for axis in range(len(point))) for plane in chosen]
        return [Convolution("residual", kernel, width, width) for kernel in kernels]

    layers = [Convolution("stem", tuple(2 * factor - 1 for factor in pools[1]), inputs, levels[0][0])]
    for level, (width, count, _) in enumerate(levels):
        if level:
            layers.append(
                Convolution("down", point, levels[level - 1][0] * math.prod(pools[level]), width, pools[level])
            )
        layers += residuals(level, count)
    for level, (width, _, count) in reversed(list(enumerate(levels))):
        layers += residuals(level, count)
        if level:
            layers.append(Convolution("up", point, width, levels[level - 1][0] * math.prod(pools[level]), pools[level]))
    return (*layers, Convolution("head", point, levels[0][0], outputs))


def initial_weights(layers: Sequence[Convolution], random: np.random.Generator) -> list[Array]:
    """He's initialisation, made smaller where a layer's output is added to another's."""
    weights = []
    for layer in layers:
        gain = 2 if layer.role in ("stem", "down") else 0.2
        values = random.standard_normal(layer.shape, np.float32) * math.sqrt(gain / layer.shape[0])
        values[-1] = 0
        weights.append(values)
    return weights


def forward(layers: Sequence[Convolution], weights: Sequence[Array], cells: Array) -> list[Array]:
    """The input, each layer's output, and last the logits, which are (batch, outputs, *cells)."""
    values, skipped = [cells], []
    for layer, matrix in zip(layers[:-1], weights, strict=False):
        before = values[-1]
        if layer.role == "down":
            skipped.append(before)
            before = _fold(before, layer.pool)
        after = (neighbourhood_rows(before, layer.kernel) @ matrix[:-1]).reshape(*before.shape[:-1], -1)
        if layer.role == "up":
            after += matrix[-1]
            values.append(_rectified_sum(_unfold(after, layer.pool), skipped.pop()))
        else:
            values.append(_rectified_sum(after, matrix[-1], *[before] * (layer.role == "residual")))
    logits = weights[-1][:-1].T @ _rows_by_view(values[-1]).swapaxes(1, 2)
    logits += weights[-1][-1][:, None]
    return [*values, logits.reshape(len(cells), -1, *cells.shape[1:-1])]


def backward(layers: Sequence[Convolution], weights: Sequence[Array], values: Sequence[Array], slope: Array) -> Array:
    """The loss's gradient in every layer's weights in turn, from `forward`'s `values` and its slope in the logits."""
    xp, slope, skipped = namespace(slope), slope.reshape(*slope.shape[:2], -1), []
    ones = xp.ones((1, slope.size // slope.shape[1]), slope.dtype)
    matrix, biases = slope @ _rows_by_view(values[-2]), ones[:, : slope.shape[2]] @ slope.swapaxes(1, 2)
    backwards = [biases.sum(axis=0), matrix.sum(axis=0).T]
    slope = (slope.swapaxes(1, 2) @ weights[-1][:-1].T).reshape(values[-2].shape)
    for index in reversed(range(len(layers) - 1)):
        layer, before, matrix = layers[index], values[index], weights[index][:-1]
        slope = _where_active(slope, values[index + 1])
        if layer.role == "up":
            skipped.append(slope)
            slope = _fold(slope, layer.pool)
        elif layer.role == "down":
            before = _fold(before, layer.pool)
        backwards.append(ones[:, : slope.size // layer.outputs] @ _rows(slope))
        if layer.role == "stem":
            backwards.append(neighbourhood_rows(before, layer.kernel).T @ _rows(slope))
            break
        # The slope's columns serve both products, since a convolution's transpose is one with the kernel reversed.
        columns = neighbourhood_rows(slope, layer.kernel)
        backwards.append(_transposed(columns.T @ _rows(before), layer.outputs))
        earlier = (columns @ _transposed(matrix, layer.inputs)).reshape(before.shape)
        if layer.role == "down":
            earlier = _unfold(earlier, layer.pool)
            earlier += skipped.pop()
        elif layer.role == "residual":
            earlier += slope
        slope = earlier
    return xp.concatenate([each.ravel() for each in backwards[::-1]])


@fused
def _rectified_sum(xp: Any, values: Array, *terms: Array) -> Array:
    for term in terms:
        values += term
    return xp.maximum(values, 0, out=values)


@fused
def _where_active(_: Any, slope: Array, outputs: Array) -> Array:
    slope *= outputs > 0
    return slope


def softmax(logits: Array) -> Array:
    """Over the second axis. The floor keeps clear of subnormal numbers, which slow a processor many times."""
    odds = _odds(logits, logits.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


@fused
def _odds(xp: Any, logits: Array, greatest: Array) -> Array:
    return xp.exp(xp.maximum(logits - greatest, -20))


def split_cells(voxels: Array, pool: Sides) -> Array:
    """(batch, channels, *grid) as (batch, channels, voxels of a cell, *cells)."""
    cells = [side // factor for side, factor in zip(voxels.shape[2:], pool, strict=True)]
    blocks = voxels.reshape(*voxels.shape[:2], *itertools.chain(*zip(cells, pool, strict=True)))
    parts = blocks.transpose(0, 1, *range(3, blocks.ndim, 2), *range(2, blocks.ndim, 2))
    return namespace(voxels).ascontiguousarray(parts).reshape(*voxels.shape[:2], -1, *cells)


def voxel_logits(logits: Array, pool: Sides) -> Array:
    """The logits of `forward` as (batch, labels, *grid): the inverse of `split_cells`."""
    xp, cells = namespace(logits), logits.reshape(len(logits), -1, math.prod(pool), *logits.shape[2:])
    voxels = xp.empty((*cells.shape[:2], *np.multiply(cells.shape[3:], pool).tolist()), cells.dtype)
    for index, corner in enumerate(_corners(pool)):
        voxels[:, :, *corner] = cells[:, :, index]
    return voxels


@functools.cache
def _corners(pool: Sides) -> list[tuple[slice, ...]]:
    return list(itertools.product(*([slice(start, None, factor) for start in range(factor)] for factor in pool)))


def _rows(values: Array) -> Array:
    return values.reshape(-1, values.shape[-1])


def _rows_by_view(values: Array) -> Array:
    return values.reshape(len(values), -1, values.shape[-1])


def _transposed(matrix: Array, inputs: int) -> Array:
    return matrix.reshape(-1, inputs, matrix.shape[1])[::-1].swapaxes(1, 2).reshape(-1, inputs)


def _fold(values: Array, pool: Sides) -> Array:
    cells = [side // factor for side, factor in zip(values.shape[1:-1], pool, strict=True)]
    blocks = values.reshape(len(values), *itertools.chain(*zip(cells, pool, strict=True)), -1)
    order = (0, *range(1, blocks.ndim - 1, 2), *range(2, blocks.ndim - 1, 2), blocks.ndim - 1)
    return blocks.transpose(order).reshape(len(values), *cells, -1)


def _unfold(values: Array, pool: Sides) -> Array:
    count, cells = len(pool), values.shape[1:-1]
    order = (0, *(axis + step for axis in range(1, count + 1) for step in (0, count)), 2 * count + 1)
    blocks = values.reshape(len(values), *cells, *pool, -1).transpose(order)
    return blocks.reshape(len(values), *(side * factor for side, factor in zip(cells, pool, strict=True)), -1)
