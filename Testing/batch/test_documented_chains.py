"""The commands and the script of docs/cohorts.md, as they stand there."""

import subprocess
import sys

import numpy as np
import pytest

from anatomykit.files.images import read_image, write_image
from anatomykit.files.polymeshes import read_polymesh, write_polymesh
from anatomykit.files.transforms import read_transform
from anatomykit.geometry.distances import dice
from anatomykit.geometry.polymesh import LABEL, PolyMesh
from anatomykit.geometry.vectors import apply_affine
from anatomykit.phantoms import bones
from anatomykit_cli import main
from support.cohorts import (
    documented_block,
    documented_commands,
    millilitres,
    read_rows,
    results,
    visit_motion,
    write_prior,
    write_scan,
)
from support.shared import CHECKOUT
from support.shell.process import skip_without_qt


def test_follow_ups_are_registered_segmented_and_compared_with_their_own_baseline(here):
    write_prior(here / "kidney.npz", 3)
    # In alphabetical order, month12 would be the baseline.
    motions = {"P01 month3": visit_motion(), "P01 month12": visit_motion(1.04, 70), "P02 month3": visit_motion()}
    truths = {
        name: write_scan(here / "scans" / f"{name.replace(' ', '_')}.nii.gz", 50 + int(name[2]), 3, motion)
        for name, motion in motions.items()
    }
    (command,) = documented_commands("Volumes over time")
    assert main(command) == 0
    rows = results(here / "study")
    assert list(rows) == list(truths)
    for name, truth in truths.items():
        mask = read_image(here / "study" / rows[name]["masks"])[0]
        assert mask.same_grid(truth)
        assert dice(mask.voxels > 0, truth.voxels) > 0.9
        assert float(rows[name]["volume_ml"]) == pytest.approx(millilitres(mask))
    assert float(rows["P01 month12"]["change_percent"]) == pytest.approx(100 * (1.04**3 - 1), abs=3)
    assert (rows["P02 month3"]["change_percent"], rows["P02 month3"]["transforms"]) == ("0.0", "")
    returned = read_transform(here / "study" / rows["P01 month12"]["transforms"]) @ motions["P01 month12"]
    assert np.linalg.norm(apply_affine(returned, np.zeros(3))) < 4


def extremes(bone):
    """The top of the head, its most medial point, and the lowest point of the knee."""
    return bone.vertices[[bone.vertices[:, 2].argmax(), bone.vertices[:, 0].argmin(), bone.vertices[:, 2].argmin()]]


def test_scans_are_cleaned_and_fitted_and_their_landmarks_exported(here, no_workers):
    names = np.array(["top", "=medial", "knee"])
    for folder in "training", "marks", "surfaces":
        (here / folder).mkdir()
    for seed in range(5):
        bone = bones.femur(seed, step=7)
        write_polymesh(here / "training" / f"F{seed}.ply", PolyMesh.of_mesh(bone))
        write_polymesh(here / "marks" / f"f{seed}.mrk.json", PolyMesh(extremes(bone), point_data={LABEL: names}))
    assert main(["batch", "training", "build", "--landmarks", "marks", "-o", "built"]) == 0
    (here / "built" / "model" / "cohort.npz").replace(here / "femur.npz")
    bone, motion = bones.femur(2, step=7), visit_motion(degrees=120)
    points = bones.probe(bone, 3000, 0.3)
    strays = np.random.default_rng(0).uniform((100, -100, 0), (200, 100, 400), (40, 3))
    for subject, seen in {"S01": points, "S02": points[points[:, 2] > 120]}.items():
        write_polymesh(here / "surfaces" / f"{subject}.ply", PolyMesh(apply_affine(motion, np.vstack([seen, strays]))))
    (command,) = documented_commands("Landmarks from surface scans")
    assert main(command) == 0
    assert all(int(row["clean.removed_points"]) >= 40 for row in results(here / "bones").values())
    rows = read_rows(here / "bones" / "landmarks.csv")
    assert [row["landmark"] for row in rows] == ["top", "'=medial", "knee"] * 2
    assert [row["note"] for row in rows] == ["measured"] * 5 + ["reconstructed"]
    in_lps = np.array([[float(row[axis]) for axis in ("l_mm", "p_mm", "s_mm")] for row in rows[:3]])
    assert np.linalg.norm(in_lps * [-1, -1, 1] - apply_affine(motion, extremes(bone)), axis=1).max() < 10
    exported = read_polymesh(here / "bones" / "landmarks" / "S01.mrk.json")[0]
    np.testing.assert_array_equal(exported.points * [-1, -1, 1], in_lps)

    moved = exported.points + np.array([0, 0, 7])
    write_polymesh(here / "bones" / "landmarks" / "S01.mrk.json", PolyMesh(moved, point_data={LABEL: names}))
    assert main(command) == 0
    assert [float(row["s_mm"]) for row in read_rows(here / "bones" / "landmarks.csv")[:3]] == moved[:, 2].tolist()
    assert results(here / "bones")["S01"]["corrected"] == "landmarks"


def test_a_table_names_the_baseline_and_a_rough_label_moves_with_its_scan(here, flat_prior, no_workers):
    (here / "cases.csv").write_text(documented_block("Cases", "csv"))
    write_scan(here / "scans" / "first.nrrd", 50, 2)
    truth = write_scan(here / "scans" / "second.nrrd", 50, 2, visit_motion(degrees=150))
    (here / "rough").mkdir()
    write_image(here / "rough" / "second.nrrd", truth)
    (command,) = documented_commands("Cases")
    assert main(command) == 0
    row = results(here / "study")["P01 post"]
    assert abs(float(row["change_percent"])) < 5
    assert row["input.group"] == "treated"
    assert dice(read_image(here / "study" / row["masks"])[0].voxels > 0, truth.voxels) > 0.9


_IN_THE_APPLICATION = """
import sys
sys.path.append({testing!r})
from support.shell.application import running
running()
import slicer
from anatomykit.scene import host
assert host.IN_APPLICATION
sys.modules["joblib"] = None
before = list(slicer.mrmlScene.GetNodes())
{script}
assert report.succeeded and list(slicer.mrmlScene.GetNodes()) == before
"""


def test_the_script_runs_in_the_application_without_joblib_and_leaves_its_scene_alone(here, flat_prior):
    skip_without_qt()
    truth = write_scan(here / "scans" / "P01_v1.nrrd", 50, 2)
    write_scan(here / "scans" / "P01_v2.nrrd", 50, 2, visit_motion(degrees=20))
    code = _IN_THE_APPLICATION.format(
        testing=str(CHECKOUT / "Testing"), script=documented_block("From a script", "python")
    )
    finished = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert [line.split()[:2] for line in finished.stdout.splitlines()] == [["P01", "v1"], ["P01", "v2"]]
    area = float(results(here / "study")["P01 v2"]["area_mm2"])
    assert area == pytest.approx(4 * truth.voxels.sum(), rel=0.1)
