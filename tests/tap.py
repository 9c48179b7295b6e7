"""A broker's front door, in a test's hands: it records, injects, and holds clients to limits."""

import asyncio
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from math import inf

from paho.mqtt.client import topic_matches_sub

from gossipknn.broker import packets
from gossipknn.broker.packets import Opcode, Publication
from gossipknn.transport.access import LOOPBACK


@dataclass(frozen=True)
class Limits:
    subscriptions: float = inf  # Any more are refused.
    publishes_per_s: float = inf  # Past this and the next three, the broker hangs up.
    filters_at_once: float = inf
    payload_bytes: float = inf
    retains: bool = True
    wildcards_bring_retained: bool = True


@dataclass(eq=False)
class Caller:
    writer: asyncio.StreamWriter
    came_at: float = field(default_factory=time.monotonic)
    filters: set = field(default_factory=set)
    publishes: int = 0


class Tap:
    """Clients reach it without TLS, so it sees what the broker behind it does."""

    def __init__(self, access, limits):
        self.published, self.breaches, self.callers = [], [], set()
        self.passes = lambda publication: True  # On its way to a client.
        self.limits, self._access = limits, access

    def route(self, access):
        return replace(access, urls=(self.url,))

    def inject(self, topic, payload, retain=False):
        """To every client whose filters match, whatever the access list says."""
        for caller in self.callers:
            if any(topic_matches_sub(one, topic) for one in caller.filters):
                caller.writer.write(Publication(topic, payload, retain).encoded())

    def hang_up(self):
        for caller in self.callers:
            caller.writer.transport.abort()

    async def serve(self, reader, writer):
        endpoint, caller = self._access.endpoints[0], Caller(writer)
        tls = self._access.tls_context() if endpoint.uses_tls else None
        self.callers.add(caller)
        try:
            answers, broker = await asyncio.open_connection(*endpoint[1:3], ssl=tls)
            ways = [self._pass_up(reader, caller, broker), self._pass_down(answers, caller)]
            tasks = [asyncio.create_task(way) for way in ways]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            broker.close()
            writer.close()
            await asyncio.wait(tasks)
        finally:
            writer.close()
            self.callers.remove(caller)

    async def _pass_up(self, reader, caller, broker):
        async for first, body in _packets_of(reader):
            if breach := self._breach_in(first, packets.Fields(body), caller):
                self.breaches.append(breach)
                if breach != "subscriptions":
                    return
                filters, packet_id = packets.filters_in(first, packets.Fields(body))
                refusal = packet_id + bytes([packets.REFUSED] * len(filters))
                caller.writer.write(packets.encoded(Opcode.SUBACK, refusal))
            else:
                broker.write(packets.encoded(first, body))

    async def _pass_down(self, answers, caller):
        async for first, body in _packets_of(answers):
            if first & 0xF0 == Opcode.PUBLISH:
                one = packets.publication_in(first, packets.Fields(body))[0]
                is_brought = self.limits.wildcards_bring_retained or one.topic in caller.filters
                if not self.passes(one) or (one.retain and not is_brought):
                    continue
            caller.writer.write(packets.encoded(first, body))

    def _breach_in(self, first, fields, caller):
        limits, broken = self.limits, {}
        if first & 0xF0 == Opcode.PUBLISH:
            self.published.append(publication := packets.publication_in(first, fields)[0])
            caller.publishes += 1
            # Over the whole connection, as a slow machine would bunch them up here.
            allowed = limits.publishes_per_s * (1 + time.monotonic() - caller.came_at)
            broken = {
                "rate": caller.publishes > allowed,
                "payload": len(publication.payload) > limits.payload_bytes,
                "retain": publication.retain and not limits.retains,
            }
        elif first == Opcode.SUBSCRIBE:
            filters = set(packets.filters_in(first, fields)[0])
            broken = {
                "filters": len(filters) > limits.filters_at_once,
                "subscriptions": len(caller.filters | filters) > limits.subscriptions,
            }
            caller.filters |= set() if any(broken.values()) else filters
        elif first == Opcode.UNSUBSCRIBE:
            caller.filters -= set(packets.filters_in(first, fields)[0])
        return next((name for name, is_broken in broken.items() if is_broken), None)


@asynccontextmanager
async def tapped(access, limits=None):
    """In front of the broker that `access` reaches."""
    tap = Tap(access, limits or Limits())
    async with await asyncio.start_server(tap.serve, LOOPBACK, 0) as server:
        tap.url = f"mqtt://{LOOPBACK}:{server.sockets[0].getsockname()[1]}"
        yield tap
        while tap.callers:
            tap.hang_up()
            await asyncio.sleep(0.01)


async def _packets_of(reader):
    with suppress(OSError, EOFError):
        while True:
            first, fields = await packets.read_packet(reader, 2**28)
            yield first, fields.rest()
