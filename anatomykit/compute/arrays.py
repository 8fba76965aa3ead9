"""Which namespace an array belongs to, and moving values between host and device."""

import contextlib
import dataclasses
import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

#: A NumPy or a CuPy array.
Array: TypeAlias = NDArray[Any]
Value = TypeVar("Value")

#: Metadata for a dataclass field that stays a NumPy array when its owner is uploaded.
ON_HOST = {"on_host": True}

current_host_stage: ContextVar[str | None] = ContextVar("current_host_stage", default=None)


def on_device(array: object) -> bool:
    # No device array can exist before CuPy is imported, and importing it takes a second.
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, getattr(cupy, "ndarray", ()))


def namespace(array: object) -> Any:
    """`numpy` or `cupy`, whichever holds the array."""
    return sys.modules["cupy"] if on_device(array) else np


def ndimage_for(array: object) -> Any:
    """`scipy.ndimage` or its CuPy twin: filters, interpolation, labelling and the distance transform."""
    return importlib.import_module("cupyx.scipy.ndimage" if on_device(array) else "scipy.ndimage")


def fft_for(array: object) -> Any:
    """`scipy.fft` or its CuPy twin."""
    return importlib.import_module("cupyx.scipy.fft" if on_device(array) else "scipy.fft")


def upload(value: Value, xp: Any) -> Value:
    """The value with its numeric arrays in the namespace `xp`, through tuples, lists, dicts and dataclasses."""
    if xp is np:
        return value
    return _map_arrays(value, lambda leaf: xp.asarray(leaf) if _is_numeric_host_array(leaf) else leaf)


def upload_together(arrays: Sequence[Array], xp: Any) -> list[Array]:
    """Host arrays of one type in the namespace `xp`. An upload costs the same however small, so there is only one."""
    if xp is np or not arrays:
        return list(arrays)
    joined = xp.asarray(np.concatenate([array.ravel() for array in arrays]))
    ends = np.cumsum([array.size for array in arrays]).tolist()
    return [joined[end - array.size : end].reshape(array.shape) for array, end in zip(arrays, ends, strict=True)]


def download(value: Value) -> Value:
    """The value with its device arrays as NumPy arrays. Anything sized by the input belongs in a `host_stage`."""
    return _map_arrays(value, lambda leaf: leaf.get() if on_device(leaf) else leaf)


@contextlib.contextmanager
def host_stage(name: str) -> Iterator[None]:
    """Name a part of a job that runs on the host, and so may download per-point, per-voxel or per-face data."""
    token = current_host_stage.set(name)
    try:
        yield
    finally:
        current_host_stage.reset(token)


def _is_numeric_host_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"


def _map_arrays(value: Any, convert: Callable[[Any], Any]) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        movable = [field.name for field in dataclasses.fields(value) if not field.metadata.get("on_host")]
        moved = {name: _map_arrays(getattr(value, name), convert) for name in movable}
        changed = {name: item for name, item in moved.items() if item is not getattr(value, name)}
        return dataclasses.replace(value, **changed) if changed else value
    if isinstance(value, tuple | list):
        items = [_map_arrays(item, convert) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if isinstance(value, dict):
        return {key: _map_arrays(item, convert) for key, item in value.items()}
    return convert(value)
