"""Reading a CSV file into profiles, against polars alone reading it into a frame.

With no files given, it generates one table and writes it in three ways.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from gossipknn.data.generate import generate
from gossipknn.data.load import load

REPEATS = 5
RATINGS_PER_USER = 143  # About as many as in ml-10m and ml-20m.


def generated_files(folder: Path, ratings: int) -> Iterator[Path]:
    table = generate(max(1, ratings // RATINGS_PER_USER), 30_000, RATINGS_PER_USER).ratings
    frame = pl.DataFrame(
        {
            "userId": np.repeat(np.array(table.users, np.int64), table.lengths),
            "movieId": np.array(table.items, np.int64)[table.columns],
            "rating": table.values,
            "timestamp": np.random.default_rng(0).integers(
                8 * 10**8, 17 * 10**8, len(table.values)
            ),
        }
    )
    shuffled = frame.sample(fraction=1, shuffle=True, seed=0)
    ways = {
        "sorted-like-movielens": frame.sort("userId", "movieId"),
        "shuffled": shuffled,
        "shuffled-with-text-ids": shuffled.with_columns(
            userId=pl.format("user{}", "userId"), movieId=pl.format("tt{}", "movieId")
        ),
    }
    for name, rows in ways.items():
        rows.write_csv(folder / f"{name}.csv")
        yield folder / f"{name}.csv"


def seconds_of(read: Callable[[Path], object], path: Path) -> tuple[float, float]:
    """On the clock, and of the processor."""
    clock, processor = time.perf_counter(), time.process_time()
    read(path)
    return time.perf_counter() - clock, time.process_time() - processor


def compare(path: Path) -> str:
    ratings = len(load(path).ratings.values)  # This also compiles, and fills the disk's cache.
    runs = [[seconds_of(read, path) for read in (pl.read_csv, load)] for _ in range(REPEATS)]
    theirs, ours = np.min(runs, axis=0)
    clock_ratio, processor_ratio = ours / theirs
    return (
        f"| {path.stem} | {ratings:,} | {theirs[0]:.2f} s | {ours[0]:.2f} s "
        f"| {clock_ratio:.2f} | {processor_ratio:.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="CSV files with a header")
    parser.add_argument("--ratings", type=int, default=10_000_000, help="how many to generate")
    arguments = parser.parse_args()
    print(f"| File | Ratings | polars, best of {REPEATS} | gossipknn | Ratio | Ratio of CPU time |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for path in arguments.files or generated_files(Path(folder), arguments.ratings):
            print(compare(path), flush=True)


if __name__ == "__main__":
    main()
