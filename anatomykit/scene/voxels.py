"""VTK image data to and from Image values, in a node's own coordinates and in the world's."""

import itertools
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import create_vtk_array, get_vtk_array_type, numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform, vtkTransform
from vtkmodules.vtkImagingCore import vtkImageReslice

from anatomykit.compute.arrays import Array
from anatomykit.errors import InputError
from anatomykit.files.colours import grey
from anatomykit.geometry.image import Image
from anatomykit.geometry.plane import is_single_slice
from anatomykit.geometry.vectors import apply_affine
from anatomykit.scene.nodes import Node
from anatomykit.scene.transforms import from_vtk_matrix, matrix_to_world, to_vtk_matrix, transform_to_world, transformed

#: VTK counts i, j, k and an array counts k, j, i. Reordering an affine's columns by this turns one into the other.
REVERSED_AXES = [2, 1, 0, 3]
#: Points along each side of a volume at which a non-linear transform is probed.
_PROBES = 7


def from_image_data(data: vtkImageData, ijk_to_ras: Array, name: str) -> Image:
    """A view of the data's voxels. Colours become grey."""
    values = vtk_to_numpy(data.GetPointData().GetScalars()).reshape(*data.GetDimensions()[::-1], -1)
    try:
        voxels = grey(values, is_picture=values.dtype.kind == "u")
    except InputError as error:
        raise InputError(str(error), name) from error
    affine = ijk_to_ras[:, REVERSED_AXES]
    affine[:3, 3] = apply_affine(ijk_to_ras, np.array(data.GetExtent()[::2], float))
    return Image(voxels, affine, name)


def to_image_data(voxels: Array, data: vtkImageData | None = None, *, copy: bool = True) -> vtkImageData:
    """The voxels in `data`, or in new image data. Without a `copy` the array becomes VTK's, to change as it likes."""
    data = vtkImageData() if data is None else data
    data.SetDimensions(voxels.shape[::-1])
    values = voxels.view(np.uint8) if voxels.dtype == bool else voxels
    if values.dtype.kind in "iu" and values.itemsize == 8:  # Slicer cannot save a scene that holds these.
        narrow = values.astype(np.int32)
        values = narrow if np.array_equal(narrow, values) else values.astype(np.float64)
    data.GetPointData().SetScalars(numpy_to_vtk(values.ravel(), deep=True) if copy else _adopted(values))
    return data


def _adopted(values: Array) -> Any:
    """A VTK array over the same memory. An observer holds that, since an attribute would outlive the array."""
    flat = np.require(values, requirements=["C", "A", "W"]).ravel()
    array = create_vtk_array(get_vtk_array_type(flat.dtype))
    array.SetVoidArray(flat, len(flat), 1)
    array.AddObserver("UserEvent", lambda *_: flat)
    return array


def to_oriented_image(image: Image, start: Array | None = None) -> Any:
    """With `start`, the voxels are only the part of the image's grid from that array index on."""
    oriented = to_image_data(image.voxels, slicer.vtkOrientedImageData())
    oriented.SetImageToWorldMatrix(to_vtk_matrix(image.affine[:, REVERSED_AXES]))
    if start is not None:
        oriented.SetExtent(np.column_stack([start, start + image.voxels.shape - 1])[::-1].ravel().tolist())
    return oriented


def in_world(local: Image, node: Node, *, labels: bool) -> Image:
    """The node's image in the world: the same voxels, not copied, unless a non-linear transform forces a resampling."""
    matrix = matrix_to_world(node)
    if matrix is not None:
        return Image(local.voxels, matrix @ local.affine, local.name)
    grid = grid_around(local, motion := transform_to_world(node))
    return _warped(local, motion.GetInverse(), grid.affine, grid.voxels.shape, labels=labels)


def labels_on_own_grid(world: Image, local: Image, node: Node) -> Image:
    """The inverse of `in_world` for a label image: `world` on the grid of `local`, in the node's coordinates."""
    shape, matrix = local.voxels.shape, matrix_to_world(node)
    if matrix is None:
        return _warped(world, transform_to_world(node), local.affine, shape, labels=True)
    placed = Image(local.voxels, matrix @ local.affine)
    if not world.same_grid(placed):
        world = world.resampled(placed.affine, shape, order=0, outside=0)
    return Image(world.voxels, local.affine, world.name)


