"""A host's sample: profiles drawn evenly from the whole network, for recommending only.

The host *polls* random peers, beginning with its own peers' strangers. Each answers with its
profile and a few strangers of its own, who are polled in turn. A host remembers who has polled its
peers, so that a peer can *withdraw* its profile when it leaves or takes a rating back.
"""

import math
import random
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, Records
from gossipknn.core.addresses import THIS_HOST
from gossipknn.core.host.names import Directory
from gossipknn.core.host.profiles import ProfileStore
from gossipknn.core.host.swarm import Swarm
from gossipknn.core.limits import MAX_SAMPLE_PROFILES
from gossipknn.core.ratings import Ratings, offsets_of, positions_of
from gossipknn.core.settings import Settings
from gossipknn.core.wire.messages import (
    LEAD,
    NO_MAIL,
    NO_VERSION,
    POLL,
    POLL_REPLY,
    WITHDRAWAL,
    Mail,
    bare_mail,
)

LATEST_START = 20  # The round in which a host whose peers have not settled begins all the same.
LEAST_PROFILES = 50  # However long a profile is, it fills no more than its share among so many.
LEAST_POLLS, MOST_POLLS = 64, 3_000  # In a round. Between them, one for each of the host's peers.
STRANGERS_PER_REPLY = 6  # With fewer, some peers of a small network would never be named.
REFRESH_ROUNDS = 1_024  # A sample is polled or drawn anew within this many,
SLOWEST_REFRESH = 0.25  # and at this many profiles a round at least.
# After so many rounds of growing by less than this share, the network is too small to fill it.
IDLE_ROUNDS, IDLE_GROWTH = 3, 0.005
# The recommender fits itself to each edition, so small changes wait for this share, or so long.
EDITION_SHARE, EDITION_ROUNDS = 0.25, 64
MAX_CANDIDATES, MAX_POLLERS = 20_000, 200_000


@dataclass(slots=True)
class Edition:
    """The sample as it was at one time. Any thread may fill in `ratings`."""

    peers: Ids
    profiles: Ids
    round: int
    ratings: Ratings | None = None


