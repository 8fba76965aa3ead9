"""The nodes that a registration reads, and those that it makes."""

from collections.abc import Callable

import numpy as np
import slicer
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform

from anatomykit.errors import InputError
from anatomykit.files.polymeshes import drop_non_finite_faces
from anatomykit.geometry.cloud import PointCloud
from anatomykit.geometry.deformation import Deformation
from anatomykit.geometry.image import Image, axis_aligned
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.stages import Stage
from anatomykit.geometry.vectors import apply_affine
from anatomykit.scene.display import show_diverging, show_in_slices
from anatomykit.scene.examples import Shot
from anatomykit.scene.models import read_polymesh
from anatomykit.scene.nodes import (
    Node,
    Scene,
    Source,
    is_a,
    name_of,
    node_of,
    nodes_of_class,
    remove_nodes,
    scene_of,
    wrong_kind,
)
from anatomykit.scene.transforms import from_vtk_matrix, move_in_world, transformed
from anatomykit.scene.views import is_drawn_in_3d, world_bounds
from anatomykit.scene.volumes import add_volume, holds_labels, read_image, view_image
from anatomykit.scene.voxels import in_world, resampled_onto
from anatomykit.scene.warps import add_stages

#: Voxels along each side of an ROI, which are enough to follow a warp that it lies under.
_ROI_SIDE = 32
#: The most samples of a transform along each side of a Jacobian map.
_JACOBIAN_SIDE = 160
_BY_HAND = "AnatomyKit.ByHand"


def is_image(source: Source) -> bool:
    return is_a(source, "vtkMRMLVolumeNode", "vtkMRMLSegmentationNode")


def read_content(source: Source) -> Image | Mesh | PointCloud:
    if is_image(source):
        # A scan can fill much of the memory. Labels are copied, since they may be painted while the job runs.
        return read_image(source) if holds_labels(source) else view_image(source)
    if not is_a(source, "vtkMRMLModelNode", "vtkMRMLMarkupsNode"):
        raise wrong_kind(source, "a volume, a segment, a model or a point list")
    polymesh = drop_non_finite_faces(read_polymesh(source))
    return polymesh.triangles()[0] if polymesh.face_count else polymesh.cloud()


def read_region(source: Source) -> Image:
    """An ROI, a segment, or all that is not zero in a label map, as a boolean image in the world."""
    if is_a(source, "vtkMRMLMarkupsROINode"):
        node = node_of(source)
        if node.GetInsideOut():
            raise InputError("it is inside out; switch that off, or mask with a segment", name_of(source))
        sides = np.maximum(node.GetSize(), 1e-9) / _ROI_SIDE
        grid = from_vtk_matrix(node.GetObjectToNodeMatrix()) @ axis_aligned(sides, sides * (1 - _ROI_SIDE) / 2)
        image = in_world(Image(np.ones((_ROI_SIDE,) * 3, np.uint8), grid, name_of(source)), node, labels=True)
    elif is_image(source):
        image = read_image(source)
    else:
        raise wrong_kind(source, "an ROI, a segment or a label map")
    return image.with_voxels(image.voxels != 0)


def overlay_of(fixed: Source, moving: Source) -> Shot:
    """Volumes one over the other in the slice views, and surfaces drawn over them."""
    nodes = list(dict.fromkeys(map(node_of, (fixed, moving))))
    volumes = sorted((node for node in nodes if is_a(node, "vtkMRMLVolumeNode")), key=holds_labels)
    background, foreground, *_ = *volumes, None, None
    return Shot(nodes=tuple(filter(is_drawn_in_3d, nodes)), background=background, foreground=foreground)


def add_motion(moving: Source, stage: Stage, name: str) -> Node:
    """A transform node that carries `moving`. The `stage` runs the other way, from its new place to its present one."""
    transform, parent = add_stages(scene_of(moving), [stage], name), node_of(moving).GetParentTransformNode()
    move_in_world(node_of(moving), transform)
    while parent is not None:
        if parent.GetAttribute(_BY_HAND) and parent.GetDisplayNode():  # Its handles no longer move anything.
            parent.GetDisplayNode().SetEditorVisibility(False)
        parent = parent.GetParentTransformNode()
    return transform


def replace_motion(old: Node, new: Node, old_parent: Node | None) -> None:
    """Whatever else the user has put under the old transform moves to the new, which takes its name."""
    if old_parent is not None and old_parent.GetParentTransformNode() is old:
        remove_nodes([old_parent])  # The copy of the earlier transforms, which `new` has too.
    for node in nodes_of_class(scene_of(new), "vtkMRMLTransformableNode"):
        if node.GetParentTransformNode() is old:
            node.SetAndObserveTransformNodeID(new.GetID())
    new.SetName(old.GetName())
    remove_nodes([old])


def show_overlay(fixed: Source, moving: Source) -> None:
    shot = overlay_of(fixed, moving)
    if shot.background is not None:
        show_in_slices(shot.background, shot.foreground)


def add_handles(moving: Source) -> Node:
    """A transform that carries `moving`, with handles in the views that turn it about its middle."""
    bounds = world_bounds([node_of(moving)])
    transform = add_motion(moving, np.eye(4), f"{name_of(moving)} by hand")
    if bounds is not None:
        transform.SetCenterOfTransformation(*bounds.mean(axis=0))
    transform.SetAttribute(_BY_HAND, "true")
    transform.CreateDefaultDisplayNodes()
    transform.GetDisplayNode().SetEditorVisibility(True)
    return transform


def add_resampled(image: Image, moving: Source, name: str) -> Node:
    """A volume or label map that is displayed as `moving` is, if that is displayed."""
    is_shown = node_of(moving).GetDisplayNode() is not None
    node = add_volume(scene_of(moving), image, name, labels=holds_labels(moving), shown=is_shown)
    copy_display(moving, node)
    return node


def copy_display(source: Source, node: Node) -> None:
    display = node_of(source).GetDisplayNode()
    if display is not None and display.GetClassName() == node.GetDisplayNode().GetClassName():
        node.GetDisplayNode().CopyContent(display)
        node.GetDisplayNode().SetAndObserveColorNodeID(display.GetColorNodeID() or "")


def jacobian_on(grid: Image, transform: Node) -> Callable[[], Image]:
    """The work of finding, at each voxel, the moving volume that a unit of fixed volume stands for."""
    transform.GetTransformFromWorld(live := vtkGeneralTransform())
    slicer.vtkMRMLTransformNode.DeepCopyTransform(to_moving := vtkGeneralTransform(), live)

    def work() -> Image:
        shape = np.array(grid.voxels.shape)
        sides = np.minimum(shape, _JACOBIAN_SIDE)
        affine = grid.affine * [*np.where(sides > 1, (shape - 1) / np.maximum(sides - 1, 1), 1), 1]
        points = apply_affine(affine, np.indices(sides, float).reshape(3, -1).T)
        shifts = (transformed(to_moving, points) - points).T.astype(np.float32, order="C").reshape(3, *sides)
        return resampled_onto(Deformation(np.eye(4), shifts, affine).jacobian(), grid, labels=False)

    return work


def add_jacobian(scene: Scene, jacobian: Image, name: str) -> Node:
    """A volume that is blue below 1 and red above it."""
    node = add_volume(scene, jacobian, name)
    show_diverging(node, (0, 2))
    return node
