"""Coarse phantom femurs and their shape model, made once for all the tests that need them."""

import functools

from scipy.spatial.transform import Rotation

from anatomykit.geometry.mesh import Mesh
from anatomykit.phantoms import bones
from anatomykit.shape_model.build import build_model
from anatomykit.shape_model.settings import BuildSettings
from anatomykit.shape_model.template import choose_template


@functools.cache
def femur(seed):
    """A femur in a random pose of its own."""
    bone = bones.femur(seed, step=7)
    return bone.moved(Rotation.random(random_state=seed).apply(bone.vertices) + 30 * seed)


def mirrored(mesh):
    return Mesh(mesh.vertices * [-1, 1, 1], mesh.faces[:, ::-1], f"{mesh.name} mirrored")


def build(meshes):
    return build_model(meshes, choose_template(meshes), BuildSettings(levels=2))


@functools.cache
def built():
    return build([femur(seed) for seed in range(10)])
