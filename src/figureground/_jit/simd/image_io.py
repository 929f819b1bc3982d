"""Vector loads and stores on the rows of an image.

The row stride is arbitrary, but on a CPU the pixels of a row must be contiguous.

`load_pixels`, `load_subsampled` and `store_mask` check bounds: a vector that extends past the end
of its row accesses no memory outside the image, and its excess lanes load 0. The other functions
do not, so the caller must pad the image. Their negative indices address the padding, and do not
wrap around.
"""

from collections.abc import Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from figureground._jit.simd.intrinsics import LoweringContext, register_intrinsic
from figureground._jit.simd.types import (
    FLOAT32,
    INT1,
    INT8,
    INT32,
    LANE_COUNT,
    UINT8_LANE_COUNT,
    FloatVector,
    MaskVector,
    UInt8Vector,
    float_vector,
    get_lane_index,
    make_vector_type,
    uint8_vector,
)
from figureground.frame import Image, Mask

_PREFETCH_DISTANCE = 512
"""In pixels. The hardware prefetcher starts too late for loops as short as one image row."""


def read_pixel(image: Image, y: int, x: int) -> FloatVector:
    """Return one pixel as float32, or 0 past the end of the row. For Python code only."""
    return np.float32(image[y, x] if x < image.shape[1] else 0)


def load_pixels(image: Image, y: int, x: int) -> FloatVector:
    """Load pixels of a single-channel image, starting at column `x`."""
    return read_pixel(image, y, x + get_lane_index())


