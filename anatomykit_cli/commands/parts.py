"""`anatomykit parts`: split a mesh into parts."""

from argparse import Namespace
from typing import TYPE_CHECKING

from anatomykit.files.formats import suffix_of
from anatomykit.parts.settings import SplitSettings
from anatomykit.report import Report
from anatomykit_cli.command import Command, Input, Output, Text

if TYPE_CHECKING:
    from anatomykit.scene.workspace import Workspace

_LABEL_LIST = ".seg"
#: The mesh formats that can hold a number for each face.
_LABELLED_MESHES = (".vtp", ".vtk", ".ply")


def _parts(arguments: Namespace, settings: dict[str, object], workspace: "Workspace") -> Report:
    from anatomykit.files.outputs import whole_file
    from MeshMeanShift import MeshMeanShiftLogic

    mesh = workspace.load_shape(arguments.mesh, segment=arguments.segment)
    seeds = workspace.load_model(arguments.seeds) if arguments.seeds else None
    outputs = workspace.logic(MeshMeanShiftLogic).split(mesh, seeds, **settings)
    if suffix_of(arguments.output) == _LABEL_LIST:
        with whole_file(arguments.output) as path:
            path.write_text("".join(f"{label}\n" for label in outputs.labels.tolist()))
    else:
        workspace.save_model(outputs.model, arguments.output, like=mesh)
    return outputs


COMMANDS = [
    Command(
        ("parts",),
        "Split a surface into its body and its branches.",
        (
            Input("mesh", "MESH", "A surface mesh or a label map."),
            Output(
                "--output",
                "LABELS.seg",
                "Each face's part, one to a line, or the mesh with a face array called part.",
                (_LABEL_LIST, *_LABELLED_MESHES),
            ),
            Input("--seeds", "POINTS", "Markups or a point table, with a point on each part wanted."),
            Text("--segment", "NAME", "The segment to take from a segmentation file."),
        ),
        SplitSettings,
        _parts,
    )
]
