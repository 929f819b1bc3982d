"""Cost aggregation along the vertical direction.

This is the recurrence of Hirschmüller's semi-global matching (SGM). Instead of many straight
paths, there is one downward and one upward pass. Each pixel receives the average message of four
pixels in the previous row, so its support region also widens horizontally. The pixels of a row do
not depend on each other, so the row is vectorized.
"""

from typing import NamedTuple

import numpy as np

from figureground._jit.simd import (
    UINT8_LANE_COUNT,
    UInt8Vector,
    absolute_difference,
    average,
    jit_inline,
    mask_first_lanes,
    minimum,
    splat,
    where,
)
from figureground._jit.simd.image_io import load_vector, store_vector
from figureground.frame import Image
from figureground.stereo.census import (
    MAX_GRADIENT,
    CensusDescriptor,
    compute_descriptor,
    compute_matching_cost,
    load_gray,
)

# A total cost, which is a matching cost plus two messages up to `JUMP_PENALTY`, must fit a uint8.
STEP_PENALTY = 16
"""SGM's P1: the penalty for a disparity change of 1."""
JUMP_PENALTY = 80
"""SGM's P2: the penalty for a larger change."""
JUMP_PENALTY_AT_EDGE = 28
EDGE_THRESHOLD = 12
"""An intensity difference between two rows that exceeds this is an edge."""

MESSAGE_PADDING = UINT8_LANE_COUNT
"""Zero columns on each side of a row of messages. A whole vector of them preserves alignment."""

STRIP_HEIGHT = 32
"""The number of rows that one downward and one upward pass cover."""

DOWN, UP = 1, -1


class GrayPair(NamedTuple):
    """Two results of `make_padded_gray`, their unpadded size, and the disparity search range."""

    left: Image
    right: Image
    height: int
    width: int
    disparity_count: int


class AggregationBuffers(NamedTuple):
    """The uint8 buffers of one thread.

    In their shapes, D is the disparity count, W is the padded width and L is `UINT8_LANE_COUNT`.
    """

    right_descriptors: Image
    """3 × (D + W). The first D columns represent pixels to the left of the image."""
    messages: Image
    """2 × D × (W + 2 · `MESSAGE_PADDING`): incoming and outgoing, alternating with row parity."""
    path_costs: Image
    """D × L: the path costs of the current vector of pixels."""
    downward_costs: Image
    """`STRIP_HEIGHT` × (W / L) × D × L: the path costs of the downward pass."""
    total_costs: Image
    """D × (W + L): the aggregated costs of the latest row of the upward pass."""


@jit_inline
def clear_messages(pair: GrayPair, buffers: AggregationBuffers, y: int) -> None:
    """Zero the incoming messages of row `y`, which starts a pass."""
    messages = buffers.messages[y % 2]
    for d in range(pair.disparity_count):
        for x in range(0, pair.width, UINT8_LANE_COUNT):
            store_vector(messages, d, MESSAGE_PADDING + x, splat(0, np.uint8))


@jit_inline
def _compute_right_descriptors(pair: GrayPair, y: int, descriptors: Image) -> None:
    for x in range(pair.disparity_count):
        descriptors[2, x] = MAX_GRADIENT
    for x in range(0, pair.width, UINT8_LANE_COUNT):
        inner_bits, outer_bits, gradient = compute_descriptor(pair.right, y, x)
        store_vector(descriptors, 0, pair.disparity_count + x, inner_bits)
        store_vector(descriptors, 1, pair.disparity_count + x, outer_bits)
        store_vector(descriptors, 2, pair.disparity_count + x, gradient)


@jit_inline
def _average_messages(messages: Image, d: int, x: int) -> UInt8Vector:
    """Return the mean of the messages from columns `x` ± 1 and `x` ± 2."""
    column = MESSAGE_PADDING + x
    inner = average(load_vector(messages, d, column - 1), load_vector(messages, d, column + 1))
    outer = average(load_vector(messages, d, column - 2), load_vector(messages, d, column + 2))
    return average(inner, outer)


@jit_inline
def _store_messages(
    path_costs: Image, min_cost: UInt8Vector, jump_penalty: UInt8Vector, messages: Image, x: int
) -> None:
    """Store the minimum cost of reaching each disparity: with no change, a step or a jump."""
    last = len(path_costs) - 1
    previous_cost = cost = load_vector(path_costs, 0, 0) - min_cost
    for d in range(last + 1):
        next_cost = load_vector(path_costs, min(d + 1, last), 0) - min_cost
        step_cost = minimum(previous_cost, next_cost) + STEP_PENALTY
        message = minimum(minimum(cost, jump_penalty), step_cost)
        store_vector(messages, d, MESSAGE_PADDING + x, message)
        previous_cost, cost = cost, next_cost


@jit_inline
def aggregate_row(
    pair: GrayPair, buffers: AggregationBuffers, y: int, direction: int, strip_row: int
) -> None:
    """Advance a pass by one row.

    The downward pass writes `downward_costs[strip_row]`. The upward pass reads it, and writes
    `total_costs`.
    """
    incoming, outgoing = buffers.messages[y % 2], buffers.messages[1 - y % 2]
    descriptors = buffers.right_descriptors
    _compute_right_descriptors(pair, y, descriptors)
    for x in range(0, pair.width, UINT8_LANE_COUNT):
        left = compute_descriptor(pair.left, y, x)
        downward_costs = buffers.downward_costs[strip_row, x // UINT8_LANE_COUNT]
        min_cost = splat(255, np.uint8)
        for d in range(pair.disparity_count):
            column = pair.disparity_count + x - d
            right = CensusDescriptor(
                load_vector(descriptors, 0, column),
                load_vector(descriptors, 1, column),
                load_vector(descriptors, 2, column),
            )
            message = _average_messages(incoming, d, x)
            path_cost = compute_matching_cost(left, right) + message
            store_vector(buffers.path_costs, d, 0, path_cost)
            min_cost = minimum(min_cost, path_cost)
            if direction == DOWN:
                store_vector(downward_costs, d, 0, path_cost)
            else:
                store_vector(buffers.total_costs, d, x, load_vector(downward_costs, d, 0) + message)

        # Depth discontinuities tend to coincide with intensity edges.
        gray, next_gray = load_gray(pair.left, y, x), load_gray(pair.left, y + direction, x)
        is_smooth = absolute_difference(gray, next_gray) <= EDGE_THRESHOLD
        jump_penalty = where(is_smooth, np.uint8(JUMP_PENALTY), JUMP_PENALTY_AT_EDGE)
        # A penalty of 0 makes the lanes past the end of the row send messages of 0.
        jump_penalty = where(mask_first_lanes(pair.width - x), jump_penalty, 0)
        _store_messages(buffers.path_costs, min_cost, jump_penalty, outgoing, x)
