"""What a second run keeps, what it does again, and what it must never overwrite."""

import os
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

from anatomykit.batch import digests
from anatomykit.batch.cohort import run_cohort
from anatomykit.batch.steps import Step
from anatomykit.errors import Cancelled, InputError
from anatomykit.files.images import read_image, write_image
from anatomykit.files.polymeshes import read_polymesh, write_polymesh
from anatomykit.files.transforms import write_transform
from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.scene.segments import add_segmentation
from KMeansRegistration import KMeansRegistrationLogic
from KPCASegmentation import KPCASegmentationLogic
from MeshMeanShift import MeshMeanShiftLogic
from PointCloudClean import PointCloudCleanLogic
from support.cohorts import contents, kidney, millilitres, read_rows, visit_motion, write_cloud, write_scan

pytestmark = pytest.mark.usefixtures("here")
MASK = Path("study/masks/A_v1.seg.nrrd")


def clean(progress=None, **settings):
    return run_cohort("clouds", [Step(PointCloudCleanLogic, "clean", **settings)], "out", progress, workers=0)


def segment(*before, **settings):
    steps = [*before, Step(KPCASegmentationLogic, "segment", prior="kidney.npz", **settings)]
    return run_cohort("scans/{subject}_{visit}", steps, "study", workers=0)


def save_from_slicer(scene, mask, path):
    """Cropped to the segment, as the application can save it."""
    node = add_segmentation(scene, mask, "Corrected", {1: "Organ"})
    storage = slicer.vtkMRMLSegmentationStorageNode()
    storage.SetFileName(str(path.absolute()))
    storage.SetCropToMinimumExtent(True)
    assert storage.WriteData(node)


@pytest.fixture
def two_visits(flat_prior):
    write_scan(Path("scans/A_v2.nrrd"), 50, 2, visit_motion(degrees=5))
    return write_scan(Path("scans/A_v1.nrrd"), 50, 2)


def test_only_changed_contents_changed_settings_and_missing_outputs_are_done_again():
    for seed, name in enumerate("ABC"):
        write_cloud(Path(f"clouds/{name}.ply"), seed)
    first = clean()
    assert first.figures["steps_computed"] == 3
    written = contents(Path("out/cleaned"))
    os.utime("clouds/A.ply", (0, 0))
    again = clean(strength=1.0, device="cpu")
    assert (again.figures["steps_computed"], again.rows, contents(Path("out/cleaned"))) == (0, first.rows, written)
    write_cloud(Path("clouds/A.ply"), 9)
    os.utime("clouds/A.ply", (0, 0))
    Path("out/cleaned/B.ply").unlink()
    assert clean().figures["steps_computed"] == 2
    assert [name for name, file in contents(Path("out/cleaned")).items() if file == written[name]] == ["C.ply"]
    assert clean(strength=1.1).figures["steps_computed"] == 3


@pytest.mark.parametrize("header", ["scan.mhd", "scan.nhdr"])
def test_the_voxels_behind_a_detached_header_count_as_its_contents(header):
    def digest(value):
        sitk.WriteImage(sitk.GetImageFromArray(np.full((2, 2, 2), value, np.uint8)), header)
        return digests.of_input(Path(header))

    assert digest(1) == digest(1) != digest(2)


def test_a_texture_and_a_dicom_slice_count_as_contents():
    Path("d").mkdir()
    Path("d/a.obj").write_text("mtllib a b.mtl\nv 0 0 0\n")
    Path("d/a b.mtl").write_text("newmtl m\nmap_Kd -s 1 1 1 skin.png\n")
    Path("d/other").write_text("other")
    found = []
    for text in "one", "two":
        Path("d/skin.png").write_text(text)
        found += [digests.of_input(Path("d/a.obj")), digests.of_input(Path("d"))]
    assert len(set(found)) == 4


def test_a_corrected_mask_survives_other_settings_and_updates_the_change(two_visits, scene):
    _, automatic = segment().rows
    halved = two_visits.with_voxels(two_visits.voxels & (np.indices(two_visits.voxels.shape)[1] < 42))
    save_from_slicer(scene, halved, MASK)
    saved, picture = MASK.read_bytes(), Path("study/records/A_v1.segment.jpg").read_bytes()
    report = segment()
    baseline, later = report.rows
    assert report.figures["steps_computed"] == 0
    assert (baseline["status"], baseline["area_mm2"]) == ("corrected", pytest.approx(4 * halved.voxels.sum()))
    assert not any(title.startswith("segment.") and cell for title, cell in baseline.items())
    assert later["change_percent"] == pytest.approx(100 * (automatic["area_mm2"] / baseline["area_mm2"] - 1))
    assert Path("study/records/A_v1.segment.jpg").read_bytes() != picture
    report = segment(prior_weight=3)
    assert (report.figures["steps_computed"], report.rows[0], MASK.read_bytes()) == (1, baseline, saved)
    MASK.unlink()
    assert segment(prior_weight=3).rows[0]["area_mm2"] > 1.5 * baseline["area_mm2"]


