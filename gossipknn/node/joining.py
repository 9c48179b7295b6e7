"""Learning a network's settings, so that its broker's URL is all that a node must be told."""

from collections.abc import Mapping

from gossipknn.core.settings import Settings
from gossipknn.transport.access import Access
from gossipknn.transport.client import Client

ADOPTED = ("k", "metric", "protocol")
KEEPER_WAIT_S = 0.7  # All of it is spent only by a network's first node.


async def settings_to_join(access: Access, chosen: Mapping[str, object]) -> Settings:
    """What the user chose, or else the invitation, or else what the network uses."""
    Settings().changed(chosen)  # A slip is reported before an absent broker.
    return adopted(access, await settings_of_network(access), chosen)


async def settings_of_network(access: Access) -> Mapping[str, object]:
    """Empty if no host is there."""
    async with Client(access) as client:
        keeper = await client.any_host(KEEPER_WAIT_S)
    return keeper.settings if keeper else {}


def adopted(access: Access, theirs: Mapping[str, object], chosen: Mapping[str, object]) -> Settings:
    return Settings().changed(
        {name: theirs[name] for name in ADOPTED if name in theirs} | {**access.settings, **chosen}
    )
