"""All of a split that depends on neither the seeds nor the count."""

from dataclasses import dataclass, field

import numpy as np

from anatomykit.compute.arrays import Array, download, host_stage
from anatomykit.compute.blas import single_blas_thread
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.geometry.mesh import Mesh
from anatomykit.parts.graph.sites import SiteGraph
from anatomykit.parts.learned.cutting import PatchedSurface
from anatomykit.parts.learned.shells import patch_sharpness, patch_widths
from anatomykit.parts.mesh.cavities import Solid, separate_cavities
from anatomykit.parts.mesh.patches import Patches, make_patches
from anatomykit.parts.pipeline import jointed_probability
from anatomykit.parts.seeds import NO_SEEDS, Seeds
from anatomykit.parts.settings import SplitSettings
from anatomykit.parts.thresholds import LEAST_JOINTED, PUBLISHED_PATCH_WIDTH
from anatomykit.parts.volume.cutting import CellularVolume, make_volume
from anatomykit.parts.volume.interior import Interior, interior_of_mask, interior_of_mesh


@dataclass(frozen=True, eq=False)
class Prepared:
    """`sites` are the patches or cells of `shape`, in the world. A mesh cut along its surface has no `interior`.

    `voxel_sites` and `site_of_face` give the site of each working voxel and input triangle. `seeds` are the last used.
    """

    solid: Solid
    polygons: Array | None
    patches: Patches
    shape: PatchedSurface | CellularVolume
    sites: SiteGraph
    site_of_face: Array
    interior: Interior | None = None
    voxel_sites: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    seeds: Seeds = NO_SEEDS

    @property
    def cut(self) -> str:
        return "volume" if isinstance(self.shape, CellularVolume) else "surface"

    def sites_of_voxels(self) -> Array:
        """The site of each of a label map's voxels, in the order of `flatnonzero`."""
        if self.interior is None or self.interior.mask is None:
            raise InputError("it has no voxels to label; a label map is needed", self.solid.surface.mesh.name)
        painted = self.interior.mask.paint(self.voxel_sites[self.interior.mask.homes] + 1).voxels
        return painted[painted > 0].astype(np.int64) - 1


def prepare_mesh(mesh: Mesh, polygons: Array | None, settings: SplitSettings, progress: Progress = SILENT) -> Prepared:
    return prepare_mask(None, mesh, polygons, settings, progress)


@single_blas_thread()
def prepare_mask(
    mask: Image | None, mesh: Mesh, polygons: Array | None, settings: SplitSettings, progress: Progress = SILENT
) -> Prepared:
    """The rated sites of a label map, whose surface is `mesh`, or with no `mask` those of the mesh alone."""
    if settings.method == "published" and settings.cut == "volume":
        raise InputError("the published method cuts only along the surface")
    solid = separate_cavities(mesh, progress.part(0, 0.3))
    patches, surface = patch_surface(solid, settings, None, progress.part(0.3, 0.5))
    progress("Choosing the cut", 0.5)
    is_chosen = settings.method == "default" and settings.cut == "auto"
    with host_stage("patches"):
        is_jointed = is_chosen and jointed_probability(surface) > LEAST_JOINTED
    if mask is None and not (is_jointed or settings.cut == "volume"):
        return along_surface(solid, polygons, patches, surface, None, settings)
    progress("Finding the voxels", 0.55)
    with host_stage("voxels"):
        on_host, centres = download((solid, mesh.face_centres))
        interior = interior_of_mesh(on_host, centres) if mask is None else interior_of_mask(download(mask), centres)
    if settings.cut == "volume" and interior is None:
        raise InputError("it encloses no volume to cut through", mesh.name)
    # Smoothing shrinks lone voxels to points, so a surface that holds no voxel says nothing of its label map.
    is_collapsed = is_chosen and mask is not None and abs(mesh.volume) < mask.voxel_volume
    if interior is not None and (settings.cut == "volume" or is_collapsed or (is_jointed and interior.is_closed)):
        volume, cell_of = make_volume(interior.voxels, progress.part(0.6, 1))
        if settings.cut == "volume" or not volume.is_one_body:
            grid = interior.voxels.filled
            sites = volume.graph.placed(interior.voxels.side, grid.affine[:3, :3] / grid.spacing, grid.affine[:3, 3])
            return Prepared(solid, polygons, patches, volume, sites, cell_of[interior.face_homes], interior, cell_of)
    return along_surface(solid, polygons, patches, surface, None if mask is None else interior, settings)


def patch_surface(
    solid: Solid, settings: SplitSettings, required_faces: Array | None, progress: Progress
) -> tuple[Patches, PatchedSurface]:
    faces = solid.surface.faces
    progress("Making patches", 0.0)
    widths = PUBLISHED_PATCH_WIDTH if settings.method == "published" else patch_widths(faces)
    patches = make_patches(faces, widths, required_faces, progress)
    sharpness = patch_sharpness(faces, patches)
    with host_stage("patches"):
        return patches, PatchedSurface(*download((patches.graph, sharpness, patches.creases)))


def along_surface(
    solid: Solid,
    polygons: Array | None,
    patches: Patches,
    shape: PatchedSurface,
    interior: Interior | None,
    settings: SplitSettings,
) -> Prepared:
    surface = solid.surface
    with host_stage("patches"):
        ratings = np.zeros(len(shape.graph.first)) if settings.method == "published" else shape.ratings
        axes, centroid, site_of_face = download(
            (surface.axes, surface.centroid, patches.patch_of[surface.face_of_input])
        )
    sites = shape.sites(ratings).placed(surface.size, axes, centroid)
    if interior is None:
        return Prepared(solid, polygons, patches, shape, sites, site_of_face)
    return Prepared(
        solid, polygons, patches, shape, sites, site_of_face, interior, site_of_face[interior.nearest_faces]
    )
