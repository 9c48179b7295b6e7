"""The rows of one person's export, whichever site wrote it. Reviews and the like stay behind."""

import csv
import io
import json
import re
from dataclasses import dataclass
from typing import NamedTuple

from gossipknn.core.limits import MAX_NAME_LENGTH, MAX_PROFILE_RATINGS, MAX_RATING
from gossipknn.data.columns import ITEM_ID_NAMES, NAMES, STAR_NAMES, TITLE_NAMES, is_known_name
from gossipknn.data.files import File, packed_size, text_of
from gossipknn.data.formats import FileKind, bytes_of, content_in
from gossipknn.data.layout import Layout, find_header, first_line_of, number_in, plain, rows_of
from gossipknn.data.title_files import imdb_number
from gossipknn.data.titles import normalized, split_year
from gossipknn.data.values import top_of_scale
from gossipknn.errors import InputError

MAX_EXPORT_BYTES = 50_000_000  # 100,000 IMDb rows take about 25 MB.


class SiteScale(NamedTuple):
    lowest: float
    highest: float
    stars_per_point: float = 1


LETTERBOXD, IMDB, MOVIELENS, TABLE = "Letterboxd", "IMDb", "movielens.org", "table"
TRAKT, GOODREADS = "Trakt", "Goodreads"
_TELLTALE_COLUMNS = {
    "letterboxduri": LETTERBOXD,
    "const": IMDB,
    "traktid": TRAKT,
    "exclusiveshelf": GOODREADS,
    "averagerating": MOVIELENS,
}
_HALF_STARS, _OUT_OF_TEN = SiteScale(0.5, 5), SiteScale(1, 10, 0.5)
_SCALES = {
    LETTERBOXD: _HALF_STARS,
    MOVIELENS: _HALF_STARS,
    IMDB: _OUT_OF_TEN,
    TRAKT: _OUT_OF_TEN,
    GOODREADS: SiteScale(1, 5),
}
_STARS = SiteScale(0, 5)

# As `plain` spells them. Where a header has several, the earliest counts.
_COLUMNS = {
    "rating": STAR_NAMES,
    "title": [*TITLE_NAMES, "name"],
    "original": ["originaltitle"],
    "year": ["year", "releaseyear"],
    "item": ITEM_ID_NAMES,
    "imdb": ["const", "imdbid"],
    "uri": ["letterboxduri", "traktid"],
    "kind": ["titletype", "trakttype"],
    "genres": ["genres"],
    "time": ["watcheddate", *NAMES["time"]],
}
_REMARKS = ("review", "note", "notes", "comment", "comments", "tags", "director", "url")
# IMDb writes a title's type in the account's language.
_FILM_KIND = re.compile(r"movie|film|pelicula|short|corto|court|curta|documentary|^video$|ल्म")
_ENGLISH_KINDS = ("movie", "tvmovie", "short", "tvshort")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    rating: float | None  # As written, so on the site's scale.
    titles: tuple[str, ...]  # The one that other sites most likely use comes first.
    year: int | None
    genres: tuple[str, ...]
    item: str  # The file's own id, if it has one.
    imdb: int | None
    uri: str  # The site's own, which tells apart two films of one title and year.
    other_kind: str  # Such as "TV Episode"; empty for a film.
    time: str  # Only to tell which of two ratings is the later.
    label: str  # How to name the row to its owner.
    fault: str  # Why it cannot be read, if it cannot.

    @property
    def key(self) -> str:
        """What stays the same in the next export, even if the site corrects a title or a year."""
        site_key = self.uri or (self.imdb and f"tt{self.imdb:07}") or self.item
        return site_key or f"{normalized(self.label)}:{self.year or ''}"


@dataclass(frozen=True, slots=True)
class Export:
    site: str
    text: str
    layout: Layout
    positions: dict[str, int]

    def rows(self) -> list[Row]:
        rows = []
        for line, fields in rows_of(self.text, self.layout.separator, strict=True):
            if line > self.layout.skipped_lines:
                rows.append(self._row(line, fields))
            if len(rows) > MAX_PROFILE_RATINGS:
                raise InputError(f"it has more rows than the limit of {MAX_PROFILE_RATINGS:,}")
        return rows

    def scale(self, rows: list[Row]) -> SiteScale:
        """The site's. A table of titles is in stars, and one of ids on a scale of its own."""
        if plain((self.layout.header or [])[self.positions["rating"]]) == "rating10":
            return _OUT_OF_TEN
        if self.site in _SCALES:
            return _SCALES[self.site]
        rated = [(row.rating, row.line) for row in rows if row.rating is not None and not row.fault]
        top = top_of_scale(len(rated), lambda limit: sum(rating > limit for rating, _ in rated))
        if "item" in self.positions:
            return SiteScale(-MAX_RATING, top or MAX_RATING)
        if top != _STARS.highest:  # If it is out of 10, the rows with 5 or less would be misread.
            rating, line = max(rated)
            raise InputError(
                f"line {line} has the rating {rating:g}: write every rating as 0 to 5 stars"
            )
        return _STARS

    def _fault(self, cells: dict[str, str], fields: list[str]) -> str:
        if any(fields[self.layout.width :]):
            return "it has too many fields"
        if not any(cells[role] for role in ("title", "original", "item", "imdb")):
            return "it names no film"
        if max(len(cells[role]) for role in ("title", "original", "item")) > MAX_NAME_LENGTH - 7:
            return "its title or id is too long"
        return ""

    def _row(self, line: int, fields: list[str]) -> Row:
        cells = dict.fromkeys(_COLUMNS, "")
        cells |= {role: fields[at] for role, at in self.positions.items() if at < len(fields)}
        title, year = split_year(cells["title"])
        if written := re.match(r"[12]\d{3}\b", cells["year"]):
            title = title if year in (None, int(written[0])) else cells["title"]
            year = int(written[0])
        kind = normalized(cells["kind"])
        # Other sites use the English title, and failing that the original is the best guess.
        titles = [title, cells["original"]][:: 1 if kind in _ENGLISH_KINDS else -1]
        genres = re.findall(r"[^,|\s][^,|]*", cells["genres"].replace("_", "-").title())
        rating = number_in(cells["rating"])
        return Row(
            line=line,
            rating=None if self.site == GOODREADS and rating == 0 else rating,
            titles=tuple(filter(None, titles)),
            year=year,
            genres=tuple(genres) if self.site == IMDB else (),
            item=cells["item"],
            imdb=imdb_number(cells["imdb"]),
            uri=cells["uri"],
            other_kind="" if _FILM_KIND.search(kind) else cells["kind"][:40],
            time=cells["time"],
            label=(cells["title"] or cells["item"] or cells["imdb"])[:80],
            fault=self._fault(cells, fields),
        )


