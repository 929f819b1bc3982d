"""Bounds-checked loads from images with interleaved channels, such as OpenCV's BGR arrays."""

from collections.abc import Sequence
from itertools import product

from llvmlite import ir
from numba import types
from numba.core import cgutils

from figureground._jit.simd.image_io import (
    emit_pixel_load,
    emit_row_load,
    emit_row_pointer,
    emit_thread_column,
    read_pixel,
)
from figureground._jit.simd.intrinsics import LoweringContext, register_intrinsic
from figureground._jit.simd.types import (
    FLOAT32,
    INT8,
    INT32,
    LANE_COUNT,
    UINT8_LANE_COUNT,
    FloatVector,
    UInt8Vector,
    float_vector,
    get_lane_index,
    make_vector_type,
    uint8_vector,
)
from figureground.frame import Image

_BLOCK_BYTES = 16
"""Byte shuffles are fast only within 128-bit blocks of a register."""


def load_channels(
    image: Image, y: int, x: int, channel_count: int
) -> tuple[FloatVector, FloatVector, FloatVector]:
    """Load the first three channels. `channel_count` is `image.shape[2]`, and must be a literal."""
    column = x + get_lane_index()
    first, second, third = (read_pixel(image[..., channel], y, column) for channel in range(3))
    return first, second, third


def load_uint8_channels(
    image: Image, y: int, x: int, channel_count: int
) -> tuple[UInt8Vector, UInt8Vector, UInt8Vector]:
    """Like `load_channels` for a uint8 image, without conversion to float32."""
    first, second, third = image[y, x, :3]
    return first, second, third


@register_intrinsic(load_channels, types.UniTuple(float_vector, 3))
def _emit_load_channels(call: LoweringContext) -> ir.Value:
    y = call.get_scalar(1)
    if call.on_gpu:
        x = emit_thread_column(call)
        return call.make_result_tuple(
            [emit_pixel_load(call, y, x, cgutils.intp_t(channel)) for channel in range(3)]
        )
    channel_count = call.arg_types[3].literal_value
    pixels = emit_row_pointer(call, y, call.get_scalar(2), LANE_COUNT, channel_count)
    channels = [_extract_channel(call, pixels, channel, channel_count) for channel in range(3)]
    return call.make_result_tuple(channels)


@register_intrinsic(load_uint8_channels, types.UniTuple(uint8_vector, 3))
def _emit_load_uint8_channels(call: LoweringContext) -> ir.Value:
    y, x, channel_count = call.get_scalar(1), call.get_scalar(2), call.arg_types[3].literal_value
    samples = emit_row_load(call, y, x, UINT8_LANE_COUNT, channel_count)
    indices = range(samples.type.count)
    return call.make_result_tuple(
        [call.shuffle(samples, samples, indices[channel::channel_count]) for channel in range(3)]
    )


def _extract_channel(
    call: LoweringContext, pixels: ir.Value, channel: int, channel_count: int
) -> ir.Value:
    """Gather one channel from the pointer `pixels` into int32 lanes, then convert to float.

    Each 16-byte block of the result is shuffled from a 16-byte window of the source that contains
    its pixels. If they do not fit in one window, the results of several are combined.
    """
    builder = call.builder
    sample_bytes, element_bytes = call.arg_types[0].dtype.bitwidth // 8, INT32.width // 8
    pixel_bytes, pixels_per_block = channel_count * sample_bytes, _BLOCK_BYTES // element_bytes
    source = builder.bitcast(pixels, INT8.as_pointer())
    window_pointer_type = make_vector_type(INT8, _BLOCK_BYTES).as_pointer()
    result_bytes = LANE_COUNT * element_bytes
    result = zeros = make_vector_type(INT8, result_bytes)(None)
    for window_offset in range(0, pixels_per_block * pixel_bytes, _BLOCK_BYTES):
        # The default index selects a byte of `zeros`.
        windows, indices = [], [result_bytes] * result_bytes
        for block, first_pixel in enumerate(range(0, LANE_COUNT, pixels_per_block)):
            last_start = LANE_COUNT * pixel_bytes - _BLOCK_BYTES
            start = min(first_pixel * pixel_bytes + window_offset, last_start)
            address = builder.gep(source, [INT32(start)])
            windows.append(call.load(builder.bitcast(address, window_pointer_type)))
            block_pixels = range(first_pixel, first_pixel + pixels_per_block)
            for pixel, byte in product(block_pixels, range(sample_bytes)):
                offset = pixel * pixel_bytes + channel * sample_bytes + byte - start
                if 0 <= offset < _BLOCK_BYTES:
                    indices[pixel * element_bytes + byte] = block * _BLOCK_BYTES + offset
        result = builder.or_(result, call.shuffle(_concatenate(call, windows), zeros, indices))
    integers = builder.bitcast(result, make_vector_type(INT32))
    return builder.sitofp(integers, make_vector_type(FLOAT32))


def _concatenate(call: LoweringContext, vectors: Sequence[ir.Value]) -> ir.Value:
    if len(vectors) == 1:
        return vectors[0]
    middle = len(vectors) // 2
    low, high = _concatenate(call, vectors[:middle]), _concatenate(call, vectors[middle:])
    return call.shuffle(low, high, range(2 * low.type.count))
