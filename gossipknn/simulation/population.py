"""Who is there, under which name, on which host, with which ratings, and under which faults."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.addresses import SHARDS, address_of
from gossipknn.core.host.host import Host
from gossipknn.core.ratings import Ratings
from gossipknn.errors import InputError
from gossipknn.simulation.scenario import LASTING, MAX_ROUNDS, Event, Fault, Scenario
from gossipknn.simulation.tastes import with_changed_tastes, with_decoys, with_profiles_from

Rows = NDArray[np.intp]  # Of users in the rating table.
Mask = NDArray[np.bool_]  # (users,)


class Population:
    """The users are dealt out to the hosts in turn. A host runs while a peer of its is awake."""

    def __init__(
        self,
        ratings: Ratings,
        hosts: int,
        new_host: Callable[[str], Host],
        scenario: Scenario,
        random: np.random.Generator,
    ) -> None:
        self.ratings = self.shown = ratings  # What the users think, and what their peers send.
        self.scenario = scenario
        self.round = 0
        self.hosts = [new_host(f"host-{number}") for number in range(hosts)]
        self.stopped: list[Host] = []  # Until the network has taken their goodbyes.
        self.names = list(ratings.users)  # Of the peer that stands for each user.
        self.rows_by_address: dict[str, int] = {}  # Of the living.
        self.harmless = set(scenario.events)  # Those that have befallen nobody yet.
        self._new_host, self._random = new_host, random
        self._places = np.arange(len(self.names)) % hosts
        self._present, self._paused, self._offline = np.zeros((3, len(self.names)), np.bool_)
        self._noise = np.zeros(len(self.names))
        self._spells: list[tuple[Event, Rows]] = []  # Lasting faults, and whom they have befallen.
        self._struck_ahead: set[int] = set()  # Events that `apply` has spared the coming round.
        self._totals_of_the_stopped: Counter[str] = Counter()
        self._strangers = 0
        self._stays = np.array(
            [
                (self.row_of(peer), first, MAX_ROUNDS if last is None else last)
                for peer, first, last in scenario.availability
            ],
            np.intp,
        ).reshape(-1, 3)
        for event in scenario.events:
            self.named(event.peers)
        self.put(self.some(~self._present, 1 - scenario.absent))

    # Who is where

    @property
    def alive(self) -> Mask:
        return self._present & ~self._offline

    @property
    def running(self) -> list[Host]:
        places = np.flatnonzero(np.bincount(self._places[self._present & ~self._paused]))
        return [self.hosts[place] for place in places.tolist()]

    def under(self, fault: Fault) -> Mask:
        """The users whom a lasting fault has befallen, such as the liars."""
        struck = np.zeros(len(self.names), np.bool_)
        for event, rows in self._spells:
            struck[rows] |= event.fault is fault
        return struck

    def hosts_with_only(self, users: Mask) -> set[str]:
        others = np.bincount(self._places[~users], minlength=len(self.hosts))
        return {self.hosts[place].name for place in np.flatnonzero(others == 0).tolist()}

    def host_of(self, row: int) -> Host:
        return self.hosts[row % len(self.hosts)]

    def addresses(self, rows: Rows) -> list[str]:
        return [address_of(self.host_of(row).name, self.names[row]) for row in rows.tolist()]

    def row_of(self, user: str) -> int:
        if user not in self._rows_by_user:
            raise InputError(f"there is no peer named {user!r} in these ratings")
        return self._rows_by_user[user]

    def named(self, users: Iterable[str]) -> Mask:
        named = np.zeros(len(self.names), np.bool_)
        named[[self.row_of(user) for user in users]] = True
        return named

    def totals(self) -> Counter[str]:
        """Of the work of all hosts that there have been."""
        totals = self._totals_of_the_stopped.copy()
        for host in self.hosts:
            totals.update(host.totals())
        return totals

    # Faults

    def apply(self, event: Event) -> None:
        """Add any event to the scenario. Unless its round is still to come, it begins now."""
        self.named(event.peers)
        event = replace(event, at=max(event.at, self.round + 1))
        self.scenario = replace(self.scenario, events=(*self.scenario.events, event))
        self.harmless.add(event)
        if event.at == self.round + 1:
            self._struck_ahead.add(len(self.scenario.events) - 1)
            self._strike(event, event.at)
            self._follow_spells(event.at)

    def begin_round(self) -> None:
        self.round += 1
        for number, event in enumerate(self.scenario.events):
            if event.strikes(self.round) and number not in self._struck_ahead:
                self._strike(event, self.round)
        self._struck_ahead.clear()
        if self._spells or len(self._stays):
            self._follow_spells(self.round)

    def _strike(self, event: Event, round: int) -> None:
        match event.fault:
            case Fault.JOIN:
                self.put(rows := self._chosen(event, ~self._present))
            case Fault.CRASH | Fault.LEAVE:
                self.remove(rows := self._chosen(event, self._present), event.fault is Fault.LEAVE)
            case Fault.RESTART | Fault.CHURN:
                self.remove(rows := self._chosen(event, self._present), say_goodbye=False)
                if event.fault is Fault.CHURN:
                    self._rename(rows)
                self.put(rows)
            case Fault.CHANGE:
                rows = self._chosen(event, self._present)
                self.ratings = with_changed_tastes(self.ratings, rows, self._random)
                self._show(rows)
            case fault if fault in LASTING and round == event.at:
                rows = self._chosen(event, np.ones_like(self._present))
                self._spells.append((event, rows))
            case _:  # The network sees to the broker and the messages.
                rows = np.flatnonzero(event.share and event.fault not in LASTING)
        if len(rows):
            self.harmless.discard(event)

    def _chosen(self, event: Event, among: Mask) -> Rows:
        if event.peers:
            return self.some(among & self.named(event.peers), event.share)
        hosts, is_split = len(self.hosts), event.fault is Fault.PARTITION
        if event.fault in (Fault.PARTITION, Fault.FREEZE) and hosts > 1 and event.share:
            count = np.clip(round(event.share * hosts), 1, hosts - is_split)
            return np.flatnonzero(self._random.permutation(hosts)[self._places] < count)
        if event.fault in (Fault.CRASH, Fault.LEAVE, Fault.RESTART, Fault.OFFLINE):
            # It is machines that fail, so these take whole hosts as far as the share goes.
            rows = self._random.permutation(np.flatnonzero(among))
            ranks = self._random.permutation(hosts)[self._places[rows]]
            count = self._portion(event.share, len(rows))
            return np.sort(rows[np.argsort(ranks, kind="stable")[:count]])
        return self.some(among, event.share)

    def some(self, among: Mask, share: float) -> Rows:
        rows = np.flatnonzero(among)
        return np.sort(self._random.choice(rows, self._portion(share, len(rows)), replace=False))

    def _portion(self, share: float, count: int) -> int:
        """Rounded at random, so that a small share is right on average."""
        return min(int(share * count + self._random.random()), count)

    def _follow_spells(self, round: int) -> None:
        """Put every peer in the state that the lasting faults and the trace give for a round."""
        self._spells = [(event, rows) for event, rows in self._spells if event.strikes(round)]
        noise = np.zeros_like(self._noise)
        for event, rows in self._spells:
            noise[rows] = np.maximum(noise[rows], event.amount or 0)
        changed, self._noise = np.flatnonzero(noise != self._noise), noise
        if len(changed):
            self._show(changed)

        traced, firsts, lasts = self._stays.T
        away = np.zeros_like(self._offline)
        away[traced] = True
        away[traced[(firsts <= round) & (round <= lasts)]] = False
        was_alive, self._offline = self.alive, away | self.under(Fault.OFFLINE)
        self._lose_meeting_points(np.flatnonzero(was_alive & ~self.alive), was_alive)
        self._list(np.flatnonzero(was_alive != self.alive))

        paused = self._present & (self._offline | self.under(Fault.FREEZE))
        for host, _, names in self._by_host(np.flatnonzero(paused & ~self._paused)):
            host.pause(names)
        for host, _, names in self._by_host(np.flatnonzero(self._paused & ~paused)):
            host.resume(names)
        self._paused = paused

    # Coming and going

    def put(self, rows: Rows) -> None:
        for host, own_rows, names in self._by_host(rows):
            true, shown = _part(self.ratings, own_rows, names), None
            if self._noise[own_rows].any():
                shown = _part(self.shown, own_rows, names)
            self.put_on(host, own_rows, true, shown)

    def put_on(
        self, host: Host, rows: Rows, profiles: Ratings, shown: Ratings | None = None
    ) -> None:
        """Let these users of one host be there, with these names and profiles."""
        host.put(profiles, shown=shown)
        self._present[rows] = True
        for row, name in zip(rows.tolist(), profiles.users, strict=True):
            self.names[row] = name
        self._list(rows)

    def remove(self, rows: Rows, say_goodbye: bool) -> None:
        """A host that loses its last peer stops, and all that it knew is lost."""
        self._lose_meeting_points(rows, self._present)
        self._present[rows] = self._paused[rows] = False
        self._list(rows)
        emptied = self.hosts_with_only(~self._present)
        for host, own_rows, names in self._by_host(rows):
            host.remove(names, say_goodbye=say_goodbye)
            if host.name in emptied:
                self._totals_of_the_stopped.update(host.totals())
                self.stopped.append(host)
                self.hosts[self._places[own_rows[0]]] = self._new_host(host.name)

    def _lose_meeting_points(self, going: Rows, there: Mask) -> None:
        """As if each were kept by one of its host's peers, alone on a machine of its own."""
        counts = np.bincount(self._places[there])
        for host, rows, _ in self._by_host(going):
            if (share := len(rows) / counts[self._places[rows[0]]]) < 1:
                host.abandon(np.flatnonzero(self._random.random(SHARDS) < share).tolist())

    def _show(self, rows: Rows) -> None:
        """Give these peers their profiles anew, with new decoys if they show any."""
        if self._noise.any():
            noised = with_decoys(self.ratings, self._noise, self._random)
            self.shown = with_profiles_from(self.shown, rows, noised)
        else:
            self.shown = self.ratings
        self.put(rows[self._present[rows]])

    def _list(self, rows: Rows) -> None:
        is_alive = (self._present[rows] & ~self._offline[rows]).tolist()
        for row, address, alive in zip(rows.tolist(), self.addresses(rows), is_alive, strict=True):
            if alive:
                self.rows_by_address[address] = row
            else:
                self.rows_by_address.pop(address, None)

    def _rename(self, rows: Rows) -> None:
        for row in rows.tolist():
            self._strangers += 1
            self.names[row] = f"\x1fstranger {self._strangers}"  # Unlike any id in a table.

    def _by_host(self, rows: Rows) -> Iterator[tuple[Host, Rows, list[str]]]:
        rows = rows[np.argsort(self._places[rows], kind="stable")]
        places, starts = np.unique(self._places[rows], return_index=True)
        for place, own_rows in zip(places.tolist(), np.split(rows, starts[1:]), strict=False):
            yield self.hosts[place], own_rows, [self.names[row] for row in own_rows.tolist()]

    @cached_property
    def _rows_by_user(self) -> dict[str, int]:
        return {user: row for row, user in enumerate(self.ratings.users)}


def _part(ratings: Ratings, rows: Rows, names: list[str]) -> Ratings:
    whole = len(rows) == len(ratings.users)
    return replace(ratings if whole else ratings.take(rows).without_unrated_items(), users=names)
