"""The job: a mesh or a label map in, a part for each face and voxel out."""

import numpy as np

from anatomykit.compute.arrays import Array, download, host_stage, namespace
from anatomykit.compute.blas import single_blas_thread
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.errors import InputError
from anatomykit.geometry.cloud import PointCloud
from anatomykit.geometry.image import Image
from anatomykit.geometry.mesh import Mesh
from anatomykit.parts.finishing import finish_labels
from anatomykit.parts.graph.pieces import join_nearest
from anatomykit.parts.pipeline import label_sites
from anatomykit.parts.placing import place_seeds
from anatomykit.parts.prepare import Prepared, prepare_mask
from anatomykit.parts.published.pipeline import grow_parts
from anatomykit.parts.results import Split, measure_split
from anatomykit.parts.seeds import NO_SEEDS, Seeds, checked_seeds
from anatomykit.parts.settings import SplitSettings
from anatomykit.parts.thresholds import WARN_UNLABELLED
from anatomykit.report import Report

__all__ = ["Split", "reseed", "resplit_mesh", "split_from_sites", "split_mask", "split_mesh"]


def split_mesh(
    mesh: Mesh,
    polygons: Array | None,
    seeds: Seeds | PointCloud | None,
    settings: SplitSettings,
    progress: Progress = SILENT,
) -> Split:
    """Split a mesh into parts: along its surface at necks and creases, or through its volume at joints.

    Parameters
    ----------
    mesh : Mesh
        Triangles with finite vertices, in any pose and unit. It may be open, unwelded, non-manifold or inside out.
    polygons : (faces,) integer array or None
        In rising order, the polygon that each triangle came from. A polygon is never divided.
    seeds : Seeds, PointCloud or None
        Points in the mesh's frame. Point i of a cloud lies in part i.

    References
    ----------
    Sun and Rong, on parallel mean-shift segmentation of 3D meshes (in Chinese): `method="published"`.
    Katz and Tal, Hierarchical mesh decomposition using fuzzy clustering and cuts, 2003: the minimum cut among faces.
    """
    return split_mask(None, mesh, polygons, seeds, settings, progress)


def split_mask(
    mask: Image | None,
    mesh: Mesh,
    polygons: Array | None,
    seeds: Seeds | PointCloud | None,
    settings: SplitSettings,
    progress: Progress = SILENT,
) -> Split:
    """As `split_mesh`, for the non-zero voxels of a label map and their surface `mesh`. Seeds may lie inside."""
    checked = checked_seeds(seeds)
    prepared = prepare_mask(mask, mesh, polygons, settings, progress.part(0, 0.65))
    return _split(prepared, checked, settings, progress.part(0.65, 1))


def resplit_mesh(prepared: Prepared, settings: SplitSettings, progress: Progress = SILENT) -> Split:
    """The split with another count, from the `prepared` of an earlier one by the same method and cut."""
    return _split(prepared, prepared.seeds, settings, progress)


def reseed(
    prepared: Prepared, seeds: Seeds | PointCloud | None, settings: SplitSettings, progress: Progress = SILENT
) -> Split:
    """As `resplit_mesh`, with these seeds in place of the earlier ones."""
    return _split(prepared, checked_seeds(seeds), settings, progress)


@single_blas_thread()
def split_from_sites(prepared: Prepared, labels: Array, settings: SplitSettings, progress: Progress = SILENT) -> Split:
    """The split whose sites have these `labels`, from 0. Labels that nothing has are dropped."""
    finished = finish_labels(prepared, labels, NO_SEEDS.parts, NO_SEEDS.parts, settings, progress)
    return measure_split(prepared, finished, settings, Report())


@single_blas_thread()
def _split(prepared: Prepared, seeds: Seeds, settings: SplitSettings, progress: Progress) -> Split:
    if settings.parts is not None and settings.parts < seeds.part_count:
        raise InputError(f"{seeds.part_count} seeds need as many parts, not {settings.parts}", seeds.name)
    progress("Choosing cuts", 0.0)
    prepared, placed = place_seeds(prepared, seeds, settings)
    sites, notes = prepared.sites, Report()
    if settings.method == "published":
        labels, notes = _grow_published(prepared, placed.sites, settings, progress.part(0, 0.4))
    else:
        with host_stage("patches"):
            given = placed.sites, seeds.parts, settings.parts
            labels = label_sites(prepared.shape, sites, *given, progress.part(0, 0.4))
    if (joined := sites.sizes[labels < 0].sum() / sites.sizes.sum()) > WARN_UNLABELLED:
        measure = "area" if prepared.cut == "surface" else "volume"
        warning = (
            f"Separate pieces with {joined:.0%} of the {measure} got no part of their own, and joined the nearest."
        )
        notes = Report(figures=notes.figures, warnings=(*notes.warnings, warning))
    labels = join_nearest(sites, labels)
    finished = finish_labels(prepared, labels, placed.places, seeds.parts, settings, progress.part(0.4, 0.85))
    progress("Measuring parts", 0.85)
    split = measure_split(prepared, finished, settings, notes)
    if len(split.areas) < (wanted := settings.parts or seeds.part_count):
        raise InputError(f"it has too few faces for {wanted} parts", prepared.solid.surface.mesh.name)
    return split


def _grow_published(
    prepared: Prepared, seeds: Array, settings: SplitSettings, progress: Progress
) -> tuple[Array, Report]:
    """Each seed grows by itself, and those of one part are then joined."""
    first = np.sort(np.unique(seeds, return_index=True)[1])
    parts, given = prepared.seeds.parts[first], prepared.seeds.part_count
    count = None if settings.parts is None else settings.parts + len(parts) - given
    xp = namespace(prepared.patches.sites)
    grown = grow_parts(prepared.solid.surface, prepared.patches, xp.asarray(seeds[first]), count, settings, progress)
    names = np.concatenate([parts, given + np.arange(len(grown.seeds) - len(parts)), [-1]])
    with host_stage("patches"):
        return names[download(grown.labels)], Report(figures=grown.figures, warnings=grown.warnings)
