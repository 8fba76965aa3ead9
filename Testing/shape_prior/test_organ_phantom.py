import numpy as np
import pytest
from numpy.testing import assert_array_equal

from anatomykit.geometry.distances import dice
from anatomykit.phantoms.organ import damaged, organ_scan
from support.organs import scan


def test_a_seed_gives_one_organ_and_another_seed_a_relative():
    assert_array_equal(organ_scan(1, 2, 1.5).image.voxels, scan(1, 2).image.voxels)
    assert 0.6 < dice(scan(1, 2).truth.voxels, scan(2, 2).truth.voxels) < 0.95


def test_the_noise_is_ten_decibels_below_the_image():
    clean = scan(1, 2).image.voxels
    noise = damaged(scan(1, 2), "noise").voxels - clean
    assert 10 * np.log10(clean.var() / noise.var()) == pytest.approx(10, abs=0.2)


def test_the_band_hides_part_of_the_organ_and_the_fence_looks_like_more_of_it():
    case = scan(1, 2)
    band, fence = (damaged(case, name).voxels - damaged(case, "noise").voxels for name in ("band", "fence"))
    assert 0.03 < (band[case.truth.voxels] < -100).mean() < 0.15
    assert 0.15 < (fence[~case.truth.voxels] > 50).mean() < 0.3
