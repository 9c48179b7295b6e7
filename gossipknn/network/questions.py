"""All that a host can be asked apart from gossip, and its answers. Both travel as JSON."""

from typing import Annotated

from msgspec import Meta, Struct

from gossipknn.core.limits import MAX_NAME_LENGTH

MAX_RECOMMENDATIONS = 1_000
MAX_NAMES = 400  # In one question, so that it and its answer fit in a packet.

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Names = Annotated[list[Name], Meta(max_length=MAX_NAMES)]


class Question(Struct, frozen=True):
    """On the wire, `ask` holds the name of the class in lower case."""

    @classmethod
    def kind(cls) -> str:
        return cls.__name__.lower()


# About a peer. Only `Locate` is answered for everyone.


class Locate(Question, frozen=True):
    """Answered with `true`, and only by a host that has the peer."""

    peer: Name


class Recommend(Question, frozen=True):
    peer: Name
    n: Annotated[int, Meta(ge=1, le=MAX_RECOMMENDATIONS)] = 10
    genre: Name | None = None
    min_year: int | None = None
    max_year: int | None = None


class Predict(Question, frozen=True):
    peer: Name
    film: Name  # An id or a title.


class Neighbors(Question, frozen=True):
    peer: Name


class Neighbor(Struct, frozen=True):
    name: str
    host: str | None  # None in an answer from a file.
    similarity: float
    shared: int  # Items that both have rated.


# About a host.


class Status(Question, frozen=True):
    pass


class HostStatus(Struct, frozen=True):
    host: str
    version: str
    settings: dict[str, int | str]
    peers: int
    settled: int
    round: int
    uptime_s: float
    counts: dict[str, int]  # Running totals: of its peers' work, and of its connection.
    dropped: dict[str, int]  # Packets, by reason.


# Between hosts.


class Busy(Question, frozen=True):
    """Whether the host still has work to do on what the asker sent."""


class Titles(Question, frozen=True):
    items: Names


class Forget(Question, frozen=True):
    """Erase these peers of the asker's host. It has no answer."""

    peers: Names


class Seniority(Struct, frozen=True, order=True):
    """Of two that have one name, the lesser stays."""

    is_starting: bool
    started: float
    instance: str


class Rival(Question, frozen=True):
    """A host asks this of its own name. Its own answer shows that the broker is passing mail."""

    seniority: Seniority
