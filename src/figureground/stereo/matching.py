"""The stereo matcher's driver: its memory, and the parallel loops over horizontal strips.

Strips are matched independently, so the full cost volume is never in memory, and the result does
not depend on the number of threads.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from figureground._jit.compiler import parallel_kernel
from figureground._jit.simd import UINT8_LANE_COUNT, jit_inline
from figureground._jit.thread_pool import (
    WorkCounters,
    allocate_counters,
    claim_chunk,
    finish_chunk,
    spin_until_done,
)
from figureground.frame import Image
from figureground.stereo.aggregation import (
    DOWN,
    MESSAGE_PADDING,
    STRIP_HEIGHT,
    UP,
    AggregationBuffers,
    GrayPair,
    aggregate_row,
    clear_messages,
)
from figureground.stereo.census import make_padded_gray
from figureground.stereo.disparity_selection import (
    FILTER_RADIUS,
    INVALID_DISPARITY,
    SCRATCH_ROW_COUNT,
    filter_row,
    select_row,
)

MAX_DISPARITIES = 256
"""An integer disparity is stored in a uint8."""

STRIP_OVERLAP = 8
"""Each pass starts this many rows outside its strip, to accumulate support for the first rows."""

_MAX_STRIP_BYTES = 256 * 2**20
"""The limit on the path costs that all threads together store."""
_MAX_CACHED_BYTES = 32 * 2**20
_PAGE_BYTES = 4096


class MatcherWorkspace(NamedTuple):
    """The matcher's working memory.

    The fields of `AggregationBuffers` and the scratch buffer of `select_row` have a leading axis
    for the thread. All threads share `raw_disparities`.
    """

    right_descriptors: Image
    messages: Image
    path_costs: Image
    downward_costs: Image
    total_costs: Image
    scratch: Image
    raw_disparities: Image


_workspace_cache: dict[tuple[int, ...], MatcherWorkspace] = {}


def match_views(left: Image, right: Image, disparity_count: int, max_threads: int) -> Image:
    """Return the float32 disparity of each left pixel, or NaN, for two uint8 images of one size."""
    height, width = left.shape[:2]
    padded_width = _divide_up(width, UINT8_LANE_COUNT) * UINT8_LANE_COUNT
    max_concurrent_strips = _MAX_STRIP_BYTES // (STRIP_HEIGHT * padded_width * disparity_count)
    thread_count = min(max_threads, max(1, max_concurrent_strips), _divide_up(height, STRIP_HEIGHT))

    gray_views = make_padded_gray(left, padded_width), make_padded_gray(right, padded_width)
    pair = GrayPair(*gray_views, height, width, disparity_count)
    filtered = np.empty((height, padded_width), np.float32)
    with _acquire_workspace(thread_count, height, padded_width, disparity_count) as workspace:
        _match_strips(thread_count, pair, workspace, allocate_counters())
        _filter_strips(thread_count, workspace.raw_disparities, filtered)
    return np.ascontiguousarray(filtered[:, :width])


@contextmanager
def _acquire_workspace(
    thread_count: int, height: int, padded_width: int, disparity_count: int
) -> Iterator[MatcherWorkspace]:
    """The last small workspace is cached, since page faults would slow a small pair by 25%."""
    dimensions = thread_count, height, padded_width, disparity_count
    workspace = _workspace_cache.pop(dimensions, None) or _allocate_workspace(*dimensions)
    yield workspace
    if sum(buffer.nbytes for buffer in workspace) <= _MAX_CACHED_BYTES:
        _workspace_cache.clear()
        _workspace_cache[dimensions] = workspace


def _allocate_workspace(
    thread_count: int, height: int, padded_width: int, disparity_count: int
) -> MatcherWorkspace:
    lane_count = UINT8_LANE_COUNT

    def allocate_per_thread(*shape: int, fill_value: int = 0) -> Image:
        # The buffers are aligned to cache lines. They are at least a page apart, so that one core
        # does not prefetch what another writes.
        size = math.prod(shape)
        memory = np.zeros((thread_count, (size // _PAGE_BYTES + 3) * _PAGE_BYTES), np.uint8)
        if fill_value:
            memory.fill(fill_value)
        start = -memory.ctypes.data % lane_count
        return memory[:, start : start + size].reshape(thread_count, *shape)

    # A stride of an odd number of cache lines distributes a column over all sets of the cache.
    message_stride = (padded_width + 2 * MESSAGE_PADDING) | lane_count
    total_cost_stride = (padded_width + lane_count) | lane_count
    border = 2 * FILTER_RADIUS
    return MatcherWorkspace(
        right_descriptors=allocate_per_thread(3, disparity_count + padded_width),
        messages=allocate_per_thread(2, disparity_count, message_stride),
        path_costs=allocate_per_thread(disparity_count, lane_count),
        downward_costs=allocate_per_thread(
            STRIP_HEIGHT, padded_width // lane_count, disparity_count, lane_count
        ),
        total_costs=allocate_per_thread(disparity_count, total_cost_stride),
        scratch=allocate_per_thread(
            SCRATCH_ROW_COUNT, disparity_count + padded_width, fill_value=INVALID_DISPARITY
        ),
        raw_disparities=np.full((height + border, padded_width + border), np.nan, np.float32),
    )


@jit_inline
def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


@jit_inline
def _match_strip(
    pair: GrayPair, buffers: AggregationBuffers, scratch: Image, top: int, raw_disparities: Image
) -> None:
    bottom = min(top + STRIP_HEIGHT, pair.height)
    for direction in DOWN, UP:
        if direction == DOWN:
            start, stop = max(top - STRIP_OVERLAP, 0), bottom
        else:
            start, stop = min(bottom + STRIP_OVERLAP, pair.height) - 1, top - 1
        clear_messages(pair, buffers, start)
        for y in range(start, stop, direction):
            is_in_strip = top <= y < bottom
            # Overlap rows use strip row 0. The downward pass overwrites it afterward, and the
            # upward pass only reads it.
            aggregate_row(pair, buffers, y, direction, y - top if is_in_strip else 0)
            if is_in_strip and direction == UP:
                select_row(pair, buffers.total_costs, scratch, y, raw_disparities)


@parallel_kernel
def _match_strips(
    counters: WorkCounters,
    is_worker: bool,
    pair: GrayPair,
    workspace: MatcherWorkspace,
    buffer_counters: WorkCounters,
) -> bool:
    """Each thread that gets a strip claims its index into `workspace` from `buffer_counters`."""
    strip_count = _divide_up(pair.height, STRIP_HEIGHT)
    strip = claim_chunk(counters)
    if strip < strip_count:
        thread_index = claim_chunk(buffer_counters)
        buffers = AggregationBuffers(
            workspace.right_descriptors[thread_index],
            workspace.messages[thread_index],
            workspace.path_costs[thread_index],
            workspace.downward_costs[thread_index],
            workspace.total_costs[thread_index],
        )
        scratch = workspace.scratch[thread_index]
        while strip < strip_count:
            _match_strip(pair, buffers, scratch, strip * STRIP_HEIGHT, workspace.raw_disparities)
            finish_chunk(counters)
            strip = claim_chunk(counters)
    return spin_until_done(counters, strip_count, is_worker)


@parallel_kernel
def _filter_strips(
    counters: WorkCounters, is_worker: bool, raw_disparities: Image, filtered: Image
) -> bool:
    strip_count = _divide_up(len(filtered), STRIP_HEIGHT)
    strip = claim_chunk(counters)
    while strip < strip_count:
        for y in range(strip * STRIP_HEIGHT, min((strip + 1) * STRIP_HEIGHT, len(filtered))):
            filter_row(raw_disparities, y, filtered)
        finish_chunk(counters)
        strip = claim_chunk(counters)
    return spin_until_done(counters, strip_count, is_worker)
