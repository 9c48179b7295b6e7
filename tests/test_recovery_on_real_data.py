"""The fault benchmark's figures stay within what the manual leads a user to expect."""

import os
from operator import le
from pathlib import Path

import pytest

from gossipknn.data.load import load
from simulator.benchmarks import faults

DATASETS = os.environ.get("GOSSIPKNN_DATASETS")
pytestmark = pytest.mark.skipif(not DATASETS, reason="GOSSIPKNN_DATASETS is not set")


def figures(check, name):
    return [value for _, value in check(load(Path(DATASETS, name), titles=False).ratings)]


@pytest.mark.parametrize(
    ("check", "name", "most"),
    [
        (faults.sparse, "movietweetings-100k", [10, 12]),
        (faults.loss, "ml-100k", [20, 1]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_rounds_and_costs_stay_low(check, name, most):
    found = figures(check, name)
    assert all(value <= limit for value, limit in zip(found, most, strict=True)), found


def test_ml_1m_settles_with_fewer_similarities_than_brute_force():
    *early, recall, ratings, similarities = figures(faults.convergence, "ml-1m")
    assert all(map(le, [*early, ratings, similarities], [12, 150, 32_000, 25, 36_000, 6_039]))
    assert recall >= 0.995


@pytest.mark.parametrize(
    ("check", "least"),
    [(faults.measures, 0.95), (faults.newcomers, 0.9)],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_recall_stays_high(check, least):
    assert min(figures(check, "ml-100k")) >= least
