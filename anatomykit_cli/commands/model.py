"""`anatomykit model`: build a shape model, and fit it."""

from argparse import Namespace
from typing import TYPE_CHECKING

from anatomykit.files.formats import ARCHIVE_OUTPUTS, MESH_OUTPUTS
from anatomykit.report import Report
from anatomykit.shape_model.settings import BuildSettings, FitSettings
from anatomykit_cli.command import Command, Input, Output, Text

if TYPE_CHECKING:
    from anatomykit.scene.workspace import Workspace

_SEGMENT = Text("--segment", "NAME", "The segment to take from a segmentation file.")


def _build(arguments: Namespace, settings: dict[str, object], workspace: "Workspace") -> Report:
    from ShapeModelFitting import ShapeModelFittingLogic

    meshes = [workspace.load_shape(path, segment=arguments.segment) for path in arguments.meshes]
    outputs = workspace.logic(ShapeModelFittingLogic).build(meshes, **settings)
    workspace.save_archive(outputs.model, arguments.output)
    return outputs


def _fit(arguments: Namespace, settings: dict[str, object], workspace: "Workspace") -> Report:
    from ShapeModelFitting import ShapeModelFittingLogic

    model = workspace.load_archive(arguments.model)
    points = workspace.load_shape(arguments.points, segment=arguments.segment)
    outputs = workspace.logic(ShapeModelFittingLogic).fit(model, points, **settings)
    workspace.save_model(outputs.surface, arguments.output, like=points)
    return outputs


COMMANDS = [
    Command(
        ("model", "build"),
        "Build a shape model from meshes of one bone, in any pose.",
        (
            Input("meshes", "MESH", "A surface or a label map of each subject.", many=True),
            Output("--output", "MODEL.npz", "The shape model.", ARCHIVE_OUTPUTS),
            _SEGMENT,
        ),
        BuildSettings,
        _build,
    ),
    Command(
        ("model", "fit"),
        "Reconstruct a whole shape from points on it.",
        (
            Input("model", "MODEL.npz", "A model from `anatomykit model build`."),
            Input("points", "POINTS", "Markups, a point table, a cloud, a mesh or a label map."),
            Output("--output", "FITTED.ply", "The fitted surface, on top of the points.", MESH_OUTPUTS),
            _SEGMENT,
        ),
        FitSettings,
        _fit,
    ),
]
