"""Whole scenes as .mrb files."""

import shutil
import tempfile
from pathlib import Path

from anatomykit.files.outputs import whole_file
from anatomykit.scene.nodes import Scene, nodes_of_class


def save_scene(scene: Scene, path: Path) -> None:
    # Slicer names each file after its node, and cannot open a scene that lists a file with an ampersand.
    for node in nodes_of_class(scene, "vtkMRMLStorableNode"):
        if "&" in (node.GetName() or "") and node.AddDefaultStorageNode() and (storage := node.GetStorageNode()):
            storage.SetFileName(f"{node.GetID()}.{storage.GetDefaultWriteFileExtension()}")
    # Slicer names the scene inside the bundle after the file, so it is packed under its final name.
    with whole_file(path) as partial, tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder) / f"{path.stem.strip('. ') or 'scene'}.mrb"
        if not scene.WriteToMRB(str(bundle)):
            raise OSError("Slicer could not pack the scene")
        shutil.copyfile(bundle, partial)
