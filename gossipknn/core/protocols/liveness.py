"""How a peer notices that others have gone. Only a peer's own message proves that it is alive."""

from gossipknn.compute.arrays import NONE, Record
from gossipknn.compute.compiling import subroutine
from gossipknn.core.protocols.effort import effort_of
from gossipknn.core.protocols.holding import lose, neighbor_count
from gossipknn.core.protocols.sending import ask
from gossipknn.core.protocols.state import Peer, World
from gossipknn.core.wire.messages import NO_VERSION, Outbox

# Departures come together, so a peer that has missed two answers from one other is wary
# for this many rounds.
WARY_ROUNDS = 8
# While wary, it pings whoever has been silent for longer than this, and offers no lead that has.
NEIGHBOR_PATIENCE, VISITOR_PATIENCE = 3, 12


@subroutine
def drop_the_silent(peer: Peer, world: World, trust_silence: bool) -> None:
    me, rules = peer.me, world.rules
    for at in range(me.held_count - 1, -1, -1):
        entry = peer.held[at]
        if not trust_silence:
            entry.misses = min(entry.misses, 1)
        if entry.misses >= 2:
            me.wary_until = world.round + WARY_ROUNDS
        if trust_silence and entry.misses >= rules.drop_after:
            me.dropped += at < rules.width
            lose(peer, rules, at)


@subroutine
def check_on_held(peer: Peer, world: World, outbox: Outbox, flags: int) -> None:
    """Ask the longest-silent neighbors, with `flags`, and ping all others that are due."""
    me, held = peer.me, peer.held
    neighbors, wary = neighbor_count(peer, world.rules.width), is_wary(me, world.round)
    # A peer that is only pinging need not ping one that it has just heard from.
    heard_before = world.round if flags else world.round - NEIGHBOR_PATIENCE
    checks = world.rules.checks * effort_of(me)
    for _ in range(neighbors if world.rules.greedy and flags else checks):
        position = _longest_silent(peer, 0, neighbors, heard_before)
        if position != NONE:
            ask(peer, world, outbox, held[position].peer, flags)
            held[position].misses = NONE  # Sent: the loop below must not ping it too.
    visitor = NONE
    if world.round % 2:
        visitor = _longest_silent(peer, neighbors, me.held_count, world.round - VISITOR_PATIENCE)

    for at in range(me.held_count):
        entry = held[at]
        overdue = wary and world.round - entry.heard > _patience(at < neighbors)
        has_old_profile = NO_VERSION != entry.has_mine != me.version
        if entry.misses == NONE:
            entry.misses = 1
        elif entry.misses or overdue or has_old_profile or at == visitor:
            ask(peer, world, outbox, entry.peer, 0)


@subroutine
def is_wary(me: Record, round: int) -> bool:
    return bool(round < me.wary_until)


@subroutine
def seems_alive(me: Record, entry: Record, round: int) -> bool:
    """Whether a held peer is worth another's ask. One miss is only this round's open ping."""
    stale = is_wary(me, round) and round - entry.heard > VISITOR_PATIENCE
    return bool(entry.misses <= 1 and not stale)


@subroutine
def _patience(is_neighbor: bool) -> int:
    return NEIGHBOR_PATIENCE if is_neighbor else VISITOR_PATIENCE


@subroutine
def _longest_silent(peer: Peer, start: int, stop: int, heard_before: int) -> int:
    position = NONE
    for at in range(start, stop):
        entry = peer.held[at]
        if entry.heard < heard_before and entry.misses == 0:
            position, heard_before = at, entry.heard
    return position
