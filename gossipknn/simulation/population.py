"""Who is alive, under which name, on which host, and with which ratings."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.addresses import address_of
from gossipknn.core.host.host import Host
from gossipknn.core.ratings import Ratings, offsets_of
from gossipknn.simulation.scenario import Event, Fault

Rows = NDArray[np.intp]  # Of users in the rating table.


class Population:
    def __init__(self, ratings: Ratings, hosts: list[Host], random: np.random.Generator) -> None:
        self.ratings = ratings
        self.alive = np.zeros(len(ratings.users), np.bool_)
        self.names = list(ratings.users)  # Of the peer that stands for each user.
        self.rows_by_address: dict[str, int] = {}  # Of the living.
        self._hosts, self._random = hosts, random
        self._strangers = 0

    def host_of(self, row: int) -> Host:
        return self._hosts[row % len(self._hosts)]

    def apply(self, event: Event) -> None:
        among = ~self.alive if event.fault is Fault.JOIN else self.alive
        match event.fault:
            case Fault.JOIN:
                self.put(self.some(among, event.share))
            case Fault.CRASH | Fault.LEAVE:
                self.remove(self.some(among, event.share), event.fault is Fault.LEAVE)
            case Fault.RESTART | Fault.CHURN:
                rows = self.some(among, event.share)
                self.remove(rows, say_goodbye=False)
                if event.fault is Fault.CHURN:
                    self._rename(rows)
                self.put(rows)
            case Fault.CHANGE:
                rows = self.some(among, event.share)
                self.ratings = _with_changed_tastes(self.ratings, rows, self._random)
                self.put(rows)

    def some(self, among: NDArray[np.bool_], share: float) -> Rows:
        """A random share, rounded at random so that a small one is right on average."""
        rows = np.flatnonzero(among)
        count = min(int(share * len(rows) + self._random.random()), len(rows))
        return np.sort(self._random.choice(rows, count, replace=False))

    def put(self, rows: Rows) -> None:
        for host, own_rows, names in self._by_host(rows):
            whole = len(own_rows) == len(self.names)
            shard = self.ratings if whole else self.ratings.take(own_rows).without_unrated_items()
            self.put_on(host, own_rows, replace(shard, users=names))

    def put_on(self, host: Host, rows: Rows, profiles: Ratings) -> None:
        """Let these users of one host be there, with these names and profiles."""
        host.put(profiles)
        self.alive[rows] = True
        for row, name in zip(rows.tolist(), profiles.users, strict=True):
            self.names[row], self.rows_by_address[address_of(host.name, name)] = name, row

    def remove(self, rows: Rows, say_goodbye: bool) -> None:
        self.alive[rows] = False
        for host, _, names in self._by_host(rows):
            host.remove(names, say_goodbye=say_goodbye)
            for name in names:
                del self.rows_by_address[address_of(host.name, name)]

    def _rename(self, rows: Rows) -> None:
        for row in rows.tolist():
            self._strangers += 1
            self.names[row] = f"\x1fstranger {self._strangers}"  # Unlike any id in a table.

    def _by_host(self, rows: Rows) -> Iterator[tuple[Host, Rows, list[str]]]:
        places = rows % len(self._hosts)
        for place in np.unique(places).tolist():
            own_rows = rows[places == place]
            yield self._hosts[place], own_rows, [self.names[row] for row in own_rows.tolist()]


def _with_changed_tastes(ratings: Ratings, rows: Rows, random: np.random.Generator) -> Ratings:
    """These users keep a random half of their ratings, and take up half of a random other's."""
    owners = np.repeat(np.arange(len(ratings.users)), ratings.lengths)
    kept = ~np.isin(owners, rows) | (random.random(len(owners)) < 0.5)
    models = ratings.take(random.integers(len(ratings.users), size=len(rows)))
    taken = random.random(len(models.values)) < 0.5
    owners = np.append(owners[kept], np.repeat(rows, models.lengths)[taken])
    columns = np.append(ratings.columns[kept], models.columns[taken])
    values = np.append(ratings.values[kept], models.values[taken])
    _, distinct = np.unique(owners * len(ratings.items) + columns, return_index=True)
    offsets = offsets_of(np.bincount(owners[distinct], minlength=len(ratings.users)))
    return replace(
        ratings,
        offsets=offsets,
        columns=columns[distinct],
        values=values[distinct],
        timestamps=None,
    )
