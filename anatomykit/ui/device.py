"""The line that names the device, and the button that installs CuPy."""

import importlib.util
from collections.abc import Callable
from typing import Any

from anatomykit.compute.devices import gpu_fault
from anatomykit.compute.driver import cupy_requirement
from anatomykit.ui import packages, widgets
from anatomykit.ui.background import ends_soon, started


class DeviceRow:
    def __init__(self, attempt: Callable[[Callable[[], Any]], Any]) -> None:
        self._requirement: str | None = None
        self._label = widgets.label()
        self._button = widgets.button(
            "Install GPU support",
            "Install CuPy and the CUDA libraries for this machine.",
            lambda: attempt(self._install),
        )
        self._label.objectName, self._button.objectName = "device", "installGpu"
        self.widget = widgets.row(self._label, self._button)
        self._timer = widgets.timer(self._show_when_known)
        self._probe()

    def close(self) -> None:
        self._timer.stop()

    def _probe(self) -> None:
        """Waking the driver and trying CuPy take seconds, so a thread does it."""
        self._label.text, self._button.visible = "Device: looking for a GPU...", False
        self._found = started(_describe_device)
        self._show_when_known()

    def _show_when_known(self) -> None:
        if not ends_soon(self._found):
            self._timer.start()
            return
        device, self._requirement = self._found.result()
        self._label.text, self._button.visible = f"Device: {device}", self._requirement is not None

    def _install(self) -> None:
        packages.install([str(self._requirement)], "The GPU needs about 2 GB of packages:")
        gpu_fault.cache_clear()
        self._probe()


def _describe_device() -> tuple[str, str | None]:
    """The device in words, and the CuPy to offer, if any."""
    if (requirement := cupy_requirement()) is None:
        return "CPU (no NVIDIA GPU was found)", None
    if not (fault := gpu_fault()):
        return "NVIDIA GPU for large jobs, CPU for small ones", None
    # A second CuPy beside one for another CUDA would break both.
    return f"CPU ({fault})", None if importlib.util.find_spec("cupy") else requirement
