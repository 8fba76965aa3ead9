import json
import os
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from anatomykit_cli import main
from support.shared import MODULES


def test_the_demo_reports_five_errors_and_leaves_a_scene_and_its_picture(tmp_path, capfd, scene):
    assert main(["demo", str(tmp_path / "new folder"), "--json"]) == 0
    report = json.loads(capfd.readouterr().out)
    assert all(report[module] for module in MODULES)
    assert scene.ReadFromMRB(report["scene"], True)
    for kind in "Model", "Segmentation", "LinearTransform", "Text", "Table":
        assert scene.GetNumberOfNodesByClass(f"vtkMRML{kind}Node")
    if "picture" not in report and "CI" not in os.environ:
        pytest.skip("there is no OpenGL to draw the picture with")
    assert report["warnings"] == []
    pixels = sitk.GetArrayFromImage(sitk.ReadImage(report["picture"])).astype(float)
    for column in np.array_split(pixels, len(MODULES), axis=1):
        before, after = (tile[40:-2, 2:-2] for tile in np.array_split(column, 2))
        assert min(before.std(axis=(0, 1)).max(), after.std(axis=(0, 1)).max()) > 10
        assert np.abs(before - after).mean() > 0.2


@pytest.mark.skipif(sys.platform != "linux", reason="OpenGL is hidden through Linux's loader")
def test_without_opengl_the_demo_finishes_and_says_what_to_install(tmp_path):
    # An empty file ahead of each real library makes loading it fail, as on a bare server.
    for library in "libEGL.so", "libEGL.so.1", "libGL.so", "libGL.so.1", "libOSMesa.so", "libOSMesa.so.8":
        (tmp_path / library).touch()
    environment = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path), "DISPLAY": ""}
    command = [sys.executable, "-m", "anatomykit_cli", "demo", str(tmp_path / "demo"), "--method", "published"]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert "libegl1" in finished.stderr
    assert [path.name for path in (tmp_path / "demo").iterdir()] == ["demo.mrb"]
