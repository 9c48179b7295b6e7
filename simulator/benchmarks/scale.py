"""`simulate` on ever more generated peers, each with about 40 ratings over 20,000 items."""

import argparse
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psutil
from matplotlib.figure import Figure

from gossipknn.core.settings import Settings
from gossipknn.core.warming import load_kernels
from gossipknn.data.generate import generate
from gossipknn.simulation.measuring import Round
from gossipknn.simulation.run import Run

GOAL = 0.9
MOST_ROUNDS = 80
SIZES = (1_000, 10_000, 100_000, 1_000_000)


def climb(peers: int) -> tuple[Round, float]:
    """The first round at the goal, or else the last, and the process's peak memory in GB."""
    peak = 0

    def watch() -> None:
        nonlocal peak
        while True:
            peak = max(peak, psutil.Process().memory_info().rss)
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    load_kernels()
    run = Run(generate(peers, 20_000, 40).ratings, Settings(k=30))
    while ((now := run.step()).recall or 0) < GOAL and now.round < MOST_ROUNDS:
        pass
    return now, peak / 1e9


def plot(rounds: list[Round], path: Path) -> None:
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    titles = {"round": "Rounds", "profiles": "Profiles sent per peer"}
    for axes, (field, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        axes.plot([one.alive for one in rounds], [getattr(one, field) for one in rounds], "o-")
        axes.set(xscale="log", xlabel="Peers", title=f"{title}, to recall {GOAL}", ylim=(0, None))
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=SIZES)
    parser.add_argument("--plot", type=Path)
    arguments, rounds = parser.parse_args(), []
    print("| Peers | Recall | Rounds | Profiles a peer | Ratings a peer | Gossip | Peak memory |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    for peers in arguments.sizes:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # For a peak of its own.
            now, peak = pool.submit(climb, peers).result()
        rounds.append(now)
        print(
            f"| {peers:,} | {now.recall:.3f} | {now.round} | {now.profiles:,.0f}"
            f" | {now.ratings:,.0f} | {now.seconds:,.1f} s | {peak:.2f} GB |",
            flush=True,
        )
    if arguments.plot:
        plot(rounds, arguments.plot)


if __name__ == "__main__":
    main()
