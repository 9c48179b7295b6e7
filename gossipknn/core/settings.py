"""Everything about the protocol that a user can set, each default with its reason."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Any

from gossipknn.core.definitions import (
    Definition,
    built_ins,
    defined_in,
    is_in_a_file,
    is_label,
    not_at_hand,
)
from gossipknn.core.limits import MAX_K, MAX_SAMPLE_RATINGS
from gossipknn.core.measures.built_in import MEASURES, Metric, measure_of
from gossipknn.core.measures.measure import Measure
from gossipknn.core.protocols.ask import ask
from gossipknn.core.protocols.greedy import greedy
from gossipknn.core.protocols.protocol import Protocol
from gossipknn.errors import InputError

METRICS = tuple(MEASURES)
PROTOCOLS = built_ins(ask=ask, greedy=greedy)


class Explore(StrEnum):
    ALWAYS = "always"
    AT_START = "start"


# What all hosts of a network must agree on, and what the user of one that differs can do.
SHARED_SETTINGS = {
    "metric": "leave out --metric, or pass the same FILE.py:NAME as the others",
    "protocol": "leave the protocol unset, or set it as the others did",
    "naming": "use the same film catalog as the others (--catalog)",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """`metric` and `protocol` each take a built-in one's name, your own, or "FILE.py:NAME"."""

    # Recommenders use 25 to 100: more neighbors cover more films, fewer agree better.
    k: int = 50
    metric: Metric = "cosine"
    protocol: str | Protocol = "ask"
    # When a peer asks random peers. "start" stops once its list is full, and shows what they are
    # for: friends of friends alone can trap a peer in a poor list, and never heal a split.
    explore: Explore = Explore.ALWAYS
    # Profiles held beyond the neighbors. They make better leads and better recommendations, and
    # each costs up to one similarity for every ask that a peer answers.
    visitors: int = 60
    # Leads followed each round, or k / 4 if that is more. More of them converge in fewer rounds,
    # but spend profiles on leads that the next round's would have beaten.
    lead_asks: int = 8
    # Or k / 8 if that is more. A peer follows only the best few leads of all its replies.
    leads_per_reply: int = 4
    # A peer with no lead above its bar asks those just below, until this many in a row have led to
    # nothing. On easy data that is spent in vain. On sparse or noisy data it is how the last tenth
    # is found, so a peer that sees signs of those asks 4 or 9 times as many.
    near_miss_asks: int = 12
    # Items that a searching peer brings to meeting points each round, if it has found that those
    # help. 0 never tells a keeper what was rated, and stalls on sparse data.
    co_rater_asks: int = 4
    # A peer that many find similar gets a hundred times the mean number of asks. Past this many in
    # a round it replies without leads, which are nearly all the work.
    busy_after: int = 256
    # Rounds with no new neighbor before a peer slows down. Fewer leave the last neighbors to luck.
    settle_after: int = 6
    # Unanswered pings before a peer is given up. Even with 20% of messages lost, four in a row
    # fail less than 2% of the time; each one more delays the repair after a crash by a round.
    drop_after: int = 4
    # The size of the sample that a host recommends from, unless 30,000 profiles come first. Each
    # costs a byte or two of traffic, once. Fewer make worse films on dense data; 0 draws none.
    sample_ratings: int = 150_000
    # Stands for the catalog that item ids refer to, as film 1 of one is not film 1 of another.
    # Commands take it from the titles that they are given.
    naming: str = "none"

    def __post_init__(self) -> None:
        for name in NAMES:
            object.__setattr__(self, name, _checked(name, loaded(name, getattr(self, name))))

    def __reduce__(self) -> tuple[object, ...]:
        """A launch's processes read a user's file for themselves."""
        values = {name: getattr(self, name) for name in NAMES}
        return _from_values, ({name: getattr(v, "origin", 0) or v for name, v in values.items()},)

    def changed(self, changes: Mapping[str, object]) -> "Settings":
        """These settings with some replaced, by name, from text or from values.

        The changes may be another host's or an invitation's, so no text here can name a file.
        """
        for name in changes.keys() - NAMES:
            raise InputError(f"there is no setting {name!r}: choose from {', '.join(NAMES)}")
        return replace(self, **{name: _checked(name, value) for name, value in changes.items()})

    def record(self) -> dict[str, int | str]:
        """As plain data, for a file or another host."""
        values = {name: getattr(self, name) for name in NAMES}
        return {name: v if isinstance(v, int) else str(v) for name, v in values.items()}

    @property
    def places(self) -> int:
        """Neighbors kept: k, and spares that stand in when one leaves."""
        # A short list is a poor guide to its owner's surroundings, so a small k gets more.
        return self.k + max(self.k // 3, 8)

    @property
    def fingerprint(self) -> int:
        """Stands for the settings that all hosts of a network must share."""
        return zlib.crc32(" ".join(str(getattr(self, name)) for name in SHARED_SETTINGS).encode())


NAMES = tuple(field.name for field in fields(Settings))


def protocol_of(protocol: str | Protocol) -> Protocol:
    if isinstance(protocol, str):
        return PROTOCOLS.get(protocol) or not_at_hand("protocol", protocol)
    return protocol


def loaded(setting: str, value: object) -> object:
    """For a value that the user gave: what "FILE.py:NAME" stands for, or else the value itself."""
    if setting not in ("metric", "protocol") or not is_in_a_file(value):
        return value
    found, name, origin = defined_in(str(value))
    if isinstance(definition := _checked(setting, found), Definition):
        definition.set(name=definition.name or name, origin=origin)
    return definition


def _from_values(values: dict[str, Any]) -> Settings:
    return Settings(**values)


def _checked(name: str, value: Any) -> Any:
    if name in ("metric", "protocol"):
        return _checked_definition(name, value)
    text = str(value).lower()
    if name == "naming":
        return text
    if name == "explore":
        if text not in list(Explore):
            raise InputError(f"explore is {value!r}: it must be one of {', '.join(Explore)}")
        return Explore(text)
    try:
        number = int(text)
    except ValueError:
        raise InputError(f"{name} is {value!r}: it must be a whole number") from None
    least = 0 if name in ("visitors", "near_miss_asks", "co_rater_asks", "sample_ratings") else 1
    most = MAX_SAMPLE_RATINGS if name == "sample_ratings" else MAX_K
    if not least <= number <= most:
        raise InputError(f"{name} is {value}: it must be from {least} to {most}")
    return number


def _checked_definition(name: str, value: Any) -> Any:
    """A built-in one is kept as its name. A label stands for one that only other hosts have."""
    is_metric = name == "metric"
    known = METRICS if is_metric else PROTOCOLS
    if isinstance(value, str) and (is_label(value) or value.lower() in known):
        return value if is_label(value) else value.lower()
    if isinstance(value, Measure if is_metric else Protocol):
        return value.name if value.is_built_in else value
    if is_metric and callable(value):
        return measure_of(value)
    own = "a Measure or a function of two profiles" if is_metric else "a Protocol"
    raise InputError(
        f"{name} is {value!r}: it must be one of {', '.join(known)}, or FILE.py:NAME for {own}"
    )
