"""What crossed between host and device, and the rule on downloads."""

import time
import weakref
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pytest

from anatomykit.compute import arrays

_open = []
_NOTABLE_BYTES = 4096


@dataclass(frozen=True)
class Layout:
    """All that CuPy sees of an array when it chooses a kernel."""

    dtype: np.dtype
    shape: tuple
    strides: tuple


def leaves(value):
    if isinstance(value, tuple | list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from leaves(part)
    else:
        yield value


def layouts(value, array_type):
    if isinstance(value, array_type):
        return Layout(value.dtype, value.shape, value.strides)
    if isinstance(value, dict):
        return {key: layouts(item, array_type) for key, item in value.items()}
    return type(value)(layouts(item, array_type) for item in value) if isinstance(value, tuple | list) else value


@dataclass
class Device:
    """The counts of one `with` block. `kernels` and `fused` hold the C++ of our kernels and of each fused formula,
    and `accesses` how often each kernel used each array. Set `calls` to a dictionary to collect each distinct call.
    """

    xp: object
    host_stages: frozenset = frozenset()
    small: int = 0
    runs_threads: bool = False
    machine: object = None
    uploads: int = 0
    uploaded_bytes: int = 0
    downloads: int = 0
    downloaded_bytes: int = 0
    waits: int = 0
    operations: int = 0
    touched_bytes: int = 0
    live_bytes: int = 0
    peak_bytes: int = 0
    stage_seconds: Counter = field(default_factory=Counter)
    kernels: set = field(default_factory=set, repr=False)
    accesses: Counter = field(default_factory=Counter, repr=False)
    fused: set = field(default_factory=set, repr=False)
    calls: dict | None = field(default=None, repr=False)
    _noted: int = 0
    _held: set = field(default_factory=set, repr=False)

    def __enter__(self):
        _open.append(self)
        return self

    def __exit__(self, *_):
        _open.pop()

    def note_array(self, values):
        """Count the memory behind a device array until its last view is gone."""
        owner = values.base if isinstance(values.base, np.ndarray) else values
        if owner.nbytes >= _NOTABLE_BYTES and id(owner) not in self._held:
            self._held.add(id(owner))
            self.live_bytes += owner.nbytes
            self.peak_bytes = max(self.peak_bytes, self.live_bytes)
            weakref.finalize(owner, self._release, id(owner), owner.nbytes)

    def _release(self, identity, size):
        self._held.remove(identity)
        self.live_bytes -= size

    def note_call(self, routine, arguments, keywords=None, result=None):
        """`routine` is a name for `pkgutil.resolve_name`, or a kind and what is run. Returns the result."""
        arrays = [each._host for each in leaves((arguments, result)) if isinstance(each, self.xp.ndarray)]
        # A look-up reads no more of its table than it returns.
        if str(routine).endswith(("take", "getitem", "setitem")):
            arrays = arrays[1:] * 2
        if self.operations > self._noted:
            self.touched_bytes += sum(array.nbytes for array in arrays)
        self._noted = self.operations
        if self.calls is not None:
            call = routine, *layouts((arguments, keywords or {}, result), self.xp.ndarray)
            self.calls[repr(call)] = call
        return result

    def note_upload(self, values):
        self.uploads += 1
        self.uploaded_bytes += values.nbytes

    def note_download(self, values):
        stage = arrays.current_host_stage.get()
        if values.size > self.small and stage != "result" and stage not in self.host_stages:
            place = f"in the unlisted host stage {stage!r}" if stage else "outside any host stage"
            # Not an Exception, so that the fallback to the CPU cannot hide it.
            pytest.fail(f"an array of shape {values.shape} was downloaded {place}")
        self.downloads += 1
        self.downloaded_bytes += values.nbytes
        self.waits += 1


def current():
    if not _open:
        raise RuntimeError("a stand-in device array was used after its `with` block; download it inside")
    return _open[-1]


class StageRecorder:
    """Takes the place of `current_host_stage`, to see which stages are entered and how long they take."""

    def __init__(self, variable):
        self._variable, self.get = variable, variable.get

    def set(self, name):
        return self._variable.set(name), name, time.perf_counter()

    def reset(self, entry):
        token, name, started = entry
        self._variable.reset(token)
        current().stage_seconds[name] += (time.perf_counter() - started) * (self.get() is None)
