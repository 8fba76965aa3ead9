"""All the evidence on one scan's sites."""

from collections.abc import Callable

from anatomykit.cleaning.camera import Camera
from anatomykit.cleaning.evidence.colour import ColourEvidence
from anatomykit.cleaning.evidence.connectivity import ConnectivityEvidence
from anatomykit.cleaning.evidence.features import Features
from anatomykit.cleaning.evidence.picture import PictureEvidence
from anatomykit.cleaning.evidence.surface import PlaneEvidence
from anatomykit.cleaning.sampling.pyramid import Pyramid
from anatomykit.compute.arrays import Array
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.compute.threads import map_on_cores, side_by_side


class Survey:
    """`shape` and `coloured` are the features that no pass changes. With no camera, the picture's are missing.

    The `camera` is sought while the other evidence is gathered.
    """

    def __init__(
        self, points: Array, tones: Array | None, camera: Callable[[], Camera | None], progress: Progress = SILENT
    ) -> None:
        self.pyramid = Pyramid(points, progress.part(0, 0.5))
        progress("Fitting tangent planes", 0.5)
        sites = self.pyramid.sites

        def without_camera() -> None:
            self.surface = PlaneEvidence(self.pyramid)
            progress("Connecting points", 0.6)
            self.connectivity = ConnectivityEvidence(self.surface)
            progress("Comparing colours", 0.75)
            self.colour = None if tones is None else ColourEvidence(self.connectivity, tones)

        def with_camera() -> None:
            self.camera = camera()
            self.picture = None if self.camera is None else PictureEvidence(sites, self.camera, tones)

        side_by_side(points, without_camera, with_camera)
        self.shape = self.surface.fixed | self.connectivity.fixed | (self.picture.fixed if self.picture else {})
        self.coloured = (self.colour.fixed if self.colour else {}) | (self.picture.coloured if self.picture else {})

    def features(self, doubts: Array | None, in_colour: bool) -> Features:
        """For one pass. `doubts` are the last one's probabilities, if there was one."""
        found = self.shape | (self.coloured if in_colour else {})
        if doubts is not None:
            sources = [self.surface, self.connectivity, *([self.colour, self.picture] if in_colour else [])]
            for given in map_on_cores(lambda source: source.given(doubts) if source else {}, sources, doubts):
                found |= given
        return found
