"""Telling that two titles mean one film, and finding films by title."""

import re
import unicodedata
from collections import defaultdict
from functools import lru_cache

from gossipknn.core.limits import MAX_NAME_LENGTH
from gossipknn.data.catalog import Catalog, Film
from gossipknn.errors import InputError

_YEAR = re.compile(r"\((\d{4})(?:[-\u2013]\d{0,4})?\)$")
_BRACKETS = re.compile(r"\((?:a\.k\.a\.? )?([^()]*)\)")
# MovieLens files a title under its second word: "Matrix, The", "Buono, Il".
_MOVED_ARTICLE = re.compile(
    r"([^:]*), (the|an?|l[aeo]s?|l'|il|i|el|un[aeo]?|der|die|das|eine?|de[nt]?|het|en|os?)(:.*)?"
)
_SUBTITLE = re.compile(r":| - ")
_LETTERS = str.maketrans(
    {"&": " and ", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "\u0131": "i"}
)


def split_year(title: str) -> tuple[str, int | None]:
    """Take the year off the end of a title such as "Heat (1995)"."""
    title = title.strip()
    match = _YEAR.search(title, 1)
    return (title[: match.start()].rstrip(), int(match[1])) if match else (title, None)


def titled(title: str, year: int | None) -> str:
    return f"{title} ({year})" if year else title


def normalized(title: str) -> str:
    """A title without what sources differ on: case, accents, punctuation, a leading article."""
    text = unicodedata.normalize("NFKD", title).casefold().strip().replace("\u2019", "'")
    if moved := _MOVED_ARTICLE.fullmatch(text):
        text = f"{moved[2]} {moved[1]}{moved[3] or ''}"
    # Only Latin accents go: in other scripts, a mark makes another letter.
    text = re.sub("[\u0300-\u036f]", "", text).translate(_LETTERS)
    text = re.sub(r"^(the|an?) +(?=\S)", "", text)
    return "".join(letter for letter in text if unicodedata.category(letter)[0] in "LMN") or text


def derived_id(title: str, year: int | None) -> str:
    """The id of a film outside the catalog, on which everyone who spells it alike agrees."""
    return f"{normalized(title)[: MAX_NAME_LENGTH - 5]}:{year or ''}"


@lru_cache(maxsize=200_000)  # A node searches one catalog again and again.
def _spellings(catalog_title: str) -> tuple[str, ...]:
    """The normalized titles in an entry such as "Seven (a.k.a. Se7en) (1995)"."""
    title = split_year(catalog_title)[0]
    spellings = [title, _BRACKETS.sub("", title), *_BRACKETS.findall(title)]
    return tuple(dict.fromkeys(filter(None, map(normalized, spellings))))


class TitleIndex:
    """Matches titles against a catalog, where a wrong match is worse than none."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._by_title: dict[str, list[str]] = defaultdict(list)
        self._by_short_title: dict[str, list[str]] = defaultdict(list)
        for item, film in catalog.items():
            for spelling in _spellings(film.title):
                self._by_title[spelling].append(item)
            short, *subtitles = _SUBTITLE.split(film.title)
            if subtitles:
                self._by_short_title[normalized(short)].append(item)

    def matches(self, title: str, year: int | None) -> list[str]:
        """The items of that title and year: one if the match is sure. No year means any."""
        for index in (self._by_title, self._by_short_title):
            items = index.get(normalized(title), [])
            if found := [item for item in items if year in (None, self._catalog[item].year)]:
                return found
        return []

    def near_misses(self, title: str, year: int | None) -> list[str]:
        """Items of that title from a year before or after, as sources date some films apart."""
        return [*self.matches(title, year - 1), *self.matches(title, year + 1)] if year else []


def identify_film(catalog: Catalog, title: str, year: int | None = None) -> tuple[str, Film]:
    """The item id and film for a title that a person types, in the catalog or not.

    The year may be part of the title, as in "Heat (1995)".
    """
    title, written_year = split_year(title)
    year = year or written_year
    if not 0 < len(title) <= MAX_NAME_LENGTH:
        raise InputError(f"give a title of 1 to {MAX_NAME_LENGTH} characters")
    if year is not None and not 1000 <= year <= 9999:
        raise InputError(f"{year} is not a film's year: write all four digits")
    items = TitleIndex(catalog).matches(title, year)
    if len(items) == 1:
        return items[0], catalog[items[0]]
    if items:
        choices = "; ".join(f"{catalog[item].title}, id {item}" for item in items[:5])
        raise InputError(f"{titled(title, year)!r} may be several films: choose among {choices}")
    if year is None:
        raise InputError(f"give the year of {title!r} too, so that others' ratings of it match")
    return derived_id(title, year), Film(titled(title, year), year)


def find_films(catalog: Catalog, text: str, limit: int = 20) -> list[str]:
    """The ids of the films that `text` may mean, likeliest first."""
    return [item for _, item in sorted(_ranked(catalog, text))[:limit]]


def exact_films(catalog: Catalog, text: str) -> list[str]:
    """The film with that id or else those with that very title, in the year if one is given."""
    if text.strip() in catalog:
        return [text.strip()]
    return [item for rank, item in sorted(_ranked(catalog, text)) if rank[0] == _EXACT]


_ID, _EXACT, _START, _PART = range(4)


def _ranked(catalog: Catalog, text: str) -> list[tuple[tuple[int, int], str]]:
    text = text.strip()[:MAX_NAME_LENGTH]
    # "Blade Runner 2049" is a title, and "Heat 1995" a title and a year: try both readings.
    readings = {split_year(text), split_year(re.sub(r",? (\d{4})$", r" (\1)", text))}
    ranked = {text: (_ID, 0)} if text in catalog else {}
    for title, year in readings:
        wanted = normalized(title)
        words = [normalized(word) for word in re.findall(r"\w+", title)]
        words = [word for word in words if word not in ("the", "a", "an")] or [wanted]
        for item, film in catalog.items() if wanted else ():
            if year not in (None, film.year):
                continue
            spellings = _spellings(film.title)
            if wanted in spellings:
                kind = _EXACT
            elif any(spelling.startswith(wanted) for spelling in spellings):
                kind = _START
            elif any(all(word in spelling for word in words) for spelling in spellings):
                kind = _PART
            else:
                continue
            rank = (kind, len(film.title))  # Of a short title, more has been typed.
            ranked[item] = min(rank, ranked.get(item, rank))
    return [(rank, item) for item, rank in ranked.items()]
