"""The MLP ensembles that predict where a shape's parts meet.

Testing/training/fit_part_scorer.py fits them to generated shapes alone. scorer.npz holds their weights and their
features' names.
"""

import functools
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from anatomykit.compute.arrays import Array
from anatomykit.compute.batches import each_batch
from anatomykit.compute.perceptron import MlpEnsemble
from anatomykit.parts.learned.features import Features
from anatomykit.parts.thresholds import FEATURE_LIMIT

SCORER_FILE = Path(__file__).with_name("scorer.npz")
#: Raise this when a feature keeps its name and changes its meaning.
SCORER_VERSION = 2


@dataclass(frozen=True, eq=False)
class FeatureClassifier:
    """An MLP ensemble, with the name, mean and standard deviation of each feature that it was fitted to."""

    names: tuple[str, ...]
    means: Array
    deviations: Array
    ensemble: MlpEnsemble

    def predict(self, features: Features) -> Array:
        """Probabilities, (rows, outputs), averaged over the members."""
        rows = self.standardise(features)
        parts = each_batch(lambda batch: expit(self.ensemble.logits(rows[batch])).mean(axis=0), rows, 256)
        return np.concatenate(parts)

    def standardise(self, features: Features) -> Array:
        if different := features.keys() ^ set(self.names):
            raise RuntimeError(
                f"the part scorer needs a new fit; these features differ: {', '.join(sorted(different))}"
            )
        scaled = np.array([features[name] for name in self.names], np.float32).T
        scaled -= self.means
        scaled /= self.deviations
        return np.clip(scaled, -FEATURE_LIMIT, FEATURE_LIMIT, out=scaled)


@dataclass(frozen=True, eq=False)
class PartScorer:
    """`jointed` chooses between the surface and the volume.

    On a surface, `links` and then `links_in_context` score each border between patches, `isolines` each isoline, and
    `cuts` one given the earlier cuts. In a volume, `joints` and then `joints_in_context` score each wall between cells,
    and `merges` each boundary between regions. The last two score a finished boundary.
    """

    jointed: FeatureClassifier
    links: FeatureClassifier
    links_in_context: FeatureClassifier
    isolines: FeatureClassifier
    cuts: FeatureClassifier
    joints: FeatureClassifier
    joints_in_context: FeatureClassifier
    merges: FeatureClassifier
    surface_confidence: FeatureClassifier
    volume_confidence: FeatureClassifier

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {"version": SCORER_VERSION}
        for key, each in vars(self).items():
            arrays |= {f"{key}_names": each.names, f"{key}_means": each.means, f"{key}_deviations": each.deviations}
            arrays |= {f"{key}_layer{n}": layer.astype(np.float16) for n, layer in enumerate(each.ensemble.layers)}
        np.savez_compressed(path, **arrays)


def load_scorer() -> PartScorer:
    return read_scorer(SCORER_FILE)


@functools.cache
def read_scorer(path: Path) -> PartScorer:
    with np.load(path) as arrays:
        if arrays.get("version") != SCORER_VERSION:
            raise RuntimeError(f"{path.name} is not of version {SCORER_VERSION}; the part scorer needs a new fit")

        def load_classifier(key: str) -> FeatureClassifier:
            names = tuple(arrays[f"{key}_names"].tolist())
            layers = tuple(
                arrays[each].astype(np.float32) for each in sorted(arrays) if each.startswith(f"{key}_layer")
            )
            if not len(set(names)) == len(names) == layers[0].shape[1] - 1:
                raise RuntimeError(f"{path.name} does not name each feature of its {key} once")
            return FeatureClassifier(names, arrays[f"{key}_means"], arrays[f"{key}_deviations"], MlpEnsemble(layers))

        return PartScorer(*(load_classifier(each.name) for each in fields(PartScorer)))
