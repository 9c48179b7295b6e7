"""A protocol of your own: Vicinity, after Voulgaris and van Steen.

Each round a peer swaps its best candidates with one neighbor, and with one random peer. The paper
passes on other peers' profiles. Here a peer only names them, and each sends its own when asked.

    gossipknn simulate ml-100k --k 30 --protocol examples/vicinity.py:vicinity
"""

from gossipknn import Message, Peer, Protocol

SWAP, FETCH = 1, 2  # The purposes of its asks.
GOSSIP_LENGTH = 10


def turn(peer: Peer) -> None:
    for partner in peer.longest_silent(), peer.take_stranger():
        if partner is not None:
            peer.ask(partner, SWAP)
            peer.enclose_profile()
            peer.enclose_bar()
            peer.enclose_closest(GOSSIP_LENGTH)


def answer(peer: Peer, ask: Message) -> None:
    peer.enclose_profile()
    if ask.purpose == SWAP:
        peer.enclose_closest(GOSSIP_LENGTH, above=ask.bar)
        fetch_the_promising(peer, ask)


def fetch_the_promising(peer: Peer, message: Message) -> None:
    bar = peer.bar
    for lead in message.leads:
        if lead.similarity > bar and not peer.holds(lead.peer):
            peer.ask(lead.peer, FETCH)


vicinity = Protocol(
    turn,
    answer=answer,
    learn=fetch_the_promising,
    description="A peer swaps its best candidates with one neighbor and one stranger a round.",
)
