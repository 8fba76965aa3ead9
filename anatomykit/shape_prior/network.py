"""A small multilayer perceptron as plain arrays, fitted and run by matrix products on either device.

scikit-learn's takes neither partial-volume targets nor a GPU, and Slicer does not bundle it.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.perceptron import activations, gradients
from anatomykit.shape_prior.region import probability

_HIDDEN = (64, 32)
LAYERS = len(_HIDDEN) + 1
_BATCH = 512
#: The learning rate is this over the root of the number of steps, so a short fit gets as far as a long one.
_RATE = 0.5
#: Weight decay, and the noise added to each whitened feature. A dozen people are otherwise learnt by heart.
_DECAY, _NOISE = 0.15, 0.15
#: Whitening does not magnify directions with less than this variance.
_VARIANCE_FLOOR = 0.1


@dataclass(frozen=True, eq=False)
class Network:
    """Each layer is (inputs + 1, outputs), with the biases in its last row."""

    layers: tuple[Array, ...]

    def __call__(self, rows: Array) -> Array:
        return activations(self.layers, rows)[-1]


def whitening(rows: Array) -> Array:
    """A layer that decorrelates the features, without which neighbouring greys make learning slow."""
    xp, some = namespace(rows), rows[:: 1 + len(rows) // 20_000]
    mean, deviation = some.mean(axis=0), some.std(axis=0) + 0.01
    standard = (some - mean) / deviation
    variances, axes = xp.linalg.eigh((standard.T @ standard).astype(xp.float64) / len(some))
    matrix = ((axes / xp.sqrt(variances + _VARIANCE_FLOOR)) @ axes.T / deviation[:, None]).astype(xp.float32)
    return xp.concatenate([matrix, -(mean @ matrix)[None]])


def fit(rows: Array, targets: Array, chosen: Array, steps: int, seed: int, report: Callable[[float], None]) -> Network:
    """Log-odds for `targets`, (n, outputs), from 0 to 1 or NaN where unknown, learnt from the `chosen` rows."""
    xp, random = namespace(rows), np.random.default_rng(seed)
    sizes = (rows.shape[1], *_HIDDEN, targets.shape[1])
    layers = [
        xp.asarray(random.normal(0, inputs**-0.5, (inputs + 1, outputs)), dtype=xp.float32)
        for inputs, outputs in itertools.pairwise(sizes)
    ]
    momenta = [xp.zeros_like(layer) for layer in layers]
    batches = xp.asarray(chosen[random.integers(len(chosen), size=(steps, _BATCH))])
    noise = xp.asarray(_NOISE * random.standard_normal((4 * _BATCH, rows.shape[1]), np.float32))
    for step in range(steps):
        if step % 100 == 0:
            report(step / steps)
        wanted = targets.take(batches[step], axis=0)
        first = int(random.integers(len(noise) - _BATCH))
        *inputs, odds = activations(layers, rows.take(batches[step], axis=0) + noise[first : first + _BATCH])
        errors = xp.where(xp.isnan(wanted), 0, probability(odds) - wanted)
        rate = _RATE / steps**0.5 * min(1 - step / steps, (step + 1) / 20)
        for index, (layer, slope) in enumerate(zip(layers, gradients(layers, inputs, errors), strict=True)):
            momenta[index] = 0.9 * momenta[index] + slope
            layer *= 1 - rate * _DECAY
            layer -= rate * _orthogonal(0.9 * momenta[index] + slope)
    return Network(tuple(layers))


def after(first: Array, network: Network) -> Network:
    """The network with the linear layer `first` folded into its own first layer."""
    merged = first @ network.layers[0][:-1]
    merged[-1] += network.layers[0][-1]
    return Network((merged, *network.layers[1:]))


def _orthogonal(matrix: Array) -> Array:
    """The matrix with its singular values brought near 1: the Muon step (Jordan et al., 2024)."""
    matrix = matrix / (namespace(matrix).sqrt((matrix * matrix).sum()) + 1e-9)
    # An output layer has too few columns to need it.
    for _ in range(3 if matrix.shape[1] > 2 else 0):
        gram = matrix.T @ matrix
        matrix = 3.4445 * matrix + matrix @ (2.0315 * gram @ gram - 4.775 * gram)
    return matrix
