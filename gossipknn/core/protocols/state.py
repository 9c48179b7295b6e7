"""What each peer remembers, as one row in each of a few flat tables, and what kernels are given."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import Ids, Record, Records
from gossipknn.compute.compiling import inlined
from gossipknn.core.host.profiles import Shelf
from gossipknn.core.measures.built_in import code_of
from gossipknn.core.settings import Explore, Settings
from gossipknn.core.wire.messages import LEAD, SKETCH_BYTES

# Running totals, counted as if the peer were alone on its host.
COUNTERS = ("asks", "pings", "profiles", "ratings", "similarities", "answered", "dropped")

ME = np.dtype(
    [
        ("id", np.int32),  # NONE in a row that no peer uses.
        ("profile", np.int32),
        ("shown", np.int32),
        ("is_paused", np.bool_),
        ("version", np.uint32),
        ("dice", np.uint64),
        ("held_count", np.int32),
        ("lead_count", np.int32),
        ("asked_at", np.int32),  # The next place to write in the ring of asked peers.
        ("item_at", np.int32),  # The next of its items to bring to a meeting point.
        ("open_visits", np.int32),  # Introductions that it may still be sent.
        ("joined", np.bool_),
        ("fruitless", np.int32),  # Near misses asked since they last led to a neighbor.
        ("quiet", np.int32),  # Rounds since its neighbors last changed, over its effort.
        ("searched", np.int32),  # Rounds since it was last settled, up to LONG_SEARCH_ROUNDS.
        ("wary_until", np.int64),  # The round until which it expects more departures.
        ("unrelated", np.float32),  # The share of recent strangers who rated none of its items.
        ("busy", np.int32),  # Asks answered with leads this round.
        ("sketch_round", np.int64),
        ("sketch", np.uint8, SKETCH_BYTES),
        *((counter, np.int64) for counter in COUNTERS),
    ],
    align=True,
)

HELD = np.dtype(
    [
        ("peer", np.int32),
        ("profile", np.int32),
        ("similarity", np.float32),
        ("heard", np.int32),  # The round of its last message.
        ("has_mine", np.uint32),  # The version of our profile that it holds.
        ("misses", np.int32),  # Asks and pings sent since its last message.
    ]
)


class Rules(NamedTuple):
    """The settings, as the numbers that kernels need."""

    measure: int
    greedy: bool
    always_explores: bool
    width: int  # Neighbors kept: k, and some spares that stand in when one leaves.
    checks: int  # Neighbors asked or pinged each round.
    lead_asks: int
    leads_per_reply: int
    near_miss_asks: int
    co_rater_asks: int
    busy_after: int
    settle_after: int
    drop_after: int


class Tables(NamedTuple):
    me: Records  # (rows,) ME
    held: Records  # (rows, width + visitors) HELD, best first
    leads: Records  # (rows, ...) LEAD, best first
    asked: Ids  # (rows, ...) a ring of those asked lately, who are not followed as leads
    strangers: Ids  # (rows, ...) random peers, traded with every ask


class Peer(NamedTuple):
    """One row of the tables: all that a peer may read or write."""

    me: Record
    held: Records
    leads: Records
    asked: Ids
    strangers: Ids


class World(NamedTuple):
    """What the peers of a host share. Kernels only read it."""

    rules: Rules
    round: int
    shelf: Shelf
    addresses: Records  # ADDRESS, by peer id
    item_keys: NDArray[np.uint32]  # The meeting point of each item that a local peer rated.


def rules_for(settings: Settings) -> Rules:
    k, greedy = settings.k, settings.protocol == "greedy"
    # A short list is a poor guide to its owner's surroundings, so a small k gets more spares.
    width = k + max(k // 3, 8)
    return Rules(
        measure=code_of(settings.metric),
        greedy=greedy,
        always_explores=settings.explore is Explore.ALWAYS,
        width=width,
        checks=max(2, width // 20),
        lead_asks=max(settings.lead_asks, k // 4),
        leads_per_reply=width if greedy else max(settings.leads_per_reply, k // 2),
        near_miss_asks=0 if greedy else settings.near_miss_asks,
        co_rater_asks=0 if greedy else settings.co_rater_asks,
        busy_after=settings.busy_after,
        settle_after=settings.settle_after,
        drop_after=settings.drop_after,
    )


def empty_tables(settings: Settings) -> Tables:
    rules = rules_for(settings)
    if rules.greedy:  # It must remember whom it has fetched, and draws k strangers a round.
        visitors, asked, strangers = (
            0,
            min(max(6 * settings.k**2, 1024), 16_384),
            max(settings.k, 8),
        )
    else:
        visitors, asked, strangers = settings.visitors, 24 * rules.lead_asks, 16
    return Tables(
        me=np.zeros(0, ME),
        held=np.zeros((0, rules.width + visitors), HELD),
        leads=np.zeros((0, 6 * rules.lead_asks), LEAD),
        asked=np.zeros((0, asked), np.int32),
        strangers=np.zeros((0, strangers), np.int32),
    )


@inlined
def peer_at(tables: Tables, row: int) -> Peer:
    me, held, leads, asked, strangers = tables
    return Peer(me[row], held[row], leads[row], asked[row], strangers[row])
