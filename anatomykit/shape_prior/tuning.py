"""The kernel's width and the pre-image's neighbours, chosen by leaving each training shape out in turn."""

import itertools

import numpy as np

from anatomykit.compute.arrays import Array, download, host_stage, namespace
from anatomykit.compute.progress import Progress
from anatomykit.shape_prior.kernel_pca import KernelPca, centred
from anatomykit.shape_prior.settling import KEPT_VARIANCE

#: The widest, with every neighbour, is linear PCA in all but name, so the choice can do no worse than that.
_WIDTHS = (32.0, 4.0, 2.0, 1.0)
_MOST_LEFT_OUT = 30
#: A shape is also tried with a third of its differences from the mean replaced by another shape's.
_WRONG_SHARE = 1 / 3


def best_kernel(shapes: Array, progress: Progress) -> tuple[float, int, float]:
    """The width and neighbours that best restore unseen shapes, whole and partly wrong, and their Dice when whole."""
    xp, count = namespace(shapes), len(shapes)
    rows = shapes.reshape(count, -1)
    options = list(itertools.product(_WIDTHS, sorted({count, max(count // 2, 2), max(count // 4, 2)}, reverse=True)))
    offsets = rows - rows.mean(axis=0)
    with host_stage("kernel PCA"):
        gram = download(offsets @ offsets.T).astype(float)
    overlaps, left_out = [], range(0, count, -(-count // _MOST_LEFT_OUT))
    for index in left_out:
        progress("Choosing the kernel", index / count)
        others = np.delete(np.arange(count), index)
        is_wrong = xp.arange(rows.shape[1]) // int(_WRONG_SHARE * rows.shape[1]) == index % 3
        probes = xp.stack([offsets[index], xp.where(is_wrong, offsets[(index + count // 2) % count], offsets[index])])
        with host_stage("kernel PCA"):
            dots, squares = download((probes @ offsets.T, (probes * probes).sum(axis=1)))
        weights = _weights(gram[np.ix_(others, others)], dots[:, others].astype(float), squares, options)
        restored, truth = (
            xp.asarray(np.insert(weights, index, 0, axis=-1), dtype=xp.float32) @ rows < 0,
            rows[index] < 0,
        )
        overlaps.append(2 * (restored & truth).sum(axis=-1) / (restored.sum(axis=-1) + truth.sum()))
    means = download(xp.stack(overlaps).mean(axis=0))
    # An option must also keep up with the first on whole shapes.
    best = int(np.where(means[:, 0] >= means[0, 0] - 0.001, means.sum(axis=1), 0).argmax())
    return *options[best], float(means[best, 0])


def _weights(gram: Array, dots: Array, squares: Array, options: list[tuple[float, int]]) -> Array:
    """Each option's pre-image of each probe, (options, probes, shapes), from dot products about any origin."""
    about_mean = dots - dots.mean(axis=1, keepdims=True) - gram.mean(axis=0) + gram.mean()
    squares = squares - 2 * dots.mean(axis=1) + gram.mean()
    models = {width: KernelPca(centred(gram), "gaussian", width, KEPT_VARIANCE) for width in _WIDTHS}
    return np.array(
        [
            [
                models[width].preimage(models[width].scores(*probe), near)
                for probe in zip(about_mean, squares, strict=True)
            ]
            for width, near in options
        ]
    )
