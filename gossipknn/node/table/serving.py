"""A node that carries a rating table, or a shard of one, until it is stopped."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import AsyncExitStack

from gossipknn.data.titles import item_naming
from gossipknn.node import pacing
from gossipknn.node.joining import settings_to_join
from gossipknn.node.node import Node
from gossipknn.node.table.following import Follower
from gossipknn.node.table.keeping import ListFile
from gossipknn.node.table.monitoring import monitor_of
from gossipknn.transport.access import Access
from gossipknn.transport.http import Address, listening
from gossipknn.transport.loop import on_interrupt, on_restart_signal

log = logging.getLogger(__name__)


async def serve_table(
    follower: Follower,
    name: str,
    access: Access,
    chosen: Mapping[str, object],
    monitor: Address | None = None,
) -> None:
    """Ctrl-C and SIGTERM make it say goodbye and return. SIGUSR1 makes it say "back soon"."""
    node = await _node_for(follower, name, access, chosen)
    async with AsyncExitStack() as stack:
        stack.enter_context(on_interrupt(node.stop))
        on_restart_signal(node.stop_to_restart)
        if monitor:
            app = monitor_of(node, follower, monitor)
            url = await stack.enter_async_context(listening(app, monitor))
            log.info("metrics are at %s/metrics, and health at %s/health", url, url)
        peers = node.status().peers
        log.info("%s is joining at %s with %s peers", name, access.endpoints[0], f"{peers:,}")
        stack.callback(asyncio.create_task(follower.follow(node)).cancel)
        await node.run()


async def _node_for(
    follower: Follower, name: str, access: Access, chosen: Mapping[str, object]
) -> Node:
    """A function of its own, so that the data set is freed once the host has its copy."""
    dataset = follower.read()
    if dataset.summary:
        log.info("read %s", dataset.summary)
    lists, chosen = ListFile(name, access), {"naming": item_naming(dataset.catalog), **chosen}
    # The keeper of the join point, who is asked otherwise, may have been this very host.
    settings = await settings_to_join(access, chosen, ask_all=lists.exists())
    node = Node(name, access, settings, dataset.catalog or None, pace=pacing.TABLE)
    await node.put(dataset.ratings)
    lists.attach(node)
    return node
