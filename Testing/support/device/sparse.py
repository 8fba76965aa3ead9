"""The stand-in's sparse matrices."""

import functools
import inspect
import operator

import numpy as np
from scipy import sparse

from support.device.array import DeviceArray, host_index, operand, to_device
from support.device.calls import to_host
from support.device.ledger import current


class DeviceMatrix:
    """A SciPy matrix that offers only what the same class of `cupyx.scipy.sparse` has."""

    is_device_matrix = True
    __array_ufunc__ = None

    def __init__(self, matrix, real_module):
        if matrix.dtype.name not in ("bool", "float32", "float64", "complex64", "complex128"):
            raise TypeError(f"a sparse matrix on the device cannot hold {matrix.dtype}")
        self._host, self._real_module = matrix, real_module

    def get(self):
        current().note_download(self._host.data)
        return self._host.copy()

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("data", "indices", "indptr", "row", "col"):
            return to_device(getattr(self._host, name))
        real = getattr(getattr(self._real_module, type(self._host).__name__), name)
        found = getattr(self._host, name)
        if callable(found):
            return strict_sparse(found, self._real_module, functools.partial(real, self))
        return _wrapped(found, self._real_module)

    def __getitem__(self, index):
        current().operations += 1
        return _wrapped(self._host[host_index(index)], self._real_module)


def strict_sparse(twin, real_module, real):
    def call(*arguments, **keywords):
        inspect.signature(real).bind(*arguments, **keywords)
        _refuse_host_arrays((*arguments, *keywords.values()))
        current().operations += 1
        return _wrapped(twin(*to_host(arguments), **{k: to_host(v) for k, v in keywords.items()}), real_module)

    return call


def _refuse_host_arrays(value):
    if isinstance(value, np.ndarray) or sparse.issparse(value):
        raise TypeError("a sparse matrix on the device takes no host array")
    if isinstance(value, tuple | list):
        for part in value:
            _refuse_host_arrays(part)


def _wrapped(result, real_module):
    return DeviceMatrix(result, real_module) if sparse.issparse(result) else to_device(result)


def _operator(name, reflected):
    function = getattr(operator, name)

    def apply(self, *others):
        sides = [
            self,
            *(side if isinstance(side, DeviceMatrix | DeviceArray) else operand(side, name) for side in others),
        ]
        return strict_sparse(function, self._real_module, function)(*(sides[::-1] if reflected else sides))

    return apply


for _name in ("add", "sub", "mul", "truediv", "matmul", "neg"):
    setattr(DeviceMatrix, f"__{_name}__", _operator(_name, reflected=False))
for _name in ("add", "sub", "mul", "matmul"):
    setattr(DeviceMatrix, f"__r{_name}__", _operator(_name, reflected=True))
