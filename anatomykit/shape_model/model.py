"""The point distribution model, and its stored form."""

from dataclasses import dataclass, replace

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.errors import InputError
from anatomykit.geometry.archive import Archive
from anatomykit.geometry.mesh import Mesh
from anatomykit.shape_model.landmarks import Landmarks
from anatomykit.shape_model.prior import Prior

KIND = "shape model"
FORMAT_VERSION = 1
#: Each stored array's kind of value and its axes: n vertices, m faces, k modes, s subjects, c terms and l landmarks.
_STORED: dict[str, tuple[str, tuple[str | int, ...]]] = {
    "mean": ("f", ("n", 3)),
    "faces": ("i", ("m", 3)),
    "modes": ("f", ("n", 3, "k")),
    "variances": ("f", ("k",)),
    "scores": ("f", ("s", "k")),
    "side": ("U", ()),
    "landmark_names": ("U", ("l",)),
    "landmarks": ("f", ("l", 3)),
    "prior_mean": ("f", ("n", 3)),
    "prior_terms": ("f", ("n", 3, "c")),
    "prior_reaches": ("f", ("c",)),
    "prior_roughness": ("f", ()),
}


@dataclass(frozen=True, eq=False)
class ShapeSpace:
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

    def coefficients(self, vertices: Array) -> Array:
        """Those of the instance that is closest to these vertices, which are aligned with the mean."""
        return (vertices - self.mean.vertices).ravel() @ self.modes.reshape(vertices.size, -1)

    def modes_holding(self, percent: float) -> int:
        """How many leading modes hold this share of the variance (the paper's equation 8)."""
        held = namespace(self.variances).cumsum(self.variances)
        return int((held[:-1] < held[-1] * percent / 100).sum()) + 1

    def truncated(self, count: int) -> "ShapeSpace":
        return ShapeSpace(self.mean, self.modes[:, :, :count], self.variances[:count], self.scores[:, :count])


@dataclass(frozen=True, eq=False)
class ShapeModel(ShapeSpace):
    """`side` is left, right, unknown, or none for a symmetric bone. `landmarks` lie on the mean."""

    prior: Prior
    side: str
    landmarks: Landmarks

    def to_archive(self) -> Archive:
        arrays = {
            "mean": self.mean.vertices,
            "faces": self.mean.faces.astype(np.int32),
            "modes": self.modes.astype(np.float32),
            "variances": self.variances,
            "scores": self.scores,
            "side": np.array(self.side),
            "landmark_names": self.landmarks.names,
            "landmarks": self.landmarks.points,
            "prior_mean": self.prior.mean,
            "prior_terms": self.prior.terms.astype(np.float16),
            "prior_reaches": self.prior.reaches,
            "prior_roughness": np.array(self.prior.roughness),
        }
        return Archive(KIND, FORMAT_VERSION, arrays)

    @classmethod
    def from_archive(cls, archive: Archive) -> "ShapeModel":
        archive.require(KIND, FORMAT_VERSION)
        archive = replace(archive, arrays={key: _without_halves(values) for key, values in archive.arrays.items()})
        stored = {key: archive[key] for key in _STORED}
        if not _is_sound(stored):
            raise InputError(f"this {KIND} is damaged: its arrays do not fit together", archive.name)
        return cls(
            Mesh(stored["mean"].astype(float), stored["faces"], archive.name),
            stored["modes"].astype(float),
            stored["variances"],
            stored["scores"],
            Prior(
                stored["prior_mean"], stored["prior_terms"], stored["prior_reaches"], float(stored["prior_roughness"])
            ),
            str(stored["side"]),
            Landmarks(stored["landmark_names"], stored["landmarks"]),
        )


def _without_halves(values: Array) -> Array:
    """Float16 as float32. Half of a prior's values are subnormal, which NumPy looks up far faster than it converts."""
    if values.dtype != np.float16:
        return values
    table, codes = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32), values.ravel().view("u2")
    singles = np.empty(values.size, np.float32)
    # `take` widens its indices to 64 bits, so it is given a few at a time.
    for start in range(0, values.size, len(table)):
        run = slice(start, start + len(table))
        table.take(codes[run], out=singles[run], mode="wrap")
    return singles.reshape(values.shape)


def _is_sound(stored: dict[str, Array]) -> bool:
    counts: dict[str | int, int] = {3: 3}
    for key, (kind, axes) in _STORED.items():
        values = stored[key]
        if values.dtype.kind != kind or values.ndim != len(axes) or (values.size == 0 and "l" not in axes):
            return False
        if any(counts.setdefault(axis, count) != count for axis, count in zip(axes, values.shape, strict=True)):
            return False
    faces, reaches = stored["faces"], stored["prior_reaches"]
    return bool(
        0 <= faces.min() <= faces.max() < counts["n"]
        and stored["variances"].min() > 0
        and reaches[0] == 0
        and (np.diff(np.sign(reaches)) >= 0).all()
        and str(stored["side"]) in ("left", "right", "unknown", "none")
    )
