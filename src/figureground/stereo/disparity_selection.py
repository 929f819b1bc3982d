"""From aggregated costs to disparities: winner-take-all, validation, subpixel fit and filtering."""

import math

import numpy as np

from figureground._jit.simd import (
    LANE_COUNT,
    UINT8_LANE_COUNT,
    FloatVector,
    UInt8Vector,
    absolute_difference,
    clip,
    jit_inline,
    mask_first_lanes,
    maximum,
    minimum,
    splat,
    where,
)
from figureground._jit.simd.image_io import load_pixels, load_vector, store_vector
from figureground.frame import Image
from figureground.stereo.aggregation import STEP_PENALTY, GrayPair
from figureground.stereo.census import compute_texture

MIN_TEXTURE = 3
UNIQUENESS_MARGIN = 8
"""The best disparity must cost at least this much less than any that is not adjacent to it."""
MIN_COST_SLOPE = 8.0
"""A shallower minimum is mostly noise, so this bound reduces its subpixel offset."""

FILTER_RADIUS = 4
FILTER_STRIDE = 2
"""Adjacent pixels have correlated errors, so the filter samples every second one: 25 in total."""
FILTER_TOLERANCE = 1.0
MIN_INLIER_COUNT = 12

INVALID_DISPARITY = 255
SCRATCH_ROW_COUNT = 4
# The rows of the scratch buffer: the best disparity of each view, and the cost at the left view's
# disparity − 1 and + 1, relative to the minimum.
_RIGHT_DISPARITY, _LEFT_DISPARITY, _LOWER_COST, _UPPER_COST = range(SCRATCH_ROW_COUNT)


@jit_inline
def _find_min_cost(
    pair: GrayPair, total_costs: Image, x: int, shear: int
) -> tuple[UInt8Vector, UInt8Vector]:
    """Return the best disparity and its cost: for the left view if `shear` is 0, the right if 1."""
    best, min_cost, candidate = splat(0, np.uint8), splat(255, np.uint8), splat(0, np.uint8)
    for d in range(min(pair.disparity_count, pair.width - x) if shear else pair.disparity_count):
        cost = load_vector(total_costs, d, x + shear * d)
        if shear:
            cost = where(mask_first_lanes(pair.width - x - d), cost, 255)
        best = where(cost < min_cost, candidate, best)
        min_cost = minimum(min_cost, cost)
        candidate = candidate + 1
    return best, min_cost


@jit_inline
def _select_and_validate(
    pair: GrayPair, total_costs: Image, scratch: Image, y: int, x: int
) -> None:
    """Write one vector of integer disparities to `scratch`, with the costs next to each."""
    best, min_cost = _find_min_cost(pair, total_costs, x, 0)
    # Disparity 0 has no lower neighbor. Using the upper one twice gives a subpixel offset of 0.
    lower, upper = where(best == 0, 1, best - 1), best + 1
    lower_cost = upper_cost = second_cost = right_disparity = splat(255, np.uint8)
    candidate = splat(0, np.uint8)
    for d in range(pair.disparity_count):
        cost = load_vector(total_costs, d, x)
        lower_cost = where(candidate == lower, cost, lower_cost)
        upper_cost = where(candidate == upper, cost, upper_cost)
        is_adjacent = absolute_difference(candidate, best) <= 1
        second_cost = minimum(second_cost, where(is_adjacent, 255, cost))
        reverse_match = load_vector(scratch, _RIGHT_DISPARITY, pair.disparity_count + x - d)
        right_disparity = where(candidate == best, reverse_match, right_disparity)
        candidate = candidate + 1

    is_valid = (
        # Left-right consistency.
        (absolute_difference(right_disparity, best) <= 1)
        & (right_disparity < INVALID_DISPARITY)
        & (second_cost - min_cost >= UNIQUENESS_MARGIN)
        & (compute_texture(pair.left, y, x) >= MIN_TEXTURE)
        # At the end of the search range, the true minimum may lie outside it.
        & (best < pair.disparity_count - 1)
        & mask_first_lanes(pair.width - x)
    )
    store_vector(scratch, _LEFT_DISPARITY, x, where(is_valid, best, INVALID_DISPARITY))
    store_vector(scratch, _LOWER_COST, x, lower_cost - min_cost)
    store_vector(scratch, _UPPER_COST, x, upper_cost - min_cost)


@jit_inline
def _compute_subpixel_offset(lower_cost: FloatVector, upper_cost: FloatVector) -> FloatVector:
    """Fit a symmetric V to three costs, since census costs grow linearly around their minimum.

    Each of the two passes has added `STEP_PENALTY` to both neighbors. It is subtracted because it
    would bias every result toward an integer.
    """
    slope = maximum(maximum(lower_cost, upper_cost) - 2.0 * STEP_PENALTY, MIN_COST_SLOPE)
    return clip(0.5 * (lower_cost - upper_cost) / slope, -0.5, 0.5)


@jit_inline
def select_row(
    pair: GrayPair, total_costs: Image, scratch: Image, y: int, raw_disparities: Image
) -> None:
    """Write row `y` of `raw_disparities`, which has a border of `FILTER_RADIUS`.

    `scratch` has the shape `SCRATCH_ROW_COUNT` × (disparity count + padded width), and must be
    initialized with `INVALID_DISPARITY`.
    """
    for x in range(0, pair.width, UINT8_LANE_COUNT):
        right_disparity = _find_min_cost(pair, total_costs, x, 1)[0]
        store_vector(scratch, _RIGHT_DISPARITY, pair.disparity_count + x, right_disparity)
        _select_and_validate(pair, total_costs, scratch, y, x)
    for x in range(0, pair.width, LANE_COUNT):
        best = load_pixels(scratch, _LEFT_DISPARITY, x)
        offset = _compute_subpixel_offset(
            load_pixels(scratch, _LOWER_COST, x), load_pixels(scratch, _UPPER_COST, x)
        )
        refined = where(best < INVALID_DISPARITY, best + offset, math.nan)
        store_vector(raw_disparities, FILTER_RADIUS + y, FILTER_RADIUS + x, refined)


@jit_inline
def filter_row(raw_disparities: Image, y: int, filtered: Image) -> None:
    """Remove speckles from row `y`, and smooth it.

    Each disparity becomes the mean of the neighbors within `FILTER_TOLERANCE` of it, or NaN if
    there are fewer than `MIN_INLIER_COUNT`. `raw_disparities` has a NaN border of `FILTER_RADIUS`,
    and the rows of both arrays are padded to whole vectors.
    """
    for x in range(0, filtered.shape[1], LANE_COUNT):
        center = load_pixels(raw_disparities, FILTER_RADIUS + y, FILTER_RADIUS + x)
        inlier_count = total = splat(0.0)
        for dy in range(0, 2 * FILTER_RADIUS + 1, FILTER_STRIDE):
            for dx in range(0, 2 * FILTER_RADIUS + 1, FILTER_STRIDE):
                neighbor = load_pixels(raw_disparities, y + dy, x + dx)
                is_inlier = abs(neighbor - center) <= FILTER_TOLERANCE
                inlier_count = where(is_inlier, inlier_count + 1.0, inlier_count)
                total = where(is_inlier, total + neighbor, total)
        mean = where(inlier_count >= MIN_INLIER_COUNT, total / inlier_count, math.nan)
        store_vector(filtered, y, x, mean)
