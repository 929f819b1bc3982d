"""Conversion of 64 pixels to the bits of an int64, and bit counting. These are for CPUs only."""

import numpy as np
from llvmlite import ir
from numba import types

from figureground._jit.simd.image_io import emit_remaining_columns, emit_row_load
from figureground._jit.simd.intrinsics import LoweringContext, register_intrinsic
from figureground._jit.simd.types import INT1, UINT8_LANE_COUNT, uint8_vector
from figureground.frame import Mask

_WORD = ir.IntType(UINT8_LANE_COUNT)


def pack_equal_pixels(image: Mask, y: int, x: int, value: int) -> int:
    """Return one bit for each of the 64 pixels from column `x`, set if the pixel equals `value`.

    Bits past the end of the row are 0.
    """
    pixels = image[y, x : x + UINT8_LANE_COUNT]
    return sum(1 << int(index) for index in np.flatnonzero(pixels == value))


def count_set_bits(word: int) -> int:
    return word.bit_count()


def count_trailing_zeros(word: int) -> int:
    """Return the index of the lowest set bit of `word`, or 64 if there is none."""
    return (word & -word).bit_length() - 1 if word else _WORD.width


@register_intrinsic(pack_equal_pixels, types.int64)
def _emit_pack_equal_pixels(call: LoweringContext) -> ir.Value:
    builder, x = call.builder, call.get_scalar(2)
    pixels = emit_row_load(call, call.get_scalar(1), x, UINT8_LANE_COUNT)
    is_equal = builder.icmp_unsigned("==", pixels, call.get_vector(3, uint8_vector))
    bits = builder.bitcast(is_equal, _WORD)
    remaining = emit_remaining_columns(call, x)
    bits_in_row = builder.not_(builder.shl(_WORD(-1), remaining))
    is_partial = builder.icmp_signed("<", remaining, _WORD(UINT8_LANE_COUNT))
    return builder.select(is_partial, builder.and_(bits, bits_in_row), bits)


@register_intrinsic(count_set_bits, types.int64)
def _emit_count_set_bits(call: LoweringContext) -> ir.Value:
    return call.builder.ctpop(call.get_scalar(0, types.int64))


@register_intrinsic(count_trailing_zeros, types.int64)
def _emit_count_trailing_zeros(call: LoweringContext) -> ir.Value:
    is_zero_undefined = INT1(0)
    return call.builder.cttz(call.get_scalar(0, types.int64), is_zero_undefined)
