"""How titles are written: their years, articles and other names, and the ids made from them."""

import hashlib
import heapq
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
_ARTICLES = r"the|an?|l[aeo]s?|l['\u2019]|il|i|el|un[aeo]?|der|die|das|eine?|de[nt]?|het|en|os?"
_MOVED_ARTICLE = re.compile(rf"([^:]*), ({_ARTICLES})(:.*)?")
# In a whole entry: at the end of the title or of another name in brackets, or before a subtitle.
_FILED_NAME = re.compile(
    rf"(^|\((?:a\.k\.a\.? )?)([^()]+?), ((?=[A-Z])(?i:{_ARTICLES}))(?=$|\)| \(|:)"
)
_LEADING_ARTICLE = re.compile(r"^(the|an?) +(?=\S)")
_SUBTITLE = re.compile(r":| - ")
_NOT_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum())
# Only Latin accents go: in other scripts, a mark makes another letter.
_LETTERS = dict.fromkeys(range(0x300, 0x370), "") | str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "\u0131": "i"}
)
_CACHED_TITLES = 200_000  # A node searches one catalog again and again.
_RANKED_FILMS = 1_000  # A letter or two are part of most titles: rank only the likeliest.
_NAMING_FILMS = 100


def split_year(title: str) -> tuple[str, int | None]:
    """Take the year off the end of a title such as "Heat (1995)"."""
    title = title.strip()
    match = _YEAR.search(title, 1)
    return (title[: match.start()].rstrip(), int(match[1])) if match else (title, None)


def titled(title: str, year: int | None) -> str:
    return f"{title} ({year})" if year else title


def natural_title(title: str) -> str:
    """A title as people say it: "The Matrix (1999)" for "Matrix, The (1999)"."""

    def unfiled(name: re.Match[str]) -> str:
        return f"{name[1]}{name[3]}{' ' * name[3].isalpha()}{name[2]}"

    return _FILED_NAME.sub(unfiled, title) if ", " in title else title


def names_in(title: str) -> list[str]:
    """The names in "Seven (a.k.a. Se7en)": the whole, the main one, and each other one."""
    title = natural_title(title)
    return [title, _BRACKETS.sub("", title).strip() or title, *_BRACKETS.findall(title)]


def normalized(title: str) -> str:
    """A title without what sources differ on: case, accents, punctuation, a leading article."""
    text = title.casefold().strip()
    if moved := _MOVED_ARTICLE.fullmatch(text):
        text = f"{moved[2]} {moved[1]}{moved[3] or ''}"
    return letters_of(_LEADING_ARTICLE.sub("", text)) or text


def derived_id(title: str, year: int) -> str:
    """The id of a film outside the catalog, on which everyone who spells it alike agrees."""
    return f"{normalized(title)[: MAX_NAME_LENGTH - 5]}:{year}"


def item_naming(catalog: Catalog) -> str:
    """A short text that is equal for whole catalogs that give the same ids to the same films.

    Only the lowest ids count, so that adding new films to a catalog does not split its network.
    """
    if not catalog:
        return "none"
    items = heapq.nsmallest(_NAMING_FILMS, catalog, key=lambda item: (len(item), item))
    pairs = "\n".join(f"{item} {normalized(catalog[item].title)}" for item in items)
    return hashlib.sha256(pairs.encode()).hexdigest()[:8]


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
        spelling = normalized(title)
        if year is None:
            return self._by_title.get(spelling, [])
        for index in (self._by_title, self._by_short_title):
            items = [item for item in index.get(spelling, []) if self._catalog[item].year == year]
            if items:
                return items
        return []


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
    items = TitleIndex(_with_words(catalog, title, year)).matches(title, year)
    if len(items) == 1:
        return items[0], catalog[items[0]]
    if items:
        choices = "; ".join(f"{catalog[item].title}, id {item}" for item in items[:5])
        raise InputError(f"{titled(title, year)!r} may be several films: choose among {choices}")
    if year is None:
        raise InputError(f"give the year of {title!r} too, so that others' ratings of it match")
    return derived_id(title, year), Film(titled(title, year), year)


