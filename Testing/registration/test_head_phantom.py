import numpy as np
import pytest

from anatomykit.geometry.rigid import Rigid, rotations_by
from anatomykit.geometry.vectors import apply_affine
from anatomykit.phantoms.head import head, head_slice, target_error

LESION, VENTRICLE, SKULL = np.array([[30.0, 14, 0], [-14, -18, 0], [0, -91, 0]])


def test_the_seed_decides_the_head():
    first, again, other = (head_slice("T1", 3.0, seed=seed).voxels for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert (np.abs(first - other) > 100).mean() > 0.01


def test_each_modality_has_its_own_contrast():
    places = np.stack([LESION, VENTRICLE, SKULL])
    brightest = {modality: head_slice(modality).sample(places).argmax() for modality in ("PET", "T2", "CT")}
    assert brightest == {"PET": 0, "T2": 1, "CT": 2}


def test_the_motion_carries_the_anatomy():
    motion = Rigid(rotations_by(np.array([0.5, 1.0, -2.0])), np.array([9.0, 0, -5])).matrix()
    lesion = head("PET", (4, 5, 6), motion).sample(np.stack([apply_affine(motion, LESION), LESION]))
    assert lesion[0] > 1100 > lesion[1]


def test_the_target_error_of_a_shift_is_its_length():
    assert target_error(Rigid(np.eye(3), np.array([3.0, 0, 4])).matrix()) == pytest.approx(5)
