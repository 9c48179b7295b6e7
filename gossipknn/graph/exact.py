"""Exact search among sparse profiles, by whichever of three ways suits the measure and the data.

A measure that is one sum goes through `co_raters` or `all_pairs`, as their costs are estimated from
how many rated each item. Any other is scored as in gossip.
"""

import math
import operator

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE
from gossipknn.compute.compiling import kernel
from gossipknn.compute.cores import in_parallel
from gossipknn.compute.intrinsics import LANES
from gossipknn.core.measures.built_in import Metric, measure_of
from gossipknn.core.measures.scoring import Batches, Floats, Scorer
from gossipknn.core.ratings import Ratings
from gossipknn.graph import all_pairs, co_raters
from gossipknn.graph.best import Found, Keys, empty_lists, offer, unpacked
from gossipknn.graph.blocks import cut
from gossipknn.graph.graph import Graph
from gossipknn.graph.overlaps import begin_search, needs_overlap

_SCORED_AT_ONCE = 16_384


def exact_graph(ratings: Ratings, k: int, metric: Metric) -> Graph:
    """Each user's k most similar others. Ties go to the id that sorts first."""
    count = len(ratings.users)
    k, name = min(k, max(count - 1, 0)), str(measure_of(metric))
    if all(map(operator.le, ratings.users, ratings.users[1:])):  # As every reader leaves them.
        return Graph(ratings.users, *nearest(ratings, np.arange(count), k, metric), name)
    order = np.array(sorted(range(count), key=ratings.users.__getitem__), np.int32)
    indices, similarities = nearest(ratings.take(order), np.argsort(order), k, metric)
    return Graph(ratings.users, np.where(indices < 0, -1, order[indices]), similarities, name)


def nearest(
    ratings: Ratings,
    rows: NDArray[np.int64],
    k: int,
    metric: Metric,
    *,
    among: int | None = None,
    unlike: bool = False,
) -> Found:
    """For each of `rows`, the k most similar others among the first so many users, or among all.

    Ties go to the earlier row. With `unlike`, users at a similarity of 0 or below count too.
    """
    scorer, among = Scorer(metric, ratings.items), len(ratings.users) if among is None else among
    lists = empty_lists(len(rows), k, -math.inf if unlike else 0)
    if lists.size and among:
        fill = _fill_by_overlaps if scorer.has_one_sum else _fill_by_scoring
        fill(scorer, ratings, np.asarray(rows, np.int64), among, lists)
    return Found(*unpacked(lists))


def _fill_by_overlaps(
    scorer: Scorer, ratings: Ratings, rows: NDArray[np.int64], among: int, lists: Keys
) -> None:
    profiles, search = begin_search(scorer, ratings, rows, lists)
    raters = np.bincount(ratings.columns[: ratings.offsets[among]], minlength=len(ratings.items))
    plan = all_pairs.plan_for(scorer, search, raters, among)
    if needs_overlap(search) and co_raters.cost_ns(search, raters, among) < plan.cost_ns:
        co_raters.fill(scorer.compiled, profiles, search, among)
    else:
        all_pairs.fill(scorer.compiled, profiles, search, among, plan)


def _fill_by_scoring(
    scorer: Scorer, ratings: Ratings, rows: NDArray[np.int64], among: int, lists: Keys
) -> None:
    shelf = scorer.shelf_of(ratings)

    def search(first: int) -> None:
        queries, subjects = rows[first : first + LANES], np.full((1, LANES), NONE, np.int32)
        subjects[0, : len(queries)] = queries
        for users in cut(among, _SCORED_AT_ONCE):
            others = np.arange(users.start, users.stop, dtype=np.int32)
            scores = scorer.score(shelf, Batches(subjects, np.array([0, len(others)]), others))
            _offer_scored(queries, users.start, scores.similarities, lists[first:])

    firsts = range(0, len(rows), LANES)
    in_parallel(search, firsts) if scorer.compiled else [*map(search, firsts)]


@kernel
def _offer_scored(rows: NDArray[np.int64], first: int, similarities: Floats, lists: Keys) -> None:
    for at in range(len(similarities)):
        for lane, row in enumerate(rows):
            if first + at != row:
                offer(lists[lane], first + at, similarities[at, lane])
