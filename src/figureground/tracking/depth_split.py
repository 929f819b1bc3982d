"""Splitting of regions in which people overlap at different depths.

Each region is divided into the modes of its depth histogram, and the modes are then grouped into
objects. Unlike a search for depth edges between adjacent pixels, a histogram still separates two
people when an arm or a blurred edge connects them.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from figureground._jit.compiler import kernel
from figureground._jit.simd import jit_inline
from figureground._regions.run_length import SpanArray
from figureground.frame import INVALID_DEPTH, MILLIMETER, Image
from figureground.tracking.moments import (
    MOMENT_COUNT,
    NO_LABEL,
    MomentArray,
    SpanLabels,
    accumulate_span,
    make_region,
)
from figureground.tracking.region import InverseDepthFit, Region

MIN_DEPTH_STEP = 0.3
"""Meters. A smaller difference in depth may lie within one person."""
MIN_RELATIVE_DEPTH_STEP = 0.07
"""The same limit as a fraction of the depth, for long range, where sensor noise dominates."""
MAX_VALLEY_RATIO = 0.75
"""Between two modes, the histogram must fall below this fraction of the lower peak."""

# The minimum size of a second object, relative to the region's largest mode.
MIN_OCCLUDED_AREA_RATIO = 0.15
"""For an upright object behind another. A smaller mode is a limb."""
MIN_AREA_RATIO = 0.6
"""For any other object. Seen from above, a person's legs form a mode behind the torso."""
MIN_WIDTH_RATIO = 0.2
"""A narrower mode is a border of depth that is misregistered with the mask."""

_BIN_COUNT = 256
_MEAN_DEPTH_BIN = 80
"""Each histogram is scaled so that its region's mean depth falls in this bin."""
_MAX_MODE_COUNT = 6
_MIN_RUN_LENGTH = 3

# Columns of `tilt_sums`, which has one row for each region. The ratio of `_VERTICAL_DIFFERENCE_SUM`
# to `_PAIRED_DEPTH_SUM` is the relative change in depth per image row.
_SAMPLE_COUNT, _DEPTH_SUM, _PAIRED_DEPTH_SUM, _VERTICAL_DIFFERENCE_SUM, _CENTROID_Y = range(5)
# Columns of `mode_sums` after the moments. It has `_MAX_MODE_COUNT` rows for each region.
_INVERSE_DEPTH_SUM, _INVERSE_DEPTH_Y_SUM, _BOUNDARY_COUNT, _BOUNDARY_STEP_SUM = range(
    MOMENT_COUNT, MOMENT_COUNT + 4
)


class DepthMode(NamedTuple):
    """The pixels of one region that belong to one peak of its depth histogram.

    `boundary_step` is the mean difference in depth where they are adjacent to another mode.
    """

    region: Region
    depth: float
    boundary_step: float


@jit_inline
def is_depth_step(a: float, b: float, min_depth_step: float) -> bool:
    """Return whether the depths `a` and `b` differ enough to belong to different objects."""
    return abs(a - b) > max(min_depth_step, MIN_RELATIVE_DEPTH_STEP * min(a, b))


def split_by_depth(
    regions: list[Region],
    spans: SpanArray,
    labels: SpanLabels,
    depth: Image,
    min_depth_step: float,
    min_area: float,
) -> list[Region]:
    """Return `regions` with their `depth_fit`, and with one region for each object they contain.

    `regions`, `spans` and `labels` come from a `RegionExtractor`. `min_area` is in pixels.
    """
    split_regions = []
    modes_by_region = _find_modes(regions, spans, labels, depth)
    for region, modes in zip(regions, modes_by_region, strict=True):
        objects = _group_modes(modes, min_depth_step, min_area)
        if len(objects) < 2:
            objects = [region._replace(depth_fit=objects[0].depth_fit) if objects else region]
        split_regions += objects
    return split_regions


def _group_modes(modes: list[DepthMode], min_depth_step: float, min_area: float) -> list[Region]:
    """Group one region's modes into objects, largest first."""
    modes.sort(key=lambda mode: -mode.region.area)
    groups = modes[:1]
    for mode in modes[1:]:
        _, index = min((abs(group.depth - mode.depth), index) for index, group in enumerate(groups))
        nearest = groups[index]
        if (
            is_depth_step(mode.depth, nearest.depth, min_depth_step)
            and is_depth_step(mode.depth, mode.depth + mode.boundary_step, min_depth_step)
            and mode.region.area >= min_area
            and _is_large_enough(mode, modes[0])
        ):
            groups.append(mode)
        else:
            groups[index] = nearest._replace(region=nearest.region.union(mode.region))
    return [group.region for group in groups]


