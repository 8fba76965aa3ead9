"""Parent transforms, and transform nodes as outputs."""

from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform

from anatomykit.compute.arrays import Array
from anatomykit.geometry.vectors import apply_affine
from anatomykit.scene.nodes import Node, Scene, add_node, scene_of


def to_vtk_matrix(matrix: Array) -> vtkMatrix4x4:
    converted = vtkMatrix4x4()
    converted.DeepCopy(np.ravel(matrix).tolist())
    return converted


def from_vtk_matrix(matrix: vtkMatrix4x4) -> Array:
    return np.array([[matrix.GetElement(row, column) for column in range(4)] for row in range(4)])


def matrix_to_world(node: Node) -> Array | None:
    """The node's parent transforms as one 4 x 4 matrix, or None if one of them is not linear."""
    parent, matrix = node.GetParentTransformNode(), vtkMatrix4x4()
    if parent is not None:
        if not parent.IsTransformToWorldLinear():
            return None
        parent.GetMatrixTransformToWorld(matrix)
    return from_vtk_matrix(matrix)


def transform_to_world(node: Node) -> Any:
    """The node's parent transforms as one live VTK transform."""
    transform = vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(node.GetParentTransformNode(), None, transform)
    return transform


def points_to_world(node: Node, points: Array) -> Array:
    """Points, (n, 3), from the node's own coordinates to the world's."""
    if node.GetParentTransformNode() is None:
        return points
    matrix = matrix_to_world(node)
    return apply_affine(matrix, points) if matrix is not None else transformed(transform_to_world(node), points)


def transformed(transform: Any, points: Array) -> Array:
    source, target = vtkPoints(), vtkPoints()
    source.SetData(numpy_to_vtk(np.ascontiguousarray(points, np.float64)))
    target.SetDataTypeToDouble()
    transform.TransformPoints(source, target)
    return vtk_to_numpy(target.GetData()).copy()


def add_transform(scene: Scene, matrix: Array, name: str) -> Node:
    node = add_node(scene, "vtkMRMLLinearTransformNode", name)
    node.SetMatrixTransformToParent(to_vtk_matrix(matrix))
    return node


def read_transform(node: Node) -> Array:
    """A linear transform node's own matrix, to its parent."""
    matrix = vtkMatrix4x4()
    node.GetMatrixTransformToParent(matrix)
    return from_vtk_matrix(matrix)


def move_in_world(node: Node, motion: Node) -> None:
    """Apply the transform node `motion` to `node` after the transforms that it has.

    Those may carry other nodes, which must stay put, so `node` moves to a copy of them under `motion`.
    """
    parent = motion
    if node.GetParentTransformNode() is not None:
        scene, name, matrix = scene_of(node), f"{node.GetName()} earlier transforms", matrix_to_world(node)
        if matrix is not None:
            parent = add_transform(scene, matrix, name)
        else:
            parent, copy = add_node(scene, "vtkMRMLTransformNode", name), vtkGeneralTransform()
            slicer.vtkMRMLTransformNode.DeepCopyTransform(copy, transform_to_world(node))
            parent.SetAndObserveTransformToParent(copy)
        parent.SetAndObserveTransformNodeID(motion.GetID())
    node.SetAndObserveTransformNodeID(parent.GetID())
