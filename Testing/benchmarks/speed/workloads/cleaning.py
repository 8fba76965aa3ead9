"""Real scans, and for the larger sizes samples of the shared head scan with seeded outliers."""

import functools

import numpy as np
from scipy.spatial import cKDTree

from anatomykit.geometry.polymesh import PolyMesh
from benchmarks.quality.cleaning import load_mesh
from benchmarks.speed import SEED
from benchmarks.speed.races import Race, Workload, written
from support import scans
from support.shared import DATA

_HEAD = DATA / "point-clouds" / "head_mesh.npz"
_REAL = (
    "point-clouds/pond_unlabelled",
    "point-clouds/dino_real",
    "scan-errors/photo_temple_0",
    "scan-errors/stereo_art_ncc",
)


def _real_clouds():
    for name in _REAL:
        with np.load(DATA / f"{name}.npz") as data:
            yield data["xyz"], data["rgb"]


def _spoilt_head(count):
    head, random = load_mesh(_HEAD), np.random.default_rng(SEED)
    points = scans.evenly(head, int(0.87 * count), random)
    colours = np.load(_HEAD)["rgb"][cKDTree(head.vertices).query(points, workers=-1)[1]]
    cloud = scans.spoilt(points, colours, random).cloud
    return cloud.points.astype(np.float32), cloud.colours


def _line_by_line(points):
    lines = np.argsort(np.argsort(points[:, 2])) // int(len(points) ** 0.5)
    return np.lexsort([points[:, 0], lines])


def _shuffled(points):
    return np.random.default_rng(SEED).permutation(len(points))


def clean(order_of, folder, size):
    clouds, races, output = [_spoilt_head(10 ** (5 + size))] if size else list(_real_clouds()), [], folder / "clean.ply"
    for number, (points, colours) in enumerate(clouds):
        rows = order_of(points)
        scan = written(folder / f"{size}-{number}.ply", PolyMesh(points[rows], point_data={"RGB": colours[rows]}))
        races.append(Race(("clean", scan, "-o", output), (scan, output)))
    return f"{np.mean([len(points) for points, _ in clouds]):,.0f} points", races


def surface(folder, size):
    count = (20_000, 100_000, 1_000_000)[size]
    points = scans.evenly(load_mesh(_HEAD), count, np.random.default_rng(SEED)).astype(np.float32)
    scan = written(folder / f"{count}.ply", PolyMesh(points))
    return f"{count:,} points", [Race(("surface", scan, "-o", folder / "surface.ply"))]


_OPEN3D = "cleaning", "statistical_filter"
WORKLOADS = {
    "clean": Workload(functools.partial(clean, _shuffled), _OPEN3D),
    "clean-in-order": Workload(functools.partial(clean, _line_by_line), _OPEN3D),
    "surface": Workload(surface),
}
