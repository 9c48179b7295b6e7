"""A peer's steps: what the host does before and after it calls on the protocol.

For a built-in protocol the two loops are compiled with it. For any other, Python runs the same
lines.
"""

from typing import Any, NamedTuple

import numpy as np

from gossipknn.compute.arrays import NONE, Record, Records
from gossipknn.compute.compiling import inlined, kernel, subroutine
from gossipknn.compute.dice import draw
from gossipknn.compute.intrinsics import prefetch
from gossipknn.core.addresses import JOIN_KEY
from gossipknn.core.measures.scoring import Scores
from gossipknn.core.protocols.holding import (
    bar_of,
    forget_asks,
    hold,
    is_exploring,
    lose,
    neighbor_count,
    note_lead,
    note_stranger,
    position_of,
    sweep_leads,
)
from gossipknn.core.protocols.leads import VISITOR_PATIENCE
from gossipknn.core.protocols.liveness import check_on_held, drop_the_silent
from gossipknn.core.protocols.peer import Peer
from gossipknn.core.protocols.protocol import Message
from gossipknn.core.protocols.sending import start_reply, visit
from gossipknn.core.protocols.state import Desk, Own, Tables, World, clear, is_full, own_at
from gossipknn.core.wire.messages import ASK, GOODBYE, INTRODUCTION, PING, REPLY, UNRELATED

# One round in this many, a peer visits the join point. That is what heals a split network.
REJOIN_ODDS, LONELY_REJOIN_ODDS = 64, 4
# Introductions that were not sent within a round are still welcome, up to this many.
LATE_INTRODUCTIONS = 5
_AHEAD = 4  # Letters whose profiles and leads are fetched before their turn.


class Letters(NamedTuple):
    """The mail for some peers, one peer's after another's."""

    messages: Records  # MESSAGE
    leads: Records  # LEAD
    scores: Scores  # Of each enclosed profile, as its recipient computed them.


@kernel
def take_turns(
    protocol: Any,
    tables: Tables,
    world: World,
    desk: Desk,
    trust_silence: bool,
    start: int,
    stop: int,
) -> int:
    """Returns the row at which the desk was full."""
    clear(desk)
    for row in range(start, stop):
        if is_full(desk.outbox):
            return row
        own = own_at(tables, world, desk, row)
        if own.me.id != NONE and not own.me.is_paused:
            _begin_turn(own, trust_silence)
            protocol.turn(Peer(own))
            _end_turn(own)
    return stop


@kernel
def hear(
    protocol: Any, tables: Tables, world: World, desk: Desk, letters: Letters, start: int, stop: int
) -> int:
    """Returns the letter at which the desk was full."""
    clear(desk)
    for at in range(start, stop):
        if is_full(desk.outbox):
            return at
        letter = letters.messages[at]
        own = own_at(tables, world, desk, world.addresses[letter.recipient].row)
        if own.me.is_paused or letter.sender == own.me.id:
            continue
        similarity, is_for_protocol = _take_in(own, letters, at)
        if is_for_protocol:
            message = _opened(letter, letters.leads, similarity)
            if letter.kind == ASK:
                protocol.answer(Peer(own), message)
            elif letter.kind == REPLY:
                protocol.learn(Peer(own), message)
            else:
                protocol.meet(Peer(own), message)
    return stop


@kernel
def start_afresh(tables: Tables, world: World, desk: Desk, row: int, entries: Records) -> None:
    """Rank a copy of what a peer held, which has been scored against its new profile."""
    clear(desk)
    own = own_at(tables, world, desk, row)
    own.me.held_count = own.me.lead_count = own.me.quiet = 0
    own.me.similarities += len(entries)
    forget_asks(own, len(own.asked))
    for at, entry in enumerate(entries):
        is_stale = at >= world.settings.places and world.round - entry.heard > VISITOR_PATIENCE
        if is_stale and entry.similarity > bar_of(own):
            # It may have died unnoticed, so it must answer before it is a neighbor.
            note_lead(own, entry.peer, np.float64(entry.similarity))
        else:
            own.held[hold(own, entry.peer, entry.profile, entry.similarity)] = entry


