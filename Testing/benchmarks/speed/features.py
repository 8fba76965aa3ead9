"""What has no peer: the interactive features, exports, start-up, and the mesh paper's own experiment."""

import itertools
import subprocess
import sys
import time
from pathlib import Path

from anatomykit.compute.progress import Progress
from anatomykit.files.images import write_image
from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.parts.job import split_mesh
from anatomykit.parts.settings import SplitSettings
from anatomykit.phantoms.branches import hand
from anatomykit.phantoms.organ import organ_scan
from anatomykit.scene.markups import add_markups
from anatomykit.scene.models import read_polymesh
from anatomykit.scene.startup import private_scene
from anatomykit.scene.workspace import Workspace
from benchmarks.speed import SEED
from benchmarks.speed.cpu import medians, prepared
from KMeansRegistration import KMeansRegistrationLogic
from KPCASegmentation import KPCASegmentationLogic
from MeshMeanShift import MeshMeanShiftLogic
from PointCloudClean import PointCloudCleanLogic
from ShapeModelFitting import ShapeModelFittingLogic


def features(root):
    yield _row(
        "anatomykit --help",
        lambda: subprocess.run([sys.executable, "-m", "anatomykit_cli", "--help"], capture_output=True, check=True),
    )
    for module in _shape_model, _organs, _cleaning, _registration, _parts:
        with private_scene() as scene:
            yield from module(root, Workspace(scene))


def serial_against_parallel():
    """Seconds of the published method on one mesh, by the number of parts."""
    mesh = hand(SEED, 25_000).mesh
    for parts in (2, 4, 6):
        row = {"parts": parts}
        for form in ("serial", "parallel"):
            settings = SplitSettings(method="published", form=form, parts=parts)
            row[f"{form}_s"] = _seconds(lambda settings=settings: split_mesh(mesh, None, None, settings, Progress()))
        yield row


def _usual(job, root):
    """The description of a job's input at its usual size, and the files of its first case."""
    description, (command, *_), _ = prepared(job, "usual", root)
    return description, [word for word in command[: command.index("-o")] if isinstance(word, Path)]


def _shape_model(root, workspace):
    logic, (model_file, points_file) = ShapeModelFittingLogic(), _usual("fit", root)[1]
    model, probed = workspace.load_archive(model_file), read_polymesh(points_file).points
    points, further = add_markups(workspace.scene, PolyMesh(probed[:50]), "Points"), iter(probed[50:].tolist())
    fitted = [logic.fit(model, points)]

    def place_and_refit():
        points.AddControlPoint(next(further))
        fitted.append(logic.refit(fitted[-1], model, points))

    yield _row("Live refit after a point, about 50 placed", place_and_refit)
    yield _row("Mode slider", lambda: logic.explore(model, [1.0, -2.0]))
    folders = (root / f"export-{time.time_ns()}" for _ in itertools.count())
    yield _row("Export 18 subjects", lambda: logic.export(model, root / "subjects.csv", next(folders)))


def _organs(root, workspace):
    files, logic = [root / "result.nii.gz", root / "reference.nii.gz"], KPCASegmentationLogic()
    logic.outputScene = workspace.scene
    for seed, path in enumerate(files, SEED):
        write_image(path, organ_scan(seed, spacing=1.0).truth)
    yield _row("Score a kidney at 1 mm, from files", lambda: logic.score(*files))


def _cleaning(root, workspace):
    logic, strengths = PointCloudCleanLogic(), itertools.cycle([0.4, 0.6])
    cleaned = logic.clean(workspace.load_model(*_usual("clean", root)[1]))
    yield _row("Strength slider, 1M points", lambda: logic.revise(cleaned, strength=next(strengths)))
    yield _row("Save that scene", lambda: workspace.save_scene(root / "scene.mrb"))


def _registration(root, workspace):
    description, files = _usual("register", root)
    fixed, moving = map(workspace.load_volume, files)
    logic = KMeansRegistrationLogic()
    logic.register(fixed, moving)
    yield _row(f"Resample {description}", lambda: logic.resample(moving, fixed))


def _parts(root, workspace):
    logic, counts, (description, files) = MeshMeanShiftLogic(), itertools.count(3), _usual("parts", root)
    split = logic.split(workspace.load_model(*files))
    yield _row(f"Closed models of the parts, {description}", lambda: logic.makeModels(split))
    yield _row("Segments of those parts", lambda: logic.makeSegments(split))
    yield _row("Part-count slider on that mesh", lambda: logic.resplit(split, next(counts)))


def _row(feature, action):
    return {"feature": feature, "seconds": _seconds(action)}


def _seconds(action):
    def run():
        started = time.perf_counter()
        action()
        return {"seconds": time.perf_counter() - started}

    return medians(run)["seconds"]
