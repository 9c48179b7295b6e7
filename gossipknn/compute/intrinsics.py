"""What numba cannot say, in LLVM's own terms: asking for memory early, and sums in registers."""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
SPAN = 64  # Numbers that `above_line` tests at once.
STRIP_BYTES = 256  # Of the sums that `add_rows` keeps in registers: half of those that AVX2 has.

_LINE_BYTES = 64
_FUSED = ("contract",)  # A product of two 32-bit floats is exact in 64 bits, so this changes none.
_INDEX = ir.IntType(32)
_SUMS = ir.VectorType(ir.DoubleType(), LANES)
_ROW = ir.VectorType(ir.FloatType(), LANES)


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


def _summing_in(real: ir.Type, ways: int) -> Any:
    """Each addition waits for the one before, so quick ones go into several totals by turns."""
    kind, index = ir.VectorType(real, LANES), cgutils.intp_t

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        items, weights, row_of_item, table, sums = _opened(context, builder, signature, arguments)
        rows = builder.bitcast(table.data, _ROW.as_pointer())
        totals = [cgutils.alloca_once_value(builder, kind(None)) for _ in range(ways)]

        def add(at: Any, total: Any) -> None:
            item = builder.load(builder.gep(items.data, [at]))
            row = builder.load(builder.gep(row_of_item.data, [item]))
            theirs = builder.fpext(builder.load(builder.gep(rows, [row]), align=4), kind)
            weight = builder.fpext(builder.load(builder.gep(weights.data, [at])), real)
            product = builder.fmul(_repeated(builder, weight, LANES), theirs, flags=_FUSED)
            builder.store(builder.fadd(builder.load(total), product, flags=_FUSED), total)

        even = builder.and_(items.nitems, index(-ways))
        with cgutils.for_range_slice(builder, index(0), even, index(ways)) as (first, _):
            for way, total in enumerate(totals):
                add(builder.add(first, index(way)), total)
        with cgutils.for_range(builder, items.nitems, start=even) as loop:
            add(loop.index, totals[0])
        whole = builder.fpext(reduce(builder.fadd, map(builder.load, totals)), _SUMS)
        builder.store(whole, builder.bitcast(sums.data, _SUMS.as_pointer()), align=8)

    def typed(_: Any, items: Any, weights: Any, row_of_item: Any, table: Any, sums: Any) -> Any:
        return types.void(items, weights, row_of_item, table, sums), generate

    return intrinsic(typed)


def _add_rows(_: Any, rows: Any, weights: Any, strip: Any, sums: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows, weights, strip, sums = _opened(context, builder, signature, arguments)
        width = STRIP_BYTES * 8 // signature.args[-1].dtype.bitwidth
        kind = ir.VectorType(sums.data.type.pointee, width)
        total = cgutils.alloca_once_value(builder, _vector_at(builder, sums.data, width))
        with cgutils.for_range(builder, rows.nitems) as loop:
            row = builder.zext(builder.load(builder.gep(rows.data, [loop.index])), cgutils.intp_t)
            start = builder.gep(strip.data, [builder.mul(row, row.type(width))])
            weight = builder.load(builder.gep(weights.data, [loop.index]))
            ours = _repeated(builder, builder.fpext(weight, kind.element), width)
            theirs = builder.fpext(_vector_at(builder, start, width), kind)
            product = builder.fmul(ours, theirs, flags=_FUSED)
            builder.store(builder.fadd(builder.load(total), product, flags=_FUSED), total)
        builder.store(builder.load(total), builder.bitcast(sums.data, kind.as_pointer()), align=4)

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


def _vector_at(builder: Any, address: Any, width: int) -> Any:
    kind = ir.VectorType(address.type.pointee, width)
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=4)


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
sum_products = _summing_in(ir.DoubleType(), ways=1)
sum_products_in_32_bits = _summing_in(ir.FloatType(), ways=4)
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
