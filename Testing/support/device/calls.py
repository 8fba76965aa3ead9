"""NumPy and SciPy functions behind the signatures and the limits of their CuPy twins."""

import inspect
import re

import numpy as np
import pytest

from support.device import limits
from support.device.answers import as_cupy_computes, flushed
from support.device.array import DeviceArray, host_index, operand, to_device
from support.device.ledger import current, leaves


def strict_function(module, name, real, twin):
    """`twin`, for device arrays, taking only what `real` takes."""
    signature, twin = _signature(real), as_cupy_computes(name, twin)
    title = f"{module}.{name}"

    def call(*arguments, **keywords):
        try:
            given = signature.bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise TypeError(f"{title}: {error}") from None
        _check_placement(title, name, given)
        if reason := limits.refusal(module, name, given):
            raise TypeError(f"{title} {reason}")
        device = current()
        device.waits += name in limits.WAITING or (name == "where" and len(given) == 1)
        if name == "argsort" and len(arguments) < 3:
            keywords["kind"] = "stable"
        try:
            with np.errstate(all="ignore"):
                result = twin(*to_host(arguments), **{key: to_host(value) for key, value in keywords.items()})
        except np.linalg.LinAlgError as error:
            pytest.fail(f"{title}: {error}; CuPy would give NaN here, and no error to catch")
        device.operations += not _is_view(result, to_host(arguments[0]) if arguments else None)
        routine = f"cupy:{title}" if module == "ndarray" else f"{module}:{name}"
        return device.note_call(routine, arguments, keywords, to_device(result))

    return call


def strict_upload(name, real):
    """`array`, `asarray` or `asanyarray`: the only ways onto the device."""
    signature = _signature(real)

    def call(values, *arguments, **keywords):
        signature.bind(values, *arguments, **keywords)
        places = {isinstance(leaf, DeviceArray) for leaf in leaves(values)}
        if len(places) > 1:
            raise TypeError(f"cupy.{name} takes no list that mixes device arrays and host values")
        result = getattr(np, name)(to_host(values), *arguments, **keywords)
        if True not in places:
            result = result.copy(order="K")
            current().note_upload(result)
        return DeviceArray(result)

    return call


class StrictUfunc:
    def __init__(self, twin):
        self._twin, self.__name__ = twin, twin.__name__

    def __call__(self, *operands, **keywords):
        if unknown := keywords.keys() - {"out", "dtype", "casting"}:
            raise TypeError(f"cupy.{self.__name__} takes no {', '.join(unknown)}")
        given = dict(keywords)
        if keywords.get("out") is not None:
            keywords["out"] = operand(keywords["out"], self.__name__)
        result = self._run(as_cupy_computes(self.__name__, self._twin), *operands, **keywords)
        return current().note_call(f"cupy:{self.__name__}", operands, given, result)

    def outer(self, first, second):
        return self._run(self._twin.outer, first, second)

    def at(self, target, index, values):
        if target.dtype.name not in (usable := sorted(limits.AT_TYPES.get(self.__name__, ()))):
            raise TypeError(f"cupy.{self.__name__}.at works on {usable or 'nothing'}, not {target.dtype}")
        current().note_call(f"cupy:{self.__name__}.at", (target, index, values))
        index = host_index(index)
        self._run(lambda into, new: self._twin.at(into, index, np.asarray(new).astype(into.dtype)), target, values)

    def reduce(self, values, axis=0, keepdims=False):
        return self._run(self._method("reduce", "add", "multiply"), values, axis=axis, keepdims=keepdims)

    def accumulate(self, values, axis=0):
        return self._run(self._method("accumulate", "add", "multiply"), values, axis=axis)

    def reduceat(self, values, indices, axis=0):
        return self._run(self._method("reduceat", "add"), values, indices, axis=axis)

    def _method(self, method, *owners):
        if self.__name__ not in owners:
            raise TypeError(f"cupy.{self.__name__} has no {method}")
        return getattr(self._twin, method)

    def _run(self, function, *operands, **keywords):
        current().operations += 1
        with np.errstate(all="ignore"):
            values = [operand(value, f"cupy.{self.__name__}") for value in operands]
            return to_device(flushed(function(*values, **keywords)))


def to_host(value):
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(to_host(part) for part in value)
    return getattr(value, "_host", value)


def _is_view(result, source):
    return isinstance(result, np.ndarray) and isinstance(source, np.ndarray) and np.may_share_memory(result, source)


def _check_placement(title, name, given):
    for position, (parameter, value) in enumerate(given.items()):
        parts = list(leaves(value))
        if position == 0 and name not in limits.CREATORS:
            arrays = parts if name in limits.JOINERS else [value]
            if not all(isinstance(array, DeviceArray) for array in arrays):
                raise TypeError(f"{title} takes a device array for {parameter}, not a host {type(value).__name__}")
        elif parameter in limits.HOST_PARAMETERS and (name != "linspace" or parameter == "num"):
            if any(isinstance(leaf, DeviceArray) for leaf in parts):
                raise TypeError(f"{title} takes host numbers for {parameter}, not a device array")
        elif parameter not in ("structure", "footprint"):
            is_list = isinstance(value, list) or (isinstance(value, tuple) and parameter not in ("operands", "xi"))
            wants_array = parameter in limits.ARRAY_PARAMETERS and not (parameter == "bins" and name != "histogram")
            if (is_list and wants_array) or any(isinstance(leaf, np.ndarray) for leaf in parts):
                raise TypeError(f"{title} takes a device array for {parameter}, not a host {type(value).__name__}")


def _signature(real):
    try:
        return inspect.signature(real)
    except ValueError:
        # Cython functions give theirs in the docstring's first line, with C types.
        listed = re.search(r"\((.*)\)", real.__doc__.partition("\n")[0])[1]
        untyped = re.sub(r"\b\w+ (?=\w)", "", listed)
        return inspect.signature(eval(f"lambda {untyped}: None", {}))
