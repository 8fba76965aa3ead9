"""How closely the template came to each training mesh."""

from collections.abc import Sequence

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.batches import map_in_groups
from anatomykit.compute.progress import Progress
from anatomykit.compute.surface import SurfaceIndex
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.topology import join_shapes
from anatomykit.shape_model.kernels import spread_along_x
from anatomykit.shape_model.surface_samples import sample_meshes

_RESIDUAL_SAMPLES = 600


def surface_residuals(meshes: Sequence[Mesh], shapes: Array, faces: Array, progress: Progress) -> list[float]:
    """The mean distance from each mesh to the template that was deformed onto it."""
    xp = namespace(shapes)

    def measure_group(numbers: Sequence[int], report: Progress) -> list[float]:
        report("Measuring the residuals", 0)
        points = sample_meshes([meshes[at] for at in numbers], _RESIDUAL_SAMPLES, seed=2).points
        centres = points.mean(axis=1, keepdims=True)
        deformed = shapes[numbers[0] : numbers[-1] + 1] - centres
        gap = 8 * xp.abs(deformed).max()
        joined = join_shapes(faces, spread_along_x(deformed, gap))
        found = SurfaceIndex(joined.vertices, joined.faces).closest(spread_along_x(points - centres, gap), exact=False)
        return download(found.distances.mean(axis=1)).tolist()

    return map_in_groups(measure_group, range(len(meshes)), shapes[0], progress)
