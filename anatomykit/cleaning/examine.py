"""The slow half of cleaning: how much each point is to be doubted, whatever strength is then chosen."""

from dataclasses import dataclass

from anatomykit.cleaning.adaptive import examine_adaptively
from anatomykit.cleaning.batches import in_batches
from anatomykit.cleaning.faces import follow_faces
from anatomykit.cleaning.findings import Findings
from anatomykit.cleaning.neighbourhoods import NEIGHBOURS
from anatomykit.cleaning.published.stages import examine_as_published
from anatomykit.cleaning.reasons import Reason
from anatomykit.cleaning.settings import CleanSettings
from anatomykit.cleaning.sites import along_curve
from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.errors import InputError
from anatomykit.geometry.cloud import PointCloud
from anatomykit.report import Report


@dataclass(frozen=True, kw_only=True, eq=False)
class Examination(Report):
    """`findings` has a row for each input point. One that is not finite has that as its reason."""

    findings: Findings


def examine(cloud: PointCloud, links: Array, settings: CleanSettings, progress: Progress = SILENT) -> Examination:
    """Points may be in any unit and order, repeated, or NaN.

    `links`, (m, 2), are the edges of a mesh's faces; a bare cloud has none.
    """
    xp, points, colours = namespace(cloud.points), cloud.points, cloud.colours
    finite = None if xp.isfinite(points).all() else xp.flatnonzero(xp.isfinite(points).all(axis=1))
    if finite is not None:
        points, colours = points[finite], None if colours is None else colours[finite]
    if len(points) == 0:
        raise InputError("it has no point with finite coordinates", cloud.name)
    curve = along_curve(points, progress.part(0, 0.1))
    places = xp.full(len(cloud.points), -1, dtype=xp.int32)
    places[curve.order if finite is None else finite[curve.order]] = xp.arange(len(points), dtype=xp.int32)

    warnings: tuple[str, ...] = ()
    if curve.cell_count <= NEIGHBOURS:
        found = Findings(*xp.zeros((5, len(points)))).packed()
        warnings = (f"Outliers cannot be told among {NEIGHBOURS} distinct points or fewer, so none was looked for.",)
    elif settings.method == "published":
        found, warnings = examine_as_published(curve, colours, settings, progress.part(0.1, 0.95))
    else:
        found = examine_adaptively(curve, colours, progress.part(0.1, 0.9))
        if len(links):
            progress("Following faces", 0.9)
            links = places[links]
            found = follow_faces(curve, links[(links[:, 0] >= 0) & (links[:, 1] >= 0)], found)
    found = _in_input_order(found, places, progress.part(0.95, 1))
    if finite is not None:
        found.shape_reasons[places < 0] = Reason.NOT_FINITE.value
    progress("Counting", 1)
    return Examination(findings=found, warnings=warnings)


def _in_input_order(found: Findings, places: Array, progress: Progress) -> Findings:
    return Findings(*in_batches(lambda batch: found.at(places[batch]), places, "Counting", progress))
