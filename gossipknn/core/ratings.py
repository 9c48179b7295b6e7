"""The rating table, in the one form that the rest of the package works on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


def offsets_of(lengths: ArrayLike) -> NDArray[np.int64]:
    """Where each of several runs starts when they are laid end to end, and where the last ends."""
    lengths = np.asarray(lengths)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def positions_of(starts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.int64]:
    """Every position in the runs that begin at `starts`, run after run."""
    offsets = offsets_of(lengths)
    positions: NDArray[np.int64] = np.repeat(starts - offsets[:-1], lengths)
    positions += np.arange(offsets[-1])
    return positions


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class Ratings:
    """One profile per user, as compressed sparse rows. A stored 0 is a rating.

    Readers sort `users` and `items` as text, so that the order of a file's rows changes nothing.
    """

    users: Sequence[str]
    items: Sequence[str]
    offsets: NDArray[np.int64]  # (users + 1,)
    columns: NDArray[np.int32]  # (ratings,) positions in `items`, none twice in a profile
    values: NDArray[np.float32]  # (ratings,)
    has_stars: bool = True  # False if the values are counts, or all 1 for want of a rating column.
    timestamps: NDArray[np.int64] | None = None  # (ratings,) only their order has a meaning
    # By user, the items that they know and have not rated. No peer is ever sent these.
    seen: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def from_profiles(cls, profiles: Mapping[str, Mapping[str, float]]) -> Self:
        """Build a small table from `{user: {item: rating}}`."""
        users = sorted(profiles)
        items = sorted({item for profile in profiles.values() for item in profile})
        column_of = {item: column for column, item in enumerate(items)}
        pairs = [pair for user in users for pair in sorted(profiles[user].items())]
        return cls(
            users,
            items,
            offsets_of([len(profiles[user]) for user in users]),
            np.array([column_of[item] for item, _ in pairs], np.int32),
            np.array([value for _, value in pairs], np.float32),
        )

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    def profile(self, row: int) -> dict[str, float]:
        span = slice(self.offsets[row], self.offsets[row + 1])
        items = [self.items[column] for column in self.columns[span].tolist()]
        return dict(zip(items, self.values[span].tolist(), strict=True))

    def take(self, rows: ArrayLike) -> Self:
        """The profiles of some users, in the order given, over the same items."""
        rows = np.asarray(rows, np.int64)
        lengths = self.offsets[rows + 1] - self.offsets[rows]
        positions = positions_of(self.offsets[rows], lengths)
        users = [self.users[row] for row in rows.tolist()]
        return replace(
            self,
            users=users,
            seen={user: self.seen[user] for user in users if user in self.seen},
            offsets=offsets_of(lengths),
            columns=self.columns[positions],
            values=self.values[positions],
            timestamps=None if self.timestamps is None else self.timestamps[positions],
        )

    def without_unrated_items(self) -> Self:
        rated = np.zeros(len(self.items), np.bool_)
        rated[self.columns] = True
        return replace(
            self,
            items=[self.items[column] for column in np.flatnonzero(rated).tolist()],
            columns=(np.cumsum(rated, dtype=np.int32) - 1)[self.columns],
        )
