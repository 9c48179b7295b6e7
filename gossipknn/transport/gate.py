"""A sealed connection's guard: all that goes out is sealed, and all that comes in is checked."""

import time
from collections import Counter
from collections.abc import Callable

from cachetools import LRUCache

from gossipknn.core.addresses import is_host_name
from gossipknn.transport.freshness import MAX_LINES, Freshness
from gossipknn.transport.line import Line
from gossipknn.transport.outbox import Packet
from gossipknn.transport.parts import Joiner
from gossipknn.transport.retained import Retained
from gossipknn.transport.sealing import BadPacket, Header, Sealer
from gossipknn.transport.topics import Route, Topics

# Packets that were on their way as a new roster came are no reason to send it to their senders.
ROSTER_SPREADS_S = 2.0
# What one line says to another.
_CHALLENGE, _PROOF, _ROSTER = b"?", b"!", b"="


class Gate:
    """`send` queues a packet ahead of the rest. `accept` gets each part that has passed.

    `on_roster` is called at each newer roster, with the members who are gone.
    """

    def __init__(
        self,
        name: str,
        topics: Topics,
        sealer: Sealer,
        send: Callable[[Packet], None],
        accept: Callable[[Route, bytes], None],
        on_roster: Callable[[set[str]], None],
        dropped: Counter[str],
    ) -> None:
        self.retained_roster = Retained(topics.roster, self._correct_roster)
        self._name, self._sealer, self._dropped = name, sealer, dropped
        self._send, self._accept, self._on_roster = send, accept, on_roster
        self._freshness = Freshness(self._challenge, self._pass_on, dropped)
        self._joiner = Joiner(dropped)
        self._rosters_sent: LRUCache[bytes, int] = LRUCache(MAX_LINES)
        self._roster_spread_at, self._last_stamp = 0.0, 0

    async def begin(self, line: Line) -> None:
        """Returns once we and the broker have the newer of our rosters."""
        self._line, self._last_stamp = line, 0
        self._freshness.begin(self._name, line)
        line.want("roster", {self.retained_roster.filter})
        await self.retained_roster.check(line)
        line.start(self.retained_roster.keep(line))

    def seal(self, topic: str, recipient: str, plain: bytes) -> bytes | None:
        """None if either of us is no member."""
        member = recipient if is_host_name(recipient) else None
        if self._sealer.is_revoked or (member and member not in self._sealer.roster.members):
            return None
        self._last_stamp = max(self._last_stamp + 1, time.monotonic_ns() - self._line.began_ns)
        line = bytes.fromhex(self._line.id)
        return self._sealer.seal(topic, member, plain, line, self._last_stamp)

    def hear(self, topic: str, route: Route, payload: bytes) -> None:
        member = route.recipient if is_host_name(route.recipient) else None
        try:
            self._freshness.hear(route, *self._sealer.open(topic, route.sender, member, payload))
        except BadPacket as error:
            self._dropped[str(error)] += 1

    def hear_roster(self, payload: bytes) -> None:
        if payload == self._sealer.signed_roster:
            return
        if (roster := self._sealer.roster_in(payload)) is None:
            self._dropped["false roster"] += 1
        elif roster.number > self._sealer.roster.number:
            gone = self._sealer.adopt(roster, payload)
            self._roster_spread_at = time.monotonic() + ROSTER_SPREADS_S
            self._on_roster(gone)
        else:
            self._dropped["old roster"] += 1

    def _correct_roster(self, kept: bytes | None) -> bytes | None:
        roster = self._sealer.roster_in(kept or b"")
        is_current = roster is not None and roster.number >= self._sealer.roster.number
        return None if is_current else self._sealer.signed_roster

    def _pass_on(self, route: Route, header: Header, plain: bytes) -> None:
        if route.sender not in self._sealer.roster.members:  # Revoked while it was held.
            self._dropped["not a member"] += 1
            return
        self._bring_up_to_date(route.sender, header)
        if route.conversation != self._line.id:
            self._accept(route, plain)
        elif word := self._joiner.add(route, plain):
            self._obey(route.sender, header, word[:1], word[1:])

    def _bring_up_to_date(self, sender: str, header: Header) -> None:
        """The broker may be keeping the roster from them."""
        ours = self._sealer.roster.number
        theirs = max(header.roster_number, self._rosters_sent.get(header.line, 0))
        if theirs < ours and time.monotonic() > self._roster_spread_at:
            self._rosters_sent[header.line] = ours
            self._tell(sender, header.line, _ROSTER + self._sealer.signed_roster)

    def _obey(self, sender: str, header: Header, kind: bytes, content: bytes) -> None:
        if kind == _CHALLENGE:
            self._tell(sender, header.line, _PROOF + content)
        elif kind == _PROOF:
            self._freshness.hear_proof(sender, header, content)
        elif kind == _ROSTER:
            self.hear_roster(content)
        else:
            self._dropped["malformed"] += 1

    def _challenge(self, sender: str, line: bytes, nonce: bytes) -> None:
        self._tell(sender, line, _CHALLENGE + nonce)

    def _tell(self, recipient: str, line: bytes, word: bytes) -> None:
        self._send(Packet(self._name, recipient, word, line.hex()))
