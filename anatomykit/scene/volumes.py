"""Volume and label map nodes."""

import numpy as np
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.geometry.masks import bounding_box
from anatomykit.scene.nodes import Node, Scene, Segment, Source, add_node, file_of, is_a, name_of, node_of, wrong_kind
from anatomykit.scene.segments import local_segment
from anatomykit.scene.transforms import from_vtk_matrix, to_vtk_matrix
from anatomykit.scene.voxels import REVERSED_AXES, from_image_data, in_world, labels_on_own_grid, to_image_data

_LABELS_LISTED = 8


def holds_labels(source: Source) -> bool:
    return is_a(source, "vtkMRMLLabelMapVolumeNode", "vtkMRMLSegmentationNode")


def read_image(source: Source) -> Image:
    """A volume, label map or segment as a 3D image in the world."""
    image = view_image(source)
    is_shared = is_a(source, "vtkMRMLVolumeNode") and np.may_share_memory(image.voxels, local_image(source).voxels)
    return image.with_voxels(image.voxels.copy()) if is_shared else image


def view_image(source: Source) -> Image:
    """As `read_image`, but the voxels may be a volume's own, so they are only to be read."""
    if file_of(source):
        return _from_file(source, labels=None)
    return in_world(local_image(source), node_of(source), labels=holds_labels(source))


def read_mask(source: Source, label: int | None = None) -> Image:
    """A segment, or one label of a label map, as a boolean image. `label` can be left out if the map has only one."""
    label = None if isinstance(source, Segment) or is_a(source, "vtkMRMLSegmentationNode") else label
    if file_of(source):
        return _one_label(_from_file(source, labels=True), label)
    return in_world(_one_label(local_image(source), label), node_of(source), labels=True)


def local_image(source: Source) -> Image:
    """The source's voxels, not copied, in its own coordinates."""
    if is_a(source, "vtkMRMLSegmentationNode"):
        return local_segment(source)
    if not is_a(source, "vtkMRMLVolumeNode"):
        raise wrong_kind(source, "a volume")
    node, ijk_to_ras = node_of(source), vtkMatrix4x4()
    data = node.GetImageData()
    if data is None or data.GetPointData().GetScalars() is None or data.GetNumberOfPoints() == 0:
        raise InputError("the volume holds no voxels", name_of(source))
    node.GetIJKToRASMatrix(ijk_to_ras)
    return from_image_data(data, from_vtk_matrix(ijk_to_ras), name_of(source))


def labels_on_grid_of(labels: Image, volume: Node) -> Image:
    """World labels on the volume's own grid, for an output that goes under the volume's parent transform."""
    return labels_on_own_grid(labels, local_image(volume), volume)


def add_volume(scene: Scene, image: Image, name: str, *, labels: bool = False, shown: bool = True) -> Node:
    """A volume that is not `shown` has no display, and takes over the image's voxels in place of a copy."""
    node = add_node(scene, "vtkMRMLLabelMapVolumeNode" if labels else "vtkMRMLScalarVolumeNode", name)
    node.SetIJKToRASMatrix(to_vtk_matrix(image.affine[:, REVERSED_AXES]))
    node.SetAndObserveImageData(to_image_data(image.voxels, copy=shown))
    if shown:  # Choosing the grey window takes as long as reading the file.
        node.CreateDefaultDisplayNodes()
    return node


def _from_file(source: Source, labels: bool | None) -> Image:
    from anatomykit.files import images

    holder = node_of(source)
    file = holder if isinstance(holder, images.ImageFile) else images.ImageFile(holder)
    segment = source.name if isinstance(source, Segment) else file.segment
    return images.read_image(**file._replace(segment=segment, labels=labels or file.labels)._asdict())[0]


def _one_label(image: Image, label: int | None) -> Image:
    box = ... if label == 0 else tuple(map(slice, *bounding_box(image.voxels)))
    # Most of a label map is empty, and pages of zeros take no time or memory until they are written.
    mask, values = np.zeros(image.voxels.shape, bool), image.voxels[box]
    mask[box] = values != 0 if label is None else values == label
    if not mask[box].any():
        raise InputError("it is empty" if label is None else f"it has no voxel of label {label}", image.name)
    if label is None and len(present := np.unique(values[mask[box]])) > 1:
        listed = ", ".join(f"{value:g}" for value in present[:_LABELS_LISTED])
        more = ", ..." if len(present) > _LABELS_LISTED else ""
        raise InputError(f"it has {len(present)} labels ({listed}{more}); choose one (--label)", image.name)
    return image.with_voxels(mask)
