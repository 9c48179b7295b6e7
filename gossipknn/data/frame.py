"""From a table's columns to profiles: bad rows set aside, ids numbered, repeats replaced."""

import warnings
from dataclasses import dataclass

import numpy as np
import polars as pl

from gossipknn.compute.cores import in_parallel
from gossipknn.core.limits import MAX_NAME_LENGTH, MAX_PROFILE_RATINGS, MAX_RATING
from gossipknn.core.ratings import Ratings
from gossipknn.data.columns import Roles, choose_roles
from gossipknn.data.dataset import Dataset
from gossipknn.data.grouping import group, numbered
from gossipknn.data.layout import number_in
from gossipknn.data.times import NO_TIME, timestamps_of
from gossipknn.errors import InputError

OVERFLOW = "overflow"  # A text table's column for whatever a row holds past the last field.
_LISTED_ROWS = 10


@dataclass(frozen=True, slots=True)
class Table:
    frame: pl.DataFrame
    roles: Roles
    first_line: int | None = None  # Of the first row, if the table came from text.

    def column(self, role: str) -> pl.Series:
        return self.frame.to_series(self.roles[role])

    def places_of(self, rows: list[int]) -> list[str]:
        if self.first_line is None or not rows:
            return [f"row {row + 1}" for row in rows]
        # A quoted field may hold line breaks.
        breaks = pl.sum_horizontal(0, pl.col(pl.String).str.count_matches("\n", literal=True))
        counts = self.frame.head(max(rows)).select(breaks).to_series()
        return [f"line {self.first_line + row + counts.head(row).sum()}" for row in rows]


def ratings_from_frame(frame: pl.DataFrame, columns: str | None = None) -> Ratings:
    """Ratings from a `user, item[, rating[, time]]` frame. Each notice becomes a warning."""
    dataset = dataset_of(Table(frame, choose_roles(frame.columns, frame.width, columns)))
    for notice in dataset.notices:
        warnings.warn(notice, stacklevel=2)
    return dataset.ratings


def frame_of(ratings: Ratings) -> pl.DataFrame:
    """A `user, item[, rating]` frame."""
    rows = np.repeat(np.arange(len(ratings.users)), ratings.lengths)
    users, items = pl.Series(ratings.users), pl.Series(ratings.items)
    frame = pl.DataFrame({"user": users.gather(rows), "item": items.gather(ratings.columns)})
    return frame.with_columns(rating=ratings.values) if ratings.has_stars else frame


def dataset_of(table: Table, keep_times: bool = False) -> Dataset:
    rows = _typed(table)
    if rows.is_empty():
        raise InputError("it holds no ratings")
    notices: list[str] = []
    users, items = in_parallel(numbered, [rows["user"], rows["item"]])
    if not _is_clean(rows, users.names + items.names):
        rows, notices = _without_bad_rows(rows, table)
        users, items = in_parallel(numbered, [rows["user"], rows["item"]])

    timestamps, doubt = _timestamps(rows)
    undated = 0 if timestamps is None else timestamps.null_count()
    if timestamps is not None and undated:
        timestamps = timestamps.fill_null(NO_TIME)
    ratings = group(users, items, rows.get_column("rating", default=None), timestamps, keep_times)
    replaced = len(rows) - len(ratings.values)
    if doubt and replaced and ratings.has_stars:
        raise InputError(f"cannot tell which of {replaced:,} repeated ratings is latest: {doubt}")
    if doubt:
        notices.append(f"ignored the times: {doubt}")
    if undated:
        notices.append(f"ratings with no readable time, counted as the oldest: {undated:,}")
    if replaced:
        notices.append(f"repeated ratings replaced by the latest: {replaced:,}")

    busiest = int(ratings.lengths.argmax())
    if ratings.lengths[busiest] > MAX_PROFILE_RATINGS:
        raise InputError(
            f"user {ratings.users[busiest]!r} has {ratings.lengths[busiest]:,} ratings, past the "
            f"limit of {MAX_PROFILE_RATINGS:,}: check that the user column is the right one"
        )
    return Dataset(ratings, notices=tuple(notices))


def _typed(table: Table) -> pl.DataFrame:
    """A column for each role, with ids as text or whole numbers, and ratings as numbers or null."""
    columns = {role: table.column(role) for role in table.roles}
    for role, column in columns.items():
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            raise InputError(f"column {column.name!r} holds {column.dtype}, not a {role}'s value")
    for role in ("user", "item"):
        columns[role] = _ids(columns[role])
    if "year" in columns:
        columns["item"] = _with_years(columns["item"], _ids(columns.pop("year")))
    if "rating" in columns:
        columns["rating"] = _numbers(columns["rating"])
    if table.first_line is not None and OVERFLOW in table.frame:
        columns[OVERFLOW] = table.frame[OVERFLOW].str.strip_chars().fill_null("") != ""
    return pl.DataFrame(columns)


