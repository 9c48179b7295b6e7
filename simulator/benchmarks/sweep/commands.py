"""The commands that work on files."""

import subprocess
import time
from collections.abc import Iterator

from simulator.benchmarks.running import PeakMemory, Processes, cost_text
from simulator.benchmarks.sweep.inputs import Files

ROUNDS = 10
LONGEST_S = 600


def costs(files: Files) -> Iterator[tuple[str, str]]:
    table, k = files.table, ("--k", files.k)
    for command, *arguments in (
        ("recommend", 1, "--ratings", table, *k),
        ("predict", 1, 1, "--ratings", table, *k),
        ("neighbors", 1, "--ratings", table, *k),
        ("build", table, *k, "--out", table.with_name("graph.csv")),
        ("apply", table, "--to", table),
        ("simulate", table, *k, "--rounds", ROUNDS),
        ("launch", table, *k, "--rounds", ROUNDS),
        ("evaluate", table, *k),
    ):
        yield f"`{command}`", cost_of(command, *arguments)


def cost_of(*arguments: object) -> str:
    with Processes() as processes:
        started, process = time.perf_counter(), processes.gossipknn(*arguments)
        with PeakMemory(process) as peak:
            try:
                status = process.wait(LONGEST_S)
            except subprocess.TimeoutExpired:
                return f"over {LONGEST_S} s"
            return "failed" if status else cost_text(time.perf_counter() - started, peak)
