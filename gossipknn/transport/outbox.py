"""What waits to be published, and in which order it goes."""

import asyncio
from collections import Counter, deque
from enum import IntEnum
from itertools import filterfalse
from typing import NamedTuple

import msgspec

from gossipknn.core.addresses import SHARD_CHANNELS
from gossipknn.transport.line import Line, is_set_within
from gossipknn.transport.topics import KEEPERS

MAX_UNSENT_BYTES = 256_000_000  # Several rounds of a host with 100,000 peers.
MAX_BUNDLED_BYTES = 1_000  # Any more is from a host with many peers.


class Packet(NamedTuple):
    sender: str
    recipient: str
    payload: bytes
    conversation: str = ""  # Only an answer has one.


class Lane(IntEnum):
    HANDSHAKES = 0  # Other packets are held until these are through.
    URGENT = 1
    ORDINARY = 2


class SendQueue:
    def __init__(self, counts: Counter[str]) -> None:
        self.all_sent, self._no_handshakes = asyncio.Event(), asyncio.Event()
        self.all_sent.set()
        self._no_handshakes.set()
        self._counts = counts
        self._lanes: list[deque[Packet]] = [deque() for _ in Lane]
        self._bytes = 0
        self._has_more = asyncio.Event()

    def add(self, packet: Packet, lane: Lane) -> None:
        self._lanes[lane].append(packet)
        self._bytes += len(packet.payload)
        self.all_sent.clear()
        if lane == Lane.HANDSHAKES:
            self._no_handshakes.clear()
        self._has_more.set()
        while self._bytes > MAX_UNSENT_BYTES:
            self._take_from(next(filter(None, reversed(self._lanes))))
            self._counts["unsent"] += 1

    def clear(self) -> None:
        for lane in self._lanes:
            self._counts["unsent"] += len(lane)
            lane.clear()
        self._bytes = 0
        self.all_sent.set()
        self._no_handshakes.set()

    def has_any_for(self, recipient: str) -> bool:
        return any(packet.recipient == recipient for lane in self._lanes for packet in lane)

    async def next_for(self, line: Line) -> Packet:
        """Call it when the last has been published."""
        while True:
            self._has_more.clear()
            wait_s = None
            if not self._lanes[Lane.HANDSHAKES]:
                self._no_handshakes.set()
            if (lane := next(filter(None, self._lanes), None)) is None:
                self.all_sent.set()
            elif (wait_s := line.wait_s(lane is self._lanes[Lane.ORDINARY])) <= 0:
                return self._take_from(lane)
            await is_set_within(self._has_more, wait_s)

    async def finish_handshakes(self) -> bool:
        had_any = bool(self._lanes[Lane.HANDSHAKES])
        await self._no_handshakes.wait()
        return had_any

    def bundled(self, first: Packet) -> Packet:
        """A small packet for a shard takes all others like it along, to every keeper.

        A keeper's 16 claims then count once against a broker's rate. And the broker does not see
        which shard a lone peer visits, which is four bits of the hash of one of its items.
        """
        if not _is_small_and_for_a_shard(first):
            return first
        ordinary = self._lanes[Lane.ORDINARY]
        others = [*filter(_is_small_and_for_a_shard, ordinary)]
        self._lanes[Lane.ORDINARY] = deque(filterfalse(_is_small_and_for_a_shard, ordinary))
        self._bytes -= sum(len(packet.payload) for packet in others)
        pairs = [(packet.recipient, packet.payload) for packet in (first, *others)]
        return Packet(first.sender, KEEPERS, msgspec.msgpack.encode(pairs))

    def _take_from(self, lane: deque[Packet]) -> Packet:
        self._bytes -= len(lane[0].payload)
        return lane.popleft()


def unbundled(bundle: Packet) -> list[Packet]:
    """Raises msgspec.DecodeError if it is none."""
    pairs = msgspec.msgpack.decode(bundle.payload, type=list[tuple[str, bytes]])
    return [Packet(bundle.sender, *pair) for pair in pairs if pair[0] in SHARD_CHANNELS]


def _is_small_and_for_a_shard(packet: Packet) -> bool:
    return packet.recipient in SHARD_CHANNELS and len(packet.payload) <= MAX_BUNDLED_BYTES
