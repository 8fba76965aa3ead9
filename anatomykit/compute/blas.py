"""Holding the OpenBLAS of NumPy's and SciPy's wheels to one thread. Slicer does not bundle `threadpoolctl`."""

import contextlib
import ctypes
import functools
import importlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

#: What a wheel calls OpenBLAS's functions depends on its age and on the size of its integers.
_NAMES = ("scipy_openblas_{}_num_threads64_", "scipy_openblas_{}_num_threads", "openblas_{}_num_threads")


@contextlib.contextmanager
def single_blas_thread() -> Iterator[None]:
    """Several times faster for many small solves and inside worker threads. Also a decorator."""
    with contextlib.ExitStack() as afterwards:
        for get_count, set_count in _thread_controls():
            if (count := get_count()) > 1:
                afterwards.callback(set_count, count)
                set_count(1)
        yield


@functools.cache
def _thread_controls() -> list[tuple[Any, Any]]:
    libraries = [ctypes.CDLL(str(path)) for package in ("numpy", "scipy") for path in _openblas_files(package)]
    return [
        (library[name.format("get")], library[name.format("set")])
        for library, name in itertools.product(libraries, _NAMES)
        if hasattr(library, name.format("get"))
    ]


def _openblas_files(package: str) -> list[Path]:
    """None where the wheel uses Apple's Accelerate."""
    # SciPy 1.13's OpenBLAS finds the libraries that it needs only when SciPy loads it.
    folder = Path(importlib.import_module(f"{package}.linalg").__path__[0]).parent
    return [path for libs in (folder.with_suffix(".libs"), folder / ".dylibs") for path in libs.glob("*openblas*")]
