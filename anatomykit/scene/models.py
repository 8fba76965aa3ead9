"""Model nodes, and anything else that can be read as points or as a surface."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import VTK_TYPE_INT32
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

from anatomykit.errors import InputError
from anatomykit.files import polymeshes
from anatomykit.files.formats import is_image
from anatomykit.files.polymeshes.polydata import from_polydata, to_polydata
from anatomykit.files.polymeshes.textures import turned_over
from anatomykit.geometry.image import Image
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.polymesh import COLOUR_ARRAYS, NORMALS, PolyMesh
from anatomykit.geometry.vectors import unit
from anatomykit.scene import display
from anatomykit.scene.markups import local_markups
from anatomykit.scene.nodes import Node, Scene, Source, add_node, file_of, is_a, name_of, node_of, wrong_kind
from anatomykit.scene.segments import local_segment_surface, mask_surface
from anatomykit.scene.transforms import points_to_world
from anatomykit.scene.volumes import read_mask


def read_polymesh(source: Source, label: int | None = None) -> PolyMesh:
    """A model, the placed points of a markups node, or the surface of a segment or of a label map's `label`."""
    path = file_of(source)
    if path and not is_image(path):
        return polymeshes.read_polymesh(path)[0]
    if path or is_a(source, "vtkMRMLLabelMapVolumeNode"):
        return mask_polymesh(read_mask(source, label), name_of(source))
    local, node = local_polymesh(source), node_of(source)
    if len(local.points) == 0:
        raise InputError("it has no points", local.name)
    is_placed = node.GetParentTransformNode() is not None
    return moved_polymesh(local, functools.partial(points_to_world, node)) if is_placed else local


def mask_polymesh(mask: Image, name: str) -> PolyMesh:
    return from_polydata(mask_surface(mask), name)


def read_mesh(source: Source, label: int | None = None) -> Mesh:
    return polymeshes.drop_non_finite_faces(read_polymesh(source, label)).triangles()[0]


def add_model(scene: Scene, polymesh: PolyMesh, name: str, colour: display.Colour = display.BONE) -> Node:
    """A displayed model, in its points' own colours if they have any."""
    node = add_node(scene, "vtkMRMLModelNode", name)
    node.SetAndObservePolyData(drawable(polymesh))
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetColor(colour)
    node.GetDisplayNode().SetPointSize(display.POINT_SIZE)
    for array in polymesh.point_data.keys() & COLOUR_ARRAYS:
        display.show_own_colours(node, array)
    return node


def drawable(polymesh: PolyMesh) -> vtkPolyData:
    """The polydata for a model node. Slicer draws only cells, so a cloud is given one that holds every point."""
    polydata, count = to_polydata(polymesh), len(polymesh.points)
    if polymesh.face_count == 0 and count:
        cell = vtkCellArray()
        cell.SetData(count, numpy_to_vtk(np.arange(count, dtype=np.int32), True, VTK_TYPE_INT32))
        polydata.SetVerts(cell)
    return polydata


def local_polymesh(source: Source) -> PolyMesh:
    if is_a(source, "vtkMRMLMarkupsNode"):
        return local_markups(source)
    if is_a(source, "vtkMRMLSegmentationNode"):
        return from_polydata(local_segment_surface(source), name_of(source))
    if not is_a(source, "vtkMRMLModelNode"):
        raise wrong_kind(source, "a model, markups, a segment or a label map")
    polydata = node_of(source).GetMesh()
    if polydata is None or polydata.GetNumberOfPoints() == 0:
        raise InputError("it has no points", name_of(source))
    if not polydata.IsA("vtkPolyData"):
        raise InputError("it is a volumetric mesh, and a surface or a point cloud is needed", name_of(source))
    return from_polydata(polydata, name_of(source))


def moved_polymesh(local: PolyMesh, move: Callable[[np.ndarray], np.ndarray]) -> PolyMesh:
    """With its finite points moved, and its normals turned to suit."""
    finite = np.isfinite(local.points).all(axis=1)
    if not finite.any():
        return local
    points, placed = local.points.copy(), local.points[finite]
    points[finite] = move(placed)
    point_data, step = dict(local.point_data), 1e-4 * float(np.ptp(placed, axis=0).max()) or 1.0

    def tangents(count: int | None) -> list[np.ndarray]:
        return [move(placed[:count] + step * axis) - points[finite][:count] for axis in np.eye(3)]

    mirrored = np.linalg.det(np.concatenate(tangents(1))) < 0
    if NORMALS in point_data:
        # Normals follow the cofactors of the transform's Jacobian.
        x, y, z = tangents(None)
        normals = point_data[NORMALS] = point_data[NORMALS].copy()
        turned = np.einsum("nk,knd->nd", normals[finite], np.stack([np.cross(y, z), np.cross(z, x), np.cross(x, y)]))
        normals[finite] = unit(-turned if mirrored else turned)
    world = dataclasses.replace(local, points=points, point_data=point_data)
    return turned_over(world) if mirrored else world  # So that faces still turn anticlockwise from outside.
