"""Training shapes brought to one position, rotation and size, as signed distance maps on one grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.batches import map_with_progress
from anatomykit.compute.progress import Progress
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.geometry.rigid import fit_rigid
from anatomykit.shape_prior.grids import Frame, cropped
from anatomykit.shape_prior.pose import Pose, Template, outline, unturned_pose

_STAGE = "Aligning the shapes"


@dataclass(frozen=True, eq=False)
class Alignment:
    """`shapes` is (n, *frame.shape), and each pose takes its shape back to where it came from."""

    frame: Frame
    shapes: Array
    poses: list[Pose]


def align(masks: Sequence[Image], progress: Progress) -> Alignment:
    """Turn every shape onto the first, as the paper does, and then onto their mean, which favours none of them."""
    like = masks[0].voxels

    def measured(mask: Image) -> tuple[Image, Pose, Array]:
        box = cropped(mask)
        pose = unturned_pose(box)
        return box, pose, outline(box, pose)

    boxes, poses, outlines = map(
        list, zip(*map_with_progress(measured, masks, like, _STAGE, progress.part(0, 0.1)), strict=True)
    )
    first = _mean_template(boxes[:1], poses[:1], outlines[:1], progress.part(0.1, 0.1))
    turns = map_with_progress(
        lambda points: first.best_turn(points, outlines[0]), outlines, like, _STAGE, progress.part(0.1, 0.3)
    )
    poses = _about_mean_turn(list(map(Pose.turned, poses, turns)))
    mean = _mean_template(boxes, poses, outlines, progress.part(0.3, 0.45))
    starts = [(points, pose.rotation) for points, pose in zip(outlines, poses, strict=True)]
    turns = map_with_progress(lambda start: mean.nearest_turn(*start), starts, like, _STAGE, progress.part(0.45, 0.5))
    poses = _about_mean_turn(list(map(Pose.turned, poses, turns)))
    return _rasterised(boxes, poses, outlines, progress.part(0.5, 1))


def _mean_template(masks: list[Image], poses: list[Pose], outlines: list[Array], progress: Progress) -> Template:
    aligned = _rasterised(masks, poses, outlines, progress)
    return Template(Image(aligned.shapes.mean(axis=0), aligned.frame.affine))


def _about_mean_turn(poses: list[Pose]) -> list[Pose]:
    """The poses with the shape frame turned so that, on average, its axes are the world's."""
    axes = np.concatenate([pose.rotation.T for pose in poses])
    own_axes = np.tile(np.eye(axes.shape[1]), (len(poses), 1))
    mean = fit_rigid(np.vstack([own_axes, -own_axes]), np.vstack([axes, -axes])).rotation
    return [pose.turned(pose.rotation @ mean.T) for pose in poses]


def _rasterised(masks: list[Image], poses: list[Pose], outlines: list[Array], progress: Progress) -> Alignment:
    xp = namespace(outlines[0])
    points = xp.concatenate([each @ xp.asarray(pose.rotation) for each, pose in zip(outlines, poses, strict=True)])
    finest = np.median([mask.spacing.min() / pose.size for mask, pose in zip(masks, poses, strict=True)])
    frame = Frame.around(download(points.min(axis=0)), download(points.max(axis=0)), float(finest))

    def distances(index: int) -> Array:
        shape = frame.distances(masks[index], poses[index])
        if shape is None:
            raise InputError("its label is too thin or scattered to be a shape", masks[index].name)
        return shape

    shapes = map_with_progress(distances, range(len(masks)), points, _STAGE, progress)
    return Alignment(frame, xp.stack(shapes), poses)
