"""What numba cannot say, in LLVM's own terms: asking for memory early, and sums in registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16

_LINE_BYTES = 64
_FUSED = ("contract",)  # A product of two 32-bit floats is exact in 64 bits, so this changes none.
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


def _sum_products(_: Any, items: Any, weights: Any, row_of_item: Any, table: Any, sums: Any) -> Any:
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
            product = builder.fmul(ours, theirs, flags=_FUSED)
            builder.store(builder.fadd(builder.load(total), product, flags=_FUSED), total)
        builder.store(builder.load(total), builder.bitcast(sums.data, _SUMS.as_pointer()), align=8)

    return types.void(items, weights, row_of_item, table, sums), generate


def _trailing_zeros(_: Any, bits: Any) -> Any:
    return bits(bits), lambda _, builder, __, given: builder.cttz(given[0], cgutils.true_bit)


# prefetch(array, index, lines): that many cache lines from there on. No index is out of bounds.
prefetch = intrinsic(prefer_literal=True)(_prefetch)
# sum_products(items, weights, row_of_item, table, sums): for each of LANES columns of the table,
# the sum of weights[at] * table[row_of_item[items[at]]]. Numba would keep the sums in memory.
sum_products = intrinsic(_sum_products)
trailing_zeros = intrinsic(_trailing_zeros)
