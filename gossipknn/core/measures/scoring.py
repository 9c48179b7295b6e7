"""Similarities of one stored profile to sixteen others at once.

The sixteen are spread over the *lanes* of a table that has a row for each item that any of them
rated. One walk along the stored profile then adds a whole row per rating, with vector
instructions. An item that none rated maps to row 0, which stays all zeros.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from gossipknn.compute.arrays import Ids
from gossipknn.compute.compiling import subroutine
from gossipknn.core.host.profiles import Shelf
from gossipknn.core.measures.built_in import MANHATTAN, similarity_of

LANES = 16


class Lanes(NamedTuple):
    """One thread's scratch space. Between uses its first three arrays are all zeros."""

    row_of_item: Ids  # (items,)
    item_of_row: Ids  # (items + 1,) with the number of rows in use in place 0
    weights: NDArray[np.float32]  # (items + 1, LANES)
    overlaps: NDArray[np.float64]  # (LANES,) the result of `find_overlaps`
    masses: NDArray[np.float64]  # (LANES,) given to `lanes_above_bars`,
    bars: NDArray[np.float32]  # (LANES,) and so are these
    similarities: NDArray[np.float32]  # (LANES,) its result


def new_lanes(items: int) -> Lanes:
    # A row that straddled two cache lines would cost two loads.
    floats = np.zeros((items + 2) * LANES, np.float32)
    aligned = floats[-floats.ctypes.data // 4 % LANES :][: (items + 1) * LANES]
    rows = np.zeros(items, np.int32), np.zeros(items + 1, np.int32)
    return Lanes(
        *rows, aligned.reshape(-1, LANES), *np.zeros((2, LANES)), *np.zeros((2, LANES), np.float32)
    )


@subroutine
def spread(lanes: Lanes, shelf: Shelf, profile: int, lane: int) -> None:
    stored = shelf.profiles[profile]
    rows = lanes.item_of_row[0]
    # Unsigned positions spare numba's check for negative ones.
    for at in range(np.uint64(stored.start), np.uint64(stored.start + stored.length)):
        item = np.uint32(shelf.items[at])
        row = lanes.row_of_item[item]
        # Whether an item is new is a coin toss, so this is written to need no branch.
        is_new = row == 0
        rows += is_new
        row = rows if is_new else row
        lanes.row_of_item[item], lanes.item_of_row[np.uint32(row)] = row, item
        lanes.weights[np.uint32(row), np.uint32(lane)] = shelf.weights[at]
    lanes.item_of_row[0] = rows


@subroutine
def clear(lanes: Lanes) -> None:
    for row in range(np.uint64(1), np.uint64(lanes.item_of_row[0] + 1)):
        lanes.row_of_item[np.uint32(lanes.item_of_row[row])] = 0
        for lane in range(LANES):
            lanes.weights[row, lane] = 0
    lanes.item_of_row[0] = 0


@subroutine
def find_overlaps(lanes: Lanes, shelf: Shelf, profile: int, measure: int) -> None:
    stored = shelf.profiles[profile]
    span = slice(stored.start, stored.start + stored.length)
    arrays = shelf.items[span], shelf.weights[span], lanes.row_of_item, lanes.weights
    if measure == MANHATTAN:
        _sum_shared_lengths(*arrays, lanes.overlaps)
    else:
        _sum_products(*arrays, lanes.overlaps)


@subroutine
def lanes_above_bars(lanes: Lanes, shelf: Shelf, profile: int, measure: int) -> int:
    """A bit for each lane that the profile is similar enough to. With no branch, it vectorizes."""
    find_overlaps(lanes, shelf, profile, measure)
    mass, above = shelf.profiles[profile].mass, 0
    for lane in range(len(lanes.bars)):
        similarity = similarity_of(measure, lanes.overlaps[lane], mass, lanes.masses[lane])
        lanes.similarities[lane] = similarity
        above |= (similarity > lanes.bars[lane]) << lane
    return above


# Numba keeps the sums of such a loop in memory, not in registers, so it is written in LLVM's terms.
_SUMS = ir.VectorType(ir.DoubleType(), LANES)
_ROW = ir.VectorType(ir.FloatType(), LANES)


def _product(builder: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b)


def _shared_length(builder: Any, a: Any, b: Any) -> Any:
    """Manhattan's `overlap_term`."""
    signature = ir.FunctionType(_SUMS, [_SUMS])
    fabs = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fabs.v{LANES}f64")
    size_a, size_b, gap = (builder.call(fabs, [x]) for x in (a, b, builder.fsub(a, b)))
    return builder.fmul(builder.fsub(builder.fadd(size_a, size_b), gap), _SUMS([0.5] * LANES))


def _summing(term: Any) -> Any:
    """Compile `sums[:] = sum(term(weights[at], table[row_of_item[items[at]]]) for at in ...)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        items, weights, row_of_item, table, sums = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args, arguments, strict=True)
        )
        rows = builder.bitcast(table.data, _ROW.as_pointer())
        total = cgutils.alloca_once_value(builder, _SUMS(None))
        first_lane = ir.VectorType(ir.IntType(32), LANES)(None)
        with cgutils.for_range(builder, items.nitems) as loop:
            item = builder.load(builder.gep(items.data, [loop.index]))
            row = builder.load(builder.gep(row_of_item.data, [item]))
            theirs = builder.fpext(builder.load(builder.gep(rows, [row]), align=4), _SUMS)
            weight = builder.load(builder.gep(weights.data, [loop.index]))
            ours = builder.insert_element(
                _SUMS(None), builder.fpext(weight, _SUMS.element), ir.IntType(32)(0)
            )
            ours = builder.shuffle_vector(ours, ours, first_lane)
            builder.store(builder.fadd(builder.load(total), term(builder, ours, theirs)), total)
        builder.store(builder.load(total), builder.bitcast(sums.data, _SUMS.as_pointer()), align=8)

    def declare(_: Any, items: Any, weights: Any, row_of_item: Any, table: Any, sums: Any) -> Any:
        return types.void(items, weights, row_of_item, table, sums), generate

    return intrinsic(declare)


_sum_products = _summing(_product)
_sum_shared_lengths = _summing(_shared_length)
