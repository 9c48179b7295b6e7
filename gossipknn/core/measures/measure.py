"""What a measure is: a number for two profiles that is higher the more alike they are.

A pair at 0 or below are never neighbors. Calling a measure runs its definition in plain Python,
which is the reference for the kernels in `scoring.py` and in the exact search.
"""

import math
import random
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

from gossipknn.core.definitions import Definition
from gossipknn.errors import InputError

Profile: TypeAlias = Mapping[str, float]  # Ratings by item.

_TRIAL_PAIRS = 300


def as_rated(rating: float, mean: float) -> float:
    return rating


def product(weight: float, other_weight: float) -> float:
    return weight * other_weight


def unchanged(mass: float) -> float:
    return mass


@dataclass(frozen=True, eq=False, repr=False)
class Measure(Definition):
    """A sum over the items that two profiles share, and a formula. Its functions are compiled.

    Args:
        formula: `(overlap, size, other_size)` to the similarity. Dividing by 0 gives 0.
        weight: `(rating, mean of its profile)` to the number that stands for the rating.
        term: `(weight, other_weight)` to what one shared item adds to the *overlap*. With a tuple
            of numbers, the overlap is the tuple of their sums.
        size: A profile's overlap with itself (the first, of a tuple) to what `formula` is given.
        least_overlap: `(bar, size, other_size)` to an overlap that any pair more similar than
            `bar` exceeds. It must be a straight line in `other_size`. The exact search then skips
            the pairs that cannot be neighbors.
        name: For reports. One from a file is named after its variable.
    """

    formula: Callable[[Any, float, float], float]
    _: KW_ONLY
    weight: Callable[[float, float], float] = as_rated
    term: Callable[[float, float], Any] = product
    size: Callable[[float], float] = unchanged
    least_overlap: Callable[[float, float, float], float] | None = None

    def __call__(self, profile: Profile, other: Profile) -> float:
        return _finite(self.formula, *self._parts(profile, other))

    @property
    def sum_count(self) -> int:
        terms = self.term(1.0, 1.0)
        return len(terms) if isinstance(terms, tuple) else 1

    def check(self) -> None:
        """Try it on random profiles. A bound that is too high would lose neighbors in silence."""
        dice = random.Random(0)
        for _ in range(_TRIAL_PAIRS):
            pair = _random_profile(dice), _random_profile(dice)
            with self.blamed():
                similarity, (overlap, size, other_size) = self(*pair), self._parts(*pair)
                if self.least_overlap is None or similarity <= 0:
                    continue
                if isinstance(overlap, tuple):
                    raise InputError("least_overlap needs a term that is one number")
                # The search draws a line through two points, at 0 and beyond the largest size.
                bar, far = similarity * dice.choice([0.5, 0.999]), 1 + 4 * other_size
                start, end = (self.least_overlap(bar, size, at) for at in (0.0, far))
                if not overlap > (least := start + (end - start) * other_size / far):
                    raise InputError(
                        f"least_overlap asks for more than {least:g} to pass {bar:g}, but sizes"
                        f" {size:g} and {other_size:g} reach {similarity:g} with {overlap:g}: lower"
                        " it, make it a straight line in the other's size, or leave it out"
                    )

    def _parts(self, profile: Profile, other: Profile) -> tuple[Any, float, float]:
        own, theirs = self._weights(profile), self._weights(other)
        size, other_size = (self.size(self._sums(each, each)[0]) for each in (own, theirs))
        sums = self._sums(own, theirs)
        return sums if isinstance(self.term(1.0, 1.0), tuple) else sums[0], size, other_size

    def _weights(self, profile: Profile) -> Profile:
        mean = math.fsum(profile.values()) / max(len(profile), 1)
        return {item: self.weight(rating, mean) for item, rating in profile.items()}

    def _sums(self, own: Profile, theirs: Profile) -> tuple[float, ...]:
        terms = [self.term(own[item], theirs[item]) for item in own if item in theirs]
        rows = [each if isinstance(each, tuple) else (each,) for each in terms]
        return tuple(map(math.fsum, zip([0.0] * self.sum_count, *rows, strict=True)))


@dataclass(frozen=True, eq=False, repr=False)
class PlainMeasure(Definition):
    """Any function of two profiles. Python calls it for every pair."""

    function: Callable[[Profile, Profile], float]

    def __call__(self, profile: Profile, other: Profile) -> float:
        return _finite(self.function, profile, other)


def _finite(function: Callable[..., float], *arguments: object) -> float:
    try:
        result = float(function(*arguments))
    except ZeroDivisionError:
        return 0.0
    return result if math.isfinite(result) else 0.0


def _random_profile(dice: random.Random) -> Profile:
    items = dice.sample("abcdefghijklmnop", dice.randint(1, 12))
    return {item: dice.randint(1, 10) / 2 for item in items}
