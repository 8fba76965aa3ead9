"""What the stages find in one image."""

from dataclasses import dataclass

from anatomykit.compute.arrays import ndimage_for
from anatomykit.compute.progress import Progress
from anatomykit.geometry.image import Image
from anatomykit.registration.edges import Edges, edges_of
from anatomykit.registration.foreground import foreground
from anatomykit.registration.levels import prepared, shrunk
from anatomykit.registration.tilt import Tilt, tilt_of

#: Voxels in the two levels, by dimension. Counts, unlike lengths, suit a mouse as well as a thigh.
_FINE_VOXELS = {2: 100_000, 3: 1_000_000}
_COARSE_VOXELS = {2: 20_000, 3: 100_000}


@dataclass(frozen=True, eq=False)
class Features:
    """`fine` gave the edges and `coarse` the tilt. `region` is the foreground and its rim, on the coarse grid."""

    fine: Image
    coarse: Image
    region: Image
    tilt: Tilt
    edges: Edges


def features_of(image: Image, edge_threshold: float, progress: Progress) -> Features:
    progress("Finding the anatomy", 0.0)
    fine = shrunk(prepared(image), _FINE_VOXELS[image.ndim])
    coarse = shrunk(fine, _COARSE_VOXELS[image.ndim])
    mask = foreground(coarse)
    region = mask.with_voxels(ndimage_for(mask.voxels).maximum_filter(mask.voxels, size=5))
    progress("Finding edges", 0.3)
    edges = edges_of(fine, region, edge_threshold)
    progress("Finding the tilt", 0.8)
    return Features(fine, coarse, region, tilt_of(coarse, mask), edges)
