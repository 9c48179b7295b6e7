"""Titles of films that a host has never seen, from the hosts of those who rated them.

No one host is believed: a title must fit its film's id, or else have most of the raters behind it.
"""

import asyncio
import re
import time
from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, cast

import numpy as np

from gossipknn.core.addresses import host_in
from gossipknn.core.limits import MAX_NAME_LENGTH
from gossipknn.core.neighborhood import Neighborhood
from gossipknn.data.catalog import Catalog, Film
from gossipknn.data.titles import derived_id, split_year
from gossipknn.errors import InputError
from gossipknn.node.driver import Driver
from gossipknn.transport.questions import MAX_NAMES, Titles

ANSWER_WAIT_S = 0.5
ASK_AGAIN_AFTER_S = 60.0  # Of a host that did not answer.
MAX_FETCHED, MAX_PER_FETCH = 200_000, 20_000
MAX_GENRES = 20

_DERIVED_ID = re.compile(r".+:\d{4}", re.DOTALL)

Word = Mapping[str, Film | None]  # One host's, on the items that its peers rated. None: no title.


class Library:
    """With no catalog at all, and not even an empty one, a host neither has nor wants titles."""

    def __init__(self, driver: Driver, catalog: Catalog | None) -> None:
        self.own = catalog  # Told to any host that asks.
        self._told: dict[str, dict[str, Film | None]] = {}  # By host, as are the next two.
        self._remembered: Mapping[str, Word] = {}
        self._silent_since: dict[str, float] = {}
        self._driver = driver
        driver.answerer.serve(Titles, self._answer, public=True)

    @cached_property
    def fetched(self) -> Catalog:
        """What the other hosts' word amounts to."""
        claims = defaultdict(list)
        for host in sorted({*self._told, *self._remembered}):
            items = {**self._told.get(host, {}), **self._remembered.get(host, {})}
            films = self.told_by(host, items)
            for item in items:
                claims[item].append(films.get(item))
        return {item: film for item, said in claims.items() if (film := agreed_film(item, said))}

    @property
    def catalog(self) -> Catalog:
        own = self.own or {}
        return ChainMap(cast(Any, own), cast(Any, self.fetched)) if self.fetched else own

    def told_by(self, host: str, items: Iterable[str]) -> dict[str, Film]:
        told, remembered = self._told.get(host, {}), self._remembered.get(host, {})
        return {item: film for item in items if (film := remembered.get(item) or told.get(item))}

    def remember(self, words: Mapping[str, Word]) -> None:
        """What hosts that may now be absent have said, by host. It replaces the last."""
        self._remembered = words
        self._reconsider()

    def forget(self, host: str) -> None:
        """Drop what it answered, as it may no longer share those films."""
        self._silent_since.pop(host, None)
        if self._told.pop(host, None):
            self._reconsider()

    async def fetch_for(self, held: Neighborhood) -> None:
        """Ask for the titles that these profiles lack, from the host of each rater."""
        if self.own is None:
            return
        now, questions = time.monotonic(), list[tuple[str, list[str]]]()
        for host, items in _lacking_by_host(held, self.own).items():
            if (silent_since := self._silent_since.get(host)) is not None:
                if now - silent_since < ASK_AGAIN_AFTER_S:
                    continue
                self.forget(host)
            if host != self._driver.host.name:
                told, remembered = self._told.get(host, {}), self._remembered.get(host, {})
                new = [item for item in items if item not in told and not remembered.get(item)]
                starts = range(0, len(new), MAX_NAMES)
                questions += [(host, new[at : at + MAX_NAMES]) for at in starts]
        most = MAX_PER_FETCH // MAX_NAMES
        await asyncio.gather(*(self._fetch(*question) for question in questions[:most]))

    async def _fetch(self, host: str, items: list[str]) -> None:
        if not self._driver.connection.is_up.is_set():
            return
        if sum(map(len, self._told.values())) > MAX_FETCHED:
            self._told.clear()
            self._silent_since.clear()
        # Taken first, so that an answer which `forget` overtakes is lost with the rest.
        told, films = self._told.setdefault(host, {}), None
        with suppress(InputError):
            call = self._driver.caller.call
            films = await call(host, Titles(items), dict[str, Film], ANSWER_WAIT_S)
        if films is None:
            self._silent_since[host] = time.monotonic()
        told |= dict.fromkeys(items) | believable(films or {}, items)
        self._reconsider()

    def _reconsider(self) -> None:
        vars(self).pop("fetched", None)

    async def _answer(self, question: Titles, sender: str) -> dict[str, Film]:
        own = self.own or {}
        return {item: own[item] for item in question.items if item in own}


def believable(films: Catalog, items: Iterable[str]) -> dict[str, Film]:
    """Those of another host's films that are among `items`, and could be what their ids mean."""
    return {item: films[item] for item in items if item in films and _fits(item, films[item])}


def agreed_film(item: str, claims: list[Film | None]) -> Film | None:
    """What the raters' hosts make of a film, given one believable claim or None from each."""
    films = [film for film in claims if film]
    if len(films) == len(claims) == 1:
        return films[0]
    if not (votes := Counter((film.title, film.year) for film in films)):
        return None
    # Titles that fit one id differ only in case, accents and marks, and a tie goes to the plainest.
    title, year = min(votes, key=lambda claim: (-votes[claim], _marks_in(claim[0])))
    if not _DERIVED_ID.fullmatch(item) and 2 * votes[title, year] <= len(claims):
        return None
    lists = [dict.fromkeys(film.genres) for film in films if film.genres]  # Some sites give none.
    genres = Counter(genre for named in lists for genre in named)
    return Film(title, year, tuple(genre for genre in genres if 2 * genres[genre] > len(lists)))


def _fits(item: str, film: Film) -> bool:
    text, (title, year) = "".join((film.title, *film.genres)), split_year(film.title)
    if len(text) > 2 * MAX_NAME_LENGTH or len(film.genres) > MAX_GENRES:
        return False
    if not "".join(text.split()).isprintable():  # One unseen character can turn a title around.
        return False
    if _DERIVED_ID.fullmatch(item):
        return year is not None and film.year == year and derived_id(title, year) == item
    return film.year is None or 0 <= film.year <= 9999


def _marks_in(title: str) -> int:
    return sum(not letter.isalnum() for letter in title)


def _lacking_by_host(held: Neighborhood, catalog: Catalog) -> dict[str, set[str]]:
    lacking = defaultdict(set)
    for profiles in filter(None, (held.profiles, held.sample)):
        is_lacking = np.array([item not in catalog for item in profiles.items], np.bool_)
        positions = np.flatnonzero(is_lacking[profiles.columns])
        rows = np.searchsorted(profiles.offsets, positions, side="right") - 1
        hosts = {row: host_in(profiles.users[row]) for row in np.unique(rows).tolist()}
        for row, column in zip(rows.tolist(), profiles.columns[positions].tolist(), strict=True):
            lacking[hosts[row]].add(profiles.items[column])
    return lacking