def _is_large_enough(mode: DepthMode, largest_mode: DepthMode) -> bool:
    """Return whether `mode` is large enough, relative to `largest_mode`, to be an object.

    A person who stands behind another is higher in the image, and may be mostly occluded.
    """
    near, far = mode.region, largest_mode.region
    if mode.depth > largest_mode.depth:
        near, far = far, near
    are_upright = all(region.cov_yy > 2 * region.cov_xx for region in (near, far))
    min_area_ratio = MIN_OCCLUDED_AREA_RATIO if are_upright and far.y <= near.y else MIN_AREA_RATIO
    area_ratio = mode.region.area / largest_mode.region.area
    width_ratio = area_ratio * largest_mode.region.box.length / mode.region.box.length
    return area_ratio >= min_area_ratio and width_ratio >= MIN_WIDTH_RATIO


def _find_modes(
    regions: list[Region], spans: SpanArray, labels: SpanLabels, depth: Image
) -> list[list[DepthMode]]:
    """Return the modes of each region. A region with no valid depth has none."""
    tilt_sums = np.zeros((len(regions), _CENTROID_Y + 1))
    tilt_sums[:, _CENTROID_Y] = [region.y for region in regions]
    histograms = np.zeros((len(regions), _BIN_COUNT), np.int32)
    mode_of_bin = np.empty((len(regions), _BIN_COUNT), np.int8)
    mode_sums = np.zeros((len(regions) * _MAX_MODE_COUNT, _BOUNDARY_STEP_SUM + 1))
    _measure_modes(spans, labels, depth, tilt_sums, histograms, mode_of_bin, mode_sums)

    meters_per_unit = MILLIMETER if depth.dtype == np.uint16 else 1.0
    modes: list[list[DepthMode]] = [[] for _ in regions]
    for row in np.flatnonzero(mode_sums[:, _INVERSE_DEPTH_SUM]).tolist():
        modes[row // _MAX_MODE_COUNT].append(_make_mode(mode_sums[row].tolist(), meters_per_unit))
    return modes


def _make_mode(sums: list[float], meters_per_unit: float) -> DepthMode:
    """Build a mode from its row of `mode_sums`, with a least-squares fit of inverse depth."""
    region = make_region(sums[:MOMENT_COUNT])
    inverse_depth = sums[_INVERSE_DEPTH_SUM] / meters_per_unit / region.area
    inverse_depth_y = sums[_INVERSE_DEPTH_Y_SUM] / meters_per_unit / region.area
    slope = (inverse_depth_y - inverse_depth * region.y) / region.cov_yy
    depth_fit = InverseDepthFit(region.y, inverse_depth, slope)
    boundary_step = meters_per_unit * sums[_BOUNDARY_STEP_SUM] / max(sums[_BOUNDARY_COUNT], 1)
    return DepthMode(region._replace(depth_fit=depth_fit), 1 / inverse_depth, boundary_step)


@kernel
def _measure_modes(
    spans: SpanArray,
    labels: SpanLabels,
    depth: Image,
    tilt_sums: NDArray[np.float64],
    histograms: NDArray[np.int32],
    mode_of_bin: NDArray[np.int8],
    mode_sums: MomentArray,
) -> None:
    """Fill the last four arguments in order. The first two passes sample every other column."""
    for index in range(len(spans)):
        if labels[index] != NO_LABEL:
            _accumulate_tilt(spans[index], labels[index], depth, tilt_sums)
    for index in range(len(spans)):
        span, label = spans[index], labels[index]
        if label != NO_LABEL:
            bin_scale = _compute_bin_scale(tilt_sums, label, span["y"])
            for x in range(span["start"], span["end"], 2):
                if 0 < depth[span["y"], x] < INVALID_DEPTH:
                    histograms[label, _compute_bin(depth[span["y"], x], bin_scale)] += 1
    for region_index in range(len(histograms)):
        _smooth_histogram(histograms, region_index)
        _assign_bins_to_modes(histograms, region_index, mode_of_bin)
    for index in range(len(spans)):
        span, label = spans[index], labels[index]
        if label != NO_LABEL:
            bin_scale = _compute_bin_scale(tilt_sums, label, span["y"])
            _accumulate_modes(span, label, depth, bin_scale, mode_of_bin, mode_sums)


@jit_inline
def _accumulate_tilt(span: Any, label: int, depth: Image, tilt_sums: NDArray[np.float64]) -> None:
    """Add a span to its region's mean depth and vertical depth gradient.

    A camera that tilts down sees the feet farther away than the head, which would widen the peaks.
    """
    y = span["y"]
    sample_count = depth_sum = paired_depth_sum = difference_sum = 0.0
    for x in range(span["start"], span["end"], 2):
        value, value_above = np.float64(depth[y, x]), np.float64(depth[max(y - 1, 0), x])
        if 0 < value < INVALID_DEPTH:
            sample_count, depth_sum = sample_count + 1, depth_sum + value
            if value_above > 0 and not is_depth_step(value, value_above, 0.0):
                paired_depth_sum += value
                difference_sum = difference_sum + value - value_above
    tilt_sums[label, _SAMPLE_COUNT] += sample_count
    tilt_sums[label, _DEPTH_SUM] += depth_sum
    tilt_sums[label, _PAIRED_DEPTH_SUM] += paired_depth_sum
    tilt_sums[label, _VERTICAL_DIFFERENCE_SUM] += difference_sum


@jit_inline
def _compute_bin_scale(tilt_sums: NDArray[np.float64], label: int, y: int) -> float:
    """Return the bins per unit of depth in row `y`, which cancel the region's vertical gradient."""
    paired_depth_sum = max(tilt_sums[label, _PAIRED_DEPTH_SUM], 1e-9)
    gradient = tilt_sums[label, _VERTICAL_DIFFERENCE_SUM] / paired_depth_sum
    inverse_mean = tilt_sums[label, _SAMPLE_COUNT] / max(tilt_sums[label, _DEPTH_SUM], 1e-9)
    tilt_correction = math.exp(gradient * (tilt_sums[label, _CENTROID_Y] - y))
    return float(_MEAN_DEPTH_BIN * inverse_mean * tilt_correction)


@jit_inline
def _compute_bin(depth: float, bin_scale: float) -> int:
    return int(depth * bin_scale) if depth * bin_scale < _BIN_COUNT else _BIN_COUNT - 1


@jit_inline
def _smooth_histogram(histograms: NDArray[np.int32], label: int) -> None:
    """Apply an unnormalized 3-tap box filter twice, in place."""
    for _ in range(2):
        previous_count = 0
        for index in range(_BIN_COUNT - 1):
            count = histograms[label, index]
            histograms[label, index] = previous_count + count + histograms[label, index + 1]
            previous_count = count


@jit_inline
def _assign_bins_to_modes(
    histograms: NDArray[np.int32], label: int, mode_of_bin: NDArray[np.int8]
) -> None:
    """Write each bin's mode index. Peaks up to 1/32 of the highest are ignored as outliers."""
    noise_floor = 0
    for index in range(_BIN_COUNT):
        noise_floor = max(noise_floor, histograms[label, index] // 32)
    mode = peak_count = valley_count = valley_index = 0
    for index in range(_BIN_COUNT):
        count = histograms[label, index]
        lower_peak_count = min(peak_count, count)
        if lower_peak_count > noise_floor and valley_count < MAX_VALLEY_RATIO * lower_peak_count:
            mode, peak_count = min(mode + 1, _MAX_MODE_COUNT - 1), 0
            for earlier_index in range(valley_index, index):
                mode_of_bin[label, earlier_index] = mode
        if count > peak_count or count < valley_count:
            peak_count, valley_count, valley_index = max(peak_count, count), count, index
        mode_of_bin[label, index] = mode


@jit_inline
def _accumulate_modes(
    span: Any,
    label: int,
    depth: Image,
    bin_scale: float,
    mode_of_bin: NDArray[np.int8],
    mode_sums: MomentArray,
) -> None:
    """Divide a span into runs of one mode, and add each run to its row of `mode_sums`.

    The depth at each end of a run is sampled one pixel inside it.
    """
    y, run_start, span_end = span["y"], span["start"], span["end"]
    previous_row, previous_right_depth = -1, 0.0
    while run_start < span_end:
        mode, valid_count, run_end = -1, 0, run_start
        depth_sum = left_depth = right_depth = last_depth = 0.0
        while run_end < span_end:
            value = np.float64(depth[y, run_end])
            # A pixel with invalid depth extends the current run.
            if 0 < value < INVALID_DEPTH:
                pixel_mode = mode_of_bin[label, _compute_bin(value, bin_scale)]
                if valid_count and pixel_mode != mode:
                    break
                left_depth = value if valid_count < 2 else left_depth
                right_depth, last_depth = last_depth or value, value
                mode, valid_count, depth_sum = pixel_mode, valid_count + 1, depth_sum + value
            run_end += 1
        # Shorter runs are blurred pixels along a depth edge, which would widen the far box.
        if valid_count and run_end - run_start >= min(_MIN_RUN_LENGTH, span_end - span["start"]):
            row = label * _MAX_MODE_COUNT + mode
            inverse_depth_sum = (run_end - run_start) * valid_count / depth_sum
            accumulate_span(mode_sums, row, y, run_start, run_end)
            mode_sums[row, _INVERSE_DEPTH_SUM] += inverse_depth_sum
            mode_sums[row, _INVERSE_DEPTH_Y_SUM] += inverse_depth_sum * (y + 0.5)
            if previous_row != -1 and previous_row != row:
                for adjacent_row in (previous_row, row):
                    mode_sums[adjacent_row, _BOUNDARY_COUNT] += 1
                    mode_sums[adjacent_row, _BOUNDARY_STEP_SUM] += abs(
                        left_depth - previous_right_depth
                    )
            previous_row, previous_right_depth = row, right_depth
        run_start = run_end
