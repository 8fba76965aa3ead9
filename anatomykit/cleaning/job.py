"""The job: a cloud in, and for each point whether it is kept or why it goes."""

import functools

from anatomykit.cleaning.guidance import Guidance
from anatomykit.cleaning.mesh_faces import propagate_along_faces
from anatomykit.cleaning.pipeline import find_camera, score_points
from anatomykit.cleaning.point_scores import Examination, PointScores
from anatomykit.cleaning.published.pipeline import score_as_published
from anatomykit.cleaning.reasons import Reason
from anatomykit.cleaning.sampling.morton import sort_by_morton_code
from anatomykit.cleaning.sampling.pyramid import Links
from anatomykit.cleaning.selection import Cleaning, select_points
from anatomykit.cleaning.settings import CleanSettings
from anatomykit.cleaning.thresholds import NEIGHBOURS
from anatomykit.compute.arrays import Array, download, host_stage, namespace
from anatomykit.compute.batches import each_batch
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.errors import InputError
from anatomykit.geometry.cloud import PointCloud


def clean_cloud(
    cloud: PointCloud,
    links: Array,
    settings: CleanSettings,
    progress: Progress = SILENT,
    guidance: Guidance | None = None,
) -> Cleaning:
    """Find a scan's outliers, by connectivity, boundary matching and colour.

    The three ideas are those of a Chinese-language paper on outliers in point clouds reconstructed from images. Its
    algorithms run only under `method="published"`.

    Parameters
    ----------
    cloud : PointCloud
        Points, (n, 3), in any unit, pose and order, which may be repeated or NaN. Colours, if any, are uint8.
    links : (m, 2) integer array
        The edges of a mesh's faces. A bare cloud has none.
    guidance : Guidance, optional
        An ROI and marks, on the host and in the cloud's frame.

    Returns
    -------
    Cleaning
        On the host. Give its `examination` to `select_points` to try another strength or other guidance.
    """
    examination = examine_cloud(cloud, links, settings, progress)
    with host_stage("deciding"):
        points, examination = download((cloud.points, examination))
        return select_points(points, examination, guidance or Guidance(), settings)


def examine_cloud(cloud: PointCloud, links: Array, settings: CleanSettings, progress: Progress = SILENT) -> Examination:
    """The slow half of `clean_cloud`: each point's outlier probability, whatever the strength."""
    xp, points, colours = namespace(cloud.points), cloud.points, cloud.colours
    finite = None if xp.isfinite(points).all() else xp.flatnonzero(xp.isfinite(points).all(axis=1))
    notes: tuple[str, ...] = ()
    if finite is not None:
        # An organised cloud marks its misses with NaN as a matter of course, but a mesh loses surface by them.
        if len(links) and not xp.isfinite(points).all(axis=1)[links].all():
            notes = ("Faces with a NaN or infinite vertex were left out.",)
        points, colours = points[finite], None if colours is None else colours[finite]
    if len(points) == 0:
        raise InputError("it has no point with finite coordinates", cloud.name)
    curve = sort_by_morton_code(points, progress.part(0, 0.1))
    order, rows = curve.order if finite is None else finite[curve.order], curve.ranks

    warnings: tuple[str, ...] = ()
    camera = None
    if curve.cell_count <= NEIGHBOURS:
        scores = PointScores(*xp.zeros((6, curve.cell_count))).narrow_types()
        warnings = (f"Outliers cannot be told among {NEIGHBOURS} distinct points or fewer, so none was looked for.",)
    elif settings.method == "published":
        scores, warnings = score_as_published(curve, colours, settings, progress.part(0.1, 0.95))
    else:
        sought = functools.cache(lambda: find_camera(curve, settings))
        scores, rows = score_points(curve, colours, lambda: sought()[0], progress.part(0.1, 0.9))
        camera, warnings = sought()
        if len(links):
            progress("Following faces", 0.9)
            along = xp.arange(len(points), dtype=xp.int32)
            edges = Links(*links.T).through(_in_input_order(along, order, cloud, SILENT))
            edges = edges if finite is None else edges.where(xp.minimum(*edges) >= 0)
            scores, rows = propagate_along_faces(curve, edges, scores.at(rows)), along
    missing = PointScores(*xp.zeros((6, 1)))._replace(reasons=xp.full(1, Reason.NOT_FINITE.value)).narrow_types()
    rows = _in_input_order(rows, order, cloud, progress.part(0.95, 1))
    progress("Counting", 1)
    figures = {"viewpoint_mm": None if camera is None else curve.to_world(camera.eye).tolist()}
    return Examination(scores=scores.concatenate(missing), rows=rows, figures=figures, warnings=warnings + notes)


def _in_input_order(values: Array, order: Array, cloud: PointCloud, progress: Progress) -> Array:
    """From a value for each point of the curve to one for each of the cloud's, with -1 where it is not finite."""
    placed = namespace(values).full(len(cloud.points), -1, dtype=values.dtype)

    def place_batch(batch: slice) -> None:
        placed[order[batch]] = values[batch]

    each_batch(place_batch, order, 1, "Counting", progress)
    return placed
