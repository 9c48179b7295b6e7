"""One person's export as a profile, under the ids that the rest of their network uses."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gossipknn.data.catalog import Catalog, Film
from gossipknn.data.exports import TABLE, Export, Row, open_export
from gossipknn.data.files import content_of, opened, ratings_file
from gossipknn.data.sources import locate
from gossipknn.data.title_files import read_catalog, read_imdb_links
from gossipknn.data.titles import TitleIndex, derived_id, titled
from gossipknn.errors import InputError


@dataclass(frozen=True, slots=True)
class Personal:
    site: str  # "Letterboxd", "IMDb", "movielens.org" or "table"
    profile: dict[str, float]  # Stars by item.
    films: dict[str, Film]  # For each item of the profile.
    catalog: Catalog  # The network's whole catalog; empty if it has none.
    notices: tuple[str, ...]  # One for each row that was skipped or is in doubt.


def is_personal_export(path: str | Path) -> bool:
    """Whether a file, folder or zip holds one person's ratings, and not a table with users."""
    try:
        with opened(Path(path)) as source:
            open_export(ratings_file(source))
    except InputError:
        return False
    return True


def read_personal(path: str | Path, catalog_folder: str | Path | None = None) -> Personal:
    """Read an export. The catalog is a MovieLens folder or zip, or a data set's name."""
    catalog, links = load_catalog(catalog_folder) if catalog_folder else ({}, {})
    with opened(Path(path)) as source:
        file = ratings_file(source)
        try:
            return _personal(open_export(file), catalog, links)
        except InputError as error:
            raise InputError(f"cannot read {file}: {error}") from error


def load_catalog(source: str | Path) -> tuple[Catalog, dict[int, str]]:
    """The films of a folder, zip or named data set, and the item for each IMDb number."""
    path = locate(source)
    with opened(path) as place:
        folder = content_of(place) if place.is_dir() else path.parent
        catalog = read_catalog(folder)
        if not catalog:
            raise InputError(
                f"{source} has no titles: pass a folder with movies.csv, movies.dat or u.item"
            )
        links = read_imdb_links(folder)
    return catalog, {number: item for number, item in links.items() if item in catalog}


class _Match(NamedTuple):
    item: str | None  # None if the row is to be skipped.
    remark: str = ""


def _personal(export: Export, catalog: Catalog, links: dict[int, str]) -> Personal:
    if "rating" not in export.positions:
        raise InputError(f"it has no ratings: export your ratings from {export.site}, not a list")
    rows, remarks = export.rows()
    matcher = _Matcher(export.site, rows, catalog, links)
    rows_by_item = defaultdict(list)
    for row in rows:
        item, remark = matcher.match(row)
        if item is not None:
            rows_by_item[item].append(row)
        if remark:
            remarks[row.line] = f"{'kept' if item else 'skipped'} {row.label!r}: {remark}"

    chosen = _one_row_each(rows_by_item, remarks)
    notices = tuple(f"line {line}: {remark}" for line, remark in sorted(remarks.items()))
    if not chosen:
        raise InputError(f"no row can be used ({notices[0]})" if notices else "it holds no ratings")
    profile = {item: row.stars for item, row in chosen.items()}
    films = {item: catalog.get(item) or _film(row) for item, row in chosen.items()}
    return Personal(export.site, profile, films, catalog, notices)


def _film(row: Row) -> Film:
    return Film(titled(row.titles[0], row.year) if row.titles else row.item, row.year, row.genres)


class _Matcher:
    """Finds a row's item: by IMDb number, else by the file's own id, else by title and year."""

    def __init__(self, site: str, rows: list[Row], catalog: Catalog, links: dict[int, str]) -> None:
        self._site, self._rows, self._catalog, self._links = site, rows, catalog, links
        self._linked = set(links.values())

    def match(self, row: Row) -> _Match:
        if row.imdb is not None and row.imdb in self._links:
            return _Match(self._links[row.imdb])
        if row.item in self._catalog and self._ids_agree:
            return _Match(row.item)
        if row.other_kind:
            return _Match(None, f"its type is {row.other_kind!r}, and not a film's")
        # A table's own ids are its network's, unless a catalog can place its titles.
        has_own_id = self._site == TABLE and row.item and (row.item != row.label or not row.year)
        if has_own_id and not (self._catalog and row.titles):
            return _Match(row.item, "the catalog has no such id" if self._catalog else "")
        return self._by_title(row) if row.titles else _Match(None, "it has no title")

    def _by_title(self, row: Row) -> _Match:
        # A site leaves out the year of a film that is not out yet, such as a remake.
        items = self._titled(row, row.year) if row.year or self._site == TABLE else []
        if len(items) > 1:
            return _Match(None, f"it may be {self._listed(items)}")
        if items and row.imdb is not None and items[0] in self._linked:
            return _Match(None, f"the catalog's {self._listed(items)} has another IMDb id")
        if items:
            return _Match(items[0])
        if row.year is None:
            return _Match(None, "it has no year")
        # Sites date some films a year apart, but so are some namesakes.
        near = self._titled(row, row.year - 1) + self._titled(row, row.year + 1)
        doubt = f"as a film of {row.year}, though it may be {self._listed(near)}" if near else ""
        return _Match(derived_id(row.titles[0], row.year), doubt)

    @cached_property
    def _index(self) -> TitleIndex:
        return TitleIndex(self._catalog)

    @cached_property
    def _ids_agree(self) -> bool:
        """Whether the titles bear out the file's ids: in ml-100k, 6 is not Heat."""
        rows = [row for row in self._rows if row.item in self._catalog and row.item != row.label]
        agreeing = sum(row.item in self._titled(row, None) for row in rows)
        return not rows or 2 * agreeing > len(rows)

    def _titled(self, row: Row, year: int | None) -> list[str]:
        return sorted({item for title in row.titles for item in self._index.matches(title, year)})

    def _listed(self, items: list[str]) -> str:
        return " or ".join(f"{self._catalog[item].title!r} (id {item})" for item in items[:3])


def _one_row_each(rows_by_item: dict[str, list[Row]], remarks: dict[int, str]) -> dict[str, Row]:
    """The latest rating of each item. Adds a remark for each row that is left out."""
    times = {}
    if any(row.stars != rows[0].stars for rows in rows_by_item.values() for row in rows):
        times = _times([row for rows in rows_by_item.values() for row in rows])
    chosen = {}
    for item, rows in sorted(rows_by_item.items()):
        *earlier, latest = sorted(rows, key=lambda row: times.get(row.line, 0))
        if any(
            (row.imdb, row.uri) != (latest.imdb, latest.uri) and row.stars != latest.stars
            for row in earlier
        ):
            reason = "another film of this title and year is rated too"
            remarks |= {row.line: f"skipped {row.label!r}: {reason}" for row in rows}
        else:
            chosen[item] = latest
            reason = f"line {latest.line} rates it again"
            remarks |= {row.line: f"skipped {row.label!r}: {reason}" for row in earlier}
    return chosen


def _times(rows: list[Row]) -> dict[int, int]:
    """Each line's time. One that cannot be read counts as the oldest."""
    if not any(row.time for row in rows):
        return {}
    import polars as pl  # Slow to import, and most exports repeat nothing.

    from gossipknn.data.times import NO_TIME, timestamps_of

    times = timestamps_of(pl.Series([row.time or None for row in rows])).fill_null(NO_TIME)
    return dict(zip((row.line for row in rows), times, strict=True))
