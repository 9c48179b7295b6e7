"""What waits to be published, in which order it goes, and how fast."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable
from enum import IntEnum
from itertools import filterfalse
from typing import NamedTuple

import msgspec
from cachetools import LRUCache

from gossipknn.core.addresses import EVERYONE, SHARD_CHANNELS, is_host_name
from gossipknn.transport.line import Line, is_set_within
from gossipknn.transport.parts import split
from gossipknn.transport.topics import KEEPERS
from gossipknn.transport.window import Window

MAX_UNSENT_BYTES = 256_000_000  # Several rounds of a host with 100,000 peers.
MAX_BUNDLED_BYTES = 1_000  # Any more is from a host with many peers.
MAX_WINDOWS = 20_000
RECEIPT_WAIT_S = 5.0
MARK, RECEIPT = b">", b"<"  # Each is followed by a window's token.


class Packet(NamedTuple):
    sender: str
    recipient: str
    payload: bytes
    conversation: str = ""  # Only an answer has one.


class Lane(IntEnum):
    HANDSHAKES = 0  # Other packets are held until these are through.
    URGENT = 1
    ORDINARY = 2  # Only these wait for room: on our own link, and on their recipient's.


class _Unsent(NamedTuple):
    packet: Packet
    since: float
    is_cut: bool = False  # To the size in which it is published.


class SendQueue:
    def __init__(self, counts: Counter[str]) -> None:
        self.all_sent, self._no_handshakes = asyncio.Event(), asyncio.Event()
        self.all_sent.set()
        self._no_handshakes.set()
        self.longest_wait_s = 0.0
        self._counts = counts
        self._lanes: list[deque[_Unsent]] = [deque() for _ in Lane]
        self._bytes = 0
        self._being_cut: str | None = None  # The recipient of a packet that is in no lane.
        self._windows: LRUCache[str, Window] = LRUCache(MAX_WINDOWS)
        self._has_more = asyncio.Event()

    def add(self, packet: Packet, lane: Lane) -> None:
        self._lanes[lane].append(_Unsent(packet, time.monotonic()))
        self._bytes += len(packet.payload)
        self.all_sent.clear()
        if lane == Lane.HANDSHAKES:
            self._no_handshakes.clear()
        self.wake()
        while self._bytes > MAX_UNSENT_BYTES:
            self._take_from(next(filter(None, reversed(self._lanes))))
            self._counts["unsent"] += 1

    def wake(self) -> None:
        self._has_more.set()

    def clear(self) -> None:
        for lane in self._lanes:
            self._counts["unsent"] += len(lane)
            lane.clear()
        self._bytes, self._being_cut = 0, None
        self._windows.clear()
        self.all_sent.set()
        self._no_handshakes.set()

    def has_any_for(self, recipient: str) -> bool:
        return recipient == self._being_cut or any(
            unsent.packet.recipient == recipient for unsent in self._lanes[Lane.ORDINARY]
        )

    def hear_receipt(self, sender: str, token: bytes) -> None:
        if window := self._windows.get(sender):
            window.confirm(token)

    async def next_for(self, line: Line, may_bundle: Callable[[], bool]) -> Packet:
        """What to publish as one message. Call it when the last has been published."""
        lane, unsent = await self._await_turn(line)
        window = self._window_for(unsent.packet, line) if lane == Lane.ORDINARY else None
        if window and not window.is_full:  # Mail that waited for a dead host shows no slow link.
            self.longest_wait_s = max(self.longest_wait_s, time.monotonic() - unsent.since)
        if not unsent.is_cut:
            whole = self._bundled(unsent.packet) if may_bundle() else unsent.packet
            paths = [line.window, window or line.window] if lane == Lane.ORDINARY else []
            most_bytes = min((path.part_bytes for path in paths), default=MAX_UNSENT_BYTES)
            parts = await self._cut(whole, most_bytes, line)
            unsent, *rest = [_Unsent(part, unsent.since, is_cut=True) for part in parts]
            self._lanes[lane].extendleft(reversed(rest))
            self._bytes += sum(len(part.payload) for part in parts[1:])
        packet = unsent.packet
        if window and (token := window.add(len(packet.payload))):
            self.add(packet._replace(payload=MARK + token), Lane.URGENT)
        return packet

    async def finish_handshakes(self) -> bool:
        had_any = bool(self._lanes[Lane.HANDSHAKES])
        await self._no_handshakes.wait()
        return had_any

    async def _await_turn(self, line: Line) -> tuple[Lane, _Unsent]:
        while True:
            self._has_more.clear()
            place, wait_s = 0, None
            if not self._lanes[Lane.HANDSHAKES]:
                self._no_handshakes.set()
            if (lane := next((lane for lane in Lane if self._lanes[lane]), None)) is None:
                self.all_sent.set()
            else:
                wait_s = line.wait_s(lane == Lane.ORDINARY)
                if wait_s <= 0 and lane == Lane.ORDINARY:
                    place, wait_s = self._first_with_room(line)
                if wait_s <= 0:
                    return lane, self._take_from(self._lanes[lane], place)
            await is_set_within(self._has_more, wait_s)

    def _first_with_room(self, line: Line) -> tuple[int, float]:
        """Its place and 0, or else how long to wait. A slow host holds up only its own mail."""
        waits: dict[str, float] = {}
        for place, (packet, *_) in enumerate(self._lanes[Lane.ORDINARY]):
            # What is told to everyone, such as an erasure, must not overtake earlier gossip.
            if packet.recipient in waits or (waits and packet.recipient == EVERYONE):
                continue
            window = self._window_for(packet, line)
            if not window or not (wait_s := window.wait_s()):
                return place, 0
            waits[packet.recipient] = wait_s
        return 0, min(waits.values())

    def _window_for(self, packet: Packet, line: Line) -> Window | None:
        """Only a host sends receipts, and an answer may be for a client."""
        if packet.conversation or not is_host_name(packet.recipient):
            return None
        if packet.recipient not in self._windows:
            self._windows[packet.recipient] = Window(line.least_window, RECEIPT_WAIT_S, self.wake)
        return self._windows[packet.recipient]

    def _bundled(self, first: Packet) -> Packet:
        """A small packet for a shard takes all others like it along, to every keeper.

        A keeper's 16 claims then count once against a broker's rate. And the broker does not see
        which shard a lone peer visits, which is four bits of the hash of one of its items.
        """

        def goes_along(unsent: _Unsent) -> bool:
            return not unsent.is_cut and _is_small_and_for_a_shard(unsent.packet)

        if not _is_small_and_for_a_shard(first):
            return first
        ordinary = self._lanes[Lane.ORDINARY]
        others = [unsent.packet for unsent in ordinary if goes_along(unsent)]
        self._lanes[Lane.ORDINARY] = deque(filterfalse(goes_along, ordinary))
        self._bytes -= sum(len(packet.payload) for packet in others)
        pairs = [(packet.recipient, packet.payload) for packet in (first, *others)]
        return Packet(first.sender, KEEPERS, msgspec.msgpack.encode(pairs))

    def _take_from(self, lane: deque[_Unsent], place: int = 0) -> _Unsent:
        unsent = lane[place]
        del lane[place]
        self._bytes -= len(unsent.packet.payload)
        return unsent

    async def _cut(self, whole: Packet, most_bytes: int, line: Line) -> list[Packet]:
        self._being_cut = whole.recipient
        room = min(await line.room_for(min(len(whole.payload), most_bytes)), most_bytes)
        self._being_cut = None
        return [whole._replace(payload=part) for part in split(whole.payload, room)]


def unbundled(bundle: Packet) -> list[Packet]:
    """Raises msgspec.DecodeError if it is none."""
    pairs = msgspec.msgpack.decode(bundle.payload, type=list[tuple[str, bytes]])
    return [Packet(bundle.sender, *pair) for pair in pairs if pair[0] in SHARD_CHANNELS]


def _is_small_and_for_a_shard(packet: Packet) -> bool:
    return packet.recipient in SHARD_CHANNELS and len(packet.payload) <= MAX_BUNDLED_BYTES
