"""Carrying images between their own grids and the grid of the shape frame."""

import math
from dataclasses import dataclass, field

import numpy as np

from anatomykit.compute.arrays import ON_HOST, Array, download, host_stage, namespace
from anatomykit.compute.batches import each_batch
from anatomykit.geometry.distances import signed_distance
from anatomykit.geometry.image import Image, axis_aligned
from anatomykit.geometry.masks import occupied_range
from anatomykit.geometry.plane import flattened
from anatomykit.shape_prior.lattice import corners_of, like
from anatomykit.shape_prior.pose import Pose

#: Room round the training shapes for an unseen one, in sizes.
_MARGIN = 0.2
_MOST_CELLS = 150_000
_FEWEST_CELLS_ACROSS = 12


@dataclass(frozen=True, eq=False)
class Frame:
    """An upright grid of square cells in the shape frame. Distances on it are measured in cells."""

    affine: Array = field(metadata=ON_HOST)
    shape: tuple[int, ...]

    @classmethod
    def around(cls, low: Array, high: Array, finest: float) -> "Frame":
        """A grid over the box with a margin, with cells of side `finest` unless that makes too many or too few."""
        low, sides = low - _MARGIN, high - low + 2 * _MARGIN
        step = max(min(finest, 1 / _FEWEST_CELLS_ACROSS), (sides.prod() / _MOST_CELLS) ** (1 / len(low)))
        shape = tuple(int(side) + 1 for side in np.ceil(sides / step)[::-1])
        return cls(axis_aligned(np.full(len(low), step), low), shape)

    @property
    def step(self) -> float:
        """A cell's side, in sizes."""
        return float(np.linalg.norm(self.affine[:, 0]))

    def placed(self, values: Array, pose: Pose) -> Image:
        return Image(values, pose.matrix @ self.affine)

    def pull(self, image: Image, pose: Pose, outside: float | None = None) -> Array:
        """The image's float32 values at the cells."""
        return image.resampled(pose.matrix @ self.affine, self.shape, outside=outside).voxels

    def distances(self, mask: Image, pose: Pose) -> Array | None:
        """The mask's signed distance map, or None if it is too thin to cover a cell."""
        shares = self.pull(mask.with_voxels(mask.voxels.view(np.uint8)), pose, outside=0)
        return redistanced(0.5 - shares)


def redistanced(field: Array) -> Array | None:
    """The signed distance map of a field's negative part, or None if that is nothing or everything.

    Cells at the boundary keep their values, which place it to less than a cell.
    """
    xp, inside = namespace(field), field < 0
    if not 0 < int(inside.sum()) < inside.size:
        return None
    distances = signed_distance(inside, np.ones(field.ndim))
    return xp.where(xp.abs(distances) < 0.75, xp.clip(field, -1, 1), distances)


def cropped(mask: Image) -> Image:
    """The upright box that holds a mask that is not empty."""
    first, last = occupied_range(mask.voxels)
    return part_of(mask, first, last + 1)[0].upright()


def block_sides(image: Image, side: float) -> Array:
    return np.clip(np.rint(side / image.spacing), 1, image.voxels.shape).astype(int)


