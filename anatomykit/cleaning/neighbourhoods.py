"""What the points nearest to each site say about the surface there."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from anatomykit.cleaning.batches import in_batches
from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.graphs import connected_components
from anatomykit.compute.groups import mean_by
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.progress import Progress
from anatomykit.geometry.vectors import dot, length, unit

#: The points in a neighbourhood, besides its centre.
NEIGHBOURS = 16
#: Roughness is 0.3 in a ball of points. From here up, a neighbourhood is more ball than sheet.
VOLUMETRIC = 0.2
#: A neighbourhood of less breadth than this is a line.
LINE_LIKE = 0.11
#: Guards divisions by lengths and shares that can be exactly 0.
TINY = 1e-6
#: `inward` is about 0.5 long on a straight edge. The rim starts between these, higher where sampling is irregular.
_RIM_LIMITS = 0.42, 0.5


class Planes(NamedTuple):
    """Planes fitted to neighbourhoods. `centres` are offsets, and `roughness` is the RMS height over the radius.

    `breadth` is 0.25 for a disc of points and 0 for a line.
    """

    centres: Array
    normals: Array
    roughness: Array
    breadth: Array


def fit_planes(offsets: Array, radii: Array) -> Planes:
    """The least-squares plane through each set of `offsets`, (n, k, 3), none longer than its radius."""
    xp, count = namespace(offsets), offsets.shape[1]
    scaled = offsets / radii[:, None, None]
    centres = xp.full(count, 1 / count, dtype=scaled.dtype) @ scaled
    spread = scaled.transpose(0, 2, 1) @ scaled / count - centres[:, :, None] * centres[:, None]
    spread += TINY * xp.eye(3, dtype=spread.dtype)
    # The normal is the adjugate's leading eigenvector, which squaring finds several times faster than `eigh`.
    power = xp.cross(xp.roll(spread, -1, axis=1), xp.roll(spread, -2, axis=1))
    breadth = _trace(power) / _trace(spread) ** 2
    for _ in range(3):
        power /= xp.maximum(xp.abs(power).reshape(-1, 9).sum(axis=1), TINY**3)[:, None, None]
        power = power @ power
    normals = unit(power[xp.arange(len(power)), xp.einsum("nii->ni", power).argmax(axis=1)])
    variance = dot(normals, xp.einsum("nij,nj->ni", spread, normals))
    return Planes(centres * radii[:, None], normals, xp.sqrt(xp.maximum(variance, TINY)), breadth)


def planes_around(index: NeighbourIndex, centres: Array, count: int = NEIGHBOURS) -> tuple[Array, Array, Array, Planes]:
    """For points of the index: the distances, rows and offsets of their neighbourhoods, and the planes."""
    xp = namespace(centres)
    distances, rows = index.query(centres, min(count + 1, len(index.points)))
    distances = xp.maximum(distances, TINY).astype(xp.float32)
    offsets = index.points.take(rows, axis=0) - centres[:, None]
    return distances, rows.astype(xp.int32), offsets, fit_planes(offsets, distances[:, -1])


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """`rows`, `distances` and `heights` over the site's tangent plane are (n, NEIGHBOURS), nearest first."""

    points: Array
    rows: Array
    distances: Array
    heights: Array
    planes: Planes

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def radii(self) -> Array:
        return self.distances[:, -1].copy()

    @cached_property
    def scales(self) -> Array:
        """The radius that is usual around each site. Every length is judged against it."""
        return self.around(self.radii)

    @cached_property
    def inward(self) -> Array:
        """Along the surface, the way to the mass of nearby sites, in radii."""
        xp, centres, normals = namespace(self.points), self.planes.centres, self.planes.normals
        drift = centres + xp.stack([self.around(centres[:, axis].copy()) for axis in range(3)], axis=1)
        return (drift - normals * dot(drift, normals)[:, None]) / self.radii[:, None]

    @cached_property
    def on_rim(self) -> Array:
        drifts = length(self.inward)
        return drifts > (4 * namespace(drifts).median(drifts)).clip(*_RIM_LIMITS)

    @cached_property
    def usual_radius(self) -> Array:
        return namespace(self.radii).median(self.radii)

    @cached_property
    def heights_over_others(self) -> Array:
        """Each site's height over the tangent plane of each of its neighbours."""

        def measure(batch: slice) -> tuple[Array, ...]:
            offsets = self.points.take(self.rows[batch], axis=0) - self.points[batch][:, None]
            products = offsets * self.planes.normals.take(self.rows[batch], axis=0)
            return (abs(products[..., 0] + products[..., 1] + products[..., 2]),)

        return in_batches(measure, self.points)[0]

    def around(self, values: Array) -> Array:
        """The mean of a value over each site's neighbours."""
        return namespace(values).einsum("nk->n", values.take(self.rows)) / NEIGHBOURS

    def flatness(self, rows: Array, labels: Array, count: int) -> Array:
        """How well the normals of each group of `rows` agree: 1 on a plane, 1/2 round a tube, 1/3 round a ball."""
        normals = self.planes.normals[rows]
        products = mean_by(labels, (normals[:, :, None] * normals[:, None]).reshape(-1, 9), count)
        return dot(products, products)

    def clusters(self, members: Array, linked: Array | None = None) -> tuple[int, Array]:
        """Count and label the clusters of a mask's sites, leaving every other site a cluster of its own.

        Sites are joined where `linked`, (n, NEIGHBOURS), or by default where each is a neighbour of the other.
        """
        xp = namespace(members)
        rows = xp.flatnonzero(members)
        others = self.rows[rows]
        joined = self.distances[rows] <= self.radii.take(others) if linked is None else linked[rows]
        # A pair that is linked both ways needs only one edge.
        edges = xp.flatnonzero(joined & members.take(others) & (others > rows[:, None]))
        return connected_components(len(self), rows[edges // NEIGHBOURS], others.ravel()[edges])


def find_neighbourhoods(index: NeighbourIndex, progress: Progress) -> Neighbourhoods:
    def describe(batch: slice) -> tuple[Array, ...]:
        distances, rows, offsets, planes = planes_around(index, index.points[batch])
        heights = abs((offsets @ planes.normals[:, :, None])[:, 1:, 0])
        return rows[:, 1:], distances[:, 1:], heights, *planes

    rows, distances, heights, *planes = in_batches(describe, index.points, "Fitting tangent planes", progress)
    return Neighbourhoods(index.points, rows, distances, heights, Planes(*planes))


def _trace(matrices: Array) -> Array:
    return matrices[:, 0, 0] + matrices[:, 1, 1] + matrices[:, 2, 2]
