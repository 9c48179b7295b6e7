"""Following the person's export as it changes. It is only ever read."""

import asyncio
import logging
import time
from contextlib import suppress
from pathlib import Path

from gossipknn.data.catalog import Catalog
from gossipknn.data.files import opened, ratings_file, text_of
from gossipknn.data.personal import Personal, load_catalog, read_personal
from gossipknn.data.titles import item_naming
from gossipknn.errors import InputError
from gossipknn.personal.collection import Collection

log = logging.getLogger(__name__)

# A download that stalls looks like a shorter export. So one that stops mid-line, or lacks more than
# this share of the films, can only add to them until it has been left alone for so long.
SUSPECT_SHARE, STALL_S = 0.2, 600.0

Stamp = list[tuple[int, float]]  # The size and time of each file.


class Export:
    """Reads the file at once. If it cannot, the ratings from the last time stand in."""

    def __init__(
        self, path: str | Path, catalog_source: str | None, collection: Collection
    ) -> None:
        self.path = Path(path).expanduser()
        self.notices: tuple[str, ...] = ()  # Of the last reading.
        self._source, self._collection = catalog_source, collection
        self._seen = self._read = self._stamp()
        self._is_suspect = False
        self._first: Personal | None = None
        try:
            self._first = read_personal(self.path, catalog_source)
            self.catalog: Catalog = self._first.catalog
        except InputError as error:
            self.catalog = load_catalog(catalog_source)[0] if catalog_source else {}
            if collection.state.naming != item_naming(self.catalog):
                raise
            self._give_up(error)
        self.naming = item_naming(self.catalog)

    def adopt(self) -> None:
        """Store the first reading, once its catalog is known to be the network's."""
        if self._first:
            self._take(self._first)
            self._first = None

    async def look_again(self) -> bool:
        """Read the file if it has changed and is now at rest. Returns whether it was read."""
        before, self._seen = self._seen, self._stamp()
        is_due = self._seen != self._read or (self._is_suspect and self._is_past_stalling())
        if self._seen != before or not is_due:
            return False
        self._read, self._is_suspect = self._seen, False
        try:
            personal = await asyncio.to_thread(read_personal, self.path, self._source)
            if item_naming(personal.catalog) != self.naming:
                raise InputError(f"the catalog {self._source} has changed: restart the node")
        except InputError as error:
            self._give_up(error)
            return False
        self._take(personal)
        return True

    def _take(self, personal: Personal) -> None:
        doubted = set() if self._is_past_stalling() else self._doubted(personal.profile)
        self._is_suspect = bool(doubted)
        self._collection.take_export(personal, keep=doubted)
        log.info("read %d ratings from %s", len(personal.profile), self.path.name)
        warning = (
            f"it may be half written, so {len(doubted):,} of your ratings stay as they were until"
            f" it has been unchanged for {STALL_S / 60:g} minutes"
        )
        self._report(*personal.notices, *([warning] if doubted else []))

    def _doubted(self, profile: dict[str, float]) -> set[str]:
        """The items whose loss or change may be nothing but the file's missing end."""
        state = self._collection.state
        before = state.exported.rows if state.naming == self.naming else {}
        if self._ends_mid_line():  # Even the last rating may be cut short, from 3.5 to 3.
            return {item for item, old in before.items() if profile.get(item) != old.stars}
        missing = before.keys() - profile.keys()
        return missing if len(missing) > SUSPECT_SHARE * len(before) else set()

    def _ends_mid_line(self) -> bool:
        try:
            with opened(self.path) as source:
                file = ratings_file(source)
                is_zipped = not isinstance(file, Path)  # Half a zip does not open at all.
                return not (is_zipped or text_of(file.read_bytes()).endswith("\n"))
        except InputError:
            return True

    def _give_up(self, error: InputError) -> None:
        self._report(f"your ratings stay as they were, because {error}")

    def _report(self, *notices: str) -> None:
        self.notices = notices
        for notice in notices:
            log.warning("%s: %s", self.path.name, notice)

    def _is_past_stalling(self) -> bool:
        return all(time.time() - changed > STALL_S for _, changed in self._seen)

    def _stamp(self) -> Stamp:
        with suppress(OSError):
            folder = self.path.is_dir()
            files = [*self.path.glob("*"), *self.path.glob("*/*")] if folder else [self.path]
            return sorted((found.st_size, found.st_mtime) for found in map(Path.stat, files))
        return []
