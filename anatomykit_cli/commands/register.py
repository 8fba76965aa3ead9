"""`anatomykit register`."""

import contextlib
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anatomykit.errors import InputError
from anatomykit.files.formats import (
    LABEL_OUTPUTS,
    POLYMESH_INPUTS,
    TRANSFORM_OUTPUTS,
    is_segmentation,
    suffix_of,
)
from anatomykit.registration.settings import RegistrationSettings
from anatomykit.report import Report
from anatomykit_cli.choices import choices, chosen, reference_of, reference_options
from anatomykit_cli.command import Command, Input, Output, Text
from anatomykit_cli.commands.apply import check_resampled_output

if TYPE_CHECKING:
    from anatomykit.files.images import ImageFile
    from anatomykit.scene.workspace import Workspace

_ROLES = ("fixed", "moving")


def _register(arguments: Namespace, settings: dict[str, object], workspace: "Workspace") -> Report:
    from anatomykit.files.transforms import hdf5

    _check(arguments)
    with hdf5.started_ahead() if suffix_of(arguments.output) == ".h5" else contextlib.nullcontext():
        return _align(arguments, settings, workspace)


def _align(arguments: Namespace, settings: dict[str, object], workspace: "Workspace") -> Report:
    from KMeansRegistration import KMeansRegistrationLogic

    logic = workspace.logic(KMeansRegistrationLogic)
    fixed, moving = _load(arguments, workspace)
    if arguments.resampled:
        check_resampled_output(arguments.resampled, moving, fixed, reference_of(arguments), workspace)
    if arguments.jacobian:
        workspace.check_volume_output(arguments.jacobian, fixed)
    fixed_mask, moving_mask = (_mask(arguments, workspace, role) for role in _ROLES)
    if arguments.initial:
        for node in filter(None, (moving, moving_mask)):
            workspace.place(node, arguments.initial)
    outputs = logic.register(fixed, moving, fixed_mask, moving_mask, **settings)
    if arguments.resampled:
        _save_resampled(arguments, workspace, logic.resample(moving, fixed), fixed)
    if arguments.jacobian:
        whole_motion = moving.GetParentTransformNode()
        workspace.save_volume(logic.mapJacobian(whole_motion, fixed), arguments.jacobian, fixed)
    workspace.save_placement(moving, arguments.output, fixed)
    return outputs


def _check(arguments: Namespace) -> None:
    if arguments.labels not in (None, *_ROLES, "both"):
        raise InputError(f"--labels must be fixed, moving or both, not {arguments.labels!r}")
    for path in (arguments.fixed, arguments.moving):
        if arguments.resampled and _is_model(path):
            raise InputError("it is a model, and --resampled needs two images", path)
    if arguments.jacobian and _is_model(arguments.fixed):
        raise InputError("it is a model, and --jacobian needs the fixed image's grid", arguments.fixed)
    if arguments.model == "deformable" and suffix_of(arguments.output) != ".h5":
        raise InputError("a deformable result needs an .h5 file", arguments.output)


def _is_model(path: Path) -> bool:
    return suffix_of(path) in POLYMESH_INPUTS and not path.is_dir()


def _file(arguments: Namespace, role: str) -> "ImageFile":
    from anatomykit.files.images import ImageFile

    return ImageFile(getattr(arguments, role), **chosen(arguments, role), reference=getattr(arguments, f"{role}_scan"))


def _mask(arguments: Namespace, workspace: "Workspace", role: str) -> Any:
    path, image = getattr(arguments, f"{role}_mask"), getattr(arguments, role)
    scan = getattr(arguments, f"{role}_scan") or (None if _is_model(image) else image)
    return path and workspace.load_volume(path, labels=True, **chosen(arguments, f"{role}-mask"), reference=scan)


def _save_resampled(arguments: Namespace, workspace: "Workspace", resampled: Any, fixed: Any) -> None:
    """A moved segmentation keeps its names and colours."""
    from anatomykit.scene.labels import named_layers

    _, names, colours = (
        named_layers(_file(arguments, "moving"))[0][0] if is_segmentation(arguments.moving) else [None] * 3
    )
    scan = reference_of(arguments)
    workspace.save_volume(
        resampled, arguments.resampled, fixed, reference=scan, segment_names=names, segment_colours=colours
    )


def _load(arguments: Namespace, workspace: "Workspace") -> list[Any]:
    files = {role: _file(arguments, role) for role in _ROLES}
    images = {role: file for role, file in files.items() if not _is_model(file.path)}
    labels = [
        arguments.labels in (role, "both") or file.segment is not None or is_segmentation(file.path)
        for role, file in images.items()
    ]
    volumes = dict(zip(images, workspace.load_volumes([*images.values()], labels), strict=True))
    return [volumes[role] if role in volumes else workspace.load_model(file.path) for role, file in files.items()]


def _choices_for(role: str) -> tuple[Text, ...]:
    scan = Text(
        f"--{role}-scan", "SCAN", f"The scan that {role.upper()} was drawn on, if it is an RTSTRUCT.", kind=Path
    )
    return *choices(role.upper(), role), scan, *choices(f"--{role}-mask", f"{role}-mask")


COMMANDS = [
    Command(
        words=("register",),
        help="Align one image, label map or model with another: rigidly, affinely or deformably.",
        arguments=(
            Input("fixed", "FIXED", "What stays put: a 2D or 3D image, a DICOM folder, a mesh or points."),
            Input("moving", "MOVING", "What to lay on it."),
            Output(
                "--output", "TRANSFORM.tfm",
                "The transform, from fixed points to moving points in LPS, as in ITK. A warp needs .h5.",
                TRANSFORM_OUTPUTS,
            ),
            Output("--resampled", "IMAGE", "Also write the moved image on the fixed one's grid.", LABEL_OUTPUTS),
            Output(
                "--jacobian", "IMAGE", "Also write the Jacobian determinant on the fixed image's grid.",
                (".nrrd", ".nii", ".nii.gz", ".mha"),
            ),
            Input("--initial", "TRANSFORM", "Place MOVING by this transform first. The output includes it."),
            Input("--fixed-mask", "LABELMAP", "Compare only the part of FIXED where this is not zero."),
            Input("--moving-mask", "LABELMAP", "The same for MOVING."),
            Text("--labels", "WHICH", "Which images are label maps: fixed, moving or both. A segmentation always is."),
            *(option for role in _ROLES for option in _choices_for(role)),
            *reference_options("The DICOM scan that a .dcm --resampled refers to, if it is not FIXED."),
        ),
        settings=RegistrationSettings,
        run=_register,
    )
]  # fmt: skip
