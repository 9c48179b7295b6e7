"""What a node tells those who watch over it: its metrics and its health."""

from collections.abc import Iterator

from aiohttp import web
from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.aiohttp import make_aiohttp_handler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from gossipknn.node.node import Node
from gossipknn.node.table.following import Follower
from gossipknn.transport.http import Address, only_by_loopback_name

_COUNTS = {  # Key in a host's status: (metric, meaning)
    "asks": ("asks", "Asks that this host's peers sent."),
    "pings": ("pings", "Pings that this host's peers sent."),
    "profiles": ("profiles_sent", "Profiles that this host's peers sent."),
    "similarities": ("similarities", "Similarities computed."),
    "dropped": ("neighbors_lost", "Neighbors given up for their silence."),
    "packets_sent": ("packets_sent", "Packets sent to the broker."),
    "packets_received": ("packets_received", "Packets received from the broker."),
    "unsent": ("packets_unsent", "Packets given up because the broker was away or slow."),
    "bytes_sent": ("sent_bytes", "Bytes sent to the broker."),
    "bytes_received": ("received_bytes", "Bytes received from the broker."),
    "connections": ("connections", "Connections made to a broker."),
}


def monitor_of(node: Node, follower: Follower, address: Address) -> web.Application:
    """/metrics and /health. Neither shows anything about a single peer."""

    async def health(_: web.Request) -> web.Response:
        connection, status = node.driver.connection, node.status()
        problem = connection.problem or (None if node.has_joined.is_set() else "still joining")
        figures = {"peers": status.peers, "settled": status.settled, "round": status.round}
        body = {"healthy": not problem, "problem": problem, "host": status.host, **figures}
        return web.json_response(body, status=503 if problem else 200)

    registry = CollectorRegistry()
    registry.register(_NodeMetrics(node, follower))
    ProcessCollector(registry=registry)
    app = web.Application(middlewares=[only_by_loopback_name] if address.is_loopback else [])
    app.add_routes(
        [web.get("/metrics", make_aiohttp_handler(registry)), web.get("/health", health)]
    )
    return app


class _NodeMetrics(Collector):
    def __init__(self, node: Node, follower: Follower) -> None:
        self._node, self._follower = node, follower

    def collect(self) -> Iterator[Metric]:
        status, is_up = self._node.status(), self._node.driver.connection.is_up.is_set()
        yield GaugeMetricFamily("gossipknn_connected", "1 while connected to a broker.", is_up)
        yield GaugeMetricFamily("gossipknn_peers", "Peers on this host.", status.peers)
        yield GaugeMetricFamily("gossipknn_settled_peers", "Those that settled.", status.settled)
        yield GaugeMetricFamily("gossipknn_resting", "1 while rounds pause.", self._node.is_resting)
        yield GaugeMetricFamily("gossipknn_behind_seconds", "Mail's delay.", status.behind_s)
        yield CounterMetricFamily("gossipknn_rounds", "Rounds of gossip.", status.round)
        for key, (name, meaning) in _COUNTS.items():
            yield CounterMetricFamily(f"gossipknn_{name}", meaning, status.counts.get(key, 0))
        dropped = CounterMetricFamily(
            "gossipknn_packets_dropped", "Packets received and not used.", labels=["reason"]
        )
        for reason, count in status.dropped.items():
            dropped.add_metric([reason], count)
        yield dropped
        applied, is_refused = self._follower.applied, self._follower.is_refused
        yield CounterMetricFamily("gossipknn_tables_applied", "New tables taken up.", applied)
        updated = self._follower.updated
        yield CounterMetricFamily("gossipknn_profiles_updated", "By appended rows.", updated)
        yield GaugeMetricFamily("gossipknn_table_refused", "1 while it is refused.", is_refused)
