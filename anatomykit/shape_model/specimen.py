"""What a model is fitted to, and whether it can be that bone at that size."""

import math
from dataclasses import dataclass, field

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.errors import InputError
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.polymesh import LABEL, PolyMesh
from anatomykit.geometry.rigid import principal_axes
from anatomykit.geometry.sampling import sample_surface
from anatomykit.geometry.vectors import length
from anatomykit.shape_model.settings import MILLIMETRES_IN
from anatomykit.shape_model.surfaces import outer_fragments

FEWEST_POINTS = 6
#: A few points to each vertex show all that a model can hold.
_MOST_POINTS_PER_VERTEX = 4
#: The points' span, as a share of the model's, outside which they cannot be on the same bone in the same units.
_SMALLEST_SPAN, _LARGEST_SPAN = 0.04, 1.7
#: Points that stray from one line by less than this share of their span leave the turn about it open.
_COLLINEAR = 1e-4
_UNIT_NAMES = {"mm": "millimetres", "cm": "centimetres", "m": "metres", "in": "inches", "um": "micrometres"}


@dataclass(frozen=True, eq=False)
class Specimen:
    """Points, (n, 3), with the `labels` that some may have, or a surface if there are `faces`."""

    points: Array
    name: str = ""
    labels: Array = field(default_factory=lambda: np.zeros(0, "U1"))
    faces: Array | None = None

    @classmethod
    def of(cls, polymesh: PolyMesh) -> "Specimen":
        """On the host. A surface loses its cavities and the caps of its cut ends."""
        if polymesh.face_count and np.isfinite(polymesh.points).all():
            surface = outer_fragments(polymesh.triangles()[0])
            return cls(surface.vertices, polymesh.name, faces=surface.faces)
        return cls(polymesh.points, polymesh.name, polymesh.point_data.get(LABEL, np.zeros(0)).astype(str))

    def sample(self, vertex_count: int) -> Array:
        """The finite points, or enough of them, in random order so that any leading few are a sample too."""
        xp, random, most = namespace(self.points), np.random.default_rng(0), _MOST_POINTS_PER_VERTEX * vertex_count
        if self.faces is not None:
            return sample_surface(Mesh(self.points, self.faces), most, random)[0].astype(np.float64)
        rows = xp.flatnonzero(xp.isfinite(self.points).all(axis=1))
        if len(rows) < FEWEST_POINTS:
            raise InputError(f"a fit needs at least {FEWEST_POINTS} points, and it has {len(rows)}", self.name)
        chosen = random.choice(len(rows), min(len(rows), most), replace=False)
        return self.points[rows[xp.asarray(chosen)]].astype(np.float64)


def near_the_rest(points: Array, reach: float) -> Array:
    """Without the few that are too far away to be on a bone of this length, such as a tracker's zeros."""
    xp = namespace(points)
    distances = length(points - xp.median(points, axis=0))
    return points[distances <= xp.maximum(4 * xp.quantile(distances, 0.7), 1.2 * reach)]


def spans(points: Array) -> list[float]:
    """How far all but the outermost tenth of the points reach along their principal axes."""
    xp = namespace(points)
    low, high = download(xp.quantile(points @ principal_axes(points), xp.asarray([0.05, 0.95]), axis=0))
    return (high - low).tolist()


def checked_span(points: Array, name: str) -> float:
    span, breadth, _ = spans(points)
    if breadth <= _COLLINEAR * span:
        raise InputError("its points lie on one line, which does not settle a pose", name)
    return span


def check_size(share: float, units: str, name: str) -> None:
    """Refuse points whose span, in these units, is this implausible share of the model's."""
    if not _SMALLEST_SPAN < share < _LARGEST_SPAN:
        likeliest = min(MILLIMETRES_IN, key=lambda other: abs(math.log(share * factor(units, other) / 0.75)))
        raise wrong_units(share, units, likeliest, name)


def larger_units(share: float, units: str) -> list[str]:
    """The units in which points that could be a small patch could also be most of the bone."""
    return [
        other for other in MILLIMETRES_IN if factor(units, other) >= 10 and share * factor(units, other) < _LARGEST_SPAN
    ]


def factor(units: str, other: str) -> float:
    return MILLIMETRES_IN[other] / MILLIMETRES_IN[units]


def wrong_units(share: float, units: str, likeliest: str, name: str) -> InputError:
    size = f"its points span {share:.2g} times the model's length"
    if not _SMALLEST_SPAN < share * factor(units, likeliest) < _LARGEST_SPAN or likeliest == units:
        return InputError(
            f"{size}; are they on this bone, and in the same units? Set units to free if they have none", name
        )
    advice = f"they are probably in {_UNIT_NAMES[likeliest]}, a factor of {factor(units, likeliest):g}"
    return InputError(f"{size}, so {advice}; set units to {likeliest}, or to free if they have none", name)
