"""Time to a given recall: `simulate` beside PyNNDescent, on the same matrix and cores.

Needs `uv sync --group benchmark`. Both are compiled before they are timed.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pynndescent import NNDescent
from scipy import sparse

from gossipknn.compute.cores import THREADS
from gossipknn.core.host.warming import load_kernels
from gossipknn.core.settings import Settings
from gossipknn.data.load import load
from gossipknn.graph.recall import Truth
from gossipknn.simulation.run import Run
from simulator.benchmarks.running import print_row
from simulator.benchmarks.vectors import AVX2, has_more_than_avx2, process_with

SETTINGS = Settings(k=30)
GOAL = 0.98
MOST_ROUNDS = 40
# PyNNDescent's recall is raised by building a wider graph. It counts a row as its own neighbor.
WIDTHS = (31, 36, 42, 50, 62, 80)
LONGEST_TRY_S = 15.0  # After a try this slow, no wider one is made.


class Try(NamedTuple):
    width: int
    trees: bool
    recall: float
    seconds: float


def tries_of_pynndescent(matrix: Any, truth: Truth) -> list[Try]:
    """With and without its starting trees, then ever wider with whichever found more."""
    tries = [_try(matrix, truth, WIDTHS[0], trees) for trees in (True, False)]
    last = max(tries, key=lambda each: each.recall)
    for width in WIDTHS[1:]:
        if last.recall >= GOAL or last.seconds > LONGEST_TRY_S:
            break
        tries.append(last := _try(matrix, truth, width, last.trees))
    return tries


def _try(matrix: Any, truth: Truth, width: int, trees: bool) -> Try:
    _descend(matrix[:500], width, trees)
    started = time.perf_counter()
    found = _descend(matrix, width, trees)
    seconds = time.perf_counter() - started
    itself_last = np.argsort(found == np.arange(len(found))[:, None], axis=1, kind="stable")
    return Try(width, trees, truth.recall(np.take_along_axis(found, itself_last, 1)), seconds)


def _descend(matrix: Any, width: int, trees: bool) -> Any:
    with warnings.catch_warnings(action="ignore"):  # About rows that have too few neighbors.
        options = {"tree_init": trees, "low_memory": False, "n_jobs": THREADS, "random_state": 0}
        return NNDescent(matrix, "cosine", n_neighbors=width, **options).neighbor_graph[0]


def race(source: str, earlier: list[Try] | None = None) -> list[tuple[Try, float | None]]:
    """Each try, with our seconds to its recall. Given `earlier` ones, it makes those again."""
    load_kernels()
    ratings = load(source).ratings
    matrix = sparse.csr_matrix((ratings.values, ratings.columns, ratings.offsets))
    truth = Truth(ratings, SETTINGS.k, SETTINGS.metric)
    if earlier:
        tries = [_try(matrix, truth, each.width, each.trees) for each in earlier]
    else:
        tries = tries_of_pynndescent(matrix, truth)
    run, wanted = Run(ratings, SETTINGS), max(each.recall for each in tries)
    while (run.step().recall or 0) < wanted and len(run.rounds) < MOST_ROUNDS:
        pass
    return [
        (each, next((one.seconds for one in run.rounds if (one.recall or 0) >= each.recall), None))
        for each in tries
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", help="ratings")
    sources, is_wider = parser.parse_args().sources, has_more_than_avx2()
    headers = ["Recall", "PyNNDescent", "Ours, to that recall", "Ratio"]
    print_row("Data", "Its `n_neighbors`", *headers, *["With AVX2 only"] * is_wider)
    print("|---|---|" + "--:|" * (len(headers) + is_wider))
    with process_with({}) as native, process_with(AVX2) as narrow:
        for source in sources:
            races = [native.submit(race, source).result()]
            if is_wider:
                races.append(narrow.submit(race, source, [each for each, _ in races[0]]).result())
            for results in zip(*races, strict=True):
                theirs, ours = results[0]
                print_row(
                    Path(source).name,
                    f"{theirs.width}, {'trees' if theirs.trees else 'no trees'}",
                    f"{theirs.recall:.3f}",
                    f"{theirs.seconds:.1f} s",
                    f"{ours:.1f} s" if ours else "never",
                    *(
                        f"{each.seconds / seconds:.1f}" if seconds else ""
                        for each, seconds in results
                    ),
                )


if __name__ == "__main__":
    main()
