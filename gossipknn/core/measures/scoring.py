"""Scoring stored profiles against up to sixteen *subjects* at once, under any measure.

The subjects are spread over the *lanes* of a table that has a row for each item that any of them
rated. One walk along a stored profile then adds a whole row for each rating, with vector
instructions. An item that none of them rated maps to row 0, which stays empty.

Most profiles are *coarse*: their weights are a few halves, as stars are. Those have a table of
bytes, which stays in the cache and gives the same sums. Each of their ratings is *packed* into one
number, so that a profile takes one trip to main memory.
"""

import threading
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba.core.errors import NumbaError
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, Record, Records, aligned_zeros, record_of
from gossipknn.compute.compiling import inlined, kernel, subroutine
from gossipknn.compute.intrinsics import (
    ITEM_BITS,
    LANES,
    MOST_HALVES,
    prefetch,
    sum_products,
    sum_small_products,
)
from gossipknn.compute.plain_code import Bundle, as_floats, shaped_like
from gossipknn.core.measures.built_in import Metric, measure_of
from gossipknn.core.measures.measure import Measure, PlainMeasure, Profile, product
from gossipknn.core.ratings import Ratings
from gossipknn.errors import InputError

Floats = NDArray[np.float32]

_AHEAD = 6  # Profiles fetched before their turn: enough to hide a trip to main memory.
_LARGEST = float(np.finfo(np.float32).max)

PROFILE = record_of(
    start=np.int64,
    size=np.float64,  # As the measure's formula wants it.
    length=np.int32,
    owner_key=np.uint32,  # As in its address, which would be one more cache miss away.
    version=np.uint32,
    is_coarse=np.bool_,
)


class Shelf(NamedTuple):
    """Profiles as kernels see them."""

    profiles: Records  # PROFILE
    items: Ids  # (ratings,)
    values: Floats  # (ratings,)
    weights: Floats  # (ratings,) what the measure makes of the values
    packed: Ids  # (ratings,) in a coarse profile: twice the weight, and the item

    def profile(self, at: int, item_names: Sequence[str]) -> dict[str, float]:
        span = self._span(at)
        items = map(item_names.__getitem__, self.items[span].tolist())
        return dict(zip(items, self.values[span].tolist(), strict=True))

    def has_more(self, at: int, other: int) -> bool:
        """Whether one profile has an item that the other lacks."""
        return not np.isin(self.items[self._span(at)], self.items[self._span(other)]).all()

    def _span(self, at: int) -> slice:
        return slice(start := self.profiles["start"][at], start + self.profiles["length"][at])


class Batches(NamedTuple):
    """Each subject of a batch is scored against each of its others. NONE is skipped in both."""

    subjects: Ids  # (batches, 1 or LANES) places on the shelf
    offsets: NDArray[np.int64]  # (batches + 1,) where each batch's others start
    others: Ids  # Places on the shelf.


class Scores(NamedTuple):
    similarities: Floats  # (others, 1 or LANES)
    is_related: NDArray[np.bool_]  # (others,) whether the first subject shares anything with it


class _Lanes(NamedTuple):
    """One thread's scratch space, which is left empty between batches."""

    row_of_item: Ids  # (items,)
    item_of_row: Ids  # (items + 1,) with the number of rows in use in place 0
    weights: Floats  # (items + 1, LANES)
    halves: NDArray[np.int8]  # (items + 1, LANES)
    sizes: NDArray[np.float64]  # (LANES,)
    sums: NDArray[np.float64]  # (sums, LANES)


