"""Solving (A + penalty I) x = b, for several columns b and several penalties at once.

The steps are those of conjugate gradients, in Lanczos's form (Saad's D-Lanczos), in which the
products with A do not depend on the penalty. About four of them cost less than a factorization.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, tee
from typing import NamedTuple

import numpy as np

from gossipknn.recommend.scale import Floats

_TOLERANCE, _MOST_STEPS = 0.04, 50  # A closer solution gives no better lists.
_TINY = np.float32(1e-30)
_UNITS = np.eye(_MOST_STEPS, dtype=np.float32)[:, :, None]


class _Step(NamedTuple):
    """One more vector of an orthonormal basis in which A is tridiagonal, and A's entries for it."""

    vector: Floats  # (rows, columns)
    diagonal: Floats  # (columns,)
    link: Floats  # (columns,) to the next vector


def solve(
    times_a: Callable[[Floats], Floats], targets: Floats, penalties: Sequence[float]
) -> list[Floats]:
    sizes: Floats = np.sqrt(_dots(targets, targets)) + _TINY
    steps = islice(_lanczos(times_a, np.divide(targets, sizes)), _MOST_STEPS)
    basis, *copies = tee(steps, 1 + len(penalties))
    shares = [sizes * _descend(each, p) for each, p in zip(copies, penalties, strict=True)]
    vectors = np.array([step.vector for step in islice(basis, max(map(len, shares)))])
    return [np.einsum("sij,sj->ij", vectors[: len(each)], each) for each in shares]


def _lanczos(times_a: Callable[[Floats], Floats], vector: Floats) -> Iterator[_Step]:
    behind = np.zeros_like(vector)
    while True:
        rest = times_a(vector)
        rest -= behind
        diagonal = _dots(vector, rest)
        rest -= diagonal * vector
        link = np.sqrt(_dots(rest, rest))
        yield _Step(vector, diagonal, link)
        np.multiply(link, vector, out=behind)
        vector = np.divide(rest, link + _TINY, out=rest)


def _descend(steps: Iterator[_Step], penalty: float) -> Floats:
    """Gaussian elimination down the tridiagonal, for targets of length 1.

    Returns the share of each step's vector in the solution, so that it never touches a long one.
    """
    first, count = next(steps), 1
    pivot = first.diagonal + penalty
    direction, link = _UNITS[0] / pivot, first.link
    solution: Floats = direction.copy()
    residual = -link / pivot
    while np.abs(residual).max() > _TOLERANCE and (step := next(steps, None)):
        pivot = step.diagonal + penalty - link**2 / pivot
        direction, link = (_UNITS[count] - link * direction) / pivot, step.link
        solution += residual * direction
        residual, count = residual * -link / pivot, count + 1
    return solution[:count]


def _dots(these: Floats, those: Floats) -> Floats:
    dots: Floats = np.einsum("ij,ij->j", these, those)
    return dots
