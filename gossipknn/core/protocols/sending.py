"""The messages that a peer writes, and what they cost it."""

import numpy as np

from gossipknn.compute.arrays import NONE, Record
from gossipknn.compute.compiling import subroutine
from gossipknn.compute.dice import draw
from gossipknn.core.addresses import SHARDS
from gossipknn.core.protocols.effort import is_curious
from gossipknn.core.protocols.holding import bar_of, neighbor_count, position_of
from gossipknn.core.protocols.sketch import MAX_SKETCHED, add_to_sketch, bits_of
from gossipknn.core.protocols.state import Peer, World
from gossipknn.core.wire.messages import (
    ASK,
    AT_RANDOM,
    NO_VERSION,
    SKETCH_BYTES,
    VISIT,
    WANTS_LEADS,
    WANTS_LIST,
    WANTS_NEAR_MISSES,
    WANTS_PROFILE,
    Outbox,
    start_message,
)


@subroutine
def ask(peer: Peer, world: World, outbox: Outbox, peer_id: int, flags: int) -> Record:
    me = peer.me
    message = start_message(outbox, ASK, me.id, peer_id, world.round)
    message.flags, message.version = flags, me.version
    has_mine = NO_VERSION
    position = position_of(peer, peer_id)
    if position == NONE:
        peer.asked[me.asked_at] = peer_id
        me.asked_at = (me.asked_at + 1) % len(peer.asked)
    else:
        entry = peer.held[position]
        entry.misses += 1
        message.held, has_mine = world.shelf.profiles[entry.profile].version, entry.has_mine

    if has_mine != me.version and (flags & WANTS_LEADS or has_mine != NO_VERSION):
        enclose_profile(me, world, message)
    if flags & WANTS_LEADS:
        message.bar = bar_of(peer, world.rules.width)
        _enclose_sketch(peer, world, message)
        last_due = 2 * world.rules.lead_asks - 1  # Of this round's leads and the next's.
        is_short = me.lead_count <= last_due or peer.leads[last_due].similarity <= message.bar
        if is_short and is_curious(me, world.rules):
            message.flags |= WANTS_NEAR_MISSES
    if flags & (WANTS_LEADS | WANTS_LIST):
        message.swap = peer.strangers[swap_slot(peer, peer_id, message.tag)]
    me.asks += flags != 0
    me.pings += flags == 0
    return message


@subroutine
def ask_stranger(peer: Peer, world: World, outbox: Outbox, peer_id: int) -> Record:
    flags = AT_RANDOM | (WANTS_PROFILE if world.rules.greedy else WANTS_LEADS)
    # With no one like it, a peer can at least learn what is popular.
    if peer.me.quiet > 1 and neighbor_count(peer, world.rules.width) == 0:
        flags |= WANTS_PROFILE
    return ask(peer, world, outbox, peer_id, flags)


@subroutine
def times_asked(peer: Peer, peer_id: int) -> int:
    times, wanted = np.int32(0), np.int32(peer_id)  # In 32 bits it takes half the instructions.
    for at in range(len(peer.asked)):
        times = np.int32(times + (peer.asked[at] == wanted))
    return int(times)


@subroutine
def visit(me: Record, world: World, outbox: Outbox, key: int, flags: int) -> None:
    message = start_message(outbox, VISIT, me.id, key % SHARDS, world.round)
    message.key, message.flags = key, flags
    me.open_visits += 1
    me.asks += 1


@subroutine
def enclose_profile(me: Record, world: World, message: Record) -> None:
    message.profile = me.shown
    me.profiles += 1
    me.ratings += world.shelf.profiles[me.shown].length


@subroutine
def swap_slot(peer: Peer, peer_id: int, tag: int) -> int:
    """Which of its strangers is traded with a peer: the same for an ask and for its reply."""
    return (peer_id + tag) % len(peer.strangers)


@subroutine
def note_stranger(peer: Peer, peer_id: int, slot: int) -> None:
    """Keep a random peer: in an empty place if there is one, or else in `slot`."""
    if peer_id == NONE or peer_id == peer.me.id:
        return
    for at in range(len(peer.strangers)):
        if peer.strangers[at] == peer_id:
            return
        if peer.strangers[at] == NONE:
            slot = at
    peer.strangers[slot] = peer_id


@subroutine
def take_stranger(peer: Peer) -> int:
    """Remove one at random, so that one that has died is asked only once."""
    first = draw(peer.me, len(peer.strangers))
    for step in range(len(peer.strangers)):
        at = (first + step) % len(peer.strangers)
        peer_id: int = peer.strangers[at]
        if peer_id != NONE:
            peer.strangers[at] = NONE
            return peer_id
    return NONE


@subroutine
def _enclose_sketch(peer: Peer, world: World, message: Record) -> None:
    me = peer.me
    if me.sketch_round != world.round:
        me.sketch_round = world.round
        for at in range(SKETCH_BYTES):
            me.sketch[at] = 0
        for at in range(min(neighbor_count(peer, world.rules.width), MAX_SKETCHED)):
            add_to_sketch(me.sketch, bits_of(world.addresses[peer.held[at].peer].key, world.round))
    for at in range(SKETCH_BYTES):
        message.sketch[at] = me.sketch[at]
