"""The job: a mesh in, a part for each face out."""

from dataclasses import dataclass

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.groups import argmin_by
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.errors import InputError
from anatomykit.geometry.cloud import PointCloud
from anatomykit.geometry.mesh import Mesh
from anatomykit.parts.curvature import patch_curvature
from anatomykit.parts.mean_shift import claim_regions
from anatomykit.parts.measures import concave_share, part_areas, part_volumes
from anatomykit.parts.minimum_cut import crease_capacities, refine
from anatomykit.parts.patches import Patches, coarsen
from anatomykit.parts.regions import UNCLAIMED
from anatomykit.parts.salient import salient_points
from anatomykit.parts.seeds import choose_seeds, faces_under
from anatomykit.parts.settings import SplitSettings
from anatomykit.parts.surface import Surface, clean_surface
from anatomykit.report import Report

#: As a share of the root of the area, which makes about 4,000 patches.
PATCH_WIDTH = 0.018
_DOUBTFUL_CONCAVE_SHARE = 0.25
_NOTABLE_LOOSE_AREA = 0.01


@dataclass(frozen=True, kw_only=True, eq=False)
class Split(Report):
    """`labels` holds each input triangle's part, from 0. `areas` and `volumes` are each part's, in the mesh's unit."""

    labels: Array
    areas: Array
    volumes: Array


def split_mesh(
    mesh: Mesh, polygons: Array | None, seeds: PointCloud | None, settings: SplitSettings, progress: Progress = SILENT
) -> Split:
    """Split a mesh by the mean shift of Sun and Rong. Placed seed i lies in part i.

    `polygons` gives, in rising order, the polygon that each triangle came from, and a polygon is never divided.
    """
    xp = namespace(mesh.vertices)
    if seeds is not None and settings.parts is not None and settings.parts < len(seeds.points):
        raise InputError(
            f"its {len(seeds.points)} seeds need more than the {settings.parts} parts asked for", seeds.name
        )
    surface = clean_surface(mesh, progress.part(0, 0.3))
    faces = surface.faces
    progress("Making patches", 0.3)
    placed = xp.zeros(0, dtype=xp.int64) if seeds is None else faces_under(surface, polygons, seeds)
    patches = coarsen(faces, PATCH_WIDTH, placed, progress.part(0.3, 0.55))
    coarse, starts = _published(surface, patches, patches.patch_of[placed], settings, progress.part(0.55, 0.7))
    width = min(PATCH_WIDTH, settings.cut_band)
    labels, seed_faces = coarse[patches.patch_of], patches.sites[starts]
    labels = refine(faces, labels, seed_faces, crease_capacities(faces), width, progress.part(0.7, 0.95))
    progress("Measuring parts", 0.95)
    loose_area = float((faces.areas * (labels == UNCLAIMED)).sum())
    labels = _with_loose_shells(patches, coarse, labels)[surface.face_of_input]
    if polygons is not None:
        labels = _whole_polygons(labels, polygons, surface.input_of_face[seed_faces])
    # A part whose seed shares a polygon with an earlier one can be left with no face.
    used, labels = xp.unique(labels, return_inverse=True)
    if settings.parts is not None and len(used) < settings.parts:
        raise InputError(f"it has too few faces for {settings.parts} parts", mesh.name)
    return _measured(surface, labels.astype(xp.int32), len(used), concave_share(patches.regions, coarse), loose_area)


def _published(
    surface: Surface, patches: Patches, placed: Array, settings: SplitSettings, progress: Progress
) -> tuple[Array, Array]:
    """Each patch's part, and each part's seed patch."""
    regions = patches.regions
    serial = settings.form == "serial" or (settings.form == "auto" and len(placed) > 0)
    progress("Finding tips", 0.0)
    seeds = choose_seeds(regions, salient_points(regions, settings.tip_rings), placed, settings.parts, serial)
    progress("Measuring curvature", 0.2)
    claimed = claim_regions(
        regions,
        patch_curvature(surface, patches, settings.mean_curvature_weight),
        seeds,
        radius=settings.ball_radius,
        tolerance=settings.curvature_tolerance,
        serial=serial,
        progress=progress.part(0.6, 0.8),
    )
    labels = regions.attached_to(seeds, claimed)
    return refine(regions, labels, seeds, crease_capacities(regions), settings.cut_band, progress.part(0.8, 1)), seeds


def _with_loose_shells(patches: Patches, coarse: Array, labels: Array) -> Array:
    """The face labels, with each shell that has no seed given whole to the part nearest to it."""
    xp, regions = namespace(labels), patches.regions
    loose, held = xp.flatnonzero(coarse == UNCLAIMED), xp.flatnonzero(coarse != UNCLAIMED)
    if len(loose) == 0:
        return labels
    shell_count, shell = regions.shells
    gaps, nearest = NeighbourIndex(regions.centres[held]).nearest(regions.centres[loose])
    closest = xp.minimum(argmin_by(shell[loose], gaps, shell_count), len(loose) - 1)
    return xp.where(labels == UNCLAIMED, coarse[held[nearest[closest]]][shell][patches.patch_of], labels)


def _whole_polygons(labels: Array, polygons: Array, seed_triangles: Array) -> Array:
    """Each polygon takes the label of the first seed on it, or else of its first triangle."""
    xp = namespace(labels)
    turns = xp.full(len(labels), xp.inf)
    turns[seed_triangles] = xp.arange(len(seed_triangles))
    return labels[argmin_by(polygons, turns, int(polygons[-1]) + 1)[polygons]]


def _measured(surface: Surface, labels: Array, count: int, concave: float | None, loose_area: float) -> Split:
    on_surface = labels[surface.input_of_face]
    figures: dict[str, float] = {"parts": count, "shells": surface.faces.shells[0]}
    warnings = []
    if concave is not None:
        figures["concave_boundary_percent"] = 100 * concave
        if concave < _DOUBTFUL_CONCAVE_SHARE:
            warnings.append("The boundaries mostly cross smooth or bulging surface, so the parts may be arbitrary.")
    if loose_area > _NOTABLE_LOOSE_AREA:
        warnings.append(f"Separate pieces with {loose_area:.0%} of the area had no seed, and joined the nearest part.")
    return Split(
        labels=labels,
        areas=part_areas(surface, on_surface, count),
        volumes=part_volumes(surface, on_surface, count),
        figures=figures,
        warnings=tuple(warnings),
    )
