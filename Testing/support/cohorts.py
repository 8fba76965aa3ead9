"""Small cohorts of phantoms as files, and the commands and scripts of docs/cohorts.md."""

import csv
import functools
import re
import shlex

import numpy as np

from anatomykit.files.images import write_image
from anatomykit.files.polymeshes import write_polymesh
from anatomykit.geometry.image import Image
from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.geometry.rigid import rotations_by
from anatomykit.geometry.vectors import unit
from anatomykit.phantoms.organ import organ_scan
from anatomykit_cli import main
from support.shared import CHECKOUT

#: Coarse scans keep the tests quick.
SPACING = {2: 2.0, 3: 4.0}


@functools.cache
def kidney(seed, dimension):
    return organ_scan(seed, dimension, SPACING[dimension])


def visit_motion(growth=1.0, degrees=0.0):
    """A turn about the upright axis and a shift, on a body whose lengths have grown by a factor."""
    motion = np.eye(4)
    motion[:3, :3] = growth * rotations_by(np.radians([0, 0, degrees]))
    motion[:2, 3] = degrees, -degrees / 2
    return motion


def write_scan(path, seed, dimension=3, motion=None):
    """Returns the organ's true mask, where the file has it."""
    scan, motion = kidney(seed, dimension), np.eye(4) if motion is None else motion
    image, truth = (Image(item.voxels, motion @ item.affine) for item in (scan.image, scan.truth))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_image(path, image)
    return truth


def write_prior(path, dimension):
    """From label maps alone, which is quick."""
    labels = path.parent / "labels"
    labels.mkdir()
    for seed in range(6):
        write_image(labels / f"{seed}.nii.gz", kidney(seed, dimension).truth)
    assert main(["batch", str(labels), "train", "-o", str(path.parent / "trained"), "--workers", "0"]) == 0
    return (path.parent / "trained" / "prior" / "cohort.npz").replace(path)


def millilitres(mask):
    return np.count_nonzero(mask.voxels) * mask.voxel_volume / 1000


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def results(folder):
    """The rows of results.csv, by subject and visit."""
    return {f"{row['subject']} {row['visit']}".strip(): row for row in read_rows(folder / "results.csv")}


def _section(heading):
    page = (CHECKOUT / "docs" / "cohorts.md").read_text(encoding="utf-8")
    return page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def documented_commands(heading):
    return [shlex.split(line) for line in re.findall(r"(?m)^    anatomykit (.*)", _section(heading))]


def documented_block(heading, language):
    return re.search(rf"(?s)```{language}\n(.*?)```", _section(heading))[1]


def write_cloud(path, seed=0):
    """A ball of 600 points, and one stray far from it."""
    directions = np.random.default_rng(seed).normal(size=(600, 3))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_polymesh(path, PolyMesh(np.vstack([10 * unit(directions), [60, 0, 0]])))


def contents(folder):
    """Each file's bytes and time of writing."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): (path.read_bytes(), path.stat().st_mtime_ns) for path in files}
