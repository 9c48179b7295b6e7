"""The exact searches, against a plain brute force."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from gossipknn.compute import cores
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import METRICS
from gossipknn.data.generate import generate
from gossipknn.data.load import load
from gossipknn.graph import best, dense, exact, recall
from gossipknn.graph.exact import exact_graph, nearest
from gossipknn.graph.matrix import matrix_graph, search
from gossipknn.graph.recall import Truth

CASES = Path(__file__).parent / "cases"
every_metric = pytest.mark.parametrize("metric", METRICS)


def brute_force(values, rated, metric):
    """The similarity of every pair, straight from the definitions."""
    values = values.astype(np.float64)
    if metric in ("euclidean", "manhattan"):
        order = 2 if metric == "euclidean" else 1
        return 1 / (1 + np.array([np.linalg.norm(values - row, order, axis=1) for row in values]))
    if metric == "jaccard":
        return np.array([(rated & row).sum(1) / (rated | row).sum(1).clip(1) for row in rated])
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
def test_several_tiles_agree_with_brute_force(monkeypatch, metric, scale, items, each):
    monkeypatch.setattr(exact, "TILE_USERS", 130)
    ratings = generate(300, items, each, seed=3).ratings
    assert_exact(replace(ratings, values=ratings.values * np.float32(scale)), 7, metric)


@every_metric
@pytest.mark.skipif("GOSSIPKNN_DATASETS" not in os.environ, reason="needs ml-100k")
def test_ml_100k_agrees_with_brute_force(metric):
    assert_exact(load(Path(os.environ["GOSSIPKNN_DATASETS"], "ml-100k")).ratings, 30, metric)


@every_metric
def test_order_of_rows_tiles_and_threads_change_nothing(monkeypatch, metric):
    ratings = generate(400, 80, 3, seed=1).ratings  # Few ratings each, so many ties.
    graph = exact_graph(ratings, 5, metric)
    monkeypatch.setattr(exact, "TILE_USERS", 97)
    for threads in (1, 3):
        monkeypatch.setattr(cores, "THREADS", threads)
        monkeypatch.setattr(best, "THREADS", threads)
        other = exact_graph(
            ratings.take(np.random.default_rng(threads).permutation(400)), 5, metric
        )
        assert all(other.neighbors(user) == graph.neighbors(user) for user in ratings.users)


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
    monkeypatch.setattr(dense, "_TILE_ROWS", 70)
    monkeypatch.setattr(dense, "_TILE_BYTES", 2_000)
    points = np.random.default_rng(0).integers(-2, 3, (300, 5)).astype(float)
    points[[4, 290]] = 0
    everyone = brute_force(points, points != 0, metric)[200:, :200]
    everyone[abs(everyone) < 1e-12] = 0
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
def test_neighbors_do_not_depend_on_scale_or_on_far_clusters(metric, form, scale, apart):
    points = np.random.default_rng(0).normal(size=(100, 6))
    graph = matrix_graph(points, 4, metric)
    moved = np.vstack([points * scale + apart, points + 1e3 * scale - apart][: 1 + bool(apart)])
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
