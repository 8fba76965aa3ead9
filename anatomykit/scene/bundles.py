"""Whole scenes as .mrb files."""

from pathlib import Path

from anatomykit.files.outputs import whole_file
from anatomykit.scene.nodes import Scene


def save_scene(scene: Scene, path: Path) -> None:
    with whole_file(path) as temporary:
        if not scene.WriteToMRB(str(temporary.resolve())):
            raise OSError(f"{path}: the scene could not be written")