def open_export(file: File) -> Export:
    """Refuses a file that is not one person's ratings."""
    text = _text_in(file)
    layout = find_header(text, _is_header)
    if layout is None or layout.header is None:
        raise InputError(
            f"it begins {first_line_of(text)}, which is not the header of an export from "
            "Letterboxd, IMDb, movielens.org or Trakt: give it the header title,year,rating "
            "or item,rating"
        )
    names = [plain(name) for name in layout.header]
    positions = _positions(names)
    site = _site(names)
    if "watcheddate" in names:  # In a diary, a URI is a viewing's and not a film's.
        positions.pop("uri", None)
    export = Export(site, text, layout, positions)
    if any(name in NAMES["user"] for name in names) or _has_unnamed_users(export, names):
        raise InputError("its columns look like several people's ratings: pass one person's export")
    return export


def _text_in(file: File) -> str:
    too_large = InputError(f"it is past the limit of {MAX_EXPORT_BYTES:,} bytes for an export")
    if packed_size(file) > MAX_EXPORT_BYTES:
        raise too_large
    content = content_in(file, MAX_EXPORT_BYTES)
    if len(source := bytes_of(content.source)) > MAX_EXPORT_BYTES:
        raise too_large
    if content.format is FileKind.JSON_LIST:
        return _trakt_table(text_of(source))
    return text_of(source)


def _trakt_table(text: str) -> str:
    """Trakt's list of ratings as CSV. Each holds the film, show or episode under that name."""
    table = csv.writer(lines := io.StringIO(), lineterminator="\n")
    table.writerow(["trakt id", "trakt type", "title", "year", "imdb id", "rating", "rated at"])
    try:
        for entry in json.loads(text):
            kind = entry.get("type", "movie")
            rated = entry[kind]
            ids, title = (
                rated.get("ids", {}),
                rated.get("title") or entry.get("show", {}).get("title"),
            )
            key = ids.get("trakt") and f"trakt:{kind}:{ids['trakt']}"
            facts = title, rated.get("year"), ids.get("imdb")
            table.writerow([key, kind, *facts, entry["rating"], entry.get("rated_at")])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"it is JSON, but not Trakt's list of ratings ({error!r:.80})") from error
    return lines.getvalue()


def _positions(names: list[str]) -> dict[str, int]:
    positions = {}
    for role, candidates in _COLUMNS.items():
        if name := next((name for name in candidates if name in names), None):
            positions[role] = names.index(name)
    if "item" in positions and "title" in positions and names[positions["title"]] == "name":
        del positions["title"]  # Beside an item, it may well be a person's.
    if "year" in positions and positions.get("item") == positions.get("title"):
        positions.pop("item", None)  # A "film" column beside a year holds titles, not ids.
    return positions


def _site(names: list[str]) -> str:
    site = next((site for name, site in _TELLTALE_COLUMNS.items() if name in names), TABLE)
    return TABLE if site == MOVIELENS and "movieid" not in names else site


def _is_header(fields: list[str]) -> bool:
    names = [plain(field) for field in fields]
    roles = _positions(names).keys()
    return bool(roles & {"title", "item", "imdb"}) and (
        "rating" in roles or (_site(names) != TABLE and len(roles) > 1)
    )


def _has_unnamed_users(export: Export, names: list[str]) -> bool:
    """Whether films repeat beside a column that we do not know, as in `who,film,rating`."""
    positions = export.positions
    others = [name for at, name in enumerate(names) if at not in positions.values()]
    if export.site != TABLE or all(is_known_name(name) or name in _REMARKS for name in others):
        return False
    film_at = [positions[role] for role in ("item", "title", "year", "imdb") if role in positions]
    rows = rows_of(export.text, export.layout.separator)
    films = [tuple(row[at] for at in film_at) for _, row in rows if len(row) > max(film_at)]
    return len(set(films)) < 0.9 * len(films)  # One person repeats a film only now and then.
