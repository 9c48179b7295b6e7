"""Scenarios: the faults that a run meets, and when."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from gossipknn.errors import InputError

MAX_ROUNDS = 1_000_000
MAX_EVENTS = 1_000  # In a file.
USUAL_NOISE = 0.5
_NAMES_SHOWN = 3


class Fault(StrEnum):
    # Each of these befalls a share of the peers anew, in every round that the event lasts.
    CRASH = "crash"  # They vanish.
    LEAVE = "leave"  # They say goodbye.
    RESTART = "restart"  # They come back under the same name, knowing nothing.
    CHURN = "churn"  # They vanish, and strangers with the same ratings join.
    CHANGE = "change"  # They trade half of their ratings for half of someone else's.
    JOIN = "join"  # A share of the absent users joins.
    # The same peers, for as long as the event lasts.
    PARTITION = "partition"  # They are cut off from the rest.
    FREEZE = "freeze"  # They stand still, and count as alive.
    OFFLINE = "offline"  # They count as gone, and come back with all that they knew.
    LIE = "lie"  # They say that their fellow liars are everyone's perfect neighbors.
    FREE_RIDE = "free-ride"  # They ask, and never reply.
    NOISE = "noise"  # They show a profile in which decoys stand for some of their ratings.
    # The broker is down, for everyone.
    OUTAGE = "outage"
    # A share of the messages, for as long as the event lasts.
    LOSS = "loss"
    DELAY = "delay"  # By one or two rounds.
    DUPLICATION = "duplication"
    REORDERING = "reordering"


CONDUCT = (Fault.LIE, Fault.FREE_RIDE, Fault.NOISE)
LASTING = (Fault.PARTITION, Fault.FREEZE, Fault.OFFLINE, *CONDUCT)
MESSAGE_FAULTS = (Fault.LOSS, Fault.DELAY, Fault.DUPLICATION, Fault.REORDERING)


@dataclass(frozen=True, slots=True)
class Event:
    """A fault, whom it befalls, and when.

    Attributes:
        fault: A `Fault`, or its name.
        share: Of the peers or messages, from 0 to 1.
        at: It strikes just before this round,
        rounds: and before this many in all. Unless given, lying, free riding and noise go on for
            good, and any other fault strikes once.
        peers: If given, it befalls only these users, or the messages from and to them.
        amount: For noise, the share of a profile's ratings that are decoys: half unless given.
    """

    fault: Fault | str
    share: float = 1.0
    at: int = 1
    rounds: int | None = None
    peers: Sequence[str] = ()
    amount: float | None = None

    def __post_init__(self) -> None:
        if (name := str(self.fault).lower()) not in list(Fault):
            raise InputError(f"fault is {self.fault!r}: it must be one of {', '.join(Fault)}")
        fault, peers = Fault(name), [self.peers] if isinstance(self.peers, str) else self.peers
        object.__setattr__(self, "fault", fault)
        object.__setattr__(self, "peers", tuple(map(str, peers)))
        if self.rounds is None and fault not in CONDUCT:
            object.__setattr__(self, "rounds", 1)
        if self.amount is None and fault is Fault.NOISE:
            object.__setattr__(self, "amount", USUAL_NOISE)

        for what, share in ("share", self.share), ("amount", self.amount or 0):
            if not 0 <= share <= 1:
                raise InputError(f"the {what} of {fault} is {share}: it must be from 0 to 1")
        _check_rounds(f"the round of {fault}", self.at)
        _check_rounds(f"the length of {fault}", self.rounds)
        if self.amount is not None and fault is not Fault.NOISE:
            raise InputError(f"{fault} has no amount, which is for noise: give it a share")
        if fault is Fault.OUTAGE and self.peers:
            raise InputError("an outage befalls everyone: for named peers, use offline")
        if fault is Fault.PARTITION and self.share == 1 and not self.peers:
            raise InputError("a partition needs two sides: give it a share below 1, or peers")

    def __str__(self) -> str:
        if self.rounds is None:
            return f"{self.label} from round {self.at}"
        when = f"round {self.at}" if self.rounds == 1 else f"rounds {self.at} to {self.last}"
        return f"{self.label} in {when}"

    @property
    def label(self) -> str:
        is_whole = self.fault is Fault.OUTAGE or (self.peers and self.share == 1)
        text = str(self.fault) if is_whole else f"{100 * self.share:g}% {self.fault}"
        if self.amount is not None:
            text += f" ({100 * self.amount:g}% decoys)"
        if len(self.peers) > _NAMES_SHOWN:
            return f"{text} of {len(self.peers):,} named peers"
        return f"{text} of {', '.join(self.peers)}" if self.peers else text

    @property
    def last(self) -> int:
        """The last round that it strikes or, if it goes on for good, the first."""
        return self.at + (self.rounds or 1) - 1

    def strikes(self, round: int) -> bool:
        return self.at <= round and (self.rounds is None or round <= self.last)


class Stay(NamedTuple):
    """A time that a peer is online, from its first round to its last."""

    peer: str
    first: int
    last: int | None = None  # None for good.


@dataclass(frozen=True)
class Scenario:
    """All that befalls a run.

    Attributes:
        description: For reports.
        rounds: How many to run. None runs until the faults are over and the peers have settled.
        absent: The share of the users that is not there at the start.
        events: The faults.
        availability: Rows of (peer, first round, last round). A peer that has any is offline
            outside them, and keeps its state.
    """

    description: str = ""
    rounds: int | None = None
    absent: float = 0.0
    events: Sequence[Event] = ()
    availability: Sequence[Stay] = ()

    def __post_init__(self) -> None:
        if not 0 <= self.absent < 1:
            raise InputError(f"absent is {self.absent}: it must be at least 0 and below 1")
        _check_rounds("rounds", self.rounds)
        object.__setattr__(self, "events", tuple(self.events))
        for event in self.events:
            if not isinstance(event, Event):
                raise InputError(f'{event!r} is not an Event, such as Event("crash", 0.5, at=30)')
        stays = tuple(Stay(str(peer), *rounds) for peer, *rounds in self.availability)  # type: ignore[arg-type]
        for peer, first, last in stays:
            _check_rounds(f"the first round of {peer!r}", first)
            _check_rounds(f"the last round of {peer!r}", last, first - 1)
        object.__setattr__(self, "availability", stays)

    def __str__(self) -> str:
        absent = [f"{100 * self.absent:g}% absent at first"] if self.absent else []
        traced = len({stay.peer for stay in self.availability})
        trace = [f"the availability of {traced:,} peers"] if traced else []
        return "; ".join([*absent, *map(str, self.events), *trace])

    @cached_property
    def last_faulty_round(self) -> int:
        changes = (max(first, (last or 0) + 1) for _, first, last in self.availability)
        return max([*(event.last for event in self.events), *changes], default=0)

    def striking(self, fault: Fault, round: int) -> list[Event]:
        return [event for event in self.events if event.fault is fault and event.strikes(round)]

    def share(self, fault: Fault, round: int) -> float:
        return max((event.share for event in self.striking(fault, round)), default=0.0)


def read_scenario(path: Path | str) -> Scenario:
    """From a TOML file. The path of its availability trace starts from the file's folder."""
    from gossipknn.data.files import small_text_in
    from gossipknn.simulation.availability import read_availability

    text = small_text_in(path := Path(path).expanduser())
    try:
        table = tomllib.loads(text)
        if not table.keys() - {"description"}:
            raise InputError("nothing happens in it: add an [[event]]")
        trace_keys = {"availability": str, "seconds_per_round": float}
        _check(table, description=str, rounds=int, absent=float, event=list, **trace_keys)
        events = [_event_from(event) for event in table.pop("event", [])]
        if len(events) > MAX_EVENTS:
            raise InputError(f"there are over {MAX_EVENTS:,} events: use `rounds` to repeat one")
        if "availability" in table:
            trace = path.parent / Path(table["availability"]).expanduser()
            table["availability"] = read_availability(trace, table.pop("seconds_per_round", None))
        elif "seconds_per_round" in table:
            raise InputError('seconds_per_round is for a line such as availability = "trace.csv"')
        return Scenario(**table, events=events)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a scenario: {error}") from None


