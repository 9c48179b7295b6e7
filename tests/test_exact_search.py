"""The exact searches, against a plain brute force."""

import os
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from gossipknn import Measure
from gossipknn.compute import cores
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import METRICS
from gossipknn.data.generate import generate
from gossipknn.data.load import load
from gossipknn.graph import all_pairs, blocks, co_raters, dense, exact, recall, tree
from gossipknn.graph.exact import exact_graph, nearest
from gossipknn.graph.matrix import matrix_graph, search
from gossipknn.graph.recall import Truth

CASES = Path(__file__).parent / "cases"
every_metric = pytest.mark.parametrize("metric", METRICS)

# Costs that force each way of searching, and sizes that cut a small table into several tiles.
SMALL_TILES = [
    (blocks, "_LEAST_TILE", 64),
    (co_raters, "_TILE_USERS", 197),
    (all_pairs, "_TILE_USERS", 128),
    (all_pairs, "_GROUP_BYTES", 9_000),
    (exact, "_SCORED_AT_ONCE", 130),
    (dense, "_TILE_ROWS", 64),
]
SPARSE_WAYS = {
    "co-raters": [(co_raters, "cost_ns", lambda *_: 0)],
    "lists": [(co_raters, "_RATER_NS", 1e30), (all_pairs, "_COLUMN_NS", 1e9)],
    "columns": [(co_raters, "_RATER_NS", 1e30), (all_pairs, "_COLUMN_NS", 0)],
    "lists and columns": [(co_raters, "_RATER_NS", 1e30)],
}
DENSE_WAYS = {
    "pairs": [(tree, "_BUILD_NS", 1e30)],
    "tree": [(dense, "_query_cost_ns", lambda search: 1e30)],
    "tree, and pairs for ties": [
        (tree, "_BUILD_NS", 0),
        (tree, "_cost_ns", lambda search, wanted: 1e30 * (wanted > search.lists.shape[1] + 2)),
    ],
}


def each_way(monkeypatch, ways):
    for number, (name, changes) in enumerate(ways.items()):
        threads = [(module, "THREADS", 1 + 2 * (number % 2)) for module in (cores, blocks)]
        with monkeypatch.context() as patch:
            for change in *SMALL_TILES, *threads, *changes:
                patch.setattr(*change)
            yield name


def brute_force(values, rated, metric):
    """The similarity of every pair, straight from the definitions."""
    values = values.astype(np.float64)
    if metric in ("euclidean", "manhattan"):
        return 1 / (1 + squareform(pdist(values, metric.replace("manhattan", "cityblock"))))
    if metric == "jaccard":
        shared, sizes = rated.astype(float) @ rated.T, rated.sum(1)
        return shared / (sizes + sizes[:, None] - shared).clip(1)
    if metric == "pearson":
        return np.array([pearson_to_all(values, rated, row) for row in range(len(values))])
    if metric == "centered":
        values = rated * (values - (values.sum(1) / rated.sum(1).clip(1))[:, None])
    lengths = np.linalg.norm(values, axis=1, keepdims=True)
    units = values / np.where(lengths > 0, lengths, 1)
    return units @ units.T


def pearson_to_all(values, rated, row):
    shared = rated[:, rated[row]]
    counts = shared.sum(1)
    ours, theirs = (
        shared * (each - ((shared * each).sum(1) / counts.clip(1))[:, None])
        for each in (values[row, rated[row]], values[:, rated[row]])
    )
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    correlations = (ours * theirs).sum(1) / np.where(lengths > 0, lengths, 1)
    # Rounding must not make neighbors of two that are not correlated at all.
    return np.where(abs(correlations) > 1e-12, correlations, 0) * counts / (counts + 25)


def similarities_in(ratings, metric):
    def table(values):
        shape = len(ratings.users), len(ratings.items)
        return sparse.csr_array((values, ratings.columns, ratings.offsets), shape).toarray()

    return brute_force(table(ratings.values), table(np.ones(len(ratings.values), bool)), metric)


def assert_best(indices, similarities, everyone, *, same=True, floor=0.0):
    if same:
        np.fill_diagonal(everyone, -np.inf)
    wanted = -np.sort(-everyone, axis=1)[:, : indices.shape[1]]
    held = indices >= 0
    np.testing.assert_allclose(similarities, np.where(wanted > floor, wanted, 0), atol=1e-6)
    true = np.take_along_axis(everyone, indices, axis=1)
    np.testing.assert_allclose(similarities[held], true[held], atol=1e-6)
    assert (true[held] > floor).all()
    assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in indices)
    tied = (similarities[:, 1:] == similarities[:, :-1]) & held[:, 1:]
    assert (indices[:, 1:] > indices[:, :-1])[tied].all()


def assert_exact(ratings, k, metric):
    graph = exact_graph(ratings, k, metric)
    assert graph.k == min(k, len(ratings.users) - 1)
    assert_best(graph.indices, graph.similarities, similarities_in(ratings, metric))


