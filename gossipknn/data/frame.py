"""A table's cells as they were written, with what each column stands for."""

import io
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from gossipknn.core.ratings import Ratings
from gossipknn.data.columns import TITLE_NAMES, WHOLE_COUNT_NAMES, Reading, Roles
from gossipknn.data.layout import Layout, plain

OVERFLOW = "overflow"  # A text table's column for whatever a row holds past the last field.
READING = "gossipknn.reading"  # In Parquet's metadata: how to read it, as in `--columns`.


@dataclass(frozen=True, slots=True)
class Grid:
    """What is left to know of a grid, once each of its filled cells has become a row."""

    rows: pl.Series  # Of the grid, from 0, in which each cell stood.
    description: str
    has_gaps: bool
    doubt: str


@dataclass(frozen=True, slots=True)
class Table:
    frame: pl.DataFrame
    roles: Roles
    reading: Reading
    names: dict[str, str] = field(default_factory=dict)  # By role, if there is a header.
    first_line: int | None = None  # Of the first row, if the table came from text.
    layout: Layout | None = None  # If lines that are added to the file can be read by themselves.
    grid: Grid | None = None
    notices: tuple[str, ...] = ()

    @property
    def holds_titles(self) -> bool:
        """Whether its items are titles, which people type in more ways than one."""
        return plain(self.names.get("item", "")) in TITLE_NAMES and (
            self.column("item").dtype == pl.String
        )

    @property
    def holds_whole_counts(self) -> bool:
        return plain(self.names.get("rating", "")) in WHOLE_COUNT_NAMES

    def column(self, role: str) -> pl.Series:
        return self.frame.to_series(self.roles[role])

    def places_of(self, rows: list[int]) -> list[str]:
        if self.grid:
            rows = self.grid.rows.gather(rows).to_list()
        if self.first_line is None or not rows:
            return [f"row {row + 1}" for row in rows]
        if self.grid:
            return [f"line {self.first_line + row}" for row in rows]
        # A quoted field may hold line breaks.
        breaks = pl.sum_horizontal(0, pl.col(pl.String).str.count_matches("\n", literal=True))
        counts = self.frame.head(max(rows)).select(breaks).to_series()
        return [f"line {self.first_line + row + counts.head(row).sum()}" for row in rows]


def frame_of(ratings: Ratings) -> pl.DataFrame:
    """A `user, item` frame, with a `rating` or a `count` unless every value is a mere 1."""
    rows = np.repeat(np.arange(len(ratings.users)), ratings.lengths)
    users, items = pl.Series(ratings.users), pl.Series(ratings.items)
    frame = pl.DataFrame({"user": users.gather(rows), "item": items.gather(ratings.columns)})
    if ratings.has_stars or ratings.seen or (ratings.values != 1).any():
        return frame.hstack([pl.Series("rating" if ratings.has_stars else "count", ratings.values)])
    return frame


def parquet_of(ratings: Ratings) -> bytes:
    """A file that reads back as these very ratings, with nothing left to guess."""
    frame, unrated = frame_of(ratings), "none"
    if ratings.seen:
        mark = 2 * float(np.floor(ratings.values.min(initial=0))) - 1
        seen = [
            (user, item, mark) for user, items in sorted(ratings.seen.items()) for item in items
        ]
        frame, unrated = frame.vstack(pl.DataFrame(seen, frame.schema, orient="row")), f"{mark:.0f}"
    values = "stars" if ratings.has_stars else "counts"
    reading = f"{','.join(frame.columns)},values={values},unrated={unrated}"
    frame.write_parquet(file := io.BytesIO(), metadata={READING: reading})
    return file.getvalue()
