"""How far `status`'s estimate of recall is from the true recall, midway and when settled.

    uv run python -m simulator.benchmarks.estimate RATINGS [RATINGS ...]

Real hosts stop gossiping after some rounds, and are then probed again and again.
"""

import argparse
from pathlib import Path

import numpy as np

from gossipknn.admin.census import hosts_of
from gossipknn.admin.probing import estimate_recall
from gossipknn.core.settings import Settings
from gossipknn.data.dataset import Dataset
from gossipknn.data.load import load
from gossipknn.node.launching.launch import launch
from gossipknn.simulation.scenario import Scenario
from gossipknn.transport.client import Client
from gossipknn.transport.loop import run

HOSTS, SAMPLE, TARGET = 3, 200, 0.05


async def measure(dataset: Dataset, rounds: int, tries: int) -> str:
    scenario = Scenario(rounds=rounds)
    async with launch(dataset, Settings(k=30), processes=HOSTS, scenario=scenario) as launched:
        await launched.settle()
        async with Client(launched.access) as client:
            hosts = await hosts_of(client)
            estimates = [await estimate_recall(client, hosts, SAMPLE) for _ in range(tries)]
    truth = launched.rounds[-1].recall or 0.0
    errors = np.abs([estimate.recall - truth for estimate in estimates])
    return (
        f"{rounds} | {truth:.3f} | {errors.mean():.3f} | {errors.max():.3f}"
        f" | {np.count_nonzero(errors <= TARGET)} of {tries}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", nargs="+", type=Path)
    parser.add_argument("--rounds", nargs="+", type=int, default=[7, 20])
    parser.add_argument("--tries", type=int, default=20)
    arguments = parser.parse_args()
    print(f"| Data | Round | True recall | Mean error | Worst error | Within {TARGET} |")
    print("|---|--:|--:|--:|--:|--:|")
    for path in arguments.ratings:
        dataset = load(path)
        for rounds in arguments.rounds:
            print(f"| {path.name} | {run(measure(dataset, rounds, arguments.tries))} |", flush=True)


if __name__ == "__main__":
    main()
