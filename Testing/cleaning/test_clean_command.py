import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOPLY import vtkPLYReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from anatomykit.phantoms.scan import head_scan
from anatomykit_cli import main

SCAN = head_scan(10_000)
POINTS = SCAN.cloud.points.astype(np.float32)


def write_ply(path, points, colours, comment="from a scanner"):
    """A binary PLY that owes nothing to the product's writer."""
    rows = np.zeros(len(points), [("position", "<f4", 3), ("colour", "u1", 3)])
    rows["position"], rows["colour"] = points, colours
    header = ["ply", "format binary_little_endian 1.0", f"comment {comment}", f"element vertex {len(points)}"]
    header += [f"property float {axis}" for axis in "xyz"]
    header += [f"property uchar {channel}" for channel in ("red", "green", "blue")]
    path.write_bytes("\n".join([*header, "end_header\n"]).encode() + rows.tobytes())
    return str(path)


def read_in_plain_vtk(path):
    reader = vtkPLYReader() if path.suffix == ".ply" else vtkXMLPolyDataReader()
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


@pytest.mark.parametrize("comment", ["from a scanner", "SPACE=RAS"])
@pytest.mark.parametrize("suffix", [".ply", ".vtp"])
def test_outputs_overlay_the_input_in_plain_vtk_and_keep_its_order(tmp_path, capsys, comment, suffix):
    scan = write_ply(tmp_path / "scan.ply", POINTS, SCAN.cloud.colours, comment)
    kept, removed = tmp_path / f"kept{suffix}", tmp_path / f"removed{suffix}"
    assert main(["clean", scan, "-o", str(kept), "--removed", str(removed), "--json"]) == 0
    for path, mask in ((kept, ~SCAN.is_outlier), (removed, SCAN.is_outlier)):
        written = read_in_plain_vtk(path)
        assert_array_equal(vtk_to_numpy(written.GetPoints().GetData()), POINTS[mask])
        assert_array_equal(vtk_to_numpy(written.GetPointData().GetArray("RGB")), SCAN.cloud.colours[mask])
    assert json.loads(capsys.readouterr().out)["removed_points"] == SCAN.is_outlier.sum()


def test_settings_reach_the_job_and_the_scene_is_saved(tmp_path, capsys):
    scan, bundle = write_ply(tmp_path / "scan.ply", POINTS, SCAN.cloud.colours), tmp_path / "scene.mrb"
    options = ["--method", "published", "--no-use-colour", "--json", "--scene", str(bundle)]
    assert main(["clean", scan, "-o", str(tmp_path / "kept.ply"), *options]) == 0
    assert json.loads(capsys.readouterr().out)["removed_colour"] == 0
    assert b"clean" in bundle.read_bytes()


def test_map_coordinates_keep_every_digit_and_an_earlier_list_of_outliers_is_emptied(tmp_path):
    points = np.indices((9, 9, 1)).reshape(3, -1).T * 0.001 + (512345.678901, 4123456.789012, 87.5)
    scan, kept, removed = (tmp_path / name for name in ("scan.xyz", "kept.xyz", "removed.ply"))
    np.savetxt(scan, points)
    write_ply(removed, POINTS, 0)
    assert main(["clean", str(scan), "-o", str(kept), "--removed", str(removed)]) == 0
    assert_array_equal(np.loadtxt(kept), points)
    assert b"element vertex 0\n" in removed.read_bytes()


def test_a_cloud_of_missing_points_is_bad_input_and_nothing_is_written(tmp_path, capsys):
    scan = write_ply(tmp_path / "scan.ply", np.full((40, 3), np.nan), 0)
    assert main(["clean", scan, "-o", str(tmp_path / "kept.ply")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "scan.ply" in line and "finite" in line
    assert [path.name for path in tmp_path.iterdir()] == ["scan.ply"]
