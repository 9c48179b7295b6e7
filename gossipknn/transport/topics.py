"""The MQTT topics of a network. `+` in place of a sender makes a filter."""

from collections.abc import Set
from typing import NamedTuple

from gossipknn.core.addresses import EVERYONE, SHARD_CHANNELS, topic_of

# A keeper of more shards than this reads all, with one filter. That leaves room for the rest
# within the ten subscriptions that some brokers allow.
MAX_SHARD_FILTERS = 2
# As a recipient, every host that keeps a shard. No host can have this name.
KEEPERS = "meet-*"

_KEEPERS_LEVEL = "meet"


class Route(NamedTuple):
    sender: str
    recipient: str
    conversation: str = ""


class Topics(NamedTuple):
    network: str

    def of(self, sender: str, recipient: str, conversation: str = "") -> str:
        if recipient == KEEPERS:
            return topic_of(self.network, EVERYONE, sender, _KEEPERS_LEVEL)
        if recipient in SHARD_CHANNELS:
            return topic_of(self.network, EVERYONE, sender, recipient)
        return topic_of(self.network, recipient, sender, conversation)

    def note(self, sender: str) -> str:
        """Like the roster, it is retained in parts, each one level further down."""
        return topic_of(self.network, EVERYONE, sender, "note")

    @property
    def roster(self) -> str:
        return topic_of(self.network, EVERYONE, EVERYONE, "roster")

    def filters_for(self, recipients: Set[str]) -> set[str]:
        if len(shards := recipients & set(SHARD_CHANNELS)) > MAX_SHARD_FILTERS:
            return {self.of("+", EVERYONE, "+"), *self.filters_for(recipients - shards)}
        return {self.of("+", to) for to in (recipients | {KEEPERS} if shards else recipients)}


def route_of(topic: str) -> Route:
    _, _, recipient, sender, *rest = topic.split("/")
    if recipient == EVERYONE and rest:
        return Route(sender, KEEPERS if rest[0] == _KEEPERS_LEVEL else rest[0])
    return Route(sender, recipient, *rest[:1])


def whole_of(topic: str) -> str | None:
    """The topic of the note or roster that this is a part of, if it is of one."""
    return topic.rpartition("/")[0] if topic.count("/") == 5 else None
