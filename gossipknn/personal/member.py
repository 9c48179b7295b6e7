"""A node that carries one person, and outlasts restarts, outages and the others' absences."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, NoReturn
from weakref import WeakKeyDictionary

import msgspec

from gossipknn.core.addresses import address_of, host_in
from gossipknn.core.neighborhood import Neighborhood
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.background import Background
from gossipknn.data.catalog import Film
from gossipknn.node.absence import SharedProfile, is_note_kept
from gossipknn.node.node import Node
from gossipknn.node.pacing import MEMBER, Pace
from gossipknn.personal.archivist import Archivist
from gossipknn.personal.collection import Collection
from gossipknn.personal.export import ExportReader
from gossipknn.personal.membership import host_for
from gossipknn.personal.ranking import ranked
from gossipknn.recommend.club import as_club
from gossipknn.transport.access import Access

WATCH_S = 0.5  # Between looks at the export, and at whether the person has left.
ASLEEP_S = 10.0  # So long a gap between two looks means that the machine slept, and lost its line.
_NOT_KEPT = (
    "The club's server is not keeping your ratings, so only members who are online get them."
)

# What is learned from a sample is kept only for as long as that is one object.
_parts = WeakKeyDictionary[Ratings, dict[tuple[int, ...], Ratings]]()


class Other(NamedTuple):
    is_online: bool
    seen: float  # When they were last known to be there, in seconds since 1970.


class Member(Node):
    """The host and the library are given only what is shared, so no answer over MQTT can tell a
    private or seen film from one that the person never heard of. `own_view` alone knows better.
    """

    def __init__(
        self,
        name: str,
        access: Access,
        settings: Settings,
        collection: Collection,
        export: ExportReader,
        pace: Pace = MEMBER,
    ) -> None:
        host = host_for(name, access)
        super().__init__(host, access, settings, export.catalog, patient=True, pace=pace)
        self.name, self.collection, self.export = name, collection, export
        self.archivist = Archivist(self, name, collection, export.catalog)
        self.archive = self.archivist.archive
        self.background: Background | None = None  # For this node's own sums, and never sent.
        self._shared: SharedProfile | None = None
        self._address = address_of(host, name)
        self._is_note_kept = True

    @property
    def is_online(self) -> bool:
        return self.driver.connection.is_up.is_set() and self.has_joined.is_set()

    @property
    def is_mismatched(self) -> bool:
        """Hosts that start apart cannot check each other's settings before they join."""
        return "other settings" in self.driver.drops()

    @property
    def has_left(self) -> bool:
        membership = self.collection.state.membership
        return membership is None or membership.has_left

    @property
    def is_revoked(self) -> bool:
        return self.driver.connection.is_revoked

    @property
    def problem(self) -> str:
        """A sentence for the person, if something needs seeing to."""
        return self.archive.problem or ("" if self._is_note_kept else _NOT_KEPT)

    async def share(self) -> None:
        """Call it before `run`, and after any change. The network hears only of what is shared."""
        ratings = Ratings.from_profiles({self.name: self.collection.shared_profile})
        films, catalog = self.collection.films, self.export.catalog
        outside = {item: films[item] for item in ratings.items if item not in catalog}
        shared = SharedProfile(self.name, self.host.settings.naming, ratings.profile(0), outside)
        if shared != self._shared:
            self._shared, self._note_due_at = shared, 0
            self.library.own = {**outside, **catalog}
            await self.put(ratings)

    async def run(self, rounds: int | None = None) -> None:
        await self.own_view()  # Or the first question would wait for a kernel to compile.
        chores = self._watch(), self.archivist.run(), self._check_on_note()
        tasks = [asyncio.create_task(chore) for chore in chores]
        for task in tasks:
            task.add_done_callback(lambda _: self.stop())
        try:
            await super().run(rounds)
        finally:
            for task in [task for task in tasks if not task.cancel()]:
                task.result()
            self.archive.save()

    async def forget(self, addresses: list[str]) -> None:
        # In this order, or a round that ended in between would archive them again.
        await super().forget(addresses)
        self.archivist.erase(addresses)

    async def advisers(self, peer: str) -> Neighborhood:
        return await self._view(peer, self.collection.shared_profile, frozenset())

    async def own_view(self) -> Neighborhood:
        """With the private ratings and the seen films, so for the person's eyes only."""
        return await self._view(self.name, self.collection.profile, self.collection.seen)

    def own_catalog(self) -> dict[str, Film]:
        """With the private films."""
        return {**self.library.fetched, **self.collection.films, **self.export.catalog}

    def others(self) -> dict[str, Other]:
        """Everyone in the views, by address."""
        others, present, now = {}, self.heartbeats.present(), time.time()
        for address in self._profiles():
            host, entry = host_in(address), self.archive.entries.get(address)
            # A launch's hosts send no heartbeats.
            is_held = address in self.archivist.held and host not in self.heartbeats.away
            is_online = self.is_online and (host in present or is_held)
            others[address] = Other(is_online, entry.seen if entry and not is_online else now)
        return others

    async def _view(
        self, peer: str, own: Mapping[str, float], seen: frozenset[str]
    ) -> Neighborhood:
        await self.neighborhood(peer)  # For the titles, and to refuse another name.
        profiles, sample = {**self._profiles(), self._address: own}, self._sample()
        view = await asyncio.to_thread(ranked, profiles, self._address, self.host.settings)
        background = self.background.ratings if self.background else None
        return await asyncio.to_thread(as_club, replace(view, seen=seen, sample=sample), background)

    def _profiles(self) -> dict[str, dict[str, float]]:
        """The archive has the last word, as it hears from the absent too."""
        archived = {address: entry.profile for address, entry in self.archive.entries.items()}
        return (self.archivist.held if self.is_online else {}) | archived

    def _sample(self) -> Ratings | None:
        """Without the archived, whose profiles in it may be older. A small club leaves nobody."""
        if not (self.is_online and (sample := self.host.sample())):
            return None
        known = {self._address, *self.archive.entries}
        rows = tuple(row for row, user in enumerate(sample.users) if user not in known)
        if rows and rows not in _parts.get(sample, ()):
            _parts[sample] = {rows: sample.take(rows).without_unrated_items()}
        return _parts[sample][rows] if rows else None

    async def _known_addresses(self) -> set[str]:
        return await super()._known_addresses() | self._profiles().keys()

    async def _note(self) -> SharedProfile:
        assert self._shared
        return self._shared

    async def _watch(self) -> None:
        while not self.has_left:
            if await self.export.look_again():
                await self.share()
            if self.is_revoked:
                await self._be_revoked()
            dozed_at = time.time()
            await asyncio.sleep(WATCH_S)
            if time.time() - dozed_at > ASLEEP_S:
                self.driver.connection.reconnect()

    async def _be_revoked(self) -> None:
        state = self.collection.state
        if (membership := state.membership) and not membership.is_revoked:
            await self.forget_if(lambda _: True)
            with suppress(OSError):  # The next look tries again.
                state.membership = msgspec.structs.replace(membership, is_revoked=True)

    async def _check_on_note(self) -> NoReturn:
        while True:
            await asyncio.sleep(WATCH_S)
            is_kept = not self.is_online or await is_note_kept(self.driver.connection)
            self._is_note_kept = is_kept or not self.is_online