def load_subsampled(image: Image, y: int, x: int) -> FloatVector:
    """Load from a plane with one sample per 2×2 pixels. `y` and `x` are at full resolution."""
    return read_pixel(image, y // 2, (x + get_lane_index()) // 2)


def is_uint8_image(image: Image) -> bool:
    """Unlike `image.itemsize`, the result is a compile-time constant."""
    return image.dtype == np.uint8


def store_mask(mask: Mask, y: int, x: int, foreground: MaskVector) -> None:
    """Store 255 for the lanes that are set in `foreground`, and 0 for the others."""
    if (column := x + get_lane_index()) < mask.shape[1]:
        mask[y, column] = 255 if foreground else 0


def load_vector(plane: Mask, y: int, x: int) -> UInt8Vector:
    """Load pixels of a padded uint8 plane without conversion."""
    return np.uint8(plane[y, x])


def store_vector(plane: Image, y: int, x: int, value: UInt8Vector | FloatVector) -> None:
    """Store `value` without conversion in a padded plane of the same dtype. For CPUs only."""
    plane[y, x] = value


def fill_row(plane: Mask, y: int, start: int, end: int, value: int) -> None:
    """Set columns `start` to `end` − 1 of row `y` to `value`. For CPUs only."""
    plane[y, max(start, 0) : max(end, 0)] = value


# In the emitters below, arguments 0, 1 and 2 of the call are the image, `y` and `x`.


def emit_thread_column(call: LoweringContext) -> ir.Value:
    """Return the column of a GPU thread's pixel."""
    return call.builder.add(call.get_scalar(2), call.get_lane_index())


def emit_remaining_columns(call: LoweringContext, x: ir.Value) -> ir.Value:
    """Return the width of the image minus `x`."""
    return call.builder.sub(call.builder.extract_value(call.get_array(0).shape, 1), x)


def _emit_is_in_row(call: LoweringContext, x: ir.Value) -> ir.Value:
    return call.builder.icmp_signed(">", emit_remaining_columns(call, x), x.type(0))


def emit_pixel_load(
    call: LoweringContext, y: ir.Value, x: ir.Value, *channel: ir.Value
) -> ir.Value:
    """Emit `read_pixel` for a GPU thread, which handles any strides at the same speed."""
    builder, context, dtype = call.builder, call.target_context, call.arg_types[0].dtype
    result = cgutils.alloca_once_value(builder, FLOAT32(0))
    with builder.if_then(_emit_is_in_row(call, x), likely=True):
        pointer_type = context.get_data_type(dtype).as_pointer()
        sample = builder.load(builder.bitcast(call.get_address(0, y, x, *channel), pointer_type))
        builder.store(context.cast(builder, sample, dtype, types.float32), result)
    return builder.load(result)


def emit_row_load(
    call: LoweringContext, y: ir.Value, x: ir.Value, pixel_count: int, channel_count: int = 1
) -> ir.Value:
    """Load `pixel_count` pixels as one vector of the image's dtype, with a bounds check."""
    return call.load(emit_row_pointer(call, y, x, pixel_count, channel_count))


def emit_row_pointer(
    call: LoweringContext, y: ir.Value, x: ir.Value, pixel_count: int, channel_count: int
) -> ir.Value:
    """Return a pointer to `pixel_count` pixels, or to a zero-padded copy if the row has fewer."""
    builder, dtype = call.builder, call.arg_types[0].dtype
    element = call.target_context.get_data_type(dtype)
    vector_type = make_vector_type(element, pixel_count * channel_count)
    pixel_bytes = channel_count * dtype.bitwidth // 8
    source = builder.gep(call.get_address(0, y), [builder.mul(x, x.type(pixel_bytes))])
    remaining = emit_remaining_columns(call, x)
    call.prefetch(builder.gep(source, [INT32(_PREFETCH_DISTANCE * pixel_bytes)]))
    entry_block = builder.block
    with cgutils.if_unlikely(builder, builder.icmp_signed("<", remaining, x.type(pixel_count))):
        buffer = cgutils.alloca_once(builder, vector_type)
        cgutils.memset(builder, buffer, x.type(pixel_count * pixel_bytes), 0)
        cgutils.raw_memcpy(builder, buffer, source, remaining, pixel_bytes)
        copy, copy_block = builder.bitcast(buffer, source.type), builder.block
    pointer = builder.phi(source.type)
    pointer.add_incoming(source, entry_block)
    pointer.add_incoming(copy, copy_block)
    return builder.bitcast(pointer, vector_type.as_pointer())


def _select_as_floats(call: LoweringContext, samples: ir.Value, indices: Sequence[int]) -> ir.Value:
    selected = call.shuffle(samples, samples, indices)
    if selected.type.element == FLOAT32:
        return selected
    return call.builder.uitofp(selected, make_vector_type(FLOAT32))


def _emit_unchecked_pointer(call: LoweringContext) -> ir.Value:
    """Return a pointer to pixel (`y`, `x`). The row is contiguous, so its stride is not read."""
    element = call.target_context.get_data_type(call.arg_types[0].dtype)
    row = call.builder.bitcast(call.get_address(0, call.get_scalar(1)), element.as_pointer())
    return call.builder.gep(row, [call.get_scalar(2)])


@register_intrinsic(load_pixels, float_vector)
def _emit_load_pixels(call: LoweringContext) -> ir.Value:
    if call.on_gpu:
        return emit_pixel_load(call, call.get_scalar(1), emit_thread_column(call))
    samples = emit_row_load(call, call.get_scalar(1), call.get_scalar(2), LANE_COUNT)
    return _select_as_floats(call, samples, range(LANE_COUNT))


@register_intrinsic(load_subsampled, float_vector)
def _emit_load_subsampled(call: LoweringContext) -> ir.Value:
    indices = call.get_scalar(1), emit_thread_column(call) if call.on_gpu else call.get_scalar(2)
    y, x = (call.builder.lshr(index, cgutils.intp_t(1)) for index in indices)
    if call.on_gpu:
        return emit_pixel_load(call, y, x)
    samples = emit_row_load(call, y, x, LANE_COUNT // 2)
    return _select_as_floats(call, samples, [lane // 2 for lane in range(LANE_COUNT)])


@register_intrinsic(is_uint8_image, types.boolean)
def _emit_is_uint8_image(call: LoweringContext) -> ir.Value:
    return INT1(call.arg_types[0].dtype == types.uint8)


@register_intrinsic(store_mask, types.void)
def _emit_store_mask(call: LoweringContext) -> None:
    builder, x = call.builder, emit_thread_column(call) if call.on_gpu else call.get_scalar(2)
    target, remaining = call.get_address(0, call.get_scalar(1), x), emit_remaining_columns(call, x)
    pixels = builder.sext(call.get_vector(3), call.get_lane_type(INT8))
    if call.on_gpu:
        with builder.if_then(_emit_is_in_row(call, x), likely=True):
            builder.store(pixels, target)
        return
    fits_in_row = builder.icmp_signed(">=", remaining, x.type(LANE_COUNT))
    with builder.if_else(fits_in_row, likely=True) as (full_vector, partial_vector):
        with full_vector:
            call.store(pixels, builder.bitcast(target, pixels.type.as_pointer()))
        with partial_vector:
            buffer = cgutils.alloca_once_value(builder, pixels)
            cgutils.raw_memcpy(builder, target, buffer, remaining, 1)


@register_intrinsic(load_vector, uint8_vector)
def _emit_load_vector(call: LoweringContext) -> ir.Value:
    pointer_type = make_vector_type(INT8, UINT8_LANE_COUNT).as_pointer()
    return call.load(call.builder.bitcast(_emit_unchecked_pointer(call), pointer_type))


@register_intrinsic(store_vector, types.void)
def _emit_store_vector(call: LoweringContext) -> None:
    value = call.args[3]
    call.store(value, call.builder.bitcast(_emit_unchecked_pointer(call), value.type.as_pointer()))


@register_intrinsic(fill_row, types.void)
def _emit_fill_row(call: LoweringContext) -> None:
    length = call.builder.sub(call.get_scalar(3), call.get_scalar(2))
    value = call.get_scalar(4, types.uint8)
    cgutils.memset(call.builder, _emit_unchecked_pointer(call), length, value)