@subroutine
def _begin_turn(own: Own, trust_silence: bool) -> None:
    draft = own.desk.draft
    draft.is_turn, draft.stranger, draft.wants_strangers = True, NONE, False
    own.me.open_visits = min(own.me.open_visits, LATE_INTRODUCTIONS)
    for entry in own.held[: min(own.me.held_count, own.world.settings.places)]:
        prefetch(own.world.addresses, entry.peer, 1)  # For its sketch.
    drop_the_silent(own, trust_silence)


@subroutine
def _end_turn(own: Own) -> None:
    me, world, draft = own.me, own.world, own.desk.draft
    sweep_leads(own)
    check_on_held(own)
    places = world.settings.places
    is_short = world.round < me.wary_until and neighbor_count(own) < places
    odds = LONELY_REJOIN_ODDS if me.held_count < places or is_short else REJOIN_ODDS
    is_due = draft.wants_strangers or (is_exploring(own) and draw(me, odds) == 0)
    for _ in range(int(is_due) if me.has_joined else world.first_visits):
        visit(own, JOIN_KEY, 0)
    me.quiet += me.has_joined
    me.has_lost = draft.is_turn = False


@subroutine
def _take_in(own: Own, letters: Letters, at: int) -> tuple[float, bool]:
    """Returns the similarity to the sender, and whether the protocol is to see the letter."""
    soon = letters.messages[min(at + _AHEAD, len(letters.messages) - 1)]
    prefetch(own.world.profiles, soon.profile, 1)
    prefetch(letters.leads, soon.leads_at, 2)
    letter, similarity = letters.messages[at], np.float32(0)
    if letter.kind == INTRODUCTION:
        return 0.0, _welcome(own, letter, letters.leads)
    is_related = True  # As far as anyone can tell.
    if letter.profile != NONE:
        similarity, is_related = letters.scores.similarities[at, 0], letters.scores.is_related[at]
        own.me.similarities += 1
    position = _update_held(own, letter, similarity)
    if position != NONE:
        similarity = own.held[position].similarity
    if position != NONE or letter.profile != NONE:
        is_related &= similarity != 0
    if letter.kind == ASK:
        start_reply(own, letter, position).flags |= UNRELATED * (not is_related)
    elif letter.kind == REPLY:
        note_stranger(own, letter.swap, letter.sender + letter.tag)
    return np.float64(similarity), letter.kind <= REPLY and letter.purpose != PING


@subroutine
def _update_held(own: Own, letter: Record, similarity: np.float32) -> int:
    """Note that the sender lives, or has left, and hold its profile. Returns its position."""
    profiles, position = own.world.profiles, position_of(own, letter.sender)
    if position != NONE:
        has_changed = profiles[own.held[position].profile].version != letter.version
        if letter.kind == GOODBYE or (has_changed and letter.profile != NONE):
            lose(own, position)
            position = NONE
    if position == NONE and letter.profile != NONE and letter.kind != GOODBYE:
        position = hold(own, letter.sender, letter.profile, similarity)
    if position != NONE:
        entry = own.held[position]
        entry.heard, entry.has_mine, entry.is_asked = own.world.round, letter.held, False
        # A miss earns a ping next round, and the reply to that brings the new profile.
        entry.misses = profiles[entry.profile].version != letter.version
    return position


@subroutine
def _welcome(own: Own, introduction: Record, leads: Records) -> bool:
    me = own.me
    if me.open_visits == 0:  # Or anyone could make a peer send its profile anywhere.
        return False
    me.open_visits -= 1
    if introduction.key == JOIN_KEY:
        me.has_joined = True
        for lead in leads[introduction.leads_at :][: introduction.lead_count]:
            note_stranger(own, lead.peer, draw(me, len(own.strangers)))
    return True


@inlined
def _opened(letter: Record, leads: Any, similarity: float) -> Message:
    return Message(
        letter.sender,
        letter.purpose,
        similarity,
        letter["flags"] & UNRELATED != 0,  # To Python, `flags` is an attribute of any record.
        np.float64(letter.bar),
        leads[letter.leads_at :][: letter.lead_count],
    )
