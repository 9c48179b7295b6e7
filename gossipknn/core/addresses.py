"""How hosts, peers and the shared channels are named."""

import re

DEFAULT_NETWORK = "main"
EVERYONE = "all"
SHARDS = 16
SHARD_CHANNELS = tuple(f"meet-{shard}" for shard in range(SHARDS))
JOIN_KEY = 0  # The meeting point for peers that want anyone at all.
JOIN_CHANNEL = SHARD_CHANNELS[JOIN_KEY % SHARDS]

# The characters that every broker allows in a topic level.
_TOPIC_LEVEL = re.compile(r"[A-Za-z0-9_-]{1,64}")


def is_topic_level(text: str) -> bool:
    return _TOPIC_LEVEL.fullmatch(text) is not None


def is_host_name(text: str) -> bool:
    return is_topic_level(text) and text != EVERYONE and text not in SHARD_CHANNELS


def address_of(host: str, name: str) -> str:
    return f"{host}/{name}"


def host_in(address: str) -> str:
    return address.partition("/")[0]


def name_in(address: str) -> str:
    return address.partition("/")[2]


def topic_of(network: str, recipient: str, sender: str) -> str:
    """Both ends are named, so that a broker's access list can bind a sender to its login."""
    return f"gossipknn/{network}/{recipient}/{sender}"
