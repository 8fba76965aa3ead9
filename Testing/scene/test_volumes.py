import gc
import weakref

import numpy as np
import pytest
import slicer

from anatomykit.errors import InputError
from anatomykit.geometry.distances import dice
from anatomykit.geometry.image import Image, axis_aligned
from anatomykit.geometry.polymesh import NORMALS
from anatomykit.scene.bundles import save_scene
from anatomykit.scene.models import read_mesh, read_polymesh
from anatomykit.scene.nodes import Segment, add_node
from anatomykit.scene.segments import add_segmentation
from anatomykit.scene.volumes import add_volume, labels_on_grid_of, read_image, read_mask, view_image
from anatomykit.scene.voxels import to_image_data
from support.scenes import (
    PARENT_KINDS,
    corners_of,
    fingerprint,
    moved,
    parent_transform,
    restored,
    rigid_matrix,
    through,
)

GRADIENT = np.array([1.0, -2.0, 0.5])


def ramp(shape=(20, 30, 26)):
    grid = Image(np.zeros(shape), axis_aligned(np.array([1.0, 1.5, 2.0]), np.array([-10.0, 4.0, 30.0])))
    return grid.with_voxels(grid.to_world(np.moveaxis(np.indices(shape), 0, -1)) @ GRADIENT)


def two_balls():
    grid = ramp()
    points = grid.to_world(np.moveaxis(np.indices(grid.voxels.shape), 0, -1))
    near = [np.linalg.norm(points - centre, axis=-1) < 8 for centre in ([2, 16, 45], [3, 36, 52])]
    return grid.with_voxels((near[0] + 5 * near[1]).astype(np.uint8))


def test_a_volume_lies_where_slicer_says_it_does(scene):
    image = moved(restored(ramp()), rigid_matrix())
    node = add_volume(scene, image, "Ramp")
    bounds = [0.0] * 6
    node.GetRASBounds(bounds)
    assert np.allclose(np.reshape(bounds, (3, 2)).mean(axis=1), corners_of(image).mean(axis=0))
    assert np.array_equal(slicer.util.arrayFromVolume(node), image.voxels)
    assert read_image(node).same_grid(image)
    assert not np.shares_memory(read_image(node).voxels, slicer.util.arrayFromVolume(node))


@pytest.mark.parametrize("kind", PARENT_KINDS)
@pytest.mark.parametrize("slices", [20, 1])
def test_values_are_found_where_the_parent_transform_puts_them(scene, kind, slices):
    image = ramp((slices, 30, 26))
    node = add_volume(scene, image, "Ramp")
    parent = parent_transform(scene, kind, corners_of(image))
    node.SetAndObserveTransformNodeID(parent.GetID())
    local = image.to_world(np.random.default_rng(0).uniform(0.2, 0.8, (50, 3)) * (np.array(image.voxels.shape) - 1))
    world = read_image(node)
    assert (1 in world.voxels.shape) == (slices == 1)
    assert np.abs(world.sample(through(parent.GetTransformToParent(), local)) - local @ GRADIENT).max() < 0.2


@pytest.mark.parametrize("kind", PARENT_KINDS)
def test_world_labels_come_back_onto_the_volumes_own_grid(scene, kind):
    labels = two_balls()
    node = add_volume(scene, labels, "Organs", labels=True)
    node.SetAndObserveTransformNodeID(parent_transform(scene, kind, corners_of(labels)).GetID())
    back = labels_on_grid_of(read_image(node).upright(), node)
    assert back.same_grid(labels)
    assert dice(back.voxels == 5, labels.voxels == 5) > 0.97


def test_a_map_with_several_labels_needs_one_chosen(scene):
    node = add_volume(scene, two_balls(), "Organs", labels=True)
    with pytest.raises(InputError, match=r"Organs: it has 2 labels \(1, 5\)"):
        read_mask(node)
    with pytest.raises(InputError, match="no voxel of label 3"):
        read_mask(node, 3)
    assert np.array_equal(read_mask(node, 5).voxels, two_balls().voxels == 5)


@pytest.mark.parametrize("shared_layer", [False, True])
def test_a_segment_reads_as_its_voxels_on_the_whole_grid(scene, shared_layer):
    labels = moved(restored(two_balls(), flips=(1,)), rigid_matrix())
    node = add_segmentation(scene, labels, "Balls", {1: "First", 5: "Second"})
    if shared_layer:
        node.GetSegmentation().CollapseBinaryLabelmaps(False)
    mask = read_mask(Segment(node, "Second"))
    assert mask.same_grid(labels)
    assert np.array_equal(mask.voxels, labels.voxels == 5)
    with pytest.raises(InputError, match="2 segments; choose one of First, Second"):
        read_mask(node)


def test_a_segment_and_a_label_give_the_same_outward_surface_and_stay_as_they_were(scene):
    labels = restored(two_balls(), flips=(1,))
    segmentation = add_segmentation(scene, labels, "Balls", {1: "First", 5: "Second"})
    segmentation.RemoveClosedSurfaceRepresentation()
    before = fingerprint(segmentation)
    for mesh in read_mesh(Segment(segmentation, "Second")), read_mesh(add_volume(scene, labels, "Map", labels=True), 5):
        assert np.allclose(mesh.centroid, [3, 36, 52], atol=0.3)
        assert mesh.volume == pytest.approx(4 / 3 * np.pi * 8**3, rel=0.08)
    assert fingerprint(segmentation) == before


