"""Giving every training subject the template's vertices, one bone at a time."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, download, host_stage, namespace
from anatomykit.compute.batches import map_in_groups
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.rigid import fit_rigid
from anatomykit.geometry.topology import boundary_edges, neighbour_mean_matrix
from anatomykit.geometry.vectors import dot, length
from anatomykit.shape_model.barycentric import BarycentricPoints
from anatomykit.shape_model.build.bones import Bone, split_bones
from anatomykit.shape_model.build.nonrigid_icp import Guides, NonRigidIcp
from anatomykit.shape_model.build.procrustes_pca import mirror_images
from anatomykit.shape_model.build.rigid_alignment import align_bones
from anatomykit.shape_model.build.training_landmarks import (
    TrainingLandmarks,
    distances_to,
    find_strays,
    locate_landmarks,
    median_points,
)
from anatomykit.shape_model.frames import UnitFrame
from anatomykit.shape_model.pose.whole import AlignedBone, ReferenceBone
from anatomykit.shape_model.preprocess.training_set import TrainingSet

#: So many bones are enough for the first mean, which only has to be nearer to each bone than the template is.
_FIRST_MEAN_FROM = 6
_RELAXATIONS = 10
#: A core smooths the moves of a few bones in little more time than those of one.
_TOGETHER = 3


class CorrespondedShapes(NamedTuple):
    """`shapes`, (subjects, n, 3), each lie on their own mesh, and so are mirrored where `is_mirrored` says.

    `is_stray`, (subjects, l), marks the landmarks that were kept from guiding them, if any guided.
    """

    shapes: Array
    is_mirrored: list[bool]
    is_symmetric: bool = False
    is_stray: Array | None = None
    warnings: tuple[str, ...] = ()


def find_correspondence(
    training: TrainingSet, template: Mesh, marks: TrainingLandmarks, may_mirror: bool,
    progress: Progress,
) -> CorrespondedShapes:  # fmt: skip
    """Groupwise registration of subjects in any pose. They are aligned whole, and then each bone by itself."""
    xp, reference = namespace(template.vertices), ReferenceBone(_relax_vertices(template))
    aligned, is_symmetric = align_bones(
        reference, training.meshes, progress.part(0, 0.15), may_mirror=may_mirror, landmarks=marks
    )
    bones, warnings = split_bones(training, reference, aligned)
    owners = _bone_of_landmark(bones, marks)
    shapes, is_stray = xp.zeros((len(aligned), *template.vertices.shape)), np.zeros_like(marks.is_given)
    for number, bone in enumerate(bones):
        own = replace(marks, is_given=marks.is_given & (owners == number))
        report = progress.part(0.15, 1).part(number / len(bones), (number + 1) / len(bones))
        shapes[:, bone.rows], strays = _register_bone(bone.shape, bone.aligned, own, report)
        is_stray |= strays
    return CorrespondedShapes(shapes, [each.is_mirrored for each in aligned], is_symmetric, is_stray, tuple(warnings))


def given_correspondence(meshes: Sequence[Mesh], may_mirror: bool) -> CorrespondedShapes:
    """Meshes that are in correspondence already. One whose vertices suit the first's better mirrored is mirrored."""
    xp = namespace(meshes[0].vertices)
    shapes = xp.stack([mesh.vertices for mesh in meshes])
    is_symmetric = align_bones(ReferenceBone(meshes[0]), meshes[:_FIRST_MEAN_FROM], SILENT)[1]
    return CorrespondedShapes(shapes, (may_mirror & mirror_images(shapes)).tolist(), is_symmetric)


def reflect_shapes(shapes: Array, mean: Mesh, progress: Progress) -> Array:
    """The mirror images of symmetric anatomy's shapes, (subjects, n, 3), in the same correspondence."""
    xp, reference = namespace(shapes), ReferenceBone(mean)
    mirror_image = reference.align_mirror_image()
    icp = NonRigidIcp(reference.shape)
    opposite = icp.deform_template(icp.sample_targets([mirror_image]), progress)[0]
    locations = BarycentricPoints.closest(mean, mirror_image.frame.to_world(opposite))
    return locations.interpolate(shapes.transpose(1, 0, 2)).transpose(1, 0, 2) * xp.asarray([-1.0, 1, 1])


def _bone_of_landmark(bones: list[Bone], marks: TrainingLandmarks) -> Array:
    """The number of the bone that each landmark is nearest to, over all the subjects that have it."""
    totals = np.zeros((len(bones), len(marks.names)))
    for at in np.flatnonzero(marks.is_given.any(axis=1)).tolist() if len(bones) > 1 else ():
        totals += [distances_to(marks.points[at], bone.aligned[at].mesh) * marks.is_given[at] for bone in bones]
    return totals.argmin(axis=0)