def _event_from(table: Any) -> Event:
    if not isinstance(table, dict) or "fault" not in table:
        raise InputError('each [[event]] needs a line such as fault = "crash"')
    peers = table.pop("peers", None)
    _check(table, fault=str, share=float, at=int, rounds=int, peers=list, amount=float)
    if peers is None:
        return Event(**table)
    # An empty list would otherwise stand for everyone.
    if not (isinstance(peers, list) and peers and all(type(peer) in (str, int) for peer in peers)):
        raise InputError(f'peers is {peers!r}: it must be a list of ids, such as ["ann", "007"]')
    return Event(**table, peers=peers)


def _check_rounds(what: str, rounds: int | None, least: int = 1) -> None:
    if rounds is not None and not (least <= rounds <= MAX_ROUNDS and rounds % 1 == 0):
        raise InputError(f"{what} is {rounds}: it must be whole, from {least} to {MAX_ROUNDS:,}")


def _check(table: dict[str, Any], **kinds: type) -> None:
    names = {str: "text", int: "a whole number", float: "a number", list: "an [[event]] table"}
    for key, value in table.items():
        if key not in kinds:
            raise InputError(f"there is no key {key!r}: choose from {', '.join(kinds)}")
        if type(value) is not kinds[key] and (type(value), kinds[key]) != (int, float):
            raise InputError(f"{key} is {value!r}: it must be {names[kinds[key]]}")
