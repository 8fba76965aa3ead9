"""The stand-in's modules, which offer a name only if the installed CuPy has it."""

import functools
import importlib
import importlib.machinery
import inspect
import types

import numpy as np
import pytest

from support.device import kernels
from support.device.array import DeviceArray, to_device
from support.device.calls import StrictUfunc, strict_function, strict_upload
from support.device.fusion import strict_fuse
from support.device.sparse import strict_sparse

_TWIN_OF = {
    "cupy": "numpy",
    "cupy.linalg": "numpy.linalg",
    "cupy.fft": "numpy.fft",
    "cupy.lib": "numpy.lib",
    "cupy.lib.stride_tricks": "numpy.lib.stride_tricks",
    "cupyx.scipy.ndimage": "scipy.ndimage",
    "cupyx.scipy.fft": "scipy.fft",
    "cupyx.scipy.sparse": "scipy.sparse",
    "cupyx.scipy.special": "scipy.special",
}
_ACCELERATOR_CALLS = ("get_reduction_accelerators", "set_reduction_accelerators")


@functools.cache
def standin_modules():
    """The modules by name. Skips the test where CuPy is not installed."""
    real = pytest.importorskip("cupy", reason="the stand-in device reads CuPy's signatures, and CuPy is not installed")
    modules = {name: _module(name) for name in (*_TWIN_OF, "cupyx", "cupyx.scipy")}
    for name, twin in _TWIN_OF.items():
        lookup = functools.partial(
            _offered, modules[name], importlib.import_module(name), importlib.import_module(twin)
        )
        modules[name].__getattr__ = lookup
    for name, module in modules.items():
        if "." in name:
            parent, _, child = name.rpartition(".")
            setattr(modules[parent], child, module)
    vars(modules["cupy"]).update(
        {name: strict_upload(name, getattr(real, name)) for name in ("array", "asarray", "asanyarray")},
        ndarray=DeviceArray,
        RawKernel=kernels.RawKernel,
        asnumpy=lambda values: values.get() if isinstance(values, DeviceArray) else np.asarray(values),
        matmul=StrictUfunc(np.matmul),
        fuse=strict_fuse(real),
        _core=types.SimpleNamespace(**{name: getattr(real._core, name) for name in _ACCELERATOR_CALLS}),
    )
    for name, method in vars(np.ndarray).items():
        is_new = not name.startswith("_") and not hasattr(DeviceArray, name)
        if is_new and callable(method) and hasattr(real.ndarray, name) and name not in ("dump", "dumps", "tofile"):
            setattr(DeviceArray, name, strict_function("ndarray", name, getattr(real.ndarray, name), method))
    return modules


def _module(name):
    module = types.ModuleType(name)
    module.__spec__, module.__path__ = importlib.machinery.ModuleSpec(name, None, is_package=True), []
    return module


def _offered(module, real_module, twin_module, name):
    if name == "random" and twin_module is np:
        raise AttributeError("cupy.random is refused: draw on the host, so that both devices get the same numbers")
    if name.startswith("_") or name not in vars(real_module):
        raise AttributeError(f"{module.__name__} has no {name}")
    real, twin = getattr(real_module, name), getattr(twin_module, name)
    if real is twin or name == "LinAlgError":
        offered = twin
    elif module.__name__.endswith("sparse"):
        offered = strict_sparse(twin, real_module, real)
    elif type(real).__name__ == "ufunc":
        offered = StrictUfunc(twin)
    elif name in ("mgrid", "ogrid"):
        offered = _Grid(twin)
    elif inspect.isroutine(real):
        offered = strict_function(module.__name__, name, real, twin)
    else:
        raise AttributeError(f"the stand-in device does not offer {module.__name__}.{name}")
    setattr(module, name, offered)
    return offered


class _Grid:
    def __init__(self, twin):
        self._twin = twin

    def __getitem__(self, ranges):
        return to_device(self._twin[ranges])
