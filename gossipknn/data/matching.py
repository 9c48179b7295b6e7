"""Which film a title means. Exports, search and typed titles all ask here.

A wrong film is worse than none, so a title is taken for a film only when no other fits as well.
"""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from rapidfuzz.fuzz import ratio

from gossipknn.core.limits import MAX_NAME_LENGTH
from gossipknn.data.catalog import Catalog, Film
from gossipknn.data.titles import derived_id, letters_of, names_in, normalized, split_year, titled
from gossipknn.errors import InputError

_NUMERALS = (
    "i ii iii iv v vi vii viii ix x xi xii xiii",
    "one two three four five six seven eight nine ten eleven twelve thirteen",
)
_DIGITS = {word: str(at) for words in _NUMERALS for at, word in enumerate(words.split(), 1)}
_FILLERS = {"", "the", "a", "an", "and", "part", "pt", "vol", "volume", "episode", "chapter"}
_WORD_BREAK = re.compile(r"[\s:/\-\u2013\u2014]+")
_PART_BREAK = re.compile(r":| [-\u2013\u2014] ")
_OWNER = re.compile(r"^\S+ [^:]*?(?:['\u2019]s|s['\u2019]) ")  # "Monty Python's Life of Brian"
_STEM_LETTERS = 4  # Only titles with words that begin alike are compared.
_MISSPELLED, _FAINTLY_ALIKE = 88, 70  # Percent of letters in common.
_CACHED_TITLES = 200_000  # A node searches one catalog again and again.
_RANKED_FILMS = 1_000  # A letter or two are part of most titles: rank only the likeliest.
_CHOICES = 10


class Match(NamedTuple):
    item: str | None = None  # The one film that fits.
    is_sure: bool = False  # If not, tell the person what their title was taken for.
    candidates: tuple[str, ...] = ()  # With no `item`, the films to choose from, likeliest first.


class _Fit(IntEnum):
    """How well a title fits a film's, best first."""

    SAME = 0  # But for case, accents, punctuation and a leading article.
    OTHER_NAME = 1  # "Se7en" for "Seven (a.k.a. Se7en)"
    REWORDED = 2  # "Nymphomaniac: Vol. 2" for "Nymphomaniac: Volume II"
    SHORTENED = 3  # "The Empire Strikes Back" for "Star Wars: Episode V - The Empire Strikes Back"
    MISSPELLED = 4
    OVERLAPPING = 5  # "Precious: Based on a Novel" for "Precious"
    NONE = 6


class _Attempt(NamedTuple):
    fit: _Fit  # This or better,
    years_apart: int  # and this or fewer.


# The first step that finds any film decides. Sites often date a film a year apart, as one goes by
# its first festival and another by its release.
_SURE = (_Attempt(_Fit.SAME, 0), _Attempt(_Fit.OTHER_NAME, 0))
_LIKELY = (_Attempt(_Fit.REWORDED, 0), _Attempt(_Fit.REWORDED, 1), _Attempt(_Fit.SHORTENED, 0))
_DOUBTFUL = (
    _Attempt(_Fit.OVERLAPPING, 0),
    _Attempt(_Fit.MISSPELLED, 1),
    _Attempt(_Fit.REWORDED, 2),
)
_MOST_YEARS_APART = max(step.years_apart for step in _DOUBTFUL)


class _Name(NamedTuple):
    """One of a film's names, in the forms that are compared."""

    spelling: str
    words: tuple[str, ...]  # With numbers as digits, and without fillers.
    wording: str  # Those words, joined.
    parts: frozenset[str]  # The wording of its title and of each subtitle.
    numbers: frozenset[str]  # Which tell a sequel from its forerunner.


