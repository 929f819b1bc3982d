"""Loaders that convert the input pixels of one tile to an `Observation`.

There is one loader for each pixel format. It is inlined into the kernel that uses it, so no
converted copy of the frame is ever stored.
"""

from collections.abc import Callable
from typing import NamedTuple

from figureground._backend.colorspace import NEUTRAL_CHROMA, ColorTransform, MatrixRow
from figureground._jit.simd import (
    FloatVector,
    MaskVector,
    jit_inline,
    maximum,
    multiply_add,
    splat,
    where,
)
from figureground._jit.simd.deinterleave import load_channels
from figureground._jit.simd.image_io import is_uint8_image, load_pixels, load_subsampled
from figureground.frame import INVALID_DEPTH, Image, Mask

MAX_DEPTH = 10_000.0
"""Meters. Sensors report a larger value for infinity, so it is treated as invalid."""


class Observation(NamedTuple):
    """The input values of a pixel in one frame. None is negative.

    Color is full-range BT.601 YUV in 8-bit levels.
    """

    luma: FloatVector
    u: FloatVector
    v: FloatVector
    depth: FloatVector
    """Meters, or 0 where the depth is invalid."""
    is_frozen: MaskVector
    """Whether the caller has disabled model updates at this pixel."""


class InputBuffers(NamedTuple):
    """The images of one frame, and the parameters that the loaders need to convert them."""

    color: tuple[Image, ...]
    """One gray or interleaved image, or the Y, U and V planes."""
    color_transform: ColorTransform
    depth: Image
    depth_unit: FloatVector
    """Meters per unit of `depth`."""
    freeze_mask: Mask
    """Nonzero where the model must not be updated. An empty array freezes no pixel."""


type ChannelTriple = tuple[FloatVector, FloatVector, FloatVector]

type ColorLoader = Callable[[InputBuffers, int, int], ChannelTriple]
"""`(inputs, y, x)` to YUV."""

type DepthLoader = Callable[[InputBuffers, int, int], FloatVector]
"""`(inputs, y, x)` to meters."""


@jit_inline
def _scale_to_level(sample: FloatVector, inputs: InputBuffers) -> FloatVector:
    if is_uint8_image(inputs.color[0]):
        return sample
    transform = inputs.color_transform
    # For a 16-bit image made from an 8-bit one, division is exact; multiplication by the
    # reciprocal is not.
    return maximum((sample - transform.black_point) / transform.raw_units_per_level, 0.0)


@jit_inline
def _apply_matrix_row(
    first: FloatVector, second: FloatVector, third: FloatVector, row: MatrixRow
) -> FloatVector:
    total = multiply_add(row.first_weight, first, row.offset)
    return multiply_add(row.third_weight, third, multiply_add(row.second_weight, second, total))


@jit_inline
def _convert_to_yuv(samples: ChannelTriple, inputs: InputBuffers) -> ChannelTriple:
    first = _scale_to_level(samples[0], inputs)
    second = _scale_to_level(samples[1], inputs)
    third = _scale_to_level(samples[2], inputs)
    transform = inputs.color_transform
    return (
        _apply_matrix_row(first, second, third, transform.luma),
        _apply_matrix_row(first, second, third, transform.u),
        _apply_matrix_row(first, second, third, transform.v),
    )


@jit_inline
def load_three_channels(inputs: InputBuffers, y: int, x: int) -> ChannelTriple:
    """Load interleaved BGR or RGB pixels."""
    samples = load_channels(inputs.color[0], y, x, 3)
    return _convert_to_yuv(samples, inputs)


@jit_inline
def load_four_channels(inputs: InputBuffers, y: int, x: int) -> ChannelTriple:
    """Load interleaved BGRA or RGBA pixels, ignoring alpha."""
    samples = load_channels(inputs.color[0], y, x, 4)
    return _convert_to_yuv(samples, inputs)


@jit_inline
def load_yuv420(inputs: InputBuffers, y: int, x: int) -> ChannelTriple:
    """Load planar YUV pixels whose chroma is subsampled by 2 in both directions."""
    planes = inputs.color
    samples = (
        load_pixels(planes[0], y, x),
        load_subsampled(planes[1], y, x),
        load_subsampled(planes[2], y, x),
    )
    luma, u, v = _convert_to_yuv(samples, inputs)
    # Limited-range video may contain samples outside its nominal range.
    return maximum(luma, 0.0), maximum(u, 0.0), maximum(v, 0.0)


@jit_inline
def load_gray(inputs: InputBuffers, y: int, x: int) -> ChannelTriple:
    """Load single-channel pixels, with neutral chroma."""
    luma = _scale_to_level(load_pixels(inputs.color[0], y, x), inputs)
    return luma, splat(NEUTRAL_CHROMA), splat(NEUTRAL_CHROMA)


@jit_inline
def load_missing_color(inputs: InputBuffers, y: int, x: int) -> ChannelTriple:
    """Return black, for a frame without color."""
    return splat(0.0), splat(NEUTRAL_CHROMA), splat(NEUTRAL_CHROMA)


@jit_inline
def load_depth_image(inputs: InputBuffers, y: int, x: int) -> FloatVector:
    """Load depth in meters, with 0 for every invalid value."""
    sample = load_pixels(inputs.depth, y, x)
    meters = sample * inputs.depth_unit
    # Every comparison with NaN is false, so NaN also becomes 0.
    return where((meters > 0.0) & (meters < MAX_DEPTH) & (sample != INVALID_DEPTH), meters, 0.0)


@jit_inline
def load_missing_depth(inputs: InputBuffers, y: int, x: int) -> FloatVector:
    """Return invalid depth, for a frame without depth."""
    return splat(0.0)


@jit_inline
def load_observation(
    load_color: ColorLoader, load_depth: DepthLoader, inputs: InputBuffers, y: int, x: int
) -> Observation:
    """Load the tile that starts at pixel (`x`, `y`)."""
    frozen = load_pixels(inputs.freeze_mask, y, x) if len(inputs.freeze_mask) else splat(0.0)
    depth = load_depth(inputs, y, x)
    luma, u, v = load_color(inputs, y, x)
    return Observation(luma, u, v, depth, frozen > 0.0)
