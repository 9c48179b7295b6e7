"""A film club: how soon newcomers get films, how soon a rating spreads, and what kills lose."""

import argparse
import asyncio
import multiprocessing
import random
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException
from itertools import count
from pathlib import Path
from typing import Any

from gossipknn.cli.app import app
from gossipknn.core.settings import Settings
from gossipknn.personal.collection import STARS, Collection
from gossipknn.personal.state import opened_state, state_path
from gossipknn.transport.client import Client
from gossipknn.transport.loop import run
from gossipknn.transport.questions import HostStatus, Status
from simulator.benchmarks.browsing import Page
from simulator.benchmarks.running import PATIENCE_S, Processes, wait_for

CASES = Path(__file__).parents[2] / "tests" / "cases"
EXPORTS = {
    "ann": CASES / "letterboxd-ratings.csv",
    "bob": CASES / "imdb-ratings-2024.csv",
    "cat": CASES / "movielens-personal.csv",
}
PAGE_URL, BROKER_URL = r"Your page: http://(\S+)/", r"(mqtt://[\d.:]+)"


def printed(log: Path, pattern: str) -> str | None:
    found = re.search(pattern, log.read_text("utf-8"))
    return found and found[1]


def start(processes: Processes, *arguments: object) -> Path:
    """Returns the file that it prints to."""
    log = processes.folder() / "log"
    with log.open("w") as file:
        processes.gossipknn(*arguments, stdout=file, stderr=file)
    return log


def node_arguments(name: str, export: Path, url: str, folder: Path) -> list[str]:
    options = ["--name", name, "--broker", url, "--data", str(folder), "--port", "0", "--yes"]
    return ["node", str(export), *options]


def time_newcomers(ratings: str) -> None:
    with Processes() as processes:
        folder, log = processes.folder(), start(processes, "launch", ratings, "--serve")
        url = wait_for(lambda: printed(log, "Serving.*" + BROKER_URL))
        began, logs, pages = time.monotonic(), {}, {}
        for name, export in EXPORTS.items():
            arguments = [*node_arguments(name, export, url, folder), "--catalog", ratings]
            logs[name] = start(processes, *arguments)
        for name, export in EXPORTS.items():
            pages[name] = page = Page(wait_for(partial(printed, logs[name], PAGE_URL)))
            wait_for(partial(page.has_neighbors, Settings().k))
            wait_for(page.films)
            seconds = time.monotonic() - began
            print(f"| From the start to films from k neighbors, {export.name} | {seconds:.1f} s |")
        time.sleep(10)  # Until they have settled, when rounds are at their slowest.
        run(time_a_rating(pages["ann"], url))


async def time_a_rating(page: Page, url: str) -> None:
    """A neighbor has the new profile when it finds another similarity with its owner."""
    async with Client(url) as client:

        async def likeness(address: str) -> float | None:
            theirs = await client.neighbors(address)
            return next((one.similarity for one in theirs if one.host == "ann"), None)

        async def round_now() -> int:
            status = await client.caller.call("ann", Status(), HostStatus, PATIENCE_S)
            return status.round if status else sys.maxsize

        addresses = [f"{one.host}/{one.name}" for one in await client.neighbors("ann")]
        before = {address: await likeness(address) for address in addresses}
        stale = holders = [address for address in addresses if before[address] is not None]
        item, title = page.films()[0]
        first_round, began = await round_now(), time.monotonic()
        page.rate(title, 5, item)
        change = "gone" if (item, title) not in page.films() else "STILL THERE"
        print(f"| A film rated on the page, {time.monotonic() - began:.2f} s later | {change} |")
        async with asyncio.timeout(PATIENCE_S):
            while stale:
                now = await asyncio.gather(*map(likeness, stale))
                stale = [one for one, new in zip(stale, now, strict=True) if new == before[one]]
        seconds, rounds = time.monotonic() - began, await round_now() - first_round
        print(
            f"| Until all {len(holders)} who have the rater as a neighbor hold the rating "
            f"| at most {rounds} rounds, {seconds:.1f} s |"
        )


@dataclass
class Kills:
    while_starting: int = 0
    mid_write: int = 0  # Those that left a journal to roll back.
    confirmed: int = 0
    lost: int = 0
    failed_starts: int = 0


def kill_repeatedly(times: int, url: str, folder: Path, seed: int) -> Kills:
    """Kill a node by turns while it starts, and while it is being sent ratings without a pause."""
    dice, kills, confirmed = random.Random(seed), Kills(), dict[str, float]()
    log, path, start_s = folder / "victim.log", state_path("victim", folder), 0.1
    arguments, context = node_arguments("victim", EXPORTS["ann"], url, folder), _quick_context()
    ratings = ((f"Film {number} (2000)", dice.choice(STARS)) for number in count())
    for turn in range(times):
        log.write_text("")
        node = context.Process(target=_run_command, args=(arguments, log))
        node.start()
        if turn % 4 == 0:
            time.sleep(dice.uniform(0, start_s))
            kills.while_starting += not printed(log, PAGE_URL)
        else:
            began = time.monotonic()
            wait_for(lambda: printed(log, PAGE_URL) or not node.is_alive())  # noqa: B023
            start_s = time.monotonic() - began
            if host := printed(log, PAGE_URL):
                killing = threading.Timer(dice.uniform(0, 0.2), node.kill)
                confirmed |= _rate_until_killed(Page(host), ratings, killing)
        node.kill()
        node.join()
        kills.failed_starts += node.exitcode >= 0
        kills.mid_write += path.with_name(path.name + "-journal").exists()
    with opened_state(path) as state:
        films, profile = Collection(state).films, Collection(state).profile
    kept = {films[item].title: stars for item, stars in profile.items()}
    kills.confirmed, kills.lost = len(confirmed), len(confirmed.items() - kept.items())
    return kills


def _rate_until_killed(
    page: Page, ratings: Iterator[tuple[str, float]], killing: threading.Timer
) -> dict[str, float]:
    confirmed: dict[str, float] = {}
    with suppress(OSError, HTTPException):
        for title, stars in ratings:
            page.rate(title, stars)
            if not confirmed:
                killing.start()
            confirmed[title] = stars
    return confirmed


def _quick_context() -> Any:
    """Where it can, each node is a copy of a process that has loaded the kernels already."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    modules = ("node.launching.preload", "cli.app", "personal.page.server")
    multiprocessing.set_forkserver_preload([f"gossipknn.{module}" for module in modules])
    return multiprocessing.get_context("forkserver")


def _run_command(arguments: list[str], log: Path) -> None:
    sys.stdout = sys.stderr = log.open("a", buffering=1, encoding="utf-8")
    app(arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", nargs="?", help="ml-latest-small; without it, only the kills")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("| Measure | Result |\n|---|---|")
    if arguments.ratings:
        time_newcomers(arguments.ratings)
    if arguments.kills:
        with Processes() as processes:
            log = start(processes, "broker", "--port", 0)
            url = wait_for(lambda: printed(log, BROKER_URL))
            kills = kill_repeatedly(arguments.kills, url, processes.folder(), arguments.seed)
            print(
                f"| Kills | {arguments.kills}, {kills.while_starting} of them while starting and"
                f" {kills.mid_write} in the middle of a write |\n"
                f"| Confirmed ratings lost | {kills.lost} of {kills.confirmed:,} |\n"
                f"| Starts that failed | {kills.failed_starts} |"
            )


if __name__ == "__main__":
    main()
