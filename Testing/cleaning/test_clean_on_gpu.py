import numpy as np
import pytest

from anatomykit.cleaning import thresholds
from anatomykit.cleaning.job import clean_cloud, examine_cloud
from anatomykit.cleaning.settings import CleanSettings
from anatomykit.compute import batches
from anatomykit.compute.devices import run_method
from anatomykit.geometry.cloud import PointCloud
from anatomykit.phantoms.branches import hand
from anatomykit.phantoms.scan import Kind, head_scan
from support import scans
from support.device import gpu_variants, standin_gpu

HOST_STAGES = {"default": {"grid size", "camera"}, "published": {"grid size", "boundary matching", "colour k-means"}}


def scan_with_links(count):
    """The phantom with a missing point, and a link that ties one near cluster to the surface."""
    scan = head_scan(count)
    scan.cloud.points[-1] = np.nan
    tied = [np.argmax(scan.kinds == kind) for kind in (Kind.SURFACE, Kind.NEAR_CLUSTER)]
    return scan.cloud, np.array([tied, [0, count - 1]])


@gpu_variants
@pytest.mark.parametrize(("method", "stride"), [("default", 1), ("default", 3), ("published", 1)])
def test_the_gpu_agrees_with_the_cpu(gpu, method, stride, monkeypatch):
    monkeypatch.setattr(thresholds, "TARGET_SITES", 19_000 // stride)
    inputs = scan_with_links(20_000)
    expected = run_method(clean_cloud, inputs, CleanSettings(method=method, device="cpu"))
    with gpu(host_stages=HOST_STAGES[method] | {"deciding"}):
        found = run_method(clean_cloud, inputs, CleanSettings(method=method, device="gpu"))
    assert found.device == "gpu"
    assert (found.reasons == expected.reasons).mean() > 0.998
    assert found.figures["removed_colour"] + found.figures["removed_attached"] > 0


@gpu_variants
@pytest.mark.parametrize("side", [4, 30])
def test_a_cloud_with_no_outliers_is_kept_whole(gpu, side):
    points = np.indices((side, side, 1)).reshape(3, -1).T.astype(float)
    cloud = PointCloud(points, np.zeros(points.shape, np.uint8))
    with gpu(host_stages={"grid size", "deciding"} | ({"camera"} if side > 4 else set())):
        found = run_method(clean_cloud, [cloud, np.zeros((0, 2), int)], CleanSettings(device="gpu"))
    assert found.kept.all()


@gpu_variants
@pytest.mark.parametrize("kind", ["lines", "sparse fingers"])
def test_the_gpu_spares_lines_and_sparse_limbs_and_removes_an_outlier(gpu, kind):
    random = np.random.default_rng(0)
    if kind == "lines":
        points = scans.from_one_side(hand().mesh, 15_000, random, line_gap=8)
    else:
        points = scans.evenly(hand().mesh, 60_000, random)
        points = points[(points[:, 2] < 10) | (random.random(len(points)) < 1 / 50)]
    cloud = PointCloud(np.vstack([points, [900, 900, 900]]))
    with gpu(host_stages={"grid size", "camera", "deciding"}):
        found = run_method(clean_cloud, [cloud, np.zeros((0, 2), int)], CleanSettings(device="gpu"))
    assert found.kept.mean() > 0.995 and not found.kept[-1]


def test_waits_for_the_device_do_not_grow_with_the_cloud():
    waits = []
    for count in (15_000, 60_000):
        with standin_gpu(host_stages=HOST_STAGES["default"]) as device:
            run_method(examine_cloud, scan_with_links(count), CleanSettings(device="gpu"))
        waits.append(device.waits)
    assert waits[1] < 1.2 * waits[0]


def test_ten_million_points_would_fit_in_four_gigabytes(monkeypatch):
    fraction = 1 / 50
    monkeypatch.setattr(thresholds, "TARGET_SITES", int(fraction * thresholds.TARGET_SITES))
    monkeypatch.setattr(batches, "_DEVICE_BATCH", int(fraction * batches._DEVICE_BATCH))
    inputs = head_scan(int(fraction * 10_000_000)).cloud, np.zeros((0, 2), int)
    with standin_gpu(host_stages=HOST_STAGES["default"]) as device:
        run_method(examine_cloud, inputs, CleanSettings(device="gpu"))
    # Half, to leave room for what CuPy's routines and its pool hold besides.
    assert device.peak_bytes / fraction < 2e9
