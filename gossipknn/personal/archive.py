"""Neighbors' profiles, kept for when they or we are offline. No other host is ever sent one."""

import time
from collections.abc import Iterable, Mapping

from gossipknn.personal.state import Archived, State

KEEP_DAYS = 30
KEEP_S = KEEP_DAYS * 24 * 3600
_REFRESH_S = 600  # Being seen again is worth a write only this often.


class Archive:
    def __init__(self, state: State, room: int) -> None:
        self._state, self._room = state, room
        self.expire()

    @property
    def entries(self) -> Mapping[str, Archived]:
        """By address."""
        return self._state.archive.rows

    def note(self, heard: Mapping[str, Archived]) -> None:
        """Keep what these peers just said. The least similar make room."""
        entries = dict(self.entries)
        for address, new in heard.items():
            old = entries.get(address)
            is_same = old and (old.profile, old.films) == (new.profile, new.films)
            if not (old and is_same and new.seen - old.seen < _REFRESH_S):
                entries[address] = new
        best = sorted(entries, key=lambda address: -entries[address].similarity)[: self._room]
        self._keep_only({address: entries[address] for address in best})

    def erase(self, addresses: Iterable[str]) -> None:
        gone = set(addresses)
        self._keep_only({key: entry for key, entry in self.entries.items() if key not in gone})

    def expire(self) -> None:
        oldest = time.time() - KEEP_S
        self.erase(address for address, entry in self.entries.items() if entry.seen < oldest)

    def _keep_only(self, entries: dict[str, Archived]) -> None:
        if entries != self.entries:
            with self._state.transaction():
                self._state.archive.replace(entries)
