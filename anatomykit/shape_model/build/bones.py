"""Several bones in one model: which shell is which bone, and each bone's own alignment."""

from typing import NamedTuple

import numpy as np
import scipy

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.graphs import connected_components
from anatomykit.compute.groups import count_by, sum_by
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.errors import InputError
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.topology import half_edges, select_faces
from anatomykit.geometry.vectors import length
from anatomykit.shape_model import thresholds
from anatomykit.shape_model.frames import UnitFrame
from anatomykit.shape_model.pose.whole import AlignedBone, ReferenceBone
from anatomykit.shape_model.preprocess.training_set import TrainingSet


class Bone(NamedTuple):
    """One bone of the template in its own unit frame, its vertices' `rows`, and that bone of each subject."""

    shape: Mesh
    rows: Array
    aligned: list[AlignedBone]


def label_vertices(shape: Mesh, source: Mesh, shells: Array) -> Array:
    """For each vertex of a shape that lies on `source`, the shell that most of its connected component lies on."""
    count, components = connected_components(len(shape.vertices), *half_edges(shape.faces))
    nearest = shells[NeighbourIndex(source.face_centres).nearest(shape.vertices, slack=0.5)[1]]
    width = int(shells.max()) + 1
    return count_by(components * width + nearest, count * width).reshape(count, width).argmax(axis=1)[components]


def split_bones(
    training: TrainingSet, reference: ReferenceBone, aligned: list[AlignedBone]
) -> tuple[list[Bone], list[str]]:
    """The bones of subjects that are aligned as wholes, and warnings of subjects whose shells are not those bones."""
    xp = namespace(reference.shape.vertices)
    if training.bone_count == 1:
        return [Bone(reference.shape, xp.arange(len(reference.shape.vertices)), aligned)], []
    of_vertex = label_vertices(reference.mesh, training.template(), training.shells[training.template_number()])
    of_face, labels, warnings = of_vertex[reference.mesh.faces[:, 0]], [], []
    usual_cost = np.quantile(sorted(whole.cost for whole in aligned)[1:], 0.5, method="lower")
    for whole, shells in zip(aligned, training.shells, strict=True):
        labels.append(
            shells if training.are_matched else match_shells(whole.in_unit_frame(), shells, reference.shape, of_face)
        )
        if (count := int(shells.max()) + 1) != training.bone_count:
            found = f"{whole.mesh.name} has {count} shell{'s' * (count > 1)} and most have {training.bone_count}"
            has_all = all(bool((labels[-1] == number).any()) for number in range(training.bone_count))
            if not has_all or whole.cost > thresholds.UNUSUAL_RESIDUAL_RATIO * usual_cost:
                raise InputError(f"{found}, and it cannot be divided into their bones; leave it out")
            lost = float(whole.mesh.face_areas[labels[-1] < 0].sum()) / whole.mesh.size**2
            warnings.append(f"{found}, so it was divided by position, and {lost:.0%} of it is left out.")
    bones = []
    for number in range(training.bone_count):
        own = ReferenceBone(select_faces(reference.mesh, of_face == number))
        parts = [
            _align_part(own, select_faces(whole.mesh, label == number), whole, reference.frame)
            for whole, label in zip(aligned, labels, strict=True)
        ]
        bones.append(Bone(own.shape, xp.flatnonzero(of_vertex == number), parts))
    return bones, warnings


def match_shells(mesh: Mesh, shells: Array, template: Mesh, bones: Array) -> Array:
    """The bone of each face of a mesh that is aligned with the template, or -1. `bones` gives the template's faces'.

    As many shells as bones are paired one to one, by position and size. Otherwise a shell is a piece of the bone that
    it lies on, is split if it lies on several, and is no bone if it lies on none.
    """
    xp, count, bone_count = namespace(shells), int(shells.max()) + 1, int(bones.max()) + 1
    if count == bone_count:
        ours, theirs = _centres_and_sizes(mesh, shells, count), _centres_and_sizes(template, bones, count)
        return xp.asarray(scipy.optimize.linear_sum_assignment(length(ours[:, None] - theirs) ** 2)[1])[shells]
    distances, near = NeighbourIndex(template.face_centres).nearest(mesh.face_centres, slack=0.2)
    nearest, areas = bones[near], sum_by(shells, mesh.face_areas, count)
    shares = sum_by(shells * bone_count + nearest, mesh.face_areas, count * bone_count).reshape(count, -1)
    is_whole = shares.max(axis=1) > thresholds.SHELL_ON_ONE_BONE * areas
    is_off = sum_by(shells, distances * mesh.face_areas, count) > thresholds.SHELL_OFF_BONES * areas
    return xp.where(is_off[shells], -1, xp.where(is_whole[shells], shares.argmax(axis=1)[shells], nearest))


def _centres_and_sizes(mesh: Mesh, labels: Array, count: int) -> Array:
    areas = sum_by(labels, mesh.face_areas, count)[:, None]
    moments = sum_by(labels, mesh.face_centres * mesh.face_areas[:, None], count)
    return np.concatenate(download((moments / areas, areas**0.5 / 2)), axis=1)


def _align_part(reference: ReferenceBone, mesh: Mesh, whole: AlignedBone, frame: UnitFrame) -> AlignedBone:
    """From the pose of the whole, since a small bone may look alike in several, unless a joint has clearly moved."""
    start = UnitFrame(mesh.centroid, whole.frame.axes @ frame.axes.T @ reference.frame.axes, mesh.size)
    near = reference.align_from(AlignedBone(mesh, start, whole.cost, whole.is_mirrored))
    [anywhere] = reference.align_meshes([mesh], (-1 if whole.is_mirrored else 1,))
    return anywhere if thresholds.SIDE_PROOF**2 * anywhere.cost < near.cost else near
