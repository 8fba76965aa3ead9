"""The two grids on which a network works, and its inputs on them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from anatomykit.compute.arrays import ON_HOST, Array, namespace, upload_together
from anatomykit.geometry.image import Image, axis_aligned
from anatomykit.geometry.masks import box_corners
from anatomykit.geometry.resampling import linear_weights, multiply_axes
from anatomykit.shape_prior import thresholds
from anatomykit.shape_prior.network.unet import Convolution, Sides, plan_layers, pooling_factors, softmax, split_cells


@dataclass(frozen=True, eq=False)
class Stage:
    """A U-Net's grid, in millimetres about the labels' centre, and its `levels` as for `plan_layers`."""

    affine: Array = field(metadata=ON_HOST)
    shape: Sides
    levels: tuple[Sides, ...]

    @functools.cached_property
    def grid(self) -> Image:
        return Image(np.broadcast_to(False, self.shape), self.affine)

    @functools.cached_property
    def spacing(self) -> Array:
        return self.grid.spacing

    @functools.cached_property
    def pool(self) -> Sides:
        """The voxels of the finest level's cell. They become its channels, so it is coarse and loses nothing."""
        return pooling_factors(self.spacing, 1)[0]

    @functools.cached_property
    def unit(self) -> Array:
        """The voxels of the coarsest level's cell, of which any input holds a whole number."""
        return np.prod(pooling_factors(self.spacing, len(self.levels)), axis=0)

    def layers(self, channels: int, hints: int, labels: int) -> tuple[Convolution, ...]:
        voxels = math.prod(self.pool)
        return plan_layers(self.spacing, self.levels, channels * (voxels + 1) + hints, voxels * (labels + 1))

    def inputs(self, grey: Array, known: Array, hints: Array) -> Array:
        """(batch, *cells, inputs): each cell's greys, how much of each channel is missing there, and its `hints`."""
        xp, greys = namespace(grey), split_cells(grey * known, self.pool)
        missing = 1 - split_cells(known, self.pool).mean(axis=2, dtype=xp.float32)
        inputs = xp.concatenate([greys.reshape(len(greys), -1, *greys.shape[3:]), missing, hints], axis=1)
        return xp.ascontiguousarray(xp.moveaxis(inputs, 1, -1))


@dataclass(frozen=True, eq=False)
class Window:
    """A box that holds every label. The `coarse` stage sees it whole, and the `fine` one corrects its logits."""

    coarse: Stage
    fine: Stage

    @classmethod
    def around(cls, low: Array, high: Array, scanned: Array, smallest: float, effort: float = 0) -> "Window":
        """For labels that lie between two corners, scanned with voxels of these sides; all along x, y and z.

        `smallest` is the smallest label's size. A larger network pays only with the `effort` to train it.
        """
        dimension, sides = len(low), (high - low) * thresholds.WINDOW_SLACK + 2 * scanned

        def stage(least: Array, side: float, most_cells: int, levels: tuple[Sides, ...]) -> Stage:
            while True:
                spacing = np.where(side > 1.15 * least, side, least)
                pools = pooling_factors(spacing[::-1], len(levels))
                unit = np.prod(pools, axis=0)
                shape = unit * np.maximum(np.ceil((sides / spacing)[::-1] / unit - 0.25), 2).astype(int)
                if shape.prod() <= most_cells * math.prod(pools[0]):
                    origin = (low + high) / 2 - (shape[::-1] - 1) / 2 * spacing
                    return Stage(axis_aligned(spacing, origin), tuple(shape.tolist()), levels)
                side = 1.02 * max(side, least.min())

        finest = smallest / thresholds.VOXELS_ACROSS[dimension]
        fine = stage(scanned, finest, thresholds.FINE_CELLS, thresholds.FINE_LEVELS[dimension])
        cells = thresholds.COARSE_CELLS[dimension]
        if dimension == 3 and 1 in fine.pool and effort >= thresholds.LARGE_EFFORT:
            fine = stage(scanned, finest, thresholds.FINE_CELLS, thresholds.LARGE_FINE_LEVELS)
            cells = thresholds.LARGE_COARSE_CELLS
        return cls(stage(fine.spacing[::-1], 0, cells, thresholds.COARSE_LEVELS[dimension]), fine)

    @property
    def is_thick(self) -> Array:
        """Along which array axes the voxels are slices, which are not interpolated between if it can be helped."""
        return np.array(self.fine.pool) == 1

    @property
    def corners(self) -> Array:
        return self.fine.grid.to_world(box_corners(np.zeros(self.fine.grid.ndim), np.subtract(self.fine.shape, 1)))

    @functools.cached_property
    def to_fine(self) -> Array:
        """The matrix from the coarse grid's indices to the fine one's."""
        return np.linalg.solve(self.fine.affine, self.coarse.affine)

    @functools.cached_property
    def _cell_places(self) -> Array:
        cells = np.floor_divide(self.coarse.shape, self.coarse.pool).tolist()
        return np.stack(np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in cells), indexing="ij"))

    def coarse_inputs(self, grey: Array, known: Array) -> Array:
        """A cell's hints are where in the window it lies. The mean shape is none: it drags organs to the mean size."""
        xp, places = namespace(grey), self._cell_places
        return self.coarse.inputs(grey, known, xp.broadcast_to(xp.asarray(places), (len(grey), *places.shape)))

    def fine_inputs(self, grey: Array, known: Array, logits: Array) -> Array:
        """A cell's hints are the coarse stage's probabilities, softened, from `logits` that `split_cells` gave."""
        return self.fine.inputs(grey, known, 2 * softmax(logits.mean(axis=2) / 2))

    def refined(self, logits: Array, starts: Array, shape: Sequence[int]) -> Array:
        """The coarse logits, (batch, labels + 1, *grid), each interpolated in a box of the fine grid."""
        steps, origin = np.diag(self.to_fine), self.to_fine[:-1, -1]
        places = [(np.arange(side) + starts[:, at, None] - origin[at]) / steps[at] for at, side in enumerate(shape)]
        read, weights = zip(*map(linear_weights, places, self.coarse.shape), strict=True)
        xp = namespace(logits)
        matrices = dict(reversed(list(enumerate(upload_together(weights, xp), 2))))
        return multiply_axes(xp.ascontiguousarray(logits[:, :, *read]), matrices)
