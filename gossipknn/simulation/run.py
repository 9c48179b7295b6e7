"""Gossip in memory, in simulated time. The same data and seed give the same run."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.compiling import working_clock
from gossipknn.core.addresses import name_in
from gossipknn.core.host.host import SETTLED_SHARE, Host
from gossipknn.core.neighborhood import Neighborhood
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.dataset import Dataset
from gossipknn.data.load import load
from gossipknn.errors import InputError
from gossipknn.graph.graph import Graph
from gossipknn.simulation.measuring import (
    MOST_ROUNDS_TO_SETTLE,
    Costs,
    Referee,
    Round,
    Snapshot,
    is_over,
    snapshot_of,
)
from gossipknn.simulation.network import Network
from gossipknn.simulation.population import Population
from gossipknn.simulation.scenario import Event, Fault, Scenario, read_scenario

if TYPE_CHECKING:
    import polars as pl

AnyScenario: TypeAlias = Scenario | Event | Iterable[Event] | str | os.PathLike[str]

NO_FAULTS = Scenario()
_HOST_FAULTS, _HOSTS_FOR_THOSE = (Fault.PARTITION, Fault.FREEZE, Fault.OUTAGE), 4


def simulate(
    ratings: Any,
    settings: Settings | None = None,
    *,
    columns: str | None = None,
    seed: int = 0,
    rounds: int | None = None,
    hosts: int | None = None,
    scenario: AnyScenario = NO_FAULTS,
    measure: bool = True,
    on_round: Callable[[Round], object] = lambda _: None,
    **changes: object,
) -> "Run":
    """Let a peer for each user gossip in memory, and measure how near they get to the exact graph.

    Args:
        ratings: Whatever `knn_graph` takes: a path, a data set's name, a pandas or polars table of
            `user, item[, rating[, time]]`, a sparse or dense matrix, or what `load` returns.
        settings: The protocol's settings, if not the defaults.
        columns: A table's columns, as in "who,film,stars", and the options that `load` lists.
        seed: Decides every random draw.
        rounds: Run exactly this many. Otherwise the scenario's, or until the peers have settled.
        hosts: Deal the peers out to this many hosts, which exchange real envelopes. Unless given,
            there is one, or four if the scenario has a partition, a freeze or an outage.
        scenario: The faults: a `Scenario`, some `Event`s, or the path of a scenario file.
        measure: False skips the exact graph, and leaves each round's recall None.
        on_round: Called with each `Round` as it ends.
        changes: Settings by name, such as `k=30`.

    Returns:
        The `Run`, which can be taken further. A notebook shows it as plots.
    """
    settings, scenario = settings_from(settings, changes), scenario_from(scenario)
    run = Run(
        dataset_from(ratings, columns),
        settings,
        seed=seed,
        hosts=hosts,
        scenario=scenario if rounds is None else replace(scenario, rounds=rounds),
        measure=measure,
    )
    while not is_over(run.rounds, run.scenario):
        on_round(run.step())
    return run


class Run:
    """A simulated network, which `step` takes through one round at a time.

    It takes the arguments of `simulate`. `rounds` holds a `Round` for each one so far, and
    `population.apply(event)` lets a fault strike between two.
    """

    def __init__(
        self,
        ratings: Any,
        settings: Settings | None = None,
        *,
        seed: int = 0,
        hosts: int | None = None,
        scenario: AnyScenario = NO_FAULTS,
        measure: bool = True,
    ) -> None:
        if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
            raise InputError(f"seed is {seed!r}: it must be a whole number from 0 to {2**32 - 1}")
        self.settings, self.seed = settings_from(settings, {}), int(seed)
        self.dataset = dataset_from(ratings)
        self.rounds: list[Round] = []
        self.seconds = 0.0
        self.referee = Referee(self.settings) if measure else None
        table = self.dataset.ratings
        scenario = _ending_with_its_trace(scenario_from(scenario), table)
        count = _host_count(hosts, scenario, len(table.users))
        new_host = partial(Host, settings=self.settings, seed=self.seed)
        # Apart, so that two protocols with one seed meet the same arrivals and departures.
        for_peers, for_messages = np.random.default_rng(seed).spawn(2)
        with self._timed():
            self.population = Population(table, count, new_host, scenario, for_peers)
        self.hosts = self.population.hosts  # A new one takes the place of one that stops.
        self.network = Network(self.population, for_messages)
        self._costs = Costs()
        # With plain names. The recommender fits itself anew to each object that it is handed.
        self._samples: WeakKeyDictionary[Ratings, Ratings] = WeakKeyDictionary()

    def step(self) -> Round:
        self.population.begin_round()
        with self._timed():
            self.network.run_round()
        self.rounds.append(self._observe())
        return self.rounds[-1]

    def fill_samples(self) -> None:
        """Go on until every host has the sample that it recommends from, if that can be."""
        for _ in range(MOST_ROUNDS_TO_SETTLE):
            if not any(host.is_sampling for host in self.population.running):
                return
            self.step()

    @property
    def scenario(self) -> Scenario:
        """With the events that have been applied since the start."""
        return self.population.scenario

    @property
    def graph(self) -> Graph:
        """The lists that the live peers hold now."""
        return self.snapshot().graph(self.population.ratings, self.settings)

    def frame(self) -> "pl.DataFrame":
        """The rounds so far, one to a row."""
        import polars as pl

        return pl.DataFrame([asdict(each) for each in self.rounds], infer_schema_length=None)

    def struck(self, fault: Fault | str) -> list[str]:
        """The users who are now under a lasting fault, such as "lie" or "offline"."""
        rows = np.flatnonzero(self.population.under(Fault(fault)))
        return [self.population.ratings.users[row] for row in rows.tolist()]

    def recall(self, users: Iterable[str] | None = None) -> float | None:
        """Of all live peers' lists as they are now, or of these users'. None if none is alive."""
        people, referee = self.population, self.referee or Referee(self.settings)
        among = None if users is None else people.named(users)
        return referee.recall(self.snapshot(), people.ratings, people.alive, among)

    def neighborhood(self, user: str) -> Neighborhood:
        """What a user's peer holds, with plain names as the users."""
        row = self.population.row_of(user)
        found = self.population.host_of(row).neighborhood(self.population.names[row])
        if found is None:
            raise InputError(f"there is no live peer named {user!r}")
        if sample := found.sample:
            sample = self._samples.get(sample) or self._samples.setdefault(sample, _plain(sample))
        return replace(found, profiles=_plain(found.profiles), sample=sample)

    def asks_answered(self) -> NDArray[np.int64]:
        """By each live peer, so far."""
        return np.concatenate([host.asks_answered() for host in self.hosts])

    def snapshot(self) -> Snapshot:
        lists = (host.neighbor_lists() for host in self.hosts)
        rows, users = self.population.rows_by_address, len(self.population.names)
        return snapshot_of(lists, rows, users, self.settings.k)

    @property
    def caveats(self) -> list[str]:
        """All that a reader of its figures should know. The terminal and reports show this list."""
        found, users = list(self.dataset.notices), len(self.population.names)
        if self.settings.k >= users:
            found.append(f"k was cut to {users - 1}: nobody has more others to choose from")
        for event in self.scenario.events:
            if event.at > len(self.rounds):
                found.append(f"the run ends after round {len(self.rounds)}, before the {event}")
            elif event in self.population.harmless:
                found.append(f"the {event} befell nobody")
        if self.referee and self.referee.sampled:
            found.append("recall is measured on a sample of the peers")
        if not self.population.alive.any():
            found.append("nobody is alive at the end, so there is no recall")
        elif self.rounds and self.rounds[-1].settled < SETTLED_SHARE:
            found.append("the run ends before the peers have settled")
        return found

    def __repr__(self) -> str:
        recall = self.rounds[-1].recall if self.rounds else None
        size = f"{self.population.alive.sum():,} peers after {len(self.rounds):,} rounds"
        reached = "" if recall is None else f", recall {recall:.3f}"
        return f"<Run of {self.settings.protocol}: {size}{reached}>"

    def _repr_html_(self) -> str | None:
        from gossipknn.simulation.experiment import Experiment
        from gossipknn.simulation.report import notebook_view

        return notebook_view(Experiment(self)) if self.referee and self.rounds else None

    def _observe(self) -> Round:
        ratings, alive = self.population.ratings, self.population.alive
        recall = dead_neighbors = None
        if self.referee:
            snapshot = self.snapshot()
            recall = self.referee.recall(snapshot, ratings, alive)
            dead_neighbors = snapshot.dead_share
        living = int(alive.sum())
        totals = {**self.population.totals(), "bytes": self.network.bytes_sent}
        return Round(
            round=self.population.round,
            recall=recall,
            alive=living,
            dead_neighbors=dead_neighbors,
            settled=sum(host.count_settled() for host in self.hosts) / living if living else 1.0,
            seconds=self.seconds,
            **self._costs.after_round(totals, living),
        )

    @contextmanager
    def _timed(self) -> Iterator[None]:
        started = working_clock()
        yield
        self.seconds += working_clock() - started


