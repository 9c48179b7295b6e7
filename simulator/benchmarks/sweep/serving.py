"""A running network: one node with the whole table, a gateway, and a person's node and page."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from statistics import median
from urllib.parse import quote
from urllib.request import urlopen

from gossipknn.broker.server import free_port
from gossipknn.data.load import load
from gossipknn.transport.access import LOOPBACK
from gossipknn.transport.client import Client
from gossipknn.transport.loop import run
from simulator.benchmarks.appending import NothingToRate, delay_of_a_rating
from simulator.benchmarks.browsing import Page
from simulator.benchmarks.running import PeakMemory, Processes, cost_text, wait_for
from simulator.benchmarks.sweep.commands import cost_of
from simulator.benchmarks.sweep.inputs import Files

ROUNDS = 6  # After which peers hold all the profiles that they have room for.
QUESTIONS, VISITS = 30, 5


def costs(files: Files) -> Iterator[tuple[str, str]]:
    users, folder = load(files.table).ratings.users, files.table.parent
    with Processes() as processes:
        url = f"mqtt://{LOOPBACK}:{processes.mosquitto()[1]}"
        reach, started = ("--broker", url), time.perf_counter()
        node = processes.gossipknn("node", files.table, "--name", "all", "--k", files.k, *reach)
        with PeakMemory(node) as peak:
            run(_await_rounds(url))
            yield f"`node`, to round {ROUNDS}", cost_text(time.perf_counter() - started, peak)
        yield from run(_over_mqtt(url, list(users), files.film)).items()
        yield "`status`", cost_of("status", *reach)
        yield "`export`", cost_of("export", "--out", folder / "graph.csv", *reach)

        processes.gossipknn("gateway", "--listen", port := free_port(), "--cache", 0, *reach)
        wait_for(partial(_fetch, port, "/ready"))
        paths = (f"/peers/{quote(random.choice(users))}/recommendations" for _ in range(QUESTIONS))
        yield "Gateway: films", _median_of([partial(_fetch, port, path) for path in paths])
        for name, path in {
            "a visitor": f"/visitor/recommendations?liked={files.film}",
            "similar": f"/films/{files.film}/similar",
        }.items():
            yield f"Gateway: {name}", _median_of([partial(_fetch, port, path)] * QUESTIONS)
        try:
            delays = [delay_of_a_rating(files.table, port, one) for one in random.sample(users, 3)]
            cost = cost_text(median(delays))
        except NothingToRate:
            cost = "nothing to rate"
        yield "Gateway: after a new row", cost

        own = "--name", "me", "--catalog", folder, "--data", folder, "--port", (port := free_port())
        started, member = (
            time.perf_counter(),
            processes.gossipknn("node", files.export, *own, "--yes", *reach),
        )
        with PeakMemory(member) as peak:
            page = wait_for(partial(Page, f"{LOOPBACK}:{port}"))
            yield "Page: start", cost_text(time.perf_counter() - started, peak)
        wait_for(partial(page.has_neighbors, files.k))
        visits: dict[str, Callable[[], object]] = {
            "films": partial(page.get, "/"),
            "search": partial(page.get, "/films?q=the+star"),
            "neighbors": partial(page.get, "/neighbors"),
            "rating": lambda: page.rate("A New Film (2000)", random.randint(1, 5)),
        }
        for name, visit in visits.items():
            yield f"Page: {name}", _median_of([visit] * VISITS)


async def _await_rounds(url: str) -> None:
    async with Client(url) as client:
        while not ((host := await client.any_host(0.2)) and host.round > ROUNDS):  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def _over_mqtt(url: str, users: list[str], film: str) -> dict[str, str]:
    async def timed(ask: Callable[[str], Awaitable[object]]) -> float:
        await client.neighbors(user := random.choice(users))  # Finds its host.
        started, _ = time.perf_counter(), await ask(user)
        return time.perf_counter() - started

    async with Client(url, rival_wait_s=0) as client:
        asks: dict[str, Callable[[str], Awaitable[object]]] = {
            "recommend": client.recommend,
            "predict": partial(client.predict, film=film),
            "neighbors": client.neighbors,
        }
        return {
            f"MQTT: `{name}`": cost_text(median([await timed(ask) for _ in range(QUESTIONS)]))
            for name, ask in asks.items()
        }


def _fetch(port: int, path: str) -> bytes:
    with urlopen(f"http://{LOOPBACK}:{port}{path}") as response:
        return bytes(response.read())


def _median_of(calls: list[Callable[[], object]]) -> str:
    def timed(call: Callable[[], object]) -> float:
        started, _ = time.perf_counter(), call()
        return time.perf_counter() - started

    return cost_text(median(map(timed, calls)))