class Scorer:
    """A measure at work on one list of items, which may grow."""

    def __init__(self, metric: Metric, item_names: Sequence[str]) -> None:
        self.measure, self._item_names = measure_of(metric), item_names
        # A `Bundle`, or None for a plain function.
        self.compiled: Any = bundle_of(self.measure) if isinstance(self.measure, Measure) else None

    @property
    def multiplies(self) -> bool:
        return isinstance(self.measure, Measure) and self.measure.term is product

    @property
    def has_one_sum(self) -> bool:
        return isinstance(self.measure, Measure) and not isinstance(self.measure.term(1, 1), tuple)

    def weigh(self, ratings: Ratings) -> tuple[Floats, NDArray[np.float64]]:
        """The weight of each rating, and the size of each profile."""
        if self.compiled is None:
            return ratings.values, np.zeros(len(ratings.users))
        weights, sizes = np.empty_like(ratings.values), np.empty(len(ratings.users))
        _weigh(self.compiled, ratings.offsets, ratings.values, weights, sizes)
        return weights, sizes

    def shelf_of(self, ratings: Ratings) -> Shelf:
        profiles = np.zeros(len(ratings.users), PROFILE)
        profiles["start"], profiles["length"] = ratings.offsets[:-1], ratings.lengths
        weights, profiles["size"] = self.weigh(ratings)
        packed, profiles["is_coarse"] = _packed(ratings, weights)
        return Shelf(profiles, ratings.columns, ratings.values, weights, packed)

    def score(self, shelf: Shelf, batches: Batches) -> Scores:
        """What is skipped is left as rubbish."""
        count, width = len(batches.others), batches.subjects.shape[1]
        scores = Scores(np.empty((count, width), np.float32), np.empty(count, np.bool_))
        if isinstance(self.measure, PlainMeasure):
            with self.measure.blamed():
                self._score_in_python(shelf, batches, scores)
        else:
            lanes = _scratch.lanes(len(self._item_names), self.measure)
            _score(self.compiled, shelf, batches, lanes, scores)
        return scores

    def against(self, shelf: Shelf, subjects: NDArray[Any], others: NDArray[Any]) -> Floats:
        """For each subject, its similarity to each in its row of `others`."""
        offsets = np.arange(len(others) + 1) * others.shape[1]
        column = subjects.astype(np.int32).reshape(-1, 1)
        batches = Batches(column, offsets, others.astype(np.int32).ravel())
        return self.score(shelf, batches).similarities.reshape(others.shape)

    def _score_in_python(self, shelf: Shelf, batches: Batches, scores: Scores) -> None:
        @cache
        def profile(at: int) -> Profile:
            return shelf.profile(at, self._item_names)

        for subjects, start, stop in zip(*batches[:2], batches.offsets[1:], strict=False):
            for at in start + np.flatnonzero(batches.others[start:stop] != NONE):
                for lane in np.flatnonzero(subjects != NONE):
                    pair = profile(int(subjects[lane])), profile(int(batches.others[at]))
                    scores.similarities[at, lane] = self.measure(*pair)
                scores.is_related[at] = True


@cache
def bundle_of(measure: Measure) -> Bundle:
    bundle = Bundle(
        f"measure {measure.name if measure.is_built_in else measure.exact_key}",
        formula=measure.formula,
        weight=measure.weight,
        term=measure.term,
        size=measure.size,
        least_overlap=measure.least_overlap or _no_bound,
        multiplies=measure.term is product,
    )
    if not measure.is_built_in:
        measure.check()
        try:
            _try_out(bundle)
        except NumbaError as error:
            raise InputError(_explained(error, measure)) from error
    return bundle


def _packed(ratings: Ratings, weights: Floats) -> tuple[Ids, NDArray[np.bool_]]:
    """Each rating as one number, and for each profile whether that is exact."""
    halves = (2 * weights.clip(-MOST_HALVES / 2, MOST_HALVES / 2)).astype(np.int8)
    misfits = np.flatnonzero(
        (halves * np.float32(0.5) != weights) | (ratings.columns >= 2**ITEM_BITS)
    )
    packed = np.left_shift(halves, ITEM_BITS, dtype=np.int32)
    packed |= ratings.columns
    return packed, np.diff(misfits.searchsorted(ratings.offsets)) == 0


@subroutine
def similarity_of(measure: Bundle, overlap: Any, size: float, other_size: float) -> float:
    similarity = np.float64(measure.formula(overlap, size, other_size))
    return similarity if abs(similarity) <= _LARGEST else 0.0


