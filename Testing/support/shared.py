"""The reference data, which lies beside the checkout and is no part of it."""

from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
DATA = CHECKOUT.parent / "shared" / "data"
MODULES = ["ShapeModelFitting", "KPCASegmentation", "PointCloudClean", "KMeansRegistration", "MeshMeanShift"]

needs_shared_data = pytest.mark.skipif(not DATA.is_dir(), reason="the reference data is not at ../shared/data")
