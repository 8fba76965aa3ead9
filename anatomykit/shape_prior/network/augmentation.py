"""Training tiles: turned, bent, mirrored, shaded and noisy, and often with a gap."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from anatomykit.compute.arrays import ON_HOST, Array, namespace, upload_together
from anatomykit.compute.fusion import fused
from anatomykit.compute.labelled_scans import ScanSampler
from anatomykit.geometry.resampling import multiply_axes
from anatomykit.geometry.rigid import rotations_by
from anatomykit.geometry.vectors import apply_affine, unit
from anatomykit.shape_prior import thresholds
from anatomykit.shape_prior.network.model import NetworkModel
from anatomykit.shape_prior.network.patch import Patch
from anatomykit.shape_prior.network.placement import mirror
from anatomykit.shape_prior.network.unet import Sides, split_cells
from anatomykit.shape_prior.network.window import Stage

Random = np.random.Generator
#: The warp and the shading are interpolated between this many random values along each axis of the window.
_KNOTS = 5


@dataclass(frozen=True, eq=False)
class TrainingCase:
    """A levelled patch, the same blurred for the coarse stage, its labels from 0, and their centre and rotation.

    `landmarks` has some points of each label, or none if the case lacks it. `decoys` are places that the search takes
    for the centre.
    """

    patch: Patch
    blurred: Patch
    labels: Array
    centre: Array = field(metadata=ON_HOST)
    rotation: Array = field(metadata=ON_HOST)
    landmarks: list[Array] = field(metadata=ON_HOST)
    decoys: list[Array] = field(metadata=ON_HOST)


class TrainingScans:
    """The `cases`, with their voxels ready for the coarse and the fine stage to read."""

    def __init__(self, cases: Sequence[TrainingCase], is_thick: Array) -> None:
        self.cases = cases
        self.coarse = ScanSampler([(each.blurred.grey, each.blurred.known, each.labels) for each in cases], is_thick)
        self.fine = ScanSampler([(each.patch.grey, each.patch.known, each.labels) for each in cases], is_thick)
        self.is_labelled = np.array([[True, *(len(points) > 0 for points in each.landmarks)] for each in cases])


@dataclass(frozen=True, eq=False)
class TrainingViews:
    """Greys and where they are known, (views, channels, *grid), and the labels' partial volumes from `split_cells`.

    Those are 0 beyond the scan. `is_labelled`, on the host, says of the background and each label if a view has it.
    """

    grey: Array
    known: Array
    targets: Array
    is_labelled: Array


class Augmentation:
    """A random change of each case that `numbers` names, which both stages then see.

    `noise` holds standard normal values to draw from.
    """

    def __init__(self, model: NetworkModel, scans: TrainingScans, numbers: Array, noise: Array, random: Random) -> None:
        self._window, self._scans, self._numbers, self._noise, self._random = (
            model.window,
            scans,
            numbers,
            noise,
            random,
        )
        self._cases, count = [scans.cases[number] for number in numbers], len(numbers)
        fine, is_thick, anatomy = model.window.fine, model.window.is_thick, model.anatomy
        grids = np.array([case.patch.affine for case in self._cases])
        to_scan = np.linalg.solve(grids, self._draw_placements() @ fine.affine)
        self._orders = np.tile(np.arange(len(anatomy.volumes) + 1), (count, 1))
        if anatomy.mirror_axis >= 0:
            is_mirrored = random.random(count) < 0.5
            self._orders[is_mirrored] = anatomy.mirror_labels
            to_scan[is_mirrored] @= mirror(fine.shape, anatomy.mirror_axis)
        self._from_world, self._knots = np.linalg.inv(grids @ to_scan), self._draw_knots(to_scan, model.channels)
        self._contrasts = random.normal(0, thresholds.LABEL_SIGMA, (count, model.channels, len(anatomy.volumes) + 1))
        # Under noise nothing is flat, so there padding is not known for what it is, and a gap may not be.
        self._is_noisy = is_noisy = random.random(count) < thresholds.NOISY_PROBABILITY
        self._is_unmarked = is_noisy.copy()
        self._is_unmarked[is_noisy] = random.random(is_noisy.sum()) < 0.3
        self._noise_levels = random.uniform(0, thresholds.NOISE * np.where(is_noisy, 4, 1))
        slabs = [random.integers(4) if each else int(random.random() < thresholds.GAP_PROBABILITY) for each in is_noisy]
        # A view with fewer slabs than another has the rest far away.
        self._slabs = np.full((max(slabs), 3, count, len(is_thick)), -1e6)
        for view, own in enumerate(slabs):
            for slab in self._slabs[:own]:
                slab[0, view], slab[1, view], slab[2, view] = self._draw_slab(view)

    def coarse_views(self) -> TrainingViews:
        stage, to_fine, firsts = self._window.coarse, self._window.to_fine, np.zeros((len(self._cases), 1))
        axes = [to_fine[at, at] * np.arange(side) + to_fine[at, -1] + firsts for at, side in enumerate(stage.shape)]
        return self._views(self._scans.coarse, stage, axes, self._noise_levels / math.sqrt(np.linalg.det(to_fine)))

    def fine_views(self, tile: Sides) -> tuple[Array, TrainingViews]:
        """The starts, and the tiles. Most lie on a label, each as often as the next, for the small ones' sake."""
        random, shape, views = self._random, self._window.fine.shape, range(len(self._cases))
        middles = np.array(
            [self._draw_landmark(at) if random.random() < 0.9 else random.uniform(0, shape) for at in views]
        )
        starts = np.clip(middles - random.uniform(0.1, 0.9, middles.shape) * tile, 0, np.subtract(shape, tile)).astype(
            int
        )
        axes = [firsts[:, None] + np.arange(side, dtype=float) for firsts, side in zip(starts.T, tile, strict=True)]
        return starts, self._views(self._scans.fine, self._window.fine, axes, self._noise_levels)

    def _views(self, scans: ScanSampler, stage: Stage, axes: Sequence[Array], noise_levels: Array) -> TrainingViews:
        """At these indices of the fine grid, (views, side) along each axis."""
        xp, count, shape = namespace(self._noise), len(self._cases), tuple(each.shape[1] for each in axes)
        weights = [_knot_weights(each, side) for each, side in zip(axes, self._window.fine.shape, strict=True)]
        traits = np.array([noise_levels, self._is_noisy, self._is_unmarked])[..., None, None]
        given = [each.astype(np.float32, copy=False) for each in (self._knots, self._contrasts, traits, *weights)]
        knots, contrasts, (levels, is_noisy, is_unmarked), *weights = upload_together(given, xp)
        fields = multiply_axes(knots, dict(reversed(list(enumerate(weights, 2))))).reshape(*knots.shape[:2], -1)
        places, gains, offsets = xp.split(fields, [len(axes), len(axes) + contrasts.shape[1]], axis=1)
        grey, known, is_inside, targets = scans.at(self._numbers, places, self._orders)
        grey, known = _shaded(grey, gains, offsets, contrasts @ targets), known | (is_noisy > 0)
        for middles, steps, blanks in self._slabs:
            blank, *heights = upload_together([blanks[:, :1, None].astype("f4"), *_heights(axes, middles, steps)], xp)
            across = sum(heights[1:], heights[0]).reshape(count, 1, -1)
            grey, known = _blanked(grey, known, across, blank, is_unmarked)
        size = grey.size // count
        firsts = self._random.integers(len(self._noise) - size, size=count).tolist()
        grey += levels * xp.concatenate([self._noise[first : first + size] for first in firsts]).reshape(grey.shape)
        grey, known, targets = (
            each.reshape(count, -1, *shape) for each in (grey, known & is_inside, targets * is_inside)
        )
        is_labelled = self._scans.is_labelled[self._numbers[:, None], self._orders]
        return TrainingViews(grey, known, split_cells(targets, stage.pool), is_labelled)

    def _draw_placements(self) -> Array:
        """The matrices from the window's frame to each scan's."""
        random, fine, is_thick = self._random, self._window.fine, self._window.is_thick[::-1]
        centres, count = np.array([self._draw_centre(case) for case in self._cases]), len(self._cases)
        # Thick slices are turned within their planes, and hardly tilted.
        sigmas = [1.5] if len(is_thick) == 2 else np.where(is_thick, 1.7, 0.1) if is_thick.any() else [1, 1, 1]
        turns = rotations_by(random.normal(0, np.multiply(thresholds.TURN_SIGMA, sigmas), (count, len(sigmas))))
        zooms = random.uniform(-thresholds.ZOOM, thresholds.ZOOM, (count, 1, 1)) * np.where(is_thick, 0.3, 1)
        shifts = random.uniform(0, thresholds.SHIFT_SIGMA, (count, 1))
        placements, rotations = np.tile(np.eye(len(is_thick) + 1), (count, 1, 1)), [c.rotation for c in self._cases]
        placements[:, :-1, :-1] = rotations @ turns * np.exp(random.normal(zooms, thresholds.STRETCH_SIGMA))
        placements[:, :-1, -1] = random.normal(centres, shifts * (fine.spacing * fine.shape)[::-1])
        return placements

    def _draw_centre(self, case: TrainingCase) -> Array:
        is_decoy = case.decoys and self._random.random() < thresholds.DECOY_PROBABILITY
        return case.decoys[self._random.integers(len(case.decoys))] if is_decoy else case.centre

    def _draw_knots(self, to_scan: Array, channels: int) -> Array:
        """(views, fields, *knots): the index in the scan along each axis, then each channel's gain, then its offset."""
        random, shape, count = self._random, self._window.fine.shape, len(to_scan)
        grid, bend = (_KNOTS,) * len(shape), thresholds.BEND_SIGMA * np.where(self._window.is_thick, 0.2, 1) * shape
        knots = np.indices(grid).reshape(len(grid), -1).T / (_KNOTS - 1) * np.subtract(shape, 1)
        knots = knots + bend * random.standard_normal((count, *knots.shape))
        shading = random.normal(0, thresholds.GAIN_SIGMA, (count, 2 * channels, knots.shape[1]))
        shading += random.normal(0, thresholds.GAIN_SIGMA, (count, 2 * channels, 1))
        indices = to_scan[:, :-1, :-1] @ knots.swapaxes(1, 2) + to_scan[:, :-1, -1:]
        return np.concatenate([indices, shading], axis=1, dtype=np.float32).reshape(count, -1, *grid)

    def _draw_landmark(self, view: int) -> Array:
        """A point of a label, as indices of the fine grid."""
        present = [points for points in self._cases[view].landmarks if len(points)]
        points = present[self._random.integers(len(present))]
        return apply_affine(self._from_world[view], points[self._random.integers(len(points))])

    def _draw_slab(self, view: int) -> tuple[Array, Array, float]:
        """A point in it, the step of each index across it in half widths, and its grey. Half cross the slices."""
        random, fine = self._random, self._window.fine
        normal = random.normal(size=len(fine.shape))
        normal[0] *= len(normal) == 2 or random.random() < 0.5
        half_width = random.uniform(0.02, 0.09) * np.median(fine.shape * fine.spacing)
        return self._draw_landmark(view), unit(normal) * fine.spacing / half_width, random.normal(0, 0.7)


