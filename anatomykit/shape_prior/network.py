"""Teams of small multilayer perceptrons as plain arrays, fitted and run by matrix products on either device.

scikit-learn's takes neither partial-volume targets nor a GPU, and Slicer does not bundle it.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, namespace, on_device
from anatomykit.compute.batches import each_batch
from anatomykit.compute.fusion import fused
from anatomykit.compute.perceptron import activations, gradients
from anatomykit.compute.threads import core_count, map_on_cores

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
class Team:
    """Each layer is (members, inputs + 1, outputs), with the biases in its last row."""

    layers: tuple[Array, ...]

    def __len__(self) -> int:
        return len(self.layers[0])

    def __call__(self, rows: Array) -> Array:
        """Each member's answers, (members, n, outputs)."""
        return activations(self.layers, rows)[-1]

    def only(self, member: int) -> "Team":
        return Team(tuple(layer[member : member + 1] for layer in self.layers))


def trained(rows: Array, targets: Array, chosen: Sequence[Array], steps: int, report: Callable[[float], None]) -> Team:
    """Log-odds for `targets`, (n, outputs), from 0 to 1 or NaN where unknown. The rows are overwritten.

    There is a member for each set of `chosen` rows, and it learns from those alone.
    """
    xp, random, whitening = namespace(rows), np.random.default_rng(0), _whitening(rows)

    def whiten(some: slice) -> None:
        rows[some] = activations([whitening], rows[some])[-1]

    each_batch(whiten, rows, 2 * rows.shape[1])
    sizes = itertools.pairwise((rows.shape[1], *_HIDDEN, targets.shape[1]))
    starts = [random.normal(0, inputs**-0.5, (len(chosen), inputs + 1, outputs)) for inputs, outputs in sizes]
    batches = np.stack([own[random.integers(len(own), size=(steps, _BATCH))] for own in chosen], axis=1)

    def fitted(members: Array) -> list[Array]:
        layers = [xp.asarray(layer[members], dtype=xp.float32) for layer in starts]
        _descend(layers, rows, targets, xp.asarray(batches[:, members]), report)
        return layers

    # Members step together, in one group for each core, so that few and large operations do the work.
    groups = np.array_split(np.arange(len(chosen)), 1 if on_device(rows) else min(core_count(), len(chosen)))
    first, *later = map(xp.concatenate, zip(*map_on_cores(fitted, groups, rows), strict=True))
    merged = whitening @ first[:, :-1]
    merged[:, -1] += first[:, -1]
    return Team((merged, *later))


def _whitening(rows: Array) -> Array:
    """A layer that decorrelates the features, without which neighbouring greys make learning slow."""
    xp, some = namespace(rows), rows[:: 1 + len(rows) // 20_000]
    mean, deviation = some.mean(axis=0), some.std(axis=0) + 0.01
    standard = (some - mean) / deviation
    variances, axes = xp.linalg.eigh((standard.T @ standard).astype(xp.float64) / len(some))
    matrix = ((axes / xp.sqrt(variances + _VARIANCE_FLOOR)) @ axes.T / deviation[:, None]).astype(xp.float32)
    return xp.concatenate([matrix, -(mean @ matrix)[None]])


def _descend(layers: list[Array], rows: Array, targets: Array, batches: Array, report: Callable[[float], None]) -> None:
    """Changes the layers in place. `batches`, (steps, members, n), picks the rows. No member affects another."""
    xp, random, steps = namespace(rows), np.random.default_rng(0), len(batches)
    momenta = [xp.zeros_like(layer) for layer in layers]
    noise = xp.asarray(_NOISE * random.standard_normal((4 * _BATCH, rows.shape[1]), np.float32))
    for step, first in enumerate(random.integers(len(noise) - _BATCH, size=steps).tolist()):
        if step % 50 == 0:
            report(step / steps)
        seen = rows.take(batches[step], axis=0)
        seen += noise[first : first + _BATCH]
        *inputs, odds = activations(layers, seen)
        slopes = gradients(layers, inputs, _errors(odds, targets.take(batches[step], axis=0)))
        rate = _RATE / steps**0.5 * min(1 - step / steps, (step + 1) / 20)
        for layer, momentum, slope in zip(layers, momenta, slopes, strict=True):
            momentum += slope
            momentum *= 0.9
            layer *= 1 - rate * _DECAY
            layer -= rate * _orthogonal(momentum + slope)


@fused
def _errors(xp: Any, odds: Array, wanted: Array) -> Array:
    return xp.where(xp.isnan(wanted), 0, 0.5 + 0.5 * xp.tanh(0.5 * odds) - wanted)


def _orthogonal(matrices: Array) -> Array:
    """The matrices with their singular values brought near 1: the Muon step (Jordan et al., 2024)."""
    xp, flat = namespace(matrices), matrices.reshape(len(matrices), 1, -1)
    matrices = matrices / (xp.sqrt(flat @ flat.swapaxes(1, 2)) + 1e-9)
    identity = 3.4445 * xp.eye(matrices.shape[2], dtype=xp.float32)
    # An output layer has too few columns to need it.
    for _ in range(3 if matrices.shape[2] > 2 else 0):
        # The copy keeps NumPy from its routine for a matrix times its own transpose, which is slower at this size.
        gram = matrices.swapaxes(1, 2) @ matrices.copy()
        matrices = matrices @ (2.0315 * gram @ gram - 4.775 * gram + identity)
    return matrices
