"""All that a host can be asked apart from gossip, and its answers. Both travel as JSON."""

from typing import Annotated

from msgspec import Meta, Struct

from gossipknn.core.limits import MAX_K, MAX_RATING
from gossipknn.recommend.answers import Name, Recommendation, Wishes

MAX_VISITORS_FILMS = 200
MAX_NAMES = 400  # In one question, so that it and its answer fit in a packet.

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


class Recommend(Question, Wishes, frozen=True):
    peer: Name


class Predict(Question, frozen=True):
    peer: Name
    film: Name  # An id or a title.
    by_title: bool = False  # As in `Wishes`.


class Neighbors(Question, frozen=True):
    peer: Name


class Neighbor(Struct, frozen=True):
    name: str
    host: str | None  # None in an answer from a file.
    similarity: float
    shared: int  # Items that both have rated.


# For someone with no peer. Any host can answer. A film is an id, or else a title.


class Visitor(Question, Wishes, frozen=True):
    liked: Annotated[tuple[Name, ...], Meta(max_length=MAX_VISITORS_FILMS)] = ()
    disliked: Annotated[tuple[Name, ...], Meta(max_length=MAX_VISITORS_FILMS)] = ()


class Similar(Question, Wishes, frozen=True):
    film: Name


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
    behind_s: float = 0  # How long its mail has lately been held up, if that is long.
    slow_hosts: Annotated[tuple[Name, ...], Meta(max_length=MAX_NAMES)] = ()  # As they told it.


# About many peers, for operators. An answer holds as much as fits in a packet.


class Versions(Question, frozen=True):
    """Answered with the version of the profile of each of these peers that the host has."""

    peers: Names


class Lists(Question, frozen=True):
    start: Annotated[int, Meta(ge=0, lt=2**31)] = 0


class Listing(Struct, frozen=True, array_like=True):
    peer: str
    neighbors: dict[str, float]  # The similarity of each, by address, best first.


class Page(Struct, frozen=True):
    listings: list[Listing]
    next: int | None  # Where the next page starts, if there is one.
    instance: str  # Changes when the host restarts, and then its pages no longer fit together.


class Everybody(Question, Wishes, frozen=True):
    start: Annotated[int, Meta(ge=0, lt=2**31)] = 0


class FilmPage(Struct, frozen=True):
    films: dict[str, list[Recommendation]]  # By the peer's name.
    next: int | None  # Where the next page starts, if there is one.


class Sample(Question, frozen=True):
    """Answered with a `Probe` for each of the first so many places, or null if it is too large."""

    # From 0 to 1, in a line of the host's peers from the fewest ratings to the most.
    places: Annotated[list[Annotated[float, Meta(ge=0, le=1)]], Meta(max_length=MAX_NAMES)]


class Probe(Struct, frozen=True):
    address: str
    ratings: dict[str, Annotated[float, Meta(ge=-MAX_RATING, le=MAX_RATING)]]
    neighbors: Annotated[list[str], Meta(max_length=MAX_K)]  # Their addresses.


class Compare(Question, frozen=True):
    """Answered with a `Comparison` for each probe."""

    probes: Annotated[list[Probe], Meta(max_length=MAX_NAMES)]
    k: Annotated[int, Meta(ge=1, le=MAX_K)]


class Comparison(Struct, frozen=True):
    """Similarities to the host's own peers, as their profiles are now. It names none of them."""

    best: list[float]  # Of the k most similar.
    held: list[float]  # Of those that the probe's peer has as neighbors.


# Between hosts.


class Busy(Question, frozen=True):
    """Whether the host still has work to do on what the asker sent."""


class Behind(Question, frozen=True):
    """The sender lives, but its mail is held up, so its answers will be late. It has no answer."""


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
