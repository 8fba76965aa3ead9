"""Linear transforms as ITK stores them: from fixed points to moving points, in LPS."""

import re
import shutil
import tempfile
from pathlib import Path

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.errors import InputError
from anatomykit.files.formats import TRANSFORM_OUTPUTS, require_suffix
from anatomykit.files.frames import FLIP
from anatomykit.files.inputs import naming, reading
from anatomykit.files.native import itk_faults, itk_path
from anatomykit.files.outputs import whole_file

_LAST_LINE = re.compile(rb"FixedParameters:.*\s*\Z")


def write_transform(path: Path, moving_to_fixed: Array, dimension: int = 3) -> None:
    """`moving_to_fixed` is 4 x 4 in RAS. With dimension 2, it must keep axial planes axial."""
    import SimpleITK as sitk

    require_suffix(path, TRANSFORM_OUTPUTS)
    with whole_file(path) as temporary, naming(path):
        matrix = FLIP @ _inverse(moving_to_fixed) @ FLIP
        if dimension == 2 and np.abs([matrix[2, :2], matrix[:2, 2]]).max() > 1e-6:
            raise InputError("the motion leaves the image's plane, so it is not a 2D transform")
        linear, shift = matrix[:dimension, :dimension], matrix[:dimension, 3]
        with itk_faults("it cannot be written"):
            sitk.WriteTransform(sitk.AffineTransform(linear.ravel().tolist(), shift.tolist()), itk_path(temporary))


def read_transform(path: Path) -> Array:
    """The 4 x 4 RAS matrix that moves the moving data onto the fixed. A 2D transform keeps z."""
    import SimpleITK as sitk

    with reading(path, TRANSFORM_OUTPUTS) as suffix, tempfile.TemporaryDirectory() as folder:
        # ITK knows only lower-case suffixes.
        copy = shutil.copyfile(path, Path(folder, f"transform{suffix}"))
        with itk_faults("it is not an ITK transform, or is damaged"):
            transform = sitk.ReadTransform(itk_path(copy))
        dimension = transform.GetDimension()
        # ITK takes a missing centre of rotation or missing parameters for zeros.
        if suffix != ".h5" and not _LAST_LINE.search(copy.read_bytes()):
            raise InputError("it is cut short")
        if not transform.IsLinear():
            raise InputError("it holds a warp, and a linear transform is needed")
        origin = [0.0] * dimension
        matrix = np.eye(4)
        matrix[:dimension, 3] = transform.TransformPoint(origin)
        for axis, direction in enumerate(np.eye(dimension).tolist()):
            matrix[:dimension, axis] = transform.TransformVector(direction, origin)
        return FLIP @ _inverse(matrix) @ FLIP


def _inverse(matrix: Array) -> Array:
    if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix[:3, :3]) < 3:
        raise InputError("the transform is not finite or cannot be inverted")
    return np.linalg.inv(matrix)
