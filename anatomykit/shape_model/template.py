"""Checking a training set, and choosing the mesh that is deformed onto all the others."""

from collections.abc import Sequence

from anatomykit.errors import InputError
from anatomykit.geometry.mesh import Mesh

#: A mesh this many times larger or smaller than the median one is in other units, or is another bone.
_SIZE_RATIO_LIMIT = 5


def check_training_set(meshes: Sequence[Mesh]) -> None:
    if len(meshes) < 2:
        raise InputError(f"a shape model needs at least 2 meshes, not {len(meshes)}")
    for mesh in meshes:
        if mesh.size == 0:
            raise InputError("its faces have no area", mesh.name)
    typical = _median_sized(meshes)
    for mesh in meshes:
        ratio = mesh.size / typical.size
        if not 1 / _SIZE_RATIO_LIMIT < ratio < _SIZE_RATIO_LIMIT:
            cause = f"it is {ratio:.3g} times the size of {typical.name or 'the others'}; are they in the same units?"
            raise InputError(cause, mesh.name)


def choose_template(meshes: Sequence[Mesh]) -> Mesh:
    """The mesh of median size, welded and facing outward."""
    check_training_set(meshes)
    template = _median_sized(meshes).welded()
    return template if template.volume >= 0 else Mesh(template.vertices, template.faces[:, ::-1], template.name)


def _median_sized(meshes: Sequence[Mesh]) -> Mesh:
    return sorted(meshes, key=lambda mesh: mesh.size)[len(meshes) // 2]
