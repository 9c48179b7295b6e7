"""What a peer does with each message that it is sent."""

import numpy as np

from gossipknn.compute.arrays import NONE, Ids, Record, Records
from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.dice import draw
from gossipknn.compute.prefetching import prefetch
from gossipknn.core.host.profiles import Shelf, prefetch_ratings
from gossipknn.core.host.routing import Inbox
from gossipknn.core.measures.built_in import similarity_of
from gossipknn.core.measures.scoring import Lanes, clear, find_overlaps, spread
from gossipknn.core.protocols.holding import (
    bar_of,
    hold,
    lose,
    neighbor_count,
    position_of,
    search_afresh,
)
from gossipknn.core.protocols.leads import NEAR_MISS, UNSCORED, rank_lead
from gossipknn.core.protocols.liveness import VISITOR_PATIENCE
from gossipknn.core.protocols.sending import (
    ask,
    ask_stranger,
    enclose_profile,
    note_stranger,
    swap_slot,
    times_asked,
)
from gossipknn.core.protocols.state import Peer, Rules, Tables, World, peer_at
from gossipknn.core.wire.messages import (
    ASK,
    AT_RANDOM,
    GOODBYE,
    INTRODUCTION,
    NO_VERSION,
    REPLY,
    SKETCH_BYTES,
    UNRELATED,
    WANTS_LEADS,
    WANTS_LIST,
    WANTS_NEAR_MISSES,
    WANTS_PROFILE,
    Outbox,
    add_lead,
    start_message,
)

# How far one stranger moves a peer's estimate of the share who rated none of its items.
EVIDENCE_WEIGHT = 0.25


@kernel
def hear(
    tables: Tables,
    world: World,
    inbox: Inbox,
    outbox: Outbox,
    lanes: Lanes,
    known: Ids,
    start: int,
    stop: int,
) -> None:
    """`known[peer_id] == known[NONE]` marks those whom the peer in hand need not be told of."""
    for row in range(start, stop):
        positions = inbox.order[inbox.offsets[row] : inbox.offsets[row + 1]]
        peer = peer_at(tables, row)
        if peer.me.is_paused:
            continue
        marked = False
        _fetch_ahead(world.shelf, inbox, row, stop)
        for position in positions:
            message = inbox.mail.messages[position]
            leads = inbox.mail.leads[message.leads_at : message.leads_at + message.lead_count]
            if len(leads) and not marked:
                _mark_known(peer, world.rules, known)
                marked = True
            if message.kind == INTRODUCTION:
                _meet(peer, world, outbox, message, leads, known)
            elif message.sender != peer.me.id:
                held_at = _update_held(peer, world, lanes, message)
                if message.kind == ASK:
                    _reply(peer, world, outbox, lanes, message, held_at)
                elif message.kind == REPLY:
                    _learn(peer, world, outbox, message, leads, known)
        clear(lanes)


@kernel
def rescore(tables: Tables, world: World, lanes: Lanes, row: int, before: Records) -> None:
    """Rank a copy of the entries that a peer held, now that its own profile has changed."""
    peer = peer_at(tables, row)
    peer.me.held_count = peer.me.lead_count = 0
    width = world.rules.width
    for at, entry in enumerate(before):
        entry.similarity = _score(peer, world, lanes, entry.profile)
        is_stale_visitor = at >= width and world.round - entry.heard > VISITOR_PATIENCE
        if is_stale_visitor and entry.similarity > bar_of(peer, width):
            # It may have died unnoticed, so it must answer before it is a neighbor.
            peer.me.lead_count = rank_lead(
                peer.leads, peer.me.lead_count, entry.peer, entry.similarity
            )
        else:
            peer.held[hold(peer, width, entry.peer, entry.profile, entry.similarity)] = entry
    search_afresh(peer)
    clear(lanes)


@subroutine
def _fetch_ahead(shelf: Shelf, inbox: Inbox, row: int, stop: int) -> None:
    """Each step needs the address that the one before it fetched, a row earlier."""
    messages, order, offsets = inbox.mail.messages, inbox.order, inbox.offsets
    for at in range(offsets[min(row + 3, stop)], offsets[min(row + 4, stop)]):
        prefetch(messages, order[at], 2)
    for at in range(offsets[min(row + 2, stop)], offsets[min(row + 3, stop)]):
        prefetch(shelf.profiles, messages[order[at]].profile, 1)
    for at in range(offsets[row + 1], offsets[min(row + 2, stop)]):
        message = messages[order[at]]
        prefetch(inbox.mail.leads, message.leads_at, 2)
        if message.profile != NONE:
            prefetch_ratings(shelf, message.profile)


@subroutine
def _score(peer: Peer, world: World, lanes: Lanes, profile: int) -> np.float32:
    """A peer takes no one's word for a similarity. Its own profile stays spread in lane 0."""
    shelf, measure = world.shelf, world.rules.measure
    if lanes.item_of_row[0] == 0:
        spread(lanes, shelf, peer.me.profile, 0)
    find_overlaps(lanes, shelf, profile, measure)
    peer.me.similarities += 1
    own_mass, mass = shelf.profiles[peer.me.profile].mass, shelf.profiles[profile].mass
    return similarity_of(measure, lanes.overlaps[0], own_mass, mass)


