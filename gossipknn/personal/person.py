"""One person and their club: before they agree, while their node shares, and after they leave."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property, partial
from threading import Thread
from typing import Literal

from msgspec.structs import replace

from gossipknn.core.settings import Settings
from gossipknn.data.background import Background
from gossipknn.data.catalog import Film
from gossipknn.data.generate import known_films
from gossipknn.data.matching import Matcher
from gossipknn.data.titles import split_year
from gossipknn.errors import InputError
from gossipknn.personal import membership
from gossipknn.personal.catalog import background_for
from gossipknn.personal.collection import Collection
from gossipknn.personal.export import ExportReader
from gossipknn.personal.member import Member
from gossipknn.personal.state import Preferences
from gossipknn.transport.access import Access

log = logging.getLogger(__name__)

Standing = Literal["new", "left", "connecting", "online", "offline", "refused", "revoked"]


@dataclass(eq=False)
class Person:
    """There is no `member`, and so no line to the club, until `agree`."""

    name: str
    access: Access
    collection: Collection
    export: ExportReader
    catalog_source: str | None = None  # Where to look for public ratings.
    chosen: Mapping[str, object] = field(default_factory=dict)  # Settings from the command line.
    takes_drops: bool = True  # Not if the command names an export, which a restart would read.

    def __post_init__(self) -> None:
        self.member: Member | None = None
        self.background: Background | None = None  # Even while it is switched off.
        self.background_problem = ""
        self.farewell: membership.Farewell | None = None  # What came of leaving, if it is known.
        self._running: asyncio.Task[None] | None = None
        self._stopping, self._wants_background = asyncio.Event(), asyncio.Event()
        self._deciding = asyncio.Lock()

    @property
    def standing(self) -> Standing:
        if not (member := self.member):
            last = membership.membership_in(self.collection.state, self.access)
            return "left" if last and last.has_left else "new"
        if member.is_revoked:
            return "revoked"
        connection = member.driver.connection
        if connection.is_up.is_set():
            return "online" if member.is_online else "connecting"
        if connection.is_refused:
            return "refused"
        return "connecting" if connection.problem in ("", "not yet connected") else "offline"

    @property
    def preferences(self) -> Preferences:
        return self.collection.state.preferences or Preferences()

    @cached_property
    def well_known(self) -> list[str]:
        """Films of the catalog for a newcomer to rate."""
        match = Matcher(self.export.catalog).match
        found = (match([split_year(film.title)[0]], film.year).item for film in known_films())
        return list(dict.fromkeys(filter(None, found)))

    def catalog(self) -> dict[str, Film]:
        """With the private films, so for the person's eyes only."""
        if self.member:
            return self.member.own_catalog()
        return {**self.collection.films, **self.export.catalog}

    def prefer(self, **wishes: bool | None) -> None:
        """None leaves a preference as it is."""
        if changes := {name: wish for name, wish in wishes.items() if wish is not None}:
            self.collection.state.preferences = replace(self.preferences, **changes)
        if changes.get("background"):
            self._wants_background.set()

    async def settings(self) -> Settings:
        state = self.collection.state
        return await membership.settings_for(state, self.access, self.export.naming, self.chosen)

    async def agree(self, settings: Settings | None = None) -> None:
        """Note the yes, and start sharing."""
        async with self._deciding:
            if self.member:
                return
            settings = settings or await self.settings()
            member = Member(self.name, self.access, settings, self.collection, self.export)
            membership.join(self.collection.state, self.name, self.access, settings)
            await self._share_through(member)
            self.member, self._running = member, asyncio.create_task(member.run())
            self._running.add_done_callback(self._end)

    async def share(self) -> None:
        """Call it after any change, even a private one."""
        if self.member:
            await self._share_through(self.member)

    async def leave(self) -> None:
        """If it raises, sharing has stopped all the same, and it can be called again."""
        async with self._deciding:
            await self._stop_member()
            self.farewell = None
            self.farewell = await membership.withdraw(self.collection.state)

    def stop(self) -> None:
        self._stopping.set()

    async def run(self) -> None:
        """Until `stop`, or until the node ends by itself, as after `gossipknn leave`."""
        fetching = asyncio.create_task(self._fetch_background())
        try:
            await self._stopping.wait()
        finally:
            fetching.cancel()
            await self._stop_member()

    async def _fetch_background(self) -> None:
        """Nothing waits for this, as the server that has the ratings may be down for weeks."""
        if not self.catalog_source:
            return
        if not self.preferences.background:
            await self._wants_background.wait()
        self.background_problem = "They are being fetched."
        try:
            fetch = partial(background_for, self.catalog_source, self.export.naming)
            self.background, self.background_problem = await _in_daemon(fetch), ""
        except (InputError, OSError) as error:
            log.info("no public ratings: %s", error)
            self.background_problem = "They could not be fetched. The next start tries again."
        await self.share()

    async def _share_through(self, member: Member) -> None:
        member.background = self.background if self.preferences.background else None
        await member.share()

    async def _stop_member(self) -> None:
        member, running, self.member, self._running = self.member, self._running, None, None
        if member and running:
            running.remove_done_callback(self._end)
            member.stop()
            await running

    def _end(self, _: object) -> None:
        self.stop()


def _in_daemon(work: Callable[[], Background | None]) -> "asyncio.Future[Background | None]":
    """Unlike `to_thread`, a download that hangs does not hold up Ctrl-C."""
    outcome: Future[Background | None] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(outcome)
