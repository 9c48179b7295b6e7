"""How many bytes may be on their way over one path, found from what the path has delivered.

A broker takes all that it is given, and a link's buffers nearly so. Whatever is handed to them can
no longer be overtaken, so the sender keeps back all but what arrives within a moment. Now and then
it sends a *mark*, whose return confirms all that went before.
"""

import math
import secrets
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

LEAST_BYTES = 16_000
QUEUE_S = 0.3  # On top of the round trip. Less would leave a link idle whenever a process stalls.
GROWTH = 4  # In one round trip. Not at once, as a shaped link lets a first burst through.
PARTS = 4  # To a window, as a broker passes on nothing of a message until it has the whole.
TOKEN_BYTES = 8


class _Mark(NamedTuple):
    token: bytes
    sent_at: float
    position: int  # Among all bytes sent.
    ahead: int  # Bytes that were unconfirmed when it left.


class Window:
    """It holds nothing back from a far end that has been silent for `patience_s`.

    That end may be dead, and then it is for the protocol to find out, by what goes unanswered.
    """

    def __init__(self, least: int, patience_s: float, on_room: Callable[[], object]) -> None:
        self.size = self._least = least
        self._patience_s, self._on_room = patience_s, on_room
        self._sent = self._marked = self._confirmed = 0
        self._marks: deque[_Mark] = deque(maxlen=16 * PARTS)
        self._quickest_s, self._last_trip_s = math.inf, 0.0
        self._waiting_since = 0.0

    @property
    def part_bytes(self) -> int:
        return self.size // PARTS

    @property
    def is_full(self) -> bool:
        return self._sent - self._confirmed >= self.size and bool(self._marks)

    def wait_s(self) -> float:
        """Until more may be sent, if nothing is confirmed meanwhile."""
        if not self.is_full:
            return 0
        patience_s = max(self._patience_s, GROWTH * self._last_trip_s)
        return max(self._waiting_since + patience_s - time.monotonic(), 0)

    def add(self, size: int) -> bytes | None:
        """Count bytes as sent. Returns the token of a mark, if one should follow them."""
        self._sent += size
        if self._sent - self._marked < max(self.part_bytes, self._least // 2):
            return None
        now, token, self._marked = time.monotonic(), secrets.token_bytes(TOKEN_BYTES), self._sent
        if not self._marks:
            self._waiting_since = now
        # Any more was sent to an end that was away, and says nothing of what the path carries.
        ahead = min(self._sent - self._confirmed, 2 * self.size)
        self._marks.append(_Mark(token, now, self._sent, ahead))
        return token

    def confirm(self, token: bytes) -> None:
        if not any(mark.token == token for mark in self._marks):
            return
        while (mark := self._marks.popleft()).token != token:  # Earlier ones were lost.
            pass
        self._confirmed, self._waiting_since = mark.position, time.monotonic()
        self._resize(mark.ahead, max(self._waiting_since - mark.sent_at, 1e-6))
        self._on_room()

    def _resize(self, carried: int, trip_s: float) -> None:
        self._quickest_s, self._last_trip_s = min(self._quickest_s, trip_s), trip_s
        queue_s = max(QUEUE_S, self._quickest_s / 2)  # Or a long path would take minutes to fill.
        fitting = int(carried * min((self._quickest_s + queue_s) / trip_s, GROWTH))
        # A quick trip with little to carry says nothing against a large window.
        floor = self.size if fitting >= carried else max(self.size // 2, self._least)
        self.size = max(fitting, floor)
