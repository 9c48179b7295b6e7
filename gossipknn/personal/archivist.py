"""Filling a member's archive from gossip and the broker's notes, and clearing it of leavers."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NoReturn

from gossipknn.core.addresses import address_of, host_in, name_in
from gossipknn.core.neighborhood import Neighborhood
from gossipknn.data.catalog import Catalog, Film
from gossipknn.node.absence import KEEP_S, RENEW_S, Roll, SharedProfile, unpacked
from gossipknn.node.node import Node
from gossipknn.node.titles import believable
from gossipknn.personal.archive import REFRESH_S, Archive
from gossipknn.personal.collection import Collection
from gossipknn.personal.ranking import ranked
from gossipknn.personal.state import Archived
from gossipknn.transport.notes import Note

MOST_FOLLOWED = 200  # Hosts. In a larger network, a node reads only the notes of those it knows.
SHUN_S = 90.0  # A leaver's last gossip may be held up on the way, for at most 60 s.


class Archivist:
    def __init__(self, node: Node, peer: str, collection: Collection, catalog: Catalog) -> None:
        self.archive = Archive(collection.state, 2 * node.host.settings.k + MOST_FOLLOWED)
        self.held: dict[str, dict[str, float]] = {}  # By address, as of the last round.
        self._node, self._peer, self._collection, self._catalog = node, peer, collection, catalog
        self._connection = node.driver.connection
        self._unread: dict[str, Note] = {}  # By host, as are the next two.
        self._noted_in_round: dict[str, int] = {}
        self._was_there_at_fetch: dict[str, bool] = {}
        self._is_following, self._fetched_for = False, (0, 0.0)
        self._looked_at = time.time()
        self._connection.notes.on_note = lambda note: self._unread.update({note.sender: note})
        self._connection.on_roster.append(self.archive.forget_notes_of)
        node.after_round.append(self._archive_the_held)
        if (members := self._connection.members) is not None:
            self.erase([key for key in self.archive.entries if host_in(key) not in members])
        self._pass_on_titles()

    @property
    def is_behind(self) -> bool:
        """Whether notes have come that it has not yet acted on."""
        return bool(self._unread)

    def erase(self, addresses: list[str]) -> None:
        self.archive.erase(addresses)
        self.held = {key: self.held[key] for key in self.held.keys() - addresses}
        self._pass_on_titles()
        self.archive.save()

    async def run(self) -> NoReturn:
        while True:
            await self._ask_for_notes()
            if notes := list(self._unread.values()):
                for note in notes:
                    await self._read(note)
                self._pass_on_titles()
                self._unread = {
                    host: note for host, note in self._unread.items() if note not in notes
                }
            if expired := self.archive.expire():
                await self._node.forget(expired)
            if self._node.is_resting and time.time() - self._looked_at > REFRESH_S:
                await self._archive_the_held()
            self.archive.save()
            await asyncio.sleep(self._node.pace.poll_s)

    async def _ask_for_notes(self) -> None:
        connection, notes = self._connection, self._connection.notes
        is_small = len(connection.members or notes.serials) <= MOST_FOLLOWED
        if is_small != self._is_following:
            self._is_following = is_small
            await (notes.follow() if is_small else notes.unfollow())
        if is_small or not connection.is_up.is_set():
            return
        # Once on each connection and day, and again for a host that has come or gone.
        occasion = connection.counts["connections"], time.time() // RENEW_S
        last = self._was_there_at_fetch if occasion == self._fetched_for else {}
        present = self._node.heartbeats.present()
        is_there = {host: host in present for host in map(host_in, self.archive.entries)}
        due = [host for host, _ in is_there.items() - last.items()]
        if not due or await notes.fetch(due):
            self._was_there_at_fetch, self._fetched_for = is_there, occasion

    async def _read(self, note: Note) -> None:
        node, host, last = self._node, note.sender, self.archive.last_serial(note.sender)
        if note.serial < last or (body := unpacked(note.body)) is None:
            node.driver.dropped["replayed" if note.serial < last else "malformed"] += 1
            return
        if note.serial > last:
            node.driver.shun(host, SHUN_S if body == Roll.of([]) else 0)
            await node.forget_if(lambda key: host_in(key) == host and not body.has(name_in(key)))
        if isinstance(body, SharedProfile):
            address = address_of(host, body.peer)
            if body.naming != node.host.settings.naming:
                await node.forget_if(lambda key: key == address)
            elif note.serial > last or address not in self.archive.entries:
                await self._archive_noted(address, body, min(note.void_at - KEEP_S, time.time()))
        self.archive.mark_read(note)

    async def _archive_noted(self, address: str, body: SharedProfile, written: float) -> None:
        node, host, old = self._node, host_in(address), self.archive.entries.get(address)
        if old and old.profile != body.ratings and address not in self.held:
            # No ping will renew the sample's copy.
            await node.driver.work(partial(node.host.forget, [address]))
        pair = {"own": self._collection.shared_profile, "theirs": body.ratings}
        view = await asyncio.to_thread(ranked, pair, "own", node.host.settings)
        if (members := self._connection.members) is None or host in members:
            films = believable(body.films, self._uncatalogued(body.ratings))
            similarity, seen = float(view.similarities[1]), max(written, old.seen if old else 0)
            self.archive.keep({address: Archived(body.ratings, films, similarity, seen)})
            self._noted_in_round[host] = node.driver.round
            node.library.forget(host)

    async def _archive_the_held(self) -> None:
        node = self._node
        await node.neighborhood(self._peer)  # Titles can be fetched only while their raters are up.
        held, lately_heard = await node.driver.work(self._held_and_lately_heard)
        rows = {address: row for row, address in enumerate(held.profiles.users) if row}
        before = self.held
        self.held = {address: held.profiles.profile(row) for address, row in rows.items()}
        # Not the time now: a laptop that slept since then has not heard from anyone meanwhile.
        last_look, self._looked_at = self._looked_at, time.time()
        entries, present, heard = self.archive.entries, node.heartbeats.present(), {}
        # Enough that someone with no film in common with anyone has advisers when offline.
        wants_anyone = len(entries) < 2 * node.host.settings.k
        for address, row in rows.items():
            host, profile = host_in(address), self.held[address]
            # A note is the later word, unless the peer has spoken since.
            has_spoken = node.driver.round - self._noted_in_round.get(host, -2) >= 2
            is_unchanged = address in entries and entries[address].profile == profile
            is_there = host in present
            is_current = (address in lately_heard and has_spoken) or (is_there and is_unchanged)
            if is_current and (row <= held.neighbor_count or address in entries or wants_anyone):
                films = node.library.told_by(host, self._uncatalogued(profile))
                seen = self._looked_at if is_there else last_look
                heard[address] = Archived(profile, films, float(held.similarities[row]), seen)
        self.archive.keep(heard)
        if entries != self.archive.entries:
            self._pass_on_titles()
        shrunk = [key for key in rows if before.get(key, {}).keys() - self.held[key].keys()]
        if shrunk:  # A film may have been made private, and is not to linger in memory.
            for address in shrunk:
                node.library.forget(host_in(address))
            await node.driver.work(node.host.tidy)

    def _held_and_lately_heard(self) -> tuple[Neighborhood, set[str]]:
        held = self._node.host.neighborhood(self._peer)
        assert held is not None
        return held, self._node.host.lately_heard(self._peer)

    def _uncatalogued(self, items: Iterable[str]) -> list[str]:
        return [item for item in items if item not in self._catalog]

    def _pass_on_titles(self) -> None:
        words: dict[str, dict[str, Film | None]] = defaultdict(dict)
        for address, entry in self.archive.entries.items():
            word = words[host_in(address)]
            for item in self._uncatalogued(entry.profile):
                word[item] = entry.films.get(item) or word.get(item)
        self._node.library.remember(words)
