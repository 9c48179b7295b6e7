"""`simulate` on ever more generated peers, each with about 40 ratings over 20,000 items."""

import argparse
import sys
import time
from pathlib import Path

import psutil
from matplotlib.figure import Figure

from gossipknn.core.host.warming import load_kernels
from gossipknn.core.settings import Settings
from gossipknn.data.generate import generate
from gossipknn.simulation.measuring import Round
from gossipknn.simulation.run import Run
from simulator.benchmarks.running import PeakMemory, cost_text, in_a_new_process

GOAL = 0.97
PATIENCE_S = 20 * 60
SIZES = (1_000, 10_000, 100_000, 1_000_000)


def climb(peers: int) -> tuple[Round, str]:
    """The first round at the goal, or else the last, and what the whole run cost."""
    with PeakMemory(psutil.Process()) as peak:
        started = time.perf_counter()
        load_kernels()
        run = Run(generate(peers, 20_000, 40).ratings, Settings(k=30))
        while ((now := run.step()).recall or 0) < GOAL and now.seconds < PATIENCE_S:
            print(peers, "peers, round", now.round, now.recall, now.seconds, file=sys.stderr)
        return now, cost_text(time.perf_counter() - started, peak)


def plot(rounds: list[Round], path: Path) -> None:
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    rounds = [one for one in rounds if (one.recall or 0) >= GOAL]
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
    print("| Peers | Recall | Rounds | Profiles a peer | Ratings a peer | Gossip | In all |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    for peers in arguments.sizes:
        now, cost = in_a_new_process(climb, peers)
        rounds.append(now)
        print(
            f"| {peers:,} | {now.recall:.3f} | {now.round} | {now.profiles:,.0f}"
            f" | {now.ratings:,.0f} | {now.seconds:,.1f} s | {cost} |",
            flush=True,
        )
    if arguments.plot:
        plot(rounds, arguments.plot)


if __name__ == "__main__":
    main()
