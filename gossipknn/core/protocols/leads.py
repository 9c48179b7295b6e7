"""Finding the held peers that are closest to a message's recipient: most of a host's work.

One peer's searches are scored together, so that each profile that it holds is read once for all.
An asker sends a *sketch* of its neighbors and best leads, a Bloom filter, which then need no score.
It is salted with the round: a peer that one round's sketch hides by chance shows in the next.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, Record, Records, aligned_zeros
from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.dice import scrambled
from gossipknn.compute.intrinsics import (
    LANES,
    NO_RANK,
    count_ones,
    lanes_with,
    prefetch,
    sift,
    trailing_zeros,
)
from gossipknn.core.measures.scoring import Batches, Floats, Scorer, Shelf
from gossipknn.core.wire.messages import SKETCH_BYTES, Outbox
from gossipknn.core.wire.numbers import Bytes

MAX_SKETCHED = 100  # With more, 256 bits would hide too many who are not in it.
SKETCHED_LEADS = 16
VISITOR_PATIENCE = 12  # Rounds. A wary peer pings, and does not offer, one silent for longer.
_SCORED_AT_ONCE = 50_000  # Profiles, whose scores take 3 MB until they are ranked.


class _Plan(NamedTuple):
    batches: Batches
    firsts: Ids  # (batches,) the search in each one's first lane
    bars: Floats  # (batches, LANES)
    peers: Ids  # The owner of each of `batches.others`,
    wanted: Ids  # and a bit for each lane that wants it.
    sketches: Bytes  # (SKETCH_BYTES, LANES) scratch space

    def part(self, start: int, stop: int) -> "_Plan":
        subjects, offsets, others = self.batches
        some, span = slice(start, stop), slice(offsets[start], offsets[stop])
        batches = Batches(subjects[some], offsets[start : stop + 1] - span.start, others[span])
        columns = self.firsts[some], self.bars[some], self.peers[span], self.wanted[span]
        return _Plan(batches, *columns, self.sketches)


def add_closest(
    me: Records,
    held: Records,
    round: int,
    searches: Records,
    outbox: Outbox,
    scorer: Scorer,
    shelf: Shelf,
) -> None:
    """Fill the room that `enclose_closest` set aside. Searches come in order of their rows."""
    rows = int(searches["row"][-1] - searches["row"][0]) + 1
    changes = int(np.count_nonzero(np.diff(searches["among"])))
    most = min(len(searches), rows + changes + len(searches) // LANES)
    others, peers, wanted = np.empty((3, most * held.shape[1]), np.int32)
    subjects, offsets = np.full((most, LANES), NONE, np.int32), np.zeros(most + 1, np.int64)
    bars = np.full((most, LANES), np.inf, np.float32)
    firsts, sketches = np.empty(most, np.int32), np.empty((SKETCH_BYTES, LANES), np.uint8)
    plan = _Plan(Batches(subjects, offsets, others), firsts, bars, peers, wanted, sketches)
    count, step = (
        _fill_plan(me, held, round, shelf.profiles, searches, plan),
        _SCORED_AT_ONCE // held.shape[1] + 1,
    )
    best = aligned_zeros((searches["most"].max() + 1, LANES), np.int32)
    for first in range(0, count, step):
        part = plan.part(first, min(first + step, count))
        similarities = scorer.score(shelf, part.batches).similarities
        _rank(part, similarities, searches, best, outbox)
    _close_gaps(outbox)


@subroutine
def add_to_sketch(sketch: NDArray[np.uint8], bits: tuple[np.int64, np.int64]) -> None:
    first, second = bits
    sketch[first >> 3] |= 1 << (first & 7)
    sketch[second >> 3] |= 1 << (second & 7)


@subroutine
def bits_of(key: int, tag: int) -> tuple[np.int64, np.int64]:
    bits = np.int64(scrambled(np.uint64(key << 8 | tag & 255)))
    return bits & 255, bits >> 8 & 255


@subroutine
def _seems_alive(me: Record, entry: Record, round: int) -> bool:
    """Whether a held peer is worth another's ask. One miss is only this round's open ping."""
    is_stale = round < me.wary_until and round - entry.heard > VISITOR_PATIENCE
    return bool(entry.misses <= 1 and not is_stale)


@kernel
def _fill_plan(
    all_me: Records, held: Records, round: int, profiles: Records, searches: Records, plan: _Plan
) -> int:
    """Returns the number of batches."""
    subjects, offsets, others = plan.batches
    batch = first = 0
    while first < len(searches):
        row, among, lanes = searches[first].row, searches[first].among, 0
        for search in searches[first : first + LANES]:
            if search.row != row or search.among != among:
                break
            subjects[batch, lanes], plan.bars[batch, lanes] = search.subject, search.bar
            lanes += 1
        me, start = all_me[row], offsets[batch]
        entries = held[row][: min(me.held_count, among)]
        wanted, end = plan.wanted[start : start + len(entries)], start
        for entry in held[searches[min(first + lanes, len(searches) - 1)].row][:among]:
            prefetch(profiles, entry.profile, 1)  # In a large host each is a trip to main memory.
        _find_wanted(entries, profiles, searches[first : first + lanes], plan.sketches, wanted)
        for at, entry in enumerate(entries):
            bits = wanted[at] * _seems_alive(me, entry, round)
            others[end], plan.peers[end], plan.wanted[end] = entry.profile, entry.peer, bits
            end += bits != 0
            me.similarities += count_ones(bits)
        plan.firsts[batch], offsets[batch + 1] = first, end
        batch, first = batch + 1, first + lanes
    return batch


@subroutine
def _find_wanted(
    entries: Records, profiles: Records, searches: Records, sketches: Bytes, wanted: Ids
) -> None:
    """For each entry, a bit for each search whose sketch lacks it. `sketches` is scratch space."""
    for lane, search in enumerate(searches):
        for at in range(SKETCH_BYTES):
            sketches[at, lane] = search.sketch[at]
    for at in range(len(entries)):
        wanted[at] = (1 << len(searches)) - 1
    untested = (1 << len(searches)) - 1
    while untested:  # Once for each round that the askers are in, which is nearly always one.
        tag, alike = searches[trailing_zeros(untested)].tag, 0
        for lane, search in enumerate(searches):
            alike |= (search.tag == tag) << lane
        untested &= ~alike
        for at, entry in enumerate(entries):
            one, other = bits_of(profiles[entry.profile].owner_key, tag)
            known = lanes_with(sketches[one >> 3], one & 7)
            wanted[at] &= ~(alike & known & lanes_with(sketches[other >> 3], other & 7))


@kernel
def _rank(plan: _Plan, similarities: Floats, searches: Records, best: Ids, outbox: Outbox) -> None:
    """`best` is scratch space, with a row to spare for the asker itself."""
    offsets = plan.batches.offsets
    for batch, first in enumerate(plan.firsts):
        start, count, mask = offsets[batch], offsets[batch + 1] - offsets[batch], 0
        while mask < count:
            mask = 2 * mask + 1
        for place in range(len(best)):
            for lane in range(LANES):
                best[place, lane] = NO_RANK
        for at in range(start, start + count):
            sift(best, similarities[at], plan.bars[batch], plan.wanted[at], at - start, mask)
        for lane in range(LANES):
            if plan.batches.subjects[batch, lane] == NONE:
                break
            search = searches[first + lane]
            message = outbox.messages[search.message]
            leads, found = outbox.leads[message.leads_at + message.lead_count :], 0
            for place in range(len(best)):
                if found == search.most or best[place, lane] == NO_RANK:
                    break
                at = start + (~best[place, lane] & mask)
                leads[found].peer, leads[found].similarity = plan.peers[at], similarities[at, lane]
                found += plan.peers[at] != message.recipient
            message.lead_count += found


@kernel
def _close_gaps(outbox: Outbox) -> None:
    end = 0
    for message in outbox.messages[: outbox.used.messages]:
        for at in range(message.lead_count):
            outbox.leads[end + at] = outbox.leads[message.leads_at + at]
        message.leads_at = end
        end += message.lead_count
    outbox.used.leads = end
