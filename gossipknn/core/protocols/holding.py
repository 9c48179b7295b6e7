"""Whom a peer knows: the profiles that it holds, its leads, its strangers and those it has asked.

Held profiles are sorted by similarity. The first `places` that are above 0 are its neighbors, and
the rest its visitors. So a neighbor that is pushed out stays on as a visitor, and when one leaves
the best visitor moves up.
"""

import numpy as np

from gossipknn.compute.arrays import NONE, Record, Records
from gossipknn.compute.compiling import subroutine
from gossipknn.compute.dice import draw
from gossipknn.core.protocols.state import MARKS, Own


@subroutine
def position_of(own: Own, peer_id: int) -> int:
    _mark_held(own)
    if _mark_of(own, peer_id).held != np.uint8(own.me.id):
        return NONE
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
    at: int = me.held_count  # The gap, which then moves to where the profile belongs.
    if at < len(held):
        me.held_count += 1
    elif at > places:
        at = places + draw(me, at - places)
    elif similarity > held[at - 1].similarity:
        at -= 1
    else:
        return NONE
    # After its equals: people who rated the same one film would never stop replacing each other.
    while at + 1 < me.held_count and held[at + 1].similarity >= similarity:
        held[at] = held[at + 1]
        at += 1
    while at > 0 and held[at - 1].similarity < similarity:
        held[at] = held[at - 1]
        at -= 1
    _mark_of(own, peer_id).held = me.id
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
    _mark_of(own, peer_id).noted = own.me.id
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
    _mark_of(own, peer_id).asked = own.me.id
    own.asked[own.me.asked_at] = peer_id
    _move_along_ring(own)


@subroutine
def times_asked(own: Own, peer_id: int) -> int:
    _mark_others(own)
    if _mark_of(own, peer_id).asked != np.uint8(own.me.id):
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


@subroutine
def _move_along_ring(own: Own) -> None:
    own.me.asked_at = own.me.asked_at + 1 if own.me.asked_at + 1 < len(own.asked) else 0


@subroutine
def knows(own: Own, peer_id: int) -> bool:
    if peer_id == own.me.id or 0 <= position_of(own, peer_id) < own.world.settings.places:
        return True
    _mark_others(own)
    if _mark_of(own, peer_id).noted == np.uint8(own.me.id):
        for lead in own.leads[: own.me.lead_count]:
            if lead.peer == peer_id:
                return True
    return False


# Marks. Most peers that are looked for are in none of the lists. So a list is gone through once, to
# mark its members, and again only for one that bears the mark. Many peers share each mark,
# which is safe because a desk serves one peer after another, and never goes back to one.


@subroutine
def _mark_of(own: Own, peer_id: int) -> Record:
    return own.desk.marks[peer_id & (MARKS - 1)]


@subroutine
def _mark_held(own: Own) -> None:
    me, draft = own.me.id, own.desk.draft
    if draft.held_marked != me:
        draft.held_marked = me
        for entry in own.held[: own.me.held_count]:
            _mark_of(own, entry.peer).held = me


@subroutine
def _mark_others(own: Own) -> None:
    me, draft = own.me.id, own.desk.draft
    if draft.others_marked != me:
        draft.others_marked = me
        for lead in own.leads[: own.me.lead_count]:
            _mark_of(own, lead.peer).noted = me
        for peer_id in own.asked:
            _mark_of(own, peer_id).asked = me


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
