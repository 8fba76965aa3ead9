"""What the application does for its scene at start-up, done for a scene on slicer-core."""

import atexit
import contextlib
import functools
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

import slicer

_MODULE_LOGICS = {
    "Volumes": "vtkSlicerVolumesLogic",
    "Models": "vtkSlicerModelsLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Transforms": "vtkSlicerTransformLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Plots": "vtkSlicerPlotsLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
}
_SLICE_VIEWS = ("Red", "Yellow", "Green")

#: Each started scene's logics, the application logic first. Nothing else keeps them alive.
_logics: dict[Any, list[Any]] = {}


def start(scene: Any) -> Any:
    """The scene's application logic, made on the first call."""
    if scene not in _logics:
        application = slicer.vtkSlicerApplicationLogic()
        application.SetMRMLScene(scene)
        application.GetColorLogic().SetMRMLScene(scene)
        scene.RegisterNodeClass(slicer.vtkMRMLColorLegendDisplayNode())
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
        _logics[scene] = [application, *(_module_logic(application, *module) for module in _MODULE_LOGICS.items())]
        for view in _SLICE_VIEWS:  # So that a saved scene remembers which volumes the slice views show.
            layers = slicer.vtkMRMLSliceCompositeNode()
            layers.SetLayoutName(view)
            scene.AddNode(layers)
        if scene.GetDataIOManager() is None:  # A .mrb is packed and unpacked in its cache.
            manager = slicer.vtkDataIOManager()
            manager.SetCacheManager(slicer.vtkCacheManager())
            manager.GetCacheManager().SetRemoteCacheDirectory(_cache_folder())
            scene.SetCacheManager(manager.GetCacheManager())
            scene.SetDataIOManager(manager)
    return _logics[scene][0]


@contextlib.contextmanager
def private_scene() -> Iterator[Any]:
    """A scene that leaves `slicer.mrmlScene` alone, and whose memory is given back afterwards."""
    scene = slicer.vtkMRMLScene()
    start(scene)
    try:
        yield scene
    finally:
        scene.Clear(True)
        del _logics[scene]


def _module_logic(application: Any, module: str, class_name: str) -> Any:
    logic = getattr(slicer, class_name)()
    logic.SetMRMLApplicationLogic(application)
    logic.SetMRMLScene(application.GetMRMLScene())
    application.SetModuleLogic(module, logic)
    return logic


@functools.cache
def _cache_folder() -> str:
    """A folder that only this user can read, since patient data passes through it."""
    folder = tempfile.mkdtemp(prefix="anatomykit-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
