"""How good a model is, by its number of modes: compactness, specificity and generalisation (Davies, 2002)."""

from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.geometry.vectors import length
from anatomykit.report import Report
from anatomykit.shape_model.model import ShapeSpace
from anatomykit.shape_model.settings import PUBLISHED_VARIANCE_PERCENT, EvaluateSettings
from anatomykit.shape_model.statistics import same_person

#: A mean over so many vertices, drawn at random, is within about a percent of that over all.
_VERTICES = 1000
_MOST_MODES, _MOST_LEFT_OUT = 50, 100


@dataclass(frozen=True, kw_only=True, eq=False)
class Evaluation(Report):
    """`curves` has a column of `modes`, from 1 up, and one for each measure."""

    curves: dict[str, Array]


def evaluate_model(model: ShapeSpace, settings: EvaluateSettings, progress: Progress = SILENT) -> Evaluation:
    """Distances are means over corresponding vertices."""
    xp, random = namespace(model.modes), np.random.default_rng(0)
    rows = xp.asarray(random.permutation(len(model.modes))[:_VERTICES])
    basis = model.modes[rows].reshape(3 * len(rows), -1).T.astype(np.float32)
    count = min(len(model.variances), _MOST_MODES)

    def distances(differences: Array) -> Array:
        return length((differences.astype(np.float32) @ basis).reshape(len(differences), -1, 3)).mean(axis=1)

    draws = xp.asarray(random.normal(size=(settings.samples, len(model.variances)))) * model.variances**0.5
    specificity = []
    for modes in range(1, count + 1):
        progress("Measuring specificity", (modes - 1) / count / 2)
        drawn = draws * (xp.arange(draws.shape[1]) < modes)
        nearest = ((model.scores**2).sum(axis=1) - 2 * drawn @ model.scores.T).argmin(axis=1)
        specificity.append(distances(drawn - model.scores[nearest]).mean())
    kin, errors = same_person(model.scores), []
    for number, row in enumerate(kin[:_MOST_LEFT_OUT]):
        progress("Measuring generalisation", (1 + number / min(len(kin), _MOST_LEFT_OUT)) / 2)
        others = np.flatnonzero(~row if not row.all() else np.arange(len(row)) != number)
        errors.append(distances(_left_over(model.scores[number], model.scores[xp.asarray(others)], count)))
    curves = {
        "modes": np.arange(1, count + 1),
        "compactness_percent": download(100 * xp.cumsum(model.variances)[:count] / model.variances.sum()),
        "specificity_mm": download(xp.stack(specificity)).astype(float),
        "generalisation_mm": download(xp.stack(errors).mean(axis=0)).astype(float),
    }
    main = min(model.modes_holding(PUBLISHED_VARIANCE_PERCENT), count)
    figures = {
        "subjects": len(kin),
        "people": int((kin.argmax(axis=1) == np.arange(len(kin))).sum()),
        "main_modes": main,
        **{name: float(values[main - 1]) for name, values in curves.items() if name != "modes"},
    }
    return Evaluation(curves=curves, figures=figures)


def subject_table(model: ShapeSpace) -> dict[str, Array]:
    """Each training shape's number, centroid size, and scores in standard deviations. On the host."""
    shapes = (model.instance(scores).vertices for scores in model.scores)
    sizes = np.array([np.linalg.norm(shape - shape.mean(axis=0)) for shape in shapes])
    scores = {f"mode_{number}": column for number, column in enumerate((model.scores / model.variances**0.5).T, 1)}
    return {"subject": np.arange(1, len(sizes) + 1), "centroid_size_mm": sizes, **scores}


def _left_over(scores: Array, others: Array, count: int) -> Array:
    """What of one shape the others' model cannot make with 1 to `count` modes, (count, k)."""
    xp = namespace(scores)
    offset = scores - others.mean(axis=0)
    directions = xp.linalg.svd(others - others.mean(axis=0), full_matrices=False)[2][: min(len(others) - 1, count)]
    parts = xp.pad((directions @ offset)[:, None] * directions, ((0, count - len(directions)), (0, 0)))
    return offset - xp.cumsum(parts, axis=0)
