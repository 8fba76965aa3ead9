"""Fit the weights of anatomykit/cleaning/scorer.npz. It needs the reference data, and see scan_sensors.py.

    cd Testing && python -m training.fit_outlier_scorer WORK_FOLDER [--without bm phone --output other.npz]

Each pass learns from the doubts that the one before it leaves. That one has a member for each half of the scans, and a
scan's doubts come from the member that never saw it: its own would be too good, and be trusted too far. Rows are drawn
by their doubts and not by their labels, so the probabilities stay calibrated. The work folder takes about 30 GB.
"""

import argparse
import pickle
import time
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from anatomykit.cleaning.camera import recover_camera
from anatomykit.cleaning.evidence.colour import tones_of
from anatomykit.cleaning.evidence.survey import Survey
from anatomykit.cleaning.sampling.morton import sort_by_morton_code
from anatomykit.cleaning.sampling.propagation import BetweenSites, assign_to_sites
from anatomykit.cleaning.sampling.sites import sample_patches, take_sites
from anatomykit.cleaning.scorer import COLOUR_PASSES, SCORER_FILE, SHAPE_PASSES, OutlierClassifier, save_scorer
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.perceptron import train_ensemble
from anatomykit.compute.progress import SILENT
from training.scan_examples import example, example_names, fold_of

HIDDEN, NOISE, DECAY = (64, 32), 0.5, 0.05
#: The mean share of a scan's sites that a pass learns from, and how many times that of a real scan's.
DRAWN, REAL_WEIGHT = 0.085, 3
#: The first pass has no doubts to draw by. It takes outliers this many times as often, and its bias undoes that.
OUTLIER_BOOST = 4
#: Features that are the same over a scan or a cluster would give away which it is, so they are often hidden.
HIDDEN_GROUPS = {"scan": 0.5, "cluster": 0.3, "match": 0.15}


def variants(name, folder):
    """The scan, and some also without its camera, thinned or without its outliers: points, colours, labels, options."""
    path, random = folder / f"{name}.npz", np.random.default_rng(zlib.crc32(name.encode()))
    if not path.exists():
        np.savez(path, **dict(zip(("points", "colours", "labels"), example(name), strict=True)))
    with np.load(path) as stored:
        points, colours, labels = stored["points"].astype(float), stored["colours"], stored["labels"]
    is_rendered = not any(kind in name for kind in ("seeded", "hazy", "stray", "clean", "tiny"))
    if len(points) < 30 or (is_rendered and (labels == 1).sum() > 1.3 * (labels == 0).sum()):
        return
    is_real = name.startswith("stereo")
    yield points, colours, labels, 1, is_real or random.random() < 0.8
    if len(points) > 15_000 and random.random() < 0.6:
        yield points, colours, labels, int(random.choice([2, 3, 4, 6, 9])), random.random() < 0.6
    if is_rendered and (labels == 1).any() and random.random() < 0.12:
        yield points[labels != 1], colours[labels != 1], labels[labels != 1], 1, True


def surveyed(points, colours, labels, stride, with_camera):
    curve = sort_by_morton_code(points, SILENT)
    sites, tones, labels = take_sites(curve, stride), tones_of(colours[curve.order]), labels[curve.order]
    camera = recover_camera(sample_patches(curve), curve.from_world(np.zeros(3))) if with_camera else None
    survey = Survey(sites.points, tones.T[:, sites.rows].T, lambda: camera)
    for fixed in survey.shape, survey.coloured:
        fixed |= halved(fixed)
    for evidence in filter(None, (survey.surface, survey.connectivity, survey.colour, survey.picture)):
        evidence.fixed = evidence.coloured = None
    return {
        "survey": survey,
        "labels": labels[sites.rows],
        "whole": (curve, stride, tones, labels) if stride > 1 else None,
    }


def halved(features):
    return {name: values.astype(np.float16) for name, values in features.items()}


def drawn_rows(labels, doubts, random, weight):
    if doubts is None:
        chances = np.where(labels == 1, OUTLIER_BOOST, 1) * 0.6
    else:
        chances = 0.25 + 16 * np.sqrt(doubts * (1 - doubts))
    # A small scan has a larger share, and a scan full of doubts a smaller one.
    share = weight * DRAWN * (20_000 / max(len(labels), 1000)) ** 0.4 / max(1, np.mean(chances) / 1.5) ** 0.6
    return np.flatnonzero((random.random(len(labels)) < min(share, 0.4) * chances) & (labels >= 0))


