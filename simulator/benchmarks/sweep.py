"""Time and peak memory of each command, on inputs of many sizes and shapes."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from gossipknn.core.ratings import Ratings, offsets_of, positions_of
from gossipknn.data.generate import generate
from simulator.benchmarks.gateway import write_table
from simulator.benchmarks.running import GOSSIPKNN, Processes, print_row

ROUNDS = 10
LONGEST_S = 600
_IN_PYTHON = "import sys, gossipknn; gossipknn.knn_graph(sys.argv[1], int(sys.argv[2])).to_scipy()"


def dense_with_negatives() -> Ratings:
    table = generate(3_000, 200, 100).ratings
    users, items = len(table.users), len(table.items)
    random = np.random.default_rng(0)
    values = (random.normal(size=(users, 8)) @ random.normal(size=(8, items))).round(2)
    columns = np.tile(np.arange(items, dtype=np.int32), users)
    offsets = offsets_of(np.full(users, items))
    return Ratings(table.users, table.items, offsets, columns, values.astype(np.float32).ravel())


def cut_to(table: Ratings, lengths: np.typing.NDArray[np.int64]) -> Ratings:
    lengths = np.minimum(lengths, table.lengths)
    kept = positions_of(table.offsets[:-1], lengths)
    columns, values = table.columns[kept], table.values[kept]
    return replace(table, offsets=offsets_of(lengths), columns=columns, values=values)


def a_few_heavy_users() -> Ratings:
    light, heavy = generate(5_000, 30_000, 60).ratings, 10
    random = np.random.default_rng(0)
    columns = [random.choice(len(light.items), 10_000, replace=False) for _ in range(heavy)]
    return Ratings(
        [*light.users, *(f"heavy {number}" for number in range(heavy))],
        light.items,
        offsets_of([*light.lengths, *map(len, columns)]),
        np.concatenate([light.columns, *columns], dtype=np.int32),
        np.append(light.values, random.integers(1, 6, heavy * 10_000).astype(np.float32)),
    )


def mostly_one_rating() -> Ratings:
    table = generate(20_000, 5_000, 30).ratings
    return cut_to(table, np.where(np.arange(20_000) % 10, 1, table.lengths))


INPUTS: dict[str, tuple[Callable[[], Ratings], int]] = {  # With the k to use.
    "tiny": (lambda: generate(20).ratings, 10),
    "usual": (lambda: generate(5_000, 4_000, 100).ratings, 30),
    "ten-times": (lambda: generate(50_000, 10_000, 100).ratings, 30),
    "20-million": (lambda: generate(140_000, 27_000, 143).ratings, 30),
    "dense-negative": (dense_with_negatives, 30),
    "300000-items": (lambda: generate(10_000, 300_000, 100).ratings, 30),
    "few-heavy": (a_few_heavy_users, 30),
    "mostly-one": (mostly_one_rating, 30),
    "k-100": (lambda: generate(5_000, 4_000, 100).ratings, 100),
}


def commands(table: Path, k: int) -> dict[str, Sequence[object]]:
    gossip = table, "--k", k, "--rounds", ROUNDS
    return {
        "recommend": (*GOSSIPKNN, "recommend", 1, "--ratings", table, "--k", k),
        "build": (*GOSSIPKNN, "build", table, "--k", k, "--out", table.with_name("graph.csv")),
        "knn_graph": (sys.executable, "-c", _IN_PYTHON, table, k),
        "simulate": (*GOSSIPKNN, "simulate", *gossip),
        "launch": (*GOSSIPKNN, "launch", *gossip),
        "evaluate": (*GOSSIPKNN, "evaluate", table, "--k", k),
    }


def cost_of(command: Sequence[object]) -> str:
    """Memory is the sum over all its processes."""
    with Processes() as processes:
        started, peak, process = time.perf_counter(), 0, processes.start(*command)
        while process.poll() is None and time.perf_counter() < started + LONGEST_S:
            with suppress(psutil.Error, subprocess.TimeoutExpired):
                family = process, *process.children(recursive=True)
                peak = max(peak, sum(member.memory_info().rss for member in family))
                process.wait(0.1)
        if process.poll() != 0:
            return "failed" if process.returncode else f"over {LONGEST_S} s"
        return f"{time.perf_counter() - started:.1f} s, {peak / 1e9:.1f} GB"


def main() -> None:
    names = list(commands(Path("table"), 0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parser.add_argument("--commands", nargs="+", choices=names, default=names)
    arguments = parser.parse_args()
    print_row("Input", "Users", "Ratings", *(f"`{name}`" for name in arguments.commands))
    print("|---|" + "--:|" * (2 + len(arguments.commands)))
    for name in arguments.inputs:
        with Processes() as processes:
            (make, k), table = INPUTS[name], processes.folder() / "ratings.csv"
            write_table(ratings := make(), table)
            costs = [cost_of(commands(table, k)[command]) for command in arguments.commands]
            print_row(name, f"{len(ratings.users):,}", f"{len(ratings.values):,}", *costs)


if __name__ == "__main__":
    main()
