import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from vtkmodules.vtkIOPLY import vtkPLYReader, vtkPLYWriter

from anatomykit.files.polydata import from_polydata, to_polydata
from anatomykit.geometry.distances import mean_surface_distance
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.phantoms.bones import probe
from anatomykit_cli import main
from support.femurs import built, femur
from support.shared import DATA, needs_shared_data


def write(path, polymesh):
    """With plain VTK, which knows nothing of RAS and LPS."""
    writer = vtkPLYWriter()
    writer.SetInputData(to_polydata(polymesh))
    writer.SetFileName(str(path))
    writer.Write()
    return str(path)


def build(folder, meshes):
    paths = [write(folder / f"patient{at}.ply", PolyMesh.of_mesh(mesh)) for at, mesh in enumerate(meshes)]
    assert main(["model", "build", *paths, "-o", str(folder / "model.npz")]) == 0


def fit(folder, points_path, *options):
    output = str(folder / "fitted.ply")
    assert main(["model", "fit", str(folder / "model.npz"), str(points_path), "-o", output, *options]) == 0
    reader = vtkPLYReader()
    reader.SetFileName(output)
    reader.Update()
    return from_polydata(reader.GetOutput(), "").triangles()[0]


def test_a_fitted_file_lies_on_its_points_and_the_model_names_nobody(tmp_path, capsys):
    build(tmp_path, [femur(seed) for seed in range(4)])
    capsys.readouterr()
    fitted = fit(tmp_path, write(tmp_path / "points.ply", PolyMesh(probe(femur(2), 100, 0.5))), "--json")
    assert mean_surface_distance(fitted, femur(2)) < 1
    assert fitted.volume > 0
    figures = json.loads(capsys.readouterr().out)
    assert 0.2 < figures["mean_residual_mm"] < figures["rms_residual_mm"] < figures["maximum_residual_mm"] < 4
    with np.load(tmp_path / "model.npz") as stored:
        assert set(stored) == {"mean", "faces", "modes", "variances", "scores", "kind", "format_version", "frame"}
        assert stored["format_version"] == 1
    assert b"patient" not in (tmp_path / "model.npz").read_bytes()


def test_points_in_metres_end_with_one_line_and_no_file(tmp_path, capsys):
    (tmp_path / "model.npz").write_bytes(built().model.to_archive().to_bytes())
    points = write(tmp_path / "metres.ply", PolyMesh(probe(femur(20), 50, 0.5) / 1000))
    assert main(["model", "fit", str(tmp_path / "model.npz"), points, "-o", str(tmp_path / "fitted.ply")]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "metres.ply" in line
    assert "same units" in line
    assert not (tmp_path / "fitted.ply").exists()


@needs_shared_data
@pytest.mark.parametrize(("bones", "side", "limit"), [("femurs", "L", 2.2), ("sacra", "", 2.5)])
def test_a_real_bone_is_recovered_from_100_points(tmp_path, bones, side, limit):
    with np.load(DATA / "bones" / f"{bones}.npz") as data:
        names = [key.removesuffix("vertices") for key in sorted(data) if key.endswith(f"{side}_vertices")]
        meshes = [Mesh(data[f"{name}vertices"].astype(float), data[f"{name}faces"]) for name in names]
    build(tmp_path, meshes[:6])
    unseen = meshes[-1].moved(Rotation.random(random_state=0).apply(meshes[-1].vertices))
    points = write(tmp_path / "points.ply", PolyMesh(probe(unseen, 100, 0.5)))
    assert mean_surface_distance(fit(tmp_path, points, "--method", "published"), unseen) < limit
