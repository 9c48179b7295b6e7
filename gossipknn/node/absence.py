"""What a host leaves with the broker for those who are absent: a note of whom it carries.

A table's note is a roll, and a person's their profile. Whoever is not in it is to be erased, so
one who leaves the network leaves an empty roll.
"""

import asyncio
import zlib
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Self

import msgspec
from msgspec import Meta, Struct

from gossipknn.core import limits
from gossipknn.data.catalog import Film
from gossipknn.recommend.answers import Name
from gossipknn.transport.calling import MALFORMED
from gossipknn.transport.connection import Connection

KEEP_DAYS = 30  # Without a word from its host, a note or an archived profile is then void.
KEEP_S = KEEP_DAYS * 24 * 3600
RENEW_S = 24 * 3600
CONFIRM_WAIT_S = 5.0

Value = Annotated[float, Meta(ge=-limits.MAX_RATING, le=limits.MAX_RATING)]


class Roll(Struct, tag="roll", dict=True):
    """A name that is not on it passes for one that is with a chance of `peers` in 2^32."""

    checksums: bytes  # The CRC-32 of each peer's name, sorted, in 4 bytes with the highest first.

    @classmethod
    def of(cls, peers: Iterable[str]) -> Self:
        return cls(b"".join(sorted(map(_checksum, peers))))

    def has(self, peer: str) -> bool:
        return _checksum(peer) in self._each

    @cached_property
    def _each(self) -> set[bytes]:
        return {self.checksums[at : at + 4] for at in range(0, len(self.checksums), 4)}


class SharedProfile(Struct, tag="profile"):
    peer: Name
    naming: str  # Stands for the catalog that its ids refer to.
    ratings: Annotated[dict[Name, Value], Meta(max_length=limits.MAX_PROFILE_RATINGS)]
    films: dict[Name, Film]  # Those that the catalog lacks.

    def has(self, peer: str) -> bool:
        return peer == self.peer


def packed(body: Roll | SharedProfile) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(body))


def unpacked(body: bytes) -> Roll | SharedProfile | None:
    """None if it is malformed or too large."""
    try:
        plain = zlib.decompressobj().decompress(body, limits.MAX_UNPACKED_BYTES)
        found: Roll | SharedProfile = msgspec.msgpack.decode(plain, type=Roll | SharedProfile)
    except (zlib.error, *MALFORMED):
        return None
    return found


async def is_note_kept(connection: Connection) -> bool:
    """Whether the broker shows, in good time, that it has kept our newest note."""
    try:
        await asyncio.wait_for(connection.notes.confirmed(), CONFIRM_WAIT_S)
    except TimeoutError:
        return False
    return True


def _checksum(peer: str) -> bytes:
    return zlib.crc32(peer.encode()).to_bytes(4)
