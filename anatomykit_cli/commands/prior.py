"""`anatomykit prior train` and `anatomykit prior segment`."""

from argparse import Namespace
from typing import TYPE_CHECKING

from anatomykit.files.formats import ARCHIVE_OUTPUTS, IMAGE_OUTPUTS
from anatomykit.report import Report
from anatomykit.shape_prior.settings import SegmentSettings, TrainSettings
from anatomykit_cli.command import Command, Input, Output, Text

if TYPE_CHECKING:
    from anatomykit.scene.workspace import Workspace


def _train(arguments: Namespace, settings: dict[str, object], workspace: "Workspace") -> Report:
    from anatomykit.scene.nodes import Segment
    from KPCASegmentation import KPCASegmentationLogic

    # A file that is kept out of the scene is read in its turn, and only what training needs of it stays in memory.
    # The first label always enters it, since the prior is put in its labels' scene.
    count, images = len(arguments.labels) if arguments.scene else 1, arguments.images or ()
    labels = [workspace.load_volume(path, labels=True, segment=arguments.segment) for path in arguments.labels[:count]]
    labels += [Segment(path, arguments.segment) if arguments.segment else path for path in arguments.labels[count:]]
    if arguments.scene or arguments.series:
        images = [workspace.load_volume(path, series=arguments.series) for path in images]
    outputs = workspace.logic(KPCASegmentationLogic).train(labels, images, **settings)
    workspace.save_archive(outputs.prior, arguments.output)
    return outputs


def _segment(arguments: Namespace, settings: dict[str, object], workspace: "Workspace") -> Report:
    from KPCASegmentation import KPCASegmentationLogic

    prior, logic = workspace.load_archive(arguments.prior), workspace.logic(KPCASegmentationLogic)
    logic.makesSurface = arguments.scene is not None
    image = workspace.load_volume(arguments.image, series=arguments.series)
    workspace.check_volume_output(arguments.output, like=image)
    init = workspace.load_shape(arguments.init, segment=arguments.segment) if arguments.init else None
    if arguments.resume:
        edited = workspace.load_volume(arguments.resume, labels=True, segment=arguments.segment)
        outputs = logic.resume(prior, image, edited, init, **settings)
    else:
        outputs = logic.segment(prior, image, init, **settings)
    workspace.save_volume(outputs.segmentation, arguments.output, like=image)
    return outputs


_SEGMENT = Text("--segment", "NAME", "Which segment to take from each .seg.nrrd that has several.")
_SERIES = Text("--series", "SERIES", "Which series to read from a DICOM folder that has several.")

COMMANDS = [
    Command(
        ("prior", "train"),
        "Learn an organ's shape from label maps, and its look from their images.",
        (
            Input("labels", "LABELMAP", "Label maps of the organ, all 2D or all 3D.", many=True),
            Input("--images", "IMAGE", "The scans that were labelled, in the same order.", many=True),
            _SEGMENT,
            _SERIES,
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
            Input("--init", "LABELMAP", "A guide: a dot in the organ, a rough label of it, or a file of points in it."),
            Input("--resume", "LABELMAP", "A corrected result of this command, to resume from."),
            _SEGMENT,
            _SERIES,
            Output("--output", "LABEL.nrrd", "The label map, on the image's grid.", IMAGE_OUTPUTS),
        ),
        SegmentSettings,
        _segment,
    ),
]
