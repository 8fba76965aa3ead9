"""Draws a saved scene as a grid of shots, which standard input lists by column. Run as a child process."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkIOImage import vtkPNGWriter

from anatomykit.compute.arrays import Array
from anatomykit.files.outputs import whole_file
from anatomykit.scene.examples import Shot
from anatomykit.scene.offscreen import OffscreenViews, has_opengl

OPENGL_WORKS = "OpenGL works"
_TILE = (320, 340)


def draw(scene_path: Path, columns: list[list[dict[str, Any]]]) -> Array:
    scene = slicer.mrmlScene
    if not scene.ReadFromMRB(str(scene_path.resolve()), True):
        raise OSError(f"{scene_path}: the scene could not be read")
    views, strips = OffscreenViews(scene, *_TILE), []
    for column in columns:
        shots = [
            Shot(
                nodes=tuple(map(scene.GetNodeByID, tile["nodes"])),
                **{layer: scene.GetNodeByID(id_) for layer, id_ in tile["layers"].items()},
            )
            for tile in column
        ]
        framing = tuple(node for shot in shots for node in shot.nodes)
        tiles = [views.picture(shot, tile["caption"], framing) for shot, tile in zip(shots, column, strict=True)]
        strips.append(np.vstack([np.pad(tile, ((1, 1), (1, 1), (0, 0)), constant_values=90) for tile in tiles]))
    return np.hstack(strips)


def write_png(path: Path, pixels: Array) -> None:
    image, writer = vtkImageData(), vtkPNGWriter()
    image.SetDimensions(pixels.shape[1], pixels.shape[0], 1)
    image.GetPointData().SetScalars(numpy_to_vtk(pixels[::-1].reshape(-1, 3), deep=True))
    writer.SetInputData(image)
    writer.WriteToMemoryOn()
    writer.Write()
    with whole_file(path) as temporary:
        temporary.write_bytes(memoryview(writer.GetResult()))


if __name__ == "__main__" and has_opengl():
    print(OPENGL_WORKS, flush=True)
    write_png(Path(sys.argv[2]), draw(Path(sys.argv[1]), json.load(sys.stdin)))
