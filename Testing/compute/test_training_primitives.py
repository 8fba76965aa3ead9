import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from anatomykit.compute.labelled_scans import ScanSampler
from anatomykit.compute.neighbourhoods import neighbourhood_rows
from support.device import gpu_variants, run_on


def scans_of(shapes):
    random = np.random.default_rng(0)
    values = [random.random((5, *shape), np.float32) for shape in shapes]
    return [(each[:2], each[2:4] > 0.3, np.uint8(3 * each[4])) for each in values]


NUMBERS, WANTED = np.array([1, 0, 1]), np.array([[0, 1, 2], [0, 2, 1], [2, 0, 1]])


def places_in(rank):
    """Half lie exactly on voxels or halfway between them."""
    places = np.random.default_rng(1).uniform(-2, 7, (3, rank, 200)).astype(np.float32)
    places[..., ::2] = np.rint(2 * places[..., ::2]) / 2
    return places


def test_each_view_interpolates_its_own_scan_and_labels_as_scipy_does():
    scans, places = scans_of([(4, 5, 6), (6, 3, 5)]), places_in(3)
    found = ScanSampler(scans, np.zeros(3, bool)).at(NUMBERS, places, WANTED)
    for view, (greys, _, labels) in enumerate(scans[number] for number in NUMBERS):
        images = [*greys, *(np.float32(labels == label) for label in WANTED[view])]
        expected = [ndimage.map_coordinates(each, places[view], order=1, mode="nearest") for each in images]
        assert_allclose([*found.grey[view], *found.fractions[view]], expected, atol=4e-3)


@gpu_variants
@pytest.mark.parametrize(
    ("shapes", "is_thick"),
    [([(4, 5), (6, 3)], [0, 0]), ([(4, 5, 6), (1, 3, 5)], [0, 0, 0]), ([(4, 5, 6), (6, 3, 5)], [1, 0, 0])],
)
def test_the_gpu_reads_labelled_scans_as_the_cpu_does(gpu, shapes, is_thick):
    def read(scans, places):
        return ScanSampler(scans, np.array(is_thick, bool)).at(NUMBERS, places, WANTED)

    inputs = scans_of(shapes), places_in(len(is_thick))
    for found, expected in zip(run_on(gpu, read, *inputs), read(*inputs), strict=True):
        assert_allclose(found, expected, atol=1e-6, strict=True)


@gpu_variants
@pytest.mark.parametrize("kernel", [(3, 3), (1, 3, 3), (3, 1, 3), (3, 3, 3)])
def test_the_gpu_gathers_neighbourhoods_as_the_cpu_does(gpu, kernel):
    values = np.random.default_rng(0).random((2, *(2, 4, 5)[-len(kernel) :], 3), np.float32)
    expected = neighbourhood_rows(values, kernel)
    assert_array_equal(run_on(gpu, neighbourhood_rows, values, kernel, run_threads=True), expected, strict=True)
