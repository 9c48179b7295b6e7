"""A protocol with a memory: NN-Descent with reverse neighbors, after Dong, Charikar and Li.

A peer's circle is its neighbors and its *reverse* neighbors, those who have it as theirs. It asks
everyone in its circle for theirs, and fetches each profile once. An answer leaves out whoever that
asker has been told of already, as the paper's "new" flags do.

    gossipknn simulate ml-100k --k 30 --protocol examples/nn_descent.py:nn_descent
"""

from collections import defaultdict
from dataclasses import dataclass, field

from gossipknn import Message, Peer, PeerId, Protocol, Room, Settings

AS_NEIGHBOR, AS_REVERSE, FETCH = 1, 2, 3  # The purposes of its asks.


@dataclass
class Memory:
    callers: list[PeerId] = field(default_factory=list)  # Those who asked it as their neighbor.
    circle: list[PeerId] = field(default_factory=list)
    told: defaultdict[PeerId, set[PeerId]] = field(default_factory=lambda: defaultdict(set))
    fetched: set[PeerId] = field(default_factory=set)


def turn(peer: Peer) -> None:
    memory: Memory = peer.memory
    neighbors = [neighbor.peer for neighbor in peer.neighbors]
    reverse = [caller for caller in memory.callers if caller not in neighbors]
    while len(reverse) > peer.settings.places:  # A sample, or a popular peer would do all the work.
        reverse.pop(peer.random(len(reverse)))
    memory.callers, memory.circle = [], neighbors + reverse
    if peer.has_lost_a_neighbor:
        memory.fetched.clear()
    for other in memory.circle:
        peer.ask(other, AS_NEIGHBOR if other in neighbors else AS_REVERSE)


def answer(peer: Peer, ask: Message) -> None:
    memory: Memory = peer.memory
    if ask.purpose == FETCH:
        peer.enclose_profile()
        return
    if ask.purpose == AS_NEIGHBOR:
        memory.callers.append(ask.sender)
    told = memory.told[ask.sender]
    for other in memory.circle:
        if other != ask.sender and other not in told:
            told.add(other)
            peer.enclose_lead(other, 0)
    fetch(peer, [ask.sender])


def fetch_the_new(peer: Peer, message: Message) -> None:
    fetch(peer, [lead.peer for lead in message.leads])


def fetch(peer: Peer, others: list[PeerId]) -> None:
    fetched = peer.memory.fetched
    for other in others:
        if other not in fetched:
            fetched.add(other)
            peer.ask(other, FETCH)


def room(settings: Settings) -> Room:
    return Room(first_strangers=settings.places)


nn_descent = Protocol(
    turn,
    answer=answer,
    learn=fetch_the_new,
    meet=fetch_the_new,
    memory=Memory,
    room=room,
    description="A peer fetches the profiles of its neighbors' neighbors, in both directions.",
)
