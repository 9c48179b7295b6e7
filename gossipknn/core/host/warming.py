"""Having the kernels ready before anyone waits for them."""

from functools import cache

import numpy as np

from gossipknn.core.host.host import Host
from gossipknn.core.measures.measure import Measure
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.core.wire.messages import VISIT, bare_mail


def load_kernels(settings: Settings | None = None) -> None:
    """Compile them, or load them from the cache, by letting two tiny hosts gossip."""
    usual = Settings()
    chosen = settings or usual
    # A user's plain Python might not expect the tiny hosts' items, and has nothing to compile.
    metric = chosen.metric if isinstance(chosen.metric, str | Measure) else usual.metric
    protocol = chosen.protocol if isinstance(chosen.protocol, str) else usual.protocol
    _gossip(Settings(metric=metric, protocol=protocol))


def load_kernels_for_mail() -> None:
    """Those that need no round, which one process can compile while another does the rest."""
    sender, recipient = (Host(name, Settings()) for name in ("a", "b"))
    for stars in 1, 2:
        sender.put(Ratings.from_profiles({"peer": {"film": stars}}))
    me = sender.swarm.me
    visit = bare_mail(VISIT, me["id"], np.zeros(1, np.int32))
    visit.messages[["profile", "version"]] = me[["profile", "version"]]
    recipient.keep_all_shards()
    recipient.receive(sender.post.seal(visit))


@cache
def _gossip(settings: Settings) -> None:
    hosts = [Host(name, settings) for name in ("a", "b")]
    for stars in range(1, 7):
        for host in hosts:
            host.put(Ratings.from_profiles({"peer": {"film": stars}}))
            host.tick()
        while envelopes := [envelope for host in hosts for envelope in host.drain()]:
            for host in hosts:
                host.receive(sent for sent in envelopes if sent.recipient in host.channels)
