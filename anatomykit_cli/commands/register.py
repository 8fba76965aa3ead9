"""`anatomykit register`."""

from argparse import Namespace
from typing import TYPE_CHECKING

from anatomykit.files.formats import TRANSFORM_OUTPUTS
from anatomykit.registration.settings import RegistrationSettings
from anatomykit.report import Report
from anatomykit_cli.command import Command, Input, Output, Text

if TYPE_CHECKING:
    from anatomykit.scene.workspace import Workspace


def _register(arguments: Namespace, settings: dict[str, object], workspace: "Workspace") -> Report:
    from anatomykit.files.transforms import write_transform
    from anatomykit.scene.transforms import read_transform
    from KMeansRegistration import KMeansRegistrationLogic

    fixed = workspace.load_volume(arguments.fixed, series=arguments.fixed_series)
    moving = workspace.load_volume(arguments.moving, series=arguments.moving_series)
    outputs = workspace.logic(KMeansRegistrationLogic).register(fixed, moving, **settings)
    dimension = max(workspace.dimension(fixed), workspace.dimension(moving))
    write_transform(arguments.output, read_transform(outputs.transform), dimension)
    return outputs


COMMANDS = [
    Command(
        words=("register",),
        help="Align one CT, MR or PET image with another by a rotation and a shift.",
        arguments=(
            Input("fixed", "FIXED", "The image that stays put: a 2D or 3D file, or a DICOM folder."),
            Input("moving", "MOVING", "The image to lay on it."),
            Output(
                "--output", "TRANSFORM.tfm", "The transform, from fixed points to moving points in LPS, as in ITK.",
                TRANSFORM_OUTPUTS,
            ),
            Text("--fixed-series", "SERIES", "Which series to read, if FIXED is a DICOM folder with several."),
            Text("--moving-series", "SERIES", "The same for MOVING."),
        ),
        settings=RegistrationSettings,
        run=_register,
    )
]  # fmt: skip
