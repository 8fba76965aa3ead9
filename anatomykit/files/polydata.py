"""A PolyMesh as a vtkPolyData, and back. Both ways copy, and neither changes the frame."""

from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import VTK_BIT, VTK_ID_TYPE, vtkPoints, vtkStringArray, vtkUnsignedCharArray
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

from anatomykit.compute.arrays import Array
from anatomykit.errors import InputError
from anatomykit.files.colours import colour_array
from anatomykit.geometry.polymesh import COLOUR_ARRAYS, NORMALS, TEXTURE_COORDINATES, PolyMesh


def to_polydata(polymesh: PolyMesh) -> vtkPolyData:
    """Colours, normals and texture coordinates become the active ones. A cloud gets no vertex cells."""
    polydata = vtkPolyData()
    points = vtkPoints()
    points.SetData(_to_vtk(polymesh.points))
    polydata.SetPoints(points)
    if polymesh.face_count:
        polygons = vtkCellArray()
        polygons.SetData(*(numpy_to_vtk(ids, True, VTK_ID_TYPE) for ids in (polymesh.offsets, polymesh.corners)))
        polydata.SetPolys(polygons)
    for attributes, arrays in (
        (polydata.GetPointData(), polymesh.point_data),
        (polydata.GetCellData(), polymesh.face_data),
    ):
        for name, values in arrays.items():
            array = _to_vtk(values)
            array.SetName(name)
            attributes.AddArray(array)
            if name in COLOUR_ARRAYS:
                attributes.SetActiveScalars(name)
            elif name == NORMALS and values.shape[1:] == (3,):
                attributes.SetActiveNormals(name)
            elif name == TEXTURE_COORDINATES:
                attributes.SetActiveTCoords(name)
    return polydata


def from_polydata(polydata: vtkPolyData, name: str) -> PolyMesh:
    """Points are float64. Strips become triangles after the polygons; vertex and line cells are dropped.

    The active normals, texture coordinates and byte colours take the names that `geometry.polymesh` gives them.
    """
    count = polydata.GetNumberOfPoints()
    points = vtk_to_numpy(polydata.GetPoints().GetData()).astype(np.float64) if count else np.zeros((0, 3))
    corners, offsets = _cells(polydata.GetPolys(), name)
    cell_of_face = np.arange(len(offsets) - 1)
    if polydata.GetNumberOfStrips():
        triangles, strip = _strip_triangles(*_cells(polydata.GetStrips(), name))
        cell_of_face = np.concatenate([cell_of_face, len(cell_of_face) + strip])
        offsets = np.concatenate([offsets, len(corners) + 3 * np.arange(1, len(triangles) + 1)])
        corners = np.concatenate([corners, triangles.ravel()])
    cell_of_face += polydata.GetNumberOfVerts() + polydata.GetNumberOfLines()
    cell_data = _arrays(polydata.GetCellData(), polydata.GetNumberOfCells(), name) if len(cell_of_face) else {}
    face_data = {key: values[cell_of_face] for key, values in cell_data.items()}
    return PolyMesh(points, corners, offsets, _arrays(polydata.GetPointData(), count, name), face_data, name)


def _to_vtk(values: Array) -> Any:
    if values.dtype.kind in "UOT":
        strings = vtkStringArray()
        strings.SetNumberOfComponents(values.shape[1] if values.ndim > 1 else 1)
        for text in values.ravel().tolist():
            strings.InsertNextValue(str(text))
        return strings
    return numpy_to_vtk(values.astype(np.uint8) if values.dtype == bool else values, deep=True)


def _from_vtk(array: Any) -> Array:
    if not array.IsNumeric():
        texts = [array.GetVariantValue(index).ToString() for index in range(array.GetNumberOfValues())]
        # VTK hands over bytes where a string is not UTF-8.
        values = np.array([text.decode(errors="replace") if isinstance(text, bytes) else text for text in texts], str)
        return values if array.GetNumberOfComponents() == 1 else values.reshape(-1, array.GetNumberOfComponents())
    if array.GetDataType() == VTK_BIT:
        bits, array = array, vtkUnsignedCharArray()
        array.DeepCopy(bits)
    return vtk_to_numpy(array).copy()


def _arrays(attributes: Any, count: int, source: str) -> dict[str, Array]:
    meanings = {attributes.NORMALS: NORMALS, attributes.TCOORDS: TEXTURE_COORDINATES}
    arrays: dict[str, Array] = {}
    for index in range(attributes.GetNumberOfArrays()):
        array = attributes.GetAbstractArray(index)
        name, role = array.GetName() or f"array {index}", attributes.IsArrayAnAttribute(index)
        name = name.decode(errors="replace") if isinstance(name, bytes) else name
        if array.GetNumberOfTuples() != count:
            raise InputError(f"its array {name!r} has {array.GetNumberOfTuples()} values, not {count}", source)
        values = _from_vtk(array)
        channels = values.shape[1:] in ((3,), (4,)) and array.IsNumeric()
        shown_as_colours = role == attributes.SCALARS and values.dtype == np.uint8
        if channels and (
            name in COLOUR_ARRAYS or (shown_as_colours and not any(map(attributes.HasArray, COLOUR_ARRAYS)))
        ):
            arrays.update(colour_array(values))
        elif name in COLOUR_ARRAYS or (name == NORMALS and values.shape[1:] != (3,)):
            arrays[f"{name} values"] = values
        else:
            arrays[meanings[role] if role in meanings and not attributes.HasArray(meanings[role]) else name] = values
    return arrays


def _cells(cells: vtkCellArray, source: str) -> tuple[Array, Array]:
    if not cells.GetNumberOfCells():
        return np.zeros(0, np.int64), np.zeros(1, np.int64)
    corners = vtk_to_numpy(cells.GetConnectivityArray()).astype(np.int64)
    offsets = vtk_to_numpy(cells.GetOffsetsArray()).astype(np.int64)
    if offsets[0] != 0 or offsets[-1] != len(corners) or (np.diff(offsets) < 0).any():
        raise InputError("its list of faces is damaged", source)
    return corners, offsets


def _strip_triangles(corners: Array, offsets: Array) -> tuple[Array, Array]:
    """The triangles, all wound like their strip's first, and the strip that each came from."""
    counts = np.maximum(np.diff(offsets) - 2, 0)
    strip = np.repeat(np.arange(len(counts)), counts)
    place = np.arange(len(strip)) - (np.cumsum(counts) - counts)[strip]
    first, odd = offsets[strip] + place, place % 2
    return corners[np.stack([first + odd, first + 1 - odd, first + 2], axis=1)], strip
