"""The CPU side of each primitive against an independent answer."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import NearestNeighbors

from anatomykit.compute import groups
from anatomykit.compute.boxes import run_of_rows, tree_order
from anatomykit.compute.graphs import Graph, connected_components
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.sorting import ranks_of, stable_order
from anatomykit.compute.sparse import sparse_matrix, sparse_solver
from support.device import run_on, standin_gpu

randoms = st.integers(0, 2**32).map(np.random.default_rng)
precisions = st.sampled_from([np.float32, np.float64])
edge_lists = st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7), st.integers(0, 4)), max_size=20)


@given(randoms, st.integers(1, 150), st.integers(1, 6), st.integers(1, 20))
def test_neighbours_on_both_sides_are_those_of_brute_force(random, size, dimension, count):
    points, queries, count = random.normal(size=(size, dimension)), random.normal(size=(6, dimension)), min(count, size)
    expected = NearestNeighbors(algorithm="brute").fit(points).kneighbors(queries, count)

    def search(points, queries):
        return NeighbourIndex(points).query(queries, count)

    for distances, indices in (
        search(points, queries),
        run_on(standin_gpu, search, points, queries, run_threads=True),
    ):
        assert_allclose(distances, expected[0], atol=1e-7)
        assert_array_equal(indices, expected[1])


@given(randoms, st.integers(16, 300))
def test_a_plane_parts_the_halves_of_each_run_of_a_tree(random, size):
    points = random.integers(0, 9, (size, 3)) * 10.0 ** random.integers(-9, 9, (size, 1))
    order = tree_order(points, 4)
    assert sorted(order) == list(range(size))
    for level in range(1, 5):
        starts = np.arange((1 << level) + 1) * size >> level
        assert_array_equal(run_of_rows(np, size, level), np.repeat(np.arange(1 << level), np.diff(starts)))
        runs = np.split(points[order], starts[1:-1])
        assert all((low.max(axis=0) <= high.min(axis=0)).any() for low, high in zip(runs[::2], runs[1::2], strict=True))


def floyd_warshall(edges):
    distances = np.where(np.eye(8), 0, np.inf)
    for first, second, length in edges:
        distances[first, second] = distances[second, first] = min(distances[first, second], length)
    for via in range(8):
        distances = np.minimum(distances, distances[:, [via]] + distances[via])
    return distances


@given(edge_lists, precisions, st.sampled_from([2, np.inf]))
def test_graphs_on_both_sides_agree_with_floyd_and_warshall(edges, precision, limit):
    def measure(first, second, lengths, nodes):
        graph = Graph(8, first, second, lengths.astype(precision))
        return connected_components(8, first, second), graph.distances(nodes), graph.nearest_source(nodes[2:4], limit)

    expected = floyd_warshall(edges)
    lowest_nodes, expected_labels = np.unique(np.isfinite(expected).argmax(axis=1), return_inverse=True)
    least = expected[2:4].min(axis=0)
    least[least > limit] = np.inf
    arguments = (*np.array(edges, int).reshape(-1, 3).T, np.arange(8))
    for found in (measure(*arguments), run_on(standin_gpu, measure, *arguments, run_threads=True)):
        (count, labels), distances, (nearest, sources) = found
        assert (count, list(labels)) == (len(lowest_nodes), list(expected_labels))
        assert_array_equal(distances, expected)
        assert_array_equal(nearest, least)
        assert_array_equal(np.where(sources == -1, np.inf, expected[sources, np.arange(8)]), least)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-3, 3))))
def test_group_reductions_are_those_of_a_loop(rows):
    labels, values = np.array(rows, int).reshape(-1, 2).T
    values = values.astype(float)
    for label in range(6):
        own = [value for key, value in rows if key == label]
        assert groups.count_by(labels, 6)[label] == len(own)
        assert groups.sum_by(labels, values, 6)[label] == sum(own)
        assert list(groups.mean_by(labels, np.column_stack([values, values]), 6)[label]) == [np.mean(own or 0)] * 2
        assert groups.min_by(labels, values, 6)[label] == min(own, default=np.inf)
        assert groups.max_by(labels, values, 6)[label] == max(own, default=-np.inf)
        assert groups.argmin_by(labels, values, 6)[label] == (rows.index((label, min(own))) if own else len(rows))


@given(randoms, st.integers(1, 20), precisions)
def test_a_sparse_solve_is_the_dense_one_and_repeated_entries_add_up(random, size, precision):
    factor, right = random.integers(-3, 4, (size, size)), random.normal(size=(size, 2))
    dense = factor @ factor.T + np.eye(size)
    rows, columns = np.tile(np.nonzero(dense), 2)
    matrix = sparse_matrix((dense[rows, columns] / 2).astype(precision), rows, columns, dense.shape)
    assert_allclose(sparse_solver(matrix)(right), np.linalg.solve(dense, right), atol=1e-10)


def test_the_stable_order_of_ranks_is_the_lexical_order():
    columns = np.random.default_rng(0).integers(-3, 4, (3, 500)) / 2
    np.testing.assert_array_equal(stable_order(*map(ranks_of, columns)), np.lexsort(columns[::-1]))
    np.testing.assert_array_equal(stable_order(np.array([2**31 - 1, 0, -(2**31), 0])), [2, 1, 3, 0])
