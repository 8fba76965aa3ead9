"""Small values to write to files, and what a refusal must look like."""

import numpy as np
import pytest
import SimpleITK as sitk

from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.geometry.polymesh import PolyMesh


def rich_mesh(origin=(0, 0, 0)):
    """Two quads and two triangles with every kind of array."""
    random = np.random.default_rng(0)
    directions = random.normal(size=(12, 3))
    point_data = {
        "RGB": random.integers(0, 256, (12, 3), np.uint8),
        "Normals": directions / np.linalg.norm(directions, axis=1, keepdims=True),
        "TCoords": random.integers(0, 65, (12, 2)).astype(np.float32) / 64,
        "label": np.array(["nasion", "left ear", 'a "b", c', "=1+1", "007", "Ångström", "#7", *"hijkl"]),
        "wall thickness": random.random(12),
        "pair": random.integers(-9, 9, (12, 2)).astype(np.int32),
    }
    corners = np.array([0, 1, 2, 3, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11])
    face_data = {"part": np.array([3, 1, 4, 1], np.int32)}
    return PolyMesh(50 * random.random((12, 3)) + origin, corners, np.array([0, 4, 7, 10, 14]), point_data, face_data)


def oblique_image(dtype=np.int16):
    turn = np.array([[2, -1, 2], [2, 2, -1], [-1, 2, 2]]) / 3
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = turn * [2.5, 0.75, -0.5], [12, -30, 7]
    return Image(np.random.default_rng(0).integers(0, 200, (4, 10, 12)).astype(dtype), affine)


def lps(points):
    return np.asarray(points) * [-1, -1, 1]


def saved(folder, name, content):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def assert_refused(action, path, cause=None):
    """`action(path)` raises one line that names the file once, and the cause."""
    with pytest.raises(InputError, match=cause) as refusal:
        action(path)
    message = str(refusal.value)
    assert message.startswith(f"{path}: ") and not message.startswith(f"{path}: {path}")
    assert message.isprintable()


def save_series(folder, number=1, heights=(0, 2.5, 5, 7.5), tilt=0.0):
    """Files whose names run against their order. Slice k holds k + 1."""
    folder.mkdir(exist_ok=True)
    for index, height in enumerate(heights):
        image = sitk.GetImageFromArray(np.full((1, 10, 12), index + 1, np.int16))
        image.SetSpacing((0.5, 0.75, 1))
        tags = {
            "0008|0060": "CT",
            "0008|103e": f"Phase {number}",
            "0020|000d": "1.2.3",
            "0020|000e": f"1.2.3.{number}",
            "0020|0011": str(number),
            "0020|0032": f"10\\{20 + tilt * height}\\{height}",
            "0020|0037": "1\\0\\0\\0\\1\\0",
        }
        for tag, value in tags.items():
            image.SetMetaData(tag, value)
        writer = sitk.ImageFileWriter()
        writer.KeepOriginalImageUIDOn()
        writer.SetImageIO("GDCMImageIO")
        writer.SetFileName(str(folder / f"IM{number}{9 - index}"))
        writer.Execute(image)
    return folder
