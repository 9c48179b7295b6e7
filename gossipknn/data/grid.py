"""A grid of people by films, either way round, as a club keeps its ratings."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from gossipknn.data.cleaning import ids_in, numbers_in, with_years
from gossipknn.data.columns import NAMES, STAR_NAMES, TITLE_NAMES, Reading, listed, named_roles
from gossipknn.data.frame import Grid, Table
from gossipknn.data.layout import plain
from gossipknn.data.titles import split_year
from gossipknn.errors import InputError

_GAPS = ["", "-", "--", "\u2013", "\u2014", "?", ".", "na", "n/a", "#n/a", "nan", "null", "none"]
# As `plain` spells them: rows and columns that are neither a person nor a film.
_SUMS = ["average", "avg", "mean", "median", "total", "sum", "averagerating", "averagescore"]
_FACTS = {
    *NAMES["time"],
    *("year", "runtime", "length", "minutes", "rank", "count", "votes", "week", "round", "no"),
    *("imdb", "imdbrating", "metacritic", "rottentomatoes", "letterboxd", "tmdb", "index"),
}
_NARROW = 8  # In a grid that is wider, a column called "Score" or "Time" may well be a film.
_WHICH_WAY = (
    "add --columns rows=items if each row is a film, or --columns rows=users if each is a person"
)


def is_grid_header(fields: Sequence[str]) -> bool:
    """Whether it names either the users or the items, and then several things that have no role."""
    roles = named_roles(fields)
    if "rating" in roles and ("item" in roles or len(fields) < _NARROW):
        return False
    sides = roles.keys() & {"user", "item"}
    return len(sides) == 1 and sum(map(bool, fields[roles[sides.pop()] + 1 :])) > 1


def may_be_grid(header: Sequence[str], reading: Reading) -> bool:
    if reading.rows or reading.columns:
        return bool(reading.rows)
    has_blank_corner = len(header) > 2 and plain(header[0]) in ("", "name", "unnamed", "index")
    return is_grid_header(header) or (has_blank_corner and not named_roles(header))


def grid_table(
    header: Sequence[str], cells: pl.DataFrame, reading: Reading, first_line: int | None = None
) -> Table | None:
    """A row for each filled cell, or None if the cells do not look like a grid."""
    roles = named_roles(header)
    side = {"users": "user", "items": "item"}.get(reading.rows) or _side_named(header)
    label_at = roles.get(side, 0) if is_grid_header(header) else 0
    labels = ids_in(cells.to_series(label_at)).cast(pl.String).str.strip_chars()
    if side == "item" and (year_at := _position(header, "year")) is not None:
        labels = with_years(labels, ids_in(cells.to_series(year_at)))
    filled = _filled_cells(cells, range(label_at + 1, len(header)))
    filled = filled.with_columns(label=labels.gather(filled["row"]))
    filled = filled.filter(~pl.col("label").str.to_lowercase().str.strip_chars(":").is_in(_SUMS))
    kept = _rating_columns(header, filled, side)
    named = labels.filter(labels != "")
    if not reading.rows and (len(kept) < 2 or 3 * named.n_unique() <= 2 * len(named)):
        return None
    heads = [header[at].strip() for at in kept]
    side = side or _side_by_years(named.to_list(), heads)
    if side == "item" and (twice := [name for name, n in Counter(heads).items() if n > 1]):
        raise InputError(f"two columns are called {twice[0]!r}: give each person their own name")

    ignored = [header[at] for at in filled["column"].unique().sort() if at not in kept]
    filled = filled.filter(pl.col("column").is_in(kept)).sort("row", "column")
    across = "user" if side == "item" else "item"
    frame = pl.DataFrame(
        {
            side: filled["label"],
            across: pl.Series(header).gather(filled["column"]),
            "rating": filled["value"],
        }
    )
    sizes = filled["column"].value_counts()["count"]
    gapped = int((sizes < filled["row"].n_unique()).sum())
    grid = Grid(
        filled["row"],
        f"a grid with {side}s in its rows ({listed(named[:1].to_list())}) "
        f"and {across}s in its columns ({listed(heads[:1])})",
        has_gaps=gapped > 0,
        doubt=_doubt(heads, gapped) if side == "item" else "",
    )
    are_titles = side == "user" or plain(header[label_at]) in ("", "name", *TITLE_NAMES)
    return Table(
        frame.select("user", "item", "rating"),
        {"user": 0, "item": 1, "rating": 2},
        reading,
        {"item": "title"} if are_titles and _has_words(frame["item"]) else {},
        first_line,
        grid=grid,
        notices=(f"took no ratings from the columns {listed(ignored)}",) if ignored else (),
    )


def _side_named(header: Sequence[str]) -> str:
    """ "user" or "item", if the header says what each row is."""
    roles = named_roles(header) if is_grid_header(header) else {}
    return next((side for side in ("user", "item") if side in roles), "")


def _side_by_years(labels: list[str], heads: list[str]) -> str:
    for side, names in (("item", labels), ("user", heads)):
        if 2 * sum(split_year(name)[1] is not None for name in names) > len(names):
            return side
    raise InputError(
        f"it looks like a grid, with {listed(labels, 2)} down the side and {listed(heads, 2)} "
        f"across, but does not say which way it runs: {_WHICH_WAY}"
    )


def _filled_cells(cells: pl.DataFrame, positions: range) -> pl.DataFrame:
    """Their `row`, `column` and `value`, as text."""
    columns = [cells.to_series(at) for at in positions]
    schema = {"row": pl.UInt32, "column": pl.Int64, "value": pl.String}
    parts = [pl.DataFrame(schema=schema)]
    for at, column in zip(positions, columns, strict=True):
        if not column.dtype.is_nested() and column.dtype not in (pl.Object, pl.Binary):
            rows = (column.fill_nan(None) if column.dtype.is_float() else column).is_not_null()
            rows = rows.arg_true()
            parts.append(pl.DataFrame({"row": rows, "column": at, "value": column.gather(rows)}))
    filled = pl.concat(parts, how="vertical_relaxed", rechunk=True)
    return filled.filter(~pl.col("value").str.strip_chars().str.to_lowercase().is_in(_GAPS))


def _rating_columns(header: Sequence[str], filled: pl.DataFrame, side: str) -> list[int]:
    """Those that are mostly numbers, and not years, sums or facts about a film."""
    number = pl.col("number")
    holds_ratings = (number.is_not_null().mean() >= 0.5) & ~(
        number.is_between(1880, 2100).all() & (pl.len() > 1)
    )
    columns = filled.with_columns(number=numbers_in(filled["value"])).group_by("column")
    found = columns.agg(keep=holds_ratings).filter("keep")["column"].sort()
    others = {*_SUMS, *(_FACTS | {*STAR_NAMES} if side == "item" else ())}
    return [at for at in found if header[at].strip(" #") and plain(header[at]) not in others]


def _doubt(people: list[str], with_gaps: int) -> str:
    """Members miss films now and then, while one person's marks for story and acting do not."""
    if len(people) > 2 and 2 * with_gaps > len(people):
        return ""
    return (
        f"it may be one person's list of films, with {listed(people, 3)} as their marks. "
        "If those are people, add --columns rows=items"
    )


def _position(header: Sequence[str], name: str) -> int | None:
    return next((at for at, field in enumerate(header) if plain(field) == name), None)


def _has_words(items: pl.Series) -> bool:
    return not items.str.contains(r"^\S*\d\S*$").all()
