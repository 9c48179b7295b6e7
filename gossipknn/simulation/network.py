"""A broker in memory, with the faults of a real network."""

from collections import defaultdict
from functools import partial

import numpy as np

from gossipknn.core.host.host import Host
from gossipknn.core.wire.messages import Envelope, Mail
from gossipknn.simulation.scenario import Fault, Scenario

MOST_ROUNDS_LATE = 2
_MESSAGE_FAULTS = (Fault.LOSS, Fault.DELAY, Fault.DUPLICATION, Fault.REORDERING)


class Network:
    def __init__(self, hosts: list[Host], scenario: Scenario, random: np.random.Generator) -> None:
        self.hosts = hosts
        self.round = 0
        self.bytes_sent = 0  # Between different hosts.
        self._scenario, self._random = scenario, random
        self._delayed: dict[int, list[Envelope]] = defaultdict(list)

    def run_round(self) -> None:
        """Tick every host, and deliver until all is quiet."""
        self.round += 1
        if self._share(Fault.OUTAGE):  # A host with no connection waits for one.
            return
        frozen = self._struck(Fault.FREEZE)
        running = [host for host in self.hosts if host.name not in frozen]
        for host in running:
            host.tick()
        envelopes = self._drain(running) + self._delayed.pop(self.round, [])
        while envelopes or any(host.has_local_mail for host in running):
            inboxes = self._sort(envelopes, running)
            busy = [host for host in running if host.name in inboxes or host.has_local_mail]
            for host in busy:
                host.receive(inboxes[host.name])
            envelopes = self._drain(busy)

    def _drain(self, hosts: list[Host]) -> list[Envelope]:
        faulty = any(map(self._share, _MESSAGE_FAULTS))
        links = (partial(self._carry, host) if faulty else None for host in hosts)
        return [sent for host, link in zip(hosts, links, strict=True) for sent in host.drain(link)]

    def _sort(self, envelopes: list[Envelope], hosts: list[Host]) -> dict[str, list[Envelope]]:
        listeners, inboxes = defaultdict(list), defaultdict[str, list[Envelope]](list)
        for host in hosts:
            for channel in host.channels:
                listeners[channel].append(host.name)
        cut_off = self._struck(Fault.PARTITION)
        for envelope in envelopes:
            names = listeners[envelope.recipient]
            if names != [envelope.sender] and len(self.hosts) > 1:
                self.bytes_sent += envelope.size()
            for name in names:
                if (name in cut_off) == (envelope.sender in cut_off):
                    inboxes[name].append(envelope)
        return inboxes

    def _carry(self, host: Host, mail: Mail) -> Mail:
        """Faults befall single messages, as if every peer were alone on its host."""
        positions = np.arange(len(mail.messages))
        positions = np.append(positions, positions[self._hit(Fault.DUPLICATION, len(positions))])
        positions = positions[~self._hit(Fault.LOSS, len(positions))]
        moved = self._hit(Fault.REORDERING, len(positions))
        positions[moved] = self._random.permutation(positions[moved])
        delays = self._random.integers(1, MOST_ROUNDS_LATE + 1, len(positions))
        delays *= self._hit(Fault.DELAY, len(positions))
        for delay in np.unique(delays[delays > 0]).tolist():
            late = mail.take(positions[delays == delay])
            self._delayed[self.round + delay] += host.post.seal(late)
        return mail.take(positions[delays == 0])

    def _hit(self, fault: Fault, count: int) -> np.typing.NDArray[np.bool_]:
        return self._random.random(count) < self._share(fault)

    def _struck(self, fault: Fault) -> set[str]:
        return {host.name for host in self.hosts[: round(self._share(fault) * len(self.hosts))]}

    def _share(self, fault: Fault) -> float:
        return self._scenario.share(fault, self.round)
