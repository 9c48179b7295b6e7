"""What it costs one of six hosts to restart: from nothing, and with the lists that it kept.

The hosts run in this process, so that rounds and bytes are exact. Traffic is all that the restarted
host sends and is sent, the filling of samples included.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from enum import StrEnum
from pathlib import Path

import numpy as np

from gossipknn.core.addresses import name_in
from gossipknn.core.host.host import SETTLED_SHARE, Host
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.load import load
from gossipknn.graph.recall import Truth
from gossipknn.node.sharding import shard_of
from simulator.benchmarks.running import print_row

HOSTS, TARGET = 6, 0.99
ROUNDS_BEFORE, ROUNDS_AWAY, MOST_ROUNDS = 40, 10, 40


class Start(StrEnum):
    COLD = "with no lists"
    AFTER_GOODBYE = "with lists, after a goodbye"
    AWAITED = "with lists, waited for"


class Hosts:
    """A network, of which the last host is stopped and started."""

    def __init__(self, ratings: Ratings, settings: Settings, count: int = HOSTS) -> None:
        self.traffic: Counter[str] = Counter()  # Bytes, by host.
        self.running = [Host(f"host-{number}", settings) for number in range(count)]
        for number, host in enumerate(self.running):
            host.put(shard_of(ratings, number, count))
        self.running[0].keep_all_shards()
        self._truth = Truth(ratings, settings.k, settings.metric)
        self._row_of = {user: row for row, user in enumerate(ratings.users)}
        self._awaited: set[str] = set()

    def play(self, rounds: int = 1) -> None:
        for _ in range(rounds):
            for host in self.running:
                host.wait_for(self._awaited)
                host.tick()
            self._deliver(self.running)

    def stop(self, start: Start) -> None:
        host, self._start = self.running.pop(), start
        self._name, self._own, self._lists = host.name, host.own_ratings(), host.kept_lists()
        if start is Start.AWAITED:
            self._awaited = {host.name}
            host.step_out()
        else:
            host.remove(host.peers(), say_goodbye=True)
        self._deliver([host])

    def start(self) -> Host:
        self.running.append(host := Host(self._name, self.running[0].settings))
        self._awaited = set()
        host.put(self._own)
        if self._start is not Start.COLD:
            host.come_home(self._lists, is_awaited=self._start is Start.AWAITED)
        return host

    def recall(self, *hosts: Host) -> float:
        """Of these hosts' peers. With none, of all: a peer that is away has found nothing."""
        lists = np.full((len(self._row_of), self.running[0].settings.k), -1, np.int32)
        is_counted = np.full(len(lists), not hosts)
        for host in hosts or self.running:
            found = host.neighbor_lists()
            rows = np.array([*(self._row_of.get(name_in(one), -1) for one in found.addresses), -1])
            lists[rows[found.peers]], is_counted[rows[found.peers]] = rows[found.neighbors], True
        counted = is_counted[self._truth.rows]
        return float(self._truth.hits(lists)[counted].sum() / self._truth.wanted[counted].sum())

    def _deliver(self, senders: list[Host]) -> None:
        envelopes = [envelope for host in senders for envelope in host.drain()]
        while envelopes or any(host.has_local_mail for host in self.running):
            for envelope in envelopes:
                self.traffic[envelope.sender] += envelope.size()
            for host in self.running:
                channels = host.channels
                host.receive(inbox := [one for one in envelopes if one.recipient in channels])
                self.traffic[host.name] += sum(envelope.size() for envelope in inbox)
            envelopes = [envelope for host in self.running for envelope in host.drain()]


def figures_of(hosts: Hosts, start: Start) -> Iterator[str]:
    hosts.play(ROUNDS_BEFORE)
    hosts.stop(start)
    hosts.play(ROUNDS_AWAY)
    yield f"{hosts.recall():.3f}"
    host = hosts.start()
    hosts.traffic.clear()
    goals: list[Callable[[], bool]] = [
        lambda: hosts.recall(host) >= TARGET,
        lambda: hosts.recall() >= TARGET,
        lambda: host.count_settled() >= SETTLED_SHARE * len(host.rows()) and not host.is_sampling,
    ]
    costs = ["never"] * len(goals)
    while "never" in costs and host.round < MOST_ROUNDS:
        hosts.play()
        for at, is_met in enumerate(goals):
            if costs[at] == "never" and is_met():
                costs[at] = f"{host.round} rounds, {hosts.traffic[host.name] / 1e6:.2f} MB"
    yield from costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", nargs="+")
    goals = f"Its peers at {TARGET}", f"All peers at {TARGET}", "Settled, with its sample"
    print_row("Data", "It starts", "Recall while it is away", *goals)
    print("|---|---|--:|--:|--:|--:|")
    for source in parser.parse_args().ratings:
        ratings = load(source).ratings
        for start in Start:
            print_row(Path(source).name, start, *figures_of(Hosts(ratings, Settings()), start))


if __name__ == "__main__":
    main()
