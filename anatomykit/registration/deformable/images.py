"""Two images as evidence."""

import math
from collections.abc import Callable

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.fields import central_changes, linear_values
from anatomykit.compute.threads import Answer, map_on_cores
from anatomykit.geometry.image import Image
from anatomykit.registration.deformable.evidence import Pull, Warp, tensor_entries
from anatomykit.registration.deformable.grids import (
    Regrid,
    per_axis,
    positions_of,
    shape_of,
    slabs_of,
    spacing_of,
    to_position,
)
from anatomykit.registration.deformable.metrics import DenseCorrelation, DenseDifference, DenseInformation
from anatomykit.registration.deformable.scans import GreyScan, ScanRegion, mutual_parts
from anatomykit.registration.deformable.thresholds import (
    COARSEST_VOXELS,
    FINEST_VOXELS,
    INFORMATION_STIFFNESS,
    MAX_INVERTED_SHARE,
    RANK_SHARE,
    RANKED_LEVELS,
    WINDOW,
)

CORRELATION, INFORMATION, DIFFERENCE = "local correlation", "mutual information", "squared difference"
_METRICS: dict[str, Callable[[Array, Array, Regrid, Regrid], DenseCorrelation | DenseInformation | DenseDifference]] = {
    CORRELATION: DenseCorrelation,
    INFORMATION: DenseInformation,
    DIFFERENCE: DenseDifference,
}


class ImageEvidence:
    is_conclusive = False

    def __init__(self, fixed: GreyScan, moving: GreyScan, metric: str = CORRELATION) -> None:
        self.fixed, self.moving, self.metric, self.box, self.xp = fixed, moving, metric, fixed.box, fixed.xp
        self.stiffness = INFORMATION_STIFFNESS if metric == INFORMATION else 1.0
        finest = float(max(fixed.box.spacing.min(), moving.box.spacing.min()))
        while math.prod(shape_of(self.box.voxels(finest))) > FINEST_VOXELS[len(self.box.extent)]:
            finest *= 1.05
        halvings = max(int(np.log2(self.box.extent.max() / finest / COARSEST_VOXELS)), 0)
        self.sides = [finest * 2**power for power in range(halvings, -1, -1)]

    @classmethod
    def of(cls, images: list[tuple[Image, Image | None]], to_moving: Array) -> "ImageEvidence":
        """From the fixed and the moving image, each with its mask, and a rough map between their worlds."""
        like = images[0][0].voxels
        regions = map_on_cores(lambda pair: ScanRegion.of(*pair), images, like)
        parts = zip(mutual_parts(regions, to_moving), regions, strict=True)
        fixed, moving = map_on_cores(lambda pair: GreyScan.of(*pair), parts, like)
        return cls(fixed, moving)

    def level(self, side: float, warp: Warp) -> "ImageLevel":
        return ImageLevel(self, side, warp)

    def swap_roles(self) -> "ImageEvidence":
        return ImageEvidence(self.moving, self.fixed, self.metric)

    def reconsider(self, draft: Warp, side: float) -> "ImageEvidence":
        """Where contrast is inverted in some places and not in others, correlation pairs the wrong edges."""
        level = self.level(side, draft)
        level.compare(draft.on(level.nodes))
        if isinstance(level.metric, DenseCorrelation) and level.metric.inverted_share() > MAX_INVERTED_SHARE:
            return ImageEvidence(self.fixed, self.moving, INFORMATION)
        return self


