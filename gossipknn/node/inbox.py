"""What arrives waits here for the host, within limits of rate and size."""

import time
from collections import Counter, deque

from gossipknn.core import limits
from gossipknn.core.wire.messages import Envelope

MAX_SENDERS = 100_000
# A round brings a host about 2 KB for each of its peers.
BASE_BYTES, BYTES_PER_PEER = 32_000_000, 8_000
_BYTES_PER_ENVELOPE = 4_000  # What even the smallest costs, so that their number is bounded too.


class RateLimit:
    """A token bucket for each sender, kept as the time at which it will be full again."""

    def __init__(self) -> None:
        self._full_at: dict[str, float] = {}

    def admits(self, sender: str, size: int) -> bool:
        now = time.monotonic()
        cost_s = (1 + size / limits.BYTES_PER_PACKET) / limits.MAX_PACKETS_PER_S
        full_at = max(self._full_at.get(sender, now), now) + cost_s
        if full_at > now + limits.BURST_S:
            return False
        if len(self._full_at) >= MAX_SENDERS:
            self._full_at.clear()
        self._full_at[sender] = full_at
        return True


class Backlog:
    def __init__(self, dropped: Counter[str]) -> None:
        self.peers = 0  # Of the host, which decide how much may wait.
        self._dropped = dropped
        self._waiting: deque[tuple[Envelope, int]] = deque()
        self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, envelope: Envelope, unpacked_bytes: int) -> None:
        size = max(unpacked_bytes, len(envelope.payload)) + _BYTES_PER_ENVELOPE
        self._waiting.append((envelope, size))
        self._bytes += size
        while self._bytes > BASE_BYTES + BYTES_PER_PEER * self.peers:
            self._bytes -= self._waiting.popleft()[1]  # The oldest is the least use.
            self._dropped["shed"] += 1

    def has_any_from(self, sender: str) -> bool:
        return any(envelope.sender == sender for envelope, _ in self._waiting)

    def take_all(self) -> list[Envelope]:
        envelopes = [envelope for envelope, _ in self._waiting]
        self._waiting.clear()
        self._bytes = 0
        return envelopes
