"""Each separate surface as a shape of its own, so that what else the mesh holds does not change how it is cut."""

from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.groups import sum_by
from anatomykit.parts.patches import Patches
from anatomykit.parts.regions import Regions

#: As a share of the root of a shell's area, which makes about 2,000 patches. The scorer is fitted to this width.
PATCH_WIDTH = 0.024
#: A shell with less area than this share of the largest one's is a fragment, and is left whole.
_FRAGMENT = 0.1
_LEAST_PATCHES = 60


@dataclass(frozen=True, eq=False)
class Shell:
    """`regions` has area 1 and is centred. `patches` and `links` say which of the whole mesh's it holds."""

    regions: Regions
    patches: Array
    links: Array
    sharpness: Array


def patch_widths(faces: Regions) -> Array:
    """The width of the patches around each face."""
    xp = namespace(faces.areas)
    count, shell = faces.shells
    areas = sum_by(shell, faces.areas, count)
    return (PATCH_WIDTH * xp.sqrt(xp.maximum(areas, _FRAGMENT * areas.max())))[shell]


def sharpness_of(faces: Regions, patches: Patches) -> Array:
    """How sharply each patch is creased and ridged, (patches, 2): detail that its one normal loses."""
    xp, count = namespace(faces.areas), len(patches.regions)
    amounts, kind = faces.bends**2 * faces.borders, faces.bends > 0
    sums = sum(sum_by(2 * patches.patch_of[ends] + kind, amounts, 2 * count) for ends in (faces.first, faces.second))
    return xp.log(0.05 + xp.reshape(sums, (count, 2)) / xp.sqrt(patches.regions.areas[:, None] + 1e-12))


def shells_to_cut(patches: Regions, sharpness: Array) -> list[Shell]:
    count, shell = patches.shells
    areas = sum_by(shell, patches.areas, count)
    chosen = np.flatnonzero((areas >= _FRAGMENT * areas.max()) & (np.bincount(shell) >= _LEAST_PATCHES))
    return [_alone(patches, sharpness, shell == number) for number in chosen]


def _alone(patches: Regions, sharpness: Array, is_member: Array) -> Shell:
    members, links = np.flatnonzero(is_member), np.flatnonzero(is_member[patches.first])
    first, second = (np.searchsorted(members, ends[links]) for ends in (patches.first, patches.second))
    share = patches.areas[members].sum()
    areas = np.maximum(patches.areas[members] / share, 1e-9)
    centres = (patches.centres[members] - areas @ patches.centres[members]) / share**0.5
    borders, spans = patches.borders[links] / share**0.5, patches.spans[links] / share**0.5
    # A border zigzags as much as the faces make it. Straight borders would span kites that add up to the patch's area.
    kites = sum_by(np.concatenate([first, second]), np.tile(borders * spans / 4, 2), len(members))
    straightness = np.minimum((areas[first] + areas[second]) / (kites[first] + kites[second] + 1e-12), 1)
    borders = np.maximum(borders * straightness, 1e-3 * PATCH_WIDTH)
    return Shell(
        Regions(centres, patches.normals[members], areas, first, second, borders), members, links, sharpness[members]
    )