def exact_films(catalog: Catalog, text: str) -> list[str]:
    """The film with that id or else those with that very title, in the year if one is given."""
    if text.strip() in catalog:
        return [text.strip()]
    found: list[str] = []
    for title, year in _readings(text):
        wanted = normalized(title)
        films = _with_words(catalog, title, year)
        found += sorted(item for item, film in films.items() if wanted in _spellings(film.title))
    return list(dict.fromkeys(found))


def find_films(catalog: Catalog, text: str, limit: int = 20) -> list[str]:
    """The ids of the films that `text` may mean, likeliest first."""
    ranked = []
    for title, year in _readings(text):
        wanted = normalized(title)
        films = _with_words(catalog, title, year)
        rough = (
            (not _cached_letters(film.title).startswith(wanted), len(film.title), item)
            for item, film in films.items()
        )
        # Of a short title, more has been typed.
        for _, length, item in heapq.nsmallest(max(limit, _RANKED_FILMS), rough):
            spellings = _spellings(films[item].title)
            starts = any(spelling.startswith(wanted) for spelling in spellings)
            if starts or _has_words(films[item].title, title):
                ranked.append((wanted not in spellings, not starts, length, item))
    by_id = [text.strip()] if text.strip() in catalog else []
    return list(dict.fromkeys(by_id + [rank[-1] for rank in sorted(ranked)]))[:limit]


def _readings(text: str) -> list[tuple[str, int | None]]:
    """Each title and year that a search may mean: "Blade Runner 2049" reads like "Heat 1995"."""
    text = text.strip()[:MAX_NAME_LENGTH]
    texts = (text, re.sub(r",? (\d{4})$", r" (\1)", text)) if text else ()
    return list(dict.fromkeys(map(split_year, texts)))


def _with_words(catalog: Catalog, title: str, year: int | None) -> dict[str, Film]:
    """The films of a year whose title holds every word: a quick sieve before closer looks."""
    words = _words_of(title)
    if not words and not letters_of(title):
        return {item: film for item, film in catalog.items() if title in film.title}
    films = catalog
    if year is not None:
        films = {item: film for item, film in films.items() if film.year == year}
    for word in sorted(words, key=len, reverse=True) or [letters_of(title)]:
        films = {item: film for item, film in films.items() if word in _cached_letters(film.title)}
    return dict(films)


def _has_words(title: str, search: str) -> bool:
    """A word may span several only from the start of one: "Lost Ark" has no "star"."""
    parts = [letters_of(part) for part in title.split()]
    return all(
        any(word in part or "".join(parts[at:]).startswith(word) for at, part in enumerate(parts))
        for word in _words_of(search)
    )


def _words_of(search: str) -> set[str]:
    return {letters_of(word) for word in re.findall(r"\w+", search)} - {"", "the", "a", "an"}


def letters_of(text: str) -> str:
    """Only the letters and digits, in lower case and without accents."""
    text = text.replace("&", "and")
    if text.isascii():  # Nine titles in ten, and ten times as quick.
        return text.encode().translate(None, _NOT_ALPHANUMERIC).lower().decode()
    text = unicodedata.normalize("NFKD", text).casefold().translate(_LETTERS)
    return "".join(letter for letter in text if unicodedata.category(letter)[0] in "LMN")


_cached_letters = lru_cache(maxsize=_CACHED_TITLES)(letters_of)


@lru_cache(maxsize=_CACHED_TITLES)
def _spellings(catalog_title: str) -> tuple[str, ...]:
    """The normalized titles in an entry such as "Seven (a.k.a. Se7en) (1995)"."""
    title = split_year(catalog_title)[0]
    spellings = {title, _BRACKETS.sub("", title), *_BRACKETS.findall(title)}
    return tuple(set(map(normalized, spellings)) - {""})