def test_an_empty_or_wrong_node_is_refused_by_name(scene):
    with pytest.raises(InputError, match="Blank: the volume holds no voxels"):
        read_image(add_node(scene, "vtkMRMLScalarVolumeNode", "Blank"))
    with pytest.raises(InputError, match="Bone: a volume is needed, not a Model node"):
        read_image(add_node(scene, "vtkMRMLModelNode", "Bone"))
    with pytest.raises(InputError, match="None is not a node"):
        read_image(None)


@pytest.mark.parametrize("handedness", [1, -1])
def test_a_surface_faces_outward_whichever_hand_its_grid_has(scene, handedness):
    balls = two_balls()
    ball = Image(balls.voxels == 1, np.diag([handedness, 1, 1, 1]) @ balls.affine)
    for source in add_volume(scene, ball, "map", labels=True), add_segmentation(scene, ball, "segment", {1: "ball"}):
        surface, mesh = read_polymesh(source), read_mesh(source)
        outward = surface.points - surface.points.mean(axis=0)
        assert np.linalg.det(mesh.vertices[mesh.faces]).sum() / 6 == pytest.approx(4 / 3 * np.pi * 8**3, rel=0.1)
        assert (np.sum(surface.point_data[NORMALS] * outward, axis=1) > 0).all()
    # Surface nets, a choice in Segment Editor, give quadrilaterals.
    source.RemoveClosedSurfaceRepresentation()
    source.GetSegmentation().SetConversionParameter("Conversion method", "1")
    assert read_mesh(source).volume == pytest.approx(4 / 3 * np.pi * 8**3, rel=0.15)


@pytest.mark.parametrize(("dtype", "highest"), [(np.int64, 5), (np.uint64, 5), (np.int64, 2**40)])
def test_a_scene_with_64_bit_labels_can_be_saved(scene, tmp_path, dtype, highest):
    labels = ramp().with_voxels((two_balls().voxels == 5).astype(dtype) * highest)
    add_volume(scene, labels, "labels", labels=True)
    save_scene(scene, tmp_path / "scene.mrb")
    assert scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    np.testing.assert_array_equal(read_image(scene.GetFirstNodeByName("labels")).voxels, labels.voxels)


def test_a_colour_volume_is_read_as_grey_and_a_vector_field_is_refused(scene):
    node = add_node(scene, "vtkMRMLVectorVolumeNode", "field")
    slicer.util.updateVolumeFromArray(node, np.full((2, 3, 4, 3), [100, 0, 0], np.uint8))
    np.testing.assert_allclose(read_image(node).voxels, np.full((2, 3, 4), 29.9), rtol=1e-6)
    slicer.util.updateVolumeFromArray(node, np.full((2, 3, 4, 3), [1.5, 0, 0]))
    with pytest.raises(InputError, match="field: it has 3 values in each voxel"):
        read_image(node)


@pytest.mark.parametrize("change", ["removed", "emptied", "refilled", "overwritten"])
def test_viewed_voxels_outlive_their_volume(scene, change):
    node = add_volume(scene, ramp((60, 60, 60)), "Ramp")
    viewed, data = view_image(node), node.GetImageData()
    if change == "removed":
        scene.RemoveNode(node)
    elif change == "emptied":
        data.Initialize()
    elif change == "refilled":
        data.AllocateScalars(data.GetScalarType(), 1)
        data.GetPointData().GetScalars().Fill(0)
    else:
        data.DeepCopy(to_image_data(np.zeros((60, 60, 60))))
    del node, data
    gc.collect()
    add_volume(scene, ramp().with_voxels(np.ones((60, 60, 60))), "Takes any freed memory")
    assert np.array_equal(viewed.voxels, ramp((60, 60, 60)).voxels)


def test_a_read_image_is_a_copy(scene):
    node = add_volume(scene, ramp(), "Ramp")
    read_image(node).voxels[:] = 0
    assert np.array_equal(view_image(node).voxels, ramp().voxels)


def test_cropped_segments_are_saved_and_exported_on_the_whole_grid(scene, tmp_path):
    labels = moved(restored(two_balls(), flips=(1,)), rigid_matrix())
    node = add_segmentation(scene, labels, "Balls", {1: "First", 5: "Second"})
    storage = node.CreateDefaultStorageNode()
    storage.SetFileName(str(tmp_path / "balls.seg.nrrd"))
    assert storage.WriteData(node)
    exported = add_node(scene, "vtkMRMLLabelMapVolumeNode", "Exported")
    assert slicer.vtkSlicerSegmentationsModuleLogic.ExportAllSegmentsToLabelmapNode(
        node, exported, slicer.vtkSegmentation.EXTENT_REFERENCE_GEOMETRY
    )
    for mask in read_mask(Segment(tmp_path / "balls.seg.nrrd", "Second")), read_mask(exported, 2):
        assert mask.same_grid(labels)
        assert np.array_equal(mask.voxels, labels.voxels == 5)


def test_a_volume_that_is_not_shown_holds_its_voxels_uncopied_until_it_is_gone(scene):
    voxels = np.arange(24, dtype=np.int16).reshape(2, 3, 4).copy()
    node, held = add_volume(scene, Image(voxels, np.eye(4)), "scan", shown=False), weakref.ref(voxels)
    del voxels
    gc.collect()
    assert np.shares_memory(view_image(node).voxels, held())
    scene.RemoveNode(node)
    del node
    gc.collect()
    assert held() is None