class Matcher:
    """Matches many titles against one catalog. It indexes a year when it is first asked for."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._by_year: dict[int | None, list[str]] = defaultdict(list)
        self._by_stem: dict[int | None, dict[str, list[str]]] = {}
        for item, film in catalog.items():
            self._by_year[film.year].append(item)

    def match(self, titles: Iterable[str], year: int | None) -> Match:
        """The film that goes by any of these titles. No year means any."""
        names = [_names_of(title) for title in titles]
        found = sorted(
            (fit, _years_apart(year, self._catalog[item].year), len(item), item)
            for item in self._near({stem for title in names for stem in _stems(title)}, year)
            if (fit := min(_fit(title, _names_in(self._catalog[item])) for title in names))
            is not _Fit.NONE
        )
        # With no year to bear it out, a film that others know by this name is just as likely.
        for step in (*_SURE[year is None :], *_LIKELY):
            items = _passing(found, [step])
            if len(items) == 1:
                return Match(items[0], step in _SURE)
            if items:
                return Match(candidates=items)
        return Match(candidates=_passing(found, _DOUBTFUL))

    def _near(self, stems: set[str], year: int | None) -> set[str]:
        years = [one for one in self._by_year if _years_apart(year, one) <= _MOST_YEARS_APART]
        indexes = map(self._index, years)
        return {item for index in indexes for stem in stems for item in index.get(stem, ())}

    def _index(self, year: int | None) -> dict[str, list[str]]:
        if year not in self._by_stem:
            index = defaultdict(list)
            for item in self._by_year[year]:
                for stem in _stems(_names_in(self._catalog[item])):
                    index[stem].append(item)
            self._by_stem[year] = index
        return self._by_stem[year]


def match_film(catalog: Catalog, text: str) -> Match:
    """The film that a person types: a title, with its year or without, or else an id.

    "300" is the film of that title, and "id 300" the one with that id.
    """
    matches = [
        Matcher(_sieved(catalog, title)).match([title], year) for title, year in _readings(text)
    ]
    item = text.strip() if text.strip() in catalog else text.strip().removeprefix("id ")
    if item in catalog and not any(_is_named(catalog, match, text) for match in matches):
        return Match(item, is_sure=True)
    return max(
        matches,
        key=lambda one: (one.is_sure, bool(one.item), bool(one.candidates)),
        default=Match(),
    )


def find_films(catalog: Catalog, text: str, limit: int | None = 20) -> list[str]:
    """The films that a search may mean, likeliest first."""
    ranked = []
    for title, year in _readings(text):
        wanted, films = normalized(title), _with_words(catalog, title, year)
        rough = (
            (not _cached_letters(film.title).startswith(wanted), len(film.title), item)
            for item, film in films.items()
        )
        # Of a short title, more has been typed.
        for _, length, item in heapq.nsmallest(max(limit or len(films), _RANKED_FILMS), rough):
            spellings = [name.spelling for name in _names_in(films[item])]
            starts = any(spelling.startswith(wanted) for spelling in spellings)
            if starts or _has_words(films[item].title, title):
                ranked.append((wanted not in spellings, not starts, length, item))
    match = match_film(catalog, text)
    first = [match.item] if match.item else match.candidates
    by_id = [text.strip()] if text.strip() in catalog else []
    return list(dict.fromkeys([*first, *(rank[-1] for rank in sorted(ranked)), *by_id]))[:limit]


def new_film(text: str) -> tuple[str, Film]:
    """The id and film for a typed "Title (Year)" that the catalog lacks."""
    title, year = split_year(text)
    if not 0 < len(title) <= MAX_NAME_LENGTH - 7 or "\0" in title:
        raise InputError(f"give a title of 1 to {MAX_NAME_LENGTH - 7} printable characters")
    if year is None or year < 1000:
        raise InputError(
            f"give the year too, as in '{title} (1999)', so that others' ratings of it match"
        )
    return derived_id(title, year), Film(titled(title, year), year)


def might_be(film: Film, films: Catalog) -> list[str]:
    """Every film that could be this one under another year or spelling. It errs on that side."""
    names = _names_in(film)

    def could_be(other: Film) -> bool:
        others = _names_in(other)
        if film.year and _years_apart(film.year, other.year) > _MOST_YEARS_APART:
            return _fit(names, others) <= _Fit.MISSPELLED
        return any(
            _overlap(name, other) or ratio(name.wording, other.wording) >= _FAINTLY_ALIKE
            for name in names
            for other in others
        )

    return [item for item, other in films.items() if could_be(other)]


def _fit(names: tuple[_Name, ...], films: tuple[_Name, ...]) -> _Fit:
    """Both are as `_names_of` gives them: the whole title first, and the other names last."""
    if names[0].spelling in (film.spelling for film in films[:2]):
        return _Fit.SAME
    return min(_fit_of_names(name, film) for name in names for film in films)


def _fit_of_names(name: _Name, film: _Name) -> _Fit:
    if name.spelling == film.spelling:
        return _Fit.OTHER_NAME
    if name.wording == film.wording:
        return _Fit.REWORDED
    # One word of a subtitle says too little: "War" is not "Charlie Wilson's War".
    if name.parts < film.parts and (len(name.words) > 1 or name.words[0] == film.words[0]):
        return _Fit.SHORTENED
    if name.numbers == film.numbers and ratio(name.wording, film.wording) >= _MISSPELLED:
        return _Fit.MISSPELLED
    return _Fit.OVERLAPPING if _overlap(name, film) else _Fit.NONE


def _overlap(name: _Name, other: _Name) -> bool:
    """Whether the shorter is a part of the longer, or several words at its start or end."""
    if len(name.words) > len(other.words):
        name, other = other, name
    count = len(name.words)
    ends = other.words[:count], other.words[-count:]
    return name.parts <= other.parts or (count > 1 and name.words in ends)


def _passing(
    found: Sequence[tuple[_Fit, int, int, str]], steps: Iterable[_Attempt]
) -> tuple[str, ...]:
    return tuple(
        item
        for fit, years_apart, _, item in found
        if any(fit <= step.fit and years_apart <= step.years_apart for step in steps)
    )[:_CHOICES]


def _years_apart(year: int | None, films: int | None) -> int:
    """A catalog may lack the year of a film that was not out yet."""
    return 0 if year is None else 1 if films is None else abs(year - films)


def _is_named(catalog: Catalog, match: Match, text: str) -> bool:
    """Whether the match is by that very title."""
    films = (catalog[item] for item in filter(None, (match.item, *match.candidates)))
    return any(normalized(text) == name.spelling for film in films for name in _names_in(film))


def _names_in(film: Film) -> tuple[_Name, ...]:
    return _names_in_entry(film.title)


@lru_cache(maxsize=_CACHED_TITLES)
def _names_in_entry(title: str) -> tuple[_Name, ...]:
    return _names_of(split_year(title)[0])


def _names_of(title: str) -> tuple[_Name, ...]:
    return tuple(map(_name, dict.fromkeys(filter(None, names_in(title))))) or (_name(title),)


def _name(text: str) -> _Name:
    spelling = normalized(text)
    parts = [_words(part) for part in _PART_BREAK.split(_OWNER.sub(r"\g<0>:", text))]
    if len(parts) > 1 and parts[0] and parts[0][-1].isdecimal():  # "Star Trek II: The Wrath..."
        parts.insert(1, [parts[0].pop()])
    words = tuple(chain.from_iterable(parts)) or (spelling,)
    return _Name(
        spelling,
        words,
        "".join(words),
        frozenset(map("".join, filter(None, parts))) or frozenset(words),
        frozenset(filter(str.isdecimal, words)),
    )


def _words(text: str) -> list[str]:
    words = map(letters_of, _WORD_BREAK.split(text))
    return [_DIGITS.get(word, word) for word in words if word not in _FILLERS]


def _stems(names: Iterable[_Name]) -> set[str]:
    forms = (form for name in names for form in (name.spelling, name.wording, *name.words))
    return {form[:_STEM_LETTERS] for form in forms}


def _readings(text: str) -> list[tuple[str, int | None]]:
    """Each title and year that a text may mean: "Blade Runner 2049" reads like "Heat 1995"."""
    text = text.strip()[:MAX_NAME_LENGTH]
    texts = (text, re.sub(r",? (\d{4})$", r" (\1)", text)) if text else ()
    return list(dict.fromkeys(map(split_year, texts)))


def _sieved(catalog: Catalog, title: str) -> Catalog:
    """The films worth indexing for one title: those that hold the start of one of its words."""
    if not (words := _words(title)):
        return catalog
    if not (stems := [word[:_STEM_LETTERS] for word in words if not word.isdecimal()]):
        return _with_numbers(catalog, words)
    holds_one = re.compile("|".join(stems)).search
    return {item: film for item, film in catalog.items() if holds_one(_cached_letters(film.title))}


def _with_numbers(catalog: Catalog, numbers: list[str]) -> Catalog:
    """Those whose title may hold one of these, in digits or spelled out."""
    spelled = [word for word, digits in _DIGITS.items() if digits in numbers]
    # "9/11" is also 911, and 10000 is also "10,000".
    forms = (r"\W*".join(form) for form in (*numbers, "".join(numbers), *spelled))
    holds_one = re.compile(rf"(?<![^\W_])(?:{'|'.join(forms)})(?![^\W_])", re.I).search
    return {
        item: film
        for item, film in catalog.items()
        if not film.title.isascii() or holds_one(film.title)
    }


def _with_words(catalog: Catalog, title: str, year: int | None) -> Catalog:
    """The films of a year whose title holds every word: a quick sieve before closer looks."""
    words = _searched_words(title)
    if not words and not letters_of(title):
        return {item: film for item, film in catalog.items() if title in film.title}
    films = catalog
    if year is not None:
        films = {item: film for item, film in films.items() if film.year == year}
    for word in sorted(words, key=len, reverse=True) or [letters_of(title)]:
        films = {item: film for item, film in films.items() if word in _cached_letters(film.title)}
    return films


def _has_words(title: str, search: str) -> bool:
    """A word may span several only from the start of one: "Lost Ark" has no "star"."""
    parts = [letters_of(part) for part in title.split()]
    return all(
        any(word in part or "".join(parts[at:]).startswith(word) for at, part in enumerate(parts))
        for word in _searched_words(search)
    )


def _searched_words(search: str) -> set[str]:
    return {letters_of(word) for word in re.findall(r"\w+", search)} - {"", "the", "a", "an"}


_cached_letters = lru_cache(maxsize=_CACHED_TITLES)(letters_of)
