"""How hosts, peers and the shared channels are named."""

import hashlib
import re

DEFAULT_NETWORK = "main"
EVERYONE = "all"
SHARDS = 16
SHARD_CHANNELS = tuple(f"meet-{shard}" for shard in range(SHARDS))
# A host's first ids stand for the meeting shards, and the next for the host itself, so that their
# messages are routed like any peer's.
THIS_HOST = SHARDS
JOIN_KEY = 0  # The meeting point for peers that want anyone at all.
JOIN_CHANNEL = SHARD_CHANNELS[JOIN_KEY % SHARDS]

# The characters that every broker allows in a topic level.
_TOPIC_LEVEL = re.compile(r"[A-Za-z0-9_-]{1,64}")
_CHANNEL = "|".join((EVERYONE, *SHARD_CHANNELS))
_ADDRESSES = re.compile(rf"(?:(?!(?:{_CHANNEL})/){_TOPIC_LEVEL.pattern}/[^\0]*+\0)*+")


def is_topic_level(text: str) -> bool:
    return _TOPIC_LEVEL.fullmatch(text) is not None


def is_host_name(text: str) -> bool:
    return is_topic_level(text) and text != EVERYONE and text not in SHARD_CHANNELS


def are_addresses(text: str) -> bool:
    """Whether it lists addresses on hosts, each followed by NUL."""
    return _ADDRESSES.fullmatch(text) is not None


def address_of(host: str, name: str) -> str:
    return f"{host}/{name}"


def host_in(address: str) -> str:
    return address.partition("/")[0]


def name_in(address: str) -> str:
    return address.partition("/")[2]


def host_name_for(name: str) -> str:
    """A name as it is if a host can have it, or else its plain letters and a digest of it."""
    if is_host_name(name):
        return name
    letters = "".join(filter(is_topic_level, name))[:40]
    return f"{letters}_{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:12]}"


def topic_of(network: str, recipient: str, sender: str, conversation: str = "") -> str:
    """Both ends are named, so that a broker's access list can bind a sender to its login."""
    topic = f"gossipknn/{network}/{recipient}/{sender}"
    return f"{topic}/{conversation}" if conversation else topic


def packet_size(topic: str, payload: bytes) -> int:
    """The bytes of an MQTT packet: a header, the topic and the payload."""
    body = 2 + len(topic) + len(payload)
    return 1 + (body.bit_length() + 6) // 7 + body
