"""A scene with files loaded into it as nodes and nodes saved from it as files."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from anatomykit.files.formats import IMAGE_INPUTS, suffix_of
from anatomykit.scene import archives, bundles, models, transforms, volumes
from anatomykit.scene.logic import JobLogic, Runner
from anatomykit.scene.nodes import Node, Scene, Source, node_of

if TYPE_CHECKING:
    from anatomykit.files.images import ImageFile

Logic = TypeVar("Logic", bound=JobLogic)


class Workspace:
    """Remembers each file's frame and dimension, so that an output saved `like` an input lies on top of it."""

    def __init__(self, scene: Scene, runner: Runner = JobLogic.runner, *, shown: bool = True) -> None:
        """A scene that nobody will see need not be `shown`, and then loads volumes faster."""
        self.scene = scene
        self.runner = runner
        self._shown = shown
        self._frames: dict[Node, Any] = {}
        self._dimensions: dict[Node, int] = {}

    def logic(self, logic_class: type[Logic]) -> Logic:
        logic = logic_class()
        logic.runner = self.runner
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
        from anatomykit.files.images import ImageFile

        return self.load_volumes([ImageFile(path, segment, series)], [labels])[0]

    def load_volumes(self, files: Sequence["ImageFile"], labels: Sequence[bool]) -> list[Node]:
        """`labels` says which are label maps. Packed NIfTI files load quicker than one by one."""
        from anatomykit.files.images import read_images

        nodes = []
        for file, is_labels, (image, dimension) in zip(files, labels, read_images(files), strict=True):
            nodes.append(volumes.add_volume(self.scene, image, file.path.name, labels=is_labels, shown=self._shown))
            self._dimensions[nodes[-1]] = dimension
        return nodes

    def load_shape(self, path: Path, *, segment: str | None = None) -> Node:
        """A model from a mesh or point file, or a label map from an image file."""
        if suffix_of(path) in IMAGE_INPUTS:
            return self.load_volume(path, labels=True, segment=segment)
        return self.load_model(path)

    def load_archive(self, path: Path) -> Node:
        return archives.add_archive(self.scene, archives.read_archive(path), path.name)

    def place(self, node: Node, transform: Path) -> None:
        """Put the node under the transform in a file."""
        from anatomykit.files.transforms import read_transform

        transforms.move_in_world(node, transforms.add_transform(self.scene, read_transform(transform), transform.name))

    def dimension(self, like: Source) -> int:
        """2 if the node came from a 2D file, and otherwise 3."""
        return self._dimensions.get(node_of(like), 3)

    def save_model(self, source: Source, path: Path, like: Source) -> None:
        from anatomykit.files.polymeshes import write_polymesh

        write_polymesh(path, models.read_polymesh(source), self._frames.get(node_of(like), "LPS"))

    def check_volume_output(self, path: Path, like: Source) -> None:
        """Refuse, before the work, a format that cannot hold the grid of `like`."""
        from anatomykit.files.images import check_grid

        check_grid(path, volumes.local_image(like), self.dimension(like))

    def save_volume(self, source: Source, path: Path, like: Source, **options: Any) -> None:
        from anatomykit.files.images import write_image

        write_image(path, volumes.read_image(source), self.dimension(like), **options)

    def save_landmarks(self, node: Node, path: Path) -> None:
        """Markups with their descriptions, which say whether each point was measured or reconstructed."""
        from anatomykit.files.polymeshes import write_polymesh
        from anatomykit.scene.fitted_shapes import descriptions

        points = models.read_polymesh(node)
        write_polymesh(path, dataclasses.replace(points, point_data={**points.point_data, **descriptions(node)}))

    def save_placement(self, moving: Node, path: Path, fixed: Node) -> None:
        """The linear transforms that `moving` lies under, as one, in 2D if both nodes came from 2D files."""
        from anatomykit.files.transforms import write_transform

        motion = transforms.matrix_to_world(moving)
        assert motion is not None
        write_transform(path, motion, max(self.dimension(fixed), self.dimension(moving)))

    def save_archive(self, node: Node, path: Path) -> None:
        from anatomykit.files.archives import write_archive

        write_archive(path, archives.read_archive(node))

    def save_scene(self, path: Path) -> None:
        bundles.save_scene(self.scene, path)
