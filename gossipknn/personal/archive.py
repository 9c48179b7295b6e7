"""Others' profiles, kept for when they or we are offline. No other host is ever sent one."""

import hashlib
import logging
import time
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from gossipknn.node.absence import KEEP_S
from gossipknn.node.titles import believable
from gossipknn.personal.state import Archived, Noted, State
from gossipknn.transport.notes import Note

log = logging.getLogger(__name__)

REFRESH_S = 600  # Being seen again is worth a write only this often.
RETRY_S = 2.0  # After a write has failed.


class Archive:
    """It works from memory, so a full disk delays nothing but `save`."""

    def __init__(self, state: State, room: int) -> None:
        # By address, and replaced rather than changed. The release saved any host's titles.
        self.entries: Mapping[str, Archived] = {
            address: replace(entry, films=believable(entry.films, entry.profile))
            for address, entry in state.archive.rows.items()
        }
        self.problem = ""  # Why it could not be saved.
        self._retry_at = 0.0
        self._noted = dict(state.noted.rows)
        self._state, self._room = state, room
        self.expire()
        self.save()

    def keep(self, heard: Mapping[str, Archived]) -> None:
        """Take what these peers have said. The least similar make room."""
        entries = dict(self.entries)
        for address, new in heard.items():
            old = entries.get(address)
            is_same = old and (old.profile, old.films) == (new.profile, new.films)
            if not (old and is_same and new.seen - old.seen < REFRESH_S):
                entries[address] = new
        best = sorted(entries, key=lambda address: -entries[address].similarity)[: self._room]
        self.entries = {address: entries[address] for address in best}

    def erase(self, addresses: Iterable[str]) -> None:
        gone = set(addresses)
        self.entries = {key: entry for key, entry in self.entries.items() if key not in gone}

    def expire(self) -> list[str]:
        """Returns the addresses of those who have been silent for too long, and are now erased."""
        now = time.time()
        self._noted = {key: noted for key, noted in self._noted.items() if noted.void_at > now}
        expired = [key for key, entry in self.entries.items() if entry.seen < now - KEEP_S]
        self.erase(expired)
        return expired

    def last_serial(self, host: str) -> int:
        """Of the newest note that has been acted on. A broker could hand back an older one."""
        noted = self._noted.get(_digest(host))
        return noted.serial if noted else 0

    def mark_read(self, note: Note) -> None:
        self._noted[_digest(note.sender)] = Noted(note.serial, note.void_at)

    def forget_notes_of(self, hosts: Iterable[str]) -> None:
        for host in hosts:
            self._noted.pop(_digest(host), None)

    def save(self) -> None:
        state = self._state
        if time.monotonic() < self._retry_at:
            return
        try:
            if (self.entries, self._noted) != (state.archive.rows, state.noted.rows):
                with state.transaction():
                    state.archive.replace(self.entries)
                    state.noted.replace(self._noted)
        except OSError as error:
            if not self.problem:
                log.warning("others' ratings are only in memory for now: %s", error)
            self._retry_at = time.monotonic() + RETRY_S
            self.problem = f"Other members' ratings are not being saved: {error}."
        else:
            self.problem = ""


def _digest(host: str) -> str:
    """So that a leaver's name is not kept."""
    return hashlib.sha256(host.encode()).hexdigest()[:32]
