"""The recommender's kernels, against plain numpy."""

import numpy as np
import pytest

from gossipknn.core.ratings import offsets_of
from gossipknn.recommend.advice import ranked
from gossipknn.recommend.blend import Blend
from gossipknn.recommend.matrix import AT_ONCE, Matrix
from gossipknn.recommend.stars import Stars

ROWS, WIDTH = 40, 90


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def table(random):
    """From an empty profile to a full one, with NaN for no rating."""
    levels = random.integers(0, 5, (ROWS, WIDTH)).astype(np.float32) / 4
    levels[random.random(levels.shape) >= np.linspace(0, 1, ROWS)[:, None]] = np.nan
    return levels


def matrix_of(table):
    is_rated = ~np.isnan(table)
    films = is_rated.nonzero()[1].astype(np.int32)
    return Matrix(offsets_of(is_rated.sum(axis=1)), films, table[is_rated], WIDTH)


@pytest.mark.parametrize("columns", [(), (1,), (3,), (AT_ONCE,), (AT_ONCE + 1,)])
def test_products_are_those_of_the_dense_table(table, random, columns):
    matrix, dense = matrix_of(table), np.nan_to_num(table)
    of_films, of_rows = (random.random((size, *columns), np.float32) for size in (WIDTH, ROWS))
    np.testing.assert_allclose(matrix.per_profile(of_films), dense @ of_films, rtol=1e-5)
    np.testing.assert_allclose(matrix.per_film(of_rows), dense.T @ of_rows, rtol=1e-5)


@pytest.mark.parametrize("films", [[], [7, 0, 89], range(WIDTH)])
def test_some_films_keep_their_ratings_of_zero(table, films):
    films = np.array(films, np.intp)
    np.testing.assert_array_equal(matrix_of(table).of_films(films).dense(np.nan), table[:, films])


def test_stars_are_a_baseline_and_the_residuals_of_those_who_agree(table):
    is_rated, mean, row = ~np.isnan(table), np.nanmean(table), 20

    def bias(rest, axis):
        return np.nansum(rest, axis, keepdims=True) / (is_rated.sum(axis, keepdims=True) + 3)

    film = bias(table - mean - bias(table - mean, 1), 0)
    baseline = mean + film + bias(table - mean - film, 1)
    residuals = np.nan_to_num(table - baseline)
    norms = np.sqrt((residuals**2).sum(axis=1) + (residuals**2).sum() / is_rated.sum())
    agreements = residuals @ residuals[row] / norms / norms[row] * (np.arange(ROWS) != row)
    agreements[agreements < 0] /= 2
    nudges = 2.5 * (agreements @ residuals) / (np.abs(agreements) @ is_rated + 2)
    predicted = Stars(Blend(matrix_of(table))).predict(row)
    assert predicted[:-1] == pytest.approx(baseline[row] + nudges, abs=1e-5)


def test_films_are_ranked_as_by_a_stable_sort(random):
    scores = random.choice(np.float32([-np.inf, -2, -1e-30, -0.0, 0, 1e-30, 0.5, 3]), 200)
    is_eligible = random.random(200) < 0.8
    order = np.argsort(-scores, kind="stable")
    assert ranked(scores, is_eligible).tolist() == order[is_eligible[order]].tolist()
