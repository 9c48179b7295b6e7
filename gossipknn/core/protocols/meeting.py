"""Meeting points: a peer brings a key, and is introduced to others who came with the same.

The keys fall into shards, each kept by one host. None is special: any takes over a silent shard.
"""

import hashlib
import random
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, Record, Records, record_of
from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.compute.cores import in_shares
from gossipknn.compute.dice import draw
from gossipknn.core.addresses import JOIN_KEY, SHARDS, THIS_HOST
from gossipknn.core.wire.messages import (
    INTRODUCTION,
    Mail,
    Outbox,
    merged,
    new_outbox,
    start_message,
)

# Visitors remembered at each point. With fewer, those who rated only that item, and so keep coming,
# crowd out the heavy raters whom they could find nowhere else.
REMEMBERED = 40
STRANGERS, CO_RATERS = 8, 3  # Peers in an introduction.
# Joiners remembered until the round ends. Hosts that start together arrive one after another, and
# with the remembered alone each one's peers would be introduced only to each other.
MAX_JOINERS = 65_536
MAX_POINTS = 1_000_000
FORGET_AFTER_ROUNDS = 256
# The chance that one unanswered visit makes its host claim the shard, by rounds of silence. It
# starts low so that of many hosts only a few claim, and ends at 1 so that of a few one does.
CLAIM_CHANCES = (1 / 32, 1 / 4, 1.0)
ANNOUNCE_EVERY_ROUNDS = 4

POINT = record_of(dice=np.uint64, visited=np.int64, filled=np.int32, recent=(np.int32, REMEMBERED))


class Claims:
    """Which shards a host keeps."""

    def __init__(self, host: str, seed: int) -> None:
        self.kept: set[int] = set()
        self._host = host
        self._random = random.Random(f"{seed} {host}")
        self._unanswered = np.zeros(SHARDS, np.int64)  # Visits this round, to silent shards.
        self._silent_rounds = np.zeros(SHARDS, np.int64)
        self._ever_answered = False
        self._claimed_for_round = np.zeros(SHARDS, np.int64)

    def undisputed(self, round: int) -> list[int]:
        """Kept since before this round. Others may just have claimed the rest too."""
        return [shard for shard in self.kept if self._claimed_for_round[shard] < round]

    def claim(self, shards: Collection[int], round: int) -> None:
        self.kept.update(shards)
        self._claimed_for_round[list(shards)] = round

    def note_visits(self, shards: NDArray[np.int32]) -> None:
        self._unanswered += np.bincount(shards, minlength=SHARDS)

    def note_answers(self, shards: NDArray[np.uint32]) -> None:
        self._unanswered[shards] = self._silent_rounds[shards] = 0
        self._ever_answered = True

    def claims(self, round: int) -> list[int]:
        """Take over the shards that seem to have no keeper. Returns those to announce."""
        claimed = set()
        for shard in np.flatnonzero(self._unanswered).tolist():
            chance = CLAIM_CHANCES[min(self._silent_rounds[shard], len(CLAIM_CHANCES) - 1)]
            self._silent_rounds[shard] += 1
            if self._random.random() >= (1 - chance) ** self._unanswered[shard]:
                # In a network that has just begun, the other shards have no keeper either.
                claimed |= {shard} if self._ever_answered else set(range(SHARDS))
        self._unanswered[:] = 0
        self.claim(claimed, round)
        return sorted(self.kept if round % ANNOUNCE_EVERY_ROUNDS == 0 else claimed)

    def hear_claim(self, shard: int, rival: str) -> bool:
        """Resign to a rival that ranks first. Returns whether it should be told to resign."""
        if shard not in self.kept or rival == self._host:
            return False
        if _rank(rival, shard) < _rank(self._host, shard):
            self.kept.remove(shard)
        return shard in self.kept


def _rank(host: str, shard: int) -> bytes:
    """Different for each shard, so that no one host ends up keeping them all."""
    return hashlib.sha256(f"{host} {shard}".encode()).digest()


