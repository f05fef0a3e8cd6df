"""SIMD comparison of 64 bytes at a time, and operations on the resulting masks, which have one bit for each byte."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from icuflow.compiled import compile_inline

MASK_WIDTH = 64


@intrinsic
def _compare_vector(_: Any, block: Any, offset: Any, byte: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type, index_type = ir.VectorType(ir.IntType(8), MASK_WIDTH), ir.VectorType(ir.IntType(32), MASK_WIDTH)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        vector = builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), vector_type.as_pointer()), align=1)
        first_lane = builder.insert_element(vector_type(None), arguments[2], ir.IntType(32)(0))
        is_equal = builder.icmp_unsigned("==", vector, builder.shuffle_vector(first_lane, first_lane, index_type(None)))
        return builder.bitcast(is_equal, ir.IntType(MASK_WIDTH))

    return types.int64(block, types.int64, types.uint8), emit_code


@intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    """Return the number of set bits in `mask`. Only compiled code can call this."""
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@compile_inline
def match_byte(block: np.ndarray, offset: int, byte: int) -> int:
    """Return a mask whose bit i is set if `block[offset + i]` equals `byte`. `block` must be contiguous."""
    if offset + MASK_WIDTH <= len(block):
        return _compare_vector(block, offset, byte)
    mask = 0
    for index in range(len(block) - offset):
        mask |= (block[offset + index] == byte) << index
    return mask


@compile_inline
def mask_to_lowest_bit(mask: int) -> int:
    """Return the lowest set bit of `mask` and all bits below it, or all bits if `mask` is 0."""
    return mask ^ (mask - 1)


@compile_inline
def compute_prefix_parity(mask: int) -> int:
    """Return a mask whose bit i is set if an odd number of bits 0 to i of `mask` are set."""
    for exponent in range(6):
        mask ^= mask << (1 << exponent)
    return mask
