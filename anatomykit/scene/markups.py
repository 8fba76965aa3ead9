"""Markups nodes."""

import numpy as np
import slicer

from anatomykit.geometry.polymesh import LABEL, PolyMesh
from anatomykit.scene.display import HIGHLIGHT, Colour
from anatomykit.scene.nodes import Node, Scene, add_node, name_of


def local_markups(node: Node) -> PolyMesh:
    """The placed control points and their labels, in the node's own coordinates."""
    placed = [
        index
        for index in range(node.GetNumberOfControlPoints())
        if node.GetNthControlPointPositionStatus(index) == node.PositionDefined
    ]
    points = np.array([node.GetNthControlPointPosition(index) for index in placed], float).reshape(-1, 3)
    labels = np.array([node.GetNthControlPointLabel(index) for index in placed], str)
    return PolyMesh(points, point_data={LABEL: labels}, name=name_of(node))


def add_markups(scene: Scene, polymesh: PolyMesh, name: str, colour: Colour = HIGHLIGHT) -> Node:
    """A displayed point list. Labels are shown if the points have any."""
    node = add_node(scene, "vtkMRMLMarkupsFiducialNode", name)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetSelectedColor(colour)
    node.GetDisplayNode().SetPointLabelsVisibility(LABEL in polymesh.point_data)
    set_markups(node, polymesh)
    return node


def set_markups(node: Node, polymesh: PolyMesh) -> None:
    """Replace the node's control points."""
    labels = polymesh.point_data.get(LABEL)
    with slicer.util.NodeModify(node):
        node.RemoveAllControlPoints()
        for index, point in enumerate(polymesh.points.tolist()):
            node.AddControlPoint(point, "" if labels is None else str(labels[index]))
