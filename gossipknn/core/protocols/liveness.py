"""How a peer notices that others have gone. Only a peer's own message proves that it is alive."""

from gossipknn.compute.arrays import NONE
from gossipknn.compute.compiling import subroutine
from gossipknn.core.protocols.holding import lose, neighbor_count
from gossipknn.core.protocols.leads import VISITOR_PATIENCE
from gossipknn.core.protocols.sending import start_ask
from gossipknn.core.protocols.state import Own
from gossipknn.core.wire.messages import NO_VERSION, PING

# Departures come together, so a peer that has missed two answers from one other is wary
# for this many rounds.
WARY_ROUNDS = 8
NEIGHBOR_PATIENCE = 3  # Rounds. While wary, it pings every neighbor that is silent for longer.
PLACES_PER_CHECK = 20  # So every neighbor is heard from within about as many rounds.


@subroutine
def drop_the_silent(own: Own, trust_silence: bool) -> None:
    me, settings = own.me, own.world.settings
    for at in range(me.held_count - 1, -1, -1):
        entry = own.held[at]
        entry.is_asked = False
        if not trust_silence:
            entry.misses = min(entry.misses, 1)
        if entry.misses >= 2:
            me.wary_until = own.world.round + WARY_ROUNDS
        if trust_silence and entry.misses >= settings.drop_after:
            me.dropped += at < settings.places
            lose(own, at)


@subroutine
def set_effort(own: Own, effort: int) -> None:
    """The peer stays as near to settling as it was."""
    me, effort = own.me, min(max(effort, 1), 100)
    me.quiet, me.effort = me.quiet * effort // me.effort, effort


@subroutine
def checks_of(own: Own) -> int:
    return int(max(2, own.world.settings.places // PLACES_PER_CHECK) * own.me.effort)


@subroutine
def check_on_held(own: Own) -> None:
    """Ping those that are due, and that the protocol has not just asked."""
    me, held, round = own.me, own.held, own.world.round
    neighbors, checks = neighbor_count(own), checks_of(own)
    for entry in held[:neighbors]:
        checks -= entry.is_asked
    for _ in range(checks):  # A ping would add nothing to word that has just come.
        at = longest_silent(own, 0, neighbors, round - NEIGHBOR_PATIENCE)
        if at != NONE:
            start_ask(own, held[at].peer, PING)
    visitor = NONE
    if round % 2:
        visitor = longest_silent(own, neighbors, me.held_count, round - VISITOR_PATIENCE)

    for at, entry in enumerate(held[: me.held_count]):
        patience = NEIGHBOR_PATIENCE if at < neighbors else VISITOR_PATIENCE
        is_overdue = round < me.wary_until and round - entry.heard > patience
        has_old_profile = NO_VERSION != entry.has_mine != me.version
        is_due = entry.misses or is_overdue or has_old_profile or at == visitor
        if is_due and not entry.is_asked:
            start_ask(own, entry.peer, PING)


@subroutine
def longest_silent(own: Own, start: int, stop: int, heard_before: int) -> int:
    """A position among the held, of one that owes no answer."""
    position = NONE
    for at in range(start, stop):
        entry = own.held[at]
        if entry.heard < heard_before and entry.misses == 0:
            position, heard_before = at, entry.heard
    return position
