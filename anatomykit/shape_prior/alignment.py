"""Training shapes brought to one position, rotation and size, as signed distance maps on one grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.progress import Progress
from anatomykit.compute.threads import map_on_cores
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
    boxes, poses, outlines = [], [], []
    for index, mask in enumerate(masks):
        progress(_STAGE, 0.1 * index / len(masks))
        boxes.append(cropped(mask))
        poses.append(unturned_pose(boxes[-1]))
        outlines.append(outline(boxes[-1], poses[-1]))
    first = _mean_template(_rasterised(boxes[:1], poses[:1], outlines[:1], progress.part(0.1, 0.1)))
    for index, points in enumerate(outlines):
        progress(_STAGE, 0.1 + 0.1 * index / len(masks))
        poses[index] = poses[index].turned(first.best_turn(points, outlines[0]))
    poses = _about_mean_turn(poses)
    mean = _mean_template(_rasterised(boxes, poses, outlines, progress.part(0.2, 0.55)))
    for index, points in enumerate(outlines):
        progress(_STAGE, 0.55 + 0.05 * index / len(masks))
        poses[index] = poses[index].turned(mean.nearest_turn(points, poses[index].rotation))
    return _rasterised(boxes, _about_mean_turn(poses), outlines, progress.part(0.6, 1))


def _mean_template(aligned: Alignment) -> Template:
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

    shapes: list[Array] = []
    for batch in np.array_split(np.arange(len(masks)), -(-len(masks) // 4)):
        progress(_STAGE, len(shapes) / len(masks))
        shapes += map_on_cores(distances, batch.tolist(), points)
    return Alignment(frame, xp.stack(shapes), poses)
