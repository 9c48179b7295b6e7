"""One person's export as a profile, under the ids that the rest of their network uses."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gossipknn.data.catalog import Catalog, Film
from gossipknn.data.exports import GOODREADS, LETTERBOXD, TABLE, Export, Row, SiteScale, open_export
from gossipknn.data.files import File, find, folder_of, opened, ratings_file
from gossipknn.data.matching import Matcher
from gossipknn.data.sources import locate
from gossipknn.data.title_files import read_catalog, read_imdb_links
from gossipknn.data.titles import derived_id, natural_title, titled
from gossipknn.errors import InputError

Choices = Mapping[str, str | None]  # By an entry's key: the item meant, or None for a film apart.

_LISTED_CANDIDATES = 3


class Outcome(StrEnum):
    """What became of a row. Each value is a heading under which to list such rows."""

    CHOSEN = "Chosen by you"
    MATCHED = "Matched"
    TAKEN_FOR = "Taken for a film of another spelling or year"
    OWN = "Not in the catalog, and kept by title and year"
    DOUBTFUL = "Left out until you say which film it is"
    OFF_SCALE = "Left out, as the rating is off your scale"
    UNRATED = "Seen, but not rated"
    NOT_A_FILM = "Left out, as it is not a film"
    REPEATED = "Left out, as it is rated again"
    UNREADABLE = "Left out, as it cannot be read"


@dataclass(frozen=True, slots=True)
class Entry:
    """One row of an export."""

    line: int
    key: str  # The same in the next export, even if the site corrects the title. Never shared.
    film: Film  # As the export writes it.
    stars: float | None
    item: str | None  # None unless the rating is in the profile.
    outcome: Outcome
    reason: str = ""  # Empty where there is nothing to tell.
    candidates: tuple[str, ...] = ()  # The items that it may be, to choose from.

    @property
    def notice(self) -> str:
        verb = "kept" if self.item else "skipped"
        return f"line {self.line}: {verb} {self.film.title!r}: {self.reason}"


@dataclass(frozen=True, slots=True)
class Personal:
    site: str  # Such as "Letterboxd", or "table".
    profile: dict[str, float]  # Stars by item.
    films: dict[str, Film]  # For each item of the profile.
    catalog: Catalog  # The network's whole catalog; empty if it has none.
    entries: tuple[Entry, ...]
    seen: dict[str, Film]  # Outside the profile, but known to the person, or perhaps so.

    @property
    def notices(self) -> tuple[str, ...]:
        """One for each row that was skipped, or taken for a film that it does not name exactly."""
        return tuple(entry.notice for entry in self.entries if entry.reason)


class LinkedCatalog(NamedTuple):
    films: Catalog
    imdb_links: Mapping[int, str]  # The item for each IMDb number.


def is_personal_export(path: str | Path) -> bool:
    """Whether a file, folder or zip holds one person's ratings, and not a table with users."""
    try:
        with opened(Path(path)) as source:
            open_export(ratings_file(source))
    except InputError:
        return False
    return True


def read_personal(
    path: str | Path,
    catalog: str | Path | LinkedCatalog | None = None,
    choices: Choices | None = None,
) -> Personal:
    """Read an export. The catalog is a MovieLens folder or zip, a data set's name, or loaded."""
    if not isinstance(catalog, LinkedCatalog):
        catalog = load_catalog(catalog) if catalog else LinkedCatalog({}, {})
    with opened(Path(path)) as source:
        file = ratings_file(source)
        try:
            export = open_export(file)
            watched = _watched_in(folder_of(source)) if export.site == LETTERBOXD else []
            return _personal(export, watched, catalog, choices or {})
        except InputError as error:
            raise InputError(f"cannot read {file}: {error}") from error


def load_catalog(source: str | Path) -> LinkedCatalog:
    """The films of a folder, zip or named data set."""
    with opened(locate(source)) as place:
        folder = folder_of(place)
        films = read_catalog(folder)
        if not films:
            raise InputError(
                f"{source} has no titles: pass a folder with movies.csv, movies.dat or u.item"
            )
        links = read_imdb_links(folder)
    return LinkedCatalog(films, {number: item for number, item in links.items() if item in films})


def _watched_in(folder: File) -> list[Row]:
    file = find(folder, ["watched.csv"])
    try:
        return open_export(file).rows() if file else []
    except InputError as error:
        raise InputError(f"mend or remove the watched.csv beside it, as {error}") from error


