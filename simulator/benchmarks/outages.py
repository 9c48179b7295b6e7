"""Four nodes on Mosquitto meet one fault after another, while one of them is asked for films."""

import argparse
import asyncio
import random
import time
from dataclasses import replace

import aiomqtt
import numpy as np

from deploy.rehearsal.referee import Referee
from gossipknn.compute.arrays import NONE
from gossipknn.core import limits
from gossipknn.core.addresses import topic_of
from gossipknn.core.host.host import Host
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.core.wire.messages import Mail
from gossipknn.data.load import load
from gossipknn.data.titles import item_naming
from gossipknn.errors import InputError, NetworkError
from gossipknn.node.sharding import shard_of
from gossipknn.node.warming import warm_up
from gossipknn.transport.access import LOOPBACK, Access
from gossipknn.transport.client import Client
from gossipknn.transport.loop import run
from simulator.benchmarks.running import Processes, print_row

HOSTS, QUERIES_PER_S = 4, 10
TARGET, PATIENCE_S = 0.95, 180
STOPPED_S, BROKER_DOWN_S, FLOOD_S = 60, 10, 30
AFTER_RESTART_S = 12  # Every host is back by then, and has given up any neighbor that it will.
STRANGERS = 20_000  # Different envelopes in the flood, each from a new name with a new item.


class Asker:
    """Asks at a steady rate. Were it to wait for each answer, a long outage would count as one."""

    def __init__(self, client: Client, peers: list[str]) -> None:
        self._client, self._peers = client, peers
        self._queries: list[asyncio.Task[bool]] = []

    async def keep_asking(self) -> None:
        while True:
            self._queries.append(asyncio.create_task(self._is_answered()))
            await asyncio.sleep(1 / QUERIES_PER_S)

    async def tally(self) -> str:
        """Of all queries since the last tally."""
        queries, self._queries = self._queries, []
        return f"{sum(await asyncio.gather(*queries))} of {len(queries)}"

    async def _is_answered(self) -> bool:
        try:
            await self._client.recommend(random.choice(self._peers))
        except (InputError, NetworkError):
            return False
        return True


def strangers_asks(settings: Settings, target: str) -> list[bytes]:
    host = Host("flooder", settings)
    names = [f"stranger {number}" for number in range(STRANGERS)]
    host.put(Ratings.from_profiles({name: {name: 5} for name in names}))
    payloads: list[bytes] = []

    def redirect(mail: Mail) -> Mail:
        """Takes the first ask of each stranger, which was meant for another of them."""
        asks = mail.take(np.flatnonzero(mail.messages["profile"] != NONE))
        asks.messages["recipient"] = host.directory.ids([target])
        for first in np.unique(asks.messages["sender"], return_index=True)[1][:, None]:
            payloads.append(host.post.seal(asks.take(first))[0].payload)
        return mail

    host.keep_all_shards()
    host.tick()
    for _ in "visits to a meeting point", "its introductions", "asks":
        host.receive(host.drain(redirect))
    return payloads


async def flood(port: int, payloads: list[bytes]) -> float:
    """At ten times the rate limit. Returns the packets a second that it managed."""
    started, sent = time.monotonic(), 0
    async with aiomqtt.Client(LOOPBACK, port) as client:
        while (elapsed := time.monotonic() - started) < FLOOD_S:
            if sent > 10 * limits.MAX_PACKETS_PER_S * elapsed:
                await asyncio.sleep(0.005)
            payload = payloads[sent % len(payloads)]
            await client.publish(topic_of("main", "host-0", "flooder"), payload)
            sent += 1
    return sent / FLOOD_S


async def measure(source: str, processes: Processes) -> None:
    dataset, (broker, port) = load(source), processes.mosquitto()
    ratings, access = dataset.ratings, Access((f"mqtt://{LOOPBACK}:{port}",))
    settings = replace(Settings(k=30), naming=item_naming(dataset.catalog))
    warm_up()
    reach = "--k", 30, "--broker", access.urls[0]
    nodes = [
        processes.gossipknn(
            "node", source, "--name", f"host-{n}", "--shard", f"{n}/{HOSTS}", *reach
        )
        for n in range(HOSTS)
    ]
    asked = [f"host-0/{user}" for user in shard_of(ratings, 0, HOSTS).users]
    survivors = np.flatnonzero(~np.isin(ratings.users, shard_of(ratings, 3, HOSTS).users))
    referee, payloads = Referee(access, ratings, settings), strangers_asks(settings, asked[0])
    await referee.await_recall(0.99, PATIENCE_S)

    async def report(fault: str) -> None:
        started = time.monotonic()
        recall = await referee.await_recall(TARGET, PATIENCE_S)
        seconds = time.monotonic() - started
        print_row(fault, f"{seconds:.0f} s", f"{recall:.3f}", await asker.tally())

    async with Client(access) as client:
        asker = Asker(client, asked)
        asking = asyncio.create_task(asker.keep_asking())
        print(f"| Fault | Then, to {TARGET} | Recall | Queries answered |\n|---|--:|--:|--:|")
        nodes[1].suspend()
        await asyncio.sleep(STOPPED_S)
        nodes[1].resume()
        await report(f"`kill -STOP` of one host for {STOPPED_S} s")

        broker.kill()
        await asyncio.sleep(BROKER_DOWN_S)
        processes.mosquitto(port)
        await asyncio.sleep(AFTER_RESTART_S)
        await report(f"The broker down for {BROKER_DOWN_S} s, and up for {AFTER_RESTART_S} s")

        flooding, megabytes = asyncio.create_task(flood(port, payloads)), []
        while not flooding.done():
            megabytes.append(nodes[0].memory_info().rss / 1e6)
            await asyncio.sleep(1)
        peaks = ", ".join(f"{third.max():.0f}" for third in np.array_split(megabytes, 3))
        rate = flooding.result()
        await report(f"{rate:,.0f} envelopes a second for {FLOOD_S} s (by thirds, {peaks} MB)")

        referee = Referee(access, ratings.take(survivors), settings)
        nodes[3].kill()
        await report("`kill -9` of one host")
        asking.cancel()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="ratings")
    with Processes() as started_processes:
        run(measure(parser.parse_args().source, started_processes))
