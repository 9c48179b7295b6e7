"""The exact graph, from an inverted index."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.kernel import THREADS, in_parallel, kernel
from gossipknn.core.measures import code_of, overlap_term, similarity_of, weigh
from gossipknn.core.ratings import Ratings, offsets_of
from gossipknn.core.settings import Metric
from gossipknn.graph.graph import Graph


class Sparse(NamedTuple):
    offsets: NDArray[np.int64]
    columns: NDArray[np.int32]
    weights: NDArray[np.float32]


class Found(NamedTuple):
    indices: NDArray[np.int32]  # (queries, k) best first, then -1
    similarities: NDArray[np.floating]  # (queries, k) 0 beside a -1


def exact_graph(ratings: Ratings, k: int, metric: Metric) -> Graph:
    """Each user's k most similar others. Ties go to the id that sorts first."""
    count = len(ratings.users)
    k = min(k, count - 1)
    order = np.array(sorted(range(count), key=ratings.users.__getitem__), np.int32)
    indices, similarities = nearest(ratings.take(order), np.argsort(order), k, metric)
    return Graph(ratings.users, np.where(indices < 0, -1, order[indices]), similarities, metric)


def nearest(ratings: Ratings, rows: NDArray[np.int64], k: int, metric: Metric) -> Found:
    return search_ratings(ratings, rows, len(ratings.users), k, metric, False)


def search_ratings(
    ratings: Ratings, rows: NDArray[np.int64], among: int, k: int, metric: Metric, unlike: bool
) -> Found:
    measure = code_of(metric)
    weights, masses = weigh(measure, ratings.offsets, ratings.values)
    by_item = np.argsort(ratings.columns, kind="stable")
    raters = Sparse(
        offsets_of(np.bincount(ratings.columns, minlength=len(ratings.items))),
        np.repeat(np.arange(len(masses), dtype=np.int32), ratings.lengths)[by_item],
        weights[by_item],
    )
    profiles = Sparse(ratings.offsets, ratings.columns, weights)
    indices = np.full((len(rows), k), -1, np.int32)
    similarities = np.full((len(rows), k), -2 if unlike else 0, np.float32)

    def search(first: int) -> None:
        part = slice(first, None, THREADS)
        found = indices[part].copy(), similarities[part].copy()
        _search(measure, among, profiles, raters, masses, rows[part].copy(), 0 * masses, *found)
        indices[part], similarities[part] = found

    in_parallel(search, range(THREADS if k else 0))
    return Found(indices, np.where(indices < 0, 0, similarities))


@kernel
def _search(
    measure: int,
    among: int,
    profiles: Sparse,
    raters: Sparse,
    masses: NDArray[np.float64],
    rows: NDArray[np.int64],
    overlaps: NDArray[np.float64],
    indices: NDArray[np.int32],
    similarities: NDArray[np.float32],
) -> None:
    for query, row in enumerate(rows):
        for at in range(profiles.offsets[row], profiles.offsets[row + 1]):
            item, weight = profiles.columns[at], profiles.weights[at]
            for entry in range(raters.offsets[item], raters.offsets[item + 1]):
                term = overlap_term(measure, weight, raters.weights[entry])
                overlaps[np.uint32(raters.columns[entry])] += term
        for other in range(len(masses)):
            similarity = similarity_of(measure, overlaps[other], masses[row], masses[other])
            overlaps[other] = 0
            place = indices.shape[1] - 1
            if similarity > similarities[query, place] and other != row and other < among:
                while place > 0 and similarity > similarities[query, place - 1]:
                    similarities[query, place] = similarities[query, place - 1]
                    indices[query, place] = indices[query, place - 1]
                    place -= 1
                similarities[query, place], indices[query, place] = similarity, other
