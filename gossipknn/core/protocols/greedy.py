"""`greedy`, the textbook method: fetch the profiles of your neighbors' neighbors, each once."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gossipknn.core.protocols.protocol import Message, PeerId, Protocol, Room

if TYPE_CHECKING:
    from gossipknn.core.protocols.peer import Peer
    from gossipknn.core.settings import Settings

FOR_LIST, FOR_PROFILE = 1, 2
MOST_REMEMBERED = 16_384


def turn(peer: Peer) -> None:
    if peer.has_lost_a_neighbor:  # The bar has fallen, so those below it deserve another look.
        peer.forget_asks(MOST_REMEMBERED)
    for neighbor in peer.neighbors:
        peer.ask(neighbor.peer, FOR_LIST)
    for stranger in peer.strangers:
        fetch(peer, stranger)


def answer(peer: Peer, ask: Message) -> None:
    if ask.purpose == FOR_PROFILE:
        peer.enclose_profile()
    else:
        for neighbor in peer.neighbors:
            peer.enclose_lead(neighbor.peer, 0.0)


def fetch_all(peer: Peer, message: Message) -> None:
    for lead in message.leads:
        fetch(peer, lead.peer)


def fetch(peer: Peer, other: PeerId) -> None:
    if not (peer.knows(other) or peer.times_asked(other) or peer.holds(other)):
        peer.ask(other, FOR_PROFILE)


def room(settings: Settings) -> Room:
    """It starts from a full list of random peers. With fewer it ends in a worse graph."""
    places = settings.places
    asked = min(max(6 * places**2, 1024), MOST_REMEMBERED)
    return Room(leads=1, asked=asked, strangers=places, first_strangers=places)


greedy = Protocol(
    turn,
    answer=answer,
    learn=fetch_all,
    meet=fetch_all,
    room=room,
    description="The textbook method. A peer asks its neighbors for their lists, and fetches the"
    " profile of everyone on them, and of some random peers, to score for itself.",
)
