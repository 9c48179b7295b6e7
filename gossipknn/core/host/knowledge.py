"""What a host's peers know, as copies with names in place of ids."""

import threading
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, Records
from gossipknn.core.addresses import address_of, name_in
from gossipknn.core.host.homecoming import KeptLists
from gossipknn.core.host.names import Directory
from gossipknn.core.host.profiles import ProfileStore
from gossipknn.core.host.sample import Sampler
from gossipknn.core.host.swarm import Swarm
from gossipknn.core.neighborhood import Neighborhood, NeighborLists
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings


class Knowledge:
    """The half of a `Host` that only reads."""

    def __init__(self, name: str, settings: Settings, seed: int) -> None:
        self.name, self.settings = name, settings
        self.directory = Directory(name)
        self.store = ProfileStore(self.directory, settings.metric)
        self.swarm = Swarm(settings, self.directory, self.store, seed)
        self._sampler = Sampler(settings, self.directory, self.store, self.swarm, f"{seed} {name}")
        self._has_stars = True
        self._seen: dict[str, Sequence[str]] = {}
        # Held while ids and rows must keep their meaning. The host's thread never holds it long.
        self._reading = threading.RLock()

    # For any thread

    @property
    def round(self) -> int:
        return self.swarm.round

    @property
    def is_sampling(self) -> bool:
        """Until the sample is full, or the network has proved too small to fill it."""
        return self._sampler.is_filling

    def rows(self) -> NDArray[np.intp]:
        """Where each of `peers` is. A peer keeps its row for as long as it stays."""
        return self.swarm.live_rows()

    def has_peer(self, name: str) -> bool:
        with self._reading:
            return bool(self._rows_of([name])[0] != NONE)

    def versions(self, names: Sequence[str]) -> dict[str, int]:
        """For each of these peers that is here, a number for all that it has rated or seen."""
        with self._reading:
            rows = self._rows_of(names).tolist()
            versions = self.swarm.tables.me["version"]
            found = {
                name: int(versions[at]) for name, at in zip(names, rows, strict=True) if at >= 0
            }
        for name in found:
            seen = "\0".join(sorted(self._seen.get(name, ()))) + "\0" * (not self._has_stars)
            found[name] += zlib.crc32(seen.encode()) >> 12 << 32
        return found

    def neighbors_at(self, row: int) -> tuple[str, dict[str, float]] | None:
        """The name of the peer in a row, if there is one, and its list by address, best first."""
        with self._reading:
            me, held = self.swarm.held_by(row)
            if me["id"] == NONE:
                return None
            listed = held[: self._count_listed(held)]
            pairs = zip(
                self.directory.names_of(listed["peer"]), listed["similarity"].tolist(), strict=True
            )
            return name_in(self.directory.names[me["id"]]), dict(pairs)

    def profile_at(self, row: int) -> dict[str, float]:
        """Empty if no peer is in that row."""
        with self._reading:
            me, names = self.swarm.me[row].copy(), self.store.item_names.names
            return {} if me["id"] == NONE else self.store.shelf.profile(me["profile"], names)

    def rows_by_length(self) -> NDArray[np.intp]:
        """Those of the peers that have rated least come first."""
        with self._reading:
            profiles = self.swarm.me["profile"][rows := self.rows()]
            return rows[np.argsort(self.store.shelf.profiles["length"][profiles], kind="stable")]

    def own_ratings(self) -> Ratings:
        with self._reading:
            me = self.swarm.me[["id", "profile"]][self.rows()]
            names = [name_in(address) for address in self.directory.names_of(me["id"])]
            return self.store.ratings(me["profile"], names).without_unrated_items()

    def neighborhood(self, name: str) -> Neighborhood | None:
        """What a peer holds, with whole addresses as the users. None if it is not here."""
        with self._reading:
            if (row := int(self._rows_of([name])[0])) == NONE:
                return None
            me, held = self.swarm.held_by(row)
            peers, profiles = (
                np.append(me[a], held[b]) for a, b in (("id", "peer"), ("profile",) * 2)
            )
            return Neighborhood(
                self._copy_of(peers, profiles),
                np.append(np.float32(1), held["similarity"]),
                self._count_listed(held),
                frozenset(self._seen.get(name, ())),
                self.sample(),
            )

    def sample(self) -> Ratings | None:
        """In random order, with addresses as the users. It is the same object until it changes."""
        with self._reading:
            edition = self._sampler.edition
            if edition.ratings is None and len(edition.peers):
                has_any = self.store.shelf.profiles["length"][edition.profiles] > 0
                edition.ratings = self._copy_of(edition.peers[has_any], edition.profiles[has_any])
            return edition.ratings

    def raters_of(self, items: Sequence[str], most: int) -> Ratings:
        """Of its own peers, those that rated the most of these items. With no items, any."""
        with self._reading:
            me = self.swarm.me[["id", "shown", "version"]][self.rows()]
            counts = self.store.count_rated(me["shown"].copy(), items) + (not items)
            # A version is a digest, and so breaks ties evenly.
            best = np.lexsort((me["version"], -counts))[: min(most, np.count_nonzero(counts))]
            return self._copy_of(me["id"][best], me["shown"][best])

    # For the thread that drives the host

    def peers(self) -> list[str]:
        addresses = self.directory.names_of(self.swarm.me["id"][self.rows()])
        return [name_in(address) for address in addresses]

    def neighbor_lists(self) -> NeighborLists:
        rows, k = self.rows(), self.settings.k
        me, held = self.swarm.tables.me, self.swarm.tables.held[:, :k]
        similarities = held["similarity"][rows]
        in_use = (np.arange(k) < me["held_count"][rows, None]) & (similarities > 0)
        neighbors = np.where(in_use, held["peer"][rows], NONE)
        return NeighborLists(list(self.directory.names), me["id"][rows], neighbors, similarities)

    def kept_lists(self) -> KeptLists:
        """For `Host.come_home`, after a restart."""
        return KeptLists.of(self.swarm, self.directory, self.settings)

    def held_addresses(self, with_sample: bool) -> list[str]:
        """Of the other hosts' peers whose profiles are here."""
        is_held = np.zeros(len(self.directory.names), np.bool_)
        for _, held in self.swarm.holdings():
            is_held[held["peer"]] = True
        is_held[self._sampler.members()] |= with_sample
        is_held[self.swarm.me["id"][self.rows()]] = False
        return self.directory.names_of(np.flatnonzero(is_held))

    def lately_heard(self, name: str) -> set[str]:
        """The addresses of those whom a peer holds, and who spoke in this round or the last."""
        _, held = self.swarm.held_by(int(self._rows_of([name])[0]))
        return set(self.directory.names_of(held["peer"][held["heard"] >= self.round - 1]))

    def count_settled(self) -> int:
        return int(np.count_nonzero(self.swarm.are_settled()))

    def totals(self) -> Counter[str]:
        """Running totals of the peers' work, those that have left included, and of the sample's."""
        return Counter({**self.swarm.totals(), **self._sampler.totals})

    def asks_answered(self) -> NDArray[np.int64]:
        """So far, by each peer that is not paused."""
        me = self.swarm.me[self.rows()]
        return np.compress(~me["is_paused"], me["answered"])

    def _addresses(self, names: Sequence[str]) -> list[str]:
        return [address_of(self.name, name) for name in names]

    def _rows_of(self, names: Sequence[str]) -> Ids:
        ids = self.directory.find(self._addresses(names))
        return np.where(ids == NONE, NONE, self.directory.entries["row"][ids])

    def _present_rows(self, names: Sequence[str]) -> Ids:
        rows = self._rows_of(names)
        return np.compress(rows != NONE, rows)

    def _count_listed(self, held: Records) -> int:
        return int(np.count_nonzero(held["similarity"][: self.settings.k] > 0))

    def _copy_of(self, peers: NDArray[Any], profiles: NDArray[Any]) -> Ratings:
        """With a list of items of its own, since the host's is forever changing."""
        ratings = self.store.ratings(profiles, self.directory.names_of(peers))
        return replace(ratings.without_unrated_items(), has_stars=self._has_stars)
