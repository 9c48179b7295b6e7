"""A host: any number of peers behind one connection, driven by `tick`, `receive` and `drain`."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, grown
from gossipknn.core import limits
from gossipknn.core.addresses import SHARD_CHANNELS, SHARDS, THIS_HOST, is_host_name
from gossipknn.core.host.homecoming import Homecoming, KeptLists
from gossipknn.core.host.knowledge import Knowledge
from gossipknn.core.host.routing import Routes, routes_of
from gossipknn.core.protocols.meeting import Claims, MeetingPoints
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.core.wire.messages import (
    CLAIM,
    GOODBYE,
    INTRODUCTION,
    POLL,
    REPLY,
    VISIT,
    Envelope,
    Mail,
    Tray,
    bare_mail,
    merged,
)
from gossipknn.core.wire.post import Post, can_carry
from gossipknn.errors import InputError

# A host or a network counts as settled once this share of its peers is. Not all: among many,
# someone has always just found a slightly better neighbor.
SETTLED_SHARE = 0.98

Link = Callable[[Mail], Mail]


class Host(Knowledge):
    """One thread drives a host. `Knowledge` says what others may ask of it meanwhile."""

    def __init__(self, name: str, settings: Settings, seed: int = 0) -> None:
        if not is_host_name(name):
            raise InputError(f"{name!r} cannot name a host: use up to 64 letters, digits, - and _")
        super().__init__(name, settings, seed)
        self.post = Post(name, settings.fingerprint, self.directory, self.store)
        self.refused: Counter[str] = Counter()  # Bad envelopes, by reason.
        self._outbox = Tray()
        self._local: list[Mail] = []  # Between this host's own peers, so it skips the wire.
        self._own_visits: list[Mail] = []  # To the shards that it keeps itself.
        self._polls_out: list[Mail] = []  # The sample's mail goes apart, and is counted apart.
        self._polls_in: list[Mail] = []
        self._owed = np.zeros(0, np.int64)  # Answers still to come this round, by host id.
        self._claims, self._points = Claims(name, seed), MeetingPoints(seed)
        self._tidy_sizes = self._table_sizes()
        self._homecoming: Homecoming | None = None
        self._restarting: Collection[str] = ()  # Other hosts.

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
        before = self.swarm.put(self.directory.ids(self._addresses(ratings.users)), ratings, shown)
        shelf, latest = self.store.shelf, self.directory.entries["profile"]
        took_back = {peer for peer, old in before.items() if shelf.has_more(old, latest[peer])}
        self._polls_out.append(self._sampler.withdrawals(took_back))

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
                me, held = self.swarm.held_by(row)
                known = np.union1d(held["peer"], self.swarm.tables.asked[row])
                self._outbox.add(bare_mail(GOODBYE, me["id"], known[known != NONE]))
            leavers = set(self.swarm.me["id"][rows].tolist())
            self._polls_out.append(self._sampler.withdrawals(leavers))
        with self._reading:
            self.swarm.remove(rows)
        for name in names:
            self._seen.pop(name, None)

    def forget(self, addresses: Sequence[str]) -> None:
        """Make every peer here, and the sample, let go of these peers, and erase their profiles."""
        gone = self.directory.find(addresses)
        self._sampler.forget(gone.tolist())
        if (self.directory.entries["profile"][gone[gone != NONE]] == NONE).all():
            return
        goodbyes = []
        for holders, held in self.swarm.holdings():
            chosen = np.isin(held["peer"], gone)
            goodbyes.append(bare_mail(GOODBYE, held["peer"][chosen], holders[chosen]))
        self.swarm.hear(merged(goodbyes), self._outbox)
        self.tidy()

    def tidy(self) -> None:
        """Free the names, items and profiles that nothing refers to."""
        peers = np.zeros(len(self.directory.names) + 1, np.bool_)
        profiles = np.zeros(self.store.profile_count + 1, np.bool_)
        self.swarm.mark_used(peers, profiles)
        self._sampler.mark_used(peers, profiles)
        self._points.mark_used(peers, self.round)
        for messages, leads in *self._local, self._outbox.mail, *self._polls_out, *self._polls_in:
            for ids in messages["sender"], messages["recipient"], messages["swap"], leads["peer"]:
                peers[ids] = True
            profiles[messages["profile"]] = True
        with self._reading:  # Once any earlier reader is done, none can reach what is not marked.
            pass
        self.store.keep_only(profiles)
        self.directory.keep_only(peers)
        self._owed[:] = 0  # Its hosts' ids may have been freed.
        self._tidy_sizes = self._table_sizes()

    # Restarts

    def step_out(self) -> None:
        """Its peers leave only the samples, as it will not remember whom to tell of a change."""
        peers = set(self.swarm.me["id"][self.rows()].tolist())
        self._polls_out.append(self._sampler.withdrawals(peers))

    def come_home(self, lists: KeptLists, is_awaited: bool) -> None:
        """Spend the next rounds on asking these neighbors, who hold its peers if `is_awaited`."""
        self._homecoming = Homecoming(self.name, lists, is_awaited, self.swarm, self.directory)

    def wait_for(self, hosts: Collection[str]) -> None:
        """These hosts say that they will be back. Call it between rounds, to keep their peers."""
        self._restarting = hosts
        if hosts:
            host_ids = self.directory.hosts.find(list(hosts))
            self.swarm.vouch_for(np.isin(self.directory.entries["host"], host_ids))

    # Gossip

    def tick(self, trust_silence: bool = True) -> None:
        """Begin a round. A host that may have missed mail must not take silence for death."""
        # Tidying goes through every peer's tables, so a larger host lets more pile up.
        slack = 1000 + 2 * len(self.swarm.me)
        if (self._table_sizes() > 1.5 * self._tidy_sizes + slack).any():
            self.tidy()
        self._owed[:] = 0
        self._announce(self._claims.claims(self.round + 1))
        if self._homecoming:
            if self._homecoming.rounds_left:
                self._outbox.add(self._homecoming.next_round())
                return
            self._homecoming.end(self.settings)
            self._homecoming = None
        is_settled = self.count_settled() >= max(SETTLED_SHARE * len(self.rows()), 1)
        self.swarm.tick(trust_silence, self._outbox)
        self._polls_out.append(self._sampler.tick(is_settled, trust_silence))

    def receive(self, envelopes: Iterable[Envelope] = ()) -> None:
        """Answer these envelopes, and whatever this host's peers have sent each other."""
        for_peers: list[Mail] = []
        for_shards: list[Mail] = []
        for mail in self.post.open(envelopes, self.refused):
            kinds = mail.messages["kind"]
            for pile, chosen in (
                (for_peers, kinds < VISIT),
                (for_shards, (kinds == VISIT) | (kinds == CLAIM)),
                (self._polls_in, kinds >= POLL),
            ):
                if chosen.any():
                    pile.append(mail.where(chosen))
        local, self._local = self._local, []
        own_visits, self._own_visits = self._own_visits, []
        if for_shards or own_visits:
            self._keep_shards(merged(for_shards), merged(own_visits))
        if for_peers:
            for_peers = [merged(for_peers)]
            self._note_answers(for_peers[0])
        if local or for_peers:
            self.swarm.hear(merged(local + for_peers), self._outbox)
        if self._polls_in:
            self._polls_out.append(self._sampler.hear(merged(self._polls_in)))
            self._polls_in = []

    def drain(self, link: Link | None = None) -> list[Envelope]:
        """What is to be sent. If that leaves `has_local_mail`, `receive` has more to do.

        A simulator passes a faulty `link`, which then carries the local mail too.
        """
        return self._drain_gossip(link) + self._drain_polls(link)

    def awaited(self) -> dict[str, int]:
        """How many answers each other host, or meeting shard, still owes for this round."""
        hosts = np.flatnonzero(self._owed > 0)
        names = self.directory.hosts.names_of(hosts)
        owed = zip(names, self._owed[hosts].tolist(), strict=True)
        return {name: answers for name, answers in owed if name not in self._restarting}

    @property
    def has_local_mail(self) -> bool:
        return bool(self._local or self._polls_in)

    # Meeting shards

    @property
    def channels(self) -> set[str]:
        """The recipients whose envelopes this host should be handed."""
        return {self.name, *(SHARD_CHANNELS[shard] for shard in self._claims.kept)}

    def keep_all_shards(self) -> None:
        """For a host that seems to be the first, and so need not wait for unanswered visits."""
        self._claims.claim(range(SHARDS), self.round + 1)
        self._announce(sorted(self._claims.kept))

    def abandon(self, shards: Collection[int]) -> None:
        """Stop keeping these meeting shards and lose their tables, as a crash would."""
        self._claims.kept -= set(shards)
        self._points.wipe(shards)

    def _drain_gossip(self, link: Link | None) -> list[Envelope]:
        if not self._outbox:
            return []
        mail = self._outbox.empty()
        is_local, is_visit, is_awaited = self._routes_of(mail)
        recipients = mail.messages["recipient"]
        self._owe(recipients[is_awaited], 1)
        self._claims.note_visits(recipients[is_visit])
        if link:
            mail = link(mail)
            is_local, is_visit, _ = self._routes_of(mail)
        if is_local.any():  # With the visits, which no peer will heed, to spare a copy.
            self._local.append(mail.where(is_local))
        if (is_own_visit := is_local & is_visit).any():
            self._own_visits.append(mail.where(is_own_visit))
        return [] if is_local.all() else self.post.seal(mail.where(~is_local))

    def _drain_polls(self, link: Link | None) -> list[Envelope]:
        parts, self._polls_out = [part for part in self._polls_out if len(part.messages)], []
        if not parts:
            return []
        mail = link(merged(parts)) if link else merged(parts)
        if (is_local := self._routes_of(mail).is_local).any():
            self._polls_in.append(mail.where(is_local))
        envelopes = [] if is_local.all() else self.post.seal(mail.where(~is_local))
        self._sampler.totals["sample_bytes"] += sum(envelope.size() for envelope in envelopes)
        return envelopes

    def _routes_of(self, mail: Mail) -> Routes:
        hosts = self.directory.entries["host"]
        is_here = np.zeros(len(self.directory.hosts.names), np.bool_)
        is_here[hosts[[THIS_HOST, *self._claims.undisputed(self.round)]]] = True
        return routes_of(mail, self.directory.entries, is_here)

    def _note_answers(self, mail: Mail) -> None:
        kinds, on_time = mail.messages["kind"], mail.messages["tag"] == self.round % 256
        self._owe(mail.messages["sender"][(kinds == REPLY) & on_time], -1)
        if (introductions := kinds == INTRODUCTION).any():
            shards = mail.messages["key"][introductions] % SHARDS
            self._owe(shards[on_time[introductions]], -1)
            self._claims.note_answers(shards)

    def _owe(self, peer_ids: NDArray[Any], answers: int) -> None:
        by_host = np.bincount(self.directory.entries["host"][peer_ids])
        self._owed = grown(self._owed, len(by_host))
        self._owed[: len(by_host)] += answers * by_host

    def _keep_shards(self, mail: Mail, own_visits: Mail) -> None:
        messages, contested = mail.messages, set()
        for claim in messages[messages["kind"] == CLAIM]:
            rival = self.directory.hosts.names[self.directory.entries["host"][claim["sender"]]]
            if self._claims.hear_claim(int(claim["recipient"]), rival):
                contested.add(int(claim["recipient"]))
        self._announce(sorted(contested & self._claims.kept))
        is_kept = np.isin(np.arange(SHARDS), list(self._claims.kept))
        # These skipped the wire, so the keeper to whom it has since resigned has not seen them.
        strays = own_visits.where(~is_kept[own_visits.messages["recipient"]])
        self._owe(strays.messages["recipient"], -1)  # `drain` will count them again.
        self._outbox.add(strays)
        mail = merged([mail, own_visits])
        visits = mail.where((mail.messages["kind"] == VISIT) & is_kept[mail.messages["recipient"]])
        if len(visits.messages):
            introductions = self._points.introduce(visits, self.round)
            # Those for its own peers will skip the wire, where answers are otherwise counted.
            self._note_answers(introductions.where(self._routes_of(introductions).is_local))
            self._outbox.add(introductions)

    def _announce(self, shards: list[int]) -> None:
        if shards:
            self._outbox.add(bare_mail(CLAIM, THIS_HOST, np.array(shards)))

    def _table_sizes(self) -> NDArray[np.int64]:
        tables: list[Sized] = [self.directory, self.store, self.store.item_names, self._points]
        return np.array([*map(len, tables), self.store.rating_count // 16])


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