def _ids(column: pl.Series) -> pl.Series:
    if column.dtype.is_integer() and not column.has_nulls():
        return column
    if column.dtype.is_float():  # One missing id is enough for pandas to turn 7 into 7.0.
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0").fill_null("")
    return column.cast(pl.String).fill_null("")


def _with_years(items: pl.Series, years: pl.Series) -> pl.Series:
    """Titles as "Heat (1995)". Items that are all numbers are ids, and stay as they are."""
    titles, years = (column.cast(pl.String).str.strip_chars() for column in (items, years))
    if titles.str.contains(r"^\d*$").all():
        return items
    return (titles + " (" + years + ")").zip_with((titles != "") & (years != ""), titles)


def _numbers(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column.cast(pl.Float32, strict=False)
    texts = column.cast(pl.String)
    spellings = texts.drop_nulls().unique()  # There are few, so each is worth a close look.
    numbers = [number_in(text.strip()) for text in spellings]
    return texts.replace_strict(spellings, numbers, default=None, return_dtype=pl.Float32)


def _is_clean(rows: pl.DataFrame, names: list[str]) -> bool:
    """A quick look that spares a clean table the search for bad rows."""
    return (
        (OVERFLOW not in rows or not rows[OVERFLOW].any())
        and all(names)
        and max(map(len, names)) <= MAX_NAME_LENGTH
        and names == list(map(str.strip, names))
        and ("rating" not in rows or _all_usable(rows["rating"]))
    )


def _all_usable(ratings: pl.Series) -> bool:
    return not ratings.has_nulls() and ratings.is_between(-MAX_RATING, MAX_RATING).all()


def _without_bad_rows(rows: pl.DataFrame, table: Table) -> tuple[pl.DataFrame, list[str]]:
    rows = rows.with_columns(pl.col("user", "item").cast(pl.String).str.strip_chars())
    faults = {}
    if OVERFLOW in rows:
        faults["it has too many fields"] = pl.col(OVERFLOW)
    for role in ("user", "item"):
        faults[f"it has no {role}"] = pl.col(role) == ""
        too_long = pl.col(role).str.len_chars() > MAX_NAME_LENGTH
        faults[f"its {role} id has over {MAX_NAME_LENGTH} characters"] = too_long
    if "rating" in rows:
        rating = pl.col("rating")
        faults["its rating is missing or not a number"] = rating.is_null() | rating.is_nan()
        faults[f"its rating is beyond {MAX_RATING:g}"] = rating.abs() > MAX_RATING
    fault = pl.coalesce(pl.when(test).then(pl.lit(text)) for text, test in faults.items())
    rows = rows.with_columns(fault=fault)

    good = rows.filter(pl.col("fault").is_null())
    bad = rows.with_row_index().drop_nulls("fault").select("index", "fault")
    cells = [table.column(role).gather(bad["index"]).cast(pl.String) for role in table.roles]
    text = pl.concat_str(pl.all().str.strip_chars().fill_null(""), separator=", ").alias("text")
    bad = bad.hstack(pl.DataFrame(cells).select(text))
    bad = bad.filter(pl.col("text").str.strip_chars(", ") != "")  # An empty row is no fault.
    first = bad.head(_LISTED_ROWS)
    places = table.places_of(first["index"].to_list())
    listed = [
        f"{place}: {reason} ({written[:60]!r})"
        for place, (_, reason, written) in zip(places, first.iter_rows(), strict=True)
    ]
    if good.is_empty() and not listed:
        raise InputError("it holds no ratings")
    if len(bad) > len(good):
        raise InputError(
            f"{len(bad):,} of its {len(bad) + len(good):,} rows cannot be used, such as "
            f"{listed[0]}: mend them, or choose other columns with --columns"
        )
    notices = [f"skipped {text}" for text in listed]
    if len(bad) > len(listed):
        notices.append(f"skipped {len(bad):,} bad rows in all")
    return good, notices


def _timestamps(rows: pl.DataFrame) -> tuple[pl.Series | None, str]:
    """The times or, if there are some but they cannot be used, the reason."""
    if "time" not in rows or not rows["time"].count():
        return None, ""
    try:
        times = timestamps_of(rows["time"])
    except InputError as error:
        return None, str(error)
    if times.count() * 2 <= rows["time"].count():
        example = str(rows["time"].filter(times.is_null()).drop_nulls()[0])
        return None, f"{example[:40]!r} is not a time: write a number or YYYY-MM-DD"
    return times, ""
