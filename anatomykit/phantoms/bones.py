"""A family of right femurs, in RAS millimetres, standing on their condyles at the origin."""

import itertools

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.rigid import Rigid, rotations_by
from anatomykit.geometry.sampling import sample_surface
from anatomykit.phantoms.implicit import Field, blend, capsule, ellipsoid, isosurface

#: The shaft's radius at shares of its length, from the knee up.
_SHAFT = ((0, 23), (0.12, 17), (0.3, 14), (0.55, 13), (0.8, 14), (1, 18))
_BLEND_WIDTH = 2.5


def femur(seed: int, step: float = 4.0) -> Mesh:
    """One person's femur, with edges of about `step`. No two share a vertex count or order."""
    draw = np.random.default_rng(seed).normal(size=8).clip(-2.2, 2.2)
    height, girth = 380 + 20 * draw[0], 1 + 0.03 * draw[0] + 0.06 * draw[1]
    bow, neck_length = 9 + 3.5 * draw[2], 50 + 4 * draw[3]
    neck_angle, anteversion = np.radians([127 + 6 * draw[4], 13 + 7 * draw[5]])
    knee, top = np.array([0, 2, 40.0]), np.array([0, 0, height])
    # A right femur's head points to the left, which is -x, and a little forward.
    level = np.array([-np.cos(anteversion), np.sin(anteversion), 0])
    head = top + neck_length * (np.sin(neck_angle) * level + [0, 0, -np.cos(neck_angle)])
    parts = [
        *_shaft(knee, top, bow, girth),
        *_hip(top, head, girth, head_radius=23 * girth + draw[6]),
        *_condyles(girth * (1 + 0.04 * draw[7])),
    ]
    low, high = np.array([min(head[0] - 36, -60), -50, -20]), np.array([60, 65, max(head[2], height + 20) + 38])
    mesh = isosurface(blend(parts, _BLEND_WIDTH), low - step, high + step, step)
    return Mesh(mesh.vertices, mesh.faces, f"Femur {seed}")


def probe(bone: Mesh, count: int, noise: float, seed: int = 0) -> Array:
    """Points touched at random on the bone, each off by Gaussian `noise` along every axis."""
    random = np.random.default_rng(seed)
    return sample_surface(bone, count, random)[0] + random.normal(0, noise, (count, 3))


def example_family() -> list[Mesh]:
    return [femur(seed) for seed in range(10)]


def example_probing() -> tuple[Mesh, Array]:
    """A femur from outside the family, leaning beside it, and 80 points probed on it with 0.5 mm of noise."""
    upright = femur(100)
    bone = upright.moved(Rigid(rotations_by(np.radians([4, 8, 25])), np.array([70.0, 0, 0])).apply(upright.vertices))
    return bone, probe(bone, 80, 0.5)


def _shaft(knee: Array, top: Array, bow: float, girth: float) -> list[Field]:
    stations = [
        (knee + share * (top - knee) + [0, 4 * bow * share * (1 - share), 0], radius * girth)
        for share, radius in _SHAFT
    ]
    pieces = [capsule(low, high, wide, narrow) for (low, wide), (high, narrow) in itertools.pairwise(stations)]
    # Blending the pieces would swell each joint.
    return [lambda points: np.min([piece(points) for piece in pieces], axis=0)]


def _hip(top: Array, head: Array, girth: float, head_radius: float) -> list[Field]:
    neck = capsule(top, head, 16 * girth, 12 * girth)
    greater_trochanter = ellipsoid(top + girth * np.array([11, -4, 14]), girth * np.array([15, 18, 25]))
    lesser_trochanter = ellipsoid(top + girth * np.array([-14, -11, -26]), girth * np.array([9, 9, 12]))
    return [neck, ellipsoid(head, [head_radius] * 3), greater_trochanter, lesser_trochanter]


def _condyles(scale: float) -> list[Field]:
    medial = ellipsoid([-23 * scale, -8, 20], scale * np.array([15, 30, 24]))
    lateral = ellipsoid([22 * scale, -4, 23], scale * np.array([16, 32, 22]))
    return [medial, lateral]
