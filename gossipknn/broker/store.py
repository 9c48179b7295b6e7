"""The embedded broker's retained messages, which outlast a restart."""

import logging
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

from paho.mqtt.client import topic_matches_sub

from gossipknn.errors import InputError

log = logging.getLogger(__name__)

MAX_BYTES, MAX_BYTES_PER_LOGIN = 1_000_000_000, 8_000_000
BYTES_PER_MESSAGE = 4_000  # What even the smallest costs, so that their number is bounded too.
KEEP_DAYS = 400
NO_LOGIN = ""

_SET_UP = """
    PRAGMA secure_delete = ON;
    PRAGMA fullfsync = ON;
    CREATE TABLE IF NOT EXISTS retained
        (topic TEXT PRIMARY KEY, login TEXT, time REAL, payload BLOB)
"""


class Store:
    """With no file it lasts only as long as the process."""

    def __init__(self, file: Path | None = None) -> None:
        if file:
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            file.touch(mode=0o600)
        self._used: Counter[str] = Counter()  # Bytes, by login.
        try:
            self._database = sqlite3.connect(file or ":memory:")
            self._database.executescript(_SET_UP)
            self._count()
        except sqlite3.Error as error:
            raise InputError(
                f"cannot use {file} ({error}): delete it, and members will leave their notes again"
            ) from None
        with self._changing():
            self._delete("time < ?", _oldest_time())

    def close(self) -> None:
        self._database.close()

    def put(self, topic: str, payload: bytes, login: str = NO_LOGIN) -> None:
        """Even one that is empty, or past a limit, ends the one before."""
        size = len(payload) + BYTES_PER_MESSAGE
        with self._changing():
            self._delete("topic = ?", topic)
            is_over_share = login != NO_LOGIN and self._used[login] + size > MAX_BYTES_PER_LOGIN
            if payload and not is_over_share and self._used.total() + size <= MAX_BYTES:
                row = topic, login, time.time(), payload
                self._database.execute("INSERT INTO retained VALUES (?, ?, ?, ?)", row)
                self._used[login] += size

    def matching(self, wanted: str) -> Iterator[tuple[str, bytes]]:
        """Topics and payloads, for a filter."""
        start = re.split(r"\+|/?#", wanted)[0]
        query = "SELECT topic, payload FROM retained WHERE topic BETWEEN ? AND ? AND time >= ?"
        for topic, payload in self._database.execute(
            query, (start, f"{start}\U0010ffff", _oldest_time())
        ):
            if topic_matches_sub(wanted, topic):
                yield topic, payload

    def keep_only(self, logins: Container[str]) -> None:
        with self._changing():
            for login in [*self._used]:
                if login != NO_LOGIN and login not in logins:
                    self._delete("login = ?", login)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        try:
            with self._database:
                yield
        except sqlite3.Error as error:  # A full disk must not stop the mail.
            log.error("cannot store retained messages: %s", error)
            self._count()

    def _delete(self, condition: str, value: object) -> None:
        self._used -= self._sizes(condition, value)
        self._database.execute(f"DELETE FROM retained WHERE {condition}", (value,))

    def _count(self) -> None:
        self._used = self._sizes("?", True)

    def _sizes(self, condition: str, value: object) -> Counter[str]:
        query = f"SELECT login, SUM(LENGTH(payload) + ?) FROM retained WHERE {condition} GROUP BY 1"
        return Counter(dict(self._database.execute(query, (BYTES_PER_MESSAGE, value))))


def _oldest_time() -> float:
    return time.time() - KEEP_DAYS * 86_400