def _register_bone(
    shape: Mesh, aligned: list[AlignedBone], marks: TrainingLandmarks, progress: Progress
) -> tuple[Array, Array]:
    """The template is deformed onto a few, and their mean onto all. Returns the shapes, and the stray landmarks."""
    xp, frames = namespace(shape.vertices), UnitFrame.stacked([bone.frame for bone in aligned])
    with host_stage("small sets"):
        points = download(frames).to_unit(marks.points)
    is_stray = find_strays(points, marks.is_given)
    is_used = marks.is_given & ~is_stray
    columns = is_used.any(axis=0)
    offsets = length(points - median_points(points, is_used))[:, columns]
    points, is_used = xp.asarray((points * marks.is_given[..., None])[:, columns]), is_used[:, columns]

    def register(
        icp: NonRigidIcp, numbers: Sequence[int], where: BarycentricPoints | None, report: Progress, is_rough: bool
    ) -> Array:
        def register_group(group: Sequence[int], report: Progress) -> list[Array]:
            targets = icp.sample_targets([aligned[at] for at in group], is_rough=is_rough)
            rows = np.array(group)
            guides = None if where is None else Guides(where, points[xp.asarray(rows)], xp.asarray(is_used[rows]))
            return list(icp.deform_template(targets, report, guides, is_rough=is_rough))

        return xp.stack(map_in_groups(register_group, numbers, shape.vertices, report, _TOGETHER))

    icp, few, where = NonRigidIcp(shape), _few_likely(aligned, is_used), None
    rough = register(icp, few, None, progress.part(0, 0.15), True)
    if columns.any():
        rows = np.array(few)
        where = locate_landmarks(shape, rough, points[xp.asarray(rows)], is_used[rows])
        rough = register(icp, few, where, progress.part(0.15, 0.25), True)
    mean = shape.moved(fit_rigid(rough, shape.vertices).apply(rough).mean(axis=0))
    relaxed = _relax_vertices(mean)
    if where is not None:
        where = BarycentricPoints.closest(relaxed, where.interpolate(mean.vertices))
    icp = icp.with_vertices(relaxed.vertices)
    if where is not None and len(suspects := np.flatnonzero(is_stray.any(axis=1))):
        # A landmark that the surface itself leads to is unusual anatomy, and no stray.
        reached = where.interpolate(register(icp, suspects.tolist(), where, SILENT, True).swapaxes(0, 1)).swapaxes(0, 1)
        is_reached = download(length(reached - points[xp.asarray(suspects)])) < offsets[suspects] / 2
        is_stray[np.ix_(suspects, columns)] &= ~is_reached
        is_used = (marks.is_given & ~is_stray)[:, columns]
    found = register(icp, range(len(aligned)), where, progress.part(0.25, 1), False)
    return frames.to_world(found), is_stray


def _few_likely(aligned: list[AlignedBone], has_landmark: Array) -> list[int]:
    """Among the best-aligned three quarters, so that a wrong bone stays out, and with every landmark among them."""
    order = sorted(range(len(aligned)), key=lambda at: aligned[at].cost)
    likely = order[: max(3 * len(order) // 4, 2)]
    marked = [at for at in likely if has_landmark[at].any()]
    likely = marked if len(marked) >= _FIRST_MEAN_FROM else likely
    few = likely[:: math.ceil(len(likely) / _FIRST_MEAN_FROM)]
    for at in order:
        few += [at] if (has_landmark[at] & ~has_landmark[few].any(axis=0)).any() else []
    return few


def _relax_vertices(mesh: Mesh) -> Mesh:
    """Area-weighted tangential smoothing, which spaces the vertices about evenly. A boundary stays where it is."""
    xp, neighbours = namespace(mesh.vertices), neighbour_mean_matrix(mesh)
    rate = xp.full((len(mesh.vertices), 1), 0.5, dtype=mesh.vertices.dtype)
    rate[boundary_edges(mesh)[0]] = 0
    for _ in range(_RELAXATIONS):
        vertices, normals, areas = mesh.vertices, mesh.vertex_normals, mesh.vertex_areas[:, None]
        around = neighbours @ areas
        moves = (neighbours @ (vertices * areas) - vertices * around) / xp.maximum(around, 1e-30)
        mesh = mesh.moved(vertices + rate * (moves - normals * dot(moves, normals)[:, None]))
    return mesh
