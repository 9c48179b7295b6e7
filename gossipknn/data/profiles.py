"""From a table's rows to profiles, with all that the user should be told of how they were read."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from gossipknn.compute.cores import in_parallel
from gossipknn.core.limits import MAX_PROFILE_RATINGS
from gossipknn.core.ratings import Ratings, offsets_of
from gossipknn.data import cleaning
from gossipknn.data.dataset import Dataset
from gossipknn.data.frame import Table
from gossipknn.data.grouping import Ids, group, numbered
from gossipknn.data.layout import are_dates, plain
from gossipknn.data.times import NO_TIME, timestamps_of
from gossipknn.data.values import Meaning, Tally, meaning_of, tally_of, top_of_scale
from gossipknn.errors import InputError

_ONE_PERSON = (
    "it may be one person's list of films, as {}. If so, give it the header title,year,rating and "
    "run `gossipknn node` on it. If not, name its columns with --columns USER,ITEM[,RATING[,TIME]]"
)


def dataset_of(table: Table, keep_times: bool = False) -> Dataset:
    rows, notices = cleaning.typed_rows(table), list(table.notices)
    if rows.is_empty():
        raise InputError("it holds no ratings")
    users, items = _numbered(rows)
    if table.holds_titles or not cleaning.is_clean(rows, users.names + items.names):
        rows, skipped = _usable_rows(table)
        if table.holds_titles:
            rows = rows.with_columns(item=cleaning.in_one_spelling(rows["item"]))
        users, items = _numbered(rows)
        notices += skipped
    notices += cleaning.lookalikes_in("user", users.names) + cleaning.lookalikes_in(
        "item", items.names
    )
    doubt = _doubt_of_users(table, users.names, items.names, len(rows))

    tally = tally_of(rows["rating"]) if "rating" in rows else Counter()
    meaning = meaning_of(table.names.get("rating"), tally, table.reading)
    ratings, grouping_notices = grouped(rows, meaning, keep_times, (users, items))
    if not ratings.users:
        raise InputError(f"all of its values are {meaning.unrated:g}, which stands for no rating")
    if table.grid and not table.grid.has_gaps:  # Then that number is what fills the gaps.
        ratings = replace(ratings, seen={})
    notices += grouping_notices + _notices_on_values(table, rows, tally, meaning)
    summary = _summary(table, rows, ratings, meaning)
    return Dataset(ratings, {}, tuple(notices), summary, doubt)


def grouped(
    rows: pl.DataFrame,
    meaning: Meaning,
    keep_times: bool = False,
    ids: tuple[Ids, Ids] | None = None,
) -> tuple[Ratings, list[str]]:
    """The profiles in clean rows, with the latest of repeated ratings. It guesses nothing."""
    timestamps, doubt = _timestamps(rows)
    undated = 0 if timestamps is None else timestamps.null_count()
    if timestamps is not None and undated:
        timestamps = timestamps.fill_null(NO_TIME)
    values = rows.get_column("rating", default=None)
    ratings = group(*(ids or _numbered(rows)), values, timestamps, keep_times)
    replaced = len(rows) - len(ratings.values)
    if doubt and replaced and values is not None:
        raise InputError(f"cannot tell which of {replaced:,} repeated ratings is latest: {doubt}")
    notices = [f"ignored the times: {doubt}"] if doubt else []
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
    ratings = replace(ratings, has_stars=meaning.has_stars)
    if meaning.unrated is None:
        return ratings, notices
    rated = _with_seen(ratings, meaning.unrated)
    if left_out := len(ratings.users) - len(rated.users):
        notices.append(f"users who rate nothing, and are left out: {left_out:,}")
    return rated, notices


def _numbered(rows: pl.DataFrame) -> tuple[Ids, Ids]:
    users, items = in_parallel(numbered, [rows["user"], rows["item"]])
    return users, items


def _usable_rows(table: Table) -> tuple[pl.DataFrame, list[str]]:
    rows, notices, faults = cleaning.clean_rows(table)
    bad, too_long = sum(faults.values()), faults[cleaning.TOO_LONG]
    example = notices[0].removeprefix("skipped ") if notices else ""
    if too_long > max(2, len(rows) / 10):
        raise InputError(
            f"its rows differ in length, and {too_long:,} have too many fields; see {example}: put "
            "one user and one item on each line, and quotes around a field that holds a separator"
        )
    if bad > len(rows):
        raise InputError(
            f"{bad:,} of its {bad + len(rows):,} rows cannot be used, such as {example}: "
            "mend them, or choose other columns with --columns"
        )
    if rows.is_empty():
        raise InputError("it holds no ratings")
    return rows, notices


def _doubt_of_users(table: Table, users: list[str], items: list[str], rows: int) -> str:
    """Why the table may be one person's films, which must not be published as many people's.

    Where that is plain, it is refused. In such a list a film is there once, or rarely twice.
    """
    if table.reading.columns or table.reading.rows or rows > MAX_PROFILE_RATINGS:
        return ""
    if table.grid:
        return table.grid.doubt
    if plain(table.names.get("user", "name")) == "name":  # The header does not vouch for them.
        users_are_new, items_are_new = (3 * len(ids) > 2 * rows for ids in (users, items))
        if are_dates(users) or are_dates(items):
            dates = ("user", users[0]) if are_dates(users) else ("item", items[0])
            raise InputError(_ONE_PERSON.format("the {} would be a date, {!r}".format(*dates)))
        if users_are_new and _are_titles(users, items):
            raise InputError(_ONE_PERSON.format(f"the user would be a title, {users[0][:40]!r}"))
        if users_are_new or items_are_new:
            role = "users" if users_are_new else "items"
            return _ONE_PERSON.format(f"few of the {role} are in more than one row")
    return _ONE_PERSON.format("it has only one user") if len(users) == 1 else ""


def _are_titles(names: list[str], beside: list[str]) -> bool:
    if all(re.fullmatch(r"(18|19|20)\d\d", year) for year in beside):
        return not all(map(str.isdecimal, names))
    return 2 * sum(bool(re.search(r"\(\d{4}\)$|(?i:^the )", name)) for name in names) > len(names)


def _with_seen(ratings: Ratings, unrated: float) -> Ratings:
    """The same, with the items of that value moved out of the profiles."""
    is_rated = ratings.values != np.float32(unrated)
    offsets = offsets_of(is_rated)[ratings.offsets]
    seen = [ratings.items[column] for column in ratings.columns[~is_rated].tolist()]
    bounds = (ratings.offsets - offsets).tolist()
    spans = zip(ratings.users, bounds, bounds[1:], strict=False)
    rated = replace(
        ratings,
        offsets=offsets,
        columns=ratings.columns[is_rated],
        values=ratings.values[is_rated],
        timestamps=None if ratings.timestamps is None else ratings.timestamps[is_rated],
        seen={user: seen[start:end] for user, start, end in spans if start < end},
    )
    return rated.take(np.flatnonzero(rated.lengths)).without_unrated_items()


def _notices_on_values(
    table: Table, rows: pl.DataFrame, tally: Tally, meaning: Meaning
) -> list[str]:
    notices = []
    if not table.reading.values and not meaning.has_stars and tally[1]:
        notices.append(
            "its values are taken for counts, such as plays or clicks, so no stars are predicted: "
            "if they are ratings, add --columns values=stars"
        )
    if not table.reading.unrated and meaning.unrated is not None:
        count = tally["zero" if meaning.unrated == 0 else "minus one"]
        state = "an empty cell" if table.grid and not table.grid.has_gaps else "seen but not rated"
        notices.append(
            f"{meaning.unrated:g} is taken for {state}, {count:,} times: "
            "if it is a rating, add --columns unrated=none"
        )
    top = top_of_scale(tally["all"], tally.__getitem__)
    if meaning.has_stars and top and tally[top]:
        notices += cleaning.strays_in(table, rows, top, meaning.unrated)
    return notices


def _summary(table: Table, rows: pl.DataFrame, ratings: Ratings, meaning: Meaning) -> str:
    """As in: 3 users, 4 items, 8 ratings; user from 'who' (ann), item from 'film' (Heat), ..."""
    value = "rating" if meaning.has_stars else "count" if "rating" in rows else "pair"
    counts = {"user": len(ratings.users), "item": len(ratings.items), value: len(ratings.values)}
    sizes = ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
    if table.grid:
        return f"{sizes}; {table.grid.description}"
    parts = []
    for role in rows.columns:
        if role in table.roles:
            name = (
                repr(table.names[role][:40]) if table.names else f"column {table.roles[role] + 1}"
            )
            example = f"{rows[role][0]:g}" if role == "rating" else repr(str(rows[role][0])[:40])
            parts.append(f"{value if role == 'rating' else role} from {name} ({example})")
    return f"{sizes}; {', '.join(parts)}"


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