def dataset_from(ratings: Any, columns: str | None = None) -> Dataset:
    """Warns of what was noticed in reading, unless the caller has done the reading."""
    dataset = load(ratings, columns, titles=False)
    for notice in () if dataset is ratings else dataset.notices:
        warnings.warn(notice, stacklevel=3)
    return dataset


def settings_from(settings: Settings | None, changes: Mapping[str, Any]) -> Settings:
    """The caller is the user, so unlike `Settings.changed` it may load a measure or a protocol."""
    if not isinstance(settings, Settings | None):
        raise InputError(f"settings is {settings!r}: pass Settings(k=30), or k=30 by name")
    code = {name: changes[name] for name in changes.keys() & {"metric", "protocol"}}
    others = {name: value for name, value in changes.items() if name not in code}
    return replace((settings or Settings()).changed(others), **code)


def scenario_from(given: AnyScenario) -> Scenario:
    if isinstance(given, Scenario):
        return given
    if isinstance(given, str | os.PathLike):
        return read_scenario(Path(given))
    return Scenario(events=[given] if isinstance(given, Event) else [*given])


def _plain(profiles: Ratings) -> Ratings:
    return replace(profiles, users=[name_in(address) for address in profiles.users])


def _ending_with_its_trace(scenario: Scenario, ratings: Ratings) -> Scenario:
    """A trace that leaves nobody online would otherwise be measured on an empty network."""
    peers, lasts = ({stay[at] for stay in scenario.availability} for at in (0, 2))
    if scenario.rounds or None in lasts or len(peers) < max(len(ratings.users), 1):
        return scenario
    return replace(scenario, rounds=max(stay.last or 1 for stay in scenario.availability))


def _host_count(wanted: int | None, scenario: Scenario, users: int) -> int:
    if wanted is None:
        strikes_hosts = any(e.fault in _HOST_FAULTS and not e.peers for e in scenario.events)
        wanted = _HOSTS_FOR_THOSE if strikes_hosts else 1
    if not isinstance(wanted, int | np.integer) or wanted < 1:
        raise InputError(f"hosts is {wanted!r}: it must be a whole number from 1")
    return max(min(wanted, users), 1)
