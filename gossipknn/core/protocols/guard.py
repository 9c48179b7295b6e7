"""A user's protocol, run by Python behind a handle that shows only one peer's state and mail.

Kernels check nothing, so every argument is checked here, and all that goes out is a copy. That
stops mistakes, not malice: the protocol's file runs with all of its user's rights.
"""

import math
import operator
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from inspect import signature
from typing import Any, get_type_hints

from gossipknn.compute.arrays import NONE
from gossipknn.compute.plain_code import interpreted
from gossipknn.core.measures.scoring import Shelf
from gossipknn.core.protocols.peer import Peer
from gossipknn.core.protocols.protocol import Lead, Message, PeerId, Protocol
from gossipknn.core.protocols.state import LEADS_PER_STEP, MESSAGES_PER_STEP, Own
from gossipknn.errors import InputError

MOST_MESSAGES, MOST_LEADS = MESSAGES_PER_STEP // 2, LEADS_PER_STEP // 2  # The rest is the host's.


class Guard:
    """Stands in for the protocol in `steps.py`, and keeps its peers' memories."""

    def __init__(self, protocol: Protocol, item_names: Sequence[str]) -> None:
        self.memories: dict[int, Any] = {}  # By peer id.
        self.shelf: Shelf
        self.protocol, self.item_names = protocol, item_names

    def turn(self, peer: Peer) -> None:
        self._call(self.protocol.turn, peer)

    def answer(self, peer: Peer, ask: Message) -> None:
        self._call(self.protocol.answer, peer, _copy_of(ask), can_enclose=True)

    def learn(self, peer: Peer, reply: Message) -> None:
        self._call(self.protocol.learn, peer, _copy_of(reply))

    def meet(self, peer: Peer, introduction: Message) -> None:
        self._call(self.protocol.meet, peer, _copy_of(introduction)._replace(sender=None))  # type: ignore[arg-type]

    def _call(self, hook: Any, peer: Peer, *message: Message, can_enclose: bool = False) -> None:
        messages, leads = peer._own.desk.outbox.used.item()
        step = _Step(self, peer, GuardedPeer(), messages, leads, can_enclose)
        token = _in_hand.set(step)
        try:
            with self.protocol.blamed():
                hook(step.handle, *message)
        finally:
            _in_hand.reset(token)


class GuardedPeer:
    """It has the members of `Peer` and no data, so there is nothing behind it to reach for."""

    __slots__ = ()

    @property
    def memory(self) -> Any:
        step = _step_of(self)
        memories, me = step.guard.memories, int(step.own.me.id)
        if me not in memories:
            memories[me] = step.guard.protocol.memory()
        return memories[me]

    def ratings_of(self, other: PeerId | None = None) -> dict[str, float]:
        step = _step_of(self)
        profile, held = step.own.me.profile, step.own.held[: step.own.me.held_count]
        if other is not None:
            profile = held["profile"][held["peer"] == _peer_in(other)].max(initial=NONE)
        if profile == NONE:
            raise InputError("this peer does not hold that one's profile: ask for it first")
        return step.guard.shelf.profile(profile, step.guard.item_names)


@dataclass(slots=True)
class _Step:
    guard: Guard
    peer: Peer
    handle: GuardedPeer
    first_message: int
    first_lead: int
    can_enclose: bool

    @property
    def own(self) -> Own:
        own: Own = self.peer._own
        return own

    def prepare(self, member: str) -> None:
        messages, leads = self.own.desk.outbox.used.item()
        if messages - self.first_message > MOST_MESSAGES or leads - self.first_lead > MOST_LEADS:
            raise InputError(
                f"one call may send {MOST_MESSAGES:,} messages, and {MOST_LEADS:,} leads in all"
            )
        if member.startswith("enclose") and not self.can_enclose:
            raise InputError(f"there is no message for {member} to add to: call ask first")
        self.can_enclose = {"ask": True, "seek_co_raters": False}.get(member, self.can_enclose)


class _Id(int):
    """An id that the host has shown to a protocol. Arithmetic on one gives a plain int."""

    __slots__ = ()


_in_hand: ContextVar[_Step] = ContextVar("the step that a protocol is taking")


def _step_of(handle: GuardedPeer) -> _Step:
    step = _in_hand.get(None)
    if step is None or step.handle is not handle:
        raise InputError("that `peer` is from an earlier call: each call sees only its own")
    return step


def _peer_in(value: object) -> int:
    if not isinstance(value, _Id):
        raise InputError(f"{value!r} is no peer: pass a sender, a stranger or a lead's `peer`")
    return int(value)


def _whole_in(value: Any) -> int:
    if not abs(whole := operator.index(value)) < 2**31:
        raise InputError(f"{value} is too large")
    return whole


def _purpose_in(value: Any) -> int:
    if not 1 <= operator.index(value) <= 255:
        raise InputError(f"the purpose is {value}: it must be from 1 to 255")
    return int(value)


def _number_in(value: Any) -> float:
    if not math.fabs(value) < 1e38:
        raise InputError(f"{value} is not a similarity")
    return float(value)


def _leads_in(records: Any) -> list[Lead]:
    ids: Any = map(_Id, records["peer"].tolist())
    return list(map(Lead, ids, records["similarity"].tolist()))


def _copy_of(message: Message) -> Message:
    sender, purpose, similarity, is_unrelated, bar, leads = message
    known: Any = _Id(sender)
    return Message(
        known, int(purpose), similarity, bool(is_unrelated), float(bar), _leads_in(leads)
    )


# By the annotations of `Peer`.
_CHECKS: dict[Any, Callable[[Any], Any]] = {PeerId: _peer_in, int: _whole_in, float: _number_in}
_COPIES: dict[Any, Callable[[Any], Any]] = {
    int: int,
    bool: bool,
    float: float,
    PeerId | None: lambda found: None if found is None else _Id(found),
    Sequence[PeerId]: lambda ids: list(map(_Id, ids.tolist())),
    Sequence[Lead]: _leads_in,
}


def _guarded(member: Any) -> Any:
    kinds, run, form = get_type_hints(member), interpreted(member), signature(member)
    copy = _COPIES.get(kinds.pop("return"), lambda value: value)
    checks = [_purpose_in if name == "purpose" else _CHECKS[kind] for name, kind in kinds.items()]

    def call(handle: GuardedPeer, *given: Any, **named: Any) -> Any:
        step = _step_of(handle)
        if named or len(given) > len(checks):
            bound = form.bind(handle, *given, **named)
            bound.apply_defaults()
            given = bound.args[1:]
        arguments = [check(value) for check, value in zip(checks, given, strict=False)]
        step.prepare(member.__name__)
        return copy(run(step.peer, *arguments))

    call.__doc__ = member.__doc__
    return call


for _name, _member in vars(Peer).items():
    if not (_name.startswith("_") or hasattr(GuardedPeer, _name)):
        _is_property = isinstance(_member, property)
        _call = _guarded(_member.fget if _is_property else _member)
        setattr(GuardedPeer, _name, property(_call) if _is_property else _call)
