"""Leads: peers that another says are worth asking. Finding them is nearly all of a host's work."""

import numpy as np

from gossipknn.core.arrays import NONE, Ids, Record, Records
from gossipknn.core.kernel import kernel, subroutine
from gossipknn.core.liveness import seems_alive
from gossipknn.core.measures import similarity_of
from gossipknn.core.messages import Outbox, add_lead
from gossipknn.core.scoring import LANES, Lanes, clear, find_overlaps, spread
from gossipknn.core.sketch import is_in_sketch
from gossipknn.core.state import Peer, Tables, World, peer_at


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
            spread(lanes, world.shelf, messages[at].subject, size)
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
    for lane in range(len(batch)):
        outbox.messages[batch[lane]].leads_at = outbox.used.leads + lane * room

    for entry in peer.held[: me.held_count]:
        if not seems_alive(me, entry, world.round):
            continue
        find_overlaps(lanes, world.shelf, entry.profile, world.rules.measure)
        me.similarities += len(batch)
        mass, key = profiles[entry.profile].mass, world.addresses[entry.peer].key
        for lane in range(len(batch)):
            reply = outbox.messages[batch[lane]]
            overlap, asker_mass = lanes.overlaps[lane], profiles[reply.subject].mass
            similarity = similarity_of(world.rules.measure, overlap, mass, asker_mass)
            if similarity > reply.bar and _is_news(reply, entry.peer, key):
                leads = outbox.leads[reply.leads_at : reply.leads_at + room]
                reply.lead_count = rank_lead(leads, reply.lead_count, entry.peer, similarity)

    for position in batch:  # Close the gaps between the runs.
        reply = outbox.messages[position]
        ranked = outbox.leads[reply.leads_at : reply.leads_at + reply.lead_count]
        reply.leads_at, reply.lead_count, reply.bar = outbox.used.leads, 0, 0
        for lead in ranked:
            add_lead(outbox, reply, lead.peer, lead.similarity)


@subroutine
def _is_news(reply: Record, peer_id: int, key: int) -> bool:
    return peer_id != reply.recipient and not is_in_sketch(reply.sketch, key, reply.tag)
