"""A scene with files loaded into it as nodes and nodes saved from it as files."""

from pathlib import Path
from typing import Any, TypeVar

from anatomykit.files.formats import IMAGE_INPUTS, suffix_of
from anatomykit.scene import archives, bundles, models, volumes
from anatomykit.scene.logic import JobLogic, Runner
from anatomykit.scene.nodes import Node, Scene, Source, node_of

Logic = TypeVar("Logic", bound=JobLogic)


class Workspace:
    """Remembers each file's frame and dimension, so that an output saved `like` an input lies on top of it."""

    def __init__(self, scene: Scene, runner: Runner = JobLogic.runner) -> None:
        self.scene = scene
        self._runner = runner
        self._frames: dict[Node, Any] = {}
        self._dimensions: dict[Node, int] = {}

    def logic(self, logic_class: type[Logic]) -> Logic:
        logic = logic_class()
        logic.runner = self._runner
        return logic

    def load_model(self, path: Path) -> Node:
        from anatomykit.files.polymeshes import read_polymesh

        polymesh, frame = read_polymesh(path)
        node = models.add_model(self.scene, polymesh, path.name)
        self._frames[node] = frame
        return node

    def load_volume(
        self, path: Path, *, labels: bool = False, segment: str | None = None, series: str | None = None
    ) -> Node:
        from anatomykit.files.images import read_image

        image, dimension = read_image(path, segment=segment, series=series)
        node = volumes.add_volume(self.scene, image, path.name, labels=labels)
        self._dimensions[node] = dimension
        return node

    def load_shape(self, path: Path, *, segment: str | None = None) -> Node:
        """A model from a mesh or point file, or a label map from an image file."""
        if suffix_of(path) in IMAGE_INPUTS:
            return self.load_volume(path, labels=True, segment=segment)
        return self.load_model(path)

    def load_archive(self, path: Path) -> Node:
        return archives.add_archive(self.scene, archives.read_archive(path), path.name)

    def dimension(self, like: Source) -> int:
        """2 if the node came from a 2D file, and otherwise 3."""
        return self._dimensions.get(node_of(like), 3)

    def save_model(self, source: Source, path: Path, like: Source) -> None:
        from anatomykit.files.polymeshes import write_polymesh

        write_polymesh(path, models.read_polymesh(source), self._frames.get(node_of(like), "LPS"))

    def save_volume(self, source: Source, path: Path, like: Source, **options: Any) -> None:
        from anatomykit.files.images import write_image

        write_image(path, volumes.read_image(source), self.dimension(like), **options)

    def save_archive(self, node: Node, path: Path) -> None:
        from anatomykit.files.archives import write_archive

        write_archive(path, archives.read_archive(node))

    def save_scene(self, path: Path) -> None:
        bundles.save_scene(self.scene, path)
