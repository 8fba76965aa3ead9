"""The interpolation kernels against SciPy, thread by thread."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from anatomykit.compute.fields import central_changes, linear_values
from anatomykit.compute.interpolation import interpolated, interpolated_grid
from anatomykit.geometry.image import Image
from support.device import gpu_variants, run_on, standin_gpu


def resampled(gpu, image, *grid):
    return run_on(gpu, lambda image: image.resampled(*grid), image).voxels


@gpu_variants
@pytest.mark.parametrize("shape", [(7,), (4, 5), (1, 4, 3), (3, 4, 5)])
@pytest.mark.parametrize(
    ("dtype", "outside"),
    [("float32", None), ("float32", math.nan), ("float64", -2.5), ("int16", -2.5), ("uint8", -1), ("bool", 1)],
)
@pytest.mark.parametrize("order", [0, 1])
def test_values_are_scipys_inside_at_the_edge_and_beyond(gpu, shape, dtype, outside, order):
    random, rank = np.random.default_rng(0), len(shape)
    voxels = (random.integers(0, 3, shape) * 40).astype(dtype)
    indices = np.hstack([random.uniform(-2, 6, (rank, 40)), random.integers(-3, 10, (rank, 60)) / 2, [[1e6]] * rank])
    matrix = np.eye(rank, rank + 1) + random.normal(size=(rank, rank + 1)) / 3

    def both_ways(voxels, indices):
        turned = voxels.T
        return interpolated(voxels, indices, order, outside), interpolated_grid(turned, matrix, shape, order, outside)

    found = run_on(gpu, both_ways, voxels, indices)
    for values, expected in zip(found, both_ways(voxels, indices), strict=True):
        assert_allclose(values, expected, rtol=1e-6, strict=True)


@gpu_variants
def test_an_index_far_along_a_float32_image_keeps_its_fraction(gpu):
    stripes = Image(np.resize(np.float32([0, 1]), (1, 70_000)), np.eye(3))
    grid = np.array([[1, 0, 0], [0, 0.001, 69_000.499], [0, 0, 1]])
    assert_allclose(resampled(gpu, stripes, grid, (1, 3)), [[0.499, 0.5, 0.501]], rtol=1e-6)
    grid[1, 2] -= 0.0005
    assert_array_equal(resampled(gpu, stripes, grid, (1, 3), 0), [[0, 0, 1]])


@gpu_variants
def test_labels_that_float32_cannot_hold_are_kept(gpu):
    labels = Image(np.arange(6, dtype=np.int32).reshape(2, 3) + 2**24, np.eye(3))
    assert_array_equal(resampled(gpu, labels, np.eye(3), (2, 3), 0), labels.voxels, strict=True)


def test_no_shape_rank_or_fill_value_needs_a_kernel_of_its_own():
    with standin_gpu() as device:
        for shape, outside in [((2, 3), None), ((4, 2), 0), ((2, 2, 3), math.nan), ((3, 1, 2), 7.5)]:
            image = Image(device.xp.ones(shape, np.float32), np.eye(len(shape) + 1))
            image.resampled(image.affine, shape[::-1], outside=outside)
            image.sample(device.xp.zeros((5, len(shape))), outside=outside)
    assert len(device.kernels) == 1


@gpu_variants
@pytest.mark.parametrize("shape", [(4, 5), (1, 4, 3), (3, 4, 5)])
def test_a_fields_channels_are_interpolated_together(gpu, shape):
    random = np.random.default_rng(1)
    field, indices = random.random((3, *shape), np.float32), np.float32(random.uniform(-2, 6, (len(shape), 7, 9)))
    assert_allclose(run_on(gpu, linear_values, field, indices), linear_values(field, indices), atol=1e-6, strict=True)


@gpu_variants
@pytest.mark.parametrize("shape", [(5, 2), (5, 4, 3)])
@pytest.mark.parametrize("rows", [slice(0, 5), slice(0, 1), slice(2, 4), slice(3, 5)])
def test_a_slabs_changes_are_twice_numpys_gradient(gpu, shape, rows):
    voxels = np.random.default_rng(2).random(shape, np.float32)
    expected = 2 * np.array(np.gradient(voxels))[:, rows]
    for found in central_changes(voxels, rows), run_on(gpu, central_changes, voxels, rows):
        assert_allclose(found, expected, atol=1e-6, strict=True)


def test_resampling_allocates_only_its_result():
    with standin_gpu() as device:
        scan = Image(device.xp.zeros((40, 40, 40), np.int16), np.eye(4))
        result = scan.resampled(np.diag([0.5, 0.5, 0.5, 1]), (80, 80, 80))
        assert device.peak_bytes == scan.voxels.nbytes + result.voxels.nbytes