def test_a_correction_outlives_its_scan_as_doubtful_until_it_is_saved_again(two_visits):
    segment()
    write_image(MASK, two_visits)
    segment()
    write_scan(Path("scans/A_v1.nrrd"), 51, 2)
    for _ in range(2):
        baseline, later = segment().rows
        assert "corrected before its input changed" in baseline["warnings"]
        assert "baseline that is itself doubtful" in later["warnings"]
    write_image(MASK, kidney(51, 2).truth)
    assert segment().rows[0]["status"] == "corrected"


def test_a_corrected_transform_redoes_the_mask_but_not_a_corrected_one(two_visits):
    register, transform = Step(KMeansRegistrationLogic, "register"), Path("study/transforms/A_v2.tfm")
    segment(register)
    write_transform(transform, np.eye(4))
    report = segment(register)
    assert (report.figures["steps_computed"], report.rows[1]["corrected"]) == (1, "transforms")
    mask = Path("study/masks/A_v2.seg.nrrd")
    write_image(mask, read_image(mask)[0], segment_names={1: "Checked"})
    transform.unlink()
    report = segment(register)
    assert (report.figures["steps_computed"], report.rows[1]["status"]) == (1, "corrected")


def test_later_steps_take_the_corrected_mask_even_if_no_run_ever_made_it(flat_prior, scene):
    truth = write_scan(Path("scans/A.nrrd"), 50, 3)
    steps = [Step(KPCASegmentationLogic, "segment", prior="kidney.npz"), Step(MeshMeanShiftLogic, "split", parts=1)]
    Path("study/masks").mkdir(parents=True)
    for mask in truth, truth.with_voxels(truth.voxels & (np.indices(truth.voxels.shape)[0] < 21)):
        save_from_slicer(scene, mask, Path("study/masks/A.seg.nrrd"))
        (row,) = run_cohort("scans", steps, "study", workers=0).rows
        assert row["volume_ml"] == pytest.approx(millilitres(mask))
        (part,) = read_rows(Path("study/parts.csv"))
        assert float(part["Volume (ml)"]) == pytest.approx(millilitres(mask), rel=0.1)


def test_an_erased_mask_measures_nothing_and_a_damaged_one_fails_but_stays(two_visits, scene):
    segment()
    later = Path("study/masks/A_v2.seg.nrrd")
    save_from_slicer(scene, two_visits.with_voxels(np.zeros_like(two_visits.voxels)), later)
    assert segment().rows[1]["change_percent"] == -100
    MASK.write_text("junk")
    baseline, follow_up = segment(prior_weight=2).rows
    assert "delete it to have it made again" in baseline["error"]
    assert (follow_up["status"], follow_up.get("change_percent"), MASK.read_text()) == ("doubtful", None, "junk")


def test_a_correction_saved_while_the_job_runs_is_kept():
    write_cloud(Path("clouds/A.ply"))
    clean()

    def correct(stage, _):
        if stage.startswith("A:"):
            write_polymesh(Path("out/cleaned/A.ply"), PolyMesh(np.eye(3)))

    assert clean(correct, strength=1.5).rows[0]["status"] == "corrected"
    assert len(read_polymesh(Path("out/cleaned/A.ply"))[0].points) == 3


@pytest.mark.parametrize("moment", ["before", "after"])
def test_an_output_left_by_a_run_that_ended_as_it_saved_is_no_correction(monkeypatch, moment):
    write_cloud(Path("clouds/A.ply"))
    clean()
    write_cloud(Path("clouds/A.ply"), 1)
    replace = Path.replace

    def interrupted(source, target):
        is_output = Path(target).parent.name == "cleaned"
        if not is_output or moment == "after":
            replace(source, target)
        if is_output:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", interrupted)
        clean()
    assert clean().rows[0]["corrected"] == ""
    kept, given = (read_polymesh(Path(name))[0].points for name in ("out/cleaned/A.ply", "clouds/A.ply"))
    assert np.isin(kept, given).all()


def test_a_cancelled_run_keeps_its_finished_cases_and_kept_a_second_run_out():
    for name in "AB":
        write_cloud(Path(f"clouds/{name}.ply"))

    def cancel(stage, _):
        if stage.startswith("B:"):
            with pytest.raises(InputError, match="another run is writing"):
                clean()
            raise Cancelled

    with pytest.raises(Cancelled):
        clean(cancel)
    assert [clean().figures[name] for name in ("steps_kept", "steps_computed")] == [1, 0]
