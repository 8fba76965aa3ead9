"""Models of the shared femurs."""

import numpy as np

from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.phantoms.bones import probe
from benchmarks.quality.shape_model import FOLDS, NOISE, split
from benchmarks.speed import SEED
from benchmarks.speed.races import MOTION, Race, Workload, peer_function, run_command, written


def build(folder, size):
    """Beyond the 18 training femurs come copies of them, each stretched by a few percent."""
    (bones, _), random, count = split("femurs", FOLDS[-1]), np.random.default_rng(SEED), (6, 18, 180)[size]
    stretched = [bone.moved(bone.vertices * random.uniform(0.96, 1.04, 3)) for bone in bones * 9]
    paths = [written(folder / f"{row}.ply", bone) for row, bone in enumerate([*bones, *stretched][:count])]
    race = Race(("model", "build", *paths, "-o", folder / f"{count}.npz"), (paths, folder / f"peer-{count}.npz"))
    return f"{count} femurs", [race]


def _built(folder, size):
    description, (race,) = build(folder, size)
    run_command(*race.ours)
    return description, race.ours[-1], race.theirs


def fit(folder, size):
    (_, model, building), count = _built(folder, 1), (50, 200, 2000)[size]
    peer_function("shape_model", "build")(*building)
    races, output = [], folder / "fitted.ply"
    for bone in split("femurs", FOLDS[-1])[1][:4]:
        points = written(folder / f"{bone.name}-{count}.ply", PolyMesh(MOTION.apply(probe(bone, count, NOISE, SEED))))
        races.append(Race(("model", "fit", model, points, "-o", output), (building[-1], points, output)))
    return f"{count:,} points", races


def evaluate(folder, size):
    description, model, _ = _built(folder, size)
    return description, [Race(("model", "evaluate", model, "-o", folder / "evaluation"))]


def compare(folder, size):
    description, model, (paths, _) = _built(folder, size)
    table = folder / f"{len(paths)}.csv"
    table.write_text("subject,group\n" + "".join(f"{path.stem},{'ab'[int(path.stem) % 2]}\n" for path in paths))
    return description, [Race(("model", "compare", model, table, "--by", "group", "-o", folder / "comparison"))]


WORKLOADS = {
    "build": Workload(build, ("shape_model", "build")),
    "fit": Workload(fit, ("shape_model", "fit")),
    "evaluate": Workload(evaluate),
    "compare": Workload(compare),
}
