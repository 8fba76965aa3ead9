"""The default method: perceptrons judge a subsample of sites in several passes, and then the points between them."""

from collections.abc import Callable

import numpy as np

from anatomykit.cleaning.bodies import find_bodies, find_pieces, find_reasons, prominence
from anatomykit.cleaning.camera import Camera, recover_camera
from anatomykit.cleaning.evidence.colour import tones_of
from anatomykit.cleaning.evidence.survey import Survey
from anatomykit.cleaning.point_scores import PointScores
from anatomykit.cleaning.reasons import Reason, is_near
from anatomykit.cleaning.sampling.local_pca import vectors_at
from anatomykit.cleaning.sampling.morton import MortonOrder
from anatomykit.cleaning.sampling.propagation import BetweenSites, assign_to_sites
from anatomykit.cleaning.sampling.pyramid import SiteLevel
from anatomykit.cleaning.sampling.sites import sample_patches, take_sites
from anatomykit.cleaning.scorer import COLOUR_PASSES, SHAPE_PASSES, load_scorer
from anatomykit.cleaning.settings import CleanSettings
from anatomykit.cleaning.thresholds import MAX_COLOUR_GAIN, MIN_FRAGMENT_SITES
from anatomykit.compute.arrays import Array, download, host_stage, namespace
from anatomykit.compute.batches import in_batches
from anatomykit.compute.blas import single_blas_thread
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.progress import Progress


def find_camera(curve: MortonOrder, settings: CleanSettings) -> tuple[Camera | None, tuple[str, ...]]:
    """The camera, in the curve's frame, if the scan has one; and warnings."""
    if settings.viewpoint == "none":
        return None, ()
    with host_stage("camera"):
        patches = download(sample_patches(curve)).astype(np.float64)
    if (given := settings.given_viewpoint()) is None:
        return recover_camera(patches, curve.from_world(np.zeros(3))), ()
    camera = Camera.facing(patches[0], curve.from_world(np.array(given)))
    if camera.sees(patches[0]):
        return camera, ()
    return None, ("The scan does not fit in one picture from the viewpoint, so that was not used.",)


def score_points(
    curve: MortonOrder, colours: Array | None, sought: Callable[[], Camera | None], progress: Progress
) -> tuple[PointScores, Array]:
    """Outlier scores, and the row of them for each point of the curve. `colours`, (n, 3), are in the input's order."""
    xp, sites, tones = namespace(curve.points), take_sites(curve), None
    if colours is not None:
        tones = tones_of(colours[curve.order[sites.rows]])
        # Some programs write one colour for a scan that has none.
        tones = tones if (tones != tones[0]).any() else None
    with single_blas_thread():
        survey = Survey(sites.points, tones, sought, progress.part(0, 0.45))
        by_shape = _judge(survey, None, SHAPE_PASSES, progress.part(0.45, 0.6))
        doubts = by_shape if tones is None else _judge(survey, by_shape, COLOUR_PASSES, progress.part(0.6, 0.8))
    camera = survey.camera
    if camera is None:  # Only a picture can show that a colour in smooth surface is the background's, and no paint.
        doubts = xp.minimum(doubts, MAX_COLOUR_GAIN * by_shape)
    progress("Finding bodies", 0.8)
    kept, level = doubts <= xp.maximum(doubts.min(), 0.5), survey.pyramid.sites
    pieces, eye = find_pieces(survey, kept), None if camera is None else xp.asarray(camera.eye)
    bodies = find_bodies(level, pieces, kept)
    reasons = find_reasons(survey, kept)
    # A mark on a stray means that point, and not all the haze that it is in.
    labels = xp.where((reasons == Reason.SPARSE.value) & ~kept, len(level) + xp.arange(len(level)), pieces.labels)
    found = PointScores(by_shape, doubts, reasons, bodies, labels, prominence(survey, eye))
    found, rows, places = found.narrow_types(), curve.ranks, sites.points
    if sites.stride > 1:
        rows, others = assign_to_sites(curve, sites.stride, level, [by_shape, doubts], progress.part(0.82, 0.9))
        between = vectors_at(curve.points, others)
        own = None if colours is None or tones is None else (tones_of(colours[curve.order[others]]), tones)
        found = found.concatenate(_judge_between(between, own, level, found, progress.part(0.9, 1)))
        rows[others] = len(places) + xp.arange(len(others), dtype=xp.int32)
        places = xp.concatenate([places.T, between.T], axis=1).T
    specimen = kept & (pieces.sizes >= xp.minimum(MIN_FRAGMENT_SITES, (pieces.sizes * kept).max()))
    found.reasons[~is_near(places, vectors_at(places, xp.flatnonzero(specimen)))] = Reason.FAR.value
    return found, rows


def _judge(survey: Survey, doubts: Array | None, passes: tuple[str, ...], progress: Progress) -> Array:
    for number, key in enumerate(passes):
        progress("Weighing the evidence", number / len(passes))
        doubts = load_scorer()[key].predict(survey.features(doubts, key in COLOUR_PASSES))
    assert doubts is not None
    return doubts


def _judge_between(
    points: Array, tones: tuple[Array, Array] | None, sites: SiteLevel, found: PointScores, progress: Progress
) -> PointScores:
    """Each point joins the nearest site that shares its fate. One that goes from among kept sites is sparse."""
    xp, scorer, index = namespace(points), load_scorer(), NeighbourIndex(sites.points)

    def judge_batch(batch: slice) -> tuple[Array, ...]:
        near = BetweenSites(points[batch], sites, index)
        doubts = by_shape = scorer["shape points"].predict(near.features(found.by_shape, None))
        if tones is not None:
            doubts = scorer["colour points"].predict(near.features(found.with_colour, (tones[0][batch], tones[1])))
        agrees = (found.with_colour.take(near.rows) > 0.5) == (doubts > 0.5)
        site = near.rows[agrees.argmax(axis=0), xp.arange(len(doubts))]
        return by_shape, doubts, site, (doubts > 0.5) & ~agrees.any(axis=0)

    if len(points) == 0:
        return found.at(xp.arange(0))
    by_shape, doubts, site, is_lone = in_batches(judge_batch, points, 48, "Judging every point", progress)
    like = found.at(site)
    reasons = xp.where(is_lone, Reason.SPARSE.value, like.reasons)
    pieces = xp.where(is_lone, 2 * len(sites) + xp.arange(len(points)), like.pieces)
    return like._replace(by_shape=by_shape, with_colour=doubts, reasons=reasons, pieces=pieces).narrow_types()
