import numpy as np
import pytest
from numpy.testing import assert_allclose

from anatomykit.compute.cells import nearest_in_cells
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.progress import SILENT
from anatomykit.geometry.vectors import length, unit

COUNT = 17


def ball(random, count=20_000):
    return unit(random.normal(size=(count, 3)))


CLOUDS = {
    "surface in haze": lambda random: np.vstack([ball(random), random.uniform(-3, 3, (1000, 3))]),
    "crowded spot": lambda random: np.vstack([ball(random), random.normal((1, 0, 0), 1e-3, (2000, 3))]),
    "beyond the grid": lambda random: np.vstack([ball(random), ball(random, 100) * 2e4 + 1e6, [[1e12, -1e12, 0]]]),
    "solid lattice": lambda _: np.indices((20, 20, 20)).reshape(3, -1).T,
    "line": lambda random: random.random((3000, 1)) * (1, 2, 3),
    "one place": lambda _: np.ones((600, 3)),
    "just enough": lambda random: ball(random, COUNT),
}


@pytest.mark.parametrize("kind", CLOUDS)
def test_neighbourhoods_are_as_near_as_the_trees(kind):
    points = CLOUDS[kind](np.random.default_rng(0)).astype(np.float32)
    index = NeighbourIndex(points)
    rows = index.neighbourhoods(COUNT)
    assert_allclose(length(points[rows] - points[:, None]), index.query(points, COUNT)[0], rtol=1 / 30_000)
    assert np.diff(np.sort(rows)).all()


def test_cells_find_exactly_the_neighbourhoods_that_lie_within_a_side():
    points = ball(np.random.default_rng(0)).astype(np.float32)
    radii = NeighbourIndex(points).query(points, COUNT)[0][:, -1]
    side = float(np.median(radii))
    _, is_found = nearest_in_cells(points, COUNT, side, "", SILENT)
    assert is_found[radii < 0.999 * side].all() and not is_found[radii > 1.001 * side].any()
