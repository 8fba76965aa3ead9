"""Where the parts start."""

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.graphs import Graph
from anatomykit.compute.groups import sum_by
from anatomykit.compute.surface import SurfaceIndex
from anatomykit.errors import InputError
from anatomykit.geometry.cloud import PointCloud
from anatomykit.geometry.vectors import dot, length
from anatomykit.parts.regions import Regions, area_means
from anatomykit.parts.salient import SalientPoints
from anatomykit.parts.surface import Surface

#: No point inside a closed surface is this far from it, as a share of the root of its area.
_FARTHEST_SEED = 0.3


def faces_under(surface: Surface, polygons: Array | None, seeds: PointCloud) -> Array:
    """The face nearest to each placed seed."""
    xp = namespace(seeds.points)
    if len(seeds.points) == 0 or not xp.isfinite(seeds.points).all():
        raise InputError("seeds must be one or more points with finite coordinates", seeds.name)
    points = surface.from_world(seeds.points)
    near = _faces_near(surface, points)
    closest = SurfaceIndex(surface.mesh.vertices, surface.mesh.faces[near]).closest(points)
    if (farthest := float(closest.distances.max())) > _FARTHEST_SEED:
        number = int(closest.distances.argmax()) + 1
        raise InputError(f"seed {number} lies {farthest * surface.size:.3g} mm from the surface", seeds.name)
    faces = near[closest.faces]
    marked = faces if polygons is None else polygons[surface.input_of_face[faces]]
    if len(xp.unique(marked)) < len(seeds.points):
        raise InputError("two seeds lie on the same face", seeds.name)
    return faces


def _faces_near(surface: Surface, points: Array) -> Array:
    """The faces that may be nearest to one of the points. Indexing all of them would take longer than the split."""
    xp, mesh, centres = namespace(points), surface.mesh, surface.faces.centres
    radii, is_near = xp.zeros(len(centres)), xp.zeros(len(centres), dtype=bool)
    for corners in mesh.faces.T:
        radii = xp.maximum(radii, length(xp.take(mesh.vertices, corners, axis=0) - centres))
    squares = dot(centres, centres)
    for point in points:
        gaps = xp.sqrt(abs(squares - centres @ (2 * point) + point @ point))
        is_near |= gaps - radii <= gaps.min()
    return xp.flatnonzero(is_near)


def choose_seeds(regions: Regions, salient: SalientPoints, placed: Array, count: int | None, serial: bool) -> Array:
    """The placed seeds, then the bodies' cores, then the tips unless the form is serial, then the farthest regions.

    With no count, several placed seeds are all there are. Otherwise there are as many as cores and tips.
    """
    xp = namespace(placed)
    seeds = xp.concatenate([placed, _cores_without_seed(regions, salient, placed)])
    if count is None:
        count = len(placed) if len(placed) > 1 else max(len(seeds), len(salient.cores) + len(salient.tips))
    if not serial and len(placed) == 0:
        seeds = xp.concatenate([seeds, salient.tips])
    return with_farthest(regions.graph, seeds, count)[:count]


def with_farthest(graph: Graph, seeds: Array, count: int) -> Array:
    """The seeds, and then one node after another that is farthest from all before it, up to `count`."""
    xp = namespace(seeds)
    if len(seeds) >= count:
        return seeds
    gaps = graph.nearest_source(seeds)[0]
    gaps = xp.where(xp.isfinite(gaps), gaps, 0)  # Specks come last.
    while len(seeds) < min(count, graph.node_count):
        gaps[seeds] = -1
        seeds = xp.concatenate([seeds, gaps.argmax(keepdims=True)])
        gaps = xp.minimum(gaps, graph.nearest_source(seeds[-1:], float(gaps.max()))[0])
    return seeds


def _cores_without_seed(regions: Regions, salient: SalientPoints, placed: Array) -> Array:
    """A shell's body is where it protrudes no more than on average."""
    xp = namespace(placed)
    shell_count, shell = regions.shells
    in_body = salient.protrusion <= area_means(shell, regions.areas, salient.protrusion, shell_count)[shell]
    in_body[salient.cores] = True
    seeds_in_body = sum_by(shell[placed], in_body[placed].astype(xp.float64), shell_count)
    return salient.cores[seeds_in_body[shell[salient.cores]] == 0]
