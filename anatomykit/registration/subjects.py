"""What can be registered, and what the stages find in it."""

from dataclasses import dataclass
from functools import cached_property

from anatomykit.geometry.cloud import PointCloud
from anatomykit.geometry.image import Image
from anatomykit.geometry.mesh import Mesh
from anatomykit.registration.edges import Edges, edges_of
from anatomykit.registration.foreground import foreground, grown
from anatomykit.registration.levels import masked, prepared, shrunk
from anatomykit.registration.scans import Scan, scan_of
from anatomykit.registration.surfaces import cloud_surface, label_surface, mesh_surface
from anatomykit.registration.tilt import Tilt, tilt_of, tilt_of_points

#: The most voxels that give an image's edges and its tilt, by dimension.
_EDGE_VOXELS = {2: 150_000, 3: 2_000_000}
_TILT_VOXELS = {2: 30_000, 3: 160_000}


@dataclass(frozen=True, eq=False)
class Subject:
    """One side of a registration, in the world. `labels` says that an image's values are names, not measurements.

    Only what lies in the boolean `mask`, which may be on any grid, is compared.
    """

    content: Image | Mesh | PointCloud
    labels: bool = False
    mask: Image | None = None

    @property
    def is_measured(self) -> bool:
        return isinstance(self.content, Image) and not self.labels


class Features:
    """Each is found when a stage first asks for it."""

    def __init__(self, subject: Subject, edge_threshold: float) -> None:
        self.subject, self._edge_threshold = subject, edge_threshold

    def scan(self) -> Scan:
        """Not cached, since before Python 3.12 a cached property's lock would keep two scans from sharing the cores."""
        assert isinstance(self.subject.content, Image)
        return scan_of(self.subject.content, self.subject.mask)

    @cached_property
    def edges(self) -> Edges:
        content, mask = self.subject.content, self.subject.mask
        if isinstance(content, Mesh):
            return mesh_surface(content, mask)
        if isinstance(content, PointCloud):
            return cloud_surface(content, mask)
        if self.subject.labels:
            return label_surface(content, mask)
        fine, _, anatomy = self._levels
        return edges_of(fine, anatomy.with_voxels(grown(anatomy.voxels, [2] * fine.ndim)), self._edge_threshold)

    @cached_property
    def tilt(self) -> Tilt:
        """The paper's centroid and tilt, from the whole foreground or surface."""
        return tilt_of(*self._levels[1:]) if self.subject.is_measured else tilt_of_points(self.edges.points)

    @cached_property
    def _levels(self) -> tuple[Image, Image, Image]:
        image, mask = self.subject.content, self.subject.mask
        assert isinstance(image, Image)
        fine = prepared(image, _EDGE_VOXELS[image.ndim])
        coarse = shrunk(fine, _TILT_VOXELS[image.ndim])
        return fine, coarse, foreground(coarse if mask is None else masked(coarse, mask))
