"""What numba cannot say, in LLVM's own terms: asking for memory early, and sums in registers."""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
MOST_HALVES, ITEM_BITS = 63, 24  # A packed rating has its weight in halves above its item.
NO_RANK = -(2**31)
SPAN = 64  # Numbers that `above_line` tests at once.
STRIP_BYTES = 256  # Of the sums that `add_rows` keeps in registers: half of those that AVX2 has.

_LINE_BYTES = 64
_GROUP = 8  # So many products of numbers up to MOST_HALVES add up to what 16 bits hold.
_FUSED = ("contract",)  # A product of two 32-bit floats is exact in 64 bits, so this changes none.
_INDEX = ir.IntType(32)
_SUMS = ir.VectorType(ir.DoubleType(), LANES)
_INTS, _SHORTS = (ir.VectorType(ir.IntType(bits), LANES) for bits in (32, 16))


def _prefetch(_: Any, array: Any, index: Any, lines: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        first = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, into_all_caches, as_data = map(cgutils.int32_t, (0, 3, 1))
        for line in range(lines.literal_value):
            address = builder.gep(first, [cgutils.intp_t(line * _LINE_BYTES)])
            builder.call(hint, [address, to_read, into_all_caches, as_data])

    return types.void(array, types.intp, lines), generate


def _sum_products(_: Any, items: Any, weights: Any, row_of_item: Any, table: Any, sums: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        items, weights, row_of_item, table, sums = _opened(context, builder, signature, arguments)
        total = cgutils.alloca_once_value(builder, _SUMS(None))
        with cgutils.for_range(builder, items.nitems) as loop:
            row = _element(builder, row_of_item, _element(builder, items, loop.index))
            theirs = builder.fpext(_row(builder, table, row), _SUMS)
            weight = builder.fpext(_element(builder, weights, loop.index), _SUMS.element)
            product = builder.fmul(_repeated(builder, weight, LANES), theirs, flags=_FUSED)
            builder.store(builder.fadd(builder.load(total), product, flags=_FUSED), total)
        _store(builder, builder.load(total), sums.data)

    return types.void(items, weights, row_of_item, table, sums), generate


def _sum_small_products(_: Any, ratings: Any, row_of_item: Any, table: Any, sums: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        ratings, row_of_item, table, sums = _opened(context, builder, signature, arguments)
        total, index = cgutils.alloca_once_value(builder, _INTS(None)), cgutils.intp_t

        def product(address: Any) -> Any:
            item = builder.and_(builder.load(address), _INDEX(2**ITEM_BITS - 1))
            row = _row(builder, table, _element(builder, row_of_item, item))
            # Its upper 16 bits are spread straight from memory, and only then cut to a byte.
            top = builder.gep(builder.bitcast(address, _SHORTS.element.as_pointer()), [_INDEX(1)])
            halves = builder.ashr(
                _repeated(builder, builder.load(top), LANES), _SHORTS([8] * LANES)
            )
            return builder.mul(builder.sext(row, _SHORTS), halves)

        def add(group: list[Any]) -> None:
            widened = builder.sext(reduce(builder.add, map(product, group)), _INTS)
            builder.store(builder.add(builder.load(total), widened), total)

        def rating(at: Any) -> Any:
            return builder.gep(ratings.data, [at])

        def rating_or_nothing(at: Any) -> Any:
            return builder.select(builder.icmp_signed("<", at, ratings.nitems), rating(at), nothing)

        nothing = cgutils.alloca_once_value(builder, _INDEX(0))
        whole = builder.and_(ratings.nitems, index(-_GROUP))
        with cgutils.for_range_slice(builder, index(0), whole, index(_GROUP)) as (first, _):
            add([rating(builder.add(first, index(at))) for at in range(_GROUP)])
        # Not a second loop, whose end the processor would guess wrong again.
        with builder.if_then(builder.icmp_signed("<", whole, ratings.nitems), likely=True):
            add([rating_or_nothing(builder.add(whole, index(at))) for at in range(_GROUP - 1)])
        quarters = builder.sitofp(builder.load(total), _SUMS)
        _store(builder, builder.fmul(quarters, _SUMS([0.25] * LANES)), sums.data)

    return types.void(ratings, row_of_item, table, sums), generate


def _sift(_: Any, best: Any, scores: Any, bars: Any, lanes: Any, label: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        best, scores, bars, lanes, label, mask = _opened(context, builder, signature, arguments)
        scores, bars = (_vector_at(builder, each.data, LANES) for each in (scores, bars))
        lanes, label, mask = (_repeated(builder, each, LANES) for each in (lanes, label, mask))
        chosen = builder.and_(lanes, _INTS([1 << lane for lane in range(LANES)]))
        counts = builder.and_(
            builder.icmp_unsigned("!=", chosen, _INTS(None)),
            builder.fcmp_ordered(">", scores, bars),
        )
        bits = builder.bitcast(scores, _INTS)
        # As integers, negative floats are in reverse order.
        flips = builder.lshr(builder.ashr(bits, _INTS([31] * LANES)), _INTS([1] * LANES))
        ranks = builder.xor(builder.or_(builder.xor(bits, flips), mask), label)
        new = builder.select(counts, ranks, _INTS([NO_RANK] * LANES))
        sinking = cgutils.alloca_once_value(builder, new)
        with cgutils.for_range(builder, builder.extract_value(best.shape, 0)) as loop:
            pair = builder.load(sinking), _row(builder, best, loop.index)
            builder.store(_of_two(builder, "smin", *pair), sinking)
            _store(
                builder, _of_two(builder, "smax", *pair), _row_address(builder, best, loop.index)
            )

    return types.void(best, scores, bars, types.int32, types.int32, types.int32), generate


def _add_rows(_: Any, rows: Any, weights: Any, strip: Any, sums: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows, weights, strip, sums = _opened(context, builder, signature, arguments)
        width = STRIP_BYTES * 8 // signature.args[-1].dtype.bitwidth
        kind = ir.VectorType(sums.data.type.pointee, width)
        total = cgutils.alloca_once_value(builder, _vector_at(builder, sums.data, width))
        with cgutils.for_range(builder, rows.nitems) as loop:
            row = builder.zext(_element(builder, rows, loop.index), cgutils.intp_t)
            start = builder.gep(strip.data, [builder.mul(row, row.type(width))])
            weight = _element(builder, weights, loop.index)
            ours = _repeated(builder, builder.fpext(weight, kind.element), width)
            theirs = builder.fpext(_vector_at(builder, start, width), kind)
            product = builder.fmul(ours, theirs, flags=_FUSED)
            builder.store(builder.fadd(builder.load(total), product, flags=_FUSED), total)
        _store(builder, builder.load(total), sums.data)

    return types.void(rows, weights, strip, sums), generate


def _above_line(_: Any, values: Any, slope: Any, x: Any, base: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *given, start = _opened(context, builder, signature, arguments)
        values, slope, x, base = (
            _repeated(builder, each, SPAN)
            if isinstance(each, ir.Value)
            else _vector_at(builder, builder.gep(each.data, [start]), SPAN)
            for each in given
        )
        line = builder.fadd(builder.fmul(slope, x), base)
        return builder.bitcast(builder.fcmp_ordered(">", values, line), ir.IntType(SPAN))

    terms = (each if isinstance(each, types.Array) else values.dtype for each in (slope, x, base))
    return types.int64(values, *terms, types.intp), generate


def _opened(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments, each array among them with its fields at hand."""
    return [
        context.make_array(kind)(context, builder, each) if isinstance(kind, types.Array) else each
        for kind, each in zip(signature.args, arguments, strict=True)
    ]


def _of_two(builder: Any, operation: str, one: Any, other: Any) -> Any:
    kind, name = ir.FunctionType(_INTS, [_INTS] * 2), f"llvm.{operation}.v{LANES}i32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [one, other])


def _element(builder: Any, array: Any, at: Any) -> Any:
    return builder.load(builder.gep(array.data, [at]))


def _row_address(builder: Any, table: Any, row: Any) -> Any:
    start = builder.mul(builder.zext(row, cgutils.intp_t), cgutils.intp_t(LANES))
    return builder.gep(table.data, [start])


def _row(builder: Any, table: Any, row: Any) -> Any:
    return _vector_at(builder, _row_address(builder, table, row), LANES)


def _store(builder: Any, vector: Any, address: Any) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)


def _vector_at(builder: Any, address: Any, width: int) -> Any:
    kind = ir.VectorType(address.type.pointee, width)
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


def _repeated(builder: Any, number: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, width)(None), number, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, width)(None))


def _lanes_with(_: Any, row: Any, bit: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row, bit = _opened(context, builder, signature, arguments)
        mask = builder.trunc(builder.shl(bit.type(1), bit), cgutils.int8_t)
        found = builder.and_(_vector_at(builder, row.data, LANES), _repeated(builder, mask, LANES))
        flags = builder.icmp_unsigned("!=", found, found.type(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), bit.type)

    return types.int64(row, types.int64), generate


def _count_ones(_: Any, bits: Any) -> Any:
    return bits(bits), lambda _, builder, __, given: builder.ctpop(given[0])


def _trailing_zeros(_: Any, bits: Any) -> Any:
    return bits(bits), lambda _, builder, __, given: builder.cttz(given[0], cgutils.true_bit)


# prefetch(array, index, lines): that many cache lines from there on. No index is out of bounds.
prefetch = intrinsic(prefer_literal=True)(_prefetch)
# sum_products(items, weights, row_of_item, table, sums): for each of LANES columns of the table,
# the sum of weights[at] * table[row_of_item[items[at]]]. Numba would keep the sums in memory.
sum_products = intrinsic(_sum_products)
# sum_small_products(ratings, row_of_item, table, sums): the same for packed ratings, and a table of
# halves in bytes.
sum_small_products = intrinsic(_sum_small_products)
# sift(best, scores, bars, lanes, label, mask): each column of `best` holds ranks, highest first.
# With no branch, add one for its lane's score, if that is above its bar and the lane's bit is set.
# A rank is an integer that sorts as the score does, but for its last bits: `mask` - `label`.
sift = intrinsic(_sift)
# add_rows(rows, weights, strip, sums): add weights[at] * strip[rows[at]], in that order, to the
# first STRIP_BYTES of the sums, which have 32 or 64 bits. A row of the strip has as many float32.
add_rows = intrinsic(_add_rows)
# above_line(values, slope, x, base, start): a bit for each of SPAN places from `start` on, set if
# its value > slope * x + base. Each of the three is a number, or an array of the values' type.
above_line = intrinsic(_above_line)
# lanes_with(row, bit): a bit for each of the row's LANES bytes, set if that byte has this bit.
lanes_with = intrinsic(_lanes_with)
count_ones = intrinsic(_count_ones)
trailing_zeros = intrinsic(_trailing_zeros)
