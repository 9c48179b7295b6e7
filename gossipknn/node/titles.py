"""Titles of films that a host has never seen, fetched from the hosts of those who rated them."""

import asyncio
import time
from collections import ChainMap, defaultdict
from contextlib import suppress
from typing import Any, cast

import numpy as np

from gossipknn.core.addresses import host_in
from gossipknn.core.limits import MAX_NAME_LENGTH
from gossipknn.core.ratings import Ratings
from gossipknn.data.catalog import Catalog, Film
from gossipknn.errors import InputError
from gossipknn.node.driver import Driver
from gossipknn.transport.questions import MAX_NAMES, Titles

ANSWER_WAIT_S = 0.5
ASK_AGAIN_AFTER_S = 60.0
MAX_FETCHED, MAX_PER_FETCH = 200_000, 20_000
MAX_GENRES = 20


class Library:
    """With no catalog at all, and not even an empty one, a host neither has nor wants titles."""

    def __init__(self, driver: Driver, catalog: Catalog | None) -> None:
        self.own = catalog  # Told to any host that asks.
        self.fetched: dict[str, Film] = {}
        self._asked_at: dict[str, float] = {}
        self._driver = driver
        driver.answerer.serve(Titles, self._answer, public=True)

    @property
    def catalog(self) -> Catalog:
        own = self.own or {}
        return ChainMap(cast(Any, own), self.fetched) if self.fetched else own

    async def fetch_for(self, profiles: Ratings) -> None:
        """Ask for the titles that these profiles lack, each from the host of its first rater."""
        if self.own is None:
            return
        columns = np.flatnonzero(np.bincount(profiles.columns)).tolist()
        own, items, now = self.own, profiles.items, time.monotonic()
        lacking = [
            column
            for column in columns
            if (item := items[column]) not in own
            and item not in self.fetched
            and now - self._asked_at.get(item, -np.inf) > ASK_AGAIN_AFTER_S
        ][:MAX_PER_FETCH]
        if not lacking:
            return
        # Row 0 is the peer's own, whose titles only others can have.
        first_rater = np.zeros(columns[-1] + 1, np.int64)
        rows = np.repeat(np.arange(len(profiles.users)), profiles.lengths)
        first_rater[profiles.columns[::-1][rows[::-1] > 0]] = rows[::-1][rows[::-1] > 0]
        by_host = defaultdict(list)
        for column in lacking:
            by_host[host_in(profiles.users[first_rater[column]])].append(items[column])
        await asyncio.gather(
            *(
                self._fetch(host, wanted[at : at + MAX_NAMES])
                for host, wanted in by_host.items()
                for at in range(0, len(wanted), MAX_NAMES)
            )
        )

    async def _fetch(self, host: str, items: list[str]) -> None:
        films = None
        if host != self._driver.host.name:
            with suppress(InputError):
                call = self._driver.caller.call
                films = await call(host, Titles(items), dict[str, Film], ANSWER_WAIT_S)
        for table in self.fetched, self._asked_at:
            if len(table) > MAX_FETCHED:
                table.clear()
        for item in items:
            if films and item in films and _is_modest(films[item]):
                self.fetched[item] = films[item]
            else:
                self._asked_at[item] = time.monotonic()

    async def _answer(self, question: Titles, sender: str) -> dict[str, Film]:
        own = self.own or {}
        return {item: own[item] for item in question.items if item in own}


def _is_modest(film: Film) -> bool:
    length = len(film.title) + sum(map(len, film.genres))
    is_dated = film.year is None or 0 <= film.year <= 9999
    return length <= 2 * MAX_NAME_LENGTH and len(film.genres) <= MAX_GENRES and is_dated
