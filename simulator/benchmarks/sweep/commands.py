"""The commands that work on files."""

import subprocess
import time
from collections.abc import Iterator

from simulator.benchmarks.running import PeakMemory, Processes, cost_text
from simulator.benchmarks.sweep.inputs import Files

ROUNDS = 10
LONGEST_S = 600


def costs(files: Files) -> Iterator[tuple[str, str]]:
    table, k, beside = files.table, ("--k", files.k), files.table.with_name
    from_file = "--ratings", table, *k
    arguments_by_row: dict[str, tuple[object, ...]] = {
        "recommend": (1, *from_file),
        "recommend --liked": (files.film, *from_file),
        "recommend --all": ("--out", beside("films.csv"), *from_file),
        "similar": (files.film, "--ratings", table),
        "predict": (1, files.film, *from_file),
        "neighbors": (1, *from_file),
        "build": (table, *k, "--out", beside("graph.csv")),
        "apply": (table, "--to", table),
        "simulate": (table, *k, "--rounds", ROUNDS),
        "launch": (table, *k, "--rounds", ROUNDS),
        "evaluate": (table, *k),
    }
    for row, arguments in arguments_by_row.items():
        yield f"`{row}`", cost_of(*row.split(), *arguments)


def cost_of(*arguments: object) -> str:
    with Processes() as processes:
        started, process = time.perf_counter(), processes.gossipknn(*arguments)
        with PeakMemory(process) as peak:
            try:
                status = process.wait(LONGEST_S)
            except subprocess.TimeoutExpired:
                return f"over {LONGEST_S} s"
            return "failed" if status else cost_text(time.perf_counter() - started, peak)
