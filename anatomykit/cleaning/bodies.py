"""Stage 1: connect the sites at their own spacing, and find the clusters that are specimens."""

from dataclasses import dataclass

from anatomykit.cleaning.neighbourhoods import Neighbourhoods
from anatomykit.cleaning.planes import VOLUMETRIC, planes_around, vectors_at
from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.batches import in_batches
from anatomykit.compute.groups import count_by, mean_by, sum_by
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.geometry.vectors import dot

#: Smaller clusters have no shape to judge, so their sites are judged one by one.
LEAST_FRAGMENT = 10
#: Lone sites and clumps of this roughness are plain outliers. With this share of them, a scan is as dirty as any.
_CLUMP, _DIRTY = 0.265, 0.005
#: A site whose radius is this many times its neighbours' stands apart from them.
_LONELY = 1.6
#: Sites with this many times the usual radius may be haze, which would join everything to everything.
_SPARSE = 3.0
#: Haze is rougher than `_FLAT` among a site's own neighbours, and than `_FILLING` among `_WIDE_VIEW` sparse sites.
_FLAT, _FILLING, _WIDE_VIEW = 0.15, 0.275, 48
#: The share of the sites that lie within the box of haze that surrounds them.
_SURROUNDED = 0.25
#: An open surface is a body from this share of the largest one's sites, or twice this share of its area.
_BODY_SHARE = 0.15
#: A surface of this many sites, with less than this share on its rim, is closed. Matching errors never are.
_CLOSED_FROM, _CLOSED_RIM = 100, 0.015


@dataclass(frozen=True, eq=False)
class Clusters:
    """`labels` and `is_haze` have a row for each site, and the others for each cluster.

    `spans` are RMS radii, widened by a neighbourhood, and `body_span` is the widest body's. `dirt` runs from 0, for a
    scan with no plain outliers, to 1.
    """

    labels: Array
    sizes: Array
    spans: Array
    radii: Array
    roughness: Array
    is_body: Array
    is_haze: Array
    body_span: Array
    dirt: Array


def find_clusters(around: Neighbourhoods, in_stroke: Array) -> Clusters:
    """Sites of the mask `in_stroke` are no sign of dirt, however sparse."""
    xp, roughness = namespace(around.points), around.planes.roughness
    is_haze = _haze(around)
    count, labels = around.clusters((around.radii < _LONELY * around.scales) & ~is_haze)
    sizes, radii = count_by(labels, count), mean_by(labels, around.radii, count)
    offsets = around.points - vectors_at(mean_by(labels, around.points, count), labels)
    spans = xp.sqrt(mean_by(labels, dot(offsets, offsets), count)) + radii
    rough = mean_by(labels, roughness, count)

    main = xp.where(rough < VOLUMETRIC, sizes, _BODY_SHARE * sizes).argmax()
    areas = sum_by(labels, around.radii**2, count)
    is_many = sizes >= _CLOSED_FROM
    is_large = (sizes >= _BODY_SHARE * sizes[main]) | is_many & (areas >= 2 * _BODY_SHARE * areas[main])
    is_closed = is_many & (mean_by(labels, around.on_rim.astype(xp.float32), count) < _CLOSED_RIM)
    is_body = (is_large | is_closed) & (rough < xp.maximum(VOLUMETRIC, 1.25 * rough[main]))
    # A solid specimen beside a flat one is still the specimen, unless it is as sparse as haze.
    is_body |= (sizes == sizes.max()) & (radii < _LONELY * radii[main])
    is_stray = (
        (sizes < LEAST_FRAGMENT) & (radii > _SPARSE * around.usual_radius) & (count_by(labels[in_stroke], count) == 0)
    )
    is_plain = ~is_body & (is_stray | (rough > _CLUMP))
    dirt = xp.minimum((sizes * is_plain).sum() / len(around) / _DIRTY, 1)
    return Clusters(labels, sizes, spans, radii, rough, is_body, is_haze, (spans * is_body).max(), dirt)


def _haze(around: Neighbourhoods) -> Array:
    """The mask of sparse sites that fill a volume. A sparse limb does so too, but not when seen from farther off."""
    xp = namespace(around.points)
    is_sparse = around.radii > _SPARSE * around.usual_radius
    rows = xp.flatnonzero(is_sparse)
    if len(rows) > _WIDE_VIEW:
        sparse = NeighbourIndex(vectors_at(around.points, rows))

        def view(batch: slice) -> tuple[Array, ...]:
            near, _, planes = planes_around(sparse, sparse.points[batch], _WIDE_VIEW)
            return near, planes.roughness

        near, filling = in_batches(view, rows, _WIDE_VIEW)
        for _ in range(3):
            filling = filling.take(near).mean(axis=0)
        # A scan's sparse sites are mostly of one kind, so the majority has half the say.
        is_sparse[rows] = (filling + xp.median(filling)) / 2 > _FILLING
    is_haze = is_sparse & (around.around(around.planes.roughness) > _FLAT)
    haze = around.points[is_haze]
    if not 0 < 2 * len(haze) < len(rows):
        return is_haze
    # Beside more sparse surface than there is of it, what does not surround the specimen is its fingers or its folds.
    low, high = xp.quantile(haze, xp.asarray([0.05, 0.95]), axis=0)
    return is_haze & (((around.points > low) & (around.points < high)).all(axis=1).mean() > _SURROUNDED)
