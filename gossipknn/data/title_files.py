"""The files that give titles and IMDb ids beside the ratings."""

import csv
import io
from collections.abc import Iterator
from functools import lru_cache

from gossipknn.data.catalog import Catalog, Film
from gossipknn.data.columns import ITEM_ID_NAMES
from gossipknn.data.files import TITLE_FILES, File, find, text_of
from gossipknn.data.layout import DOUBLE_COLON, find_header, plain, rows_of
from gossipknn.data.titles import split_year, titled
from gossipknn.errors import InputError

# u.item has a flag for each of these, after five other fields and a flag for "unknown".
_ML_100K_GENRES = (
    *("Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary"),
    *("Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi"),
    *("Thriller", "War", "Western"),
)

_SYNONYMS = {"movietitle": "title", "releaseyear": "year", "genre": "genres", "class": "genres"}


def read_catalog(folder: File) -> dict[str, Film]:
    """The films in a folder's title file; none if it has no such file."""
    file = find(folder, TITLE_FILES)
    if file is None:
        return {}
    catalog = {}
    for item, record in _records(file, "title"):
        if title := " ".join(record.get("title", "").split()):
            year = split_year(title)[1]
            if year is None and record.get("year", "").isdecimal():
                year = int(record["year"][:4])
                title = titled(title, year)
            catalog[item] = Film(title, year, _genres_in(record.get("genres", "")))
    return catalog


def catalog_text(catalog: Catalog) -> str:
    """A movies.csv."""
    table = csv.writer(text := io.StringIO())
    table.writerow(["movieId", "title", "year", "genres"])
    table.writerows(
        (item, film.title, film.year, "|".join(film.genres))
        for item, film in sorted(catalog.items())
    )
    return text.getvalue()


def read_imdb_links(folder: File) -> dict[int, str]:
    """The item for each IMDb number in a folder's links.csv."""
    file = find(folder, ["links.csv"])
    records = _records(file, "imdbid") if file else ()
    return {number: item for item, row in records if (number := imdb_number(row.get("imdbid", "")))}


def imdb_number(text: str) -> int | None:
    """The same for tt0114709, 0114709 and, once a spreadsheet has saved it, 114709."""
    digits = text.lower().removeprefix("tt")
    return int(digits) if digits.isdecimal() and len(digits) < 12 else None


@lru_cache(maxsize=4_096)  # Films share a few lists, which then take no memory of their own.
def _genres_in(text: str) -> tuple[str, ...]:
    genres = map(str.strip, text.split("|"))
    return tuple(name for name in genres if name not in ("", "(no genres listed)"))


def _records(file: File, needed: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's item id, and its fields by column name."""
    try:
        yield from _parsed(file, text_of(file.read_bytes()), needed)
    except InputError as error:
        raise InputError(f"cannot read {file}: {error}") from error


def _parsed(file: File, text: str, needed: str) -> Iterator[tuple[str, dict[str, str]]]:
    if file.name.lower() == "u.item":
        for _, fields in rows_of(text, "|"):
            flags = zip(_ML_100K_GENRES, fields[6:], strict=False)
            genres = "|".join(genre for genre, flag in flags if flag == "1")
            yield fields[0], {"title": "".join(fields[1:2]), "genres": genres}
    elif file.name.lower() == "movies.dat":
        for _, fields in rows_of(text, DOUBLE_COLON):
            yield fields[0], dict(zip(("title", "genres"), fields[1:], strict=False))
    else:
        layout = find_header(text, lambda fields: needed in map(_column_name, fields))
        names = [_column_name(name) for name in (layout and layout.header) or []]
        key = next((name for name in (*ITEM_ID_NAMES, "id") if name in names), None)
        if layout is None or key is None:
            raise InputError(f"it needs a header with the columns movieId and {needed}")
        for line, fields in rows_of(text, layout.separator, strict=True):
            record = dict(zip(names, fields, strict=False))
            if file.name.endswith(".item"):  # RecBole puts spaces between genres.
                record["genres"] = record.get("genres", "").replace(" ", "|")
            if line > layout.skipped_lines and record.get(key):
                yield record[key], record


def _column_name(field: str) -> str:
    return _SYNONYMS.get(plain(field), plain(field))
