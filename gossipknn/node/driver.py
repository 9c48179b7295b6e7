"""Carries a host's envelopes to and from the broker. The host itself runs on a worker thread."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from gossipknn.core.addresses import EVERYONE, is_host_name
from gossipknn.core.host.host import Host
from gossipknn.core.limits import MAX_ENVELOPE_BYTES
from gossipknn.core.wire import envelopes as wire
from gossipknn.core.wire.messages import Envelope
from gossipknn.node.inbox import Backlog, RateLimit
from gossipknn.transport.access import Access
from gossipknn.transport.answering import Answerer
from gossipknn.transport.calling import Caller
from gossipknn.transport.connection import Connection
from gossipknn.transport.outbox import Packet

Result = TypeVar("Result")


class Driver:
    def __init__(self, host: Host, access: Access, patient: bool) -> None:
        self.host = host
        self.dropped: Counter[str] = Counter()  # Packets that never got to the host, by reason.
        self.connection = Connection(access, host.name, self._sort, patient)
        self.caller = Caller(self.connection)
        self.answerer = Answerer(self.connection, self.dropped)
        self.inbox = Backlog(self.dropped)
        # The host's own, copied between jobs so that the event loop can read them at any time.
        self.awaited: dict[str, int] = {}
        self.has_local_mail = False
        self.round = host.round
        self._refused: Counter[str] = Counter()
        self.envelopes_heard = 0
        self.worked = asyncio.Event()  # Set after each job.
        self._rate = RateLimit()
        self._shunned: dict[str, float] = {}  # Until when.
        self._has_mail = asyncio.Event()
        self._in_hand: list[Envelope] = []
        self._channels: set[str] = set()
        self._turn = asyncio.Lock()
        # A long kernel on the event loop would stall queries, and miss the broker's keep-alive.
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="host")

    async def work(self, job: Callable[[], Result]) -> Result:
        """Hand the host its mail, run a job that uses the host, and send what comes of both."""
        async with self._turn:
            self._in_hand = self.inbox.take_all()
            loop = asyncio.get_running_loop()
            try:
                result, envelopes = await loop.run_in_executor(self._worker, self._do, job)
                self.awaited, self.has_local_mail = self.host.awaited(), self.host.has_local_mail
                self.round, self._refused = self.host.round, self.host.refused.copy()
                self.envelopes_heard += len(self._in_hand)
                # Before its claim goes out, a keeper must be listening.
                if self._channels != (channels := self.host.channels):
                    await self.connection.listen({EVERYONE, *channels}, self.caller.conversation)
                    self._channels = channels
                for envelope in envelopes:
                    self.connection.send(envelope.recipient, envelope.payload)
            finally:
                self._in_hand = []
                self.worked.set()
                if self.has_local_mail:
                    self._has_mail.set()
            return result

    async def answer_mail(self) -> None:
        while True:
            await self._has_mail.wait()
            self._has_mail.clear()
            if self.inbox or self.has_local_mail:
                await self.work(lambda: None)

    def drops(self) -> Counter[str]:
        """All packets that came to nothing, by reason."""
        return self.connection.dropped + self.dropped + self._refused

    def shun(self, sender: str, seconds: float) -> None:
        """Ignore its gossip for so long, from now."""
        now = time.monotonic()
        self._shunned = {host: until for host, until in self._shunned.items() if until > now}
        self._shunned[sender] = now + seconds

    def is_busy_for(self, sender: str) -> bool:
        return (
            any(envelope.sender == sender for envelope in self._in_hand)
            or self.inbox.has_any_from(sender)
            or self.connection.has_unsent_for(sender)
        )

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _do(self, job: Callable[[], Result]) -> tuple[Result, list[Envelope]]:
        self.host.receive(self._in_hand)
        # Drained before the job too, as a tick starts counting what is awaited afresh.
        envelopes = self.host.drain()
        return job(), envelopes + self.host.drain()

    def _sort(self, packet: Packet) -> None:
        is_gossip = not packet.conversation and not packet.payload.startswith(b"{")
        try:
            size = wire.unpacked_size(packet.payload) if is_gossip else len(packet.payload)
        except wire.BadEnvelope as error:
            self.dropped[str(error)] += 1
            return
        if not is_host_name(packet.sender) or (is_gossip and packet.recipient == EVERYONE):
            self.dropped["malformed"] += 1
        elif len(packet.payload) > MAX_ENVELOPE_BYTES:
            self.dropped["too large"] += 1
        elif not self._rate.admits(packet.sender, size):
            self.dropped["too fast"] += 1
        elif packet.conversation:
            self.caller.hear(packet)
        elif is_gossip and self._shunned.get(packet.sender, 0) > time.monotonic():
            self.dropped["has left"] += 1
        elif is_gossip:
            self.inbox.add(Envelope(packet.sender, packet.recipient, packet.payload), size)
            self._has_mail.set()
        else:
            self.answerer.hear(packet)
