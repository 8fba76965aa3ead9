"""Where the contour starts: the mean shape in the organ's usual place, or a drawn outline."""

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.shape_prior.grids import centre_of, covers, cropped
from anatomykit.shape_prior.level_set import plausible
from anatomykit.shape_prior.pose import Pose, unturned_pose
from anatomykit.shape_prior.prior import Prior


def from_mean_shape(prior: Prior, image: Image) -> tuple[Pose, Array]:
    """The pose, and phi on the frame under it."""
    pose = Pose(centre_of(image) + prior.usual_offset, np.eye(prior.dimension), prior.usual_size)
    if not covers(image, pose.centre):
        raise InputError(
            "the organ's usual place is outside it; mark the organ with a rough label (--init)", image.name
        )
    return pose, prior.shapes.mean(axis=0, dtype=np.float32)


def from_outline(prior: Prior, mask: Image) -> tuple[Pose, Array]:
    """The same from a mask that is not empty. A mark that covers no cell places the mean shape."""
    mask = cropped(mask)
    pose = plausible(prior, unturned_pose(mask))
    phi = prior.frame.distances(mask, pose)
    return pose, prior.shapes.mean(axis=0, dtype=np.float32) if phi is None else phi
