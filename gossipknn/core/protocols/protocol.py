"""What a protocol is: a peer's turn, and what it does with each kind of message."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, NewType

from gossipknn.core.definitions import Definition

if TYPE_CHECKING:
    from gossipknn.core.protocols.peer import Peer
    from gossipknn.core.settings import Settings

PeerId = NewType("PeerId", int)  # Stands for another peer. It means nothing on another host.


class Lead(NamedTuple):
    """Another peer and its similarity: computed if it is held, and otherwise only claimed."""

    peer: PeerId
    similarity: float


class Message(NamedTuple):
    sender: PeerId  # None in an introduction.
    purpose: int  # As the asker gave it. A reply or an introduction repeats it.
    similarity: float  # To the sender, if its profile is enclosed or held. Otherwise 0.
    is_unrelated: bool  # In a reply: the sender has our profile, and found nothing in common.
    bar: float  # The sender's, if it is enclosed. Otherwise 0.
    leads: Sequence[Lead]


class Room(NamedTuple):
    """How much a peer can keep beside its neighbors and visitors."""

    leads: int = 64  # The best that it has noted.
    asked: int = 1024  # Its latest asks to peers that it does not hold.
    strangers: int = 16  # Random peers.
    first_strangers: int = 8  # Those that it is introduced to as it joins.


@dataclass
class Nothing:
    """The memory of a peer that needs none."""


def ignore(peer: Peer, message: Message) -> None:
    pass


def usual_room(settings: Settings) -> Room:
    return Room()


@dataclass(frozen=True, eq=False, repr=False)
class Protocol(Definition):
    """How a peer searches. The host scores and holds every profile that reaches a peer, supplies
    random peers, gives up on the silent, and keeps held profiles up to date.

    Args:
        turn: Called once a round.
        answer: Called with each ask. The reply is begun already, and is sent even if left empty.
        learn: Called with each reply.
        meet: Called with each introduction, whose leads are random peers or co-raters.
        memory: Makes what one peer remembers, which is `peer.memory`. A peer starts afresh when
            its own profile changes.
        room: From the settings, how many leads, asks and random peers a peer keeps.
        description: A sentence for reports.
        name: For reports. One from a file is named after its variable.
    """

    turn: Callable[[Peer], None]
    _: KW_ONLY
    answer: Callable[[Peer, Message], None] = ignore
    learn: Callable[[Peer, Message], None] = ignore
    meet: Callable[[Peer, Message], None] = ignore
    memory: Callable[[], Any] = Nothing
    room: Callable[[Settings], Room] = usual_room
    description: str = ""
