"""Whom a peer knows: the profiles that it holds, its leads, its strangers and those it has asked.

Held profiles are sorted by similarity. The first `places` that are above 0 are its neighbors, and
the rest its visitors. So a neighbor that is pushed out stays on as a visitor, and when one leaves
the best visitor moves up.
"""

import numpy as np

from gossipknn.compute.arrays import NONE, Records
from gossipknn.compute.compiling import subroutine
from gossipknn.compute.dice import draw
from gossipknn.core.protocols.state import LAST_STAMP, Own


@subroutine
def position_of(own: Own, peer_id: int) -> int:
    wanted = np.int32(peer_id)
    for at in range(np.uint64(own.me.held_count)):  # Unsigned, to spare a check for negatives.
        if own.held[at].peer == wanted:
            return int(np.int64(at))
    return NONE


@subroutine
def neighbor_count(own: Own) -> int:
    count: int = min(own.me.held_count, own.world.settings.places)
    while count > 0 and own.held[count - 1].similarity <= 0:
        count -= 1
    return count


@subroutine
def bar_of(own: Own) -> float:
    places = own.world.settings.places
    if own.me.held_count < places:
        return 0.0
    return np.float64(max(own.held[places - 1].similarity, 0))


@subroutine
def hold(own: Own, peer_id: int, profile: int, similarity: np.float32) -> int:
    """Keep a profile, in place of a random visitor if there is no room. Returns its position."""
    me, held, places = own.me, own.held, own.world.settings.places
    if me.held_count == len(held):
        if len(held) == places and similarity <= held[places - 1].similarity:
            return NONE
        _release(own, places + draw(me, len(held) - places) if len(held) > places else places - 1)
    at: int = me.held_count
    me.held_count += 1
    # Not `<=`: people who rated the same one film would never stop replacing each other.
    while at > 0 and held[at - 1].similarity < similarity:
        held[at] = held[at - 1]
        at -= 1
    entry = held[at]
    entry.peer, entry.profile, entry.similarity = peer_id, profile, similarity
    if at < places and similarity > 0:
        me.quiet = 0
    return at


@subroutine
def lose(own: Own, position: int) -> None:
    """Let go of a profile that has left or changed."""
    if position < own.world.settings.places and own.held[position].similarity > 0:
        own.me.quiet, own.me.has_lost = 0, True
    _release(own, position)


@subroutine
def _release(own: Own, position: int) -> None:
    own.me.held_count -= 1
    for at in range(position, own.me.held_count):
        own.held[at] = own.held[at + 1]


# Leads


@subroutine
def rank_lead(leads: Records, count: int, peer_id: int, similarity: np.float32) -> int:
    """Put a lead in a sorted list that drops its worst when full. Returns its place, or NONE."""
    if count == len(leads) and similarity <= leads[count - 1].similarity:
        return NONE
    at = min(count, len(leads) - 1)
    while at > 0 and leads[at - 1].similarity < similarity:
        leads[at] = leads[at - 1]
        at -= 1
    leads[at].peer, leads[at].similarity = peer_id, similarity
    return at


@subroutine
def note_lead(own: Own, peer_id: int, similarity: float) -> None:
    _mark_all(own)
    own.desk.marks[peer_id].known = own.desk.draft.stamp
    at = rank_lead(own.leads, own.me.lead_count, peer_id, np.float32(similarity))
    if at != NONE:
        own.leads[at].is_dropped = False
        own.me.lead_count = min(own.me.lead_count + 1, len(own.leads))


@subroutine
def drop_lead(own: Own, peer_id: int) -> None:
    for lead in own.leads[: own.me.lead_count]:
        lead.is_dropped |= lead.peer == peer_id


@subroutine
def sweep_leads(own: Own) -> None:
    kept = 0
    for at in range(own.me.lead_count):
        own.leads[kept] = own.leads[at]
        kept += not own.leads[at].is_dropped
    own.me.lead_count = kept


# Those whom it has asked


@subroutine
def note_ask(own: Own, peer_id: int) -> None:
    if own.desk.draft.marked == own.me.id:
        own.desk.marks[peer_id].asked = own.desk.draft.stamp
    own.asked[own.me.asked_at] = peer_id
    _move_along_ring(own)


@subroutine
def times_asked(own: Own, peer_id: int) -> int:
    _mark_all(own)
    if own.desk.marks[peer_id].asked != own.desk.draft.stamp:
        return 0
    times, wanted = np.int32(0), np.int32(peer_id)  # In 32 bits it takes half the instructions.
    for at in range(len(own.asked)):
        times = np.int32(times + (own.asked[at] == wanted))
    return int(times)


@subroutine
def forget_asks(own: Own, count: int) -> None:
    for _ in range(min(count, len(own.asked))):
        own.asked[own.me.asked_at] = NONE
        _move_along_ring(own)
    own.desk.draft.marked = NONE


@subroutine
def _move_along_ring(own: Own) -> None:
    own.me.asked_at = own.me.asked_at + 1 if own.me.asked_at + 1 < len(own.asked) else 0


@subroutine
def knows(own: Own, peer_id: int) -> bool:
    _mark_all(own)
    return bool(own.desk.marks[peer_id].known == own.desk.draft.stamp)


@subroutine
def _mark_all(own: Own) -> None:
    """A peer's lists are gone through once, and not for each of many leads."""
    me, draft, marks = own.me, own.desk.draft, own.desk.marks
    if draft.marked == me.id:
        return
    if draft.stamp == LAST_STAMP:
        for mark in marks:
            mark.known = mark.asked = 0
    draft.marked, draft.stamp = me.id, draft.stamp % LAST_STAMP + 1
    stamp = draft.stamp
    marks[me.id].known = stamp
    for entry in own.held[: min(me.held_count, own.world.settings.places)]:
        marks[np.uint32(entry.peer)].known = stamp
    for lead in own.leads[: me.lead_count]:
        marks[np.uint32(lead.peer)].known = stamp
    for peer_id in own.asked:
        marks[peer_id].asked = stamp  # NONE has the last place.


# Strangers


@subroutine
def is_exploring(own: Own) -> bool:
    return bool(own.world.always_explores or own.me.held_count < own.world.settings.places)


@subroutine
def is_stranger(own: Own, peer_id: int) -> bool:
    found = False
    for stranger in own.strangers[: own.me.stranger_count]:
        found |= stranger == peer_id
    return found


@subroutine
def stranger_at(own: Own, slot: int) -> int:
    count = own.me.stranger_count
    return int(own.strangers[slot % count]) if count else NONE


@subroutine
def note_stranger(own: Own, peer_id: int, slot: int) -> None:
    """Keep a random peer: in an empty place if there is one, or else in `slot`."""
    me = own.me
    if peer_id != NONE and peer_id != me.id and not is_stranger(own, peer_id):
        has_room = me.stranger_count < len(own.strangers)
        own.strangers[me.stranger_count if has_room else slot % len(own.strangers)] = peer_id
        me.stranger_count += has_room


@subroutine
def take_stranger(own: Own) -> int:
    """Remove one at random, so that one that has died is asked only once."""
    me, draft = own.me, own.desk.draft
    if not is_exploring(own):
        return NONE
    if me.stranger_count == 0:
        draft.wants_strangers = True
        return NONE
    at = draw(me, me.stranger_count)
    me.stranger_count -= 1
    draft.stranger, own.strangers[at] = own.strangers[at], own.strangers[me.stranger_count]
    return int(draft.stranger)
