"""Segmentation nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import slicer
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkFiltersCore import vtkReverseSense

from anatomykit.compute.arrays import Array
from anatomykit.errors import InputError
from anatomykit.files.polymeshes.polydata import from_polydata
from anatomykit.geometry.image import Image
from anatomykit.geometry.masks import bounding_box
from anatomykit.geometry.plane import is_single_slice
from anatomykit.scene.display import category_colours
from anatomykit.scene.nodes import Node, Scene, Segment, Source, add_node, is_a, name_of, node_of
from anatomykit.scene.transforms import from_vtk_matrix, to_vtk_matrix
from anatomykit.scene.voxels import REVERSED_AXES, from_image_data, to_oriented_image

_LABELMAP = "Binary labelmap"
_SURFACE = "Closed surface"
_GEOMETRY = "Reference image geometry"


def segment_id(source: Source) -> str:
    node = node_of(source)
    segmentation = node.GetSegmentation()
    names = {id_: segmentation.GetSegment(id_).GetName() for id_ in segmentation.GetSegmentIDs()}
    matches = list(names)
    if isinstance(source, Segment):
        matches = [source.name] if source.name in names else [id_ for id_ in names if names[id_] == source.name]
    if len(matches) != 1:
        fault = (
            f"{len(matches)} segments called {source.name}" if isinstance(source, Segment) else f"{len(names)} segments"
        )
        choice = f"; choose one of {', '.join(names.values())}" if names else ""
        raise InputError(f"it has {fault}{choice}", name_of(node))
    return matches[0]


def scan_of(source: Source) -> Node:
    """The volume that a segmentation was drawn on, or None."""
    if not is_a(source, "vtkMRMLSegmentationNode"):
        return None
    return node_of(source).GetNodeReference(node_of(source).GetReferenceImageGeometryReferenceRole())


def is_empty(source: Source) -> bool:
    labelmap = _converted(source, _LABELMAP)[1].GetRepresentation(_LABELMAP)
    return labelmap is None or bool(labelmap.IsEmpty())


def local_segment(source: Source) -> Image:
    """The segment as uint8 0 and 1, in the node's own coordinates, on the whole reference grid where there is one."""
    segmentation, segment = _converted(source, _LABELMAP)
    labelmap = segment.GetRepresentation(_LABELMAP)
    if labelmap is None or labelmap.IsEmpty():
        raise InputError("the segment is empty", name_of(source))
    matrix = vtkMatrix4x4()
    labelmap.GetImageToWorldMatrix(matrix)
    part = from_image_data(labelmap, from_vtk_matrix(matrix), name_of(source))
    # A segment is stored cropped to its content.
    reference, resampler = slicer.vtkOrientedImageData(), slicer.vtkOrientedImageDataResample
    geometry = segmentation.GetConversionParameter(_GEOMETRY)
    has_reference = geometry and slicer.vtkSegmentationConverter.DeserializeImageGeometry(geometry, reference, False)
    whole = reference if has_reference and resampler.DoGeometriesMatch(labelmap, reference) else labelmap
    extents = np.reshape([labelmap.GetExtent(), (labelmap if whole.IsEmpty() else whole).GetExtent()], (2, 3, 2))[
        :, ::-1
    ]
    first, last = extents[..., 0].min(axis=0), extents[..., 1].max(axis=0)
    voxels, start, affine = np.zeros(last + 1 - first, np.uint8), extents[0, :, 0] - first, part.affine.copy()
    voxels[*map(slice, start, start + part.voxels.shape)] = part.voxels == segment.GetLabelValue()
    affine[:3, 3] = part.to_world(-start)
    return Image(voxels, affine, part.name)


def local_segment_surface(source: Source) -> vtkPolyData:
    segmentation, segment = _converted(source, _SURFACE)
    surface = _surface(segment, name_of(source))
    return _outward(surface) if segmentation.GetSourceRepresentationName() == _LABELMAP else surface


def mask_surface(mask: Image) -> vtkPolyData:
    """The smooth surface that Slicer shows for a segment with these voxels."""
    segmentation = slicer.vtkSegmentation()
    segment = _add_labelmap_segment(segmentation, _labelmap(mask), mask.name)
    segmentation.CreateRepresentation(_SURFACE)
    return _outward(_surface(segment, mask.name))


