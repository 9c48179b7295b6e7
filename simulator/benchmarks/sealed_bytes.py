"""What a simulated network would send if it were sealed: its envelopes, put through real keys."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from gossipknn.broker.folder import NetworkFolder
from gossipknn.broker.register import Register
from gossipknn.core.addresses import DEFAULT_NETWORK, is_host_name, packet_size, topic_of
from gossipknn.core.host.host import Host, Link
from gossipknn.core.wire.messages import Envelope
from gossipknn.simulation.run import Run
from gossipknn.transport.invitation import read_invitation
from gossipknn.transport.sealing import Sealer

_LINE = bytes(12)
_CHALLENGE = bytes(1 + 16)  # A proof is as long.


class SealedBytes:
    """Running totals for all of a run's hosts."""

    def __init__(self, run: Run) -> None:
        self.envelopes = 0
        self.proofs = 0  # With their challenges: once for each host that another hears from.
        self._sealer, self._proved = _any_sealer(), set[tuple[str, str]]()
        for host in run.hosts:
            vars(host).update(drain=partial(self._drain, host), receive=partial(self._hear, host))

    def _drain(self, host: Host, link: Link | None = None) -> list[Envelope]:
        envelopes = Host.drain(host, link)
        self.envelopes += sum(self._size(*envelope) for envelope in envelopes)
        return envelopes

    def _hear(self, host: Host, envelopes: Iterable[Envelope] = ()) -> None:
        envelopes = list(envelopes)
        for sender, _, _ in envelopes:
            if sender != host.name and (sender, host.name) not in self._proved:
                self._proved.add((sender, host.name))
                self.proofs += 2 * self._size(host.name, sender, _CHALLENGE, _LINE.hex())
        Host.receive(host, envelopes)

    def _size(self, sender: str, recipient: str, plain: bytes, conversation: str = "") -> int:
        topic = topic_of(DEFAULT_NETWORK, recipient, sender, conversation)
        member = "other" if is_host_name(recipient) else None
        return packet_size(topic, self._sealer.seal(topic, member, plain, _LINE, 0))


def _any_sealer() -> Sealer:
    register = Register(["mqtt://localhost"], hosted=True)
    register.invite(["one", "other"])
    with TemporaryDirectory() as path:
        (folder := NetworkFolder(Path(path))).write(register)
        keys = read_invitation(folder.invitation("one")).keys
    assert keys
    return Sealer("one", keys)
