"""A family of kidney-like organs among their neighbours, and the damage that Wan and Gu test a prior with."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from anatomykit.compute.arrays import Array
from anatomykit.geometry.image import Image, axis_aligned
from anatomykit.geometry.plane import as_axial_slice
from anatomykit.geometry.rigid import rotations_by
from anatomykit.phantoms.implicit import Field, capsule, ellipsoid

DAMAGES = ("noise", "band", "fence")

_FIELD_OF_VIEW = np.array([140.0, 120.0, 170.0])
_FAT, _ORGAN = 40.0, 180.0
#: The paper's bars and band, as shares of its 231-pixel picture.
_BAR_STARTS = (np.array([35, 75, 115, 150, 190]) / 231, np.array([40, 105, 180]) / 231)
_BAR_WIDTH, _BAND_WIDTH = 7 / 231, 11 / 231
_SIGNAL_TO_NOISE_DB = 10


@dataclass(frozen=True, eq=False)
class OrganScan:
    """Float32 grey values and the organ's boolean mask, on one grid."""

    image: Image
    truth: Image


def organ_scan(seed: int, dimension: int = 3, spacing: float | tuple[float, ...] = 2.5) -> OrganScan:
    """One member of the family. `spacing` is in millimetres along x, y and z.

    In 2D it is the section through the hilum that shows the bean, laid out as a one-slice volume.
    """
    axes = [0, 1, 2] if dimension == 3 else [0, 2]
    steps = np.broadcast_to(spacing, dimension)
    counts = np.rint(_FIELD_OF_VIEW[axes] / steps).astype(int)
    grid = Image(np.empty(counts[::-1]), axis_aligned(steps, -steps * (counts - 1) / 2), f"Organ {seed}")
    points = np.zeros((*grid.voxels.shape, 3), np.float32)
    points[..., axes] = grid.to_world(np.moveaxis(np.indices(grid.voxels.shape, float), 0, -1))
    random = np.random.default_rng(seed)
    organ = _kidney(random, dimension)(points)
    grey = np.full(organ.shape, _FAT)
    for distances, value in [*((field(points), value) for field, value in _neighbours(random)), (organ, _ORGAN)]:
        grey += (value - grey) * expit(-4 * distances / steps.min())
    grey += random.normal(0, 4, grey.shape)
    return OrganScan(*(as_axial_slice(grid.with_voxels(values)) for values in (grey.astype(np.float32), organ < 0)))


def damaged(scan: OrganScan, damage: str, seed: int = 0) -> Image:
    """The image with 10 dB noise, over nothing else, a blanked band across the organ, or a fence in its colour.

    Band and bars run through every slice of the first array axis.
    """
    if damage not in DAMAGES:
        raise ValueError(f"the damage must be one of {', '.join(DAMAGES)}, not {damage!r}")
    grey, organ = scan.image.voxels.astype(np.float32), scan.truth.voxels
    noise = np.random.default_rng(seed).normal(0, grey.std() * 10 ** (-_SIGNAL_TO_NOISE_DB / 20), grey.shape)
    rows, columns = ((np.arange(side) + 0.5) / side for side in grey.shape[1:])
    if damage == "band":
        start = np.quantile(rows[organ.any(axis=(0, 2))], 0.25, keepdims=True)
        grey[:, _within(rows, start, _BAND_WIDTH)] = np.median(grey[~organ])
    elif damage == "fence":
        bars = _within(columns, _BAR_STARTS[0], _BAR_WIDTH) | _within(rows, _BAR_STARTS[1], _BAR_WIDTH)[:, None]
        grey[:, bars] = grey[organ].mean()
    return scan.image.with_voxels(grey + noise.astype(np.float32))


def _kidney(random: np.random.Generator, dimension: int) -> Field:
    radii = np.array([25, 22, 52]) * random.uniform(0.9, 1.1) * random.uniform(0.92, 1.08, 3)
    bend, taper, notch = random.uniform(6, 14), random.uniform(-0.15, 0.15), random.uniform(10, 16)
    hilum = ellipsoid((radii[0] - 2, 0, random.uniform(-7, 7)), (notch, 13, 1.1 * notch))
    out_of_plane = dimension == 3
    centre = random.uniform(-5, 5, 3) * [1, out_of_plane, 1]
    rotation = rotations_by(np.radians(random.uniform(-8, 8, 3) * [out_of_plane, 1, out_of_plane] + [0, 10, 0]))

    def field(points: Array) -> Array:
        local = (points - centre) @ rotation
        height = np.clip(local[..., 2] / radii[2], -1.2, 1.2)
        local[..., 0] -= bend * (height**2 - 0.3)
        local[..., :2] /= (1 + taper * height)[..., None]
        return np.logaddexp(ellipsoid((0, 0, 0), radii)(local) / 2, -hilum(local) / 2) * 2

    return field


def _neighbours(random: np.random.Generator) -> list[tuple[Field, float]]:
    """A liver-like lobe, a muscle, a bright loop of bowel and a vessel, each with its grey value."""
    lobe, muscle, bowel = random.uniform(-3, 3, (3, 3))
    return [
        (ellipsoid(np.add(lobe, (-45, 12, 68)), (52, 50, 42)), 95.0),
        (capsule(np.add(muscle, (62, -14, -90)), (66, -10, 90), 22, 14), 75.0),
        (capsule(np.add(bowel, (-52, 6, -70)), (-50, 22, -5), 12, 10), 165.0),
        (capsule((48, 34, -90), (46, 30, 90), 8, 9), 190.0),
    ]


def _within(places: Array, starts: Array, width: float) -> Array:
    return np.asarray(((places[:, None] >= starts) & (places[:, None] < starts + width)).any(axis=1))
