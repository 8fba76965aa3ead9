"""The point distribution model, its Gaussian-process prior, and their stored form."""

import itertools
from dataclasses import dataclass, field, replace

import numpy as np

from anatomykit.compute.arrays import ON_HOST, Array, namespace
from anatomykit.errors import InputError
from anatomykit.geometry.archive import Archive
from anatomykit.geometry.mesh import Mesh
from anatomykit.shape_model.barycentric import carry_points
from anatomykit.shape_model.landmarks import Landmarks

_Layout = dict[str, tuple[str, tuple[str | int, ...]]]

KIND = "shape model"
FORMAT_VERSION = 2
#: What the one bone of a model is called.
SOLE_BONE = "bone"
#: Each stored array's kind of value and its axes: n vertices, m faces, k modes, s subjects, c fields and l landmarks.
_VERSION_1: _Layout = {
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
#: With b bones.
_VERSION_2: _Layout = _VERSION_1 | {
    "bone_of_vertex": ("i", ("n",)),
    "bone_names": ("U", ("b",)),
    "is_size_removed": ("b", ()),
    "centroid_sizes": ("f", ("s",)),
    "groups": ("i", ("s",)),
    "subject_landmarks": ("f", ("s", "l", 3)),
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
        """How many leading modes hold this percentage of the variance (the paper's equation 8)."""
        held = namespace(self.variances).cumsum(self.variances)
        return int((held[:-1] < held[-1] * percent / 100).sum()) + 1

    def truncated(self, count: int) -> "ShapeSpace":
        return ShapeSpace(self.mean, self.modes[:, :, :count], self.variances[:count], self.scores[:, :count])


@dataclass(frozen=True, eq=False)
class GaussianProcessPrior:
    """Each of the c displacement fields in `basis`, (n, 3, c), is multiplied by a Gaussian process of variance 1.

    That has a Gaussian kernel with the field's entry in `length_scales`, (c,), or is one number for the whole bone
    where the entry is 0. Those come first, the PCA modes foremost. `roughness` is the RMS detail that the vertices
    cannot hold. All three are in sizes; `mean`, (n, 3), is in millimetres.
    """

    mean: Array
    basis: Array
    length_scales: Array = field(metadata=ON_HOST)
    roughness: float

    def kernels(self) -> list[tuple[float, slice]]:
        """Each length scale, and the fields that have it."""
        bounds = [0, *(np.flatnonzero(np.diff(self.length_scales)) + 1).tolist(), len(self.length_scales)]
        return [(float(self.length_scales[start]), slice(start, stop)) for start, stop in itertools.pairwise(bounds)]


@dataclass(frozen=True, eq=False)
class ShapeModel(ShapeSpace):
    """`side` is left, right, unknown, or none for symmetric anatomy. `landmarks` lie on the mean.

    `bone_of_vertex`, (n,), indexes `bone_names`. If `is_size_removed`, every training shape was scaled to one size.
    For each of the s subjects, in the order given: `centroid_sizes`, in millimetres and before any scaling; `groups`,
    a number that one person's subjects share; and `subject_landmarks`, (s, l, 3), aligned and scaled as its shape is,
    which are its own where it had sound ones and otherwise the model's, carried onto it.

    A model of landmark sets alone has no faces, and its vertices are its landmarks.
    """

    prior: GaussianProcessPrior
    side: str
    landmarks: Landmarks
    bone_of_vertex: Array = field(metadata=ON_HOST)
    bone_names: Array
    is_size_removed: bool
    centroid_sizes: Array = field(metadata=ON_HOST)
    groups: Array = field(metadata=ON_HOST)
    subject_landmarks: Array = field(metadata=ON_HOST)

    @property
    def has_surface(self) -> bool:
        return len(self.mean.faces) > 0

    def with_landmarks(self, landmarks: Landmarks) -> "ShapeModel":
        """With others in place of its own, which lie on its mean. On the host."""
        shapes = self.mean.vertices + np.tensordot(self.scores, self.modes, (1, 2))
        return replace(self, landmarks=landmarks, subject_landmarks=carry_points(landmarks.points, self.mean, shapes))

    def size_range(self) -> tuple[float, float]:
        """The smallest and the largest subject's size over the mean's, if size was removed, and otherwise 1 and 1."""
        if not self.is_size_removed:
            return 1, 1
        common = np.exp(np.log(self.centroid_sizes).mean())
        return float(self.centroid_sizes.min() / common), float(self.centroid_sizes.max() / common)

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
            "prior_terms": self.prior.basis.astype(np.float16),
            "prior_reaches": self.prior.length_scales,
            "prior_roughness": np.array(self.prior.roughness),
            "bone_of_vertex": self.bone_of_vertex.astype(np.int32),
            "bone_names": self.bone_names,
            "is_size_removed": np.array(self.is_size_removed),
            "centroid_sizes": self.centroid_sizes,
            "groups": self.groups.astype(np.int32),
            "subject_landmarks": self.subject_landmarks,
        }
        return Archive(KIND, FORMAT_VERSION, arrays)

    @classmethod
    def from_archive(cls, archive: Archive) -> "ShapeModel":
        archive.require(KIND, FORMAT_VERSION)
        layout = _VERSION_1 if archive.version < 2 else _VERSION_2
        stored = {key: archive[key] for key in layout}
        if not _arrays_agree(stored, layout):
            raise InputError(f"this {KIND} is damaged: its arrays do not fit together", archive.name)
        if layout is _VERSION_1:
            stored |= _added_in_version_2(stored)
        return cls(
            Mesh(stored["mean"].astype(float), stored["faces"], archive.name),
            stored["modes"].astype(float),
            stored["variances"],
            stored["scores"],
            GaussianProcessPrior(
                stored["prior_mean"], stored["prior_terms"], stored["prior_reaches"], float(stored["prior_roughness"])
            ),
            str(stored["side"]),
            Landmarks(stored["landmark_names"], stored["landmarks"]),
            stored["bone_of_vertex"],
            stored["bone_names"],
            bool(stored["is_size_removed"]),
            stored["centroid_sizes"],
            stored["groups"],
            stored["subject_landmarks"],
        )


def centroid_sizes(shapes: Array) -> Array:
    """The root of the summed squared distances of each shape's points, (..., n, 3), from their mean."""
    return ((shapes - shapes.mean(axis=-2, keepdims=True)) ** 2).sum(axis=(-2, -1)) ** 0.5


def _added_in_version_2(stored: dict[str, Array]) -> dict[str, Array]:
    """A version 1 model is of one bone, keeps size, and was not told which subjects are one person."""
    mean = Mesh(stored["mean"].astype(float), stored["faces"])
    shapes = mean.vertices + np.tensordot(stored["scores"], stored["modes"], (1, 2))
    return {
        "bone_of_vertex": np.zeros(len(mean.vertices), int),
        "bone_names": np.array([SOLE_BONE]),
        "is_size_removed": np.array(False),
        "centroid_sizes": centroid_sizes(shapes),
        "groups": np.arange(len(shapes)),
        "subject_landmarks": carry_points(stored["landmarks"], mean, shapes),
    }


def _arrays_agree(stored: dict[str, Array], layout: _Layout) -> bool:
    counts: dict[str | int, int] = {3: 3}
    for key, (kind, axes) in layout.items():
        values = stored[key]
        if (
            values.dtype.kind != kind
            or values.ndim != len(axes)
            or (values.size == 0 and not {"l", "m", "s"} & {*axes})
        ):
            return False
        if any(counts.setdefault(axis, count) != count for axis, count in zip(axes, values.shape, strict=True)):
            return False
    faces, length_scales = stored["faces"], stored["prior_reaches"]
    bones = stored.get("bone_of_vertex", np.zeros(1, int))
    return bool(
        (0 <= faces.min() <= faces.max() < counts["n"] if len(faces) else "b" in counts and counts["l"] == counts["n"])
        and 0 <= bones.min() <= bones.max() < counts.get("b", 1)
        and stored["variances"].min() > 0
        and length_scales[0] == 0
        and (np.diff(np.sign(length_scales)) >= 0).all()
        and str(stored["side"]) in ("left", "right", "unknown", "none")
    )
