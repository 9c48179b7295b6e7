"""What sealing adds to the time that hosts take to reach a recall of 0.98 over MQTT.

Open and sealed runs take turns on one Mosquitto with no TLS, so that nothing else differs. Time
counts from the first round, which leaves out the start-up that both share.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import median

from gossipknn.broker.folder import NetworkFolder
from gossipknn.broker.register import Register
from gossipknn.core.settings import Settings
from gossipknn.data.dataset import Dataset
from gossipknn.data.load import load
from gossipknn.node.launching.host_process import Job
from gossipknn.node.launching.launch import Launch
from gossipknn.node.launching.processes import prepare_for_hosts
from gossipknn.simulation.run import NO_FAULTS
from gossipknn.transport.access import LOOPBACK, Access
from gossipknn.transport.invitation import read_invitation
from gossipknn.transport.loop import run
from simulator.benchmarks.running import Processes, print_row

GOAL, MOST_ROUNDS = 0.98, 60


async def cost_of(dataset: Dataset, jobs: list[Job]) -> tuple[float, float]:
    """Seconds and megabytes until the goal. Between two rounds, in step with the recall."""
    launched = Launch(dataset, jobs, NO_FAULTS, None)
    launched.prepare_referee()
    before = 0.0, 0.0, 0.0
    try:
        await launched.fleet.start()
        for _ in range(MOST_ROUNDS):
            round = await launched.step()
            now = round.recall or 0.0, round.seconds, launched.fleet.totals["bytes_sent"] / 1e6
            if now[0] >= GOAL:
                share = (GOAL - before[0]) / (now[0] - before[0])
                _, seconds, size = (a + share * (b - a) for a, b in zip(before, now, strict=True))
                return seconds, size
            before = now
    finally:
        await launched.fleet.end(say_goodbye=False)
    raise RuntimeError(f"recall never reached {GOAL}")


def jobs_for(dataset: Dataset, hosts: int, url: str, path: Path) -> dict[bool, list[Job]]:
    """By whether they are sealed."""
    names, folder = [f"host-{shard}" for shard in range(hosts)], NetworkFolder(path)
    register = Register([url], hosted=True)
    register.invite(names)
    folder.write(register)
    ratings, jobs = dataset.ratings, []
    for first, name in enumerate(names):  # Dealt out as a launch expects them.
        own = ratings.take(range(first, len(ratings.users), hosts)).without_unrated_items()
        jobs.append(Job(name, own, None, Access((url,)), Settings(k=30), 0, None))
    sealed = [replace(job, access=read_invitation(folder.invitation(job.name))) for job in jobs]
    return {False: jobs, True: sealed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", help="such as the folder of ml-1m")
    parser.add_argument("--hosts", type=int, nargs="+", default=[2, 8])
    parser.add_argument("--runs", type=int, default=3, help="of each, for a median")
    given = parser.parse_args()
    dataset = load(given.ratings)
    prepare_for_hosts()
    print_row("Hosts", f"To {GOAL}, open", "Sealed", "Time added", "Bytes added")
    print("|--:|--:|--:|--:|--:|")
    for hosts in given.hosts:
        with Processes() as processes:
            url = f"mqtt://{LOOPBACK}:{processes.mosquitto()[1]}"
            jobs = jobs_for(dataset, hosts, url, processes.folder())
            costs: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
            for seed in range(given.runs):
                for is_sealed in (False, True) if seed % 2 else (True, False):
                    seeded = [replace(job, seed=seed) for job in jobs[is_sealed]]
                    costs[is_sealed].append(run(cost_of(dataset, seeded)))
        (open_s, open_mb), (sealed_s, sealed_mb) = (
            map(median, zip(*costs[is_sealed], strict=True)) for is_sealed in (False, True)
        )
        added = f"{sealed_s / open_s - 1:+.1%}", f"{sealed_mb / open_mb - 1:+.1%}"
        print_row(hosts, f"{open_s:.2f} s", f"{sealed_s:.2f} s", *added)


if __name__ == "__main__":
    main()
