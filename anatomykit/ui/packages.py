"""Installing what Slicer does not bundle: only on a click, with consent, and with Slicer's own packages held."""

import importlib
import importlib.metadata
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import slicer

from anatomykit.errors import Cancelled, InputError
from anatomykit.scene.nodes import users_turn

_HELD = ("numpy", "scipy", "vtk", "SimpleITK")


def install(requirements: Sequence[str], reason: str) -> None:
    listed = " and ".join(requirements)
    question = (
        f"{reason} {listed}. Download and install it into Slicer's Python now? "
        "Slicer's own NumPy, SciPy and VTK stay as they are."
    )
    # The application keeps running behind the question, and in 5.10 the user can work while pip does.
    with users_turn(slicer.mrmlScene):
        if not slicer.util.confirmOkCancelDisplay(question):
            raise Cancelled(f"Cancelled, because {listed} is not installed.")
        try:
            _run_pip(requirements)
        except subprocess.CalledProcessError as error:
            advice = "check the network connection and the application log"
            raise InputError(advice, f"{listed} could not be installed") from error
    importlib.invalidate_caches()


def _run_pip(requirements: Sequence[str]) -> None:
    held = [f"{name}=={item.version}" for name in _HELD for item in [*importlib.metadata.distributions(name=name)][:1]]
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder) / "constraints.txt"
        constraints.write_text("\n".join(held))
        slicer.util.pip_install([*requirements, "--constraint", str(constraints)])
