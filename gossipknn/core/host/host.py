"""A host: any number of peers behind one connection, driven by `tick`, `receive` and `drain`."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence, Sized
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, grown
from gossipknn.core import limits
from gossipknn.core.addresses import SHARD_CHANNELS, SHARDS, address_of, is_host_name, name_in
from gossipknn.core.host.keeping import Keeping
from gossipknn.core.host.meeting import MeetingPoints
from gossipknn.core.host.names import THIS_HOST, Directory
from gossipknn.core.host.profiles import ProfileStore
from gossipknn.core.host.routing import Routes, routes_of
from gossipknn.core.host.swarm import Swarm
from gossipknn.core.measures.built_in import code_of
from gossipknn.core.neighborhood import Neighborhood, NeighborLists
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.core.wire.envelopes import BadEnvelope, can_carry
from gossipknn.core.wire.messages import (
    CLAIM,
    GOODBYE,
    INTRODUCTION,
    REPLY,
    VISIT,
    Envelope,
    Mail,
    bare_mail,
    merged,
)
from gossipknn.core.wire.post import Post
from gossipknn.errors import InputError

# A host or a network counts as settled once this share of its peers is. Not all: among many,
# someone has always just found a slightly better neighbor.
SETTLED_SHARE = 0.98


class Host:
    """One thread drives a host. Any other may call the methods that take `_layout_lock`."""

    def __init__(self, name: str, settings: Settings, seed: int = 0) -> None:
        if not is_host_name(name):
            raise InputError(f"{name!r} cannot name a host: use up to 64 letters, digits, - and _")
        self.name, self.settings = name, settings
        self.directory = Directory(name)
        self.store = ProfileStore(self.directory, code_of(settings.metric))
        self.swarm = Swarm(settings, self.directory, self.store, seed)
        self.post = Post(name, settings.fingerprint, self.directory, self.store)
        self._outbox: list[Mail] = []
        self._owed = np.zeros(0, np.int64)  # Answers still to come this round, by host id.
        self.refused: Counter[str] = Counter()  # Bad envelopes, by reason.
        self._local: list[Mail] = []  # Between this host's own peers, so it skips the wire.
        self._own_visits: list[Mail] = []  # To the shards that it keeps itself.
        self._keeping, self._points = Keeping(name, seed), MeetingPoints(seed)
        self._has_stars = True
        self._seen: dict[str, Sequence[str]] = {}
        self._tidy_above = np.zeros(5)
        self._layout_lock = threading.Lock()  # Held while ids or rows change their meaning.

    # Membership

    def put(self, ratings: Ratings, shown: Ratings | None = None) -> None:
        """Let these users' peers join, or change their profiles if they are here already.

        With `shown`, a table of the same users, they send that and score with `ratings`.
        """
        for profiles in filter(None, (ratings, shown)):
            check_profiles(profiles)
        self._has_stars = ratings.has_stars
        self._seen |= ratings.seen
        for user in (self._seen.keys() & ratings.users) - ratings.seen.keys():
            del self._seen[user]
        self.swarm.put(self.directory.ids(self._addresses(ratings.users)), ratings, shown)

    def pause(self, names: Sequence[str]) -> None:
        """These peers take no turn and hear nothing, but keep all that they know."""
        self.swarm.me["is_paused"][self._present_rows(names)] = True

    def resume(self, names: Sequence[str]) -> None:
        self.swarm.me["is_paused"][self._present_rows(names)] = False

    def remove(self, names: Sequence[str], *, say_goodbye: bool) -> None:
        rows = self._present_rows(names)
        if say_goodbye:
            for row in rows.tolist():
                # Those whom it has just asked hold its profile, even if it does not hold theirs.
                known = np.union1d(self.swarm.held_by(row)["peer"], self.swarm.tables.asked[row])
                known = known[known != NONE]
                self._outbox.append(bare_mail(GOODBYE, self.swarm.me["id"][row], known))
        with self._layout_lock:
            self.swarm.remove(rows)
        for name in names:
            self._seen.pop(name, None)

    def forget(self, addresses: Sequence[str]) -> None:
        """Make every peer here let go of these peers at once, and erase their profiles."""
        gone = self.directory.find(addresses)
        if (self.directory.entries["profile"][gone[gone != NONE]] == NONE).all():
            return
        goodbyes = []
        for holders, held in self.swarm.holdings():
            chosen = np.isin(held["peer"], gone)
            goodbyes.append(bare_mail(GOODBYE, held["peer"][chosen], holders[chosen]))
        self.swarm.hear(merged(goodbyes))
        self._tidy()

    # Gossip

    def tick(self, trust_silence: bool = True) -> None:
        """Begin a round. A host that may have missed mail must not take silence for death."""
        if (self._table_sizes() > self._tidy_above).any():
            self._tidy()
        self._owed[:] = 0
        self._announce(self._keeping.claims(self.swarm.round + 1))
        self._outbox += self.swarm.tick(trust_silence)

    def keep_all_shards(self) -> None:
        """For a host that seems to be the first, and so need not wait for unanswered visits."""
        self._keeping.claim(range(SHARDS), self.swarm.round + 1)
        self._announce(sorted(self._keeping.kept))

    def abandon(self, shards: Collection[int]) -> None:
        """Stop keeping these meeting shards and lose their tables, as a crash would."""
        self._keeping.kept -= set(shards)
        self._points.wipe(shards)

    def receive(self, envelopes: Iterable[Envelope] = ()) -> None:
        """Answer these envelopes, and whatever this host's peers have sent each other."""
        for_peers: list[Mail] = []
        for_shards: list[Mail] = []
        for envelope in envelopes:
            try:
                mail = self.post.open(envelope)
            except BadEnvelope as error:
                self.refused[str(error)] += 1
                continue
            (for_shards if envelope.recipient in SHARD_CHANNELS else for_peers).append(mail)
        local, self._local = self._local, []
        own_visits, self._own_visits = self._own_visits, []
        if for_shards or own_visits:
            self._keep_shards(merged(for_shards), merged(own_visits))
        if for_peers:
            for_peers = [merged(for_peers)]
            self._note_answers(for_peers[0])
        if local or for_peers:
            self._outbox += self.swarm.hear(merged(local + for_peers))

    def drain(self, link: Callable[[Mail], Mail] | None = None) -> list[Envelope]:
        """What is to be sent. If that leaves `has_local_mail`, `receive` has more to do.

        A simulator passes a faulty `link`, which then carries the local mail too.
        """
        if not self._outbox:
            return []
        mail, self._outbox = merged(self._outbox), []
        is_local, is_visit, is_awaited = self._routes_of(mail)
        recipients = mail.messages["recipient"]
        self._owe(recipients[is_awaited], 1)
        self._keeping.note_visits(recipients[is_visit])
        if link:
            mail = link(mail)
            is_local, is_visit, _ = self._routes_of(mail)
        if is_local.any():  # With the visits, which no peer will heed, to spare a copy.
            self._local.append(mail.where(is_local))
        if (is_own_visit := is_local & is_visit).any():
            self._own_visits.append(mail.where(is_own_visit))
        return [] if is_local.all() else self.post.seal(mail.where(~is_local))

    def awaited(self) -> dict[str, int]:
        """How many answers each other host, or meeting shard, still owes for this round."""
        hosts = np.flatnonzero(self._owed > 0)
        names = self.directory.hosts.names_of(hosts)
        return dict(zip(names, self._owed[hosts].tolist(), strict=True))

    @property
    def has_local_mail(self) -> bool:
        return bool(self._local)

    @property
    def channels(self) -> set[str]:
        """The recipients whose envelopes this host should be handed."""
        return {self.name, *(SHARD_CHANNELS[shard] for shard in self._keeping.kept)}

    # What the peers know

    @property
    def round(self) -> int:
        return self.swarm.round

    def totals(self) -> Counter[str]:
        """Running totals of the peers' work, those that have left included."""
        return self.swarm.totals()

    def asks_answered(self) -> NDArray[np.int64]:
        """By each peer, so far."""
        me = self.swarm.me[self.rows()]
        return me["answered"][~me["is_paused"]]

    def rows(self) -> NDArray[np.intp]:
        """Where each of `peers` is. A peer keeps its row for as long as it stays."""
        return self.swarm.live_rows()

    def lately_heard(self, name: str) -> set[str]:
        """The addresses of those whom a peer holds, and who spoke in this round or the last."""
        held = self.swarm.held_by(int(self._rows_of([name])[0]))
        return set(self.directory.names_of(held["peer"][held["heard"] >= self.round - 1]))

    def peers(self) -> list[str]:
        ids = self.swarm.me["id"][self.swarm.live_rows()]
        return [name_in(address) for address in self.directory.names_of(ids)]

    def has_peer(self, name: str) -> bool:
        with self._layout_lock:
            return bool(self._rows_of([name])[0] != NONE)

    def versions(self, names: Sequence[str]) -> dict[str, int]:
        """The version of the profile of each of these peers that is here."""
        with self._layout_lock:
            versions, rows = self.swarm.me["version"], self._rows_of(names).tolist()
            pairs = zip(names, rows, strict=True)
            return {name: int(versions[row]) for name, row in pairs if row != NONE}

    def own_ratings(self) -> Ratings:
        """A copy of the profiles of this host's own peers."""
        ratings = self.store.ratings(self.swarm.me["profile"][self.swarm.live_rows()], self.peers())
        return ratings.without_unrated_items()

    def count_settled(self) -> int:
        me = self.swarm.me
        return int(np.count_nonzero((me["quiet"] >= self.settings.settle_after) & ~me["is_paused"]))

    def neighbor_lists(self) -> NeighborLists:
        rows, k = self.swarm.live_rows(), self.settings.k
        me, held = self.swarm.tables.me, self.swarm.tables.held[:, :k]
        similarities = held["similarity"][rows]
        in_use = (np.arange(k) < me["held_count"][rows, None]) & (similarities > 0)
        neighbors = np.where(in_use, held["peer"][rows], NONE)
        return NeighborLists(list(self.directory.names), me["id"][rows], neighbors, similarities)

    def neighbors_at(self, row: int) -> tuple[str, dict[str, float]] | None:
        """The name of the peer in a row, if there is one, and its list by address, best first."""
        with self._layout_lock:
            if (peer_id := self.swarm.me["id"][row]) == NONE:
                return None
            held = self.swarm.held_by(row)[: self.settings.k]
            addresses, similarities = self.directory.names_of(held["peer"]), held["similarity"]
            pairs = zip(addresses, similarities[similarities > 0].tolist(), strict=False)
            return name_in(self.directory.names[peer_id]), dict(pairs)

    def neighborhood(self, name: str) -> Neighborhood | None:
        """What a peer holds, with whole addresses as the users. None if it is not here."""
        with self._layout_lock:
            if (row := int(self._rows_of([name])[0])) == NONE:
                return None
            me, held = self.swarm.tables.me[row], self.swarm.held_by(row)
            users = self.directory.names_of(np.append(me["id"], held["peer"]))
            profiles = self.store.ratings(np.append(me["profile"], held["profile"]), users)
            profiles = profiles.without_unrated_items()  # The host's list of items changes.
        return Neighborhood(
            replace(profiles, has_stars=self._has_stars),
            np.append(np.float32(1), held["similarity"]),
            int(np.count_nonzero(held["similarity"][: self.settings.k] > 0)),
            frozenset(self._seen.get(name, ())),
        )

    def _addresses(self, names: Sequence[str]) -> list[str]:
        return [address_of(self.name, name) for name in names]

    def _rows_of(self, names: Sequence[str]) -> Ids:
        ids = self.directory.find(self._addresses(names))
        return np.where(ids == NONE, NONE, self.directory.entries["row"][ids])

    def _present_rows(self, names: Sequence[str]) -> Ids:
        rows = self._rows_of(names)
        return rows[rows != NONE]

    def _routes_of(self, mail: Mail) -> Routes:
        hosts = self.directory.entries["host"]
        is_here = np.zeros(len(self.directory.hosts.names), np.bool_)
        is_here[hosts[[THIS_HOST, *self._keeping.undisputed(self.swarm.round)]]] = True
        return routes_of(mail, self.directory.entries, is_here)

    def _note_answers(self, mail: Mail) -> None:
        kinds, on_time = mail.messages["kind"], mail.messages["tag"] == self.swarm.round % 256
        self._owe(mail.messages["sender"][(kinds == REPLY) & on_time], -1)
        if (introductions := kinds == INTRODUCTION).any():
            shards = mail.messages["key"][introductions] % SHARDS
            self._owe(shards[on_time[introductions]], -1)
            self._keeping.note_answers(shards)

    def _owe(self, peer_ids: NDArray[Any], answers: int) -> None:
        by_host = np.bincount(self.directory.entries["host"][peer_ids])
        self._owed = grown(self._owed, len(by_host))
        self._owed[: len(by_host)] += answers * by_host

    def _keep_shards(self, mail: Mail, own_visits: Mail) -> None:
        messages, contested = mail.messages, set()
        for claim in messages[messages["kind"] == CLAIM]:
            rival = self.directory.hosts.names[self.directory.entries["host"][claim["sender"]]]
            if self._keeping.hear_claim(int(claim["recipient"]), rival):
                contested.add(int(claim["recipient"]))
        self._announce(sorted(contested & self._keeping.kept))
        is_kept = np.isin(np.arange(SHARDS), list(self._keeping.kept))
        # These skipped the wire, so the keeper to whom it has since resigned has not seen them.
        strays = own_visits.where(~is_kept[own_visits.messages["recipient"]])
        self._owe(strays.messages["recipient"], -1)  # `drain` will count them again.
        self._outbox.append(strays)
        mail = merged([mail, own_visits])
        visits = mail.where((mail.messages["kind"] == VISIT) & is_kept[mail.messages["recipient"]])
        if len(visits.messages):
            introductions = self._points.introduce(visits.messages, self.swarm.round)
            # Those for its own peers will skip the wire, where answers are otherwise counted.
            self._note_answers(introductions.where(self._routes_of(introductions).is_local))
            self._outbox.append(introductions)

    def _announce(self, shards: list[int]) -> None:
        if shards:
            self._outbox.append(bare_mail(CLAIM, THIS_HOST, np.array(shards)))

    def _table_sizes(self) -> NDArray[np.int64]:
        tables: list[Sized] = [self.directory, self.store, self.store.item_names, self._points]
        return np.array([*map(len, tables), self.store.rating_count // 16])

    def _tidy(self) -> None:
        """Free the names, items and profiles that nothing refers to."""
        peers = np.zeros(len(self.directory.names) + 1, np.bool_)
        profiles = np.zeros(self.store.profile_count + 1, np.bool_)
        self.swarm.mark_used(peers, profiles)
        self._points.mark_used(peers, self.swarm.round)
        for messages, leads in self._local + self._outbox:
            for ids in messages["sender"], messages["recipient"], messages["swap"], leads["peer"]:
                peers[ids] = True
            profiles[messages["profile"]] = True
        with self._layout_lock:
            self.store.keep_only(profiles)
            self.directory.keep_only(peers)
        self._owed[:] = 0  # Its hosts' ids may have been freed.
        self._tidy_above = 1.5 * self._table_sizes() + 1000


def check_profiles(ratings: Ratings) -> None:
    """Raises InputError for a table that `Host.put` would refuse."""
    for name in (*ratings.users, *ratings.items):
        if not 0 < len(name) <= limits.MAX_NAME_LENGTH or "\0" in name:
            raise InputError(
                f"{name[:60]!r} cannot be an id: it must have from 1 to"
                f" {limits.MAX_NAME_LENGTH} characters, none of them NUL"
            )
    if ratings.lengths.max(initial=0) > limits.MAX_PROFILE_RATINGS:
        user = ratings.users[int(ratings.lengths.argmax())]
        raise InputError(f"{user!r} has more than {limits.MAX_PROFILE_RATINGS:,} ratings")
    if not (np.abs(ratings.values) <= limits.MAX_RATING).all():
        raise InputError(f"a rating is not a number, or is beyond ±{limits.MAX_RATING:g}")
    most_bytes_each = 4 * max(map(len, ratings.items), default=0) + 16
    may_not_fit = ratings.lengths * most_bytes_each > limits.MAX_ENVELOPE_BYTES / 2
    for row in np.flatnonzero(may_not_fit).tolist():
        if not can_carry(ratings.take([row])):
            raise InputError(
                f"the {ratings.lengths[row]:,} ratings of {ratings.users[row]!r} do not fit in"
                " a 1 MB envelope: use shorter item ids, or fewer ratings"
            )
