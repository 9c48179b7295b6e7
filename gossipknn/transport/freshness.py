"""Telling a packet that is new from one that is played again, with no clock that must be right.

A sender stamps each packet with the time since its line began, and stamps only rise. The receiver
challenges a line that it does not know. The stamp of the proof that comes back tells it what that
line's stopwatch reads now, and so when each packet was sent.
"""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from cachetools import LRUCache

from gossipknn.transport.line import Line
from gossipknn.transport.sealing import Header
from gossipknn.transport.topics import Route

LONGEST_DELAY_NS = 60 * 10**9  # As long as a round can last.
# A proof counts as made no later than this after its challenge. Otherwise a broker could make
# old packets look younger, by holding the proof back.
SLOWEST_PROOF_NS = 2 * 10**9
PROOF_WAIT_S, CHALLENGE_AGAIN_NS = 20.0, 3 * 10**9
MAX_LINES, MAX_HELD_BYTES = 20_000, 64_000_000

_BYTES_PER_PACKET = 1_000  # What even the smallest costs, so that their number is bounded too.

_Source = tuple[str, bytes]  # A sender, and its line.


@dataclass
class _Known:
    last_stamps: dict[Route, int] = field(default_factory=dict)  # Order holds only within a topic.
    began_ns: int | None = None  # By our own stopwatch, once it has been proved.


@dataclass
class _Challenge:
    nonce: bytes
    first_sent_ns: int
    expiry: asyncio.TimerHandle
    last_sent_ns: int | None = None
    held: list[tuple[Route, Header, bytes]] = field(default_factory=list)


class Freshness:
    """`challenge` sends a nonce to a sender's line. `accept` gets the packets that pass."""

    def __init__(
        self,
        challenge: Callable[[str, bytes, bytes], None],
        accept: Callable[[Route, Header, bytes], None],
        dropped: Counter[str],
    ) -> None:
        self._challenge, self._accept, self._dropped = challenge, accept, dropped
        self._known: LRUCache[_Source, _Known] = LRUCache(MAX_LINES)
        self._challenges: dict[_Source, _Challenge] = {}
        self._held_bytes = 0
        self._listening_since_ns = 0

    def begin(self, name: str, line: Line) -> None:
        """Stopwatches stand still while a laptop sleeps, so every line must prove itself anew."""
        for source in list(self._challenges):
            self._settle(source)
        for known in self._known.values():
            known.began_ns = None
        self._known[name, bytes.fromhex(line.id)] = _Known(began_ns=line.began_ns)
        self._listening_since_ns = line.began_ns

    def hear(self, route: Route, header: Header, plain: bytes) -> None:
        source = route.sender, header.line
        known = self._known.setdefault(source, _Known())
        if header.stamp <= known.last_stamps.get(route, -1):
            self._dropped["replayed"] += 1
            return
        known.last_stamps[route] = header.stamp
        # We made the conversation up, so what is sealed for it cannot be older than we are.
        if route.conversation or (source not in self._challenges and self._is_new(known, header)):
            self._accept(route, header, plain)
        elif self._held_bytes > MAX_HELD_BYTES:
            self._dropped["shed"] += 1
        else:
            self._ask_for_proof(source).held.append((route, header, plain))
            self._held_bytes += len(plain) + _BYTES_PER_PACKET

    def hear_proof(self, sender: str, header: Header, nonce: bytes) -> None:
        source = sender, header.line
        if (challenge := self._challenges.get(source)) and challenge.nonce == nonce:
            made_ns = min(time.monotonic_ns(), challenge.first_sent_ns + SLOWEST_PROOF_NS)
            self._known[source].began_ns = made_ns - header.stamp
            self._settle(source)

    def _ask_for_proof(self, source: _Source) -> _Challenge:
        now = time.monotonic_ns()
        if (challenge := self._challenges.get(source)) is None:
            expiry = asyncio.get_running_loop().call_later(PROOF_WAIT_S, self._settle, source)
            challenge = self._challenges[source] = _Challenge(secrets.token_bytes(16), now, expiry)
        if challenge.last_sent_ns is None or now > challenge.last_sent_ns + CHALLENGE_AGAIN_NS:
            challenge.last_sent_ns = now
            self._challenge(*source, challenge.nonce)
        return challenge

    def _settle(self, source: _Source) -> None:
        challenge, known = self._challenges.pop(source), self._known.get(source, _Known())
        challenge.expiry.cancel()
        for route, header, plain in challenge.held:
            self._held_bytes -= len(plain) + _BYTES_PER_PACKET
            if self._is_new(known, header):
                self._accept(route, header, plain)
            else:
                self._dropped["stale"] += 1

    def _is_new(self, known: _Known, header: Header) -> bool:
        oldest_ns = max(self._listening_since_ns, time.monotonic_ns() - LONGEST_DELAY_NS)
        return known.began_ns is not None and known.began_ns + header.stamp >= oldest_ns
