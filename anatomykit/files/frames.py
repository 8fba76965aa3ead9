"""Files are LPS unless they say otherwise, and the world is RAS."""

import dataclasses
from collections.abc import Mapping
from typing import Literal, TypeAlias

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.geometry.polymesh import NORMALS, PolyMesh

Frame: TypeAlias = Literal["LPS", "RAS"]

#: Homogeneous, from RAS to LPS and from LPS to RAS.
FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])


def frame_comment(frame: Frame) -> str:
    return f"AnatomyKit output. SPACE={frame}"


def stated_frame(header: bytes) -> Frame:
    return "RAS" if b"SPACE=RAS" in header else "LPS"


def flipped(polymesh: PolyMesh) -> PolyMesh:
    """In the other frame. Only signs change, so flipping twice gives the same bits."""
    return dataclasses.replace(
        polymesh,
        points=_negate_x_and_y(polymesh.points),
        point_data=_flip_normals(polymesh.point_data),
        face_data=_flip_normals(polymesh.face_data),
    )


def _flip_normals(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name: _negate_x_and_y(values) if name == NORMALS else values for name, values in arrays.items()}


def _negate_x_and_y(vectors: Array) -> Array:
    # Several times faster than broadcasting a product over rows of three.
    negated = -(vectors if vectors.dtype.kind == "f" else vectors.astype(np.float64))
    negated[:, 2] = vectors[:, 2]
    return negated
