"""How a job is put to the benchmark."""

import contextlib
import importlib
import io
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from anatomykit.files.polymeshes import write_polymesh
from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.geometry.rigid import Rigid, rotations_by
from anatomykit_cli import main

#: Within the reach of the peers, which search only near their start.
MOTION = Rigid(rotations_by(np.radians([8.0, -12.0, 15.0])), np.array([9.0, -14.0, 6.0]))


class Race(NamedTuple):
    """One case: our command's words, and the arguments of the peer's function."""

    ours: tuple
    theirs: tuple = ()


class Workload(NamedTuple):
    """`write(folder, size)` makes the files, and returns their description and the races. `size` counts from 0.

    The folder is the job's own. `peer` is a module of `benchmarks.peers` and a function in it.
    """

    write: Callable
    peer: tuple = ()


def run_command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        if main([*map(str, arguments), "--device", "cpu"]):
            raise RuntimeError(errors.getvalue())


def peer_function(package, function):
    return getattr(importlib.import_module(f"benchmarks.peers.{package}"), function)


def written(path, value):
    """A mesh, a PolyMesh or a SimpleITK image."""
    if isinstance(value, sitk.Image):
        sitk.WriteImage(value, str(path))
    else:
        write_polymesh(path, value if isinstance(value, PolyMesh) else PolyMesh.of_mesh(value))
    return path


def rescaled(image, factor, interpolator=sitk.sitkLinear):
    """The same field of view in `factor` times as many voxels."""
    return image if factor == 1 else regridded(image, np.multiply(image.GetSize(), factor ** (1 / 3)), interpolator)


def regridded(image, sides, interpolator=sitk.sitkLinear):
    sides = np.rint(sides).astype(int)
    steps = image.GetSize() / sides
    origin = image.TransformContinuousIndexToPhysicalPoint((steps - 1) / 2)
    grid = origin, steps * image.GetSpacing(), image.GetDirection()
    return sitk.Resample(
        image, sides.tolist(), sitk.Transform(), interpolator, *grid, useNearestNeighborExtrapolator=True
    )


def voxel_count(images):
    return f"{np.mean([image.GetNumberOfPixels() for image in images]) / 1e6:.2g}M voxels"
