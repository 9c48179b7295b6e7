"""A broker in memory, with the faults of a real network and of peers that misbehave."""

from collections import defaultdict
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE
from gossipknn.core.host.host import Host
from gossipknn.core.wire.messages import LEAD, POLL_REPLY, REPLY, Envelope, Mail
from gossipknn.simulation.population import Mask, Population
from gossipknn.simulation.scenario import MESSAGE_FAULTS, Fault

MOST_ROUNDS_LATE = 2
# A live host's longest wait between two tries to connect, in the rounds of a settled network.
BACKOFF_ROUNDS = 5
# Once it is back, it takes nobody's silence for death until the others must be back too.
DISTRUST_ROUNDS = BACKOFF_ROUNDS


class Network:
    def __init__(self, population: Population, random: np.random.Generator) -> None:
        self.bytes_sent = 0  # Between different hosts.
        self._population, self._random = population, random
        self._delayed: dict[int, list[Envelope]] = defaultdict(list)
        self._was_down = False
        self._back_in: dict[str, int] = {}  # By host, its first round since the last outage.

    def run_round(self) -> None:
        """Tick every host, and deliver until all is quiet."""
        population, round = self._population, self._population.round
        is_down = bool(population.scenario.share(Fault.OUTAGE, round))
        hosts = self._connected(is_down)
        for host in hosts:
            back_in = self._back_in.get(host.name)
            host.tick(back_in is None or round > back_in + DISTRUST_ROUNDS)
        link = Link(population, self._random, self._delayed)
        senders, population.stopped = population.stopped + hosts, []
        envelopes = self._delayed.pop(round, [])
        if is_down:
            for host in senders:
                host.drain(lambda mail: mail.take(np.arange(0)))
            return
        envelopes = link.drain(senders) + envelopes
        while envelopes or any(host.has_local_mail for host in hosts):
            inboxes = self._sort(envelopes, hosts, link.cut_off_hosts)
            busy = [host for host in hosts if host.name in inboxes or host.has_local_mail]
            for host in busy:
                host.receive(inboxes[host.name])
            envelopes = link.drain(busy)

    def _connected(self, is_down: bool) -> list[Host]:
        """Those that begin this round. As live nodes do, they begin the one in which the broker
        fails, then wait, and come back one by one."""
        population, was_down, self._was_down = self._population, self._was_down, is_down
        if was_down and is_down:
            return []
        if was_down:
            waits = self._random.integers(BACKOFF_ROUNDS + 1, size=len(population.hosts)).tolist()
            for host, wait in zip(population.hosts, waits, strict=True):
                self._back_in[host.name] = population.round + wait
        return [h for h in population.running if self._back_in.get(h.name, 0) <= population.round]

    def _sort(
        self, envelopes: list[Envelope], hosts: list[Host], cut_off: set[str]
    ) -> dict[str, list[Envelope]]:
        listeners, inboxes = defaultdict(list), defaultdict[str, list[Envelope]](list)
        for host in hosts:
            for channel in host.channels:
                listeners[channel].append(host.name)
        for envelope in envelopes:
            names = listeners[envelope.recipient]
            if names != [envelope.sender] and len(self._population.hosts) > 1:
                self.bytes_sent += envelope.size()
            for name in names:
                if (name in cut_off) == (envelope.sender in cut_off):
                    inboxes[name].append(envelope)
        return inboxes


class Link:
    """What befalls single messages in one round, as if every peer were alone on its host."""

    def __init__(
        self,
        population: Population,
        random: np.random.Generator,
        delayed: dict[int, list[Envelope]],
    ) -> None:
        self._population, self._random, self._delayed = population, random, delayed
        cut_off = population.under(Fault.PARTITION)
        self.cut_off_hosts = population.hosts_with_only(cut_off) if cut_off.any() else set()
        # Each array has a last place for what is no live peer, such as a meeting point.
        self._cut_off, self._liars, self._free_riders = (
            np.append(population.under(fault) & population.alive, False)
            for fault in (Fault.PARTITION, Fault.LIE, Fault.FREE_RIDE)
        )
        self._chances = {fault: self._chances_of(fault) for fault in MESSAGE_FAULTS}
        masks = self._cut_off, self._liars, self._free_riders, *self._chances.values()
        self._is_faulty = any(mask.any() for mask in masks)

    def drain(self, hosts: list[Host]) -> list[Envelope]:
        links = (partial(self._carry, host) if self._is_faulty else None for host in hosts)
        return [sent for host, link in zip(hosts, links, strict=True) for sent in host.drain(link)]

    def _carry(self, host: Host, mail: Mail) -> Mail:
        senders, recipients = (self._rows(host, mail.messages[e]) for e in ("sender", "recipient"))
        is_reply = np.isin(mail.messages["kind"], (REPLY, POLL_REPLY))
        has_lies = self._liars[senders] & (is_reply | (mail.messages["lead_count"] > 0))
        if has_lies.any():
            mail = self._with_lies(host, mail, has_lies)
        is_sent = ~(self._free_riders[senders] & is_reply)
        if host.name not in self.cut_off_hosts:  # Or the broker sees to it.
            is_sent &= self._cut_off[senders] == self._cut_off[recipients]

        def hit(fault: Fault, at: NDArray[np.intp]) -> Mask:
            chances = self._chances[fault]
            chance = np.maximum(chances[senders[at]], chances[recipients[at]])
            return np.asarray(self._random.random(len(at)) < chance)

        positions = np.flatnonzero(is_sent)
        positions = np.append(positions, positions[hit(Fault.DUPLICATION, positions)])
        positions = positions[~hit(Fault.LOSS, positions)]
        moved = hit(Fault.REORDERING, positions)
        positions[moved] = self._random.permutation(positions[moved])
        delays = self._random.integers(1, MOST_ROUNDS_LATE + 1, len(positions))
        delays *= hit(Fault.DELAY, positions)
        for delay in np.unique(delays[delays > 0]).tolist():
            late = mail.take(positions[delays == delay])
            self._delayed[self._population.round + delay] += host.post.seal(late)
        return mail.take(positions[delays == 0])

    def _with_lies(self, host: Host, mail: Mail, chosen: Mask) -> Mail:
        """In place of their leads, these messages get liars, said to be as similar as can be."""
        count, each = int(chosen.sum()), host.settings.leads_per_reply
        drawn = self._random.choice(np.flatnonzero(self._liars), count * each)
        liars, places = np.unique(drawn, return_inverse=True)
        lies, messages = np.ones(len(drawn), LEAD), mail.messages.copy()
        lies["peer"] = host.directory.ids(self._population.addresses(liars))[places]
        messages["lead_count"][chosen] = each
        messages["leads_at"][chosen] = len(mail.leads) + each * np.arange(count)
        return Mail(messages, np.append(mail.leads, lies))

    def _chances_of(self, fault: Fault) -> NDArray[np.float64]:
        """For a message from or to each user."""
        population = self._population
        chances = np.zeros(len(population.names) + 1)
        for event in population.scenario.striking(fault, population.round):
            struck = np.append(population.named(event.peers), False) if event.peers else True
            chances = np.maximum(chances, event.share * struck)
        return chances

    def _rows(self, host: Host, ids: NDArray[Any]) -> NDArray[np.intp]:
        distinct, places = np.unique(ids, return_inverse=True)
        addresses = host.directory.names_of(distinct)
        rows = map(self._population.rows_by_address.get, addresses, repeat(NONE))
        return np.fromiter(rows, np.intp, len(addresses))[places]
