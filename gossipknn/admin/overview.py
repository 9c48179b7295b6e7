"""How a running network is doing, in a few figures."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from gossipknn.admin.census import hosts_of
from gossipknn.errors import InputError, NetworkError
from gossipknn.transport.client import Client
from gossipknn.transport.questions import HostStatus

TRAFFIC = ("packets_sent", "packets_received", "bytes_sent", "bytes_received")


class Overview(Struct):
    peers: int
    settled: float  # A share of the peers.
    traffic: dict[str, int]  # Since each host started.
    dropped: dict[str, int]  # Packets, by reason.
    hosts: list[HostStatus]
    recall: float | None = None
    recall_margin: float | None = None  # At 95% confidence.
    sampled: int = 0
    silent_hosts: list[str] = field(default_factory=list)  # Their peers count as gone.
    why_no_recall: str | None = None


async def overview(client: Client, sample: int) -> Overview:
    """With recall estimated from so many peers, if every host takes part."""
    hosts = await hosts_of(client)
    if not sample or not any(host.peers for host in hosts):
        return replace(_totals_of(hosts), why_no_recall="no peers were sampled")
    from gossipknn.admin.probing import estimate_recall  # It needs numpy.

    try:
        estimate = await estimate_recall(client, hosts, sample)
    except (InputError, NetworkError) as error:
        return replace(_totals_of(hosts), why_no_recall=f"every host must take part, but {error}")
    return replace(
        _totals_of(estimate.hosts),
        recall=estimate.recall,
        recall_margin=estimate.margin,
        sampled=estimate.sampled,
        silent_hosts=estimate.silent_hosts,
    )


def _totals_of(hosts: list[HostStatus]) -> Overview:
    counts = _sum_of(host.counts for host in hosts)
    return Overview(
        peers=sum(host.peers for host in hosts),
        settled=settled_share(hosts),
        traffic={name: counts[name] for name in TRAFFIC},
        dropped=dict(_sum_of(host.dropped for host in hosts)),
        hosts=hosts,
    )


def settled_share(hosts: list[HostStatus]) -> float:
    return sum(host.settled for host in hosts) / max(sum(host.peers for host in hosts), 1)


def _sum_of(tallies: Iterable[Mapping[str, int]]) -> Counter[str]:
    return sum(map(Counter, tallies), Counter())
