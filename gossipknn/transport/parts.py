"""Splitting a payload that is too large for a broker, and joining it again."""

import struct
import zlib
from collections import Counter
from collections.abc import Collection, Hashable, Iterable

MARK = b"+"  # No envelope, question or answer begins with it.
MAX_WAITING_BYTES = 64_000_000

_HEADER = struct.Struct(">cIHH")  # The mark, the CRC-32 of the whole, which part, and of how many.
_BYTES_PER_PART = 500  # What even an empty one costs, so that their number is bounded too.


def split(payload: bytes, most_bytes: int) -> list[bytes]:
    if len(payload) <= most_bytes and not payload.startswith(MARK):
        return [payload]
    size, check = most_bytes - _HEADER.size, zlib.crc32(payload)
    starts = range(0, len(payload), size)
    return [
        _HEADER.pack(MARK, check, place, len(starts)) + payload[start : start + size]
        for place, start in enumerate(starts)
    ]


def retained_parts(
    topic: str, payload: bytes, most_bytes: int, before: Iterable[str]
) -> dict[str, bytes]:
    """What to retain, by topic, in place of the parts that were there before."""
    parts = {f"{topic}/{place}": part for place, part in enumerate(split(payload, most_bytes))}
    # In this order, so that wherever it is cut short the first part tells how many there may be.
    return {surplus: b"" for surplus in before if surplus not in parts} | parts


def count_of(part: bytes) -> int:
    """How many parts its whole has."""
    return _header_of(part)[2] if part.startswith(MARK) else 1


class Joiner:
    def __init__(self, dropped: Counter[str]) -> None:
        self._dropped = dropped
        self._waiting: dict[Hashable, dict[int, bytes]] = {}
        self._bytes = 0

    def add(self, source: Hashable, part: bytes) -> bytes | None:
        """The whole payload, if this is the last of its parts to come from that source."""
        if not part.startswith(MARK):
            return part
        check, place, count = _header_of(part)
        if place >= count:
            self._dropped["malformed"] += 1
            return None
        parts = self._waiting.setdefault(key := (source, check, count), {})
        if place not in parts:
            parts[place] = part[_HEADER.size :]
            self._bytes += len(parts[place]) + _BYTES_PER_PART
        if len(parts) == count:
            self._release(key)
            return b"".join(parts[place] for place in range(count))
        while self._bytes > MAX_WAITING_BYTES:
            self._release(next(iter(self._waiting)))
            self._dropped["incomplete"] += 1
        return None

    def _release(self, key: Hashable) -> None:
        self._bytes -= sum(len(part) + _BYTES_PER_PART for part in self._waiting.pop(key).values())


def join_exactly(parts: Collection[bytes]) -> bytes | None:
    """None unless these are all the parts of one payload, and nothing else."""
    joiner = Joiner(Counter())
    wholes = [joiner.add(None, part) for part in parts]
    is_one = len({part[: len(MARK) + 4] for part in parts}) == 1 and not any(wholes[:-1])
    return wholes[-1] if is_one else None


def _header_of(part: bytes) -> tuple[int, ...]:
    return _HEADER.unpack_from(part.ljust(_HEADER.size, b"\0"))[1:]
