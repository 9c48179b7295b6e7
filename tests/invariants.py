"""What must hold of a simulated network after every round, whatever befalls it."""

import statistics
from collections import Counter, defaultdict
from unittest import mock

import numpy as np

from gossipknn.compute.arrays import NONE
from gossipknn.core.host.swarm import Swarm
from gossipknn.simulation.network import MOST_ROUNDS_LATE

# Rounds that a peer may keep listing one that has left: enough to ping a whole list, twice over.
MOURNING_ROUNDS = 25
# Every list is checked every round; the profiles behind it, for one peer in this many.
CLOSE_LOOK_EVERY = 12


def plain_similarity(a, b, metric):
    """Of two `{item: rating}` profiles, straight from the definitions."""
    if metric == "jaccard":
        return len(a.keys() & b.keys()) / max(len(a.keys() | b.keys()), 1)
    if metric == "pearson":
        shared = a.keys() & b.keys()
        return shrunk_pearson([a[item] for item in shared], [b[item] for item in shared])
    if metric == "centered":
        a, b = (_centered(profile) for profile in (a, b))
    if metric in ("cosine", "centered"):
        norms = sum(x * x for x in a.values()) * sum(x * x for x in b.values())
        return sum(a[item] * b[item] for item in a.keys() & b.keys()) / norms**0.5 if norms else 0
    gaps = [abs(a.get(item, 0) - b.get(item, 0)) for item in a.keys() | b.keys()]
    return 1 / (1 + (sum(gaps) if metric == "manhattan" else sum(g * g for g in gaps) ** 0.5))


def shrunk_pearson(ours, theirs):
    """Of two lists of ratings of the same items."""
    if len(set(ours)) < 2 or len(set(theirs)) < 2:
        return 0
    return statistics.correlation(ours, theirs) * len(ours) / (len(ours) + 25)


def _centered(profile):
    mean = sum(profile.values()) / max(len(profile), 1)
    return {item: rating - mean for item, rating in profile.items()}


def _copies(host, holders, owners, profiles):
    """(holder, owner, version) for each, in terms that outlast the host's ids."""
    names_of, versions = host.directory.names_of, host.store.shelf.profiles["version"][profiles]
    return set(zip(names_of(holders), names_of(owners), versions.tolist(), strict=True))


class Watch:
    """Steps a run, and checks it after each round."""

    def __init__(self, run):
        self.run = run
        self._lives = defaultdict(list)  # By address, every profile that a peer has had.
        self._last_alive = {}  # By address, a round.
        self._ratings = None
        self._mourned = Counter()  # By (holder, departed), rounds in the list.
        self._held = {}  # By address, the round of the last close look and whom it held then.
        self._similarities = {}  # By two addresses, each with which of its profiles.
        self._holdings = self._all_holdings()
        self._note_the_living()

    def step(self, rounds=1):
        for _ in range(rounds):
            ticks = [host.round for host in self.run.hosts]
            now = self._step_with_no_peeking()
            living = self._note_the_living()
            for host, before in zip(self.run.hosts, ticks, strict=True):
                self._check_lists(host.neighbor_lists(), living, host.round - before)
                for name in host.peers()[now.round % CLOSE_LOOK_EVERY :: CLOSE_LOOK_EVERY]:
                    self._check_held(host.neighborhood(name), now.round)
                assert not host.refused, "a host refused an honest envelope"
        return now

    def _step_with_no_peeking(self):
        """A peer may hold only what it held a round ago, or has since been sent by its owner."""
        delivered, hear = set(), Swarm.hear

        def log_and_hear(swarm, mail, outbox):
            [host] = (host for host in self.run.hosts if host.swarm is swarm)
            sent = mail.messages[mail.messages["profile"] != NONE]
            delivered.update(_copies(host, sent["recipient"], sent["sender"], sent["profile"]))
            hear(swarm, mail, outbox)

        with mock.patch.object(Swarm, "hear", log_and_hear):
            now = self.run.step()
        before, self._holdings = self._holdings, self._all_holdings()
        for holder, owner, _ in self._holdings - before - delivered:
            raise AssertionError(f"{holder} holds a profile that {owner} never sent it")
        return now

    def _all_holdings(self):
        return {
            copy
            for host in self.run.hosts
            for holders, held in host.swarm.holdings()
            for copy in _copies(host, holders, held["peer"], held["profile"])
        }

    def _note_the_living(self):
        ratings, living = self.run.population.ratings, self.run.population.rows_by_address
        for address, row in living.items():
            if ratings is not self._ratings or address not in self._lives:
                self._lives[address].append(ratings.profile(row))
            self._last_alive[address] = len(self.run.rounds)
        self._ratings = ratings
        return living

    def _check_lists(self, lists, living, ticks):
        used = lists.neighbors >= 0
        similarities = np.where(used, lists.similarities, 0)
        assert (lists.neighbors != lists.peers[:, None]).all(), "a peer lists itself"
        assert (similarities[used] > 0).all(), "an unrelated peer is listed"
        assert (np.diff(similarities) <= 0).all(), "a list is out of order"
        in_order = np.sort(lists.neighbors)
        assert not ((np.diff(in_order) == 0) & (in_order[:, 1:] >= 0)).any(), "a list has a repeat"

        is_dead = np.array([address not in living for address in lists.addresses])
        for row, place in zip(*np.nonzero(used & is_dead[lists.neighbors]), strict=True):
            pair = lists.addresses[lists.peers[row]], lists.addresses[lists.neighbors[row, place]]
            assert pair[1] in self._lives, f"{pair[1]!r} never existed"
            self._mourned[*pair, self._last_alive[pair[1]]] += ticks
            assert self._mourned[*pair, self._last_alive[pair[1]]] <= MOURNING_ROUNDS, pair

    def _check_held(self, neighborhood, round):
        profiles, metric = neighborhood.profiles, self.run.settings.metric
        me, own = profiles.users[0], profiles.profile(0)
        assert own == self._lives[me][-1]
        assert len(set(profiles.users)) == len(profiles.users), f"{me} holds someone twice"
        assert (np.diff(neighborhood.similarities[1:]) <= 0).all(), f"{me}'s held are out of order"
        looked, held_then = self._held.get(me, (0, ()))
        for row, address in enumerate(profiles.users[1:], 1):
            profile = profiles.profile(row)
            assert profile in self._lives[address], f"{address} never had this profile"
            pair = me, len(self._lives[me]), address, self._lives[address].index(profile)
            if pair not in self._similarities:
                self._similarities[pair] = plain_similarity(own, profile, metric)
            error = neighborhood.similarities[row] - self._similarities[pair]
            assert abs(error) < 1e-5, f"{me} is wrong about {address}"
            long_dead = self._last_alive[address] + MOST_ROUNDS_LATE < looked
            assert address in held_then or not long_dead, f"{me} took up {address} after its death"
        self._held[me] = round, set(profiles.users)
