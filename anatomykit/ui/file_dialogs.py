"""The panels' own Load and Save, which read what Slicer's readers lose or misread."""

from pathlib import Path

import qt
import slicer

from anatomykit.errors import InputError
from anatomykit.files.formats import ARCHIVE_OUTPUTS, IMAGE_INPUTS, POLYMESH_INPUTS, suffix_of
from anatomykit.files.outputs import check_output
from anatomykit.scene.archives import read_archive
from anatomykit.scene.nodes import Node, users_turn
from anatomykit.scene.views import present, shot_of
from anatomykit.scene.workspace import Workspace
from anatomykit.ui.jobs import ARCHIVES, LABELS, MODELS, VOLUMES, Input

_SUFFIXES = {MODELS: POLYMESH_INPUTS, VOLUMES: IMAGE_INPUTS, LABELS: IMAGE_INPUTS, ARCHIVES: ARCHIVE_OUTPUTS}


def suffixes_for(declared: Input) -> tuple[str, ...]:
    """The formats of the files that can stand for this input."""
    return tuple(dict.fromkeys(suffix for kind in _kinds(declared) for suffix in _SUFFIXES[kind]))


def load(declared: Input) -> Node:
    """A node that suits the input, from a file that the user picks; None if they pick none."""
    kinds, title = _kinds(declared), f"Load {declared.label.lower()}"
    with users_turn(slicer.mrmlScene):
        chosen = qt.QFileDialog.getOpenFileName(None, title, "", _filter(suffixes_for(declared)))
    if not chosen:
        return None
    path, workspace = Path(chosen), Workspace(slicer.mrmlScene)
    if ARCHIVES in kinds:
        node = workspace.load_archive(path)
        if (kind := read_archive(node).kind) != declared.archive_kind:
            raise InputError(f"it holds a {kind}, and a {declared.archive_kind} is needed", path.name)
        return node
    if MODELS in kinds and (suffix_of(path) not in IMAGE_INPUTS or kinds == [MODELS]):
        node = workspace.load_model(path)
    else:
        node = workspace.load_volume(path, labels=VOLUMES not in kinds)
    present(slicer.mrmlScene, shot_of([node]))
    return node


def save_archive(node: Node) -> None:
    if (path := ask_where_to_save(node.GetName(), ARCHIVE_OUTPUTS)) is not None:
        Workspace(slicer.mrmlScene).save_archive(node, path)


def ask_where_to_save(name: str, suffixes: tuple[str, ...]) -> Path | None:
    suggestion = name if suffix_of(Path(name)) in suffixes else name + suffixes[0]
    with users_turn(slicer.mrmlScene):
        chosen = qt.QFileDialog.getSaveFileName(None, f"Save {name}", suggestion, _filter(suffixes))
    if not chosen:
        return None
    check_output(Path(chosen), suffixes, [])
    return Path(chosen)


def _kinds(declared: Input) -> list[tuple[str, ...]]:
    return [kind for kind in _SUFFIXES if set(kind) & set(declared.classes)]


def _filter(suffixes: tuple[str, ...]) -> str:
    return f"Supported files ({' '.join('*' + suffix for suffix in suffixes)});;All files (*)"
