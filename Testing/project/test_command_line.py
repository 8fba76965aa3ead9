"""What all commands share, tried on `clean`."""

import io
import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import slicer

from anatomykit.errors import InputError
from anatomykit.files.formats import IMAGE_INPUTS, expanded
from anatomykit.files.images import write_image
from anatomykit.files.polymeshes import write_polymesh
from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.phantoms.implicit import ellipsoid, isosurface
from anatomykit.report import Report
from anatomykit_cli import main
from anatomykit_cli.commands import COMMANDS
from anatomykit_cli.terminal import print_report
from support.dicom_samples import save_enhanced, save_slices
from support.file_samples import oblique_image
from support.scenes import node_ids


@pytest.fixture
def cloud(tmp_path):
    surface = isosurface(ellipsoid([0, 0, 0], [10, 14, 20]), [-25] * 3, [25] * 3, 1.5)
    write_polymesh(tmp_path / "scan.ply", PolyMesh(surface.vertices))
    return tmp_path / "scan.ply"


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: " ".join(command.words))
def test_every_command_takes_the_common_options(command, capsys):
    assert main([*command.words, "--help"]) == 0
    assert {"--device", "--method", "--json", "--scene"} <= set(capsys.readouterr().out.split())


def test_help_imports_no_array_library():
    probe = "import sys, anatomykit_cli; anatomykit_cli.main(['clean', '--help']); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout.split()
    assert "anatomykit_cli.parser" in imported
    assert not {"numpy", "scipy", "slicer", "vtkmodules", "SimpleITK"} & set(imported)


def test_json_is_alone_on_standard_output_and_the_scene_opens(cloud, tmp_path, capfd, scene):
    from anatomykit.scene import host  # noqa: F401  (makes slicer.mrmlScene)

    before = node_ids(slicer.mrmlScene)
    for _ in range(2):
        assert (
            main(["clean", str(cloud), "-o", str(tmp_path / "out.ply"), "--json", "--scene", str(tmp_path / "s.mrb")])
            == 0
        )
        printed = capfd.readouterr()
        assert json.loads(printed.out)["device"] == "cpu"
        assert printed.err == ""
    assert node_ids(slicer.mrmlScene) == before
    assert scene.ReadFromMRB(str(tmp_path / "s.mrb"), True)
    assert scene.GetFirstNodeByName("scan.ply").GetPolyData().GetNumberOfPoints() > 500


def test_progress_shows_on_a_terminal(cloud, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(["clean", str(cloud), "-o", str(tmp_path / "out.ply")]) == 0
    assert "[#" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ([], "required"),
        (["polish"], "polish"),
        (["clean", "{cloud}"], "-o"),
        (["clean", "{cloud}", "-o", "{folder}/out.ply", "--method", "paper"], "paper"),
        (["clean", "{folder}/absent.ply", "-o", "{folder}/out.ply"], "absent.ply"),
        (["clean", "{cloud}", "-o", "{folder}/out.docx"], "out.docx"),
        (["clean", "{cloud}", "-o", "{folder}/nowhere/out.ply"], "out.ply"),
        (["clean", "{cloud}", "-o", "{cloud}"], "scan.ply"),
        (["clean", "{cloud}", "-o", "{folder}/out.ply", "--scene", "{folder}/scene.zip"], "scene.zip"),
        (["demo", "{cloud}"], "scan.ply"),
    ],
)
def test_bad_usage_gives_status_2_and_one_line_and_writes_nothing(cloud, tmp_path, capfd, arguments, named):
    content = cloud.read_bytes()
    assert main([argument.format(cloud=cloud, folder=tmp_path) for argument in arguments]) == 2
    printed = capfd.readouterr()
    (line,) = printed.err.splitlines()
    assert named in line
    assert printed.out == ""
    assert list(tmp_path.iterdir()) == [cloud]
    assert cloud.read_bytes() == content


@pytest.mark.parametrize(("fault", "status"), [(OSError("the disk is full"), 2), (KeyboardInterrupt(), 1)])
def test_a_scene_that_is_not_saved_leaves_the_earlier_outputs_alone(cloud, tmp_path, monkeypatch, fault, status):
    def fail(*_):
        raise fault

    monkeypatch.setattr("zipfile.ZipFile.write", fail)
    (kept := tmp_path / "kept.ply").write_text("earlier")
    outputs = ["-o", kept, "--removed", tmp_path / "removed.ply", "--scene", tmp_path / "scene.mrb"]
    assert main(list(map(str, ["clean", cloud, *outputs]))) == status
    assert kept.read_text() == "earlier" and set(tmp_path.iterdir()) == {cloud, kept}


def test_a_scene_opens_whatever_its_inputs_were_called_and_holds_none_of_their_folders(cloud, tmp_path, scene):
    (folder := tmp_path / "Jane Doe").mkdir()
    named, bundle = cloud.rename(folder / "head&neck é.ply"), folder / "R&D.mrb"
    assert main(list(map(str, ["clean", named, "-o", folder / "kept.ply", "--scene", bundle]))) == 0
    assert scene.ReadFromMRB(str(bundle), True)
    assert scene.GetFirstNodeByName(named.name).GetPolyData().GetNumberOfPoints() > 100
    with zipfile.ZipFile(bundle) as packed:
        assert not any(b"Jane" in name.encode() + packed.read(name) for name in packed.namelist())


