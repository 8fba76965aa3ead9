"""The cleaning job: connectivity, boundary matching and colour, in turn."""

from dataclasses import dataclass

from anatomykit.cleaning.clusters import Clusters, find_clusters
from anatomykit.cleaning.colours import attached_by_colour
from anatomykit.cleaning.patches import matching_patches
from anatomykit.cleaning.reasons import Reason
from anatomykit.cleaning.settings import CleanSettings
from anatomykit.cleaning.spacing import NEIGHBOURS, distinct_points, in_neighbourhood_radii
from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.groups import count_by
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.errors import InputError
from anatomykit.geometry.cloud import PointCloud
from anatomykit.report import Report


@dataclass(frozen=True, kw_only=True)
class _Caution:
    """What a method does to keep true surface. `find_clusters` and `attached_by_colour` explain the shares."""

    follows_faces: bool
    body_share: float
    widest_colour: float


_CAUTIONS = {
    "default": _Caution(follows_faces=True, body_share=0.25, widest_colour=0.05),
    "published": _Caution(follows_faces=False, body_share=1.0, widest_colour=0.5),
}
#: Scans seldom have more outliers than this share.
_PLAUSIBLE_OUTLIERS = 0.2


@dataclass(frozen=True, kw_only=True, eq=False)
class Cleaning(Report):
    """`reasons` holds a `Reason` for each input point, as int8."""

    reasons: Array

    @property
    def kept(self) -> Array:
        return self.reasons == Reason.KEPT.value


def clean(cloud: PointCloud, links: Array, settings: CleanSettings, progress: Progress = SILENT) -> Cleaning:
    """Find a scan's outliers. Points may be in any unit and order, repeated, or NaN.

    `links`, (m, 2), are pairs of points that share a face; a bare cloud has none.
    """
    xp = namespace(cloud.points)
    progress("Measuring the spacing", 0)
    finite = xp.flatnonzero(xp.isfinite(cloud.points).all(axis=1))
    if len(finite) == 0:
        raise InputError("it has no point with finite coordinates", cloud.name)
    distinct, place = distinct_points(cloud.points[finite].astype(xp.float64, copy=False))
    rows = finite[distinct]
    colours = cloud.colours[rows] if settings.use_colour and cloud.colours is not None else None
    if len(rows) > NEIGHBOURS:
        links = _renumbered(links, len(cloud.points), finite, place)
        found = _clean_distinct(cloud.points[rows], colours, links, settings, progress.part(0.1, 1))
    else:
        warning = f"Outliers cannot be told among {NEIGHBOURS} distinct points or fewer, so none was looked for."
        found = Cleaning(reasons=xp.full(len(rows), Reason.KEPT.value, dtype=xp.int8), warnings=(warning,))
    reasons = xp.full(len(cloud.points), Reason.NOT_FINITE.value, dtype=xp.int8)
    reasons[finite] = found.reasons[place]
    progress("Counting", 1)
    return Cleaning(reasons=reasons, figures={**_counts(reasons), **found.figures}, warnings=found.warnings)


def _clean_distinct(
    points: Array, colours: Array | None, links: Array, settings: CleanSettings, progress: Progress
) -> Cleaning:
    xp, caution = namespace(points), _CAUTIONS[settings.method]
    progress("Measuring the spacing", 0)
    points, radius = in_neighbourhood_radii(points.astype(xp.float64, copy=False))
    links = links if caution.follows_faces else links[:0]
    clusters = find_clusters(points, links, settings.cell_size, caution.body_share, progress.part(0.2, 0.55))
    is_patch = matching_patches(points, clusters, settings.match_share, progress.part(0.55, 0.9))
    reasons = _reasons_of(clusters, is_patch)[clusters.labels]
    kept, warnings = reasons == Reason.KEPT.value, []
    if colours is not None and not kept.all():
        progress("Clustering colours", 0.9)
        attached, spared = attached_by_colour(colours, kept, settings.colour_share, caution.widest_colour)
        reasons[attached] = Reason.COLOUR.value
        if spared:
            warnings.append("Many outliers have the specimen's own colour, so attached ones of that colour remain.")
    if (removed := float((reasons != Reason.KEPT.value).mean())) > _PLAUSIBLE_OUTLIERS:
        warnings.append(f"{removed:.0%} of the points were removed, so look among them for true surface.")
    figures = {
        "bodies": int(clusters.is_body.sum()),
        "patches_rescued": int(is_patch.sum()),
        "neighbourhood_radius_mm": radius,
    }
    return Cleaning(reasons=reasons, figures=figures, warnings=tuple(warnings))


def _reasons_of(clusters: Clusters, is_patch: Array) -> Array:
    xp = namespace(is_patch)
    reasons = xp.full(len(is_patch), Reason.DETACHED.value, dtype=xp.int8)
    reasons[clusters.sizes <= NEIGHBOURS] = Reason.SPARSE.value
    reasons[clusters.sizes == 0] = Reason.FAR.value
    reasons[clusters.is_body | is_patch] = Reason.KEPT.value
    return reasons


def _renumbered(links: Array, point_count: int, finite: Array, place: Array) -> Array:
    """Links between input points as links between distinct points, less those to a point that is not finite."""
    xp = namespace(place)
    place_of_point = xp.full(point_count, -1, dtype=place.dtype)
    place_of_point[finite] = place
    links = place_of_point[links]
    return links[(links[:, 0] >= 0) & (links[:, 1] >= 0)]


def _counts(reasons: Array) -> dict[str, int]:
    kept, *removed = download(count_by(reasons.astype("int32") - Reason.KEPT.value, len(Reason))).tolist()
    by_reason = {f"removed_{Reason(code).name.lower()}": count for code, count in enumerate(removed)}
    return {"input_points": len(reasons), "kept_points": kept, "removed_points": sum(removed), **by_reason}
