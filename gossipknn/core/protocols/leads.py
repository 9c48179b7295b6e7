"""Finding the held peers that are closest to a message's recipient: most of a host's work.

One peer's searches are scored together, so that each profile that it holds is read once for all.
An asker sends a *sketch* of its neighbors, a Bloom filter, so that no lead is spent on them. It is
salted with the round: a peer that one round's sketch hides by chance shows in the next.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, Record, Records
from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.dice import scrambled
from gossipknn.compute.intrinsics import LANES, trailing_zeros
from gossipknn.core.measures.scoring import Batches, Floats, Scorer, Shelf
from gossipknn.core.protocols.holding import rank_lead
from gossipknn.core.wire.messages import Outbox

MAX_SKETCHED = 100  # With more, 256 bits would hide too many who are not in it.
VISITOR_PATIENCE = 12  # Rounds. A wary peer pings, and does not offer, one silent for longer.
_SCORED_AT_ONCE = 6_000  # Profiles, whose scores then stay in the cache until they are ranked.


class _Plan(NamedTuple):
    batches: Batches
    firsts: Ids  # (batches,) the search in each one's first lane
    bars: Floats  # (batches, LANES)
    peers: Ids  # The owner of each of `batches.others`.

    def part(self, start: int, stop: int) -> "_Plan":
        subjects, offsets, others = self.batches
        some, span = slice(start, stop), slice(offsets[start], offsets[stop])
        batches = Batches(subjects[some], offsets[start : stop + 1] - span.start, others[span])
        return _Plan(batches, self.firsts[some], self.bars[some], self.peers[span])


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
    most = min(len(searches), rows + len(searches) // LANES)
    others, peers = np.empty((2, most * held.shape[1]), np.int32)
    subjects, offsets = np.full((most, LANES), NONE, np.int32), np.zeros(most + 1, np.int64)
    bars = np.full((most, LANES), np.inf, np.float32)
    plan = _Plan(Batches(subjects, offsets, others), np.empty(most, np.int32), bars, peers)
    count, step = _fill_plan(me, held, round, searches, plan), _SCORED_AT_ONCE // held.shape[1] + 1
    searches["first"] = outbox.messages["lead_count"][searches["message"]]
    for first in range(0, count, step):
        part = plan.part(first, min(first + step, count))
        similarities = scorer.score(shelf, part.batches).similarities
        _rank(part, similarities, shelf.profiles, searches, outbox)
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
def _is_in_sketch(sketch: NDArray[np.uint8], bits: tuple[np.int64, np.int64]) -> bool:
    first, second = bits
    return bool(sketch[first >> 3] >> (first & 7) & sketch[second >> 3] >> (second & 7) & 1)


@subroutine
def _seems_alive(me: Record, entry: Record, round: int) -> bool:
    """Whether a held peer is worth another's ask. One miss is only this round's open ping."""
    is_stale = round < me.wary_until and round - entry.heard > VISITOR_PATIENCE
    return bool(entry.misses <= 1 and not is_stale)


@kernel
def _fill_plan(all_me: Records, held: Records, round: int, searches: Records, plan: _Plan) -> int:
    """Returns the number of batches."""
    subjects, offsets, others = plan.batches
    batch, lane = -1, LANES
    for at, search in enumerate(searches):
        me = all_me[search.row]
        if lane == LANES or search.row != searches[at - 1].row:
            batch, lane = batch + 1, 0
            plan.firsts[batch], end = at, offsets[batch]
            for entry in held[search.row][: me.held_count]:
                others[end], plan.peers[end] = entry.profile, entry.peer
                end += _seems_alive(me, entry, round)
            offsets[batch + 1] = end
        subjects[batch, lane], plan.bars[batch, lane] = search.subject, search.bar
        me.similarities += offsets[batch + 1] - offsets[batch]
        lane += 1
    return batch + 1


@kernel
def _rank(
    plan: _Plan, similarities: Floats, profiles: Records, searches: Records, outbox: Outbox
) -> None:
    subjects, offsets, others = plan.batches
    for batch in range(len(subjects)):
        bars, first = plan.bars[batch], plan.firsts[batch]
        usual_tag = outbox.messages[searches[first].message].tag
        for at in range(offsets[batch], offsets[batch + 1]):
            clearing, scored = 0, similarities[at]
            for lane in range(len(bars)):  # With no branch, it vectorizes.
                clearing |= (scored[lane] > bars[lane]) << lane
            if not clearing:
                continue
            other, key = plan.peers[at], profiles[others[at]].owner_key
            usual_bits = bits_of(key, usual_tag)
            while clearing:
                lane = trailing_zeros(clearing)
                clearing &= clearing - 1
                search = searches[first + lane]
                message = outbox.messages[search.message]
                bits = usual_bits if message.tag == usual_tag else bits_of(key, message.tag)
                if (other != message.recipient) & (not _is_in_sketch(search.sketch, bits)):
                    leads = outbox.leads[message.leads_at + search.first :][: search.most]
                    found = message.lead_count - search.first
                    rank_lead(leads, found, other, scored[lane])
                    message.lead_count += found < search.most
                    if found + 1 >= search.most:
                        bars[lane] = leads[search.most - 1].similarity


@kernel
def _close_gaps(outbox: Outbox) -> None:
    end = 0
    for message in outbox.messages[: outbox.used.messages]:
        for at in range(message.lead_count):
            outbox.leads[end + at] = outbox.leads[message.leads_at + at]
        message.leads_at = end
        end += message.lead_count
    outbox.used.leads = end
