"""A node that carries one person, and outlasts restarts, outages and its neighbors' absences."""

import asyncio
import time
from collections.abc import Mapping

from gossipknn.core.addresses import address_of
from gossipknn.core.neighborhood import Neighborhood
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.catalog import Film
from gossipknn.node.node import Node
from gossipknn.personal.archive import Archive
from gossipknn.personal.collection import Collection
from gossipknn.personal.export import Export
from gossipknn.personal.membership import host_for
from gossipknn.personal.ranking import ranked
from gossipknn.personal.state import Archived
from gossipknn.transport.access import Access

WATCH_S = 0.5  # Between looks at the export, and at whether the person has left.


class Member(Node):
    """The host and the library are given only what is shared, so no answer over MQTT can tell a
    private film from one that was never rated. `own_view` alone knows better.
    """

    def __init__(
        self, name: str, access: Access, settings: Settings, collection: Collection, export: Export
    ) -> None:
        super().__init__(host_for(name, access), access, settings, export.catalog, patient=True)
        self.name, self.collection, self.export = name, collection, export
        self.archive = Archive(collection.state, 2 * settings.k)
        self.after_round.append(self._archive_neighbors)
        self._last_round_ended = time.time()

    @property
    def is_online(self) -> bool:
        return self.driver.connection.is_up.is_set() and self.has_joined.is_set()

    @property
    def is_mismatched(self) -> bool:
        """Hosts that start apart cannot check each other's settings before they join."""
        return any(counts["other settings"] for counts in (self.driver.dropped, self.host.refused))

    @property
    def has_left(self) -> bool:
        membership = self.collection.state.membership
        return membership is None or membership.has_left

    async def share(self) -> None:
        """Tell the network the person's profile as it is now. Call it before `run`, too."""
        profile, films = self.collection.shared_profile, self.collection.films
        self.library.own = {**{item: films[item] for item in profile}, **self.export.catalog}
        await self.put(Ratings.from_profiles({self.name: profile}))

    async def run(self, rounds: int | None = None) -> None:
        await self.own_view()  # Or the first question would wait for a kernel to compile.
        watching = asyncio.create_task(self._watch())
        watching.add_done_callback(lambda _: self.stop())
        try:
            await super().run(rounds)
        finally:
            if not watching.cancel():
                watching.result()

    async def forget(self, addresses: list[str]) -> None:
        # In this order, or a round that ended in between would archive them again.
        await super().forget(addresses)
        self.archive.erase(addresses)

    async def advisers(self, peer: str) -> Neighborhood:
        return await self._view(peer, self.collection.shared_profile)

    async def own_view(self) -> Neighborhood:
        """With the private ratings, so for the person's eyes only."""
        return await self._view(self.name, self.collection.profile)

    def own_catalog(self) -> dict[str, Film]:
        """With the private films."""
        return {**self.library.fetched, **self.collection.films, **self.export.catalog}

    def live_neighborhood(self) -> Neighborhood | None:
        return self.host.neighborhood(self.name) if self.is_online else None

    async def _view(self, peer: str, own: Mapping[str, float]) -> Neighborhood:
        await self.neighborhood(peer)  # For the titles, and to refuse another name.
        others = {}
        for address, archived in self.archive.entries.items():
            others[address] = archived.profile
            self.library.fetched |= archived.films
        if live := self.live_neighborhood():
            held = live.profiles
            others |= {held.users[row]: held.profile(row) for row in range(1, len(held.users))}
        address = address_of(self.host.name, self.name)
        return await asyncio.to_thread(
            ranked, {**others, address: own}, address, self.host.settings
        )

    async def _watch(self) -> None:
        while not self.has_left:
            self.archive.expire()
            if await self.export.look_again():
                await self.share()
            await asyncio.sleep(WATCH_S)

    async def _archive_neighbors(self) -> None:
        await self.neighborhood(self.name)  # Titles can be fetched only while their raters are up.
        held, fresh = await self.driver.work(self._held_and_fresh)
        # Not the time now: a laptop that slept since then has not heard from anyone meanwhile.
        seen, self._last_round_ended = self._last_round_ended, time.time()
        titles, heard = self.library.catalog, {}
        for row in (row for row, user in enumerate(held.profiles.users) if user in fresh):
            address, profile = held.profiles.users[row], held.profiles.profile(row)
            if row <= held.neighbor_count or address in self.archive.entries:
                outside = (item for item in profile if item not in self.export.catalog)
                films = {item: titles[item] for item in outside if item in titles}
                heard[address] = Archived(profile, films, float(held.similarities[row]), seen)
        self.archive.note(heard)

    def _held_and_fresh(self) -> tuple[Neighborhood, set[str]]:
        held = self.host.neighborhood(self.name)
        assert held is not None
        return held, self.host.lately_heard(self.name)
