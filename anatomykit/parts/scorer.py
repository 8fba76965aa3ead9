"""The three small fitted networks that stand for people's sense of where a part ends.

Testing/training/fit_part_scorer.py fits them to the Princeton Segmentation Benchmark (Chen, Golovinskiy and Funkhouser,
2009). The file holds their weights and nothing of the benchmark's meshes.
"""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from anatomykit.compute.arrays import Array
from anatomykit.compute.perceptron import activations

SCORER_FILE = Path(__file__).with_name("scorer.npz")
#: A feature counts as no farther than this many standard deviations from its mean, however odd the shape.
FEATURE_LIMIT = 5


@dataclass(frozen=True, eq=False)
class Network:
    """An average of perceptrons. A layer is (members, inputs + 1, outputs), with the biases in its last row."""

    means: Array
    spreads: Array
    layers: tuple[Array, ...]

    def __call__(self, features: Array) -> Array:
        """Values from 0 to 1, (rows, outputs), for features, (rows, inputs)."""
        return expit(activations(self.layers, self.standardised(features))[-1]).mean(axis=0)

    def standardised(self, features: Array) -> Array:
        scaled = features.astype(np.float32, copy=False) - self.means
        scaled /= self.spreads
        return np.clip(scaled, -FEATURE_LIMIT, FEATURE_LIMIT, out=scaled)


@dataclass(frozen=True, eq=False)
class Scorer:
    """`links` rates each border between patches, `loops` each isoline, and `cuts` an isoline given the earlier cuts."""

    links: Network
    loops: Network
    cuts: Network

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {}
        for name, network in vars(self).items():
            arrays |= {f"{name}_means": network.means, f"{name}_spreads": network.spreads}
            arrays |= {f"{name}_layer{depth}": layer.astype(np.float16) for depth, layer in enumerate(network.layers)}
        np.savez_compressed(path, **arrays)


@functools.cache
def fitted_scorer(path: Path = SCORER_FILE) -> Scorer:
    with np.load(path) as arrays:

        def network(name: str) -> Network:
            layers = tuple(arrays[key].astype(np.float32) for key in sorted(arrays) if key.startswith(f"{name}_layer"))
            return Network(arrays[f"{name}_means"], arrays[f"{name}_spreads"], layers)

        return Scorer(network("links"), network("loops"), network("cuts"))
