"""Named points, carried from training bones to the mean, and from the mean to a specimen."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.errors import InputError
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.polymesh import LABEL, PolyMesh
from anatomykit.geometry.vectors import length
from anatomykit.shape_model.sites import Sites

#: A landmark farther than this share of the size from a bone was not placed on it.
_ON_THE_BONE = 0.04
#: A set was surely placed on a bone if half of it is within this share of the size of a vertex.
_SURELY_ON = 0.01


@dataclass(frozen=True, eq=False)
class Landmarks:
    """`names`, (l,), is text and stays on the host. `source` is what messages call the set."""

    names: Array
    points: Array
    source: str = ""

    @classmethod
    def none(cls) -> "Landmarks":
        return cls(np.zeros(0, "U1"), np.zeros((0, 3)))

    @classmethod
    def of(cls, polymesh: PolyMesh) -> "Landmarks":
        """The placed points. Those of a file that has no labels are named by their numbers."""
        names = polymesh.point_data.get(LABEL, np.arange(1, len(polymesh.points) + 1)).astype(str)
        is_placed = np.isfinite(polymesh.points).all(axis=1)
        if polymesh.face_count or not is_placed.any():
            raise InputError("a list of placed landmarks is needed", polymesh.name)
        return cls(names[is_placed], polymesh.points[is_placed].astype(np.float64), polymesh.name)

    def sites_on(self, mesh: Mesh) -> tuple[Sites, Array]:
        """The closest sites on the mesh, and on the host whether each landmark is near enough to be on it."""
        sites = Sites.closest(mesh, self.points)
        return sites, download(length(sites.blend(mesh.vertices) - self.points) < _ON_THE_BONE * mesh.size)

    def matching(self, labels: Array) -> tuple[Array, Array]:
        """The rows of these landmarks and of the labels that have the same name, whatever its case and spacing."""
        known = {_key(name): row for row, name in enumerate(self.names.tolist()) if _key(name)}
        pairs = [(known[_key(label)], row) for row, label in enumerate(labels.tolist()) if _key(label) in known]
        ours, theirs = np.array(pairs, int).reshape(-1, 2).T
        return ours, theirs


def mean_landmarks(sets: Sequence[Landmarks], bones: Sequence[Mesh], mean: Mesh) -> Landmarks:
    """Each landmark's average place on the mean. `bones` have the mean's vertices, and lie where the sets do.

    Each set belongs to the bone that it lies on. If there is one for every bone, their order settles any doubt.
    """
    if not sets:
        return Landmarks.none()
    xp = namespace(mean.vertices)
    names, places = [], []
    for number, landmarks in enumerate(sets):
        bone = _bone_under(landmarks, bones, bones[number] if len(sets) == len(bones) else None)
        sites, is_on = landmarks.sites_on(bone)
        if not is_on.any():
            raise InputError(f"its points do not lie on {bone.name or 'their bone'}", landmarks.source)
        # A landmark that is off the bone lies on a part that was trimmed away.
        names += landmarks.names[is_on].tolist()
        places.append(sites.blend(mean.vertices)[xp.asarray(np.flatnonzero(is_on))])
    keys = [_key(name) for name in names]
    # A label that only one set has may be a patient's name with a number, which must not be stored.
    shared = [key for key, count in Counter(keys).items() if key and count >= min(len(sets), 2)]
    if not shared:
        raise InputError("the sets of landmarks have no label in common; name each landmark alike in all of them")
    shares = np.array(shared)[:, None] == np.array(keys)
    averages = xp.asarray(shares / shares.sum(axis=1, keepdims=True)) @ xp.concatenate(places)
    on_mean = Sites.closest(mean, averages).blend(mean.vertices)
    return Landmarks(np.array([names[keys.index(key)].strip() for key in shared]), on_mean)


def checked_on_mean(landmarks: Landmarks, mean: Mesh) -> Landmarks:
    is_on = landmarks.sites_on(mean)[1]
    if not is_on.all():
        strays = ", ".join(name or "unnamed" for name in landmarks.names[~is_on][:3].tolist())
        raise InputError(f"landmarks must lie on the model's mean shape, and these do not: {strays}", landmarks.source)
    return landmarks


def _bone_under(landmarks: Landmarks, bones: Sequence[Mesh], expected: Mesh | None) -> Mesh:
    """Bones from one scanner overlap, so a set in the wrong place in a list still touches the bone there."""

    def gap(bone: Mesh) -> float:
        distances = length(landmarks.points[:, None] - bone.vertices).min(axis=1)
        return float(namespace(distances).median(distances)) / bone.size

    if expected is not None and gap(expected) < _SURELY_ON:
        return expected
    nearest = min(bones, key=gap)
    return nearest if expected is None or gap(nearest) < _SURELY_ON else expected


def _key(name: str) -> str:
    return " ".join(name.casefold().split())