def test_a_format_that_cannot_hold_the_grid_is_refused_before_the_work(tmp_path, capfd):
    # Registration would refuse a constant image, for another cause.
    write_image(scan := tmp_path / "scan.nrrd", oblique_image().with_voxels(np.ones((4, 4, 4))))
    assert (
        main(list(map(str, ["register", scan, scan, "-o", tmp_path / "a.tfm", "--resampled", tmp_path / "a.tif"]))) == 2
    )
    assert "a.tif: a .tif file cannot hold this image's position" in capfd.readouterr().err


def test_a_name_that_the_terminal_cannot_show_does_not_fail_the_command(monkeypatch):
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    print_report(Report(figures={"odd_subjects": ["Zoë", "骨"]}), as_json=False)
    assert "Zoë, \\u9aa8" in terminal.buffer.getvalue().decode("cp1252")


def test_a_locked_file_in_an_output_folder_leaves_every_earlier_output_alone(tmp_path, monkeypatch):
    surface = isosurface(ellipsoid([0, 0, 0], [10, 14, 20]), [-25] * 3, [25] * 3, 3.0)
    write_polymesh(mesh := tmp_path / "mesh.ply", PolyMesh.of_mesh(surface))
    (labels := tmp_path / "a.seg").write_text("earlier")
    (table := tmp_path / "a.csv").write_text("earlier")
    replace = os.replace

    def locked(source, target):
        if Path(target).name == "part_0.ply":
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", locked)
    assert main(list(map(str, ["parts", mesh, "-o", labels, "--table", table, "--models", tmp_path / "parts"]))) == 2
    assert labels.read_text() == table.read_text() == "earlier"
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {mesh, labels, table}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
def test_sigterm_unwinds_the_command_and_leaves_no_copy_behind(cloud, tmp_path):
    script = """
import os, signal, sys, tempfile, anatomykit_cli
from anatomykit.scene.workspace import Workspace
def interrupted(*_):
    with tempfile.TemporaryDirectory():
        os.kill(os.getpid(), signal.SIGTERM)
Workspace.save_scene = interrupted
anatomykit_cli.console()
"""
    (temporary := tmp_path / "tmp").mkdir()
    line = [sys.executable, "-c", script, "clean", cloud, "-o", tmp_path / "a.ply", "--scene", tmp_path / "a.mrb"]
    done = subprocess.run(line, env=os.environ | {"TMPDIR": str(temporary)}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (128 + signal.SIGTERM, "anatomykit: stopped by a signal\n")
    assert set(tmp_path.rglob("*")) == {cloud, temporary}


def test_a_folder_or_a_wildcard_gives_its_files_in_natural_order(tmp_path):
    (folder := tmp_path / "scans [2024]").mkdir()
    scans = [folder / name for name in ("case1.nii.gz", "Case2.nrrd", "case9", "case10.dcm", "case11")]
    for path in (*scans[:2], folder / "notes.txt", folder / ".case0.nrrd"):
        path.write_text("content")
    save_slices(scans[2], [0, 1]), save_enhanced(scans[3], [0, 1]), save_enhanced(scans[4], [0, 1])
    assert expanded(folder, IMAGE_INPUTS) == expanded(folder / "*ase*", IMAGE_INPUTS) == scans
    assert expanded(scans[2], IMAGE_INPUTS) == [scans[2]]
    with pytest.raises(InputError, match="no file matches it"):
        expanded(folder / "*.mha", IMAGE_INPUTS)


def test_a_shells_order_is_not_paired_with_a_folders(tmp_path, capfd):
    for path in (labels := [tmp_path / name for name in ("1.nrrd", "10.nrrd", "2.nrrd")]):
        path.write_text("content")
    (scans := tmp_path / "scans").mkdir()
    for name in "abc":
        (scans / f"{name}.nrrd").write_text("content")
    command = list(map(str, ["prior", "train", *labels, "--images", scans, "-o", tmp_path / "p.npz"]))
    assert main(command) == 2
    assert "no single image is named like 1.nrrd" in capfd.readouterr().err
    assert main([*command, "--pair-by", "order"]) == 2
    assert "give both in the same way" in capfd.readouterr().err


def test_a_folders_landmarks_are_subjects_only_where_it_has_no_mesh(tmp_path):
    (meshes,) = (item for command in COMMANDS for item in command.arguments if item.name == "meshes")
    for name in "notes.txt", "a.fcsv", "a.ply":
        (tmp_path / name).touch()
        assert expanded(tmp_path, meshes.suffixes) == [tmp_path / name]


PARTLY_IMPORTED = """
import sys
from anatomykit_cli.imports import import_for_a_job

def libraries():
    return sum(name.startswith("slicer_core.") for name in sys.modules)

import_for_a_job()
import numpy, slicer
from anatomykit.scene.startup import private_scene

with private_scene() as scene:
    few, node_class = libraries(), slicer.vtkMRMLModelNode
assert not hasattr(slicer, "app") and libraries() == few
assert slicer.vtkMRMLModelDisplayableManager() and libraries() > few and slicer.vtkMRMLModelNode is node_class
numpy.testing.assert_equal(1, 1)
"""


def test_a_command_imports_only_slicers_nodes_and_logics_until_another_class_is_needed():
    subprocess.run([sys.executable, "-c", PARTLY_IMPORTED], check=True)
