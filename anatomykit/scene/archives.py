"""Shape models and priors in the scene, as text nodes, so that a saved scene is whole on another machine."""

import base64
import binascii
from pathlib import Path

from anatomykit.errors import InputError
from anatomykit.geometry.archive import Archive
from anatomykit.scene.nodes import Node, Scene, Source, add_node, is_a, name_of, node_of, wrong_kind

#: The node attribute that holds the archive's kind, for node selectors to filter on.
KIND_ATTRIBUTE = "AnatomyKit.Kind"


def add_archive(scene: Scene, archive: Archive, name: str) -> Node:
    node = add_node(scene, "vtkMRMLTextNode", name)
    node.SetAttribute(KIND_ATTRIBUTE, archive.kind)
    node.SetForceCreateStorageNode(node.CreateStorageNodeAlways)
    node.SetText(base64.b64encode(archive.to_bytes()).decode())
    return node


def read_archive(source: Source) -> Archive:
    if isinstance(source, Path):
        from anatomykit.files import archives

        return archives.read_archive(source)
    if not is_a(source, "vtkMRMLTextNode"):
        raise wrong_kind(source, "an AnatomyKit model or prior")
    try:
        content = base64.b64decode((node_of(source).GetText() or "").encode())
    except binascii.Error as error:
        raise InputError("it is not an AnatomyKit model or prior", name_of(source)) from error
    return Archive.from_bytes(content, name_of(source))