class Sampler:
    def __init__(
        self, settings: Settings, directory: Directory, store: ProfileStore, swarm: Swarm, seed: str
    ) -> None:
        self.edition = Edition(np.zeros(0, np.int32), np.zeros(0, np.int32), 0)
        self.totals = Counter(
            dict.fromkeys(["sample_profiles", "sample_ratings", "sample_bytes"], 0)
        )
        self.is_filling = settings.sample_ratings > 0
        self._settings, self._directory, self._store, self._swarm = (
            settings,
            directory,
            store,
            swarm,
        )
        self._random = random.Random(seed)
        self._was_full, self._last_size = False, 0
        self._has_begun, self._idle_rounds, self._refreshes_due = False, 0, 0.0
        # Dicts keep their order, and so serve as sets with the oldest first.
        self._members: dict[int, None] = {}  # The profile of each is the latest that we were sent.
        self._candidates: dict[int, None] = {}
        self._pollers: dict[tuple[int, int], None] = {}  # A peer of ours, and a host that has it.
        self._polled: dict[int, int] = {}  # With the rounds that each has had to answer.

    def tick(self, is_settled: bool, trust_silence: bool) -> Mail:
        self._has_begun |= is_settled or self._swarm.round >= LATEST_START
        if not (self._has_begun and self._settings.sample_ratings):
            return NO_MAIL
        repeats = self._age_polls(trust_silence)
        wanted = self._trim()
        has_grown = len(self._members) > (1 + IDLE_GROWTH) * self._last_size
        self._idle_rounds, self._last_size = (
            0 if has_grown else self._idle_rounds + 1,
            len(self._members),
        )
        self.is_filling = wanted > 0 and self._idle_rounds <= IDLE_ROUNDS
        self._refreshes_due += max(len(self._members) / REFRESH_ROUNDS, SLOWEST_REFRESH)
        refreshes, self._refreshes_due = int(self._refreshes_due), self._refreshes_due % 1

        most = min(max(len(self._swarm.me), LEAST_POLLS), MOST_POLLS)
        polled = self._draw(min(wanted - len(self._polled), most) if wanted else refreshes)
        if wanted or not polled:  # Nobody is waiting to replace the oldest.
            polled += islice((one for one in self._members if one not in self._polled), refreshes)
        self._polled |= dict.fromkeys(polled, 0)
        self._publish_if_due()
        polls = bare_mail(POLL, THIS_HOST, np.array(polled + repeats, np.int32))
        polls.messages["held"] = self._versions_of(polled + repeats)
        return polls

    def hear(self, mail: Mail) -> Mail:
        kinds, senders = mail.messages["kind"], mail.messages["sender"]
        replies = mail.messages[kinds == POLL_REPLY]
        for peer, start, count in replies[["sender", "leads_at", "lead_count"]].tolist():
            has_profile = self._directory.entries["profile"][peer] != NONE
            if self._polled.pop(peer, None) is not None and has_profile:
                self._members.pop(peer, None)  # To come last.
                self._members[peer] = None
                self._consider(
                    mail.leads["peer"][start:][: min(count, STRANGERS_PER_REPLY)].tolist()
                )
        withdrawn = [one for one in senders[kinds == WITHDRAWAL].tolist() if one in self._members]
        self.forget(senders[kinds == WITHDRAWAL].tolist())
        self._consider(withdrawn)  # It may only have changed.
        return self._answer(mail.messages[kinds == POLL])

    def forget(self, peers: Collection[int]) -> None:
        for table in self._members, self._candidates, self._polled:
            for peer in peers:
                table.pop(peer, None)
        if np.isin(list(peers), self.edition.peers).any():
            self._publish()

    def withdrawals(self, peers: Collection[int]) -> Mail:
        """For every host that has polled one of these peers of ours."""
        pairs = [pair for pair in self._pollers if pair[0] in peers] if peers else []
        for pair in pairs:
            del self._pollers[pair]
        return bare_mail(WITHDRAWAL, *np.array(pairs, np.int32).reshape(-1, 2).T)

    def members(self) -> Ids:
        return np.fromiter(self._members, np.int32)

    def mark_used(self, peers: NDArray[np.bool_], profiles: NDArray[np.bool_]) -> None:
        latest, rows = self._directory.entries["profile"], self._directory.entries["row"]
        if (latest[self.edition.peers] != self.edition.profiles).any():
            self._publish()  # So that what was taken back is freed.
        self._pollers = {pair: None for pair in self._pollers if rows[pair[0]] != NONE}
        known = *self._members, *self._candidates, *self._polled, *(at for _, at in self._pollers)
        peers[list(known)] = peers[self.edition.peers] = True
        profiles[latest[[*self._members, *self._polled]]] = profiles[self.edition.profiles] = True

    def _answer(self, polls: Records) -> Mail:
        me, rows = self._swarm.tables.me, self._directory.entries["row"][polls["recipient"]]
        is_here = rows != NONE
        is_here[is_here] = ~me["is_paused"][rows[is_here]]
        polls, rows = polls[is_here], rows[is_here]
        if not len(polls):
            return NO_MAIL
        self._pollers |= dict.fromkeys(polls[["recipient", "sender"]].tolist())
        for pair in list(islice(self._pollers, max(len(self._pollers) - MAX_POLLERS, 0))):
            del self._pollers[pair]

        replies, _ = bare_mail(POLL_REPLY, polls["recipient"], polls["sender"])
        replies["version"], is_sent = me["version"][rows], polls["held"] != me["version"][rows]
        replies["profile"][is_sent] = profiles = me["shown"][rows[is_sent]]
        self.totals["sample_profiles"] += len(profiles)
        self.totals["sample_ratings"] += int(self._store.shelf.profiles["length"][profiles].sum())

        known = me["stranger_count"][rows]
        replies["lead_count"] = counts = known.clip(max=STRANGERS_PER_REPLY)
        replies["leads_at"] = offsets_of(counts)[:-1]
        starts = np.array([self._random.getrandbits(16) for _ in rows])
        places = positions_of(starts, counts) % np.repeat(known, counts)
        leads = np.zeros(len(places), LEAD)
        leads["peer"] = self._swarm.tables.strangers[np.repeat(rows, counts), places]
        return Mail(replies, leads)

    def _age_polls(self, trust_silence: bool) -> list[int]:
        """Give up on the silent. Returns the members that are to be polled again."""
        for peer, rounds in list(self._polled.items()):
            self._polled[peer] += trust_silence
            # A candidate is no loss, and would hold up the filling.
            if rounds >= (self._settings.drop_after if peer in self._members else 1):
                del self._polled[peer]
                self._members.pop(peer, None)
        return [peer for peer in self._polled if peer in self._members]

    def _trim(self) -> int:
        """Let the oldest go from a sample that is too large. Returns about how many it lacks."""
        goal, profiles = self._settings.sample_ratings, self._latest(self.members())
        most_each = max(goal // LEAST_PROFILES, 1)
        sizes = self._store.shelf.profiles["length"][profiles].clip(1, most_each)
        spare = int(np.searchsorted(np.cumsum(sizes), sizes.sum() - goal, side="right"))
        for peer in list(islice(self._members, max(spare, len(sizes) - MAX_SAMPLE_PROFILES))):
            del self._members[peer]
        lacking = math.ceil((goal - sizes.sum()) / (sizes.mean() if len(sizes) else most_each))
        return max(min(lacking, MAX_SAMPLE_PROFILES - len(sizes)), 0)

    def _draw(self, count: int) -> list[int]:
        if count <= 0:
            return []
        swarm, rows = self._swarm, self._swarm.live_rows().tolist()
        if len(self._candidates) < 4 * count:
            some = self._random.sample(rows, min(count, len(rows)))
            self._consider(swarm.strangers_of(np.array(some, np.intp)).tolist())
        # Only once no random peer is left: these are no even draw, but then all are wanted.
        if not (self._candidates or self._polled) and len(rows) <= 2 * len(self._members) + 1:
            self._consider(swarm.me["id"][rows].tolist())
            for _, held in swarm.holdings():
                self._consider(np.unique(held["peer"]).tolist())
        drawn = self._random.sample(list(self._candidates), min(count, len(self._candidates)))
        for peer in drawn:
            del self._candidates[peer]
        return drawn

    def _consider(self, peers: Iterable[int]) -> None:
        for peer in peers:
            if peer not in self._members and peer not in self._polled:
                self._candidates[peer] = None
        for peer in list(islice(self._candidates, max(len(self._candidates) - MAX_CANDIDATES, 0))):
            del self._candidates[peer]

    def _publish_if_due(self) -> None:
        edition, now = self.edition, self._latest(self.members())
        changes = len(np.setxor1d(now, edition.profiles))
        has_just_filled = not self.is_filling and not self._was_full
        is_old = self._swarm.round - edition.round >= EDITION_ROUNDS
        if changes > EDITION_SHARE * len(edition.peers) or (
            changes and (has_just_filled or is_old)
        ):
            self._publish()
        self._was_full = not self.is_filling

    def _publish(self) -> None:
        peers = np.array(self._random.sample(list(self._members), len(self._members)), np.int32)
        self.edition = Edition(peers, self._latest(peers), self._swarm.round)

    def _latest(self, peers: Ids) -> Ids:
        return self._directory.entries["profile"][peers]

    def _versions_of(self, peers: list[int]) -> NDArray[np.uint32]:
        """Of the members among these, who need not send their profiles again."""
        versions = self._store.shelf.profiles["version"][self._latest(np.array(peers, np.int32))]
        return np.where([peer in self._members for peer in peers], versions, NO_VERSION)
