"""The peers of one host: their tables, and the kernels run over them block by block."""

import threading
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, Records, grown
from gossipknn.compute.cores import in_parallel
from gossipknn.core.host.names import Directory, keys_of
from gossipknn.core.host.profiles import ProfileStore, versions_of
from gossipknn.core.host.routing import inbox_of
from gossipknn.core.measures.scoring import LANES, Lanes, new_lanes
from gossipknn.core.protocols.hearing import hear, rescore
from gossipknn.core.protocols.leads import add_leads
from gossipknn.core.protocols.searching import most_messages_per_turn, take_turns
from gossipknn.core.protocols.state import COUNTERS, ME, Tables, World, empty_tables, rules_for
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.core.wire.messages import Mail, new_outbox

# Rows per task. Few enough that a reader soon gets a block's lock, and that cores end together.
BLOCK = 256


class _Scratch(threading.local):
    """Work space for a thread, whichever host it is working for."""

    def __init__(self) -> None:
        self._lanes = new_lanes(0)
        self._known: Ids = np.zeros(1, np.int32)
        self.batch = np.zeros(LANES, np.int32)

    def lanes(self, items: int) -> Lanes:
        if len(self._lanes.row_of_item) < items:
            self._lanes = new_lanes(items * 3 // 2)
        return self._lanes

    def known(self, peers: int) -> Ids:
        if len(self._known) <= peers:
            self._known = np.zeros(peers * 3 // 2 + 1, np.int32)
        return self._known


_scratch = _Scratch()


class Swarm:
    def __init__(
        self, settings: Settings, directory: Directory, store: ProfileStore, seed: int
    ) -> None:
        self.rules = rules_for(settings)
        self.tables = empty_tables(settings)
        self.round = 0
        self._rows = 0  # Ever used. Those that are free again have the id NONE.
        self._directory, self._store, self._seed = directory, store, seed
        self._item_keys = np.zeros(0, np.uint32)
        self._departed_totals: Counter[str] = Counter()
        self._block_locks: list[threading.Lock] = []

    @property
    def me(self) -> Records:
        return self.tables.me[: self._rows]

    def live_rows(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.me["id"] != NONE)

    def totals(self) -> Counter[str]:
        totals = _totals(self.me)
        totals.update(self._departed_totals)  # Unlike `+`, it keeps those that are 0.
        return totals

    def put(self, ids: Ids, ratings: Ratings, shown: Ratings | None) -> None:
        """Give these peers these profiles, making a row for each that has none."""
        versions = versions_of(ratings)
        profiles = self._store.ids(ids, versions, ratings)
        shown_profiles = profiles
        if shown:
            versions = versions_of(shown)
            shown_profiles = self._store.ids(ids, versions, shown)
        items = self._store.item_names.ids(ratings.items)
        self._item_keys = grown(self._item_keys, len(self._store.item_names.names))
        self._item_keys[items] = keys_of(ratings.items)

        row_of = self._directory.entries["row"]
        is_new = row_of[ids] == NONE
        row_of[ids[is_new]] = self._new_rows(ids[is_new])
        me, rows = self.tables.me, row_of[ids]
        changed = rows[~is_new & (me["version"][rows] != versions)]
        me["profile"][rows], me["version"][rows] = profiles, versions
        me["shown"][rows] = shown_profiles
        for row in changed.tolist():
            rescore(self.tables, self._world(), self._lanes(), row, self.held_by(row))

    def remove(self, rows: NDArray[Any]) -> None:
        me = self.tables.me
        self._departed_totals += _totals(me[rows])
        self._directory.entries["row"][me["id"][rows]] = NONE
        me[rows] = np.zeros(1, ME)
        me["id"][rows] = NONE

    def tick(self, trust_silence: bool) -> list[Mail]:
        self.round += 1
        world = self._world()
        most_each = most_messages_per_turn(self.tables, world)

        def run(block: range) -> Mail:
            outbox = new_outbox(len(block) * most_each)
            with self._block_locks[block.start // BLOCK]:
                take_turns(self.tables, world, outbox, block.start, block.stop, trust_silence)
            return outbox.mail()

        return in_parallel(run, self._blocks())

    def hear(self, mail: Mail) -> list[Mail]:
        world = self._world()
        inbox = inbox_of(mail, world.addresses, self._rows)
        offsets = inbox.offsets
        # A message earns at most one reply, and each of its leads at most one ask.
        most_each = 1 + inbox.most_leads

        def run(block: range) -> Mail:
            count = int(offsets[block.stop] - offsets[block.start])
            most = min(count * most_each, count + len(mail.messages) * (most_each - 1))
            outbox = new_outbox(most, (count + LANES) * self.rules.leads_per_reply)
            lanes, known = self._lanes(), _scratch.known(len(world.addresses))
            with self._block_locks[block.start // BLOCK]:
                hear(self.tables, world, inbox, outbox, lanes, known, block.start, block.stop)
            add_leads(self.tables, world, outbox, lanes, _scratch.batch)
            return outbox.mail()

        return in_parallel(run, [b for b in self._blocks() if offsets[b.stop] > offsets[b.start]])

    def held_by(self, row: int) -> Records:
        """A copy of a peer's entries, whole even while another thread runs a round."""
        with self._block_locks[row // BLOCK]:
            held: Records = self.tables.held[row, : self.tables.me["held_count"][row]].copy()
        return held

    def holdings(self) -> Iterator[tuple[Ids, Records]]:
        """Every held entry beside the id of its holder, a block at a time to spare memory."""
        for block in self._blocks():
            me, held = self.me[block.start : block.stop], self.tables.held[block.start : block.stop]
            in_use = np.arange(held.shape[1]) < me["held_count"][:, None]
            yield np.repeat(me["id"], me["held_count"]), held[in_use]

    def mark_used(self, peers: NDArray[np.bool_], profiles: NDArray[np.bool_]) -> None:
        """Both arrays have a spare last place, for NONE."""
        for _, held in self.holdings():
            peers[held["peer"]] = profiles[held["profile"]] = True
        for rows in np.array_split(self.live_rows(), len(self._block_locks) or 1):
            me, leads = self.tables.me[rows], self.tables.leads["peer"][rows]
            peers[leads[np.arange(leads.shape[1]) < me["lead_count"][:, None]]] = True
            peers[self.tables.asked[rows]] = peers[self.tables.strangers[rows]] = True
            peers[me["id"]] = profiles[me["profile"]] = profiles[me["shown"]] = True

    def _new_rows(self, ids: Ids) -> NDArray[np.intp]:
        reused = np.flatnonzero(self.me["id"] == NONE)[: len(ids)]
        first, self._rows = self._rows, self._rows + len(ids) - len(reused)
        rows = np.concatenate([reused, np.arange(first, self._rows)])
        self.tables = Tables(*(grown(table, self._rows) for table in self.tables))
        self._block_locks += [threading.Lock() for _ in self._blocks()[len(self._block_locks) :]]

        me, keys = self.tables.me, self._directory.entries["key"][ids].astype(np.uint64)
        me["id"][rows], me["sketch_round"][rows] = ids, NONE
        me["dice"][rows] = keys << np.uint64(32) | np.uint64((self._seed + self.round) % 2**32)
        self.tables.asked[rows] = self.tables.strangers[rows] = NONE
        return rows

    def _blocks(self) -> list[range]:
        return [range(at, min(at + BLOCK, self._rows)) for at in range(0, self._rows, BLOCK)]

    def _lanes(self) -> Lanes:
        return _scratch.lanes(len(self._store.item_names.names))

    def _world(self) -> World:
        shelf, addresses = self._store.shelf, self._directory.entries
        return World(self.rules, self.round, shelf, addresses, self._item_keys)


def _totals(me: Records) -> Counter[str]:
    return Counter({counter: int(me[counter].sum()) for counter in COUNTERS})
