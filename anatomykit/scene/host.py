"""The one seam between the Slicer application and slicer-core. After importing this, `slicer.mrmlScene` exists."""

from typing import TYPE_CHECKING, Any

import slicer

IN_APPLICATION = hasattr(slicer, "app")

if IN_APPLICATION and not TYPE_CHECKING:
    from slicer.ScriptedLoadableModule import (
        ScriptedLoadableModule,
        ScriptedLoadableModuleLogic,
        ScriptedLoadableModuleTest,
        ScriptedLoadableModuleWidget,
    )
else:
    from anatomykit.scene.standalone import (
        ScriptedLoadableModule,
        ScriptedLoadableModuleLogic,
        ScriptedLoadableModuleTest,
        ScriptedLoadableModuleWidget,
    )

    if not hasattr(slicer, "mrmlScene"):
        slicer.mrmlScene = slicer.vtkMRMLScene()

__all__ = [
    "ScriptedLoadableModule",
    "ScriptedLoadableModuleLogic",
    "ScriptedLoadableModuleTest",
    "ScriptedLoadableModuleWidget",
    "application_logic",
]


def application_logic(scene: Any) -> Any:
    """The scene's application logic. A bare scene is given one, with the colours and node classes that it brings."""
    if hasattr(slicer, "app") and scene is slicer.mrmlScene:
        return slicer.app.applicationLogic()
    from anatomykit.scene.startup import start

    return start(scene)


if not IN_APPLICATION:
    application_logic(slicer.mrmlScene)
