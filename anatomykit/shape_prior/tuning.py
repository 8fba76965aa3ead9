"""The kernel's width and the pre-image's neighbours, chosen by leaving each training shape out in turn."""

import itertools

import numpy as np

from anatomykit.compute.arrays import Array, download, host_stage, namespace
from anatomykit.compute.progress import Progress
from anatomykit.shape_prior.grids import redistanced
from anatomykit.shape_prior.kernel_pca import KernelPca, centred
from anatomykit.shape_prior.settling import KEPT_VARIANCE

#: The widest, with every neighbour, is linear PCA in all but name, so the choice can do no worse than that.
_WIDTHS = (32.0, 8.0, 4.0, 2.0, 1.0)
_MOST_LEFT_OUT = 30


def best_kernel(shapes: Array, progress: Progress) -> tuple[float, int, Array]:
    """The width and neighbours that best restore unseen shapes, whole and cut short, and each one's Dice when whole."""
    xp, count = namespace(shapes), len(shapes)
    rows = shapes.reshape(count, -1)
    neighbours = sorted({count, *(max((count - 1) // kinds, 2) for kinds in (2, 3, 5))}, reverse=True)
    options = list(itertools.product(_WIDTHS, neighbours))
    mean = rows.mean(axis=0)
    offsets = rows - mean
    with host_stage("kernel PCA"):
        gram = download(offsets @ offsets.T).astype(float)
    overlaps, left_out = [], range(0, count, -(-count // _MOST_LEFT_OUT))
    for index in left_out:
        progress("Choosing the kernel", index / count)
        others = np.delete(np.arange(count), index)
        probes = xp.stack([rows[index], cut_short(shapes[index], index % shapes[index].ndim).ravel()]) - mean
        with host_stage("kernel PCA"):
            dots, squares = download((probes @ offsets.T, (probes * probes).sum(axis=1)))
        weights = _weights(gram[np.ix_(others, others)], dots[:, others].astype(float), squares, options)
        restored, truth = (
            xp.asarray(np.insert(weights, index, 0, axis=-1), dtype=xp.float32) @ rows < 0,
            rows[index] < 0,
        )
        overlaps.append(2 * (restored & truth).sum(axis=-1) / (restored.sum(axis=-1) + truth.sum()))
    each = download(xp.stack(overlaps))
    # An option must keep up with linear PCA on whole shapes, if any does.
    means, linear = each[:, :-1].mean(axis=0), each[:, -1].mean(axis=0)
    keeps_up = means[:, 0] >= min(linear[0], means[:, 0].max())
    best = int(np.where(keeps_up, means.sum(axis=1), 0).argmax())
    return *options[best], each[:, best, 0]


def cut_short(shape: Array, axis: int) -> Array:
    """The signed distance map of the shape without the first third of it along an axis."""
    xp = namespace(shape)
    places = xp.indices(shape.shape)[axis]
    inside = xp.sort(places[shape < 0])
    cut = redistanced(xp.where(places < inside[len(inside) // 3], 1, shape)) if len(inside) else None
    return shape if cut is None else cut


def _weights(gram: Array, dots: Array, squares: Array, options: list[tuple[float, int]]) -> Array:
    """Each probe's pre-image under each option and then under linear PCA, from dot products about any origin."""
    about_mean = dots - dots.mean(axis=1, keepdims=True) - gram.mean(axis=0) + gram.mean()
    squares = squares - 2 * dots.mean(axis=1) + gram.mean()
    models = {width: KernelPca(centred(gram), "gaussian", width, KEPT_VARIANCE) for width in _WIDTHS}
    tried = [*((models[width], near) for width, near in options), (KernelPca(centred(gram), "linear", 1), len(gram))]
    probes = list(zip(about_mean, squares, strict=True))
    return np.array([[model.preimage(model.scores(*probe), near) for probe in probes] for model, near in tried])
