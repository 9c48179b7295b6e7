"""From a table's cells to rows that can be used, with a notice for each that cannot."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from gossipknn.core.limits import MAX_NAME_LENGTH, MAX_RATING
from gossipknn.data.frame import OVERFLOW, Table
from gossipknn.data.layout import number_in
from gossipknn.data.titles import letters_of
from gossipknn.errors import InputError

ROW = "row"  # Of the table, from 0, in rows from which some were dropped.
TOO_LONG = "it has too many fields"
_LISTED_ROWS = 10
_IN_THOUSANDS = r"^\s*[1-9]\d{0,2}([.,'\s]\d{3})+\s*$"  # Nobody plays a song 1.200 times.
_TYPED_IDS = 10_000  # Any more were not typed by hand.


class Cleaned(NamedTuple):
    rows: pl.DataFrame
    notices: list[str]
    faults: Mapping[str, int]  # How many rows were dropped, for each reason.


def typed_rows(table: Table) -> pl.DataFrame:
    """A column for each role, with ids as text or whole numbers, and ratings as numbers or null."""
    columns = {role: table.column(role) for role in table.roles}
    for role, column in columns.items():
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            raise InputError(f"column {column.name!r} holds {column.dtype}, not a {role}'s value")
    for role in ("user", "item"):
        columns[role] = ids_in(columns[role])
    if "year" in columns:
        columns["item"] = with_years(columns["item"], ids_in(columns.pop("year")))
    if table.holds_whole_counts and columns["rating"].dtype == pl.String:
        is_grouped = columns["rating"].str.contains(_IN_THOUSANDS).fill_null(False)
        digits = columns["rating"].str.replace_all(r"\D", "")
        columns["rating"] = digits.zip_with(is_grouped, columns["rating"])
    if "rating" in columns:
        columns["rating"] = numbers_in(columns["rating"])
    if table.first_line is not None and OVERFLOW in table.frame:
        columns[OVERFLOW] = table.frame[OVERFLOW].str.strip_chars().fill_null("") != ""
    return pl.DataFrame(columns)


def ids_in(column: pl.Series) -> pl.Series:
    if column.dtype.is_integer() and not column.has_nulls():
        return column
    if column.dtype.is_float():  # One missing id is enough for pandas to turn 7 into 7.0.
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0").fill_null("")
    return column.cast(pl.String).fill_null("")


def with_years(items: pl.Series, years: pl.Series) -> pl.Series:
    """Titles as "Heat (1995)". Items that are all numbers are ids, and stay as they are."""
    titles, years = (column.cast(pl.String).str.strip_chars() for column in (items, years))
    if titles.str.contains(r"^\d*$").all():
        return items
    return (titles + " (" + years + ")").zip_with((titles != "") & (years != ""), titles)


def numbers_in(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column.cast(pl.Float32, strict=False)
    texts = column.cast(pl.String)
    spellings = texts.drop_nulls().unique()  # There are few, so each is worth a close look.
    numbers = [number_in(text.strip()) for text in spellings]
    return texts.replace_strict(spellings, numbers, default=None, return_dtype=pl.Float32)


def is_clean(rows: pl.DataFrame, names: list[str]) -> bool:
    """A quick look at typed rows and their ids, to spare a clean table the search for faults."""
    return (
        (OVERFLOW not in rows or not rows[OVERFLOW].any())
        and all(names)
        and max(map(len, names)) <= MAX_NAME_LENGTH
        and names == list(map(str.strip, names))
        and ("rating" not in rows or _all_usable(rows["rating"]))
    )


def _all_usable(ratings: pl.Series) -> bool:
    return not ratings.has_nulls() and ratings.is_between(-MAX_RATING, MAX_RATING).all()


def clean_rows(table: Table) -> Cleaned:
    """A column for each role, with ids as text, and the `ROW` in which each stood."""
    rows = typed_rows(table).with_columns(pl.col("user", "item").cast(pl.String).str.strip_chars())
    faults = {}
    if OVERFLOW in rows:
        faults[TOO_LONG] = pl.col(OVERFLOW)
    for role in ("user", "item"):
        faults[f"it has no {role}"] = pl.col(role) == ""
        too_long = pl.col(role).str.len_chars() > MAX_NAME_LENGTH
        faults[f"its {role} id has over {MAX_NAME_LENGTH} characters"] = too_long
    if "rating" in rows:
        rating = pl.col("rating")
        faults["its rating is missing or not a number"] = rating.is_null() | rating.is_nan()
        faults[f"its rating is beyond {MAX_RATING:g}"] = rating.abs() > MAX_RATING
    fault = pl.coalesce(pl.when(test).then(pl.lit(text)) for text, test in faults.items())
    rows = rows.with_row_index(ROW).with_columns(fault=fault)

    good = rows.filter(pl.col("fault").is_null()).drop("fault", OVERFLOW, strict=False)
    bad = rows.drop_nulls("fault").select(ROW, "fault")
    bad = bad.with_columns(text=_as_written(table, bad[ROW]))
    bad = bad.filter(pl.col("text").str.strip_chars(", ") != "")  # An empty row is no fault.
    first = bad.head(_LISTED_ROWS)
    places = table.places_of(first[ROW].to_list())
    notices = [
        f"skipped {place}: {reason} ({written[:60]!r})"
        for place, (_, reason, written) in zip(places, first.iter_rows(), strict=True)
    ]
    if len(bad) > len(first):
        notices.append(f"skipped {len(bad):,} bad rows in all")
    return Cleaned(good, notices, Counter(dict(bad["fault"].value_counts().iter_rows())))


def strays_in(table: Table, rows: pl.DataFrame, top: float, unrated: float | None) -> list[str]:
    """A notice for each rating above the top of the scale that the others are on."""
    rows = rows if ROW in rows else rows.with_row_index(ROW)
    strays = rows.filter((pl.col("rating") > top) & pl.col("rating").ne_missing(unrated))
    first = strays.head(_LISTED_ROWS)
    places = table.places_of(first[ROW].to_list())
    notices = [
        f"{place}: {str(user)[:40]!r} gives {rating:g}, which is off the scale of the other "
        f"ratings, up to {top:g}; it is kept as written"
        for place, user, rating in zip(places, first["user"], first["rating"], strict=True)
    ]
    return notices + [f"{len(strays):,} ratings in all are off the scale"] * (
        len(strays) > len(first)
    )


def in_one_spelling(titles: pl.Series) -> pl.Series:
    """Titles that differ only in case, spaces or Unicode form, each as it is most often written."""
    spellings = titles.rename("written").value_counts()
    shown = pl.col("written").str.normalize("NFC").str.replace_all(r"\s+", " ")
    same = pl.col("shown").str.normalize("NFKC").str.to_lowercase().str.replace_all("\u2019", "'")
    spellings = (
        spellings.with_columns(shown=shown)
        .with_columns(pl.col("count").sum().over("shown"))
        .sort("count", "shown", descending=[True, False])
        .with_columns(pl.col("shown").first().over(same))
    )
    return titles.replace_strict(spellings["written"], spellings["shown"])


def lookalikes_in(role: str, ids: list[str]) -> list[str]:
    """A notice if ids seem to be one name typed in two ways. They are still not the same id."""
    first_alike: dict[str, str] = {}
    for name in ids if len(ids) <= _TYPED_IDS else ():
        letters = letters_of(name)
        if letters.isalpha() and (other := first_alike.setdefault(letters, name)) != name:
            return [f"{other[:40]!a} and {name[:40]!a} are two {role}s: if not, spell them alike"]
    return []


def _as_written(table: Table, rows: pl.Series) -> pl.Series:
    cells = {role: table.column(role).gather(rows).cast(pl.String) for role in table.roles}
    text = pl.concat_str(pl.all().str.strip_chars().fill_null(""), separator=", ")
    return pl.DataFrame(cells).select(text).to_series()
