"""Splitting of regions in which people touch side by side, by vertical projection.

The column profile of such a region has two tall peaks, each from a head to the feet. Between them
is a valley, a short column from the shoulders to the hands. Erasing that column splits the region.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from figureground._jit.compiler import kernel
from figureground._jit.simd import jit_inline
from figureground._regions.run_length import SpanArray
from figureground.frame import Mask
from figureground.tracking.moments import NO_LABEL, SpanLabels

type ColumnValues = NDArray[np.int32]
"""One value for each column of each profiled region, with the regions concatenated."""
type ProfileRanges = NDArray[Any]
"""One `_PROFILE_RANGE_DTYPE` record for each region."""

# Relative to the height of the taller peak:
MIN_PEAK_HEIGHT_RATIO = 0.6
MIN_PEAK_DISTANCE_RATIO, MAX_PEAK_DISTANCE_RATIO = 0.18, 0.7
# Relative to the height of the shorter peak:
MAX_VALLEY_HEIGHT_RATIO = 0.6
MIN_NOTCH_DEPTH_RATIO = 0.08
"""How far both heads must rise above the top of the valley. A pair of legs has no such notch."""

MIN_SIDE_AREA_RATIO = 0.3
"""The smallest ratio of the profile areas on the two sides of the split column."""
MIN_REGION_HEIGHT = 16
"""Pixels. A shorter region has too coarse a contour to split."""

_NO_COLUMN = -1
_MAX_SAMPLED_ROWS = 40
"""Taller regions are subsampled to this many rows, which resolves a contour well enough."""
_PROFILE_RANGE_DTYPE = np.dtype(
    [
        ("offset", np.int32),  # The index of the region's first column in `ColumnValues`.
        ("left", np.int32),  # The image column of the region's left edge.
        ("width", np.int32),  # 0 for a region that is not profiled.
        ("split_column", np.int32),  # The image column to erase, or `_NO_COLUMN`.
        ("row_step", np.int32),
    ]
)


def split_by_contour(
    mask: Mask, boxes: NDArray[np.float64], spans: SpanArray, labels: SpanLabels
) -> Mask | None:
    """Return a copy of `mask` with at most one column erased per region, or None if none splits.

    `boxes`, `spans` and `labels` are those of a `RegionExtractor` that has processed `mask`.
    """
    ranges = np.empty(len(boxes), _PROFILE_RANGE_DTYPE)
    column_count = _assign_profile_ranges(boxes, ranges)
    if not column_count:
        return None
    tops, heights = np.zeros((2, column_count), np.int32)
    if not _find_split_columns(spans, labels, ranges, tops, heights):
        return None
    mask = mask.copy()
    _erase_split_columns(spans, labels, ranges, mask)
    return mask


@kernel
def _assign_profile_ranges(boxes: NDArray[np.float64], ranges: ProfileRanges) -> int:
    """Reserve columns for each region whose box could hold two people, and return their total."""
    column_count = 0
    for label in range(len(boxes)):
        width = int(boxes[label, 2] - boxes[label, 0])
        height = int(boxes[label, 3] - boxes[label, 1])
        is_candidate = (
            height >= MIN_REGION_HEIGHT
            and 2 * MIN_PEAK_DISTANCE_RATIO <= width / height <= 3 * MAX_PEAK_DISTANCE_RATIO
        )
        profile = ranges[label]
        profile.offset, profile.left = column_count, boxes[label, 0]
        profile.width = width * is_candidate
        profile.split_column, profile.row_step = _NO_COLUMN, 1 + height // _MAX_SAMPLED_ROWS
        column_count += profile.width
    return column_count


@kernel
def _find_split_columns(
    spans: SpanArray,
    labels: SpanLabels,
    ranges: ProfileRanges,
    tops: ColumnValues,
    heights: ColumnValues,
) -> int:
    """Set `split_column` in `ranges`, and return the number of regions that have one."""
    _project_columns(spans, labels, ranges, tops, heights)
    split_count = 0
    for label in range(len(ranges)):
        profile = ranges[label]
        start, end = profile.offset, profile.offset + profile.width
        peak = start
        for column in range(start, end):
            peak = column if heights[column] > heights[peak] else peak
        if start == end or heights[peak] == 0:
            continue
        for step in (-1, 1):
            valley = _find_valley(tops, heights, peak, end if step > 0 else start - 1, step)
            if valley != _NO_COLUMN and _is_balanced_split(heights, start, valley, end):
                profile.split_column = valley - start + profile.left
                split_count += 1
                break
    return split_count


@jit_inline
def _project_columns(
    spans: SpanArray,
    labels: SpanLabels,
    ranges: ProfileRanges,
    tops: ColumnValues,
    heights: ColumnValues,
) -> None:
    """Fill the zeroed `tops` and `heights` with each column's first row and vertical extent."""
    for index in range(len(spans)):
        if labels[index] == NO_LABEL:
            continue
        span = spans[index]
        profile, y = ranges[labels[index]], span["y"]
        if profile.width and np.uint32(y) % np.uint32(profile.row_step) == 0:
            shift = profile.offset - profile.left
            for column in range(np.uint32(span["start"] + shift), np.uint32(span["end"] + shift)):
                if heights[column] == 0:
                    tops[column] = y
                heights[column] = y + 1 - tops[column]


@jit_inline
def _find_valley(tops: ColumnValues, heights: ColumnValues, peak: int, stop: int, step: int) -> int:
    """Return the shortest column between `peak` and a second peak in the direction `step`."""
    valley = peak
    for column in range(peak + step, stop, step):
        distance_ratio, height = abs(column - peak) / heights[peak], heights[column]
        if distance_ratio > MAX_PEAK_DISTANCE_RATIO:
            break
        if height < heights[valley]:
            valley = column
        elif (
            distance_ratio >= MIN_PEAK_DISTANCE_RATIO
            and height >= MIN_PEAK_HEIGHT_RATIO * heights[peak]
            and heights[valley] <= MAX_VALLEY_HEIGHT_RATIO * height
            and (
                heights[valley] == 0
                or tops[valley] - max(tops[column], tops[peak]) >= MIN_NOTCH_DEPTH_RATIO * height
            )
        ):
            return valley
    return _NO_COLUMN


@jit_inline
def _is_balanced_split(heights: ColumnValues, start: int, valley: int, end: int) -> bool:
    left_area = right_area = 0
    for column in range(start, end):
        left_area += heights[column] * (column < valley)
        right_area += heights[column] * (column > valley)
    return min(left_area, right_area) >= MIN_SIDE_AREA_RATIO * max(left_area, right_area)


@kernel
def _erase_split_columns(
    spans: SpanArray, labels: SpanLabels, ranges: ProfileRanges, mask: Mask
) -> None:
    for index in range(len(spans)):
        if labels[index] != NO_LABEL:
            span, split_column = spans[index], ranges[labels[index]].split_column
            if span["start"] <= split_column < span["end"]:
                mask[span["y"], split_column] = 0
