import numpy as np
import pytest
from numpy.testing import assert_allclose

from anatomykit.compute.progress import Progress
from anatomykit.errors import Cancelled, InputError
from anatomykit.geometry.distances import mean_surface_distance
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.rigid import fit_rigid
from anatomykit.phantoms import bones
from anatomykit.shape_model.build import build_model
from anatomykit.shape_model.settings import BuildSettings
from anatomykit.shape_model.template import choose_template
from support.femurs import build, built, femur, mirrored


def test_phantom_femurs_are_closed_seeded_and_not_in_correspondence():
    first, again, other = (bones.femur(seed, step=7) for seed in (1, 1, 2))
    assert np.array_equal(first.vertices, again.vertices)
    assert len(first.vertices) != len(other.vertices)
    assert np.abs(first.area_vectors.sum(axis=0)).max() < 1e-6
    assert 300e3 < first.volume < 900e3


def test_meshes_in_any_pose_are_each_matched_to_under_a_millimetre():
    assert max(built().figures["residuals_mm"]) < 1
    assert built().warnings == ()
    model = built().model
    areas = [model.instance(scores).face_areas.sum() for scores in model.scores]
    assert_allclose(areas, [femur(seed).face_areas.sum() for seed in range(10)], rtol=0.04)


def test_a_known_stretch_becomes_the_one_main_mode():
    bone = bones.femur(0, step=7)
    stretched = [bone.moved(bone.vertices * [1, 1, factor]) for factor in (0.92, 1, 1.08)]
    result = build(stretched)
    assert result.figures["main_modes"] == 1
    longest = result.model.instance(result.model.scores[2, :1])
    placed = longest.moved(fit_rigid(longest.vertices, choose_template(stretched).vertices).apply(longest.vertices))
    assert mean_surface_distance(placed, stretched[2].moved(stretched[2].vertices + bone.centroid * [0, 0, -0.08])) < 1


def test_a_model_in_metres_is_the_model_in_millimetres():
    meshes = [femur(seed) for seed in range(3)]
    small = build([mesh.moved(mesh.vertices / 1000) for mesh in meshes]).model
    assert_allclose(small.mean.vertices * 1000, build(meshes).model.mean.vertices, atol=0.01)


def test_a_template_of_loose_inward_triangles_is_welded_and_turned_out():
    bone = femur(0)
    loose = Mesh(bone.vertices[bone.faces[:, ::-1]].reshape(-1, 3), np.arange(bone.faces.size).reshape(-1, 3))
    template = choose_template([loose, loose])
    assert len(template.vertices) == len(bone.vertices)
    assert template.volume == pytest.approx(bone.volume)


def test_a_bone_of_the_other_side_is_named():
    warnings = build([femur(0), mirrored(femur(1)), femur(2), femur(3)]).warnings
    assert len(warnings) == 1
    assert "Femur 1 mirrored" in warnings[0]


@pytest.mark.parametrize(
    ("scales", "message"),
    [
        ((), "at least 2 meshes, not 0"),
        ((1,), "at least 2 meshes, not 1"),
        ((1, 0), "mesh 1: its faces have no area"),
        ((1, 0.001, 1), "mesh 1: it is 0.001 times the size .* same units"),
        ((1, 1), "same shape"),
    ],
)
def test_an_unusable_training_set_is_refused(scales, message):
    with pytest.raises(InputError, match=message):
        build([Mesh(femur(0).vertices * scale, femur(0).faces, f"mesh {at}") for at, scale in enumerate(scales)])


def test_a_build_can_be_cancelled_while_it_deforms():
    def cancel(stage, fraction):
        if stage == "Deforming the template":
            raise Cancelled

    with pytest.raises(Cancelled):
        build_model([femur(0), femur(1)], femur(0), BuildSettings(levels=1), Progress(cancel))
