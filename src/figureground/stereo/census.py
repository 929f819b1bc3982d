"""The matching cost: conversion to padded grayscale, the census descriptor and its distance.

The census transform (Zabih and Woodfill) records which neighbors are brighter than a pixel, so it
tolerates a difference in exposure between the cameras.
"""

from typing import NamedTuple

import numpy as np

from figureground._jit.compiler import kernel
from figureground._jit.simd import (
    UINT8_LANE_COUNT,
    UInt8Vector,
    absolute_difference,
    average,
    hamming_distance,
    jit_inline,
    maximum,
    minimum,
    splat,
    subtract_saturated,
    where,
)
from figureground._jit.simd.deinterleave import load_uint8_channels
from figureground._jit.simd.image_io import load_vector, store_vector
from figureground.frame import Image

BORDER = 4
"""The padding around a gray image: the largest offset that any window reads from its center."""

# (dy, dx) of the neighbors that give the two bytes of the census code.
INNER_OFFSETS = (-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)
OUTER_OFFSETS = (-2, 0), (-1, -2), (-1, 2), (0, -2), (0, 2), (1, -2), (1, 2), (2, 0)
NOISE_MARGIN = 1
"""A neighbor must be brighter by more than this, or textureless areas would have random bits."""

MAX_GRADIENT = 31
MAX_GRADIENT_COST = 8
TEXTURE_RADIUS = 3


class CensusDescriptor(NamedTuple):
    inner_bits: UInt8Vector
    outer_bits: UInt8Vector
    gradient: UInt8Vector
    """The clipped horizontal gradient plus `MAX_GRADIENT`. The census bits ignore contrast."""


def make_padded_gray(image: Image, padded_width: int) -> Image:
    """Convert a uint8 image to gray, and pad it so that no window needs a bounds check.

    Rows are extended to `padded_width`, and `BORDER` is added on all sides, by replication.
    """
    height, width = image.shape[:2]
    gray = np.empty((height + 2 * BORDER, padded_width + 2 * BORDER), np.uint8)
    if image.ndim == 2:
        gray[BORDER:-BORDER, BORDER : BORDER + width] = image
    else:
        has_contiguous_rows = image[0].flags.c_contiguous
        _convert_to_gray(image if has_contiguous_rows else np.ascontiguousarray(image), gray)
    gray[:, :BORDER], gray[:, BORDER + width :] = gray[:, [BORDER]], gray[:, [BORDER + width - 1]]
    gray[:BORDER], gray[-BORDER:] = gray[BORDER], gray[-BORDER - 1]
    return gray


@kernel
def _convert_to_gray(image: Image, gray: Image) -> None:
    """Red and blue have equal weights, so BGR and RGB give the same result."""
    height, width, channel_count = image.shape
    for y in range(height):
        for x in range(0, width, UINT8_LANE_COUNT):
            blue, green, red = (
                load_uint8_channels(image, y, x, 3)
                if channel_count == 3
                else load_uint8_channels(image, y, x, 4)
            )
            store_vector(gray, BORDER + y, BORDER + x, average(average(blue, red), green))


@jit_inline
def load_gray(gray: Image, y: int, x: int) -> UInt8Vector:
    """Load from the result of `make_padded_gray`, at the coordinates of the unpadded image."""
    return load_vector(gray, BORDER + y, BORDER + x)


@jit_inline
def _compute_census_bits(
    gray: Image, y: int, x: int, offsets: tuple[tuple[int, int], ...]
) -> UInt8Vector:
    center, bits = load_gray(gray, y, x), splat(0, np.uint8)
    for dy, dx in offsets:
        is_brighter = center < subtract_saturated(load_gray(gray, y + dy, x + dx), NOISE_MARGIN)
        bits = bits + bits + where(is_brighter, np.uint8(1), 0)
    return bits


@jit_inline
def compute_descriptor(gray: Image, y: int, x: int) -> CensusDescriptor:
    left, right = load_gray(gray, y, x - 1), load_gray(gray, y, x + 1)
    increase = minimum(subtract_saturated(right, left), MAX_GRADIENT)
    decrease = minimum(subtract_saturated(left, right), MAX_GRADIENT)
    return CensusDescriptor(
        _compute_census_bits(gray, y, x, INNER_OFFSETS),
        _compute_census_bits(gray, y, x, OUTER_OFFSETS),
        MAX_GRADIENT + increase - decrease,
    )


@jit_inline
def compute_matching_cost(a: CensusDescriptor, b: CensusDescriptor) -> UInt8Vector:
    """Return a cost from 0 to 48. It is doubled, which reduces the rounding error of averages."""
    cost = (
        hamming_distance(a.inner_bits, b.inner_bits)
        + hamming_distance(a.outer_bits, b.outer_bits)
        + minimum(absolute_difference(a.gradient, b.gradient), MAX_GRADIENT_COST)
    )
    return cost + cost


@jit_inline
def compute_texture(gray: Image, y: int, x: int) -> UInt8Vector:
    """Return the largest horizontal gradient in a window. Vertical ones constrain no disparity."""
    max_gradient = splat(0, np.uint8)
    for row in range(y - TEXTURE_RADIUS, y + TEXTURE_RADIUS + 1):
        for column in range(x - TEXTURE_RADIUS, x + TEXTURE_RADIUS + 1):
            left, right = load_gray(gray, row, column - 1), load_gray(gray, row, column + 1)
            max_gradient = maximum(max_gradient, absolute_difference(left, right))
    return max_gradient
