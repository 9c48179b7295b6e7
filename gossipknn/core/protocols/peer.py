"""The handle that a protocol is given: one peer's own state, and the means to write its mail."""

from collections.abc import Sequence
from typing import Any

from gossipknn.compute.arrays import NONE
from gossipknn.compute.dice import draw
from gossipknn.compute.plain_code import compile_handle
from gossipknn.core.protocols.holding import (
    bar_of,
    drop_lead,
    forget_asks,
    is_exploring,
    knows,
    neighbor_count,
    note_lead,
    position_of,
    take_stranger,
    times_asked,
)
from gossipknn.core.protocols.liveness import checks_of, longest_silent, set_effort
from gossipknn.core.protocols.protocol import Lead, PeerId
from gossipknn.core.protocols.sending import (
    enclose_bar,
    enclose_closest,
    enclose_lead,
    enclose_profile,
    seek_co_raters,
    start_ask,
)
from gossipknn.core.protocols.state import Numbers, Own

_ALL_HELD = 1_000_000


class Peer:
    """It is good only during the call that it was given to."""

    def __init__(self, own: Own) -> None:
        self._own: Any = own

    # Itself

    @property
    def settings(self) -> Numbers:
        """Those that are numbers, and `places`: k and the spares."""
        return self._own.world.settings

    @property
    def round(self) -> int:
        return self._own.world.round

    @property
    def memory(self) -> Any:
        """What the protocol's `memory` made for this peer."""
        return self._own.memory

    @property
    def rating_count(self) -> int:
        """In the profile that it shows."""
        return self._own.world.profiles[self._own.me.shown].length

    @property
    def quiet_rounds(self) -> int:
        """Since its neighbors last changed."""
        return self._own.me.quiet

    @property
    def is_settled(self) -> bool:
        """Whether it has been quiet for `settle_after` rounds, times its effort."""
        return self._own.me.quiet >= self._own.world.settings.settle_after * self._own.me.effort

    @property
    def effort(self) -> int:
        return self._own.me.effort

    def set_effort(self, effort: int) -> None:
        """Check on so many times as many neighbors, and take so many times as long to settle."""
        set_effort(self._own, effort)

    def random(self, sides: int) -> int:
        """From 0 to `sides` - 1, with dice of its own, so that a run repeats from its seed."""
        return draw(self._own.me, sides)

    # The profiles that it holds

    @property
    def neighbors(self) -> Sequence[Lead]:
        """The most similar, best first: up to k, and some spares."""
        return self._own.held[: neighbor_count(self._own)]

    @property
    def held(self) -> Sequence[Lead]:
        """The neighbors, and then the visitors."""
        return self._own.held[: self._own.me.held_count]

    @property
    def bar(self) -> float:
        """The similarity that a newcomer must beat to become a neighbor."""
        return bar_of(self._own)

    @property
    def has_lost_a_neighbor(self) -> bool:
        """Whether one has left or changed its profile since the last turn."""
        return self._own.me.has_lost

    @property
    def checks(self) -> int:
        """Neighbors to hear from in a round. The host pings as many as the turn leaves unasked."""
        return checks_of(self._own)

    def holds(self, other: PeerId) -> bool:
        return position_of(self._own, other) != NONE

    def longest_silent(self) -> PeerId | None:
        """Of the neighbors that owe it no answer."""
        at = longest_silent(self._own, 0, neighbor_count(self._own), self._own.world.round)
        return None if at == NONE else self._own.held[at].peer

    def ratings_of(self, other: PeerId | None = None) -> dict[str, float]:
        """A copy of its own profile, or of one that it holds."""
        raise NotImplementedError  # No kernel can make a dict, so `guard.py` supplies it.

    # Those whom it has only heard of

    @property
    def leads(self) -> Sequence[Lead]:
        """The best that it has noted, best first."""
        return self._own.leads[: self._own.me.lead_count]

    def note_lead(self, other: PeerId, similarity: float) -> None:
        note_lead(self._own, other, similarity)

    def drop_lead(self, other: PeerId) -> None:
        """It goes when the turn ends."""
        drop_lead(self._own, other)

    def knows(self, other: PeerId) -> bool:
        """Whether it is this peer itself, a neighbor, or noted as a lead."""
        return knows(self._own, other)

    def times_asked(self, other: PeerId) -> int:
        """Lately, and while it was not held."""
        return times_asked(self._own, other)

    def forget_asks(self, count: int) -> None:
        """The oldest."""
        forget_asks(self._own, count)

    @property
    def strangers(self) -> Sequence[PeerId]:
        """Random peers. Each ask of a turn trades one for another."""
        return self._own.strangers[: self._own.me.stranger_count * is_exploring(self._own)]

    def take_stranger(self) -> PeerId | None:
        stranger: Any = take_stranger(self._own)
        return None if stranger == NONE else stranger

    # Its mail. Each `enclose` adds to the latest ask or, before any, to the reply in `answer`.

    def ask(self, other: PeerId, purpose: int = 1) -> None:
        """Begin an ask. Its `purpose`, from 1 to 255, means what the protocol likes."""
        start_ask(self._own, other, purpose)

    def enclose_profile(self) -> None:
        """Its own, unless the recipient is known to hold it."""
        enclose_profile(self._own)

    def enclose_bar(self) -> None:
        """In an ask, with a sketch of its neighbors and leads, which `enclose_closest` skips."""
        enclose_bar(self._own)

    def enclose_lead(self, other: PeerId, similarity: float) -> None:
        enclose_lead(self._own, other, similarity)

    def enclose_closest(self, most: int, above: float = 0.0, among: int = _ALL_HELD) -> None:
        """As leads, the held peers that are most like the recipient, if it has that profile.

        `among` keeps the search to so many of the held, from the best on.
        """
        enclose_closest(self._own, most, above, among)

    def seek_co_raters(self, purpose: int = 1) -> None:
        """Bring the next of its items to a meeting point. `meet` gets others who brought it."""
        seek_co_raters(self._own, purpose)


compile_handle(Peer)
