"""What each peer remembers, as one row in each of a few flat tables, and what kernels are given."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, Record, Records, record_of
from gossipknn.compute.compiling import inlined, subroutine
from gossipknn.core.wire.messages import SKETCH_BYTES, Outbox, new_outbox

# Running totals, counted as if the peer were alone on its host.
COUNTERS = ("asks", "pings", "profiles", "ratings", "similarities", "answered", "dropped")

ME = record_of(
    id=np.int32,  # NONE in a row that no peer uses.
    profile=np.int32,  # The one that it scores with.
    shown=np.int32,  # The one that it sends: the same, but in experiments.
    version=np.uint32,  # Of the one that it sends.
    dice=np.uint64,
    held_count=np.int32,
    lead_count=np.int32,
    stranger_count=np.int32,
    asked_at=np.int32,  # The next place to write in the ring of asked peers.
    item_at=np.int32,  # The last of its items that it brought to a meeting point.
    open_visits=np.int32,  # Introductions that it may still be sent.
    quiet=np.int32,  # Rounds since its neighbors last changed.
    effort=np.int32,
    has_joined=np.bool_,
    is_paused=np.bool_,
    has_lost=np.bool_,  # A neighbor, since its last turn.
    wary_until=np.int64,  # The round until which it expects more departures.
    sketch_round=np.int64,
    sketch=(np.uint8, SKETCH_BYTES),
    **dict.fromkeys(COUNTERS, np.int64),
)
HELD = record_of(
    peer=np.int32,
    profile=np.int32,
    similarity=np.float32,
    heard=np.int32,  # The round of its last message.
    has_mine=np.uint32,  # The version of our profile that it holds.
    misses=np.int16,  # Rounds in which it was asked, since its last message.
    is_asked=np.bool_,  # In this round, and it has not answered yet.
)
NOTED = record_of(peer=np.int32, similarity=np.float32, is_dropped=np.bool_)

# The message that was begun last, and the step that the peer in hand is taking.
DRAFT = record_of(
    position=np.int32,  # Of the recipient, among the held.
    subject=np.int32,  # The recipient's profile, until a search for it is ordered.
    lacks_profile=np.bool_,  # The recipient is not known to hold ours.
    sketch=(np.uint8, SKETCH_BYTES),  # Of the recipient's neighbors, or empty.
    is_turn=np.bool_,
    stranger=np.int32,  # The one last taken.
    wants_strangers=np.bool_,
    held_marked=np.int32,  # The peer whose held profiles the marks show,
    others_marked=np.int32,  # and the one whose leads and asks they do.
    searches=np.int32,
)
# Each has the last byte of the id of the peer that set it. They are few, to stay in the cache.
MARK, MARKS = record_of(held=np.uint8, noted=np.uint8, asked=np.uint8), 8_192
# An order to add, to a message, the held peers that are closest to its recipient.
SEARCH = record_of(
    message=np.int32,
    row=np.int32,
    subject=np.int32,
    tag=np.int32,  # The salt of the sketch.
    among=np.int32,  # So many of the held, from the best on.
    most=np.int32,
    bar=np.float32,
    sketch=(np.uint8, SKETCH_BYTES),
)

# A step is one turn, or the handling of one message. A desk is emptied while it has room for one.
MESSAGES_PER_STEP, LEADS_PER_STEP = 16_384, 262_144
_STEPS_PER_DESK = 4


class Numbers(NamedTuple):
    """The settings, as a protocol sees them."""

    k: int
    places: int
    visitors: int
    lead_asks: int
    leads_per_reply: int
    near_miss_asks: int
    co_rater_asks: int
    busy_after: int
    settle_after: int
    drop_after: int


class Tables(NamedTuple):
    me: Records  # (rows,) ME
    held: Records  # (rows, places + visitors) HELD, best first
    leads: Records  # (rows, ...) NOTED, best first
    asked: Ids  # (rows, ...) a ring of those asked lately, with NONE in its empty places
    strangers: Ids  # (rows, ...) random peers, which are traded along with asks
    memory: Records  # (rows,) of a compiled protocol


class World(NamedTuple):
    """What the peers of a host share. Kernels only read it."""

    settings: Numbers
    always_explores: bool
    first_visits: int  # To the join point.
    round: int
    profiles: Records  # PROFILE
    items: Ids  # Of their ratings.
    addresses: Records  # ADDRESS, by peer id
    item_keys: NDArray[np.uint32]  # The meeting point of each item that a local peer rated.


class Desk(NamedTuple):
    """One thread's room to work in."""

    outbox: Outbox
    searches: Records  # SEARCH
    draft: Record  # DRAFT
    marks: Records  # (MARKS,) MARK, by the last bits of a peer's id


class Own(NamedTuple):
    """One row of the tables, and what its peer works with."""

    me: Record
    held: Records
    leads: Records
    asked: Ids
    strangers: Ids
    memory: Any
    world: World
    desk: Desk


def new_desk() -> Desk:
    messages = _STEPS_PER_DESK * MESSAGES_PER_STEP
    outbox = new_outbox(messages, _STEPS_PER_DESK * LEADS_PER_STEP)
    return Desk(outbox, np.empty(messages, SEARCH), np.zeros(1, DRAFT)[0], np.zeros(MARKS, MARK))


@subroutine
def clear(desk: Desk) -> None:
    desk.outbox.used.messages = desk.outbox.used.leads = desk.draft.searches = 0
    desk.draft.held_marked = desk.draft.others_marked = NONE
    desk.draft.is_turn = False


@inlined
def own_at(tables: Tables, world: World, desk: Desk, row: int) -> Own:
    me, held, leads, asked, strangers, memory = tables
    return Own(me[row], held[row], leads[row], asked[row], strangers[row], memory[row], world, desk)


@inlined
def is_full(outbox: Outbox) -> bool:
    is_full_of_leads = outbox.used.leads + LEADS_PER_STEP > len(outbox.leads)
    return bool(is_full_of_leads or outbox.used.messages + MESSAGES_PER_STEP > len(outbox.messages))
