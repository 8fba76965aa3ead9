"""Filling the voxels of a scan that say nothing: those without a value, a CT's padding, and blank slabs."""

import numpy as np

from anatomykit.compute.arrays import Array, download, host_stage, namespace, ndimage_for
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.shape_prior.grids import coarsened
from anatomykit.shape_prior.lattice import regridded

#: A slab is blank if it keeps under this share of the contrast of the planes on both sides, and they correlate.
_BLANK, _CORRELATED = 0.4, 0.4
_THICKEST_SHARE = 0.1
#: Planes are compared at about this many points across, by dimension, which averages the noise away.
_POINTS_ACROSS = {2: 24, 3: 12}
#: In Hounsfield units. Many scanners fill the corners outside their round field of view with -2000 or -3024.
_CT_PADDING, _CT_AIR = -1500, (-1100, -900)
_AIR_SAMPLES = 100_000


def working_copy(image: Image, side: float) -> Image:
    """The image `coarsened`, as float32, with its gaps filled."""
    scan = coarsened(image, side)
    xp, voxels = namespace(scan.voxels), scan.voxels
    lowest, highest = _range_of(voxels)
    if not np.isfinite(highest - lowest) and not bool((unknown := ~xp.isfinite(voxels)).all()):
        nearest = ndimage_for(voxels).distance_transform_edt(unknown, return_distances=False, return_indices=True)
        voxels = voxels[tuple(nearest)]
        lowest, highest = _range_of(voxels)
    if not 0 < highest - lowest < np.inf:
        raise InputError("it is blank", image.name)
    scan = scan.with_voxels(_padding_as_air(voxels, image) if lowest < _CT_PADDING else voxels)
    for axis in range(scan.ndim):
        if slabs := _blank_slabs(_planes(scan, axis)):
            scan = scan.with_voxels(scan.voxels.copy())
        planes = scan.voxels.swapaxes(0, axis)
        for before, after in slabs:
            shares = xp.linspace(0, 1, after - before + 1, dtype=xp.float32).reshape(-1, *[1] * (scan.ndim - 1))
            planes[before : after + 1] = (1 - shares) * planes[before] + shares * planes[after]
    return scan


def _range_of(voxels: Array) -> list[float]:
    return download(namespace(voxels).stack([voxels.min(), voxels.max()])).tolist()


def _padding_as_air(voxels: Array, original: Image) -> Array:
    """The voxels no darker than air, if one value lies far below it, whose rim would be the strongest edge."""
    stride = max(int((original.voxels.size / _AIR_SAMPLES) ** (1 / original.ndim)), 3)
    xp, some = namespace(voxels), original.voxels[(slice(None, None, stride),) * original.ndim]
    rest = some[some > some.min()]
    air = float(xp.percentile(rest, 1)) if len(rest) else 0.0
    return xp.maximum(voxels, air) if _CT_AIR[0] < air < _CT_AIR[1] else voxels


def _planes(scan: Image, axis: int) -> Array:
    """Each plane across the axis, coarse and about its own mean, as a row on the host."""
    sides = np.array(scan.voxels.shape)
    counts = np.where(np.arange(scan.ndim) == axis, sides, np.minimum(sides, _POINTS_ACROSS[scan.ndim]))
    placing = np.diag([*(sides / counts), 1])
    placing[:-1, -1] = (sides / counts - 1) / 2
    coarse = regridded(scan, scan.affine @ placing, tuple(counts.tolist())).voxels
    with host_stage("blank slabs"):
        rows = download(coarse.swapaxes(0, axis).reshape(sides[axis], -1)).astype(float)
    return rows - rows.mean(axis=1, keepdims=True)


def _blank_slabs(rows: Array) -> list[tuple[int, int]]:
    """The planes just before and just after each blank slab."""
    contrasts, slabs = np.linalg.norm(rows, axis=1), [(0, 0)]
    is_drop = (contrasts[1:-1] < _BLANK * contrasts[:-2]) & (contrasts[:-2] >= 0.25 * contrasts.max())
    for before in np.flatnonzero(is_drop).tolist():
        if before < slabs[-1][1]:
            continue
        for after in range(before + 2, min(before + int(_THICKEST_SHARE * len(rows)) + 3, len(rows))):
            lower, higher = sorted(contrasts[[before, after]])
            is_blank = contrasts[before + 1 : after].max() < _BLANK * lower
            if is_blank and rows[before] @ rows[after] > _CORRELATED * lower * higher:
                slabs.append((before, after))
                break
    return slabs[1:]