def _no_bound(bar: float, size: float, other_size: float) -> float:
    return -np.inf


@kernel
def _try_out(measure: Bundle) -> float:
    weight = np.float64(measure.weight(1.0, 1.0))
    size, overlap = np.float64(measure.size(1.0)), measure.term(weight, weight)
    return similarity_of(measure, overlap, size, size) + float(
        measure.least_overlap(1.0, size, size)
    )


def _explained(error: Exception, measure: Measure) -> str:
    """numba names the innermost line first, after its reason."""
    reason, _, rest = str(error).partition('\nFile "')
    lines = [line for line in reason.splitlines() if line and not line.startswith("Failed in")]
    place = rest.partition("\n")[0].replace('"', "").rstrip(":") or measure.name
    return (
        f"{place}: this cannot be compiled ({lines[0] if lines else error}). A Measure's functions"
        " may use numbers, tuples and `math`: for anything else, pass a function of two profiles"
    )


class _Scratch(threading.local):
    def __init__(self) -> None:
        self._kept: dict[tuple[bool, int], _Lanes] = {}

    def lanes(self, items: int, measure: Measure) -> _Lanes:
        kind = measure.term is product, measure.sum_count
        if kind not in self._kept or len(self._kept[kind].row_of_item) < items:
            self._kept[kind] = _new_lanes(items * 3 // 2, *kind)
        return self._kept[kind]


_scratch = _Scratch()


def _new_lanes(items: int, multiplies: bool, sums: int) -> _Lanes:
    weights = aligned_zeros((items + 1, LANES), np.float32)
    if not multiplies:  # A product may take an unrated item for 0. Another term must skip it.
        weights[:] = np.nan
    rows = np.zeros(items, np.int32), np.zeros(items + 1, np.int32)
    return _Lanes(
        *rows,
        weights,
        np.zeros((items + 1, LANES), np.int8),
        np.zeros(LANES),
        np.zeros((sums, LANES)),
    )


@kernel
def _weigh(
    measure: Bundle,
    offsets: NDArray[np.int64],
    values: Floats,
    weights: Floats,
    sizes: NDArray[np.float64],
) -> None:
    for row in range(len(sizes)):
        start, stop = offsets[row], offsets[row + 1]
        total = mass = 0.0
        for at in range(start, stop):
            total += values[at]
        for at in range(start, stop):
            weights[at] = measure.weight(np.float64(values[at]), total / (stop - start))
            mass += as_floats(measure.term(np.float64(weights[at]), np.float64(weights[at])))[0]
        sizes[row] = measure.size(mass)


@kernel
def _score(measure: Bundle, shelf: Shelf, batches: Batches, lanes: _Lanes, scores: Scores) -> None:
    offsets, others = batches.offsets, batches.others
    for batch, subjects in enumerate(batches.subjects):
        if _are_all_none(others[offsets[batch] : offsets[batch + 1]]):
            continue
        are_coarse, has_weights = _note_sizes(lanes, shelf, subjects) and measure.multiplies, False
        if are_coarse:
            _spread(lanes, shelf, subjects, True)
        for at in range(offsets[batch], offsets[batch + 1]):
            _fetch_ahead(shelf, others, at, are_coarse)
            if others[at] == NONE:
                continue
            stored = shelf.profiles[np.uint32(others[at])]
            if are_coarse and stored.is_coarse:
                packed = _part(shelf.packed, stored)
                sum_small_products(packed, lanes.row_of_item, lanes.halves, lanes.sums)
            else:
                if not has_weights:
                    _spread(lanes, shelf, subjects, False)
                has_weights = True
                _add_up(measure, lanes, _part(shelf.items, stored), _part(shelf.weights, stored))
            size, similarities = stored.size, scores.similarities[at]
            for lane in range(len(similarities)):
                overlap = shaped_like(measure.term(1.0, 1.0), lanes.sums[:, lane])
                similarities[lane] = similarity_of(measure, overlap, lanes.sizes[lane], size)
            scores.is_related[at] = lanes.sums[0, 0] != 0
        _clear(measure, lanes, has_weights)


@subroutine
def _are_all_none(others: Ids) -> bool:
    at = 0
    while at < len(others) and others[at] == NONE:
        at += 1
    return at == len(others)


@inlined
def _part(column: NDArray[Any], stored: Record) -> NDArray[Any]:
    return column[stored.start : stored.start + stored.length]


@subroutine
def _note_sizes(lanes: _Lanes, shelf: Shelf, subjects: Ids) -> bool:
    """Returns whether all are coarse."""
    are_coarse = True
    for lane, subject in enumerate(subjects):
        if subject != NONE:
            stored = shelf.profiles[subject]
            lanes.sizes[lane] = stored.size
            are_coarse &= stored.is_coarse
            prefetch(shelf.packed if stored.is_coarse else shelf.items, stored.start, 3)
    return are_coarse


@subroutine
def _fetch_ahead(shelf: Shelf, others: Ids, at: int, are_coarse: bool) -> None:
    """In a large host nearly every profile is a cache miss, and so is its place on the shelf."""
    last = len(others) - 1
    prefetch(shelf.profiles, others[np.uint64(min(at + 3 * _AHEAD, last))], 1)
    start = shelf.profiles[others[np.uint64(min(at + _AHEAD, last))]].start
    # Only the start: the processor sees for itself that a long profile goes on.
    if are_coarse:
        prefetch(shelf.packed, start, 4)
    else:
        prefetch(shelf.items, start, 3)
        prefetch(shelf.weights, start, 3)


@subroutine
def _spread(lanes: _Lanes, shelf: Shelf, subjects: Ids, in_halves: bool) -> None:
    rows = lanes.item_of_row[0]
    for lane, subject in enumerate(subjects):
        if subject == NONE:
            continue
        stored = shelf.profiles[subject]
        # Unsigned positions spare numba's check for negative ones.
        for at in range(np.uint64(stored.start), np.uint64(stored.start + stored.length)):
            item = np.uint32(
                shelf.packed[at] & (2**ITEM_BITS - 1) if in_halves else shelf.items[at]
            )
            row = lanes.row_of_item[item]
            # Whether an item is new is a coin toss, so this is written to need no branch.
            is_new = row == 0
            rows += is_new
            row = rows if is_new else row
            lanes.row_of_item[item], lanes.item_of_row[np.uint32(row)] = row, item
            place = np.uint32(row), np.uint32(lane)
            if in_halves:
                lanes.halves[place] = shelf.packed[at] >> ITEM_BITS
            else:
                lanes.weights[place] = shelf.weights[at]
    lanes.item_of_row[0] = rows


@subroutine
def _add_up(measure: Bundle, lanes: _Lanes, items: Ids, weights: Floats) -> None:
    sums = lanes.sums
    if measure.multiplies:
        sum_products(items, weights, lanes.row_of_item, lanes.weights, sums)
        return
    for which in range(len(sums)):
        for lane in range(LANES):
            sums[which, lane] = 0
    for at in range(len(items)):
        row = lanes.row_of_item[np.uint32(items[at])]
        subjects, weight = lanes.weights[np.uint32(row)], np.float64(weights[at])
        for lane in range(len(subjects) if row else 0):
            terms = as_floats(measure.term(np.float64(subjects[lane]), weight))
            for which in range(len(terms)):
                sums[which, lane] += 0 if np.isnan(subjects[lane]) else terms[which]


@subroutine
def _clear(measure: Bundle, lanes: _Lanes, has_weights: bool) -> None:
    end = np.uint64(lanes.item_of_row[0] + 1)
    for row in range(np.uint64(1), end):
        lanes.row_of_item[np.uint32(lanes.item_of_row[row])] = 0
    for row in range(end):
        for lane in range(LANES):
            lanes.halves[row, lane] = 0
    for row in range(end if has_weights else np.uint64(0)):
        for lane in range(LANES):
            lanes.weights[row, lane] = 0 if measure.multiplies else np.nan
    lanes.item_of_row[0] = 0