@subroutine
def _update_held(peer: Peer, world: World, lanes: Lanes, message: Record) -> int:
    """Note that the sender lives, or has left, and hold its profile. Returns its position."""
    width, profiles = world.rules.width, world.shelf.profiles
    position = position_of(peer, message.sender)
    if position != NONE:
        changed = profiles[peer.held[position].profile].version != message.version
        if message.kind == GOODBYE or (changed and message.profile != NONE):
            lose(peer, world.rules, position)
            position = NONE
    if position == NONE and message.profile != NONE and message.kind != GOODBYE:
        similarity = _score(peer, world, lanes, message.profile)
        position = hold(peer, width, message.sender, message.profile, similarity)
    if position != NONE:
        entry = peer.held[position]
        entry.heard, entry.has_mine = world.round, message.held
        # A miss earns a ping next round, and the reply to that brings the new profile.
        entry.misses = profiles[entry.profile].version != message.version
    return position


@subroutine
def _reply(
    peer: Peer, world: World, outbox: Outbox, lanes: Lanes, asked: Record, position: int
) -> None:
    me, rules = peer.me, world.rules
    reply = start_message(outbox, REPLY, me.id, asked.sender, asked.tag)
    reply.flags, reply.version = asked.flags, me.version
    me.answered += asked.flags != 0
    wants_profile = asked.flags & WANTS_PROFILE != 0 or asked.held != NO_VERSION
    subject = asked.profile

    if position != NONE:
        entry = peer.held[position]
        subject, reply.held = entry.profile, world.shelf.profiles[entry.profile].version
        wants_profile |= asked.flags & WANTS_LEADS != 0 and entry.similarity > asked.bar
        if wants_profile:
            entry.has_mine = me.version
    elif subject != NONE:  # With no room for visitors, the asker was scored but not held.
        wants_profile |= _score(peer, world, lanes, subject) > asked.bar
    if wants_profile and asked.held != me.version:
        enclose_profile(me, world, reply)

    if asked.flags & AT_RANDOM and subject != NONE:
        _score(peer, world, lanes, subject)
        reply.flags |= UNRELATED if lanes.overlaps[0] == 0 else 0
    if asked.flags & WANTS_LEADS and subject != NONE and me.busy < rules.busy_after:
        me.busy += 1
        reply.subject = subject
        reply.bar = asked.bar * (NEAR_MISS if asked.flags & WANTS_NEAR_MISSES else 1)
        for at in range(SKETCH_BYTES):
            reply.sketch[at] = asked.sketch[at]
    elif asked.flags & WANTS_LIST and rules.greedy:
        for neighbor in peer.held[: neighbor_count(peer, rules.width)]:
            add_lead(outbox, reply, neighbor.peer, np.float32(0))
    if asked.swap != NONE:
        slot = draw(me, len(peer.strangers))
        reply.swap = peer.strangers[slot]
        note_stranger(peer, asked.swap, slot)


@subroutine
def _learn(
    peer: Peer, world: World, outbox: Outbox, reply: Record, leads: Records, known: Ids
) -> None:
    me = peer.me
    note_stranger(peer, reply.swap, swap_slot(peer, reply.sender, reply.tag))
    if reply.flags & AT_RANDOM:
        me.unrelated += EVIDENCE_WEIGHT * ((reply.flags & UNRELATED != 0) - me.unrelated)
    bar, near_misses_too = bar_of(peer, world.rules.width), reply.flags & WANTS_NEAR_MISSES != 0
    for lead in leads:
        is_promising = lead.similarity > bar
        if world.rules.greedy:
            if _is_new(known, lead.peer):
                ask(peer, world, outbox, lead.peer, WANTS_PROFILE)
        elif (is_promising or near_misses_too) and _is_new(known, lead.peer):
            # One that was asked while it was below the bar deserves another ask now that it is not.
            if is_promising or times_asked(peer, lead.peer) == 0:
                me.lead_count = rank_lead(peer.leads, me.lead_count, lead.peer, lead.similarity)
            if is_promising and near_misses_too:
                me.fruitless = 0


@subroutine
def _meet(
    peer: Peer, world: World, outbox: Outbox, introduction: Record, leads: Records, known: Ids
) -> None:
    """Strangers are asked at once, which saves a newcomer a round. One co-rater becomes a lead."""
    me = peer.me
    if me.open_visits == 0:  # Or anyone could make a peer send its profile anywhere.
        return
    me.open_visits -= 1
    at_random = introduction.flags & AT_RANDOM != 0
    me.joined |= at_random
    asks = len(leads) if at_random and me.held_count < 2 * len(leads) else 1
    for lead in leads:
        if at_random:
            note_stranger(peer, lead.peer, draw(me, len(peer.strangers)))
        if asks and _is_new(known, lead.peer):
            asks -= 1
            if at_random:
                ask_stranger(peer, world, outbox, lead.peer)
            else:
                me.lead_count = rank_lead(peer.leads, me.lead_count, lead.peer, UNSCORED)


@subroutine
def _mark_known(peer: Peer, rules: Rules, known: Ids) -> None:
    known[NONE] += 1
    mark = known[peer.me.id] = known[NONE]
    for entry in peer.held[: min(peer.me.held_count, rules.width)]:
        known[entry.peer] = mark
    for lead in peer.leads[: peer.me.lead_count]:
        known[lead.peer] = mark
    for asked in peer.asked[: len(peer.asked) * rules.greedy]:
        known[asked] = mark


@subroutine
def _is_new(known: Ids, peer_id: int) -> bool:
    is_new: bool = known[peer_id] != known[NONE]
    known[peer_id] = known[NONE]
    return is_new
