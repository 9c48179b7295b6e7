"""The peers of one host: their tables, and their steps taken block by block on all cores."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import astuple, fields
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, Records, grown, record_of
from gossipknn.compute.cores import THREADS, as_they_come
from gossipknn.compute.plain_code import Bundle, interpreted
from gossipknn.core.host.names import Directory, keys_of
from gossipknn.core.host.profiles import ProfileStore, versions_of
from gossipknn.core.host.routing import inbox_of
from gossipknn.core.measures.scoring import Batches
from gossipknn.core.protocols import steps
from gossipknn.core.protocols.guard import Guard
from gossipknn.core.protocols.leads import add_closest
from gossipknn.core.protocols.meeting import STRANGERS
from gossipknn.core.protocols.protocol import Protocol, Room
from gossipknn.core.protocols.state import (
    COUNTERS,
    HELD,
    ME,
    NOTED,
    Numbers,
    Tables,
    World,
    new_desk,
)
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Explore, Settings, protocol_of
from gossipknn.core.wire.messages import Mail, Tray
from gossipknn.errors import InputError

BLOCK = 256  # Rows under one lock.
# Each task costs some Python, but cores must end together, and a reader soon get its lock.
FEWEST_TASKS, MOST_BLOCKS_PER_TASK = 16 * THREADS, 4
FEW_LETTERS = 1_000  # Blocks with fewer share a task, which costs as much as hundreds of letters.
MOST_ROOM = Room(leads=6_000, asked=24_000, strangers=2_000, first_strangers=2_000)


class Swarm:
    """Another thread may read `held_by` a row, and `me`, while the host's own thread works."""

    def __init__(
        self, settings: Settings, directory: Directory, store: ProfileStore, seed: int
    ) -> None:
        protocol = protocol_of(settings.protocol)
        room = _room_for(protocol, settings)
        self._blank_memory = _blank_memory(protocol)
        self.tables = Tables(
            me=np.zeros(0, ME),
            held=np.zeros((0, settings.places + settings.visitors), HELD),
            leads=np.zeros((0, room.leads), NOTED),
            asked=np.zeros((0, room.asked), np.int32),
            strangers=np.zeros((0, room.strangers), np.int32),
            memory=self._blank_memory[:0],
        )
        self.round = 0
        self._rules = (
            Numbers(*(getattr(settings, name) for name in Numbers._fields)),
            settings.explore is Explore.ALWAYS,
            math.ceil(room.first_strangers / STRANGERS),
        )
        self._guard = None if protocol.is_built_in else Guard(protocol, store.item_names.names)
        self._protocol = self._guard or _compiled(protocol)
        self._rows = 0  # Ever used. Those that are free again have the id NONE.
        self._directory, self._store, self._seed = directory, store, seed
        self._item_keys = np.zeros(0, np.uint32)
        self._departed_totals: Counter[str] = Counter()
        self._block_locks: list[threading.Lock] = []

    @property
    def me(self) -> Records:
        rows = self._rows  # First, as the tables grow before it does.
        return self.tables.me[:rows]

    def live_rows(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.me["id"] != NONE)

    def totals(self) -> Counter[str]:
        totals = _totals(self.me)
        totals.update(self._departed_totals)  # Unlike `+`, it keeps those that are 0.
        return totals

    def are_settled(self) -> NDArray[np.bool_]:
        me, needed = self.me, self._rules[0].settle_after * self.me["effort"].clip(1)
        flags: NDArray[np.bool_] = (me["quiet"] >= needed) & ~me["is_paused"]
        return flags

    def vouch_for(self, is_vouched: NDArray[np.bool_]) -> None:
        """Count some peers as heard just now, wherever they are held. The flags are by id."""
        for block in self._blocks():
            held = self.tables.held[block.start : block.stop]
            chosen = is_vouched[held["peer"]]
            held["heard"][chosen], held["misses"][chosen] = self.round, 0

    def put(self, ids: Ids, ratings: Ratings, shown: Ratings | None) -> dict[int, int]:
        """Give these peers these profiles. Returns, by id, the old ones of those that changed."""
        store, row_of = self._store, self._directory.entries["row"]
        versions = versions_of(ratings)
        profiles = shown_profiles = store.ids(ids, versions, ratings)
        if shown:
            shown_profiles = store.ids(ids, versions := versions_of(shown), shown)
        items = (shown or ratings).items
        item_ids = store.item_names.ids(items)
        self._item_keys = grown(self._item_keys, len(store.item_names.names))
        self._item_keys[item_ids] = keys_of(items)

        given = np.empty(len(ids), [(name, ME[name]) for name in _GIVEN])
        given["profile"], given["shown"], given["version"] = profiles, shown_profiles, versions
        is_new, me, before = row_of[ids] == NONE, self.tables.me, {}
        for at in np.flatnonzero(~is_new).tolist():
            row = int(row_of[ids[at]])
            if me["version"][row] != versions[at] or me["profile"][row] != profiles[at]:
                before[int(ids[at])] = int(me["shown"][row])
                self._change(row, given[at])
        row_of[ids[is_new]] = self._new_rows(ids[is_new], given[is_new])  # Last: readers go by it.
        return before

    def remove(self, rows: NDArray[Any]) -> None:
        me = self.tables.me
        self._departed_totals += _totals(me[rows])
        self._clear_memories(rows)
        self._directory.entries["row"][me["id"][rows]] = NONE
        blank = np.zeros(1, ME)
        blank["id"] = NONE
        me[rows] = blank

    def tick(self, trust_silence: bool, outbox: Tray) -> None:
        self.round += 1

        def take_turns(rows: range) -> list[Mail]:
            return self._steps(steps.take_turns, rows, trust_silence, rows)

        self._for_each(self._blocks(), take_turns, outbox)

    def hear(self, mail: Mail, outbox: Tray) -> None:
        inbox = inbox_of(mail, self._directory.entries, self._rows)

        def hear(rows: range) -> list[Mail]:
            messages, offsets = inbox.letters_for(rows)
            own = self.tables.me["profile"][rows.start : rows.stop].reshape(-1, 1).copy()
            enclosed = Batches(own, offsets, messages["profile"].copy())
            scores = self._store.scorer.score(self._store.shelf, enclosed)
            letters = steps.Letters(messages, mail.leads, scores)
            return self._steps(steps.hear, rows, letters, range(len(messages)))

        self._for_each([*inbox.busy_rows(self._task_rows(), FEW_LETTERS)], hear, outbox)

    def held_by(self, row: int) -> tuple[Any, Records]:
        """Copies of a peer's `me` and its entries, whole even while another thread runs a round."""
        with self._block_locks[row // BLOCK]:
            me = self.tables.me[row].copy()
            return me, self.tables.held[row, : me["held_count"]].copy()

    def holdings(self) -> Iterator[tuple[Ids, Records]]:
        """Every held entry beside the id of its holder, a block at a time to spare memory."""
        for block in self._blocks():
            me, held = self.me[block.start : block.stop], self.tables.held[block.start : block.stop]
            yield np.repeat(me["id"], me["held_count"]), _in_use(held, me["held_count"])

    def strangers_of(self, rows: NDArray[Any]) -> Ids:
        return _in_use(self.tables.strangers[rows], self.tables.me["stranger_count"][rows])

    def mark_used(self, peers: NDArray[np.bool_], profiles: NDArray[np.bool_]) -> None:
        """Both arrays have a spare last place, for NONE."""
        if self._guard and self._guard.memories:  # Which may hold any id, where we cannot look.
            peers[:] = True
        for _, held in self.holdings():
            peers[held["peer"]] = profiles[held["profile"]] = True
        for rows in np.array_split(self.live_rows(), len(self._block_locks) or 1):
            me = self.tables.me[rows]
            peers[_in_use(self.tables.leads["peer"][rows], me["lead_count"])] = True
            peers[self.tables.asked[rows]] = peers[self.strangers_of(rows)] = True
            peers[me["id"]] = profiles[me["profile"]] = profiles[me["shown"]] = True

    def _for_each(
        self, blocks: Sequence[range], work: Callable[[range], list[Mail]], outbox: Tray
    ) -> None:
        # Python gains nothing from more threads, and a debugger wants just the one.
        is_compiled = self._store.scorer.compiled and not self._guard
        for parts in as_they_come(work, blocks, "gossip") if is_compiled else map(work, blocks):
            for part in parts:
                outbox.add(part)

    def _steps(self, loop: Any, rows: range, given: object, remaining: range) -> list[Mail]:
        """Run one of the loops in `steps.py`, and send what is on the desk whenever it is full."""
        tables, world, shelf, sent = self.tables, self._world(), self._store.shelf, []
        if self._guard:
            loop, self._guard.shelf = interpreted(loop), shelf
        at, desk = remaining.start, _desks.own
        while at < remaining.stop:
            with ExitStack() as stack:
                for lock in self._block_locks[rows.start // BLOCK : -(-rows.stop // BLOCK)]:
                    stack.enter_context(lock)
                at = loop(self._protocol, tables, world, desk, given, at, remaining.stop)
            if len(searches := desk.searches[: desk.draft["searches"]]):
                scorer = self._store.scorer
                add_closest(
                    tables.me, tables.held, self.round, searches, desk.outbox, scorer, shelf
                )
            sent.append(desk.outbox.mail())
        return sent

    def _change(self, row: int, given: Any) -> None:
        _, held = self.held_by(row)
        subject, others = np.array([given["profile"]]), held["profile"][None]
        held["similarity"] = self._store.scorer.against(self._store.shelf, subject, others)
        self._clear_memories(np.array([row]))
        with self._block_locks[row // BLOCK]:
            self.tables.me[_GIVEN][row] = given
            steps.start_afresh(self.tables, self._world(), _desks.own, row, held)

    def _new_rows(self, ids: Ids, given: Records) -> NDArray[np.intp]:
        reused = np.flatnonzero(self.me["id"] == NONE)[: len(ids)]
        count = self._rows + len(ids) - len(reused)
        rows = np.concatenate([reused, np.arange(self._rows, count)])
        self.tables = Tables(*(grown(table, count) for table in self.tables))
        self._block_locks += [
            threading.Lock() for _ in range(len(self._block_locks), -(-count // BLOCK))
        ]

        me, keys = self.tables.me, self._directory.entries["key"][ids].astype(np.uint64)
        me[_GIVEN][rows], me["sketch_round"][rows], me["effort"][rows] = given, NONE, 1
        me["dice"][rows] = keys << np.uint64(32) | np.uint64((self._seed + self.round) % 2**32)
        self.tables.asked[rows], self.tables.memory[rows] = NONE, self._blank_memory
        me["id"][rows], self._rows = ids, count
        return rows

    def _clear_memories(self, rows: NDArray[Any]) -> None:
        self.tables.memory[rows] = self._blank_memory
        for peer_id in self.tables.me["id"][rows].tolist() if self._guard else ():
            self._guard.memories.pop(peer_id, None)  # type: ignore[union-attr]

    def _blocks(self) -> list[range]:
        size = self._task_rows()
        return [range(at, min(at + size, self._rows)) for at in range(0, self._rows, size)]

    def _task_rows(self) -> int:
        return BLOCK * min(max(self._rows // (BLOCK * FEWEST_TASKS), 1), MOST_BLOCKS_PER_TASK)

    def _world(self) -> World:
        profiles, items, *_ = self._store.shelf
        return World(
            *self._rules, self.round, profiles, items, self._directory.entries, self._item_keys
        )


_GIVEN = ["profile", "shown", "version"]


class _Desks(threading.local):
    """One for each thread, whichever host it is working for."""

    def __init__(self) -> None:
        self.own = new_desk()


_desks = _Desks()


@cache
def _compiled(protocol: Protocol) -> Bundle:
    hooks = {name: getattr(protocol, name) for name in ("turn", "answer", "learn", "meet")}
    return Bundle(f"protocol {protocol}", **hooks)


def _blank_memory(protocol: Protocol) -> Records:
    """A compiled protocol's memory is a dataclass of numbers, which is kept as a record."""
    memory = protocol.memory() if protocol.is_built_in else None
    if not (memory and fields(memory)):
        return np.zeros(1, _NO_MEMORY)
    return np.array([astuple(memory)], _record_like(protocol))


@cache
def _record_like(protocol: Protocol) -> np.dtype[Any]:
    return record_of(**{field.name: type(field.default) for field in fields(protocol.memory())})


_NO_MEMORY = record_of(nothing=np.bool_)


def _room_for(protocol: Protocol, settings: Settings) -> Room:
    with protocol.blamed():
        room = Room(*protocol.room(settings))
        for name, size, most in zip(Room._fields, room, MOST_ROOM, strict=True):
            if not (isinstance(size, int) and 1 <= size <= most):
                raise InputError(f"its room for {name} is {size!r}: it must be from 1 to {most:,}")
    return room


def _in_use(table: NDArray[Any], counts: Ids) -> NDArray[Any]:
    return table[np.arange(table.shape[1]) < counts[:, None]]


def _totals(me: Records) -> Counter[str]:
    return Counter({counter: int(me[counter].sum()) for counter in COUNTERS})
