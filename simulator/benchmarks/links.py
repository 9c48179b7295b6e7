"""Hosts on Mosquitto, with one of them behind a slow link, or all behind a limit on messages.

Each host is a process. They are measured through pipes, so measuring takes nothing from the link.
"""

import argparse
import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import NamedTuple

from gossipknn.broker.folder import NetworkFolder
from gossipknn.broker.register import Register
from gossipknn.core.settings import Settings
from gossipknn.data.dataset import Dataset
from gossipknn.data.load import load
from gossipknn.node.launching.host_process import Job
from gossipknn.node.launching.launch import Launch
from gossipknn.simulation.run import NO_FAULTS
from gossipknn.transport.access import LOOPBACK, Access
from gossipknn.transport.invitation import read_invitation
from gossipknn.transport.loop import run
from simulator.benchmarks.running import Processes, print_row
from simulator.benchmarks.throttle import Link, throttled

SETTINGS = Settings(k=30)
TARGET = 0.99
# Neighbors are given up some rounds after they fall silent, so a run goes on past the target.
ROUNDS_AFTER = SETTINGS.drop_after + 1


class Case(NamedTuple):
    hosts: int = 2
    link: Link | None = None  # Of the first host.
    limit_bytes: int = 0
    is_sealed: bool = False


SLOW, SLOWER = Link(100_000, 0.2), Link(20_000, 0.2)
CASES = {
    "no limit": Case(),
    "100 kB/s": Case(link=SLOW),
    "100 kB/s, sealed": Case(link=SLOW, is_sealed=True),
    "100 kB/s, of 8 hosts": Case(8, SLOW),
    "20 kB/s, of 8 hosts": Case(8, SLOWER),
    "128 kB a message": Case(limit_bytes=128_000),
    "128 kB a message, sealed": Case(limit_bytes=128_000, is_sealed=True),
}


async def jobs_for(case: Case, dataset: Dataset, stack: AsyncExitStack) -> list[Job]:
    processes, names = stack.enter_context(Processes()), [f"h{n}" for n in range(case.hosts)]
    port = processes.mosquitto(options=f"message_size_limit {case.limit_bytes}")[1]
    url = f"mqtt://{LOOPBACK}:{port}"
    accesses = [Access((url,))] * case.hosts
    if case.is_sealed:
        folder, register = NetworkFolder(processes.folder()), Register([url], hosted=True)
        register.invite(names)
        folder.write(register)
        accesses = [read_invitation(folder.invitation(name)) for name in names]
    if case.link:
        slow_url = await stack.enter_async_context(throttled(port, case.link))
        accesses[0] = replace(accesses[0], urls=(slow_url,))
    users = len(dataset.ratings.users)
    shards = [dataset.ratings.take(range(first, users, case.hosts)) for first in range(case.hosts)]
    return [
        Job(name, shard, None, access, SETTINGS, seed=0, rounds=None)
        for name, shard, access in zip(names, shards, accesses, strict=True)
    ]


async def measure(name: str, dataset: Dataset, patience_s: float) -> None:
    async with AsyncExitStack() as stack:
        launch = Launch(dataset, await jobs_for(CASES[name], dataset, stack), NO_FAULTS, None)
        stack.push_async_callback(launch.fleet.end, say_goodbye=False)
        launch.prepare_referee()
        await launch.fleet.start()
        reached = "never"
        with suppress(TimeoutError):
            async with asyncio.timeout(patience_s):
                while ((last := await launch.step()).recall or 0) < TARGET:
                    pass
                reached = f"{last.seconds:.1f} s, {last.round} rounds"
                for _ in range(ROUNDS_AFTER):
                    await launch.step()
        given_up, first = launch.fleet.totals["dropped"], launch.fleet.members[0].report
        assert first
        print_row(
            name,
            reached,
            f"{launch.rounds[-1].recall:.4f}" if launch.rounds else "no round ended",
            f"{given_up:,} ({given_up / (len(dataset.ratings.users) * SETTINGS.k):.1%})",
            *(f"{first.status.counts[f'bytes_{way}'] / 1e6:.1f}" for way in ("sent", "received")),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", help="such as the folder of ml-100k")
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--patience", type=float, default=180, help="seconds for each case")
    given = parser.parse_args()
    dataset = load(given.ratings)
    print_row("Link", f"To {TARGET}", "Recall", "Neighbors given up", "MB sent", "MB received")
    print("|---|--:|--:|--:|--:|--:|")
    for name in given.only:
        run(measure(name, dataset, given.patience))


if __name__ == "__main__":
    main()