def coarsened(image: Image, side: float) -> Image:
    """The upright float32 image with blocks of voxels averaged, up to `side` long, so that sampling it skips none."""
    image = image.upright_view()
    xp, factors = namespace(image.voxels), block_sides(image, side).tolist()
    if math.prod(factors) == 1 and image.voxels.dtype == np.float32 and image.voxels.flags.c_contiguous:
        return image
    shape = [length // factor for length, factor in zip(image.voxels.shape, factors, strict=True)]
    means = xp.empty(shape, np.float32)

    def fill(planes: slice) -> None:
        sums = image.voxels[planes.start * factors[0] : planes.stop * factors[0]]
        for axis, factor in enumerate(factors):
            before, end = (slice(None),) * axis, sums.shape[axis] // factor * factor
            sums, *layers = (sums[*before, start:end:factor] for start in range(factor))
            for index, layer in enumerate(layers):
                sums = xp.add(sums, layer, out=sums if index else None, dtype=np.float32)
        xp.multiply(sums, 1 / math.prod(factors), out=means[planes], dtype=np.float32)

    each_batch(fill, means, image.voxels.size // len(means) // 4)
    placing = np.diag([*factors, 1.0])
    placing[:-1, -1] = (np.array(factors) - 1) / 2
    return Image(means, image.affine @ placing, image.name)


def inside_on_grid_of(field: Image, image: Image) -> Array:
    """Where a field is negative, as a mask on the image's grid."""
    mask, (part, slices) = namespace(field.voxels).zeros(image.voxels.shape, dtype=bool), inside_part(field, image)
    mask[slices] = part
    return mask


def inside_part(field: Image, image: Image) -> tuple[Array, tuple[slice, ...]]:
    """The same for only the box round the negative part, and the slices of the image that it fills."""
    first, last = occupied_range(field.voxels < 0)
    indices, shape = image.to_index(field.to_world(corners_of(first - 1, last + 1))), image.voxels.shape
    start = np.clip(np.floor(indices.min(axis=0)), 0, shape).astype(int)
    window, slices = part_of(image, start, np.clip(np.ceil(indices.max(axis=0)) + 1, start, shape).astype(int))
    if window.voxels.size == 0:
        return namespace(field.voxels).zeros(window.voxels.shape, dtype=bool), slices
    return _sampled_on(window, field, 1) < 0, slices


def _sampled_on(grid: Image, field: Image, outside: float) -> Array:
    """The field on a grid: axis by axis, which is many times faster, if the two are parallel."""
    steps = np.linalg.solve(field.affine, grid.affine)[:-1, :-1]
    if np.count_nonzero(np.abs(steps) > 1e-6) > grid.ndim:
        return field.resampled(grid.affine, grid.voxels.shape, outside=outside).voxels
    xp, order = namespace(field.voxels), np.abs(steps).argmax(axis=0).tolist()
    # A coarser grid takes averages, which must see nothing but `outside` far from the field.
    border = int(2 * np.abs(steps).max()) + 1
    voxels, affine = (
        xp.pad(field.voxels, border, constant_values=outside).transpose(order),
        field.affine[:, [*order, -1]],
    )
    affine[:, -1] -= border * affine[:, :-1].sum(axis=1)
    for axis in np.flatnonzero(steps.sum(axis=0) < 0).tolist():
        voxels = xp.flip(voxels, axis)
        affine[:, -1] += affine[:, axis] * (voxels.shape[axis] - 1)
        affine[:, axis] *= -1
    return like(Image(voxels, affine), grid)


def shares_on(grid: Image, mask: Image) -> Array:
    """Each voxel's share of a mask that is not empty, and may lie on any other grid."""
    box = cropped(flattened(mask))
    return _sampled_on(grid, box.with_voxels(box.voxels.view(np.uint8)), 0)


def centre_of(image: Image) -> Array:
    return image.to_world((np.array(image.voxels.shape) - 1) / 2)


def covers(image: Image, point: Array) -> bool:
    index = image.to_index(point)
    return bool(((index > -0.5) & (index < np.array(image.voxels.shape) - 0.5)).all())


def part_of(image: Image, start: Array, stop: Array) -> tuple[Image, tuple[slice, ...]]:
    slices = tuple(map(slice, start.tolist(), stop.tolist()))
    affine = image.affine.copy()
    affine[:-1, -1] = image.to_world(start.astype(float))
    return Image(image.voxels[slices], affine, image.name), slices


def preview_of(mask: Image) -> Image:
    """The mask on the host. A 2D one is still in its slice's own plane."""
    with host_stage("preview"):
        return download(mask)


def upright_spacing(image: Image) -> Array:
    """The voxel's sides along x, y and z."""
    return image.with_voxels(np.zeros((1,) * image.ndim)).upright().spacing[::-1]
