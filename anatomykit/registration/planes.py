"""Registering single slices in their own planes."""

import math
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.geometry.plane import flattened, is_single_slice, lifted, plane_frame
from anatomykit.geometry.rigid import Rigid, rotations_by
from anatomykit.geometry.vectors import apply_affine

#: Slices tilted further than this against each other do not say which of their faces belong together.
_SAME_FACE_DEGREES = 30


@dataclass(frozen=True, eq=False)
class Placed:
    """An image in its own 2D or 3D coordinates, and the rigid 4 x 4 matrix from those to the world."""

    image: Image
    frame: Array

    def point_in_world(self, point: Array) -> Array:
        return apply_affine(self.frame, np.pad(point, (0, 3 - len(point))))

    def pose_in(self, fixed: "Placed", centroid: Array) -> Rigid:
        """Where the image lies now. A slice is laid in the fixed one's plane by the smallest turn about `centroid`."""
        if self.image.ndim == 3:
            return Rigid.identity()
        between = np.linalg.inv(fixed.frame) @ self.frame
        angle = np.arctan2(between[1, 0] - between[0, 1], between[0, 0] + between[1, 1])
        return Rigid.about(rotations_by(np.array([angle])), centroid, between[:2, :2] @ centroid + between[:2, 3])

    def motion_onto(self, fixed: "Placed", matrix: Array) -> Array:
        """The world motion for a homogeneous `matrix` from these coordinates to those of `fixed`."""
        return fixed.frame @ (lifted(matrix) if len(matrix) == 3 else matrix) @ np.linalg.inv(self.frame)

    def turned_over(self) -> "Placed":
        """A slice seen from its other side."""
        image = Image(self.image.voxels, np.diag([1.0, -1, 1]) @ self.image.affine, self.image.name)
        return Placed(image, self.frame @ np.diag([1.0, -1, -1, 1]))


def placed_pair(fixed: Image, moving: Image) -> tuple[Placed, list[Placed]]:
    """The fixed image, and each way of looking at the moving one that could match it."""
    if is_single_slice(fixed) != is_single_slice(moving):
        flat, solid = (fixed, moving) if is_single_slice(fixed) else (moving, fixed)
        other = solid.name or "the other image"
        raise InputError(f"it is a single slice and {other} is a volume; give two slices or two volumes", flat.name)
    if not is_single_slice(fixed):
        return Placed(fixed, np.eye(4)), [Placed(moving, np.eye(4))]
    target, source = (Placed(flattened(image), plane_frame(image)) for image in (fixed, moving))
    opposed = -math.cos(math.radians(_SAME_FACE_DEGREES))
    faces = (source, source.turned_over())
    facing = [float(face.frame[:3, 2] @ target.frame[:3, 2]) for face in faces]
    return target, [face for face, cosine in zip(faces, facing, strict=True) if cosine > opposed]
