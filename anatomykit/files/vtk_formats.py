"""`.vtp` and `.vtk` through VTK, which reports faults only in its log and trusts the counts that a file states."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vtkmodules.vtkCommonCore import vtkObject, vtkOutputWindow, vtkStringArray, vtkStringOutputWindow

from anatomykit.errors import InputError
from anatomykit.files.frames import Frame, frame_comment, stated_frame
from anatomykit.files.inputs import CUT_SHORT, MAX_COMPRESSION, MAX_ELEMENTS, check_claim
from anatomykit.files.native import last_words, silenced
from anatomykit.files.polydata import from_polydata, to_polydata
from anatomykit.geometry.polymesh import PolyMesh

_SPACE = "SPACE"
_LEGACY_COUNTS = re.compile(
    rb"\n(?i:POINTS|VERTICES|LINES|POLYGONS|TRIANGLE_STRIPS|CELLS|POINT_DATA|CELL_DATA)"
    rb"\s+(-?\d{1,30})(?: +(-?\d{1,30}))?"
)


def read(path: Path) -> tuple[PolyMesh, Frame]:
    content = path.read_bytes()
    reader = _xml_reader(content) if path.suffix.lower() == ".vtp" else _legacy_reader(content)
    del content
    with _vtk_faults("it is damaged or cut short"):
        reader.SetFileName(str(path))
        reader.Update()
    data = reader.GetOutput()
    space = data.GetFieldData().GetAbstractArray(_SPACE)
    header = getattr(reader, "GetHeader", str)() or ""
    if space and space.GetNumberOfValues():
        header = f"{_SPACE}={space.GetVariantValue(0).ToString()}"
    polymesh = from_polydata(data if data.IsA("vtkPolyData") else _surface_cells(data), "")
    return polymesh, stated_frame(header if isinstance(header, bytes) else header.encode())


def write(path: Path, polymesh: PolyMesh, frame: Frame) -> None:
    polydata = to_polydata(polymesh)
    if not polymesh.face_count:
        _add_vertex_cells(polydata)
    if path.suffix == ".vtp":
        from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

        space = vtkStringArray()
        space.SetName(_SPACE)
        space.InsertNextValue(frame)
        polydata.GetFieldData().AddArray(space)
        writer = vtkXMLPolyDataWriter()
        writer.SetHeaderTypeToUInt64()
        writer.EncodeAppendedDataOff()
        writer.SetCompressorTypeToNone()
    else:
        from vtkmodules.vtkIOLegacy import vtkPolyDataWriter

        writer = vtkPolyDataWriter()
        writer.SetHeader(frame_comment(frame))
        writer.SetFileTypeToBinary()
        # As Slicer does: ITK and VTK before 9 cannot read the newer layout.
        writer.SetFileVersion(42)
    with _vtk_faults("it cannot be written"):
        writer.SetFileName(str(path))
        writer.SetInputData(polydata)
        writer.Write()


def _xml_reader(content: bytes) -> Any:
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

    if not re.search(rb"<VTKFile[^>]*type\s*=\s*.PolyData", content[:4096]):
        raise InputError("it is not a VTK XML PolyData file")
    if b"</VTKFile>" not in content[-4096:]:
        raise InputError("it is cut short: it does not end with </VTKFile>")
    for count in re.findall(rb"NumberOf\w+\s*=\s*.\s*(-?\d{1,30})", content):
        _check_count(int(count), MAX_COMPRESSION * len(content))
    return vtkXMLPolyDataReader()


def _legacy_reader(content: bytes) -> Any:
    from vtkmodules.vtkIOLegacy import vtkPolyDataReader, vtkUnstructuredGridReader

    kind = re.search(rb"(?is)^# vtk DataFile.*?DATASET\s+(\w+)", content[:4096])
    if not kind:
        raise InputError("it is not a VTK file")
    readers = {b"POLYDATA": vtkPolyDataReader, b"UNSTRUCTURED_GRID": vtkUnstructuredGridReader}
    if kind[1].upper() not in readers:
        raise InputError(f"it holds {kind[1].decode()}, not a mesh or a cloud")
    for count, size in _LEGACY_COUNTS.findall(content):
        _check_count(int(count), len(content))
        _check_count(int(size or 0) // 4, len(content))
    reader = readers[kind[1].upper()]()
    for arrays in ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "TCoords", "Fields"):
        getattr(reader, f"ReadAll{arrays}On")()
    return reader


def _check_count(count: int, room: int) -> None:
    check_claim(count, "elements", MAX_ELEMENTS)
    if not 0 <= count <= room:
        raise InputError(CUT_SHORT)


def _surface_cells(grid: Any) -> Any:
    """The polydata of an unstructured grid, with the same points."""
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonDataModel import VTK_POLYGON, VTK_QUAD, VTK_TRIANGLE, VTK_VERTEX, vtkPolyData

    kinds = set(vtk_to_numpy(grid.GetDistinctCellTypesArray()).tolist()) if grid.GetNumberOfCells() else set()
    polydata = vtkPolyData()
    polydata.SetPoints(grid.GetPoints())
    polydata.GetPointData().ShallowCopy(grid.GetPointData())
    if kinds - {VTK_VERTEX}:
        if kinds - {VTK_TRIANGLE, VTK_QUAD, VTK_POLYGON}:
            raise InputError("it is a grid with cells other than polygons; export its surface")
        polydata.SetPolys(grid.GetCells())
        polydata.GetCellData().ShallowCopy(grid.GetCellData())
    return polydata


def _add_vertex_cells(polydata: Any) -> None:
    """Without cells, Slicer and ParaView draw nothing."""
    import numpy as np
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonDataModel import vtkCellArray

    ids = np.arange(polydata.GetNumberOfPoints() + 1, dtype=np.int32)
    cells = vtkCellArray()
    cells.SetData(numpy_to_vtk(ids, deep=True), numpy_to_vtk(ids[:-1], deep=True))
    polydata.SetVerts(cells)


@contextlib.contextmanager
def _vtk_faults(cause: str) -> Iterator[None]:
    """Raise on anything that VTK logs. Observers would miss the warnings that it gives for short data."""
    log = vtkStringOutputWindow()
    with silenced():
        window, shown = vtkOutputWindow.GetInstance(), vtkObject.GetGlobalWarningDisplay()
        vtkOutputWindow.SetInstance(log)
        vtkObject.GlobalWarningDisplayOn()
        try:
            yield
        finally:
            vtkOutputWindow.SetInstance(window)
            vtkObject.SetGlobalWarningDisplay(shown)
    if text := log.GetOutput():
        text = text.decode(errors="replace") if isinstance(text, bytes) else text
        raise InputError(f"{cause} ({last_words(text.strip().partition(chr(10) * 2)[0])})")
