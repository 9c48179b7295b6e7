"""Asking for memory before it is needed. In a large host nearly every profile is a cache miss."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_LINE_BYTES = 64


def _declare(_: Any, array: Any, index: Any, lines: Any) -> Any:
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


# prefetch(array, index, lines): that many cache lines from there on. No index is out of bounds.
prefetch = intrinsic(prefer_literal=True)(_declare)
