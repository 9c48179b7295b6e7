"""The gateway's latency under 50 clients, and its errors while a new table is applied.

    uv run python -m simulator.benchmarks.gateway RATINGS [--broker URL]

The broker, two nodes, the gateway and the clients all run on this machine. Each client asks for the
films of a user drawn at random from the whole table. A client with no pause asks again at once, so
those rows show the system at its limit. CPU time is that of the gateway, the nodes and the broker.
"""

import argparse
import asyncio
import json
import random
import subprocess
import sys
import time
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

import numpy as np
import psutil

from gossipknn.broker.server import free_port
from gossipknn.core.host.host import SETTLED_SHARE
from gossipknn.core.ratings import Ratings
from gossipknn.data.frame import frame_of
from gossipknn.data.load import load
from simulator.benchmarks.running import GOSSIPKNN, Processes, wait_for

CLIENTS, NODES = 50, 2
CHANGED_SHARE = 0.01
PAUSE_S = 0.25  # On average, for the clients that pause.


def with_some_users_changed(ratings: Ratings) -> Ratings:
    """They have given their ratings out again, in another order and one star higher."""
    values, dice, users = ratings.values.copy(), np.random.default_rng(0), len(ratings.users)
    for row in dice.choice(users, max(round(CHANGED_SHARE * users), 1), replace=False):
        span = slice(*ratings.offsets[row : row + 2])
        values[span] = dice.permutation(values[span]) + 1
    return replace(ratings, values=values)


def wait_to_read(url: str, wanted: str = "") -> str:
    def read() -> str | None:
        if any(child.status() == psutil.STATUS_ZOMBIE for child in psutil.Process().children()):
            raise SystemExit("a server has ended: see its message above")
        time.sleep(0.2)  # Or the asking would slow the servers that are being timed.
        with urlopen(url) as response:
            text: str = response.read().decode()
        return text if wanted in text else None

    return wait_for(read)


class Network:
    """A broker, and a node for each shard of a table."""

    def __init__(self, processes: Processes, table: Path, broker: str | None = None) -> None:
        self._processes, self.servers, port = processes, list[psutil.Process](), free_port()
        self._url, self.monitors = broker or f"mqtt://127.0.0.1:{port}", list[int]()
        if not broker:
            self.servers.append(processes.gossipknn("broker", "--port", port, stderr=None))
        for at in range(NODES):
            self.monitors.append(port := free_port())
            shard = f"{at}/{NODES}"
            self._start("node", table, "--name", f"n{at}", "--shard", shard, "--monitor", port)
        for port in self.monitors:
            wait_to_read(f"http://127.0.0.1:{port}/health")

    def start_gateway(self, *options: object) -> int:
        """Its port, once the peers have settled."""
        self._start("gateway", "--listen", port := free_port(), *options)
        ready = f"http://127.0.0.1:{port}/ready"
        while json.loads(wait_to_read(ready, f'"hosts": {NODES}'))["settled"] < SETTLED_SHARE:
            time.sleep(0.5)
        return port

    def cpu_s(self) -> float:
        return float(sum(sum(server.cpu_times()[:2]) for server in self.servers))

    def _start(self, *words: object) -> None:
        options = "--broker", self._url, "--log-level", "warning"
        self.servers.append(self._processes.gossipknn(*words, *options, stderr=None))


class Load:
    def __init__(self, users: Sequence[str], network: Network) -> None:
        self._paths = [f"/peers/{quote(user, safe='')}/recommendations" for user in users]
        self._cpu_s, self._dice = network.cpu_s, random.Random(0)

    async def row(self, what: str, port: int, pause_s: float, until: Awaitable[object]) -> None:
        answers: list[tuple[float, bool]] = []
        cpu_s, started, ending = self._cpu_s(), time.perf_counter(), asyncio.ensure_future(until)

        async def client() -> None:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            while not ending.done():
                if pause_s:
                    await asyncio.sleep(self._dice.expovariate(1 / pause_s))
                sent = time.perf_counter()
                is_good = await _get(reader, writer, self._dice.choice(self._paths))
                answers.append((time.perf_counter() - sent, is_good))
            writer.close()

        await asyncio.gather(ending, *(client() for _ in range(CLIENTS)))
        seconds, count = time.perf_counter() - started, len(answers)
        median, tail = np.percentile([1000 * latency for latency, _ in answers], [50, 99])
        errors, cpu_ms = sum(not is_good for _, is_good in answers), 1000 * (self._cpu_s() - cpu_s)
        print(
            f"| {what} | {1000 * pause_s:.0f} ms | {count:,} | {count / seconds:,.0f}"
            f" | {median:.0f} ms | {tail:.0f} ms | {errors} | {cpu_ms / count:.2f} ms |",
            flush=True,
        )


async def _get(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, path: str) -> bool:
    """By hand, since a whole HTTP client would take as much of the cores as the gateway."""
    writer.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    head = await reader.readuntil(b"\r\n\r\n")
    body = await reader.readexactly(int(head.split(b"Content-Length: ")[1].split()[0]))
    return head.startswith(b"HTTP/1.1 200") and b'"item"' in body


def apply_and_see(new: Path, table: Path, monitors: list[int]) -> None:
    subprocess.run([*GOSSIPKNN, "apply", new, "--to", table], check=True, stdout=sys.stderr)
    for port in monitors:
        wait_to_read(f"http://127.0.0.1:{port}/metrics", "gossipknn_tables_applied_total 1")
    time.sleep(5)  # For the gossip that follows.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings")
    parser.add_argument("--broker", help="a broker on this machine, in place of the embedded one")
    parser.add_argument("--seconds", type=float, default=5, help="of the shortest rows")
    arguments = parser.parse_args()
    ratings = load(arguments.ratings).ratings
    with Processes() as processes:
        folder = processes.folder()
        table, new = folder / "ratings.csv", folder / "new.csv"
        frame_of(ratings).write_csv(table)
        frame_of(with_some_users_changed(ratings)).write_csv(new)

        network = Network(processes, table, arguments.broker)
        plain, usual = network.start_gateway("--cache", 0), network.start_gateway()

        async def measure() -> None:
            row, seconds = Load(ratings.users, network).row, arguments.seconds

            def applying() -> Awaitable[None]:
                return asyncio.to_thread(apply_and_see, new, table, network.monitors)

            await row("No cache", plain, PAUSE_S, asyncio.sleep(seconds))
            await row("No cache", plain, 0, asyncio.sleep(seconds))
            await row("Empty cache, filling", usual, 0, asyncio.sleep(6 * seconds))
            # By default this lasts until what was cached first has begun to expire.
            await row("After that", usual, 0, asyncio.sleep(9 * seconds))
            await row("While a table is applied", usual, 0, applying())

        print(f"{len(ratings.users):,} users, {CLIENTS} clients.\n")
        print("| Gateway | Pause | Requests | A second | Median | 99th percentile | Errors | CPU |")
        print("|---|--:|--:|--:|--:|--:|--:|--:|")
        asyncio.run(measure())


if __name__ == "__main__":
    main()
