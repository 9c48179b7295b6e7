"""Following the person's export as it changes. A file of their own is only ever read."""

import asyncio
import logging
import os
import re
import time
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from gossipknn.data.files import opened, ratings_file, text_of
from gossipknn.data.personal import Entry, LinkedCatalog, Personal, read_personal
from gossipknn.data.titles import item_naming
from gossipknn.disk import Watcher, replacing
from gossipknn.errors import InputError
from gossipknn.personal.collection import Collection
from gossipknn.personal.state import State

log = logging.getLogger(__name__)

# A download that stalls looks like a shorter export. So one that stops mid-line, or lacks more than
# this share of the films, can only add to them until it has been left alone for so long.
SUSPECT_SHARE, STALL_S = 0.2, 600.0
NO_CATALOG = LinkedCatalog({}, {})
_WHOLE_OR_NOTHING = (".json", ".xlsx", ".gz")


def last_export(state: State) -> Path | None:
    quoted = state.export_path
    return Path(os.fsdecode(unquote_to_bytes(quoted))) if quoted else None


class ExportReader:
    """Reads the file at once. If it cannot, the ratings from the last time stand in.

    With no path, the person has given no export yet.
    """

    def __init__(
        self, path: str | Path | None, catalog: LinkedCatalog | None, collection: Collection
    ) -> None:
        self.path = Path(path).expanduser().absolute() if path else None
        self.entries: tuple[Entry, ...] = ()  # Each row of the last reading, and what became of it.
        self.problem = ""  # Why the ratings are not quite those in the file.
        self._linked, self._collection = catalog or NO_CATALOG, collection
        self.catalog, self.naming = self._linked.films, item_naming(self._linked.films)
        self.imdb_numbers = {item: number for number, item in self._linked.imdb_links.items()}
        self._watcher, self._reading = Watcher(self._files), asyncio.Lock()
        self._is_suspect = False
        self._first: Personal | None = None
        try:
            nothing = Personal("", {}, {}, self.catalog, (), {})
            self._first = self._read(self.path) if self.path else nothing
        except InputError as error:
            if collection.state.naming != self.naming:
                raise
            self._give_up(error)

    def adopt(self) -> None:
        """Store the first reading, once its catalog is known to be the network's."""
        first, self._first = self._first, None
        if first and self.path:
            self._take(first, self.path)
        # With no path there may still be ratings: format 1 did not store where they came from.
        elif first and self._collection.state.naming != self.naming:
            self._collection.take_export(first)

    async def look_again(self) -> bool:
        """Read the file if it has changed and is now at rest. Returns whether it was read."""
        has_changed = self._watcher.has_come_to_rest()
        if not (has_changed or (self._is_suspect and self._is_past_stalling())):
            return False
        try:
            await self._read_again()
        except (InputError, OSError) as error:
            self._give_up(error)
            return False
        return True

    async def receive(self, name: str, content: bytes) -> None:
        """Follow a private copy of a file that was dropped on the page, if it can be read."""
        suffix = re.search(r"(\.[a-z]{1,7}){0,2}$", name.lower())
        copy = self._collection.state.path.with_suffix(f".export{suffix[0] if suffix else ''}")
        async with self._reading:
            with replacing(copy := copy.absolute()) as draft:
                draft.touch(0o600)
                draft.write_bytes(content)
                try:
                    personal = await asyncio.to_thread(self._read, draft)
                except InputError as error:
                    raise InputError(str(error).replace(str(draft), name)) from error
            old, self.path = self.path, copy
            self._watcher = Watcher(self._files)
            self._take(personal, copy)
            if old and old != copy and self._is_copy(old):
                old.unlink(missing_ok=True)

    async def choose(self, key: str, item: str | None) -> None:
        """Settle which film a row means: "" for none in the catalog, None to leave it in doubt."""
        state = self._collection.state
        with state.transaction():
            state.choices.update({key: item})
        await self._read_again()

    async def _read_again(self) -> None:
        async with self._reading:
            self._is_suspect = False
            if self.path:
                self._take(await asyncio.to_thread(self._read, self.path), self.path)

    def _read(self, path: Path) -> Personal:
        choices = {key: item or None for key, item in self._collection.state.choices.rows.items()}
        return read_personal(path, self._linked, choices)

    def _take(self, personal: Personal, path: Path) -> None:
        is_whole = self._is_copy(path) or self._is_past_stalling()
        doubted = set() if is_whole else self._doubted(personal, path)
        self._collection.take_export(personal, keep=doubted)
        self._collection.state.export_path = quote(os.fsencode(path))
        self.entries, self._is_suspect, self.problem = personal.entries, bool(doubted), ""
        log.info("read %d ratings from %s", len(personal.profile), path.name)
        for notice in () if self._is_copy(path) else personal.notices:
            log.warning("%s: %s", path.name, notice)
        for note in self._collection.private.values():
            if note.held_for:
                log.warning(
                    "%s is held back until you decide on your page, as it may be your private %s",
                    note.film.title,
                    note.held_for,
                )
        if doubted:
            self._report(
                f"your export may be half written, so {len(doubted):,} of your ratings stay as they"
                f" were until it has been unchanged for {STALL_S / 60:g} minutes"
            )

    def _doubted(self, personal: Personal, path: Path) -> set[str]:
        """The items whose loss or change may be nothing but the file's missing end."""
        state, profile = self._collection.state, personal.profile
        before = state.exported.rows if state.naming == self.naming else {}
        keys = {entry.key for entry in personal.entries if entry.stars is not None}
        missing = {item for item, old in before.items() if not (item in profile or old.key in keys)}
        if _ends_mid_line(path):  # Even the last rating may be cut short, from 3.5 to 3.
            both = before.keys() & profile.keys()
            return missing | {item for item in both if profile[item] != before[item].stars}
        return missing if len(missing) > SUSPECT_SHARE * len(before) else set()

    def _give_up(self, error: Exception) -> None:
        self._report(f"your ratings stay as they were, because {error}")

    def _report(self, problem: str) -> None:
        self.problem = problem
        log.warning("%s", problem)

    def _is_copy(self, path: Path) -> bool:
        return str(path).startswith(
            str(self._collection.state.path.absolute().with_suffix(".export"))
        )

    def _is_past_stalling(self) -> bool:
        return all(time.time() - one.modified_ns / 1e9 > STALL_S for one in self._watcher.stamps)

    def _files(self) -> list[Path]:
        if self.path and self.path.is_dir():
            return [*self.path.glob("*"), *self.path.glob("*/*")]
        return [self.path] if self.path else []


def _ends_mid_line(path: Path) -> bool:
    try:
        with opened(path) as source:
            file = ratings_file(source)
            # Half a zip, workbook or JSON file does not open at all.
            is_lines = isinstance(file, Path) and file.suffix.lower() not in _WHOLE_OR_NOTHING
            return is_lines and not text_of(file.read_bytes()).endswith("\n")
    except InputError:
        return True