def _personal(
    export: Export, watched: list[Row], catalog: LinkedCatalog, choices: Choices
) -> Personal:
    if "rating" not in export.positions:
        raise InputError(f"it has no ratings: export your ratings from {export.site}, not a list")
    if export.site == GOODREADS and catalog.films:
        raise InputError("it is Goodreads' list of books, which a catalog of films cannot place")
    rows = export.rows()
    scale, finder = export.scale(rows), _Finder(export.site, rows, catalog, choices)
    found = _one_film_each([finder.entry_for(row) for row in rows], rows)
    rated = [_with_stars(entry, row, scale) for entry, row in zip(found, rows, strict=True)]
    entries = _latest_only(rated, rows, catalog.films)
    profile = {one.item: one.stars for one in entries if one.item and one.stars is not None}
    if not profile and not any(entry.outcome is Outcome.DOUBTFUL for entry in entries):
        raise InputError(
            f"no row can be used ({entries[0].notice})" if rows else "it holds no ratings"
        )

    keys = {row.key for row in rows}
    found += [finder.entry_for(row) for row in watched if row.key not in keys]
    known = {
        item: catalog.films.get(item, entry.film)
        for entry in found
        for item in ([entry.item] if entry.item else entry.candidates)
    }
    profile = dict(sorted(profile.items()))
    films = {item: known.pop(item) for item in profile}
    return Personal(export.site, profile, films, catalog.films, tuple(entries), seen=known)


class _Finder:
    """Finds a row's item: by IMDb number, else by the file's own id, else by title and year."""

    def __init__(self, site: str, rows: list[Row], catalog: LinkedCatalog, choices: Choices):
        self._site, self._rows, self._choices = site, rows, choices
        self._films, self._links = catalog
        self._linked = set(self._links.values())
        self._matcher = Matcher(self._films)

    def entry_for(self, row: Row) -> Entry:
        if row.fault:
            return _entry(row, None, Outcome.UNREADABLE, row.fault)
        if row.imdb is not None and row.imdb in self._links:
            return _entry(row, self._links[row.imdb], Outcome.MATCHED)
        if row.item in self._films and self._ids_agree:
            return _entry(row, row.item, Outcome.MATCHED)
        if row.other_kind:
            reason = f"its type is {row.other_kind!r}, and not a film's"
            return _entry(row, None, Outcome.NOT_A_FILM, reason)
        # A table's own ids are its network's, unless a catalog can place its titles.
        is_title = row.year and row.titles and row.item == row.label
        has_own_id = self._site in (TABLE, GOODREADS) and row.item and not is_title
        if has_own_id and not (self._films and row.titles):
            reason = "the catalog has no such id" if self._films else ""
            return _entry(row, row.item, Outcome.OWN, reason)
        return self._by_title(row) if row.titles else _apart(row)

    def _by_title(self, row: Row) -> Entry:
        item, is_sure, candidates = self._matcher.match(row.titles, row.year)
        choices = (item,) if item else candidates
        if row.imdb is not None and not is_sure:  # Another IMDb id outweighs a likeness.
            choices = tuple(choice for choice in choices if choice not in self._linked)
        chosen = self._choices.get(row.key, "")
        if chosen is None or chosen in self._films:
            entry = _entry(row, chosen, Outcome.CHOSEN) if chosen else _apart(row, Outcome.CHOSEN)
            return replace(entry, candidates=choices)
        if not choices:
            return _apart(row)
        # A site leaves out the year of a film that is not out yet, such as a remake.
        lacks_year = row.year is None and self._site != TABLE
        has_other_id = row.imdb is not None and item in self._linked
        if item is None or lacks_year or has_other_id:
            doubt = "it has no year, and" if lacks_year else "it"
            doubt = "it has another IMDb id, but" if has_other_id else doubt
            return _entry(
                row, None, Outcome.DOUBTFUL, f"{doubt} may be {self._listed(choices)}", choices
            )
        if is_sure:
            return _entry(row, item, Outcome.MATCHED)
        return _entry(row, item, Outcome.TAKEN_FOR, f"taken for {self._listed(choices)}", choices)

    @cached_property
    def _ids_agree(self) -> bool:
        """Whether the titles bear out the file's ids: in ml-100k, 6 is not Heat."""
        rows = [row for row in self._rows if row.item in self._films and row.item != row.label]
        alone = ((row, Matcher({row.item: self._films[row.item]})) for row in rows if row.titles)
        agreeing = sum(bool(matcher.match(row.titles, None).item) for row, matcher in alone)
        return not rows or 2 * agreeing > len(rows)

    def _listed(self, items: tuple[str, ...]) -> str:
        return " or ".join(
            f"{natural_title(self._films[item].title)!r} (id {item})"
            for item in items[:_LISTED_CANDIDATES]
        )


