"""One connection to a broker, which comes back by itself."""

import asyncio
import logging
import random
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import NoReturn, Self

import aiomqtt
import msgspec

from gossipknn.core.addresses import SHARD_CHANNELS, is_host_name
from gossipknn.errors import NetworkError
from gossipknn.transport.access import Access, Endpoint
from gossipknn.transport.gate import Gate
from gossipknn.transport.invitation import outdated
from gossipknn.transport.line import CONNECT_TIMEOUT_S, PACE_WINDOW_S, Ceiling, Line, Refusal
from gossipknn.transport.notes import Notes
from gossipknn.transport.outbox import MARK, RECEIPT, Lane, Packet, SendQueue, unbundled
from gossipknn.transport.parts import Joiner
from gossipknn.transport.sealing import ALTERED, Sealer
from gossipknn.transport.topics import KEEPERS, Route, Topics, route_of, whole_of
from gossipknn.transport.window import TOKEN_BYTES

log = logging.getLogger(__name__)

# A broker that has gone without a word is noticed within two of these.
KEEP_ALIVE_S = 15
# Each wait is a random part of a limit that doubles, so that hosts do not all return at once.
FIRST_BACKOFF_S, LONGEST_BACKOFF_S = 0.2, 5.0
MAX_MEMBERS_TO_BUNDLE = 200  # Past it, keepers could not each read all the small visits.

_REFUSED = "it refused the login"


