"""Fitting small perceptrons to targets between 0 and 1, by Adam on the weighted cross-entropy."""

import itertools

import numpy as np
from scipy.special import expit

from anatomykit.compute.perceptron import activations, gradients
from anatomykit.parts.scorer import Network

_BATCH = 512


def fit_network(features, targets, weights, *, hidden, steps, members=1, noise=0.0, decay=0.05, rate=4e-3, seed=0):
    """`noise` is added to the standardised features, and keeps the network from recognising single meshes."""
    random = np.random.default_rng(seed)
    sample = features[:: max(1, len(features) // 100_000)].astype(np.float64)
    scaling = Network(sample.mean(axis=0).astype(np.float32), (sample.std(axis=0) + 1e-6).astype(np.float32), ())
    sizes = list(itertools.pairwise([features.shape[1], *hidden, targets.shape[1]]))
    totals = np.cumsum(weights, dtype=np.float64)
    jitter = noise * random.standard_normal((64 * _BATCH, features.shape[1]), np.float32)
    fitted = []
    for _ in range(members):
        layers = [random.standard_normal((ins + 1, outs), np.float32) / ins**0.5 for ins, outs in sizes]
        drifts, powers = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
        batches = np.searchsorted(totals, np.linspace(0, totals[-1], steps * _BATCH, endpoint=False))
        for step, rows in enumerate(random.permutation(batches).reshape(steps, _BATCH), 1):
            inputs = scaling.standardised(features[rows]) + jitter[random.integers(63 * _BATCH) :][:_BATCH]
            pace = rate * min(step / 100, 1) * (1 - step / steps)
            slopes = _gradients(layers, inputs, targets[rows])
            for layer, slope, drift, power in zip(layers, slopes, drifts, powers, strict=True):
                drift += 0.1 * (slope - drift)
                power += max(0.01, 1 / step) * (slope**2 + 1e-16 - power)
                layer -= pace * (drift / np.sqrt(power) + decay * layer)
                layer[np.abs(layer) < 1e-7] = 0  # Subnormal numbers are very slow.
                drift[np.abs(drift) < 1e-20] = 0
        fitted.append(layers)
    return Network(scaling.means, scaling.spreads, tuple(np.stack(layers) for layers in zip(*fitted, strict=True)))


def _gradients(layers, inputs, targets):
    *entered, odds = activations(layers, inputs)
    return gradients(layers, entered, (expit(odds) - targets.astype(np.float32)) / len(inputs))
