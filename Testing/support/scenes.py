"""Ways to hold the same anatomy in a scene differently, and to see whether a job touched its inputs."""

import numpy as np
import slicer
from scipy.spatial.transform import Rotation
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonTransforms import vtkThinPlateSplineTransform

from anatomykit.geometry.image import Image
from anatomykit.scene.nodes import add_node
from anatomykit.scene.transforms import add_transform

PARENT_KINDS = ["linear", "nonlinear"]


def rigid_matrix(degrees=(20, -35, 50), shift=(12, -30, 7)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix(), shift
    return matrix


def parent_transform(scene, kind, around, matrix=None, bend=0.02):
    """A rigid transform node, or a thin-plate spline that also bends the box of the points `around` by a share."""
    matrix = rigid_matrix() if matrix is None else matrix
    if kind == "linear":
        return add_transform(scene, matrix, "Parent")
    low, size = around.min(axis=0), np.ptp(around, axis=0).max()
    source = low + size * (np.indices((3, 3, 3)).reshape(3, -1).T * 0.7 - 0.2)
    target = source @ matrix[:3, :3].T + matrix[:3, 3] + bend * size * np.random.default_rng(1).uniform(-1, 1, (27, 3))
    spline = vtkThinPlateSplineTransform()
    spline.SetBasisToR()
    spline.SetInverseTolerance(1e-7 * size)
    spline.SetSourceLandmarks(_vtk_points(source))
    spline.SetTargetLandmarks(_vtk_points(target))
    node = add_node(scene, "vtkMRMLTransformNode", "Parent")
    node.SetAndObserveTransformToParent(spline)
    return node


def through(transform, points):
    """Points mapped one by one by a VTK transform: an oracle that shares no code with the product."""
    return np.array([transform.TransformDoublePoint(point) for point in np.asarray(points, float).tolist()])


def corners_of(image):
    return image.to_world(np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(image.voxels.shape) - 1.0))


def restored(image, axes=(0, 2, 1), flips=(0, 1)):
    """The same image in the world, with its array axes permuted and some of them reversed."""
    voxels, affine = image.voxels.transpose(axes), image.affine[:, [*axes, 3]]
    for axis in flips:
        affine[:, 3] += affine[:, axis] * (voxels.shape[axis] - 1)
        affine[:, axis] *= -1
    return Image(np.ascontiguousarray(np.flip(voxels, flips)), affine, image.name)


def moved(image, matrix):
    """The image moved in its header, which makes it oblique."""
    return Image(image.voxels, matrix @ image.affine, image.name)


def fingerprint(node):
    """The node's data, place, name and look, to compare before and after a job."""
    state = [node.GetName(), node.GetTransformNodeID() if node.IsA("vtkMRMLTransformableNode") else None]
    if node.IsA("vtkMRMLDisplayableNode"):
        state += [node.GetNumberOfDisplayNodes(), node.GetDisplayVisibility()]
    if node.IsA("vtkMRMLVolumeNode"):
        state += [node.GetOrigin(), node.GetSpacing(), slicer.util.arrayFromVolume(node).tobytes()]
    elif node.IsA("vtkMRMLModelNode"):
        mesh = node.GetMesh()
        state += [vtk_to_numpy(mesh.GetPoints().GetData()).tobytes(), mesh.GetNumberOfCells()]
        state += [mesh.GetPointData().GetNumberOfArrays(), mesh.GetCellData().GetNumberOfArrays()]
    elif node.IsA("vtkMRMLMarkupsNode"):
        state.append(slicer.util.arrayFromMarkupsControlPoints(node).tobytes())
    elif node.IsA("vtkMRMLSegmentationNode"):
        segmentation = node.GetSegmentation()
        state += [segmentation.GetSegmentIDs(), segmentation.ContainsRepresentation("Closed surface")]
    elif node.IsA("vtkMRMLTextNode"):
        state.append(node.GetText())
    return state


def node_ids(scene):
    return {node.GetID() for node in scene.GetNodes()}


def _vtk_points(points):
    converted = vtkPoints()
    converted.SetData(numpy_to_vtk(points, deep=True))
    return converted
