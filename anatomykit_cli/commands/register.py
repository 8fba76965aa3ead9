"""`anatomykit register`."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anatomykit.errors import InputError
from anatomykit.files.formats import IMAGE_OUTPUTS, POLYMESH_INPUTS, TRANSFORM_OUTPUTS, suffix_of
from anatomykit.registration.settings import RegistrationSettings
from anatomykit.report import Report
from anatomykit_cli.command import Command, Input, Output, Text

if TYPE_CHECKING:
    from anatomykit.scene.workspace import Workspace

_ROLES = ("fixed", "moving")


def _register(arguments: Namespace, settings: dict[str, object], workspace: "Workspace") -> Report:
    from KMeansRegistration import KMeansRegistrationLogic

    _check(arguments)
    logic = workspace.logic(KMeansRegistrationLogic)
    fixed, moving = _load(arguments, workspace)
    if arguments.resampled:
        workspace.check_volume_output(arguments.resampled, like=fixed)
    fixed_mask, moving_mask = (
        path and workspace.load_volume(path, labels=True) for path in (arguments.fixed_mask, arguments.moving_mask)
    )
    if arguments.initial:
        for node in filter(None, (moving, moving_mask)):
            workspace.place(node, arguments.initial)
    outputs = logic.register(fixed, moving, fixed_mask, moving_mask, **settings)
    if arguments.resampled:
        workspace.save_volume(logic.resample(moving, fixed), arguments.resampled, like=fixed)
    workspace.save_placement(moving, arguments.output, fixed)
    return outputs


def _check(arguments: Namespace) -> None:
    if arguments.labels not in (None, *_ROLES, "both"):
        raise InputError(f"--labels must be fixed, moving or both, not {arguments.labels!r}")
    for path in (arguments.fixed, arguments.moving):
        if arguments.resampled and _is_model(path):
            raise InputError("it is a model, and --resampled needs two images", path)


def _is_model(path: Path) -> bool:
    return suffix_of(path) in POLYMESH_INPUTS and not path.is_dir()


def _load(arguments: Namespace, workspace: "Workspace") -> list[Any]:
    from anatomykit.files.images import ImageFile

    files = {
        role: ImageFile(*(getattr(arguments, role + end) for end in ("", "_segment", "_series"))) for role in _ROLES
    }
    images = {role: file for role, file in files.items() if not _is_model(file.path)}
    labels = [
        arguments.labels in (role, "both") or file.segment is not None or suffix_of(file.path) == ".seg.nrrd"
        for role, file in images.items()
    ]
    volumes = dict(zip(images, workspace.load_volumes([*images.values()], labels), strict=True))
    return [volumes[role] if role in volumes else workspace.load_model(file.path) for role, file in files.items()]


COMMANDS = [
    Command(
        words=("register",),
        help="Align one image, label map or model with another by a rotation and a shift.",
        arguments=(
            Input("fixed", "FIXED", "What stays put: a 2D or 3D image, a DICOM folder, a mesh or points."),
            Input("moving", "MOVING", "What to lay on it."),
            Output(
                "--output", "TRANSFORM.tfm", "The transform, from fixed points to moving points in LPS, as in ITK.",
                TRANSFORM_OUTPUTS,
            ),
            Output("--resampled", "IMAGE", "Also write the moved image on the fixed one's grid.", IMAGE_OUTPUTS),
            Input("--initial", "TRANSFORM", "Place MOVING by this transform first. The output includes it."),
            Input("--fixed-mask", "LABELMAP", "Compare only the part of FIXED where this is not zero."),
            Input("--moving-mask", "LABELMAP", "The same for MOVING."),
            Text("--labels", "WHICH", "Which images are label maps: fixed, moving or both. A .seg.nrrd always is."),
            Text("--fixed-segment", "NAME", "Which segment to use, if FIXED is a .seg.nrrd."),
            Text("--moving-segment", "NAME", "The same for MOVING."),
            Text("--fixed-series", "SERIES", "Which series to read, if FIXED is a DICOM folder with several."),
            Text("--moving-series", "SERIES", "The same for MOVING."),
        ),
        settings=RegistrationSettings,
        run=_register,
    )
]  # fmt: skip
