"""Leads: peers that another says are worth asking. Finding them is nearly all of a host's work."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gossipknn.compute.arrays import NONE, Ids, Records
from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.prefetching import prefetch
from gossipknn.core.host.profiles import prefetch_ratings
from gossipknn.core.measures.scoring import LANES, Lanes, clear, lanes_above_bars, spread
from gossipknn.core.protocols.liveness import seems_alive
from gossipknn.core.protocols.sketch import bits_of, is_in_sketch
from gossipknn.core.protocols.state import Peer, Tables, World, peer_at
from gossipknn.core.wire.messages import Outbox, add_lead

NEAR_MISS = 0.75  # Of the bar. It only spares bytes: replies are ranked, and the best go first.
UNSCORED = np.float32(3)  # In place of a co-rater's similarity. No reply can claim as much.
AHEAD = 6  # Profiles fetched before their turn: enough to hide a trip to main memory.


@subroutine
def rank_lead(leads: Records, count: int, peer_id: int, similarity: np.float32) -> int:
    """Put a lead in a sorted list that drops its worst when full. Returns the new length."""
    if count == len(leads):
        if similarity <= leads[count - 1].similarity:
            return count
        count -= 1
    at = count
    while at > 0 and leads[at - 1].similarity < similarity:
        leads[at] = leads[at - 1]
        at -= 1
    leads[at].peer, leads[at].similarity = peer_id, similarity
    return count + 1


@kernel
def add_leads(tables: Tables, world: World, outbox: Outbox, lanes: Lanes, batch: Ids) -> None:
    """Finish the replies that are owed leads, taking a peer's askers up to LANES at a time."""
    messages, sent = outbox.messages, outbox.used.messages
    size = 0
    for at in range(sent):
        if messages[at].subject != NONE:
            batch[size] = at
            size += 1
        sender = messages[at].sender
        if size == LANES or (size and (at + 1 == sent or messages[at + 1].sender != sender)):
            peer = peer_at(tables, world.addresses[sender].row)
            _rank_held_for(peer, world, outbox, lanes, batch[:size])
            clear(lanes)
            size = 0


@subroutine
def _rank_held_for(peer: Peer, world: World, outbox: Outbox, lanes: Lanes, batch: Ids) -> None:
    me, profiles, room = peer.me, world.shelf.profiles, world.rules.leads_per_reply
    held = peer.held[: me.held_count]
    for entry in held:
        prefetch(profiles, entry.profile, 1)
    for lane in range(len(batch)):
        reply = outbox.messages[batch[lane]]
        reply.leads_at = outbox.used.leads + lane * room
        spread(lanes, world.shelf, reply.subject, lane)
        lanes.masses[lane], lanes.bars[lane] = profiles[reply.subject].mass, reply.bar

    usual_tag = outbox.messages[batch[0]].tag
    for at in range(-AHEAD, len(held)):
        if at + AHEAD < len(held):
            prefetch_ratings(world.shelf, held[at + AHEAD].profile)
        if at < 0 or not seems_alive(me, held[at], world.round):
            continue
        me.similarities += len(batch)
        other, key = held[at].peer, profiles[held[at].profile].owner_key
        usual_bits = bits_of(key, usual_tag)
        clearing = lanes_above_bars(lanes, world.shelf, held[at].profile, world.rules.measure)
        clearing &= (1 << len(batch)) - 1
        while clearing:
            lane = trailing_zeros(clearing)
            clearing &= clearing - 1
            reply = outbox.messages[batch[lane]]
            bits = usual_bits if reply.tag == usual_tag else bits_of(key, reply.tag)
            if (other != reply.recipient) & (not is_in_sketch(reply.sketch, bits)):
                leads = outbox.leads[reply.leads_at : reply.leads_at + room]
                similarity = lanes.similarities[lane]
                reply.lead_count = rank_lead(leads, reply.lead_count, other, similarity)
                if reply.lead_count == room:
                    lanes.bars[lane] = leads[room - 1].similarity

    for position in batch:  # Close the gaps between the runs.
        reply = outbox.messages[position]
        ranked = outbox.leads[reply.leads_at : reply.leads_at + reply.lead_count]
        reply.leads_at, reply.lead_count, reply.bar = outbox.used.leads, 0, 0
        for lead in ranked:
            add_lead(outbox, reply, lead.peer, lead.similarity)
