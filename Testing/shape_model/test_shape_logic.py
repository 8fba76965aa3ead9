import numpy as np
import pytest
import slicer
from numpy.testing import assert_allclose

import ShapeModelFitting
from anatomykit.errors import InputError
from anatomykit.geometry.archive import Archive
from anatomykit.geometry.distances import mean_surface_distance
from anatomykit.geometry.image import Image
from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.phantoms.bones import probe
from anatomykit.scene import archives, bundles, markups, models, volumes
from anatomykit.scene.startup import private_scene
from ShapeModelFitting import ShapeModelFittingLogic
from support.femurs import built, femur
from support.scenes import PARENT_KINDS, fingerprint, moved, node_ids, parent_transform, restored, rigid_matrix, through


def add_mesh(scene, mesh):
    return models.add_model(scene, PolyMesh.of_mesh(mesh), mesh.name)


def add_points(scene, points, add=markups.add_markups):
    return add(scene, PolyMesh(points), "Probe")


def put_under(parent, node, points):
    """Parents the node, and returns where its points then lie in the world."""
    node.SetAndObserveTransformNodeID(parent.GetID())
    return through(parent.GetTransformToParent(), points)


def vertices(node):
    return slicer.util.arrayFromModelPoints(node)


@pytest.fixture
def model(scene):
    return archives.add_archive(scene, built().model.to_archive(), "Femurs")


@pytest.mark.parametrize("kind", PARENT_KINDS)
def test_a_build_sees_its_meshes_in_the_world_and_leaves_them_alone(scene, kind):
    meshes = [femur(seed) for seed in range(2)]
    nodes, hardened = [add_mesh(scene, mesh) for mesh in meshes], []
    for node, mesh in zip(nodes, meshes, strict=True):
        world = put_under(parent_transform(scene, kind, mesh.vertices), node, mesh.vertices)
        hardened.append(add_mesh(scene, mesh.moved(world)))
    before = [fingerprint(node) for node in nodes]
    found, expected = (ShapeModelFittingLogic().build(inputs, levels=1) for inputs in (nodes, hardened))
    assert_allclose(vertices(found.mean), vertices(expected.mean), atol=0.01)
    assert [fingerprint(node) for node in nodes] == before


@pytest.mark.parametrize("kind", PARENT_KINDS)
@pytest.mark.parametrize("add", [markups.add_markups, models.add_model], ids=["markups", "cloud"])
def test_a_fit_sees_its_points_in_the_world_and_leaves_them_alone(scene, model, kind, add):
    points = probe(femur(20), 60, 0.5)
    node = add_points(scene, points, add)
    hardened = add_points(scene, put_under(parent_transform(scene, kind, points), node, points), add)
    before = fingerprint(model), fingerprint(node)
    found, expected = (ShapeModelFittingLogic().fit(model, source).surface for source in (node, hardened))
    assert_allclose(vertices(found), vertices(expected), atol=0.01)
    assert (found.GetName(), found.GetParentTransformNode(), found.GetDisplayVisibility()) == ("Probe fitted", None, 1)
    assert (fingerprint(model), fingerprint(node)) == before


def test_label_maps_give_one_model_however_their_voxels_are_stored(scene):
    spacing = np.array([3.0, 2, 1.5])
    places = (np.moveaxis(np.indices((24, 30, 30)), 0, -1) - [12, 15, 15]) * spacing
    eggs = [((places / [length, 20, 13]) ** 2).sum(axis=-1) + places.sum(axis=-1) / 90 < 1 for length in (22, 27)]
    images = [moved(Image(egg * np.uint8(3), np.diag([*spacing, 1])), rigid_matrix()) for egg in eggs]
    means = []
    for store in (lambda image: image, restored):
        nodes = [volumes.add_volume(scene, store(image), "Egg", labels=True) for image in images]
        means.append(models.read_mesh(ShapeModelFittingLogic().build(nodes, vertices=400, levels=1, label=3).mean))
    assert mean_surface_distance(*means) < 0.3
    assert len(means[0].vertices) == pytest.approx(400, abs=10)


def test_a_model_survives_in_a_saved_scene(scene, model, tmp_path):
    bundles.save_scene(scene, tmp_path / "scene.mrb")
    with private_scene() as reopened:
        assert reopened.ReadFromMRB(str(tmp_path / "scene.mrb"))
        stored = archives.read_archive(reopened.GetFirstNodeByName("Femurs"))
    assert stored.to_bytes() == built().model.to_archive().to_bytes()


def test_bad_input_is_named_and_adds_nothing(scene, model):
    logic, points = ShapeModelFittingLogic(), add_points(scene, probe(femur(20), 30, 0.5))
    prior, bone = archives.add_archive(scene, Archive("shape prior", 1, {}), "Prior"), add_mesh(scene, femur(0))
    before = node_ids(scene)
    for job, message in [
        (lambda: logic.fit(points, points), "Probe: an AnatomyKit model"),
        (lambda: logic.fit(prior, points), "Prior: it holds a shape prior"),
        (lambda: logic.fit(model, None), "None is not a node"),
        (lambda: logic.fit(model, points, mu=2), "mu must be"),
        (lambda: logic.build(bone), "list of meshes"),
        (lambda: logic.build([bone, points]), "Probe: it has no faces"),
    ]:
        with pytest.raises(InputError, match=message):
            job()
    assert node_ids(scene) == before


def test_the_modules_own_test_passes(scene, monkeypatch):
    monkeypatch.setattr(slicer, "mrmlScene", scene)
    ShapeModelFitting.ShapeModelFittingTest().runTest()
    assert scene.GetFirstNodeByName("Probe points").GetNumberOfControlPoints() == 80
    assert scene.GetFirstNodeByName("Probe points fitted").GetDisplayVisibility()
