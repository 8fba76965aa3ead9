"""Momentum made orthogonal (Muon; Jordan et al., 2024) for the hidden layers, and Adam for the biases and the head."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.batches import joinable_groups
from anatomykit.compute.fusion import fused
from anatomykit.shape_prior import thresholds

#: Jordan's quintic. Five rounds of it take each singular value above a 500th of the norm to about 1.
_QUINTIC, _ROUNDS = (3.4445, -4.7750, 2.0315), 5


class Muon:
    """`weights` start as a copy of `start`, and are changed in place. `momenta` are the gradient's and its square's."""

    def __init__(self, start: Sequence[Array], momenta: tuple[float, float]) -> None:
        xp, self._shapes = namespace(start[0]), [each.shape for each in start]
        self._ends = np.cumsum([0, *(each.size for each in start)]).tolist()
        self._flat = xp.concatenate([each.ravel() for each in start])
        self.weights, self._momenta, self._steps = self._layers(self._flat), momenta, 0
        is_hidden = np.zeros(len(self._flat), bool)
        for layer in self._layers(is_hidden)[:-1]:
            layer[:-1] = True
        self._is_hidden, self._others = xp.asarray(is_hidden), xp.asarray(np.flatnonzero(~is_hidden))
        self._momentum, self._variance = xp.zeros_like(self._flat), xp.zeros(len(self._others), self._flat.dtype)

    def step(self, gradient: Array, rate: float) -> None:
        """`gradient` has every layer's entries in turn, and is overwritten. `rate` is a multiple of the usual."""
        xp, (momentum, memory), self._steps = namespace(gradient), self._momenta, self._steps + 1
        # One crop can have a far larger gradient than the next, and would then own the momentum.
        norm = xp.sqrt(xp.stack([xp.vdot(each, each) for each in self._layers(gradient)]).sum())
        gradient *= (1 - momentum) / (norm + 1e-12)
        self._momentum *= momentum
        self._momentum += gradient
        ahead = [each[:-1] for each in self._layers(self._momentum + gradient)[:-1]]
        size, gain = thresholds.ADAM_RATE * rate * (1 - memory**self._steps) ** 0.5, (1 - memory) / (1 - momentum) ** 2
        own = gradient.take(self._others), self._momentum.take(self._others)
        self._variance, others = _adam(self._variance, *own, size, memory, gain)
        updates, first = [], 0
        for matrix in _orthogonalised(ahead, thresholds.MUON_RATE * rate):
            updates += [matrix.ravel(), others[first : first + matrix.shape[1]]]
            first += matrix.shape[1]
        decay = np.float32(1 - thresholds.MUON_RATE * rate * thresholds.WEIGHT_DECAY)
        self._flat *= xp.where(self._is_hidden, decay, np.float32(1))
        self._flat -= xp.concatenate([*updates, others[first:]])

    def _layers(self, flat: Array) -> list[Array]:
        spans = zip(itertools.pairwise(self._ends), self._shapes, strict=True)
        return [flat[start:end].reshape(shape) for (start, end), shape in spans]


@fused
def _adam(
    xp: Any, variance: Array, gradient: Array, momentum: Array, size: float, memory: float, gain: float
) -> tuple[Array, Array]:
    variance = memory * variance + gain * gradient * gradient
    return variance, size * momentum / (xp.sqrt(variance) + 1e-9)


def _orthogonalised(matrices: Sequence[Array], size: float) -> list[Array]:
    """Each matrix with its singular values near `size`, by Newton-Schulz rounds on its small Gram matrix."""
    xp, results = namespace(matrices[0]), list(matrices)
    tall = [each if each.shape[0] >= each.shape[1] else each.T for each in matrices]
    for widths in joinable_groups(sorted({each.shape[1] for each in tall}), matrices[0]):
        chosen = [(index, each.shape[1]) for index, each in enumerate(tall) if each.shape[1] in widths]
        # Rows and columns of zeros do not change the others.
        grams = xp.zeros((len(chosen), widths[-1], widths[-1]), xp.float32)
        for gram, (index, width) in zip(grams, chosen, strict=True):
            gram[:width, :width] = tall[index].T @ tall[index]
        for padded, (index, width) in zip(_inverse_roots(grams, size), chosen, strict=True):
            root = padded[:width, :width]
            results[index] = matrices[index] @ root if tall[index] is matrices[index] else root @ matrices[index]
    return results


def _inverse_roots(grams: Array, size: float) -> Array:
    xp, (first, third, fifth) = namespace(grams), _QUINTIC
    identity = xp.eye(grams.shape[1], dtype=xp.float32)
    norms = xp.sqrt((grams * grams).sum(axis=(1, 2), keepdims=True)) + 1e-30
    # The ridge keeps rounding from making an eigenvalue negative, which the rounds would magnify.
    grams, roots = grams / norms + 1e-5 * identity, size / xp.sqrt(norms) * identity
    linear, cubic = first * identity, third * identity
    for left in reversed(range(_ROUNDS)):
        factors = linear + grams @ _plus_multiple(cubic, grams, fifth)
        roots = roots @ factors
        if left:
            grams = factors @ grams @ factors
    return roots


@fused
def _plus_multiple(_: Any, base: Array, values: Array, factor: float) -> Array:
    return base + factor * values
