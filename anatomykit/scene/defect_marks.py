"""Reading where the user says that a bone is defective, or intact."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from anatomykit.errors import InputError
from anatomykit.files.formats import suffix_of
from anatomykit.geometry.masks import bounding_box, crop_image
from anatomykit.scene.alignments import read_region
from anatomykit.scene.markups import local_markups
from anatomykit.scene.models import read_polymesh
from anatomykit.scene.nodes import Source, is_a, name_of, node_of
from anatomykit.scene.volumes import holds_labels

if TYPE_CHECKING:
    from anatomykit.shape_model.defects.marks import Mark


def read_mark(source: Source) -> "Mark | None":
    """Of an ROI, a segment, a label map, or any points. None for no node, or a list with no point placed yet."""
    if source is None:
        return None
    from scipy import ndimage

    from anatomykit.shape_model.defects.marks import Mark

    if is_a(source, "vtkMRMLMarkupsROINode") or holds_labels(source):
        mask = read_region(source)
        starts, stops = bounding_box(mask.voxels)
        mask = crop_image(mask, np.maximum(starts - 1, 0), stops + 1)
        # A painted hollow only borders on the bone.
        return Mark(name_of(source), mask=mask.with_voxels(ndimage.maximum_filter(mask.voxels.view(np.uint8), 3)))
    if is_a(source, "vtkMRMLMarkupsNode") and len(local_markups(node_of(source)).points) == 0:
        return None
    points = read_polymesh(source).points
    if not np.isfinite(points).all():
        raise InputError("some of its coordinates are NaN or infinite", name_of(source))
    return Mark(name_of(source), points)


def holds_roi(path: Path) -> bool:
    """Whether a file is Slicer's markups, of an ROI and not of points."""
    from anatomykit.files.inputs import reading

    if suffix_of(path) != ".mrk.json":
        return False
    with reading(path, (".mrk.json",)):
        return re.search(rb'"type"\s*:\s*"ROI"', path.read_bytes()) is not None
