"""Branching phantoms, a hand on its forearm and a tree of vessels, with the true part of each face."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.vectors import unit
from anatomykit.phantoms.implicit import Field, blend, capsule, ellipsoid, isosurface

PART_NAMES = ("Palm", "Forearm", "Thumb", "Index finger", "Middle finger", "Ring finger", "Little finger")

#: Each digit's knuckle, its lean from upright in degrees, its length and its radius, in millimetres.
_DIGITS = (
    ((41, 8, 44), 48, 58, 11.0),
    ((30, 0, 92), 13, 76, 9.3),
    ((9, 0, 98), 2, 84, 9.5),
    ((-12, 0, 94), -10, 77, 9.0),
    ((-31, 0, 84), -26, 61, 8.2),
)
#: Where a digit's joints lie along it, and its thickness there.
_JOINTS = ((0.0, 0.92), (0.45, 1.0), (0.75, 0.95), (1.0, 0.88))
_BOX = ((-90, -40, -125), (120, 50, 210))
#: A grid of step s gives about this many faces, divided by s squared.
_FACES_AT_UNIT_STEP = 150_000
#: A finer mesh comes from dividing faces, which costs far less than a finer grid.
_MOST_GRID_FACES = 32_000
_VESSEL_STRETCHES = 5


@dataclass(frozen=True, eq=False)
class BranchingShape:
    """`labels` holds each face's index into `names`."""

    mesh: Mesh
    labels: Array
    names: tuple[str, ...]


def hand(seed: int = 0, faces: int = 20_000) -> BranchingShape:
    """A closed hand of about this many faces, in millimetres, with its fingers up and its palm towards +y."""
    random = np.random.default_rng(seed)
    parts = [_palm(), _forearm(), *(_digit(*digit, random) for digit in _DIGITS)]
    skin = blend(parts, 1.5)
    divisions = max(0, math.ceil(math.log(faces / _MOST_GRID_FACES, 4)))
    mesh = isosurface(skin, *_BOX, math.sqrt(_FACES_AT_UNIT_STEP * 4**divisions / faces))
    for _ in range(divisions):
        mesh = _divided(mesh)
        mesh = mesh.moved(mesh.vertices - skin(mesh.vertices)[:, None] * mesh.vertex_normals)
    labels = np.argmin([part(mesh.face_centres) for part in parts], axis=0)
    return BranchingShape(Mesh(mesh.vertices, mesh.faces, "Hand"), labels, PART_NAMES)


def vessel_tree(seed: int, forks: int, side_branches: int) -> BranchingShape:
    """A winding trunk, in millimetres, that forks this many times and has thinner branches along it. Each is a part."""
    random = np.random.default_rng(seed)
    vessels = [_vessel(np.zeros(3), np.array([0.0, 0, -1]), 10, random.uniform(5, 16), random)]
    for turn in range(forks + side_branches):
        joints, radii = vessels[turn if turn < forks else 0]
        ahead = unit(joints[-1] - joints[-2])
        aside = unit(np.cross(ahead, random.normal(size=3)))
        if turn < forks:
            for way in aside, -aside:
                heading, radius = ahead + random.uniform(0.3, 0.9) * way, random.uniform(0.6, 0.8) * radii[-1]
                vessels.append(_vessel(joints[-1], heading, radius, random.uniform(7, 14), random))
        else:
            start, heading = joints[random.integers(1, len(joints) - 1)], aside + random.uniform(0, 0.7) * ahead
            vessels.append(_vessel(start, heading, random.uniform(3.5, 6), random.uniform(8, 14), random))
    tubes = [_tube(*vessel) for vessel in vessels]
    points = np.vstack([joints for joints, _ in vessels])
    low, high = points.min(axis=0) - 18, points.max(axis=0) + 18
    mesh = isosurface(blend(tubes, random.uniform(0.3, 1)), low, high, float(np.prod(high - low) / 100_000) ** (1 / 3))
    labels = np.argmin([tube(mesh.face_centres) for tube in tubes], axis=0)
    return BranchingShape(
        Mesh(mesh.vertices, mesh.faces, "Vessels"), labels, tuple(f"Vessel {n}" for n in range(len(tubes)))
    )


def _vessel(
    start: Array, heading: Array, radius: float, radii_long: float, random: np.random.Generator
) -> tuple[Array, Array]:
    """The joints of a gently bent and tapering tube, and its radius at each."""
    headings = unit(
        unit(heading) + np.arange(_VESSEL_STRETCHES)[:, None] * random.normal(0, random.uniform(0, 0.15), 3)
    )
    joints = start + np.vstack([np.zeros(3), np.cumsum(headings, axis=0)]) * radius * radii_long / _VESSEL_STRETCHES
    return joints, radius * np.linspace(1, random.uniform(0.8, 1), len(joints))


def _tube(joints: Array, radii: Array) -> Field:
    stretches = [capsule(joints[n], joints[n + 1], radii[n], radii[n + 1]) for n in range(len(joints) - 1)]
    return lambda points: np.min([stretch(points) for stretch in stretches], axis=0)


def _palm() -> Field:
    metacarpals = [capsule((0.35 * x, 0, 14), (x, 0, z - 3), 12, 9.5) for (x, _, z), *_ in _DIGITS[1:]]
    thenar, hypothenar = capsule((12, 5, 16), (35, 8, 38), 16, 12), ellipsoid((-22, 4, 38), (14, 13, 30))
    return blend([*metacarpals, thenar, hypothenar], 3)


def _forearm() -> Field:
    return blend([capsule((side * 7, 0, -6), (side * 9, 0, -85), 13, 21) for side in (-1, 1)], 3)


def _digit(
    knuckle: tuple[int, int, int], lean: float, length: float, radius: float, random: np.random.Generator
) -> Field:
    angle = math.radians(lean + random.uniform(-2.5, 2.5))
    length, curl = length * random.uniform(0.94, 1.06), random.uniform(0.05, 0.25)
    joints = [
        (knuckle + length * along * np.array([math.sin(angle), curl * along, math.cos(angle)]), radius * thickness)
        for along, thickness in _JOINTS
    ]
    return blend([capsule(start, end, thick, thin) for (start, thick), (end, thin) in itertools.pairwise(joints)], 0.7)


def _divided(mesh: Mesh) -> Mesh:
    """Each face as four, with new vertices at the middles of its edges."""
    count, following = len(mesh.vertices), np.roll(mesh.faces, -1, axis=1)
    keys = np.minimum(mesh.faces, following) * count + np.maximum(mesh.faces, following)
    edges, edge_of_side = np.unique(keys.ravel(), return_inverse=True)
    middles = (mesh.vertices[edges // count] + mesh.vertices[edges % count]) / 2
    corners = np.hstack([mesh.faces, count + edge_of_side.reshape(-1, 3)])
    return Mesh(np.vstack([mesh.vertices, middles]), corners[:, [0, 3, 5, 1, 4, 3, 2, 5, 4, 3, 4, 5]].reshape(-1, 3))
