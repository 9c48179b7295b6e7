"""Gossip in memory, in simulated time. The same data and seed give the same run."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.addresses import name_in
from gossipknn.core.host.host import Host
from gossipknn.core.neighborhood import Neighborhood
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.errors import InputError
from gossipknn.graph.graph import Graph
from gossipknn.simulation.measuring import Costs, Referee, Round, Snapshot, snapshot_of
from gossipknn.simulation.network import Network
from gossipknn.simulation.population import Population
from gossipknn.simulation.scenario import Fault, Scenario
from gossipknn.simulation.stopping import is_over

NO_FAULTS = Scenario()
_HOSTS_FOR_HOST_FAULTS = 4


class Run:
    """A simulated network, which `step` takes through one round at a time."""

    def __init__(
        self,
        ratings: Ratings,
        settings: Settings,
        *,
        seed: int = 0,
        hosts: int | None = None,
        scenario: Scenario = NO_FAULTS,
        measure: bool = True,
    ) -> None:
        self.settings, self.scenario, self.seed = settings, scenario, seed
        self.rounds: list[Round] = []
        self.seconds = 0.0
        self.referee = Referee(settings) if measure else None
        count = _host_count(hosts, scenario, len(ratings.users))
        # Apart, so that two protocols with one seed meet the same arrivals and departures.
        for_peers, for_messages = np.random.default_rng(seed).spawn(2)
        with self._timed():
            self.hosts = [Host(f"host-{number}", settings, seed) for number in range(count)]
            self.network = Network(self.hosts, scenario, for_messages)
            self.population = Population(ratings, self.hosts, for_peers)
            self.population.put(self.population.some(~self.population.alive, 1 - scenario.absent))
        self._costs = Costs()

    def step(self) -> Round:
        for event in self.scenario.events:
            if event.strikes(self.network.round + 1):
                self.population.apply(event)
        with self._timed():
            self.network.run_round()
        self.rounds.append(self._observe())
        return self.rounds[-1]

    def snapshot(self) -> Snapshot:
        lists = (host.neighbor_lists() for host in self.hosts)
        rows, users = self.population.rows_by_address, len(self.population.names)
        return snapshot_of(lists, rows, users, self.settings.k)

    @property
    def graph(self) -> Graph:
        return self.snapshot().graph(self.population.ratings, self.settings)

    def neighborhood(self, user: str) -> Neighborhood:
        """What a user's peer holds, with plain names as the users."""
        row = self._rows_by_user.get(user)
        names, host_of = self.population.names, self.population.host_of
        found = None if row is None else host_of(row).neighborhood(names[row])
        if found is None:
            raise InputError(f"there is no live peer named {user!r}")
        users = [name_in(address) for address in found.profiles.users]
        return replace(found, profiles=replace(found.profiles, users=users))

    def asks_answered(self) -> NDArray[np.int64]:
        """By each live peer, so far."""
        return np.concatenate([host.asks_answered() for host in self.hosts])

    @cached_property
    def _rows_by_user(self) -> dict[str, int]:
        return {user: row for row, user in enumerate(self.population.ratings.users)}

    def _observe(self) -> Round:
        ratings, alive = self.population.ratings, self.population.alive
        recall = dead_neighbors = None
        if self.referee:
            snapshot = self.snapshot()
            recall = self.referee.recall(snapshot, ratings, alive)
            dead_neighbors = snapshot.dead_share
        living = int(alive.sum())
        totals = Counter(bytes=self.network.bytes_sent)
        for host in self.hosts:
            totals += host.totals()
        return Round(
            round=self.network.round,
            recall=recall,
            alive=living,
            dead_neighbors=dead_neighbors,
            settled=sum(host.count_settled() for host in self.hosts) / living if living else 1.0,
            seconds=self.seconds,
            **self._costs.after_round(totals, living),
        )

    @contextmanager
    def _timed(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - started


def simulate(
    ratings: Ratings,
    settings: Settings,
    *,
    seed: int = 0,
    rounds: int | None = None,
    hosts: int | None = None,
    scenario: Scenario = NO_FAULTS,
    measure: bool = True,
    on_round: Callable[[Round], object] = lambda _: None,
) -> Run:
    """Run for exactly `rounds`, or as long as the scenario says, or else until settled."""
    scenario = scenario if rounds is None else replace(scenario, rounds=rounds)
    run = Run(ratings, settings, seed=seed, hosts=hosts, scenario=scenario, measure=measure)
    while not is_over(run.rounds, scenario):
        on_round(run.step())
    return run


def _host_count(wanted: int | None, scenario: Scenario, users: int) -> int:
    strikes_hosts = any(e.fault in (Fault.PARTITION, Fault.FREEZE) for e in scenario.events)
    if wanted is not None and wanted < 1 + strikes_hosts:
        raise InputError(f"hosts is {wanted}: this run needs at least {1 + strikes_hosts}")
    return max(min(wanted or (_HOSTS_FOR_HOST_FAULTS if strikes_hosts else 1), users), 1)
