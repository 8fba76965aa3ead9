"""`anatomykit prior train` and `anatomykit prior segment`."""

from argparse import Namespace
from typing import TYPE_CHECKING

from anatomykit.files.formats import ARCHIVE_OUTPUTS, IMAGE_OUTPUTS
from anatomykit.report import Report
from anatomykit.shape_prior.settings import SegmentSettings, TrainSettings
from anatomykit_cli.command import Command, Input, Output

if TYPE_CHECKING:
    from anatomykit.scene.workspace import Workspace


def _train(arguments: Namespace, settings: dict[str, object], workspace: "Workspace") -> Report:
    from KPCASegmentation import KPCASegmentationLogic

    labels = [workspace.load_volume(path, labels=True) for path in arguments.labels]
    images = [workspace.load_volume(path) for path in arguments.images or ()]
    outputs = workspace.logic(KPCASegmentationLogic).train(labels, images, **settings)
    workspace.save_archive(outputs.prior, arguments.output)
    return outputs


def _segment(arguments: Namespace, settings: dict[str, object], workspace: "Workspace") -> Report:
    from KPCASegmentation import KPCASegmentationLogic

    prior, image = workspace.load_archive(arguments.prior), workspace.load_volume(arguments.image)
    init = workspace.load_volume(arguments.init, labels=True) if arguments.init else None
    outputs = workspace.logic(KPCASegmentationLogic).segment(prior, image, init, **settings)
    workspace.save_volume(outputs.segmentation, arguments.output, like=image)
    return outputs


COMMANDS = [
    Command(
        ("prior", "train"),
        "Learn an organ's shape from label maps.",
        (
            Input("labels", "LABELMAP", "Label maps of the organ, all 2D or all 3D.", many=True),
            Input("--images", "IMAGE", "The scans that were labelled, in the same order.", many=True),
            Output("--output", "PRIOR.npz", "The prior.", ARCHIVE_OUTPUTS),
        ),
        TrainSettings,
        _train,
    ),
    Command(
        ("prior", "segment"),
        "Segment the organ in an image.",
        (
            Input("prior", "PRIOR.npz", "A prior from `prior train`."),
            Input("image", "IMAGE", "The scan to segment."),
            Input("--init", "LABELMAP", "A rough label of the organ to start from, in place of the mean shape."),
            Output("--output", "LABEL.nrrd", "The label map, on the image's grid.", IMAGE_OUTPUTS),
        ),
        SegmentSettings,
        _segment,
    ),
]
