"""Elementwise formulas that run as one kernel on a GPU."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from anatomykit.compute.arrays import namespace, on_device


def fused(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate `formula(xp, *values)`, which is then called without `xp`. Define it at module level.

    The values are arrays that broadcast together, and Python numbers. The formula may use only operators, ufuncs,
    `xp.where`, `xp.clip` and `astype`, and returns an array or a tuple of arrays, each of the whole broadcast shape.
    It may change an argument of that shape in place to spare the CPU a copy; use only what it returns.
    Work out anything that involves only numbers before the call: CuPy would make it float64.
    """

    @functools.wraps(formula)
    def run(*values: Any) -> Any:
        for value in values:
            if on_device(value):
                return _kernel(formula, namespace(value))(*values)
        return formula(np, *values)

    return run


@functools.cache
def _kernel(formula: Callable[..., Any], cupy: Any) -> Callable[..., Any]:
    return cupy.fuse(kernel_name=formula.__name__.strip("_"))(functools.partial(formula, cupy))
