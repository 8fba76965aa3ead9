import functools

import numpy as np
import pytest
import slicer
from numpy.testing import assert_allclose

import KMeansRegistration
from anatomykit.errors import Cancelled, InputError
from anatomykit.geometry.image import Image, axis_aligned
from anatomykit.geometry.vectors import apply_affine
from anatomykit.phantoms.head import head, head_on_grid, head_slice, target_error
from anatomykit.scene.logic import reporting_to
from anatomykit.scene.nodes import add_node
from anatomykit.scene.transforms import read_transform, transform_to_world
from anatomykit.scene.volumes import add_volume
from KMeansRegistration import KMeansRegistrationLogic
from support.scenes import (
    PARENT_KINDS,
    corners_of,
    fingerprint,
    node_ids,
    parent_transform,
    restored,
    rigid_matrix,
    through,
)

MOTION = rigid_matrix((40, 20, -120), (6, -9, 4))
TARGETS = np.random.default_rng(0).uniform(-45, 45, (30, 3))


@functools.cache
def volumes():
    return {"fixed": head("T1", 4.0), "moving": head("T2", 4.0, MOTION)}


def slice_nodes(scene):
    images = head_slice("T1", 2.0), head_slice("CT", 2.0, rigid_matrix((0, 0, 70), (5, 5, 0)))
    return [add_volume(scene, image, image.name) for image in images]


@pytest.mark.parametrize("kind", PARENT_KINDS)
@pytest.mark.parametrize("carried", ["fixed", "moving"])
def test_the_anatomy_meets_in_the_world_when_an_input_has_a_parent(scene, carried, kind):
    nodes = {role: add_volume(scene, image, role) for role, image in volumes().items()}
    parent = parent_transform(scene, kind, corners_of(volumes()[carried]), bend=0.002)
    sibling = add_node(scene, "vtkMRMLModelNode", "Sibling")
    for node in (nodes[carried], sibling):
        node.SetAndObserveTransformNodeID(parent.GetID())
    sibling_before = through(transform_to_world(sibling), TARGETS)
    moving_before = through(transform_to_world(nodes["moving"]), apply_affine(MOTION, TARGETS))

    outputs = KMeansRegistrationLogic().register(**nodes)

    found = through(transform_to_world(nodes["moving"]), apply_affine(MOTION, TARGETS))
    expected = through(transform_to_world(nodes["fixed"]), TARGETS)
    assert np.linalg.norm(found - expected, axis=1).mean() < 1.5
    assert_allclose(found, apply_affine(read_transform(outputs.transform), moving_before), atol=1e-4)
    assert_allclose(through(transform_to_world(sibling), TARGETS), sibling_before)


def test_oblique_flipped_and_anisotropic_volumes_are_registered_in_the_world(scene):
    grid = rigid_matrix((25, -15, 40), (0, 0, 0)) @ axis_aligned(np.array([3.0, 4.0, 6.0]), np.full(3, -120.0))
    fixed = add_volume(scene, restored(head_on_grid("T1", grid, (41, 61, 81))), "fixed")
    moving = add_volume(scene, restored(volumes()["moving"], (2, 0, 1), (2,)), "moving")
    outputs = KMeansRegistrationLogic().register(fixed, moving)
    assert target_error(read_transform(outputs.transform) @ MOTION) < 1


def test_the_new_parent_is_the_only_change_to_the_inputs(scene):
    fixed, moving = slice_nodes(scene)
    before = fingerprint(fixed), fingerprint(moving)
    outputs = KMeansRegistrationLogic().register(fixed, moving)
    assert moving.GetParentTransformNode() is outputs.transform
    assert outputs.transform.GetName() == "Head CT to Head T1"
    moving.SetAndObserveTransformNodeID(None)
    assert (fingerprint(fixed), fingerprint(moving)) == before


def test_the_slice_views_show_the_moving_volume_over_the_fixed(scene):
    layers = scene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")
    fixed, moving = slice_nodes(scene)
    KMeansRegistrationLogic().register(fixed, moving)
    assert (layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID()) == (fixed.GetID(), moving.GetID())
    assert 0 < layers.GetForegroundOpacity() < 1


def test_a_second_registration_starts_where_the_first_ended(scene):
    fixed, moving = slice_nodes(scene)
    first, second = (
        KMeansRegistrationLogic().register(fixed, moving, start=start) for start in ("anywhere", "current")
    )
    assert first.figures["rotation_degrees"] == pytest.approx(70, abs=1)
    assert target_error(read_transform(second.transform)) < 0.5


def test_bad_input_and_cancelling_leave_the_scene_as_it_was(scene):
    fixed, moving = slice_nodes(scene)
    blank = add_volume(scene, Image(np.zeros((1, 9, 9), np.int16), np.eye(4)), "Blank")
    model, logic = add_node(scene, "vtkMRMLModelNode", "Skin"), KMeansRegistrationLogic()
    before = node_ids(scene), fingerprint(moving)
    for wrong, cause in [(blank, "Blank: it is blank"), (model, "Skin: it has no points"), (moving, "both")]:
        with pytest.raises(InputError, match=cause):
            logic.register(wrong, moving)
    with pytest.raises(InputError, match="start must be one of"):
        logic.register(fixed, moving, start="nowhere")

    def cancel_late(_, fraction):
        if fraction > 0.8:
            raise Cancelled

    logic.runner = reporting_to(cancel_late)
    with pytest.raises(Cancelled):
        logic.register(fixed, moving)
    assert (node_ids(scene), fingerprint(moving)) == before


def test_the_self_test_passes_and_leaves_an_unmoved_copy_for_the_before_picture():
    try:
        KMeansRegistration.KMeansRegistrationTest().runTest()
        moving, copy = map(slicer.mrmlScene.GetFirstNodeByName, ("Head CT", "Head CT before registration"))
        assert moving.GetParentTransformNode() is not None
        assert copy.GetParentTransformNode() is None
        assert np.array_equal(slicer.util.arrayFromVolume(copy), slicer.util.arrayFromVolume(moving))
    finally:
        slicer.mrmlScene.Clear()
