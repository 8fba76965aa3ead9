import numpy as np
import pytest

from anatomykit.compute.fusion import fused
from support.device import gpu_variants, run_on, standin_gpu
from support.device.nvrtc import compile_together

VALUES, CENTRES = np.linspace(-2, 2, 12, dtype=np.float32).reshape(4, 3), np.float32([0, 1, -1])


@fused
def _bell(xp, values, centres, width):
    offsets = (values - centres) / width
    return xp.exp(-0.5 * offsets * offsets), offsets > 0


@gpu_variants
def test_a_fused_formula_gives_the_cpus_values_and_types(gpu):
    for found, expected in zip(run_on(gpu, _bell, VALUES, CENTRES, 0.7), _bell(VALUES, CENTRES, 0.7), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, strict=True)


def test_a_fused_formula_is_one_operation_and_compiles():
    with standin_gpu() as device:
        _bell(device.xp.asarray(VALUES)[:, None], device.xp.asarray(CENTRES).reshape(1, 3), 0.7)
    assert device.operations == 1
    assert b"bell" in compile_together(device.fused)


@pytest.mark.parametrize(
    ("formula", "complaint"),
    [
        (lambda xp, values, centres: values[:, ::-1] + centres, "cannot fuse"),
        (lambda xp, values, centres: xp.sum(values + centres), "not elementwise"),
        (lambda xp, values, centres: (values + centres, centres * 2), "would give"),
    ],
)
def test_the_standin_refuses_a_formula_that_a_gpu_would_treat_otherwise(formula, complaint):
    formula.__name__ = "formula"
    with pytest.raises(pytest.fail.Exception, match=complaint):
        run_on(standin_gpu, fused(formula), VALUES, CENTRES)
