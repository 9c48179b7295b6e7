"""Having the kernels ready before anyone waits for them."""

from functools import cache

from gossipknn.core.host.host import Host
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings


@cache
def load_kernels() -> None:
    """Compile them, or load them from the cache, by letting two tiny hosts gossip."""
    hosts = [Host(name, Settings()) for name in ("a", "b")]
    for stars in range(1, 7):
        for host in hosts:
            host.put(Ratings.from_profiles({"peer": {"film": stars}}))
            host.tick()
        while envelopes := [envelope for host in hosts for envelope in host.drain()]:
            for host in hosts:
                host.receive(sent for sent in envelopes if sent.recipient in host.channels)