def _entry(
    row: Row, item: str | None, outcome: Outcome, reason: str = "", candidates: tuple[str, ...] = ()
) -> Entry:
    title = titled(row.titles[0], row.year) if row.titles and not row.fault else row.label
    film = Film(title, row.year, row.genres)
    return Entry(row.line, row.key, film, None, item, outcome, reason, candidates)


def _apart(row: Row, outcome: Outcome = Outcome.OWN) -> Entry:
    """The row as a film outside the catalog."""
    if row.titles and row.year:
        return _entry(row, derived_id(row.titles[0], row.year), outcome)
    return _entry(row, None, Outcome.UNREADABLE, f"it has no {'year' if row.titles else 'title'}")


def _one_film_each(entries: list[Entry], rows: list[Row]) -> list[Entry]:
    """Where two of a person's films lead to one item, the surer keeps it: they know both."""
    rank = {outcome: at for at, outcome in enumerate(Outcome)}
    surest = {one.item: one for one in sorted(entries, key=lambda one: -rank[one.outcome])}
    return [
        _apart(row)
        if entry.item
        and entry.outcome in (Outcome.MATCHED, Outcome.TAKEN_FOR)
        and entry.outcome is not surest[entry.item].outcome
        and entry.key != surest[entry.item].key
        else entry
        for entry, row in zip(entries, rows, strict=True)
    ]


def _with_stars(entry: Entry, row: Row, scale: SiteScale) -> Entry:
    if entry.item is None and entry.outcome is not Outcome.DOUBTFUL:
        return entry
    if row.rating is None:
        return _left_out(entry, Outcome.UNRATED, "its rating is missing or not a number")
    if not scale.lowest <= row.rating <= scale.highest:
        side = (
            f"above {scale.highest:g}" if row.rating > scale.highest else f"below {scale.lowest:g}"
        )
        reason = f"its rating, {row.rating:g}, is off your scale, which has none {side}"
        return _left_out(entry, Outcome.OFF_SCALE, reason)
    return replace(entry, stars=row.rating * scale.stars_per_point)


def _left_out(entry: Entry, outcome: Outcome, reason: str, *candidates: str) -> Entry:
    return replace(entry, item=None, outcome=outcome, reason=reason, candidates=candidates)


def _latest_only(entries: list[Entry], rows: list[Row], films: Catalog) -> list[Entry]:
    """The same entries, with all but the latest rating of each item left out."""
    by_item = defaultdict(list)
    for entry in entries:
        if entry.item:
            by_item[entry.item].append(entry)
    differ = any(one.stars != same[0].stars for same in by_item.values() for one in same)
    times = _times(rows) if differ else {}
    site_keys = {row.line: (row.imdb, row.uri) for row in rows}
    left_out = []
    for item, same in by_item.items():
        *earlier, latest = sorted(same, key=lambda one: times.get(one.line, 0))
        if any(
            site_keys[one.line] != site_keys[latest.line] and one.stars != latest.stars
            for one in earlier
        ):
            reason = "another film of this title and year is rated too"
            doubt = (
                (Outcome.DOUBTFUL, reason, item) if item in films else (Outcome.REPEATED, reason)
            )
            left_out += [_left_out(one, *doubt) for one in same]
        else:
            reason = f"line {latest.line} rates it again"
            left_out += [_left_out(one, Outcome.REPEATED, reason) for one in earlier]
    return list({entry.line: entry for entry in (*entries, *left_out)}.values())


def _times(rows: list[Row]) -> dict[int, int]:
    """Each line's time. One that cannot be read counts as the oldest."""
    if not any(row.time for row in rows):
        return {}
    import polars as pl  # Slow to import, and most exports repeat nothing.

    from gossipknn.data.times import NO_TIME, timestamps_of

    times = timestamps_of(pl.Series([row.time or None for row in rows])).fill_null(NO_TIME)
    return dict(zip((row.line for row in rows), times, strict=True))
