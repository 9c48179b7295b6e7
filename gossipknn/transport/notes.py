"""Notes: what each host leaves with the broker, for hosts that are not online at the same time."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec

from gossipknn.core.addresses import is_host_name
from gossipknn.core.limits import MAX_ENVELOPE_BYTES
from gossipknn.errors import InputError
from gossipknn.transport.line import Line
from gossipknn.transport.retained import Retained, parts_of
from gossipknn.transport.sealing import BadPacket, Sealer
from gossipknn.transport.topics import Topics

MAX_BODY_BYTES = MAX_ENVELOPE_BYTES
MAX_SERIAL = 2**62


class Note(NamedTuple):
    sender: str
    serial: int  # A later note of the same sender has a higher one.
    void_at: float  # Seconds since 1970.
    body: bytes


class Notes:
    """`on_note` gets each note of another host that is not void, and newer than its last.

    Store `serials`, and put them back before connecting: an old note is then not believed again.
    """

    def __init__(
        self, name: str, topics: Topics, sealer: Sealer | None, dropped: Counter[str]
    ) -> None:
        self.on_note: Callable[[Note], None] = lambda _: None
        self.serials: dict[str, int] = {}
        self._name, self._topics, self._sealer, self._dropped = name, topics, sealer, dropped
        self._own: Note | None = None
        self._has_own = asyncio.Event()
        self._retained = Retained(topics.note(name), self._correct)
        self._line: Line | None = None
        self._is_following = False

    def leave(self, body: bytes, keep_s: float, after: int = 0) -> Note:
        """Replace our note, now or when the broker is back. Its serial is above `after`."""
        if len(body) > MAX_BODY_BYTES:
            raise InputError(f"a note of {len(body):,} bytes is over {MAX_BODY_BYTES:,}")
        last, now = max(after, self._own.serial if self._own else 0), time.time()
        self._own = Note(self._name, max(last + 1, int(1_000 * now)), now + keep_s, body)
        self._has_own.set()
        self._retained.renew()
        return self._own

    async def confirmed(self) -> None:
        """Returns when the broker has shown that it retains our newest note."""
        await self._retained.is_kept.wait()

    async def follow(self) -> None:
        """Hear every host's note, from now on."""
        await self._set_following(True)

    async def unfollow(self) -> None:
        await self._set_following(False)

    async def fetch(self, hosts: Iterable[str]) -> bool:
        """Hear these hosts' notes, once. Returns whether the broker could be asked."""
        return self._line is not None and await self._line.finish(self._fetch(self._line, hosts))

    async def begin(self, line: Line) -> None:
        self._line = line
        await self._subscribe(line)
        self._retained.doubt()
        line.start(self._keep(line))

    def roster_has_changed(self, gone: set[str]) -> None:
        for name in gone:  # Whoever has the name next starts afresh.
            self.serials.pop(name, None)
        self._retained.renew()
        if self._is_following and (line := self._line):  # Some may open only now.
            line.start(self._fetch_all(line))

    def hear(self, sender: str, payload: bytes) -> None:
        try:
            note, _ = self._opened(sender, payload)
        except BadPacket as error:
            self._dropped[str(error)] += 1
            return
        last = self.serials.get(sender, 0)
        if note.serial < last:
            self._dropped["replayed"] += 1
        elif note.serial > last and note.void_at > time.time():
            self.serials[sender] = note.serial
            self.on_note(note)

    def doubt_own(self) -> None:
        self._retained.doubt()

    @property
    def _every_note(self) -> str:
        return f"{self._topics.note('+')}/+"

    async def _set_following(self, is_following: bool) -> None:
        self._is_following = is_following
        if line := self._line:
            await line.finish(self._subscribe(line))

    async def _subscribe(self, line: Line) -> None:
        await line.subscribe("notes", {self._every_note} if self._is_following else set())
        if self._is_following and line.needs_exact_topics:
            await self._fetch_all(line)

    async def _fetch_all(self, line: Line) -> None:
        if line.needs_exact_topics and self._sealer:
            await self._fetch(line, self._sealer.roster.members.keys() - {self._name})
        else:
            await line.look([self._every_note])

    async def _fetch(self, line: Line, hosts: Iterable[str]) -> None:
        await parts_of(line, {self._topics.note(host) for host in hosts if is_host_name(host)})

    async def _keep(self, line: Line) -> None:
        await self._has_own.wait()
        await self._retained.keep(line)

    def _correct(self, kept: bytes | None) -> bytes | None:
        assert self._own
        try:
            note, epoch = self._opened(self._name, kept or b"")
            if note == self._own and epoch == (self._sealer.roster.epoch if self._sealer else 0):
                return None
            if note != self._own and note.serial >= self._own.serial:  # From a faster clock.
                self._own = self._own._replace(serial=min(note.serial + 1, MAX_SERIAL))
        except BadPacket:
            pass
        payload = msgspec.msgpack.encode(self._own[1:])
        if self._sealer is None:
            return payload
        return self._sealer.seal(self._retained.topic, None, payload, secrets.token_bytes(12), 0)

    def _opened(self, sender: str, payload: bytes) -> tuple[Note, int]:
        """With the epoch that it was sealed in."""
        epoch = 0
        if self._sealer:
            header, payload = self._sealer.open(self._topics.note(sender), sender, None, payload)
            epoch = header.epoch
        try:
            note = Note(sender, *msgspec.msgpack.decode(payload, type=tuple[int, float, bytes]))
        except msgspec.DecodeError:
            raise BadPacket("malformed") from None
        if not is_host_name(sender) or note.serial > MAX_SERIAL or len(note.body) > MAX_BODY_BYTES:
            raise BadPacket("malformed")
        return note, epoch
