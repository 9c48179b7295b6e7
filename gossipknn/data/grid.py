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
    *STAR_NAMES,
    *("year", "runtime", "length", "minutes", "rank", "count", "votes", "week", "round", "no"),
    *("imdb", "imdbrating", "metacritic", "rottentomatoes", "letterboxd", "tmdb", "index"),
}
_ID = r"^\S*\d\S*$"  # One word with a digit in it, which is hardly a title.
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
    return len(sides) == 1 and sum(bool(field) for field in fields) > 2


def may_be_grid(header: Sequence[str], reading: Reading) -> bool:
    if reading.rows or reading.columns:
        return bool(reading.rows)
    has_blank_corner = len(header) > 2 and plain(header[0]) in ("", "name", "unnamed", "index")
    return is_grid_header(header) or (has_blank_corner and not named_roles(header))


def grid_table(
    header: Sequence[str], cells: pl.DataFrame, reading: Reading, first_line: int | None = None
) -> Table | None:
    """A row for each filled cell, or None if the cells do not look like a grid."""
    side, label_at = _side_of(header, reading)
    labels = _labels(header, cells, side, label_at)
    # Left of the labels, a sheet numbers and dates its rows.
    beside = range(label_at + 1, len(header)) if any(header[label_at + 1 :]) else range(label_at)
    filled, notices = _filled_cells(cells, beside, reading)
    is_sum = labels.str.to_lowercase().str.strip_chars(":").is_in(_SUMS)
    filled = filled.filter(~is_sum.gather(filled["row"]))
    kept, named = _rating_columns(header, filled, side), labels.filter(labels != "").to_list()
    if not reading.rows and (len(kept) < 2 or 3 * len(set(named)) <= 2 * len(named)):
        return None
    if ignored := [header[at] for at in sorted({*filled["column"].unique()} - {*kept})]:
        notices.append(f"took no ratings from the columns {listed(ignored)}")
    filled = filled.filter(pl.col("column").is_in(kept)).sort("row", "column")

    heads = [header[at].strip() for at in kept]
    side = side or _side_by_years(named, heads)
    grid = _grid_of(filled, side, named, heads)
    if not (grid.has_gaps or reading.unrated) and {*numbers_in(filled["value"].unique())} == {0, 1}:
        reading = reading._replace(unrated="0")  # As in a crosstab: who has seen what.
    down, across = labels.gather(filled["row"]), pl.Series(header).gather(filled["column"])
    users, items = (down, across) if side == "user" else (across, down)
    may_be_titles = side == "user" or plain(header[label_at]) in ("", "name", *TITLE_NAMES)
    return Table(
        pl.DataFrame({"user": users, "item": items, "rating": filled["value"]}),
        {"user": 0, "item": 1, "rating": 2},
        reading,
        {"item": "title"} if may_be_titles and not items.str.contains(_ID).all() else {},
        first_line,
        grid=grid,
        notices=tuple(notices),
    )


def _side_of(header: Sequence[str], reading: Reading) -> tuple[str, int]:
    """Whether each row is a "user" or an "item", if that is known, and the column that names it."""
    roles = named_roles(header) if is_grid_header(header) else {}
    named = next((side for side in ("user", "item") if side in roles), "")
    side = reading.rows.removesuffix("s") or named
    return side, roles.get(side, 0)


def _labels(header: Sequence[str], cells: pl.DataFrame, side: str, label_at: int) -> pl.Series:
    labels = ids_in(cells.to_series(label_at)).cast(pl.String).str.strip_chars()
    names = [plain(name) for name in header]
    if side == "item" and "year" in names:
        return with_years(labels, ids_in(cells.to_series(names.index("year"))))
    return labels


def _side_by_years(labels: list[str], heads: list[str]) -> str:
    for side, names in (("item", labels), ("user", heads)):
        if 2 * sum(split_year(name)[1] is not None for name in names) > len(names):
            return side
    raise InputError(
        f"it looks like a grid, with {listed(labels, 2)} down the side and {listed(heads, 2)} "
        f"across, but does not say which way it runs: {_WHICH_WAY}"
    )


def _filled_cells(
    cells: pl.DataFrame, positions: range, reading: Reading
) -> tuple[pl.DataFrame, list[str]]:
    """The `row`, `column` and `value`, as text, of each. If most cells are 0, those are empty."""
    columns = cells.cast({pl.Boolean: pl.Int8}).get_columns()
    plain_columns = {at: _numbers_or_text(columns[at]) for at in positions}
    zeros = sum(int(_are_zeros(column).sum()) for column in plain_columns.values())
    zero_is_gap = 2 * zeros > len(cells) * len(positions) and reading.unrated in ("", "0")
    parts = [pl.DataFrame(schema={"row": pl.UInt32, "column": pl.Int64, "value": pl.String})]
    for at, column in plain_columns.items():
        rows = (~_are_zeros(column) if zero_is_gap else column.is_not_null()).arg_true()
        parts.append(pl.DataFrame({"row": rows, "column": at, "value": column.gather(rows)}))
    filled = pl.concat(parts, how="vertical_relaxed", rechunk=True)
    filled = filled.filter(~pl.col("value").str.strip_chars().str.to_lowercase().is_in(_GAPS))
    notice = "0 is taken for an empty cell: if it is a rating, add --columns unrated=none"
    return filled, [notice] if zero_is_gap and not reading.unrated else []


def _numbers_or_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_float() or column.dtype.is_integer():
        return column.fill_nan(None) if column.dtype.is_float() else column
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        return pl.Series(dtype=pl.String)
    return column.cast(pl.String)


def _are_zeros(column: pl.Series) -> pl.Series:
    return column.is_in(["0", "0.0"]) if column.dtype == pl.String else column == 0


def _rating_columns(header: Sequence[str], filled: pl.DataFrame, side: str) -> list[int]:
    """Those that are mostly numbers, and not years, sums or facts about a film."""
    number = pl.col("number")
    are_years = number.is_between(1880, 2100).all() & (pl.len() > 1)
    columns = filled.with_columns(number=numbers_in(filled["value"])).group_by("column")
    found = columns.agg(keep=(number.is_not_null().mean() >= 0.5) & ~are_years).filter("keep")
    others = {*_SUMS, *_FACTS} if side == "item" else {*_SUMS}
    named = (at for at in found["column"].sort() if header[at].strip(" #"))
    return [at for at in named if plain(header[at]) not in others]


def _grid_of(filled: pl.DataFrame, side: str, labels: list[str], heads: list[str]) -> Grid:
    if side == "item" and (twice := [name for name, n in Counter(heads).items() if n > 1]):
        raise InputError(f"two columns are called {twice[0]!r}: give each person their own name")
    with_gaps = int((filled["column"].value_counts()["count"] < filled["row"].n_unique()).sum())
    # Members miss a film now and then, while one person's marks for story and acting seldom do.
    are_members = side == "user" or (len(heads) > 2 and 2 * with_gaps > len(heads))
    doubt = (
        f"it may be one person's list of films, with {listed(heads, 3)} as their marks. "
        "If those are people, add --columns rows=items"
    )
    description = (
        f"a grid with {side}s in its rows ({listed(labels[:1])}) and "
        f"{'items' if side == 'user' else 'users'} in its columns ({listed(heads[:1])})"
    )
    return Grid(filled["row"], description, with_gaps > 0, "" if are_members else doubt)
