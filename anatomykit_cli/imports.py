"""Importing no more than a command needs, in a process that is the command's own. It is most of a small job's time."""

import gc
import importlib
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

#: The libraries of slicer-core that hold the nodes and logics of `scene/startup.py`. Each of its 45 takes 7 ms to link.
_SLICER_LIBRARIES = (
    "MRMLCore",
    "MRMLLogic",
    "vtkAddonPython",
    "vtkSegmentationCore",
    "vtkSlicerBaseLogic",
    *(f"vtkSlicer{module}ModuleMRML" for module in ("Colors", "Markups")),
    *(
        f"vtkSlicer{module}ModuleLogic"
        for module in ("Volumes", "Models", "Markups", "Transforms", "Tables", "Plots", "Segmentations", "Colors")
    ),
)


def import_for_a_job() -> None:
    """NumPy and Slicer. What they make lives as long as the process, so the garbage collector need not search it."""
    gc.disable()
    if sys.platform != "win32":
        sys.setdlopenflags(os.RTLD_LAZY)
    _import_numpy()
    _import_slicer()
    gc.freeze()
    gc.enable()


def _import_numpy() -> None:
    """SciPy takes every name from NumPy, which would load its Fortran wrapper and its test tools."""
    numpy = importlib.import_module("numpy")
    for name in "f2py", "testing":
        module, loader = _unexecuted(f"numpy.{name}")
        importlib.util.LazyLoader(loader).exec_module(module)
        setattr(numpy, name, module)


def _import_slicer() -> None:
    """Any other class, such as one that draws, brings in the whole package when it is first asked for."""
    packages = [_unexecuted(name) for name in ("slicer_core", "slicer")]
    names = vars(packages[-1][0])

    def import_the_rest(name: str) -> Any:
        if not name.startswith("vtk"):
            raise AttributeError(f"module 'slicer' has no attribute {name!r}")
        del names["__getattr__"]
        for package, loader in packages:
            loader.exec_module(package)
        return getattr(sys.modules["slicer"], name)

    for library in _SLICER_LIBRARIES:
        classes = vars(importlib.import_module(f"slicer_core.{library}"))
        names |= {name: value for name, value in classes.items() if not name.startswith("_")}
    importlib.import_module("slicer.util")
    names["__getattr__"] = import_the_rest


def _unexecuted(name: str) -> tuple[ModuleType, Any]:
    """A module that counts as imported though its code has not run, and its loader."""
    spec = importlib.util.find_spec(name)
    if spec is None:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    sys.modules[name] = importlib.util.module_from_spec(spec)
    return sys.modules[name], spec.loader