class MeetingPoints:
    """The tables of the shards that a host keeps."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._keys = np.zeros(0, np.uint32)  # Sorted.
        self._points: Records = np.zeros(0, POINT)  # In the order of their keys.
        self._joiners: Ids = np.zeros(0, np.int32)
        self._joiners_round = 1

    def __len__(self) -> int:
        return len(self._keys)

    def introduce(self, mail: Mail, round: int) -> Mail:
        # Each key with its position behind it, as numpy's stable sort is ten times as slow.
        ranked = np.sort(
            mail.messages["key"].astype(np.int64) << 31 | np.arange(len(mail.messages))
        )
        visits = mail.take(ranked & (2**31 - 1)).messages
        starts = np.flatnonzero(np.diff(ranked >> 31, prepend=NONE))
        keys = visits["key"][starts]
        if len(self) + len(keys) > MAX_POINTS:
            self._keep(self._points["visited"] > np.median(self._points["visited"]))
        places = self._places_of(keys)
        self._points["visited"][places] = round
        if round > self._joiners_round:
            self._joiners, self._joiners_round = self._joiners[:0], round
        offsets = np.append(starts, len(visits))

        def introduce_at(share: slice) -> Mail:
            bounds = offsets[share.start : share.stop + 1]
            outbox = new_outbox(count := bounds[-1] - bounds[0], count * STRANGERS)
            _introduce(self._points, places[share], bounds, visits, self._joiners, outbox)
            return outbox.mail()

        introductions = merged(in_shares(introduce_at, len(keys), len(visits) // len(keys)))
        joined = visits["sender"][visits["key"] == JOIN_KEY]
        self._joiners = np.append(self._joiners, joined[-MAX_JOINERS:])[-MAX_JOINERS:]
        return introductions

    def wipe(self, shards: Collection[int]) -> None:
        self._keep(~np.isin(self._keys % SHARDS, list(shards)))
        if JOIN_KEY % SHARDS in shards:
            self._joiners = self._joiners[:0]

    def mark_used(self, peers: NDArray[np.bool_], round: int) -> None:
        self._keep(self._points["visited"] > round - FORGET_AFTER_ROUNDS)
        peers[self._points["recent"][np.arange(REMEMBERED) < self._points["filled"][:, None]]] = (
            True
        )
        peers[self._joiners] = True

    def _places_of(self, keys: NDArray[np.uint32]) -> NDArray[np.intp]:
        places = np.searchsorted(self._keys, keys)
        is_new = places == np.searchsorted(self._keys, keys, side="right")
        if is_new.any():
            points = np.zeros(np.count_nonzero(is_new), POINT)
            points["dice"] = keys[is_new].astype(np.uint64) << np.uint64(32) | np.uint64(self._seed)
            self._keys = np.insert(self._keys, places[is_new], keys[is_new])
            self._points = np.insert(self._points, places[is_new], points)
        return np.searchsorted(self._keys, keys)

    def _keep(self, kept: NDArray[np.bool_]) -> None:
        self._keys, self._points = self._keys[kept], self._points[kept]


@kernel
def _introduce(
    points: Records,
    places: NDArray[np.intp],
    offsets: NDArray[np.intp],
    visits: Records,
    joiners: Ids,
    outbox: Outbox,
) -> None:
    for group in range(len(places)):
        point, crowd = points[places[group]], visits[offsets[group] : offsets[group + 1]]
        earlier = joiners[: len(joiners) * (crowd[0].key == JOIN_KEY)]
        for visit in crowd:
            message = start_message(outbox, INTRODUCTION, THIS_HOST, visit.sender, visit.tag)
            message.key, message.purpose = visit.key, visit.purpose
            # Drawn from the crowd as well as the remembered, or a crowd would all get the same few.
            choices = point.filled + len(crowd) + len(earlier)
            wanted = STRANGERS if visit.key == JOIN_KEY else CO_RATERS
            first = draw(point, choices)
            for attempt in range(min(choices, 2 * wanted)):
                at = (first + attempt) % choices if choices <= 2 * wanted else draw(point, choices)
                other = _candidate(point, crowd, earlier, at)
                if message.lead_count < wanted and _is_fresh(outbox, message, other):
                    lead = outbox.leads[outbox.used.leads]
                    lead.peer, lead.similarity = other, 0
                    outbox.used.leads += 1
                    message.lead_count += 1
        for visit in crowd:
            _remember(point, visit.sender)


@subroutine
def _candidate(point: Record, crowd: Records, earlier: Ids, at: int) -> int:
    if at < point.filled:
        return int(point.recent[at])
    at -= point.filled
    return int(crowd[at].sender if at < len(crowd) else earlier[at - len(crowd)])


@subroutine
def _is_fresh(outbox: Outbox, message: Record, peer_id: int) -> bool:
    fresh: bool = peer_id != message.recipient
    for lead in outbox.leads[message.leads_at : outbox.used.leads]:
        fresh &= lead.peer != peer_id
    return fresh


@subroutine
def _remember(point: Record, peer_id: int) -> None:
    for at in range(point.filled):
        if point.recent[at] == peer_id:
            return
    # The last places are seldom replaced, so those remembered span many ages. Keeping only the
    # latest visitors would chain a stream of newcomers into a line.
    slot = point.filled if point.filled < REMEMBERED else draw(point, 1 + draw(point, REMEMBERED))
    point.recent[slot] = peer_id
    point.filled = min(point.filled + 1, REMEMBERED)
