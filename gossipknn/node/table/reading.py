"""What a node's table holds that is new: appended rows, or a whole new table."""

import logging
from collections import deque
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cachetools import TTLCache

from gossipknn.core.host.host import check_profiles
from gossipknn.core.ratings import Ratings
from gossipknn.data.catalog import Catalog
from gossipknn.data.dataset import Dataset
from gossipknn.data.files import TITLE_FILES, find, folder_of
from gossipknn.data.layout import HEAD_LENGTH
from gossipknn.data.load import load, titles_for
from gossipknn.data.profiles import dataset_of
from gossipknn.data.table import read_table
from gossipknn.disk import Stamp, Watcher
from gossipknn.errors import InputError
from gossipknn.node.sharding import Shard, shard_of
from gossipknn.node.table.appends import Bookmark, NeedsWholeTable, ShardRows
from gossipknn.node.table.applying import Outline, check_ending, check_table, may_shrink, table_file

log = logging.getLogger(__name__)

# A new table that a program goes on adding to never comes to rest. A copy that is under way, and
# so lacks users, grows faster than this.
TRICKLE_POLLS, TRICKLE_BYTES = 6, 300_000
# After so much growth it is read whole, to keep up the outline that the next table is judged by.
MOST_GROWTH = 0.05
REPEAT_AFTER_S = 60  # For a line in the log.


class News(NamedTuple):
    ratings: Ratings  # Of this shard.
    is_appended: bool
    users: list[str] | None = None  # Whom it speaks for, if not the whole shard.
    catalog: Catalog | None = None


class TableFile:
    """`read` it, and then `poll` it at a steady pace."""

    def __init__(self, source: str, columns: str | None, shard: Shard) -> None:
        self.source, self._columns, self._shard = source, columns, shard
        self._path = Path(source).expanduser()
        self._watcher = Watcher(lambda: [self._file])
        self._titles = Watcher(self._title_files)
        self._lately: deque[Stamp] = deque(maxlen=TRICKLE_POLLS + 1)
        self._bookmark: Bookmark | None = None
        self._rows: ShardRows | None = None
        self._outline: Outline | None = None  # Of all shards, so that all judge alike.
        self._whole_again_at = 0.0  # A length of the file.
        self._said = TTLCache[str, bool](1_000, REPEAT_AFTER_S)

    def read(self) -> Dataset:
        """The shard's part. At the start there is no older table to keep, so any will do."""
        if not self._watcher.stamps:  # It is generated, or fetched by name.
            return self._own_part(load(self.source, self._columns))
        return self._whole(self._file.read_bytes())

    def poll(self) -> News | None:
        before, is_at_rest = self._watcher.stamps, self._watcher.has_come_to_rest()
        if not (stamps := self._watcher.stamps):
            if is_at_rest:
                raise InputError("it is not there")
            return None
        self._lately.append(stamps[0])
        has_new_titles = self._titles.has_come_to_rest()
        if self._bookmark:
            if (rest := self._bookmark.rest(stamps[0])) is not None:
                if is_at_rest and rest != _whole_lines(rest):
                    self._warn("its last line is left until it ends in a line break")
                lines = _whole_lines(rest) if stamps != before else b""
                if has_new_titles:
                    return self._read_again(is_growing=True)
                return self._appended(self._bookmark, lines) if lines else None
            self._bookmark, self._rows, is_at_rest = None, None, stamps == before
            self._lately.clear()
        if is_at_rest or (has_new_titles and stamps == before):
            return self._read_again(is_growing=False)
        return self._read_again(is_growing=True) if self._is_trickling() else None

    def refuse(self, error: Exception) -> None:
        """The last poll failed, or its news could not be used. The next change is read whole."""
        self._rows = None
        text = f"refused the new {self.source}, and kept the old: {error}"
        if self._is_unsaid(text):
            log.error("%s", text, exc_info=not isinstance(error, InputError | OSError))

    def _appended(self, bookmark: Bookmark, lines: bytes) -> News | None:
        rows, self._rows = self._rows, None
        if rows and bookmark.length + len(lines) <= self._whole_again_at:
            with suppress(NeedsWholeTable):
                users, ratings, notices = rows.add(lines)
                check_profiles(ratings)
                bookmark.advance(lines)
                self._rows = rows
                self._warn(*notices)
                return News(ratings, is_appended=True, users=users) if users else None
        return self._read_again(is_growing=True)

    def _read_again(self, *, is_growing: bool) -> News | None:
        self._lately.clear()
        content = self._file.read_bytes()
        if is_growing and _is_narrow_text(content):
            content = _whole_lines(content)
        elif self._watcher.stamps_now() != self._watcher.stamps:
            return None
        check_ending(content)
        has_only_grown = self._bookmark is not None and self._bookmark.is_start_of(content)
        is_any_size = has_only_grown or may_shrink(self._file, content)
        dataset = self._whole(content, None if is_any_size else self._outline)
        return News(dataset.ratings, has_only_grown, catalog=dataset.catalog)

    def _whole(self, content: bytes, before: Outline | None = None) -> Dataset:
        """From the very bytes that the bookmark will stand for, as the file may have grown."""
        file = self._file
        if file.suffix.lower() == ".zip":
            return self._own_part(load(self.source, self._columns), before)
        try:
            dataset = dataset_of(table := read_table(content, self._columns))
        except InputError as error:
            raise InputError(f"cannot read {file}: {error}") from error
        catalog, notices = titles_for(self._path, dataset.ratings)
        own = self._own_part(
            replace(dataset, catalog=catalog, notices=dataset.notices + notices), before
        )
        self._bookmark, self._rows = None, None
        self._whole_again_at = (1 + MOST_GROWTH) * len(content)
        if table.layout and _is_narrow_text(content):
            self._bookmark = Bookmark(file, self._watcher.stamps[0], content)
            # New rows in the head of a file could change what its layout is taken to be.
            if len(content) > HEAD_LENGTH and ShardRows.can_follow(table, content):
                self._rows = ShardRows(table, content, self._shard)
        return own

    def _own_part(self, whole: Dataset, before: Outline | None = None) -> Dataset:
        check_table(whole, before)
        self._warn(*whole.notices)
        self._outline = Outline.of(whole.ratings)
        return replace(whole, ratings=shard_of(whole.ratings, *self._shard))

    def _is_trickling(self) -> bool:
        sizes = [stamp.size for stamp in self._lately if stamp.inode == self._lately[-1].inode]
        has_only_grown = len(sizes) > TRICKLE_POLLS and sizes == sorted(sizes)
        return has_only_grown and 0 < sizes[-1] - sizes[0] < TRICKLE_BYTES

    def _warn(self, *texts: str) -> None:
        for text in filter(self._is_unsaid, texts):
            log.warning("%s: %s", self.source, text)

    def _is_unsaid(self, text: str) -> bool:
        """A table that grows would bring the same complaint at every poll."""
        if is_unsaid := text not in self._said:
            self._said[text] = True
        return is_unsaid

    @property
    def _file(self) -> Path:
        return table_file(self._path)

    def _title_files(self) -> list[Path]:
        found = find(folder_of(self._path), TITLE_FILES)
        return [Path(str(found))] if found else []


def _whole_lines(content: bytes) -> bytes:
    return content[: content.rfind(b"\n") + 1 or content.rfind(b"\r") + 1]


def _is_narrow_text(content: bytes) -> bool:
    """Not UTF-16, and not packed, so that a line ends at the byte for a line feed."""
    return b"\0" not in content[:HEAD_LENGTH]
