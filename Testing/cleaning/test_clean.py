import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from anatomykit.cleaning.clean import clean
from anatomykit.cleaning.reasons import Reason
from anatomykit.cleaning.scoring import outlier_scores
from anatomykit.cleaning.settings import CleanSettings
from anatomykit.compute.progress import Progress
from anatomykit.errors import InputError
from anatomykit.geometry.cloud import PointCloud
from anatomykit.phantoms.scan import Kind, head_scan
from support.shared import DATA, needs_shared_data

NO_LINKS = np.zeros((0, 2), int)
SCAN = head_scan(12_000)
POINTS, COLOURS = SCAN.cloud.points, SCAN.cloud.colours
both_methods = pytest.mark.parametrize("method", ["default", "published"])


def cleaned(points=POINTS, colours=None, **settings):
    return clean(PointCloud(points, colours, "Scan"), NO_LINKS, CleanSettings(**settings))


BY_SHAPE = cleaned().reasons


@pytest.mark.parametrize("count", [1, 100, 5001])
def test_the_phantom_has_the_points_asked_for_and_follows_its_seed(count):
    scan = head_scan(count)
    assert scan.cloud.points.shape == scan.cloud.colours.shape == (count, 3)
    assert_array_equal(scan.cloud.points, head_scan(count).cloud.points)
    assert not np.array_equal(scan.cloud.points, head_scan(count, seed=1).cloud.points)


@both_methods
@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        (Kind.SURFACE, Reason.KEPT),
        (Kind.PATCH, Reason.KEPT),
        (Kind.FAR_CLUSTER, Reason.FAR),
        (Kind.NEAR_CLUSTER, Reason.DETACHED),
        (Kind.ATTACHED, Reason.COLOUR),
    ],
)
def test_each_kind_of_point_is_given_its_reason(method, kind, reason):
    reasons = cleaned(colours=COLOURS, method=method).reasons
    assert (reasons[SCAN.kinds == kind] == reason).mean() > 0.99
    assert (reasons[SCAN.kinds == Kind.SPARSE] != Reason.KEPT).all()


def test_boundary_matching_rescues_the_patch_that_connectivity_loses():
    patch = SCAN.kinds == Kind.PATCH
    assert (cleaned(method="published", match_share=1).reasons[patch] == Reason.DETACHED).all()
    rescued = cleaned(method="published")
    assert rescued.kept[patch].all()
    assert rescued.figures["patches_rescued"] == 1


def test_colour_removes_the_attached_outliers_that_shape_keeps():
    attached = SCAN.kinds == Kind.ATTACHED
    assert cleaned(colours=COLOURS, method="published", use_colour=False).kept[attached].mean() > 0.95
    assert not cleaned(colours=COLOURS, method="published").kept[attached].any()


@both_methods
def test_the_specimens_main_colour_is_never_removed(method):
    result = cleaned(colours=np.full_like(COLOURS, 128), method=method, colour_share=0.01)
    assert_array_equal(result.kept, BY_SHAPE == Reason.KEPT)
    assert "own colour" in result.warnings[0]


def test_the_default_spares_a_wide_region_with_the_colour_of_the_backdrop():
    crown = ~SCAN.is_outlier & (POINTS[:, 2] > 50)
    colours = np.where(crown[:, None], COLOURS[SCAN.is_outlier][0], COLOURS)
    assert not cleaned(colours=colours, method="published").kept[crown].any()
    assert cleaned(colours=colours).kept[crown].all()


def test_the_default_keeps_a_second_specimen_and_the_published_method_warns_of_its_loss():
    first = POINTS[~SCAN.is_outlier]
    both = np.vstack([first, first[first[:, 2] > -140] + (2000, 0, 0)])
    default, published = cleaned(both), cleaned(both, method="published")
    assert default.kept.mean() > 0.999
    assert default.figures["bodies"] == 2
    assert not published.kept[len(first) :].any()
    assert "true surface" in published.warnings[0]


@both_methods
@pytest.mark.parametrize("distance", [1e4, 1e12, 3e38, 1e300])
def test_one_far_point_does_not_spoil_the_rest(method, distance):
    reasons = cleaned(np.vstack([POINTS, [distance, -distance, distance]]), method=method).reasons
    assert reasons[-1] == Reason.FAR
    assert (reasons[:-1] == BY_SHAPE).mean() > 0.995


@given(st.integers(0, 2**32 - 1), st.floats(-4, 4), st.floats(-1e7, 1e7))
def test_order_unit_and_origin_do_not_matter(seed, exponent, shift):
    order = np.random.default_rng(seed).permutation(len(POINTS))
    assert_array_equal(cleaned((POINTS[order] + shift) * 10**exponent).reasons, BY_SHAPE[order])


def test_repeated_points_count_once():
    repeated = np.vstack([np.repeat(POINTS, 6, axis=0), np.full((80_000, 3), 900.0)])
    reasons = cleaned(repeated).reasons
    assert (reasons[-80_000:] == Reason.FAR).all()
    assert (reasons[:-80_000] == np.repeat(BY_SHAPE, 6)).mean() > 0.995


def test_points_that_are_not_finite_are_counted_and_change_nothing():
    missed = np.array([[np.nan] * 3, [0, np.inf, 0], [1, 2, np.nan]])
    result = cleaned(np.vstack([missed, POINTS]))
    assert_array_equal(result.reasons, [*[Reason.NOT_FINITE] * 3, *BY_SHAPE])
    assert result.figures["removed_not_finite"] == 3
    assert result.figures["removed_points"] == 3 + (BY_SHAPE != Reason.KEPT).sum()


@pytest.mark.parametrize("shape", [(40, 40, 1), (200, 1, 1), (10, 10, 10)])
def test_a_flat_straight_or_solid_cloud_loses_only_its_stray_point(shape):
    points = np.vstack([np.indices(shape).reshape(3, -1).T, [0, 400, 0]])
    assert np.flatnonzero(~cleaned(points).kept).tolist() == [len(points) - 1]


def test_too_few_points_are_kept_with_a_warning():
    result = cleaned(POINTS[:16])
    assert result.kept.all()
    assert "16 distinct points or fewer" in result.warnings[0]


def test_a_cloud_with_no_finite_point_is_refused_by_name():
    with pytest.raises(InputError, match="Scan: it has no point with finite"):
        cleaned(np.full((30, 3), np.nan))


def test_progress_only_grows_and_ends_at_one():
    fractions = []
    clean(SCAN.cloud, NO_LINKS, CleanSettings(), Progress(lambda _, fraction: fractions.append(fraction)))
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


@needs_shared_data
@both_methods
@pytest.mark.parametrize(("name", "least_f1"), [("head_seeded", 0.98), ("toy_seeded", 0.85), ("angel_seeded", 0.8)])
def test_real_scans_lose_their_outliers_and_little_else(method, name, least_f1):
    with np.load(DATA / "point-clouds" / f"{name}.npz") as scan:
        scores = outlier_scores(~cleaned(scan["xyz"], scan.get("rgb"), method=method).kept, scan["kind"] >= 2)
    assert scores["outlier_f1"] > least_f1
    assert scores["true_points_lost_percent"] < 0.3
