"""Keeping of each training case only what training reads, so that many large scans fit in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from anatomykit.compute.arrays import ON_HOST, Array
from anatomykit.geometry.image import Image
from anatomykit.geometry.plane import flattened
from anatomykit.shape_prior.cascade import finest_cell
from anatomykit.shape_prior.grids import coarsened, part_of, upright_spacing
from anatomykit.shape_prior.lattice import occupied_range


@dataclass(frozen=True, eq=False, kw_only=True)
class _Coarsened(Image):
    scanned_spacing: Array = field(metadata=ON_HOST)


def reduced_mask(mask: Image) -> Image:
    """The mask trimmed alike on opposite sides, since the organ's usual place is measured from its centre."""
    (first, last), sides = occupied_range(mask), np.array(mask.voxels.shape)
    trim = np.maximum(np.minimum(first, sides - 1 - last) - 1, 0)
    box = part_of(mask, trim, sides - trim)[0]
    return box.with_voxels(box.voxels.copy())


def usual_cell(masks: Sequence[Image]) -> float:
    """The finest detail, in millimetres, that the classifiers will read for an organ of this size."""
    flats = [flattened(mask) for mask in masks]
    sizes = [(np.count_nonzero(flat.voxels) * flat.voxel_volume) ** (1 / flat.ndim) for flat in flats]
    return finest_cell(float(np.median(sizes)), flats[0].ndim) if masks else 0.0


def reduced_scan(scan: Image, cell: float) -> Image:
    """All of the scan is kept, though coarse, since the search is tried on it and learns from its look-alikes."""
    coarse = coarsened(scan, cell)
    return _Coarsened(coarse.voxels, coarse.affine, scan.name, scanned_spacing=scanned_spacing(scan))


def scanned_spacing(image: Image) -> Array:
    """The voxel's sides along x, y and z, as they were before any reduction."""
    return image.scanned_spacing if isinstance(image, _Coarsened) else upright_spacing(flattened(image))