def tables(stars):
    profile = st.dictionaries(st.sampled_from("abcdefgh"), stars)
    return st.dictionaries(st.text("0123", min_size=1, max_size=3), profile, min_size=1)


@every_metric
@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    profiles=tables(st.integers(-4, 10).map(lambda halves: halves / 2))
    | tables(st.integers(-999, 999).map(lambda hundredths: hundredths / 100)),
    k=st.integers(1, 12),
)
def test_any_small_table_agrees_with_brute_force(metric, profiles, k):
    assert_exact(Ratings.from_profiles(profiles), k, metric)


@every_metric
@pytest.mark.parametrize("scale", [1, 0.37, 9, 1000])
@pytest.mark.parametrize(("items", "each"), [(60, 20), (1500, 3)])
def test_every_way_agrees_with_brute_force(monkeypatch, metric, scale, items, each):
    ratings = generate(300, items, each, seed=3).ratings
    ratings = replace(ratings, values=ratings.values * np.float32(scale))
    everyone = similarities_in(ratings, metric)
    for _ in each_way(monkeypatch, SPARSE_WAYS):
        graph = exact_graph(ratings, 7, metric)
        assert_best(graph.indices, graph.similarities, everyone)


def assert_same(found, other, way):
    np.testing.assert_array_equal(found.indices, other.indices, way)
    np.testing.assert_array_equal(found.similarities, other.similarities, way)


@pytest.mark.parametrize("seed", range(30))
def test_every_way_gives_a_random_matrix_the_same_graph(monkeypatch, seed):
    random = np.random.default_rng(seed)
    metric = ["cosine", "jaccard", "euclidean"][seed % 3]
    rows, columns, k = random.integers(2, [330, 40, 60])
    rated = random.random((rows, columns)) < random.random(columns) ** random.choice([1, 9])
    values = rated * random.integers(-2, 4, rated.shape) * random.choice([1, 1.375])
    everyone = brute_force(values, values != 0, metric)
    everyone[abs(everyone) < 1e-12] = 0
    graph = matrix_graph(sparse.csr_array(values), k, metric)
    assert_best(graph.indices, graph.similarities, everyone)
    for way in each_way(monkeypatch, SPARSE_WAYS):
        assert_same(matrix_graph(sparse.csr_array(values), k, metric), graph, way)
    backward = matrix_graph(sparse.csr_array(values[::-1]), k, metric)
    np.testing.assert_array_equal(backward.similarities[::-1], graph.similarities)


@pytest.mark.parametrize("seed", range(45))
def test_every_way_gives_random_points_the_same_graph(monkeypatch, seed):
    random = np.random.default_rng(seed)
    metric = dense.DENSE_METRICS[seed % 3]
    rows, dimensions, k = random.integers([2, 1, 1], [330, 6, 25])
    points = random.normal(size=(rows, dimensions))
    points = points.round(random.choice([0, 1, 9]))  # On a coarse grid, with copies and ties.
    everyone = brute_force(points, points != 0, metric)
    everyone[abs(everyone) < 1e-12] = 0
    graph = matrix_graph(points, k, metric)
    assert_best(graph.indices, graph.similarities, everyone)
    for way in each_way(monkeypatch, DENSE_WAYS):
        assert_same(matrix_graph(points, k, metric), graph, way)
    backward = matrix_graph(points[::-1], k, metric)
    np.testing.assert_array_equal(backward.similarities[::-1], graph.similarities)


@pytest.mark.parametrize(
    ("make", "way"),
    [
        (lambda random: sparse.random_array((3_000, 9_000), density=2e-4, rng=random), co_raters),
        (lambda random: sparse.random_array((3_000, 50), density=0.5, rng=random), all_pairs),
        (lambda random: random.normal(size=(30_000, 2)), tree),
        (lambda random: random.normal(size=(3_000, 30)), dense),
    ],
    ids=["very sparse", "dense ratings", "a plane", "many dimensions"],
)
def test_the_shape_of_the_data_chooses_the_way(monkeypatch, make, way):
    kernels = {co_raters: "_search", all_pairs: "_search"}
    kernels |= {tree: "_offer_candidates", dense: "_offer_near"}
    for module, name in kernels.items():
        monkeypatch.setattr(module, name, Mock(wraps=getattr(module, name)))
    matrix_graph(make(np.random.default_rng(0)), 5, "cosine")
    assert [module for module, name in kernels.items() if getattr(module, name).called] == [way]


@every_metric
@pytest.mark.skipif("GOSSIPKNN_DATASETS" not in os.environ, reason="needs ml-100k")
def test_ml_100k_agrees_with_brute_force(metric):
    assert_exact(load(Path(os.environ["GOSSIPKNN_DATASETS"], "ml-100k")).ratings, 30, metric)