class ImageLevel:
    """The overlap is settled at the start, so that nothing is gained by pushing a poor match out of view."""

    def __init__(self, images: ImageEvidence, side: float, warp: Warp) -> None:
        xp, voxels, moving_box = images.xp, images.box.voxels(side), images.moving.box
        is_ranked = images.metric == INFORMATION or side in images.sides[-RANKED_LEVELS:]
        (self._fixed, known), (self._moving, moving_known) = map_on_cores(
            lambda scan: scan.at(side, RANK_SHARE * is_ranked), (images.fixed, images.moving), warp.shifts
        )
        self.nodes, per_step = images.box.nodes(side), 0.5 / spacing_of(voxels)
        squares = (per_step[row] * per_step[column] for row, column in tensor_entries(len(voxels)))
        self._per_step = per_axis(np.array([*per_step, *squares]), warp.shifts)
        self._to_index = np.linalg.inv(moving_box.to_world @ to_position(moving_box.voxels(side)))
        self._positions, self._warped = positions_of(self.nodes, xp), xp.empty(shape_of(voxels), np.float32)
        self._spread, self._gather = Regrid(self.nodes, voxels, 0, xp), Regrid(voxels, self.nodes, side, xp)
        self._weights = self._overlap(warp.on(self.nodes), moving_known)
        if known is not None:
            self._weights *= known
        if images.metric == DIFFERENCE:
            # No label continues beyond its map.
            self._moving = xp.pad(self._moving, 1)
            self._to_index[:-1, -1] += 1
        window = Regrid(voxels, self.nodes, WINDOW * side, xp)
        self.metric = _METRICS[images.metric](self._fixed, self._weights, window, self._spread)

    def compare(self, warp: Warp) -> tuple[Array, Array | float]:
        """The likeness and the doubt."""
        indices = self._indices(warp)

        def summarise(rows: slice) -> Array:
            self._warped[rows] = linear_values(self._moving[None], self._spread.to_slab(indices, rows))[0]
            return self.metric.summarise(self._warped[rows], rows)

        return self.metric.fit(self._each_slab(summarise))

    def pull(self, warp: Warp, with_curvature: bool) -> Pull:
        (likeness, doubt), xp, dimension = self.compare(warp), namespace(self._warped), len(self.nodes)
        entries = tensor_entries(dimension) if with_curvature else []

        def gather(rows: slice) -> Array:
            (slope, curvature), gradient = (
                self.metric.slopes(self._warped[rows], rows),
                central_changes(self._warped, rows),
            )
            terms = xp.empty((dimension + len(entries), *slope.shape), np.float32)
            xp.multiply(gradient, slope, out=terms[:dimension])
            for row, bent in enumerate(gradient * curvature if with_curvature else ()):
                first = dimension + entries.index((row, row))
                xp.multiply(gradient[row:], bent, out=terms[first : first + dimension - row])
            return self._gather.from_slab(terms)

        terms = self._gather.join_slabs(self._each_slab(gather))
        terms *= self._per_step[: len(terms)]
        return Pull(terms[:dimension], terms[dimension:] if with_curvature else None, likeness, doubt)

    def local_likeness(self, warp: Warp) -> Array:
        self.compare(warp)
        return self.metric.at_nodes(self._warped)

    def shared_anatomy(self, warp: Warp) -> Array:
        return self._gather((self._weights * self._fixed**2)[None])[0]

    def _overlap(self, warp: Warp, moving_known: Array | None) -> Array:
        xp, indices = namespace(self._warped), self._indices(warp)
        middle = per_axis((np.array(self._moving.shape) - 1) / 2, indices)

        def weigh(rows: slice) -> Array:
            places = self._spread.to_slab(indices, rows)
            seen = xp.clip((middle + 1 - abs(places - middle)).min(axis=0), 0, 1)
            return seen if moving_known is None else seen * linear_values(moving_known[None], places)[0]

        return xp.concatenate(self._each_slab(weigh))

    def _indices(self, warp: Warp) -> Array:
        """Where the nodes lie among the moving voxels."""
        to_index = namespace(warp.shifts).asarray((self._to_index @ warp.matrix)[:-1].astype(np.float32))
        indices = to_index[:, :-1] @ (self._positions + warp.shifts).reshape(len(to_index), -1)
        indices += to_index[:, -1:]
        return indices.reshape(warp.shifts.shape)

    def _each_slab(self, work: Callable[[slice], Answer]) -> list[Answer]:
        return map_on_cores(work, slabs_of(self._warped, 4 * self._warped[0].size), self._warped)
