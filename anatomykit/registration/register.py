"""The registration job."""

from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace, upload
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.geometry.image import Image
from anatomykit.geometry.rigid import Rigid
from anatomykit.registration.features import Features, features_of
from anatomykit.registration.figures import motion_figures
from anatomykit.registration.matching import best_match
from anatomykit.registration.planes import Placed, placed_pair
from anatomykit.registration.robust import robust_matches
from anatomykit.registration.settings import RegistrationSettings
from anatomykit.registration.similarity import mutual_information
from anatomykit.registration.tilt import kmeans_poses
from anatomykit.report import Report

#: A result is doubtful if fewer of the moving edge points than this lie within a voxel of a fixed one.
_FEWEST_MATCHED_PERCENT = 60
#: Resampling noise alone can take this share of the mutual information from an aligned pair.
_HARMLESS_LOSS = 0.1


@dataclass(frozen=True, kw_only=True, eq=False)
class Registration(Report):
    """`matrix`, 4 x 4 and on the host, moves the moving image onto the fixed one in world RAS."""

    matrix: Array


def register(fixed: Image, moving: Image, settings: RegistrationSettings, progress: Progress = SILENT) -> Registration:
    """Align two volumes, or two single slices in their own planes.

    The method is that of Chen, Hou, Liu and Lei, "Medical image registration using improved k-means clustering".
    """
    target, faces = placed_pair(fixed, moving)
    features = features_of(target.image, settings.edge_threshold, progress.part(0.0, 0.25))
    bounds = np.linspace(0.25, 1, len(faces) + 1).tolist()
    results = [
        _register_face(target, features, face, settings, progress.part(*bounds[index : index + 2]))
        for index, face in enumerate(faces)
    ]
    progress("Done", 1.0)
    return max(results, key=lambda result: result.figures["mutual_information_after"])


def _register_face(
    target: Placed, fixed: Features, source: Placed, settings: RegistrationSettings, progress: Progress
) -> Registration:
    moving = features_of(source.image, settings.edge_threshold, progress.part(0.0, 0.3))
    centroid = download(moving.tilt.centroid)
    index, points = NeighbourIndex(fixed.edges.points), moving.edges.points[: settings.edge_points]
    voxel = max(features.fine.voxel_volume ** (1 / features.fine.ndim) for features in (fixed, moving))
    current = upload(source.pose_in(target, centroid), namespace(points))[None]
    starts = kmeans_poses(fixed.tilt, moving.tilt) if settings.start == "kmeans" else current
    published = best_match(points, index, starts, settings.iterations, progress.part(0.3, 0.7))
    poses = _joined(current, published[None])
    if settings.method == "default":
        seeds = _joined(poses, starts) if settings.start == "kmeans" else poses
        poses = _joined(poses, robust_matches(moving.edges, fixed.edges, index, seeds, voxel, progress.part(0.7, 1.0)))
    information = download(mutual_information(fixed, moving, poses)).tolist()
    chosen = int(np.argmax(information)) if settings.method == "default" else 1
    distances = index.nearest(poses[chosen].apply(points))[0]
    matched = 100 * float((distances < voxel).mean())
    matrix = source.motion_onto(target, poses[chosen].matrix())
    figures = {
        **motion_figures(matrix, source.point_in_world(centroid)),
        "edge_rms_mm": float((distances**2).mean()) ** 0.5,
        "edges_matched_percent": matched,
        "mutual_information_before": information[0],
        "mutual_information_after": information[chosen],
    }
    return Registration(
        matrix=matrix, figures=figures, warnings=_warnings(matched, information[0], information[chosen])
    )


def _joined(*batches: Rigid) -> Rigid:
    join = namespace(batches[0].rotation).concatenate
    return Rigid(join([batch.rotation for batch in batches]), join([batch.translation for batch in batches]))


def _warnings(matched_percent: float, before: float, after: float) -> tuple[str, ...]:
    warnings = []
    if matched_percent < _FEWEST_MATCHED_PERCENT:
        warnings.append(f"Only {matched_percent:.0f}% of the moving image's edges found a match; check the overlay.")
    if after < (1 - _HARMLESS_LOSS) * before:
        warnings.append("The intensities agree less well than before, so the images were probably better aligned.")
    return tuple(warnings)