@every_metric
def test_order_of_rows_tiles_and_threads_change_nothing(monkeypatch, metric):
    ratings = generate(400, 80, 3, seed=1).ratings  # Few ratings each, so many ties.
    graph = exact_graph(ratings, 5, metric)
    random = np.random.default_rng(0)
    for _ in each_way(monkeypatch, SPARSE_WAYS):
        other = exact_graph(ratings.take(random.permutation(400)), 5, metric)
        assert all(other.neighbors(user) == graph.neighbors(user) for user in ratings.users)


def test_a_lopsided_formula_is_not_turned_around(monkeypatch):
    share_of_own = Measure(
        lambda shared, size, other: shared / size,
        weight=lambda rating, mean: 1.0,
        least_overlap=lambda bar, size, other: bar * size,
    )
    rated = np.random.default_rng(0).random((200, 30)) < 0.2
    everyone = rated @ rated.T.astype(float) / rated.sum(1, keepdims=True).clip(1)
    for _ in each_way(monkeypatch, SPARSE_WAYS):
        graph = matrix_graph(rated, 6, share_of_own)
        assert_best(graph.indices, graph.similarities, everyone)


def test_identical_users_choose_the_ids_that_sort_first():
    graph = exact_graph(load(CASES / "identical-users.csv").ratings, 2, "cosine")
    assert graph.indices.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]
    assert (graph.similarities == 1).all()


def test_a_few_rows_get_what_the_whole_search_gives_them():
    ratings, rows = generate(500, seed=2).ratings, np.array([499, 3, 250])
    whole, few = exact_graph(ratings, 9, "cosine"), nearest(ratings, rows, 9, "cosine")
    assert (few.indices == whole.indices[rows]).all()


@every_metric
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("unlike", [False, True])
def test_unseen_rows_find_their_nearest(monkeypatch, metric, form, unlike):
    points = np.random.default_rng(0).integers(-2, 3, (300, 5)).astype(float)
    points[[4, 290]] = 0
    everyone = brute_force(points, points != 0, metric)[200:, :200]
    everyone[abs(everyone) < 1e-12] = 0
    for _ in each_way(monkeypatch, DENSE_WAYS if form is np.asarray else SPARSE_WAYS):
        found = search(form(points[:200]), form(points[200:]), 120, metric, unlike=unlike)
        assert_best(*found, everyone, same=False, floor=-np.inf if unlike else 0)
        assert (found.indices >= 0).all() or not unlike


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(
    ("form", "scale", "apart"),
    [
        (np.asarray, 1, 1e9),
        (np.asarray, 1e-9, 0),
        (np.asarray, 1e12, 0),
        (sparse.csr_array, 1e-9, 0),
    ],
)
def test_neighbors_do_not_depend_on_scale_or_on_far_clusters(
    monkeypatch, metric, form, scale, apart
):
    points = np.random.default_rng(0).normal(size=(100, 6))
    graph = matrix_graph(points, 4, metric)
    moved = np.vstack([points * scale + apart, points + 1e3 * scale - apart][: 1 + bool(apart)])
    for _ in each_way(monkeypatch, DENSE_WAYS):
        other = matrix_graph(form(moved), 4, metric)
        assert (other.indices[:100] == graph.indices).all()
        np.testing.assert_allclose(other.distances[:100], graph.distances * scale, rtol=1e-5)


def test_recall_accepts_a_tie_but_no_repeat_self_or_stranger():
    twins = {name: {"a": 1} for name in "pqrs"}
    truth = Truth(Ratings.from_profiles({**twins, "z": {"b": 1}}), 2, "cosine")
    held = np.array([[3, 2], [3, 3], [2, 4], [-1, -1], [0, 1]], np.int32)
    assert truth.hits(held).tolist() == [2, 1, 0, 0, 0]
    assert truth.recall(held) == 3 / 8


def test_recall_of_many_peers_is_sampled(monkeypatch):
    monkeypatch.setattr(recall, "MAX_EXACT_PEERS", 100)
    monkeypatch.setattr(recall, "SAMPLED_PEERS", 50)
    ratings = generate(200).ratings
    truth, indices = (
        Truth(ratings, 6, "cosine"),
        exact_graph(ratings, 6, "cosine").indices,
    )
    assert (truth.sampled, len(truth.rows), truth.recall(indices)) == (True, 50, 1)
    indices[:, 3:] = -1
    assert truth.recall(indices) == 0.5


@pytest.mark.parametrize(("metric", "dimensions"), [("euclidean", 784), ("manhattan", 200)])
def test_no_tree_is_built_in_many_dimensions(metric, dimensions, monkeypatch):
    monkeypatch.setattr(tree, "_BUILD_NS", 0)  # As if there were many more queries.
    monkeypatch.setattr(tree, "_without_spare_copies", lambda *_: pytest.fail("it chose the tree"))
    points = np.random.default_rng(0).random((2_000, dimensions), np.float32)
    base, queries = points[5:], points[:5]
    assert dense.nearest_points(base, queries, 3, metric, unlike=True).indices.shape == (5, 3)
