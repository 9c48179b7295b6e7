"""Scenarios: the faults that a run meets, and when."""

import tomllib
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from gossipknn.errors import InputError

MAX_ROUNDS = 1_000_000
MAX_EVENTS = 1_000


class Fault(StrEnum):
    # Each of these befalls a share of the live peers, in every round that the event lasts.
    CRASH = "crash"  # They vanish.
    LEAVE = "leave"  # They say goodbye.
    RESTART = "restart"  # They come back under the same name, knowing nothing.
    CHURN = "churn"  # They vanish, and strangers with the same ratings join.
    CHANGE = "change"  # They trade half of their ratings for half of someone else's.
    JOIN = "join"  # A share of the absent users joins.
    # A share of the hosts, for as long as the event lasts.
    PARTITION = "partition"  # They are cut off from the rest.
    FREEZE = "freeze"  # They stand still.
    OUTAGE = "outage"  # The broker is down, for all of them.
    # A share of the messages, for as long as the event lasts.
    LOSS = "loss"
    DELAY = "delay"  # By one or two rounds.
    DUPLICATION = "duplication"
    REORDERING = "reordering"


@dataclass(frozen=True, slots=True)
class Event:
    fault: Fault
    share: float = 1.0
    at: int = 1  # It strikes just before this round,
    rounds: int = 1  # and before this many in all.

    def __post_init__(self) -> None:
        if not 0 <= self.share <= 1:
            raise InputError(f"the share of {self.fault} is {self.share}: it must be from 0 to 1")
        _check_rounds(f"the round of {self.fault}", self.at)
        _check_rounds(f"the length of {self.fault}", self.rounds)

    def __str__(self) -> str:
        last = self.at + self.rounds - 1
        when = f"in round {self.at}" if self.rounds == 1 else f"in rounds {self.at} to {last}"
        return f"{self.label} {when}"

    @property
    def label(self) -> str:
        return self.fault if self.fault is Fault.OUTAGE else f"{100 * self.share:g}% {self.fault}"

    def strikes(self, round: int) -> bool:
        return self.at <= round < self.at + self.rounds


@dataclass(frozen=True, slots=True)
class Scenario:
    description: str = ""
    rounds: int | None = None  # None runs until the faults are over and the peers have settled.
    absent: float = 0.0  # The share of the users that is not there at the start.
    events: tuple[Event, ...] = ()

    def __post_init__(self) -> None:
        if not 0 <= self.absent < 1:
            raise InputError(f"absent is {self.absent}: it must be at least 0 and below 1")
        if self.rounds is not None:
            _check_rounds("rounds", self.rounds)
        if len(self.events) > MAX_EVENTS:
            raise InputError(f"there are over {MAX_EVENTS:,} events: use `rounds` to repeat one")

    @property
    def last_faulty_round(self) -> int:
        return max((event.at + event.rounds - 1 for event in self.events), default=0)

    def share(self, fault: Fault, round: int) -> float:
        striking = (event for event in self.events if event.strikes(round))
        return max((event.share for event in striking if event.fault is fault), default=0.0)


def read_scenario(path: Path) -> Scenario:
    from gossipknn.data.files import small_text_in

    text = small_text_in(path)
    try:
        table = tomllib.loads(text)
        if not table.keys() - {"description"}:
            raise InputError("nothing happens in it: add an [[event]]")
        _check(table, description=str, rounds=int, absent=float, event=list)
        events = tuple(_event_from(event) for event in table.pop("event", []))
        return Scenario(**table, events=events)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a scenario: {error}") from None


def _event_from(table: Any) -> Event:
    if not isinstance(table, dict) or "fault" not in table:
        raise InputError('each [[event]] needs a line such as fault = "crash"')
    if str(table["fault"]).lower() not in list(Fault):
        raise InputError(f"fault is {table['fault']!r}: it must be one of {', '.join(Fault)}")
    _check(table, fault=str, share=float, at=int, rounds=int)
    return Event(Fault(table.pop("fault").lower()), **table)


def _check_rounds(what: str, rounds: int) -> None:
    if not 1 <= rounds <= MAX_ROUNDS:
        raise InputError(f"{what} is {rounds}: it must be from 1 to {MAX_ROUNDS:,}")


def _check(table: dict[str, Any], **kinds: type) -> None:
    names = {str: "text", int: "a whole number", float: "a number", list: "an [[event]] table"}
    for key, value in table.items():
        if key not in kinds:
            raise InputError(f"there is no key {key!r}: choose from {', '.join(kinds)}")
        if type(value) is not kinds[key] and (type(value), kinds[key]) != (int, float):
            raise InputError(f"{key} is {value!r}: it must be {names[kinds[key]]}")
