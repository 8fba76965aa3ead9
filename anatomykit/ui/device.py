"""The line that names the device, and the button that installs CuPy."""

import importlib.util
from collections.abc import Callable
from typing import Any

from anatomykit.compute.devices import gpu_fault
from anatomykit.compute.driver import cupy_requirement
from anatomykit.ui import packages, widgets


class DeviceRow:
    def __init__(self, attempt: Callable[[Callable[[], Any]], Any]) -> None:
        self._requirement = cupy_requirement()
        self._label = widgets.label()
        self._button = widgets.button(
            "Install GPU support",
            "Install CuPy and the CUDA libraries for this machine.",
            lambda: attempt(self._install),
        )
        self._label.objectName, self._button.objectName = "device", "installGpu"
        self.widget = widgets.row(self._label, self._button)
        self._refresh()

    def _refresh(self) -> None:
        if self._requirement is None:
            self._label.text = "Device: CPU (no NVIDIA GPU was found)"
        elif fault := gpu_fault():
            self._label.text = f"Device: CPU ({fault})"
        else:
            self._label.text = "Device: NVIDIA GPU for large jobs, CPU for small ones"
        # A second CuPy beside one for another CUDA would break both.
        self._button.visible = self._requirement is not None and importlib.util.find_spec("cupy") is None

    def _install(self) -> None:
        packages.install([str(self._requirement)], "The GPU needs about 2 GB of packages:")
        gpu_fault.cache_clear()
        self._refresh()