def add_segmentation(
    scene: Scene, labels: Image, name: str, segment_names: Mapping[int, str], *, surface: bool = True
) -> Node:
    """A segmentation on the grid of `labels` with a segment for each named label, and its `surface` if it is 3D."""
    start, part = _cropped(labels)
    layers = [
        (_labelmap(part.with_voxels(part.voxels == label), start), {1: text}) for label, text in segment_names.items()
    ]
    node = _add_node(scene, labels, layers, name)
    if surface and not is_single_slice(labels):
        node.CreateClosedSurfaceRepresentation()
    return node


def add_layers(scene: Scene, layers: Sequence[Sequence[Any]], name: str) -> Node:
    """A segmentation from layers on one grid: each a label map, its labels' names, and maybe their colours."""
    node = _add_node(scene, layers[0][0], [(_labelmap(layer[0]), layer[1]) for layer in layers], name)
    colours = [dict(*layer[2:]).get(label) for layer in layers for label in layer[1]]
    for index, colour in enumerate(colours):
        if colour is not None:
            node.GetSegmentation().GetNthSegment(index).SetColor(*colour)
    return node


def _cropped(labels: Image) -> tuple[Array, Image]:
    """The first index of the box round the labels, and its voxels with the affine of the whole grid."""
    starts, stops = bounding_box(labels.voxels)
    return starts, labels.with_voxels(labels.voxels[*map(slice, starts, stops)])


def _labelmap(labels: Image, start: Array | int = 0) -> Any:
    """Cropped, as Slicer keeps a segment."""
    first, part = _cropped(labels)
    return to_oriented_image(part, start + first)


def _add_node(scene: Scene, grid: Image, layers: Sequence[tuple[Any, Mapping[int, str]]], name: str) -> Node:
    node = add_node(scene, "vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    segmentation, reference = node.GetSegmentation(), slicer.vtkOrientedImageData()
    reference.SetDimensions(grid.voxels.shape[::-1])
    reference.SetImageToWorldMatrix(to_vtk_matrix(grid.affine[:, REVERSED_AXES]))
    segmentation.SetConversionParameter(_GEOMETRY, slicer.vtkSegmentationConverter.SerializeImageGeometry(reference))
    colours = iter(category_colours(sum(len(names) for _, names in layers)))
    for labelmap, names in layers:
        for label, segment_name in names.items():
            _add_labelmap_segment(segmentation, labelmap, segment_name, label).SetColor(next(colours))
    return node


def _add_labelmap_segment(segmentation: Any, labelmap: Any, name: str, label: int = 1) -> Any:
    segment = slicer.vtkSegment()
    segment.SetName(name)
    segment.SetLabelValue(label)
    segment.AddRepresentation(_LABELMAP, labelmap)
    segmentation.AddSegment(segment)
    return segment


def _converted(source: Source, representation: str) -> tuple[Any, Any]:
    """The source's segmentation and segment, or copies if a conversion is needed, since that would change the input."""
    id_, segmentation = segment_id(source), node_of(source).GetSegmentation()
    if not segmentation.ContainsRepresentation(representation):
        original, segmentation = segmentation, slicer.vtkSegmentation()
        segmentation.SetSourceRepresentationName(original.GetSourceRepresentationName())
        segmentation.CopyConversionParameters(original)
        segment = slicer.vtkSegment()
        segment.DeepCopy(original.GetSegment(id_))
        segmentation.AddSegment(segment, id_)
        segmentation.CreateRepresentation(representation)
    return segmentation, segmentation.GetSegment(id_)


def _surface(segment: Any, name: str) -> vtkPolyData:
    surface = segment.GetRepresentation(_SURFACE)
    if surface is None or surface.GetNumberOfPoints() == 0:
        raise InputError("the segment is empty", name)
    return surface


def _outward(surface: vtkPolyData) -> vtkPolyData:
    """Slicer draws the surface of a left-handed grid inside out."""
    if from_polydata(surface, "").triangles()[0].volume >= 0:
        return surface
    reverser = vtkReverseSense()
    reverser.SetInputData(surface)
    reverser.ReverseNormalsOn()
    reverser.Update()
    return reverser.GetOutput()