def grid_around(local: Image, motion: Any) -> Image:
    """A blank grid that holds the whole image after a VTK transform. It follows that as far as it can without shear."""
    shape = np.array(local.voxels.shape)
    probes = np.array(list(itertools.product(*(np.linspace(0, side - 1, _PROBES) for side in shape))))
    warped = transformed(motion, local.to_world(probes))
    affine = np.eye(4)
    affine[:3] = np.linalg.lstsq(np.column_stack([probes, np.ones(len(probes))]), warped, rcond=None)[0].T
    if is_single_slice(local):
        thin = local.voxels.shape.index(1)
        normal = np.cross(*np.delete(affine[:3, :3], thin, axis=1).T)
        affine[:3, thin] = normal / np.linalg.norm(normal) * local.spacing[thin]
        affine[:3, thin] *= np.sign(np.linalg.det(affine) * np.linalg.det(local.affine))
    linear = affine[:3, :3] @ np.linalg.inv(local.affine[:3, :3])
    left, _, right = np.linalg.svd(linear)
    scales = np.linalg.norm(affine[:3, :3], axis=0) / local.spacing
    affine[:3, :3] = left @ right @ local.affine[:3, :3] * scales
    indices = apply_affine(np.linalg.inv(affine), warped).round() * (shape > 1)
    affine[:3, 3] = apply_affine(affine, indices.min(axis=0))
    return Image(np.broadcast_to(np.uint8(0), np.ptp(indices, axis=0).astype(int) + 1), affine)


def _warped(source: Image, to_source: Any, affine: Array, shape: tuple[int, ...], *, labels: bool) -> Image:
    """`source` on a grid whose world points `to_source` maps into the source's world."""
    to_index = np.linalg.inv(source.affine)
    to_index[:3][np.array(source.voxels.shape) == 1] = 0  # A single slice is sampled wherever the warp lifts it to.
    return _resliced(source, _between_indices(to_index, to_source, affine), affine, shape, labels)


def _between_indices(to_index: Array, to_source: Any, affine: Array) -> Any:
    chain = vtkGeneralTransform()
    chain.Concatenate(to_vtk_matrix(to_index[REVERSED_AXES]))
    chain.Concatenate(to_source)
    chain.Concatenate(to_vtk_matrix(affine[:, REVERSED_AXES]))
    return chain


def resampled_onto(source: Image, grid: Image, *, labels: bool, motion: Any = None) -> Image:
    """In the image's own type: labels by nearest neighbour, and others linearly, with their lowest value outside.

    `motion` is a VTK transform that carries the image first.
    """
    to_index, linear = np.linalg.inv(source.affine), vtkTransform()
    if motion is not None and not slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(motion, linear):
        between = _between_indices(to_index, motion.GetInverse(), grid.affine)
    else:  # VTK is several times quicker with a bare matrix.
        to_index = to_index @ np.linalg.inv(from_vtk_matrix(linear.GetMatrix()))
        between = vtkTransform()
        between.SetMatrix(to_vtk_matrix(to_index[REVERSED_AXES] @ grid.affine[:, REVERSED_AXES]))
    return _resliced(source, between, grid.affine, grid.voxels.shape, labels)


def _resliced(source: Image, to_source_index: Any, affine: Array, shape: tuple[int, ...], labels: bool) -> Image:
    reslice = vtkImageReslice()
    reslice.SetInputData(to_image_data(source.voxels))
    reslice.SetResliceTransform(to_source_index)
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent([bound for side in shape[::-1] for bound in (0, side - 1)])
    if not labels:
        reslice.SetInterpolationModeToLinear()
    lowest = float(np.nanmin(source.voxels))
    reslice.SetBackgroundLevel(min(lowest, 0) if labels else lowest)  # Nearest also serves greys, such as a CT's.
    reslice.Update()
    voxels = vtk_to_numpy(reslice.GetOutput().GetPointData().GetScalars()).reshape(shape)
    return Image(voxels.astype(source.voxels.dtype, copy=False), affine, source.name)
