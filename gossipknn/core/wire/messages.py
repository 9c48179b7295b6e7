"""What peers say to each other, in terms of one host's ids. `post` carries it between hosts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Record, Records, copied, record_of
from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.intrinsics import prefetch
from gossipknn.core.addresses import DEFAULT_NETWORK, packet_size, topic_of

# Kinds of message: between peers, to and from meeting points, and for a host's sample.
ASK, REPLY, GOODBYE, INTRODUCTION, VISIT, CLAIM, POLL, POLL_REPLY, WITHDRAWAL = range(9)
PING = 0  # The purpose of an ask that the host makes and answers, unseen by the protocol.
HAS_SKETCH = 1  # A flag of an ask,
UNRELATED = 2  # and one of a reply: "We have nothing in common."

NO_VERSION = 0
SKETCH_BYTES = 32
_AHEAD = 12  # Messages fetched before their turn.

MESSAGE = record_of(
    kind=np.uint8,
    purpose=np.uint8,  # Of an ask or a visit, which its answer repeats,
    tag=np.uint8,  # as it does their round.
    flags=np.uint8,
    sender=np.int32,
    recipient=np.int32,
    version=np.uint32,  # Of the sender's profile.
    profile=np.int32,  # That profile, if it is enclosed.
    held=np.uint32,  # The version that the sender holds of the recipient's profile.
    bar=np.float32,
    swap=np.int32,  # A random peer, traded for one of the recipient's.
    key=np.uint32,  # The meeting point of a visit.
    lead_count=np.int32,
    leads_at=np.int64,
    sketch=(np.uint8, SKETCH_BYTES),
)
LEAD = record_of(peer=np.int32, similarity=np.float32)


class Envelope(NamedTuple):
    sender: str  # A host.
    recipient: str  # A host, or the channel of a meeting shard.
    payload: bytes

    def size(self) -> int:
        return packet_size(topic_of(DEFAULT_NETWORK, self.recipient, self.sender), self.payload)


class Mail(NamedTuple):
    messages: Records  # MESSAGE
    leads: Records  # LEAD, in runs that the messages point at

    def take(self, positions: NDArray[np.intp]) -> "Mail":
        messages = np.empty(len(positions), MESSAGE)
        _gather(self.messages, positions, messages)
        return Mail(messages, self.leads)

    def where(self, chosen: NDArray[np.bool_]) -> "Mail":
        return self if chosen.all() else self.take(np.flatnonzero(chosen))


NO_MAIL = Mail(np.empty(0, MESSAGE), np.empty(0, LEAD))


class Outbox(NamedTuple):
    """Room for what a kernel sends. The kernel does not check that it fits."""

    messages: Records  # MESSAGE
    leads: Records  # LEAD
    used: Record  # How many `messages` and `leads` are filled.

    def mail(self) -> Mail:
        messages, leads = self.used.item()
        return Mail(copied(self.messages[:messages]), copied(self.leads[:leads]))


_USED = record_of(messages=np.int64, leads=np.int64)


def new_outbox(messages: int, leads: int = 0) -> Outbox:
    return Outbox(np.empty(messages, MESSAGE), np.empty(leads, LEAD), np.zeros(1, _USED)[0])


def bare_mail(kind: int, senders: Any, recipients: NDArray[Any]) -> Mail:
    """Messages that say nothing but their kind."""
    messages = np.zeros(len(recipients), MESSAGE)
    messages["kind"], messages["sender"], messages["recipient"] = kind, senders, recipients
    messages["profile"] = messages["swap"] = NONE
    return Mail(messages, NO_MAIL.leads)


class Tray:
    """Gathers mail in one piece as it is written, while each part is still in the cache."""

    def __init__(self, messages: int = 0, leads: int = 0) -> None:
        self._mail = NO_MAIL
        self._messages = self._leads = 0  # In use.
        self._room = messages, leads  # What it last needed. Memory that is not touched is free.

    def __bool__(self) -> bool:
        return self._messages > 0

    @property
    def mail(self) -> Mail:
        return Mail(self._mail.messages[: self._messages], self._mail.leads[: self._leads])

    def add(self, part: Mail) -> None:
        if not len(part.messages):
            return
        messages, leads = self._messages + len(part.messages), self._leads + len(part.leads)
        if messages > len(self._mail.messages) or leads > len(self._mail.leads):
            if messages > self._room[0] or leads > self._room[1]:
                self._room = max(self._room[0], 4 * messages), max(self._room[1], 4 * leads)
            before, self._mail = self.mail, Mail(*new_outbox(*self._room)[:2])
            _copy_into(*self._mail, 0, *before)
        _copy_into(self._mail.messages[self._messages :], self._mail.leads, self._leads, *part)
        self._messages, self._leads = messages, leads

    def empty(self) -> Mail:
        mail, self._mail, self._messages, self._leads = self.mail, NO_MAIL, 0, 0
        return mail


def merged(parts: Sequence[Mail]) -> Mail:
    parts = [part for part in parts if len(part.messages)]
    if len(parts) == 1:
        return parts[0]
    tray = Tray(sum(len(part.messages) for part in parts), sum(len(part.leads) for part in parts))
    for part in parts:
        tray.add(part)
    return tray.mail


@kernel
def _gather(messages: Records, positions: NDArray[np.intp], gathered: Records) -> None:
    for at, position in enumerate(positions):
        prefetch(messages, positions[min(at + _AHEAD, len(positions) - 1)], 2)
        gathered[at] = messages[position]


@kernel
def _copy_into(
    all_messages: Records, all_leads: Records, shift: int, messages: Records, leads: Records
) -> None:
    for at in range(len(messages)):
        all_messages[at] = messages[at]
        all_messages[at].leads_at += shift
    for at in range(len(leads)):
        all_leads[shift + at] = leads[at]


@subroutine
def start_message(outbox: Outbox, kind: int, sender: int, recipient: int, tag: int) -> Record:
    message = outbox.messages[outbox.used.messages]
    outbox.used.messages += 1
    message.kind, message.sender, message.recipient, message.tag = kind, sender, recipient, tag
    message.purpose = message.flags = message.key = message.lead_count = 0
    message.version = message.held = NO_VERSION
    message.profile = message.swap = NONE
    message.bar, message.leads_at = 0, outbox.used.leads
    return message