def _knot_weights(indices: Array, side: int) -> Array:
    """Linear interpolation between the knots of an axis, which goes on straight beyond its ends."""
    places = indices.ravel() * (_KNOTS - 1) / (side - 1)
    below = np.clip(places.astype(int), 0, _KNOTS - 2)
    weights, rows = np.zeros((len(places), _KNOTS), np.float32), np.arange(len(places))
    weights[rows, below], weights[rows, below + 1] = 1 - (places - below), places - below
    return weights.reshape(*indices.shape, _KNOTS)


def _heights(axes: Sequence[Array], middles: Array, steps: Array) -> list[Array]:
    """Each axis's share of the height over each view's slab, shaped so that they add up to (views, *grid)."""
    shares = [(each - middles[:, axis, None]) * steps[:, axis, None] for axis, each in enumerate(axes)]
    spans = np.where(np.eye(len(axes)), -1, 1)
    return [each.astype(np.float32).reshape(len(each), *span) for each, span in zip(shares, spans, strict=True)]


@fused
def _shaded(xp: Any, grey: Array, gains: Array, offsets: Array, contrasts: Array) -> Array:
    return grey * xp.exp(gains) + offsets + contrasts


@fused
def _blanked(
    xp: Any, grey: Array, known: Array, heights: Array, blank: Array, is_unmarked: Array
) -> tuple[Array, Array]:
    """A slab is either missing or, if unmarked, of one grey."""
    is_in_slab = xp.abs(heights) < 1
    return xp.where(is_in_slab & (is_unmarked > 0), blank, grey), known & ~(is_in_slab & (is_unmarked == 0))
