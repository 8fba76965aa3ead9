"""A finished split: its measures, its confidence, and its labels as an image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.parts.graph.confidence import NO_BOUNDARIES, Boundaries, rate_boundaries
from anatomykit.parts.measures import part_areas, solid_volumes
from anatomykit.parts.prepare import Prepared
from anatomykit.parts.settings import SplitSettings
from anatomykit.parts.thresholds import WARN_DOUBTFUL_PARTS
from anatomykit.report import Report


@dataclass(frozen=True, eq=False)
class PartLabels:
    """The part, from 0, of each site, input triangle, and voxel: a label map's own, or a mesh's working voxels."""

    sites: Array
    faces: Array
    voxels: Array

    def renamed(self, names: Array) -> "PartLabels":
        return PartLabels(names[self.sites], namespace(self.faces).asarray(names)[self.faces], names[self.voxels])


@dataclass(frozen=True, kw_only=True, eq=False)
class Split(Report):
    """`areas` and `volumes` are each part's, in the input's unit. The published method rates no `boundaries`."""

    part_labels: PartLabels
    areas: Array
    volumes: Array
    boundaries: Boundaries
    prepared: Prepared
    settings: SplitSettings

    @property
    def labels(self) -> Array:
        """Each input triangle's part, from 0."""
        return self.part_labels.faces


def measure_split(prepared: Prepared, labels: PartLabels, settings: SplitSettings, notes: Report) -> Split:
    """The split with these labels, less any that nothing has, and with the figures and warnings of `notes` too."""
    solid, interior, xp = prepared.solid, prepared.interior, namespace(labels.faces)
    mask = None if interior is None else interior.mask
    counts = np.bincount(labels.voxels, minlength=labels.sites.max() + 1)
    areas = part_areas(solid, labels.faces, len(counts))
    is_used = np.array((areas > 0).tolist()) | (counts > 0) & (mask is not None)
    if not is_used.all():
        labels = labels.renamed(np.maximum(np.cumsum(is_used, dtype=np.int32) - 1, 0))
        areas, counts = areas[xp.asarray(is_used)], np.bincount(labels.voxels, minlength=is_used.sum())
    if mask is not None:
        volumes = xp.asarray(counts * mask.image.voxel_volume)
    elif interior is not None:
        volumes = xp.asarray(counts / counts.sum()) * solid_volumes(solid, xp.zeros_like(labels.faces), 1)
    else:
        volumes = solid_volumes(solid, labels.faces, len(areas))
    figures = {"parts": len(areas), "cut": prepared.cut, "shells": solid.surface.faces.shells[0]}
    if solid.cavities is not None:
        figures["cavities"] = solid.cavities.faces.shells[0]
    boundaries = NO_BOUNDARIES if settings.method == "published" else rate_boundaries(prepared.sites, labels.sites)
    if len(boundaries.parts):
        figures["weakest_cut_percent"] = 100 * float(boundaries.confidences.min())
    return Split(
        part_labels=labels,
        areas=areas,
        volumes=volumes,
        boundaries=boundaries,
        prepared=prepared,
        settings=settings,
        figures=figures | dict(notes.figures),
        warnings=doubts(boundaries, [str(part) for part in range(len(areas))]) + notes.warnings,
    )


def label_image(split: Split, values: Sequence[int] | None = None) -> Image:
    """The label map that was split, with each voxel holding its part's value, or else its part plus 1."""
    interior = split.prepared.interior
    if interior is None or interior.mask is None:
        raise InputError("it has no voxels to label; a label map is needed", split.prepared.solid.surface.mesh.name)
    parts = split.part_labels.voxels
    return interior.mask.paint(parts + 1 if values is None else np.take(values, parts))


def face_confidences(split: Split) -> Array:
    """For each input triangle beside a boundary, that boundary's confidence. The others have NaN."""
    surface, boundaries, count = split.prepared.solid.surface, split.boundaries, len(split.areas)
    labels, found = split.labels[surface.input_of_face], np.full(len(surface.faces), np.nan)
    if len(boundaries.parts):
        links = surface.faces.cut_links(labels)
        ends = np.array([surface.faces.first[links], surface.faces.second[links]])
        keys, known = np.sort(labels[ends], axis=0).T @ [count, 1], boundaries.parts @ [count, 1]
        rows = np.minimum(np.searchsorted(known, keys), len(known) - 1)
        np.fmin.at(found, ends.ravel(), np.tile(np.where(known[rows] == keys, boundaries.confidences[rows], np.nan), 2))
    return found[surface.face_of_input]


def doubts(boundaries: Boundaries, names: Sequence[str]) -> tuple[str, ...]:
    """The warning of a doubtful split, if it is one."""
    if len(doubtful := boundaries.doubtful_parts(len(names))) <= WARN_DOUBTFUL_PARTS * len(names):
        return ()
    labels = ", ".join(names[part] for part in doubtful[:10]) + (", ..." if len(doubtful) > 10 else "")
    return (f"Some boundaries follow no clear joint, neck or crease, so these parts may be arbitrary: {labels}.",)
