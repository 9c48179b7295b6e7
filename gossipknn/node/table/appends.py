"""Taking up the rows that are added to the end of a text table, and reading no others."""

import time
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import polars as pl

from gossipknn.core.ratings import Ratings
from gossipknn.data.cleaning import clean_rows, in_one_spelling, is_clean, typed_rows
from gossipknn.data.frame import Table
from gossipknn.data.profiles import grouped
from gossipknn.data.table import more_rows
from gossipknn.data.values import Meaning, Tally, meaning_of, tally_of
from gossipknn.disk import Stamp
from gossipknn.errors import InputError
from gossipknn.node.sharding import Shard, are_in_shard

# An edit that moves no byte, in a file that grows as well, shows only in a checksum of it all. One
# is taken as often as this rate allows: every 20 s for a million rows.
AUDIT_BYTES_PER_S = 1_000_000
_BLOCK_BYTES = 65_536

# Times that mean the same whatever stands beside them. Whether 01/02/2024 is in January depends on
# the rest of the table.
_PLAIN_TIMES = {"numbers": r"^\d+(\.\d+)?$", "dates": r"^\d{4}-\d\d-\d\d"}


class NeedsWholeTable(Exception):
    """What the new rows mean cannot be told from them and their users' rows alone."""


class Bookmark:
    """How far a file has been read, and enough to tell whether that part is still the same."""

    def __init__(self, file: Path, stamp: Stamp, content: bytes) -> None:
        self._file, self._stamp = file, stamp
        self.length, self._checksum, self._last_block = 0, 0, b""
        self.advance(content)
        self._audited, self._audited_at = stamp, time.monotonic()

    def advance(self, content: bytes) -> None:
        self.length += len(content)
        self._checksum = zlib.crc32(content, self._checksum)
        self._last_block = (self._last_block + content[-_BLOCK_BYTES:])[-_BLOCK_BYTES:]

    def is_start_of(self, content: bytes) -> bool:
        return zlib.crc32(memoryview(content)[: self.length]) == self._checksum

    def rest(self, stamp: Stamp) -> bytes | None:
        """All that follows the mark. None if the file has changed in any way but by growing."""
        before, self._stamp = self._stamp, stamp
        if stamp != before and (stamp.inode != before.inode or stamp.size <= before.size):
            return None
        with self._file.open("rb") as stream:
            if stamp != self._audited and time.monotonic() > self._audit_due():
                self._audited, self._audited_at = stamp, time.monotonic()
                if not self.is_start_of(stream.read(self.length)):
                    return None
            stream.seek(self.length - len(self._last_block))
            return stream.read() if stream.read(len(self._last_block)) == self._last_block else None

    def _audit_due(self) -> float:
        return self._audited_at + self.length / AUDIT_BYTES_PER_S


class ShardRows:
    """A shard's rows as they were written. A user who adds one is read again from all of theirs,
    by the code that reads a whole table, so repeats and unrated items come out the same.
    """

    def __init__(self, table: Table, content: bytes, shard: Shard) -> None:
        self._table, self._shard = replace(table, frame=pl.DataFrame()), shard
        self._lines, self._is_utf8 = content.count(b"\n"), _is_utf8(content)
        # Every shard's rows have a say in how values, times and titles are read.
        self._tally: Tally = Counter()
        self._time_styles = set[str]()
        self._titles = self._misspelled = pl.Series(dtype=pl.String)
        self._first = self._own_of(_good_rows(table), table.holds_titles)
        self._added = _as_text(self._first.clear())
        self._meaning = self._meaning_now()

    @staticmethod
    def can_follow(table: Table, content: bytes) -> bool:
        """Whether a year belongs to a title depends on all of the titles."""
        return content.endswith(b"\n") and _are_whole_rows(content) and "year" not in table.roles

    def add(self, lines: bytes) -> tuple[list[str], Ratings, list[str]]:
        """The shard's users who have new rows, their profiles, and notices of bad rows.

        After an exception, it is of no more use.
        """
        is_readable = lines.isascii() or (self._is_utf8 and _is_utf8(lines))
        if not (is_readable and _are_whole_rows(lines)):
            raise NeedsWholeTable
        try:
            table = more_rows(self._table, lines.replace(b"\r\n", b"\n"), self._lines + 1)
            rows, notices, _ = clean_rows(table)
            self._lines += lines.count(b"\n")
            own = _as_text(self._own_of(rows, table.holds_titles))
            if self._meaning_now() != self._meaning or self._has_misspelled(rows):
                raise NeedsWholeTable
            self._added = pl.concat([self._added, own], rechunk=True)
            users = own["user"].unique()
            return users.to_list(), self._profiles_of(users), notices
        except InputError as error:
            raise NeedsWholeTable from error

    def _own_of(self, rows: pl.DataFrame, holds_titles: bool) -> pl.DataFrame:
        if "rating" in rows:
            self._tally += tally_of(rows["rating"])
        if "time" in rows and rows["time"].count():
            self._time_styles.add(_style_of(rows["time"]))
        if holds_titles:
            self._titles = pl.concat([self._titles, rows["item"]]).unique()
            spelled = in_one_spelling(self._titles)
            self._misspelled = self._titles.filter(
                spelled.is_duplicated() | (spelled != self._titles)
            )
        users = rows["user"].unique()
        own = users.filter(are_in_shard(users.cast(pl.String).to_list(), *self._shard))
        return rows.filter(_is_one_of("user", own)).select(*self._table.roles)

    def _profiles_of(self, users: pl.Series) -> Ratings:
        if users.is_empty():
            return Ratings.from_profiles({})
        # Ids that were read as numbers stay so, as they take less memory and time.
        alike = users.cast(self._first["user"].dtype, strict=False)
        first = _as_text(self._first.filter(_is_one_of("user", alike)))
        rows = pl.concat([first, self._added]).filter(_is_one_of("user", users))
        has_plain_times = len(self._time_styles) < 2 and self._time_styles <= {*_PLAIN_TIMES}
        needs_times = not has_plain_times and rows.select("user", "item").is_duplicated().any()
        if needs_times or self._has_misspelled(rows):
            raise NeedsWholeTable
        return grouped(rows, self._meaning)[0]

    def _meaning_now(self) -> Meaning:
        return meaning_of(self._table.names.get("rating"), self._tally, self._table.reading)

    def _has_misspelled(self, rows: pl.DataFrame) -> bool:
        """Such a title is spelled as most of the table's rows spell it."""
        return not rows.filter(_is_one_of("item", self._misspelled)).is_empty()


def _good_rows(table: Table) -> pl.DataFrame:
    rows = typed_rows(table)
    ids = pl.concat(rows[role].unique().cast(pl.String) for role in ("user", "item"))
    return rows if is_clean(rows, ids.to_list()) else clean_rows(table).rows


def _is_one_of(column: str, values: pl.Series) -> pl.Expr:
    return pl.col(column).is_in(values.implode())


def _as_text(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.exclude("rating").cast(pl.String))


def _style_of(times: pl.Series) -> str:
    if times.dtype.is_integer():
        return "numbers"
    fitting = (name for name, pattern in _PLAIN_TIMES.items() if times.str.contains(pattern).all())
    return next(fitting, "others")


def _are_whole_rows(lines: bytes) -> bool:
    """A field in quotes may span lines, and a lone carriage return may end one."""
    return lines.count(b'"') % 2 == 0 and lines.count(b"\r") == lines.count(b"\r\n")


def _is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True
