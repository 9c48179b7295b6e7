"""The messages that a peer writes, and what they cost it. Each `enclose` adds to the latest."""

from gossipknn.compute.arrays import NONE, Record
from gossipknn.compute.compiling import subroutine
from gossipknn.compute.dice import draw
from gossipknn.core.addresses import SHARDS
from gossipknn.core.limits import MAX_K
from gossipknn.core.protocols.holding import (
    bar_of,
    is_stranger,
    neighbor_count,
    note_ask,
    note_stranger,
    position_of,
    stranger_at,
)
from gossipknn.core.protocols.leads import MAX_SKETCHED, SKETCHED_LEADS, add_to_sketch, bits_of
from gossipknn.core.protocols.state import Own
from gossipknn.core.wire.messages import (
    ASK,
    HAS_SKETCH,
    NO_VERSION,
    PING,
    REPLY,
    SKETCH_BYTES,
    VISIT,
    start_message,
)


@subroutine
def start_ask(own: Own, peer_id: int, purpose: int) -> None:
    me, draft = own.me, own.desk.draft
    message = start_message(own.desk.outbox, ASK, me.id, peer_id, own.world.round)
    message.purpose, message.version = purpose, me.version
    me.asks += purpose != PING
    me.pings += purpose == PING
    position, subject, has_mine = position_of(own, peer_id), NONE, NO_VERSION
    if position == NONE:
        note_ask(own, peer_id)
    else:
        entry = own.held[position]
        entry.misses += not entry.is_asked
        entry.is_asked, subject, has_mine = True, entry.profile, entry.has_mine
        message.held = own.world.profiles[subject].version
    if draft.is_turn and purpose != PING:
        # Trading itself away is what keeps a live peer among others' strangers.
        is_at_random = peer_id == draft.stranger or is_stranger(own, peer_id)
        message.swap = me.id if is_at_random else stranger_at(own, peer_id + message.tag)
    _start_draft(own, NONE, subject, has_mine)


@subroutine
def start_reply(own: Own, asked: Record, position: int) -> Record:
    """`position` is the asker's among the held."""
    me, sketch = own.me, own.desk.draft.sketch
    reply = start_message(own.desk.outbox, REPLY, me.id, asked.sender, asked.tag)
    reply.purpose, reply.version, subject = asked.purpose, me.version, asked.profile
    me.answered += asked.purpose != PING
    if position != NONE:
        subject = own.held[position].profile
        reply.held = own.world.profiles[subject].version
    if asked.swap != NONE:
        slot = draw(me, 2**16)
        reply.swap = stranger_at(own, slot)
        note_stranger(own, asked.swap, slot)
    _start_draft(own, position, subject, asked.held)
    for at in range(SKETCH_BYTES if asked.flags & HAS_SKETCH else 0):
        sketch[at] = asked.sketch[at]
    return reply


@subroutine
def visit(own: Own, key: int, purpose: int) -> None:
    message = start_message(own.desk.outbox, VISIT, own.me.id, key % SHARDS, own.world.round)
    message.key, message.purpose = key, purpose
    own.me.open_visits += 1
    own.me.asks += 1


@subroutine
def seek_co_raters(own: Own, purpose: int) -> None:
    me, world = own.me, own.world
    shown = world.profiles[me.shown]
    if shown.length:
        me.item_at = (me.item_at + 1) % shown.length
        visit(own, world.item_keys[world.items[shown.start + me.item_at]], purpose)


@subroutine
def enclose_profile(own: Own) -> None:
    me, draft = own.me, own.desk.draft
    if draft.lacks_profile:
        _latest(own).profile, draft.lacks_profile = me.shown, False
        me.profiles += 1
        me.ratings += own.world.profiles[me.shown].length
        if draft.position != NONE:  # A reply gets no answer that would say so.
            own.held[draft.position].has_mine = me.version


@subroutine
def enclose_bar(own: Own) -> None:
    me, message, round = own.me, _latest(own), own.world.round
    if me.sketch_round != round:
        me.sketch_round = round
        for at in range(SKETCH_BYTES):
            me.sketch[at] = 0
        neighbors = neighbor_count(own)
        for at in range(min(neighbors + min(me.lead_count, SKETCHED_LEADS), MAX_SKETCHED)):
            known = own.held[at].peer if at < neighbors else own.leads[at - neighbors].peer
            add_to_sketch(me.sketch, bits_of(own.world.addresses[known].key, round))
    message.bar = bar_of(own)
    if message.kind == ASK:  # A sketch is salted with the round, which only an ask names.
        message.flags |= HAS_SKETCH
        for at in range(SKETCH_BYTES):
            message.sketch[at] = me.sketch[at]


@subroutine
def enclose_lead(own: Own, peer_id: int, similarity: float) -> None:
    outbox, message = own.desk.outbox, _latest(own)
    if outbox.used.leads - message.leads_at < MAX_K:
        lead = outbox.leads[message.leads_at + message.lead_count]
        lead.peer, lead.similarity = peer_id, similarity
        message.lead_count += 1
        outbox.used.leads += 1


@subroutine
def enclose_closest(own: Own, most: int, bar: float, among: int) -> None:
    """It only orders the search, and sets room aside. `leads.py` does many together."""
    outbox, draft = own.desk.outbox, own.desk.draft
    most = min(most, MAX_K - _latest(own).lead_count)
    if draft.subject != NONE and most > 0:
        search = own.desk.searches[draft.searches]
        search.message, search.row = outbox.used.messages - 1, own.world.addresses[own.me.id].row
        search.subject, search.most, search.bar = draft.subject, most, bar
        search.tag, search.among = _latest(own).tag, min(max(among, 0), len(own.held))
        for at in range(SKETCH_BYTES):
            search.sketch[at] = draft.sketch[at]
        draft.subject = NONE
        draft.searches += 1
        outbox.used.leads += most


@subroutine
def _start_draft(own: Own, position: int, subject: int, has_mine: int) -> None:
    draft = own.desk.draft
    draft.position, draft.subject = position, subject
    draft.lacks_profile = has_mine != own.me.version
    for at in range(SKETCH_BYTES):
        draft.sketch[at] = 0
    if has_mine != NO_VERSION:  # Whoever holds an old version gets the new one.
        enclose_profile(own)


@subroutine
def _latest(own: Own) -> Record:
    return own.desk.outbox.messages[own.desk.outbox.used.messages - 1]
