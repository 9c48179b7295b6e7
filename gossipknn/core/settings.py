"""Everything about the protocol that a user can set, each default with its reason."""

import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any, TypeAlias

from gossipknn.core.limits import MAX_K
from gossipknn.errors import InputError

Metric: TypeAlias = str
Protocol: TypeAlias = str
METRICS = ("cosine", "centered", "jaccard", "euclidean", "manhattan")
PROTOCOLS = ("ask", "greedy")


class Explore(StrEnum):
    ALWAYS = "always"
    AT_START = "start"


# What all hosts of a network must agree on, and what the user of one that differs can do.
SHARED_SETTINGS = {
    "metric": "leave out --metric",
    "protocol": "leave the protocol unset",
    "naming": "use the same film catalog as the others (--catalog)",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    # Recommenders use 25 to 100: more neighbors cover more films, fewer agree better.
    k: int = 50
    metric: Metric = "cosine"
    protocol: Protocol = "ask"
    # When a peer asks random peers. "start" stops once its list is full, and shows what they are
    # for: friends of friends alone can trap a peer in a poor list, and never heal a split.
    explore: Explore = Explore.ALWAYS
    # Profiles held beyond the neighbors. They make better leads and better recommendations, and
    # each costs one more similarity for every ask that a peer answers.
    visitors: int = 60
    # Leads followed each round, or k / 4 if that is more. More of them converge in fewer rounds,
    # but spend profiles on leads that the next round's would have beaten.
    lead_asks: int = 8
    # Or k / 2 if that is more. A peer follows only the best few leads of all its replies.
    leads_per_reply: int = 16
    # A peer with no lead above its bar asks those just below, until this many in a row have led to
    # nothing. On noisy data that is how the last tenth is found; on easy data it is spent in vain.
    near_miss_asks: int = 40
    # Items that a searching peer brings to meeting points each round, if strangers mostly share
    # nothing with it. 0 never tells a keeper what was rated, and stalls on sparse data.
    co_rater_asks: int = 4
    # A peer that many find similar gets a hundred times the mean number of asks. Past this many in
    # a round it replies without leads, which are nearly all the work.
    busy_after: int = 64
    # Rounds with no new neighbor before a peer slows down. Fewer leave the last neighbors to luck.
    settle_after: int = 6
    # Unanswered pings before a peer is given up. Even with 20% of messages lost, four in a row
    # fail less than 2% of the time; each one more delays the repair after a crash by a round.
    drop_after: int = 4
    # Stands for the catalog that item ids refer to, as film 1 of one is not film 1 of another.
    # Commands take it from the titles that they are given.
    naming: str = "none"

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            object.__setattr__(self, name, _checked(name, value))

    def changed(self, changes: Mapping[str, object]) -> "Settings":
        """These settings with some replaced, by name, from text or from values."""
        values: dict[str, Any] = asdict(self)
        for name in changes.keys() - values.keys():
            raise InputError(f"there is no setting {name!r}: choose from {', '.join(values)}")
        return Settings(**{**values, **changes})

    def record(self) -> dict[str, int | str]:
        """As plain data, for a file or another host."""
        return asdict(self)

    @property
    def fingerprint(self) -> int:
        """Stands for the settings that all hosts of a network must share."""
        return (
            zlib.crc32(" ".join(getattr(self, name) for name in SHARED_SETTINGS).encode()) & 0xFFFF
        )


def _checked(name: str, value: object) -> object:
    text = str(value).lower()
    choices: Any = {"metric": METRICS, "protocol": PROTOCOLS, "explore": list(Explore)}.get(name)
    if name == "naming":
        return text
    if choices:
        if text not in choices:
            raise InputError(f"{name} is {value!r}: it must be one of {', '.join(choices)}")
        return choices[choices.index(text)]
    try:
        number = int(text)
    except ValueError:
        raise InputError(f"{name} is {value!r}: it must be a whole number") from None
    least = 0 if name in ("visitors", "near_miss_asks", "co_rater_asks") else 1
    if not least <= number <= MAX_K:
        raise InputError(f"{name} is {value}: it must be from {least} to {MAX_K}")
    return number
