"""Thinning a surface with VTK. It touches no node, so it can run off the main thread."""

from vtkmodules.vtkFiltersCore import vtkQuadricDecimation

from anatomykit.compute.progress import SILENT, Progress
from anatomykit.errors import Cancelled
from anatomykit.files.polydata import from_polydata, to_polydata
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.polymesh import PolyMesh


def decimated(mesh: Mesh, vertex_count: int, progress: Progress = SILENT) -> Mesh:
    """A welded mesh with about this many vertices, or as it is if it has no more."""
    if len(mesh.vertices) <= vertex_count:
        return mesh
    decimation = vtkQuadricDecimation()
    # The filter's tolerances are absolute, so it is given the mesh at the origin and at one size.
    scale = 1000 / mesh.size
    decimation.SetInputData(to_polydata(PolyMesh.of_mesh(mesh.moved((mesh.vertices - mesh.centroid) * scale))))
    decimation.SetTargetReduction(1 - vertex_count / len(mesh.vertices))
    stops: list[Cancelled] = []

    def report(*_: object) -> None:
        # An exception cannot pass through VTK, so the filter is stopped and it is raised afterwards.
        try:
            progress("Thinning the template", decimation.GetProgress())
        except Cancelled as stop:
            stops.append(stop)
            decimation.SetAbortExecute(True)

    decimation.AddObserver("ProgressEvent", report)
    decimation.Update()
    decimation.RemoveAllObservers()
    if stops:
        raise stops[0]
    thinned = from_polydata(decimation.GetOutput(), mesh.name).triangles()[0]
    return thinned.moved(thinned.vertices.astype(float) / scale + mesh.centroid)
