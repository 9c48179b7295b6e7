"""What peers say to each other, in terms of one host's ids. `post` carries it between hosts."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Record, Records, copied, record_of
from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.cores import in_shares
from gossipknn.core.addresses import DEFAULT_NETWORK, packet_size, topic_of

# Kinds of message: between peers, to and from meeting points, and for a host's sample.
ASK, REPLY, GOODBYE, INTRODUCTION, VISIT, CLAIM, POLL, POLL_REPLY, WITHDRAWAL = range(9)
PING = 0  # The purpose of an ask that the host makes and answers, unseen by the protocol.
HAS_SKETCH = 1  # A flag of an ask,
UNRELATED = 2  # and one of a reply: "We have nothing in common."

NO_VERSION = 0
SKETCH_BYTES = 32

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

    def take(self, positions: NDArray[Any]) -> "Mail":
        return Mail(self.messages.take(positions), self.leads)

    def where(self, chosen: NDArray[np.bool_]) -> "Mail":
        return self if chosen.all() else self.take(np.flatnonzero(chosen))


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
    return Mail(messages, np.empty(0, LEAD))


def merged(parts: Sequence[Mail]) -> Mail:
    parts = [part for part in parts if len(part.messages)]
    if len(parts) == 1:
        return parts[0]
    starts = [0, *accumulate(len(part.messages) for part in parts)]
    shifts = [0, *accumulate(len(part.leads) for part in parts)]
    whole = Mail(np.empty(starts[-1], MESSAGE), np.empty(shifts[-1], LEAD))

    def copy(share: slice) -> None:
        for part, start, shift in zip(parts[share], starts[share], shifts[share], strict=True):
            _copy_into(whole.messages[start:], whole.leads, shift, *part)

    in_shares(copy, len(parts), starts[-1] // max(len(parts), 1))
    return whole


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
