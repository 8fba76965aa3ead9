import numpy as np

from anatomykit.compute.gathering import Neighbourhoods, gathered
from support.device import gpu_variants, run_on

VALUES, INDICES = np.arange(20.0) ** 2, np.array([7, 0, 7, 14])


def looked_up(values, indices):
    return [gathered(values, indices), *Neighbourhoods(values, [1, 5]).at(indices)]


def test_values_are_found_at_their_offsets():
    assert np.array_equal(looked_up(VALUES, INDICES), [INDICES**2, (INDICES + 1) ** 2, (INDICES + 5) ** 2])


@gpu_variants
def test_the_gpu_finds_the_same_values(gpu):
    assert np.array_equal(run_on(gpu, looked_up, VALUES, INDICES), looked_up(VALUES, INDICES))


def test_an_index_far_out_of_range_gives_one_of_the_values():
    assert np.isin(gathered(VALUES, np.array([-(2**63), 2**63 - 1])), VALUES).all()
