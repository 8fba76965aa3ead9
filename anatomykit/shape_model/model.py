"""The point distribution model, and its stored form."""

from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.errors import InputError
from anatomykit.geometry.archive import Archive
from anatomykit.geometry.mesh import Mesh

KIND = "shape model"
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """Shapes are the mean's n vertices plus a sum of k orthonormal `modes`, (n, 3, k), in RAS millimetres.

    `variances`, (k,), falls from first to last. `scores`, (subjects, k), holds the training shapes' coefficients.
    """

    mean: Mesh
    modes: Array
    variances: Array
    scores: Array

    def instance(self, coefficients: Array) -> Mesh:
        """The shape with these coefficients, in millimetres, on the leading modes."""
        return self.mean.moved(self.mean.vertices + self.modes[:, :, : len(coefficients)] @ coefficients)

    def modes_holding(self, percent: float) -> int:
        """How many leading modes hold this share of the variance (the paper's equation 8)."""
        held = namespace(self.variances).cumsum(self.variances)
        return int((held[:-1] < held[-1] * percent / 100).sum()) + 1

    def truncated(self, count: int) -> "ShapeModel":
        return ShapeModel(self.mean, self.modes[:, :, :count], self.variances[:count], self.scores[:, :count])

    def to_archive(self) -> Archive:
        surface = {"mean": self.mean.vertices, "faces": self.mean.faces.astype(np.int32)}
        statistics = {"modes": self.modes.astype(np.float32), "variances": self.variances, "scores": self.scores}
        return Archive(KIND, FORMAT_VERSION, surface | statistics)

    @classmethod
    def from_archive(cls, archive: Archive) -> "ShapeModel":
        archive.require(KIND, FORMAT_VERSION)
        stored = mean, faces, modes, variances, scores = [
            archive[key] for key in ("mean", "faces", "modes", "variances", "scores")
        ]
        is_sound = (
            [(values.dtype.kind, values.ndim) for values in stored]
            == [("f", 2), ("i", 2), ("f", 3), ("f", 1), ("f", 2)]
            and all(values.size for values in stored)
            and mean.shape[1] == faces.shape[1] == 3
            and modes.shape == (*mean.shape, len(variances))
            and scores.shape[1] == len(variances)
            and 0 <= faces.min() <= faces.max() < len(mean)
            and variances.min() > 0
        )
        if not is_sound:
            raise InputError(f"this {KIND} is damaged: its arrays do not fit together", archive.name)
        return cls(Mesh(mean.astype(float), faces, archive.name), modes.astype(float), variances, scores)
