"""What each protocol has spent by the time that it reaches a recall. All are counts, not times.

DATASETS is a folder that holds ml-100k and ml-1m.
"""

import argparse
from pathlib import Path

import numpy as np

from gossipknn import Run, Settings, load
from gossipknn.core.ratings import Ratings
from simulator.benchmarks.running import print_row

EXAMPLES = Path(__file__).parents[2] / "examples"
PROTOCOLS = {name: name for name in ("ask", "greedy")} | {
    name: f"{EXAMPLES / name}.py:{name}" for name in ("vicinity", "nn_descent")
}
GOAL, MOST_ROUNDS = 0.95, 60
FEW_USERS, SMALL_K = 400, 10  # With a host each, every message is an envelope, which is slow.


def print_costs(data: str, ratings: Ratings, k: int, protocol: str, hosts: int) -> None:
    run = Run(ratings, Settings(k=k, protocol=PROTOCOLS[protocol], sample_ratings=0), hosts=hosts)
    while ((now := run.step()).recall or 0) < GOAL and now.round < MOST_ROUNDS:
        pass
    counts = (f"{count:,.0f}" for count in (now.asks, now.ratings, now.similarities))
    sent = f"{now.bytes / 1000:,.0f} kB" if hosts > 1 else ""
    print_row(data, f"`{protocol}`", f"{now.recall:.3f}", now.round, *counts, sent)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path)
    datasets = parser.parse_args().datasets
    small, large = (load(datasets / name).ratings for name in ("ml-100k", "ml-1m"))
    few = small.take(np.sort(np.random.default_rng(0).permutation(len(small.users))[:FEW_USERS]))
    print("| Data | Protocol | Recall | Rounds | Asks | Ratings sent | Similarities | Sent |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for protocol in "ask", "greedy":
        print_costs("ml-1m, k = 30", large, 30, protocol, hosts=1)
    for protocol in PROTOCOLS:
        print_costs(f"{FEW_USERS} of ml-100k, k = {SMALL_K}", few, SMALL_K, protocol, FEW_USERS)


if __name__ == "__main__":
    main()