def fitted(examples, steps, by_fold, bias=0.0):
    """Two members, from triples of features, labels and fold. The list is emptied, to save memory."""
    names, random = tuple(max((features for features, *_ in examples), key=len)), np.random.default_rng(0)
    targets = np.concatenate([labels for _, labels, _ in examples]).astype(np.float32)[:, None]
    folds = np.concatenate([np.full(len(labels), fold) for _, labels, fold in examples])
    table, end = np.empty((len(targets), len(names)), np.float32), len(targets)
    while examples:
        features, labels, _ = examples.pop()
        missing = np.zeros(len(labels), np.float16)
        table[end - len(labels) : end] = np.array([features.get(name, missing) for name in names]).T
        end -= len(labels)
    sample = table[:: 1 + len(table) // 40_000]
    limits, means = np.quantile(sample, [2e-4, 1 - 2e-4], axis=0).astype(np.float32), sample.mean(axis=0)
    table.clip(*limits, out=table)
    for group, chance in HIDDEN_GROUPS.items():
        chosen = np.flatnonzero([name.startswith(group) for name in names])
        table[np.ix_(np.flatnonzero(random.random(len(table)) < chance), chosen)] = means[chosen]
    rows = [np.flatnonzero((folds == fold) | (not by_fold)) for fold in (0, 1)]
    ensemble = train_ensemble(table, targets, rows, steps, hidden=HIDDEN, noise=NOISE, decay=DECAY)
    ensemble.layers[-1][:, -1] += bias
    print(f"{len(table)} rows of {len(names)} features; {time.process_time():.0f} s so far", flush=True)
    return OutlierClassifier(names, limits, ensemble)


def fit(names, folder, steps):
    folds, random, scorer = {}, np.random.default_rng(0), {}
    for name in names:
        for number, variant in enumerate(variants(name, folder)):
            path = folder / f"{name}_{number}.survey"
            folds[path] = fold_of(name)
            if not path.exists():
                path.write_bytes(pickle.dumps(surveyed(*variant), 5))
    doubts, last, between = {path: {} for path in folds}, None, {"shape": [], "colour": []}
    for key in (*SHAPE_PASSES, *COLOUR_PASSES, None):
        examples = []
        for path, fold in folds.items():
            if key is None and path.stem.endswith("_0"):
                continue
            scan, given = pickle.loads(path.read_bytes()), path.with_suffix(".given")
            survey, found = scan["survey"], doubts[path]
            if last:
                fixed = survey.shape | (survey.coloured if last in COLOUR_PASSES else {})
                stranger = replace(scorer[last], ensemble=scorer[last].ensemble.member(1 - fold))
                found[last] = stranger.predict(fixed | pickle.loads(given.read_bytes()))
            if key is None:
                for kind, rows in between_sites(scan, found, random) if scan["whole"] else ():
                    between[kind].append((*rows, fold))
                continue
            features = survey.features(found.get(last), key in COLOUR_PASSES)
            fresh = {name: values for name, values in features.items() if values.dtype != np.float16}
            given.write_bytes(pickle.dumps(halved(fresh), 5))
            rows = drawn_rows(
                scan["labels"], found.get(last), random, REAL_WEIGHT if path.name.startswith(("stereo", "pond")) else 1
            )
            examples.append((halved({name: each[rows] for name, each in features.items()}), scan["labels"][rows], fold))
        if key:
            scorer[key] = fitted(examples, steps, key != COLOUR_PASSES[-1], 0 if last else -np.log(OUTLIER_BOOST))
            last = key
    return scorer | {f"{kind} points": fitted(examples, steps // 4, False) for kind, examples in between.items()}


def between_sites(scan, doubts, random):
    """Examples of the points that no site of a thinned scan stands for."""
    (curve, stride, tones, labels), survey = scan["whole"], scan["survey"]
    sites, shape, colour = survey.pyramid.sites, doubts[SHAPE_PASSES[-1]], doubts[COLOUR_PASSES[-1]]
    rows = assign_to_sites(curve, stride, sites, [shape, colour], SILENT)[1]
    rows = random.permutation(rows[labels[rows] >= 0])[:3000]
    near = BetweenSites(curve.points[rows], sites, NeighbourIndex(sites.points))
    yield "shape", (near.features(shape, None), labels[rows])
    yield "colour", (near.features(colour, (tones[rows], survey.colour.tones)), labels[rows])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="for the scans and their features, which a later run takes up")
    parser.add_argument("--without", nargs="+", default=[], help="matchers, sensors or sources to leave out")
    parser.add_argument("--steps", type=int, default=11_000)
    parser.add_argument("--output", type=Path, default=SCORER_FILE)
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    names = [name for name in example_names() if not set(name.split("_")) & set(arguments.without)]
    save_scorer(fit(names, arguments.folder, arguments.steps), arguments.output)


if __name__ == "__main__":
    main()
