"""The Python that repeats a form's run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from anatomykit.scene.nodes import Segment, is_a, name_of


def script_for(module: str, verb: str, arguments: Mapping[str, Any]) -> str:
    imports = {f"from {module} import {module}Logic"}
    lines = [f"    {name}={_expression(value, imports)}," for name, value in arguments.items()]
    call = [f"result = {module}Logic().{verb}(", *lines, ")", "print(result.figures, *result.warnings)"]
    return "\n".join(["import slicer", *sorted(imports, key=str.lower), "", *call, ""])


def _expression(value: Any, imports: set[str]) -> str:
    """Names go through `repr`, so whatever a user typed stays text."""
    if isinstance(value, list):
        return "[\n" + "".join(f"        {_expression(item, imports)},\n" for item in value) + "    ]"
    if isinstance(value, Path):
        imports.add("from pathlib import Path")
        return f"Path({str(value)!r})"
    if isinstance(value, Segment):
        imports.add("from anatomykit.scene.nodes import Segment")
        if isinstance(value.node, Path):
            return f"Segment({_expression(value.node, imports)}, {value.name!r})"
        segmentation = value.node.GetSegmentation()
        names = [segmentation.GetSegment(id_).GetName() for id_ in segmentation.GetSegmentIDs()]
        is_unique = [*names, *segmentation.GetSegmentIDs()].count(name_of(value)) == 1
        name = name_of(value) if is_unique else value.name
        return f"Segment({_expression(value.node, imports)}, {name!r})"
    if not is_a(value, "vtkMRMLNode"):
        return repr(value)
    if value.GetName() and value.GetScene().GetFirstNodeByName(value.GetName()) is value:
        return f"slicer.mrmlScene.GetFirstNodeByName({value.GetName()!r})"
    return f"slicer.mrmlScene.GetNodeByID({value.GetID()!r})"
