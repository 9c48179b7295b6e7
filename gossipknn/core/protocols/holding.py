"""The profiles that a peer holds, sorted by similarity.

The first `width` that are above 0 are its neighbors, and the rest its visitors. So a neighbor that
is pushed out stays on as a visitor, and when one leaves the best visitor moves up.
"""

import numpy as np

from gossipknn.compute.arrays import NONE
from gossipknn.compute.compiling import subroutine
from gossipknn.compute.dice import draw
from gossipknn.core.protocols.state import Peer, Rules


@subroutine
def position_of(peer: Peer, peer_id: int) -> int:
    for at in range(peer.me.held_count):
        if peer.held[at].peer == peer_id:
            return at
    return NONE


@subroutine
def neighbor_count(peer: Peer, width: int) -> int:
    count: int = min(peer.me.held_count, width)
    while count > 0 and peer.held[count - 1].similarity <= 0:
        count -= 1
    return count


@subroutine
def bar_of(peer: Peer, width: int) -> np.float32:
    """The similarity that a newcomer must beat to become a neighbor."""
    if peer.me.held_count < width:
        return np.float32(0)
    return np.float32(max(peer.held[width - 1].similarity, 0))


@subroutine
def hold(peer: Peer, width: int, peer_id: int, profile: int, similarity: np.float32) -> int:
    """Keep a profile, in place of a random visitor if there is no room. Returns its position."""
    me, held = peer.me, peer.held
    if me.held_count == len(held):
        if len(held) > width:
            release(peer, width + draw(me, len(held) - width))
        elif similarity > held[width - 1].similarity:
            release(peer, width - 1)
        else:
            return NONE
    at: int = me.held_count
    me.held_count += 1
    # Not `<=`: people who rated the same one film would never stop replacing each other.
    while at > 0 and held[at - 1].similarity < similarity:
        held[at] = held[at - 1]
        at -= 1
    entry = held[at]
    entry.peer, entry.profile, entry.similarity = peer_id, profile, similarity
    if at < width and similarity > 0:
        me.quiet = 0
    return at


@subroutine
def release(peer: Peer, position: int) -> None:
    peer.me.held_count -= 1
    for at in range(position, peer.me.held_count):
        peer.held[at] = peer.held[at + 1]


@subroutine
def lose(peer: Peer, rules: Rules, position: int) -> None:
    """Let go of a profile that has left or changed."""
    if position < rules.width and peer.held[position].similarity > 0:
        peer.me.quiet = 0
        if rules.greedy:
            search_afresh(peer)
    release(peer, position)


@subroutine
def search_afresh(peer: Peer) -> None:
    """The bar may have fallen, so those who did not clear it deserve another ask."""
    peer.me.quiet = peer.me.fruitless = 0
    for at in range(len(peer.asked)):
        peer.asked[at] = NONE