class Connection:
    """Sends as `name`, and hands `on_packet` all that arrives. Nothing is sent twice.

    With an invitation's keys it seals what it sends, and passes on only what a member has just
    sent. Entering it raises NetworkError if no broker will have it, unless it is `patient`.
    """

    def __init__(
        self, access: Access, name: str, on_packet: Callable[[Packet], None], patient: bool = False
    ) -> None:
        if access.invitation and not access.is_sealed:  # As a node of version 0.1 stored it.
            raise outdated(access.invitation)
        self.access, self.name = access, name
        self.is_up = asyncio.Event()
        self.problem = "not yet connected"  # Why it is down, or was last.
        self.keep_alive_s = KEEP_ALIVE_S  # For the next line.
        self.counts: Counter[str] = Counter()
        self.dropped: Counter[str] = Counter()  # Bad packets, by reason.
        # Each is called at a newer roster, with the members who are gone.
        self.on_roster: list[Callable[[set[str]], None]] = []
        self._on_packet, self._patient = on_packet, patient
        self._topics, self._ceiling = Topics(access.network), Ceiling.of(access)
        self._sealer = Sealer(name, access.keys) if access.keys else None
        self._gate = self._sealer and Gate(
            name,
            self._topics,
            self._sealer,
            partial(self._queue, lane=Lane.HANDSHAKES),
            self._join,
            self._roster_has_changed,
            self.dropped,
        )
        self.notes = Notes(name, self._topics, self._sealer, self.dropped)
        self._joiner = Joiner(self.dropped)
        self._line: Line | None = None
        self._recipients: set[str] = set()
        self._filters: set[str] = set()
        self._conversation = self._line_id = ""
        self._outbox = SendQueue(self.counts)

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._stay_connected())
        if not self._patient:
            up = asyncio.create_task(self.is_up.wait())
            try:
                await asyncio.wait([self._task, up], return_when=asyncio.FIRST_COMPLETED)
            finally:
                up.cancel()
                if not self.counts["connections"]:
                    await self.__aexit__()
        return self

    async def __aexit__(self, *_: object) -> None:
        while not self._task.done():  # The library's own timeouts can swallow a cancellation.
            self._task.cancel()
            await asyncio.wait([self._task], timeout=CONNECT_TIMEOUT_S)
        if not self._task.cancelled():
            self._task.result()

    @property
    def members(self) -> frozenset[str] | None:
        """None on an open network."""
        return frozenset(self._sealer.roster.members) if self._sealer else None

    @property
    def is_revoked(self) -> bool:
        return self._sealer is not None and self._sealer.is_revoked

    @property
    def is_refused(self) -> bool:
        """By the broker, which is all that one who was revoked while offline may get to see."""
        return _REFUSED in self.problem

    @property
    def queueing_s(self) -> float:
        """How long an urgent packet may have to wait for its turn, at the broker's rate."""
        return PACE_WINDOW_S if self.access.publishes_per_s else 0.0

    def lets_ask(self, sender: str) -> bool:
        """Whether a sender may see what this host's peers hold."""
        if self._sealer:
            return sender == self.name or sender in self._sealer.roster.operators
        return self.access.lets_ask(sender)

    async def listen(self, recipients: Iterable[str], conversation: str) -> None:
        """From now on, receive just what is sent to these, and the answers in a conversation."""
        self._recipients, self._conversation = set(recipients), conversation
        answers = self._topics.of("+", self.name, conversation)
        self._filters = {answers, *self._topics.filters_for(self._recipients)}
        if line := self._line:
            await line.finish(line.subscribe("packets", self._filters))

    def send(
        self, recipient: str, payload: bytes, conversation: str = "", *, urgent: bool = False
    ) -> None:
        packet = Packet(self.name, recipient, payload, conversation)
        self._queue(packet, Lane.URGENT if urgent else Lane.ORDINARY)

    def has_unsent_for(self, recipient: str) -> bool:
        return self._outbox.has_any_for(recipient)

    def take_longest_wait_s(self) -> float:
        """For room on a link, of the packets sent since the last call."""
        wait_s, self._outbox.longest_wait_s = self._outbox.longest_wait_s, 0
        return 0 if self.access.publishes_per_s else wait_s  # A broker's rate is no link's fault.

    async def flush(self) -> None:
        await self._outbox.all_sent.wait()

    async def finish_handshakes(self) -> bool:
        """Returns whether any had to wait. Hosts hold what we sent until they have our proof."""
        return await self._outbox.finish_handshakes()

    async def caught_up(self) -> bool:
        """Wait for all that the broker has for us so far. False if the line is down, or drops."""
        line = self._line
        return line is not None and self.is_up.is_set() and await line.finish(line.echo())

    async def roster_confirmed(self) -> None:
        """Returns when the broker has shown that it retains the newest roster that we know."""
        if self._gate:
            await self._gate.retained_roster.is_kept.wait()

    def reconnect(self) -> None:
        """Give up the line, as one that has slept is dead."""
        if self._line:
            self._line.hang_up("the line went dead")

    async def _stay_connected(self) -> None:
        endpoints, backoff = self.access.endpoints, FIRST_BACKOFF_S
        while not self.is_revoked:
            connections = self.counts["connections"]
            # In random order, so that hosts spread over a cluster.
            for endpoint in random.sample(endpoints, len(endpoints)):
                try:
                    await self._use(endpoint)
                except* (aiomqtt.MqttError, OSError) as errors:
                    self._note_problem(endpoint, errors.exceptions[0])
            if not self._patient and not self.counts["connections"]:
                raise NetworkError(self.problem)
            if self.counts["connections"] > connections:
                backoff = FIRST_BACKOFF_S
            await asyncio.sleep(random.uniform(0, backoff))
            backoff = min(2 * backoff, LONGEST_BACKOFF_S)
        self.problem = self._revocation
        if not self._patient and not self.counts["connections"]:
            raise NetworkError(self.problem)
        log.error("%s", self.problem)

    async def _use(self, endpoint: Endpoint) -> None:
        on_room = self._outbox.wake
        line = Line(self.access, self.name, self._receive, on_room, self.counts, self._ceiling)
        self._line_id = line.id
        try:
            async with line.connected(endpoint, self.keep_alive_s):
                if self._gate:  # First, so that nothing is sealed for one who has been revoked.
                    await self._gate.begin(line)
                if self.is_revoked:
                    raise Refusal
                self._line = line
                await line.subscribe("packets", self._filters)
                line.start(self._publish_unsent(line))
                await self.notes.begin(line)
                if self.counts["connections"]:
                    log.info("%s is connected again, to %s", self.name, endpoint)
                self.counts["connections"] += 1
                self.problem = ""
                self.is_up.set()
                await asyncio.Future()  # Until the line drops.
        finally:
            self._line = None
            self.is_up.clear()
            self._outbox.clear()

    async def _publish_unsent(self, line: Line) -> NoReturn:
        while True:
            _, recipient, part, conversation = await self._outbox.next_for(line, self._may_bundle)
            topic = self._topics.of(self.name, recipient, conversation)
            sealed = self._gate.seal(topic, recipient, part) if self._gate else part
            if sealed is not None:
                await line.publish(topic, sealed)

    def _may_bundle(self) -> bool:
        return bool(self._sealer and len(self._sealer.roster.members) <= MAX_MEMBERS_TO_BUNDLE)

    def _queue(self, packet: Packet, lane: Lane) -> None:
        self._outbox.add(packet, lane)
        if not self._line:
            self._outbox.clear()

    def _receive(self, topic: str, payload: bytes, was_retained: bool) -> None:
        if self.is_revoked or not 3 <= topic.count("/") <= 5:
            return
        route = route_of(topic)
        if whole := whole_of(topic):
            self._receive_kept(whole, route.sender, payload, was_retained)
        elif was_retained:  # A voice from the past.
            self.dropped["replayed"] += 1
        elif not self._is_for_us(route):
            if route.recipient not in SHARD_CHANNELS:  # One filter brings other keepers' too.
                self.dropped[ALTERED] += 1
        elif self._gate:
            self._gate.hear(topic, route, payload)
        else:
            self._join(route, payload)

    def _is_for_us(self, route: Route) -> bool:
        """A broker could hand over an answer from any past conversation, subscribed to or not."""
        if route.conversation:
            ours = self._conversation, self._line_id
            return route.recipient == self.name and route.conversation in ours
        return route.recipient in self._recipients or route.recipient == KEEPERS

    def _receive_kept(self, topic: str, sender: str, part: bytes, was_retained: bool) -> None:
        if topic == self._topics.note(self.name):
            if not was_retained:
                self.notes.doubt_own()
            return
        payload = part and self._joiner.add((topic, was_retained), part)
        if self._gate and topic == self._topics.roster:
            if not was_retained:
                self._gate.retained_roster.doubt()
            if payload:
                self._gate.hear_roster(payload)
        elif payload:
            self.notes.hear(sender, payload)

    def _join(self, route: Route, part: bytes) -> None:
        if (payload := self._joiner.add(route, part)) is None:
            return
        packet = Packet(route.sender, route.recipient, payload, route.conversation)
        is_direct = route.recipient == self.name and is_host_name(route.sender)
        kind = payload[:1] if is_direct and len(payload) == 1 + TOKEN_BYTES else None
        if kind == MARK:
            self.send(route.sender, RECEIPT + payload[1:], urgent=True)
        elif kind == RECEIPT:
            self._outbox.hear_receipt(route.sender, payload[1:])
        elif route.recipient == KEEPERS:
            self._unbundle(packet)
        else:
            self._on_packet(packet)

    def _unbundle(self, bundle: Packet) -> None:
        try:
            for one in unbundled(bundle):
                if one.recipient in self._recipients:
                    self._on_packet(one)
        except msgspec.DecodeError:
            self.dropped["malformed"] += 1

    def _roster_has_changed(self, gone: set[str]) -> None:
        if self.is_revoked:
            self.reconnect()
        else:
            self.notes.roster_has_changed(gone)
        for hook in self.on_roster:
            hook(gone)

    @property
    def _revocation(self) -> str:
        return f"{self.name} is no longer a member of this network: ask for a new invitation"

    def _note_problem(self, endpoint: Endpoint, error: BaseException) -> None:
        if self.is_revoked:
            self.problem = self._revocation
            return
        cause, before = _explained(error), self.problem
        self.problem = f"cannot use the broker at {endpoint}: {cause}"
        if not self._patient and not self.counts["connections"]:
            return  # It is raised.
        if isinstance(error, Refusal) and cause not in before:
            log.error("%s %s", self.name, self.problem)
        elif not before:
            log.warning("%s lost the broker at %s, and will keep trying", self.name, endpoint)
        elif cause == _REFUSED and self.counts["connections"] and _REFUSED not in before:
            log.error("the broker now refuses %s's login: ask for a new invitation", self.name)


def _explained(error: BaseException) -> str:
    text = str(error)
    if isinstance(error, Refusal):
        return f"{text}. See to its access list and its limits"
    if "CERTIFICATE_VERIFY_FAILED" in text:
        return f"its certificate is not trusted ({text})"
    if "Not authorized" in text or "Bad user name" in text:
        return _REFUSED
    if "refused" in text:
        return "nothing listens there. Start one with `gossipknn broker`, or check the URL"
    if "Disconnected during" in text:
        return "it hung up"
    return text
