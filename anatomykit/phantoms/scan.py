"""A coloured surface scan of a head and shoulders, with every kind of outlier that photogrammetry leaves."""

import functools
import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.geometry.cloud import PointCloud
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.sampling import sample_surface
from anatomykit.geometry.vectors import length, unit
from anatomykit.phantoms.implicit import blend, capsule, ellipsoid, isosurface


class Kind(IntEnum):
    SURFACE = 0
    PATCH = 1
    SPARSE = 2
    FAR_CLUSTER = 3
    NEAR_CLUSTER = 4
    ATTACHED = 5


_SHARES = {Kind.SPARSE: 0.02, Kind.FAR_CLUSTER: 0.04, Kind.NEAR_CLUSTER: 0.03, Kind.ATTACHED: 0.02}
_SKIN, _HAIR, _LIPS, _SHIRT = (224, 172, 140), (92, 62, 40), (190, 100, 96), (70, 110, 180)
_BACKDROP = (60, 160, 80)
_NOISE_MM = 0.1
_PATCH_CENTRE, _PATCH_RADIUS = (55, 48, -165), 24
#: The gap round the patch, in mean distances between points, so that it cuts the patch off at any point count.
_GAP_SPACINGS = 6
_FAR_CENTRES = ((-330, -60, 130), (320, 40, 170), (300, -120, -40))
_NEAR_CENTRES = ((-125, 10, 45), (130, -10, -45), (-105, 70, -75))
#: Where each attached flap leaves the surface, and the way that it points.
_FLAPS = (((48, -5, 82), (0.6, 0, 0.8)), ((-120, -10, -130), (-0.3, 0, 0.95)))


@dataclass(frozen=True, eq=False)
class Scan:
    """`kinds` holds each point's `Kind`."""

    cloud: PointCloud
    kinds: Array

    @property
    def is_outlier(self) -> Array:
        return self.kinds >= Kind.SPARSE


def head_scan(count: int = 60_000, seed: int = 0) -> Scan:
    """`count` shuffled points, 11% of them outliers."""
    random = np.random.default_rng(seed)
    counts = {kind: int(share * count) for kind, share in _SHARES.items()}
    surface, in_patch = _surface_with_gap(count - sum(counts.values()), random)
    outliers = {
        Kind.SPARSE: random.uniform((-260, -180, -260), (260, 180, 180), (counts[Kind.SPARSE], 3)),
        Kind.FAR_CLUSTER: _clumps(_FAR_CENTRES, 24, counts[Kind.FAR_CLUSTER], random),
        Kind.NEAR_CLUSTER: _clumps(_NEAR_CENTRES, 14, counts[Kind.NEAR_CLUSTER], random),
        Kind.ATTACHED: _flaps(counts[Kind.ATTACHED], random),
    }
    points = np.concatenate([surface, *outliers.values()]) + random.normal(0, _NOISE_MM, (count, 3))
    kinds = np.concatenate([in_patch, *(np.full(len(part), kind) for kind, part in outliers.items())])
    colours = np.concatenate([_paint(surface), np.tile(_BACKDROP, (count - len(surface), 1))])
    colours = (colours + random.normal(0, 4, (count, 3))).clip(0, 255).astype(np.uint8)
    order = random.permutation(count)
    return Scan(PointCloud(points[order], colours[order], "Head scan"), kinds[order].astype(np.int8))


@functools.cache
def _bust() -> Mesh:
    skull = blend([ellipsoid((0, -5, 20), (72, 90, 78)), ellipsoid((0, 22, -35), (54, 60, 66))], 6)
    ears = [ellipsoid((side * 73, -2, -5), (8, 14, 24)) for side in (-1, 1)]
    nose, lips = capsule((0, 82, 8), (0, 97, -24), 5, 11), ellipsoid((0, 78, -56), (22, 9, 8))
    neck, shoulders = capsule((0, -10, -60), (0, -15, -140), 42, 46), ellipsoid((0, -10, -175), (175, 62, 58))
    whole = blend([blend([skull, nose, lips, *ears], 2), blend([neck, shoulders], 8)], 3)
    return isosurface(whole, (-190, -110, -250), (190, 125, 115), 5)


def _surface_with_gap(count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Points on the bust but for a ring on the chest, and whether each is inside that ring."""
    gap = min(_GAP_SPACINGS * _bust().size / math.sqrt(count + 1), 2 * _PATCH_RADIUS)
    points, _ = sample_surface(_bust(), int(1.2 * count) + 100, random)
    beyond_patch = length(points - _PATCH_CENTRE) - _PATCH_RADIUS
    seen = np.flatnonzero((beyond_patch < 0) | (beyond_patch > gap))[:count]
    return points[seen], beyond_patch[seen] < 0


def _paint(points: Array) -> Array:
    x, y, z = points.T
    mirrored = np.column_stack([np.abs(x), y, z])
    eye, brow, mouth = (
        ellipsoid(centre, radii)(mirrored) < 0
        for centre, radii in (((29, 75, 6), (11, 25, 5)), ((30, 75, 22), (18, 25, 3)), ((0, 80, -56), (22, 20, 7)))
    )
    hair = (z > 12 + 0.65 * y) & (z > -50)
    regions = [(hair | eye | brow)[:, None], mouth[:, None], (z < -135 + 0.004 * x**2)[:, None]]
    return np.select(regions, [np.array(colour) for colour in (_HAIR, _LIPS, _SHIRT)], np.array(_SKIN))


def _clumps(centres: tuple[tuple[int, ...], ...], radius: float, count: int, random: np.random.Generator) -> Array:
    in_ball = unit(random.normal(size=(count, 3))) * np.cbrt(random.random((count, 1)))
    return np.array(centres)[np.arange(count) % len(centres)] + radius * in_ball


def _flaps(count: int, random: np.random.Generator) -> Array:
    """Ragged sheets that stand on the outline, where a matcher confuses the specimen with its backdrop."""
    roots, outwards = np.array(_FLAPS)[np.arange(count) % len(_FLAPS)].transpose(1, 0, 2)
    across = random.uniform(-1, 1, (count, 1))
    height = random.random((count, 1)) * (32 - 14 * across**2 + 4 * np.sin(9 * across))
    return roots + height * outwards + 26 * across * np.cross(outwards, (0, 1, 0)) + random.normal(0, 0.6, (count, 3))
