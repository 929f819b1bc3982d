"""The intrinsics for planar images, compiled for the CPU, against NumPy."""

from typing import NamedTuple

import numpy as np
import pytest

from figureground._jit.compiler import kernel
from figureground._jit.simd import LANE_COUNT, FloatVector
from figureground._jit.simd.planes import (
    RESAMPLING_FACTORS,
    ROW_MARGIN,
    add_records,
    allocate_floats,
    allocate_planes,
    get_columns,
    load_interpolated,
    load_planes,
    load_repeated,
    load_strided,
    locate_part,
    scale_record,
    store_adjacent,
    store_planes,
    store_pooled,
)
from figureground._jit.simd.state_array import CACHE_LINE_BYTES

HEIGHT, FIELD_COUNT = 3, 2

parametrize_width = pytest.mark.parametrize("width", [1, 15, 16, 17, 37, 275])
parametrize_factor = pytest.mark.parametrize("factor", RESAMPLING_FACTORS)


class Pair(NamedTuple):
    first: FloatVector
    second: FloatVector


def allocate_pairs(width):
    return allocate_planes(FIELD_COUNT, HEIGHT, width)


def make_random_pairs(width, seed=0):
    """Return nonzero integers, whose float32 sums and interpolations are exact in any order."""
    planes = allocate_pairs(width)
    planes[:] = np.random.default_rng(seed).integers(1, 1000, planes.shape)
    return planes


@kernel
def copy_shifted(source, target, row_offset, column_offset):
    for y in range(len(target)):
        for x in range(0, target.shape[2], LANE_COUNT):
            store_planes(target, y, x, load_planes(Pair, source, y + row_offset, x + column_offset))


@kernel
def pool_columns(source, target, factor):
    for y in range(len(target)):
        for x in range(0, target.shape[2], LANE_COUNT):
            for part in range(factor):
                source_x = locate_part(x, part, factor)
                if source_x < source.shape[2]:
                    store_pooled(target, y, x, part, factor, load_planes(Pair, source, y, source_x))


@kernel
def enlarge_rows(source, repeated, interpolated, factor):
    for y in range(len(source)):
        for x in range(0, repeated.shape[2], LANE_COUNT):
            store_planes(repeated, y, x, load_repeated(Pair, source, y, x, factor))
            store_planes(interpolated, y, x, load_interpolated(Pair, source, y, x, factor))


@kernel
def resample_with_literal_factor(source, pooled, repeated, interpolated):
    for y in range(len(source)):
        for part in range(4):
            store_pooled(
                pooled, y, 0, part, 4, load_planes(Pair, source, y, locate_part(0, part, 4))
            )
        for x in range(0, repeated.shape[2], LANE_COUNT):
            store_planes(repeated, y, x, load_repeated(Pair, source, y, x, 4))
            store_planes(interpolated, y, x, load_interpolated(Pair, source, y, x, 4))


@kernel
def combine_records(a, b, target):
    for y in range(len(target)):
        for x in range(0, target.shape[2], LANE_COUNT):
            halved = scale_record(load_planes(Pair, a, y, x), 0.5)
            weighted = scale_record(load_planes(Pair, b, y, x), get_columns(x))
            store_planes(target, y, x, add_records(halved, weighted))


@kernel
def gather_strided(source, index, stride, target):
    """Store three vectors: with `stride`, and with the literal strides 0 and 1."""
    store_adjacent(target, 1, load_strided(source, index, stride))
    store_adjacent(target, 1 + LANE_COUNT, load_strided(source, index, 0))
    store_adjacent(target, 1 + 2 * LANE_COUNT, load_strided(source, index, 1))


def pool_with_numpy(source, factor):
    padded = np.pad(source, [(0, 0), (0, 0), (0, -source.shape[2] % factor)])
    return padded.reshape(HEIGHT, FIELD_COUNT, -1, factor).sum(axis=3)


def interpolate_with_numpy(source, factor, width):
    """Interpolate between pixel centers. The margin beyond each end of a row is 0."""
    positions = (np.arange(width) + 0.5) / factor - 0.5
    columns = np.arange(-1, source.shape[2] + 1)
    return np.apply_along_axis(lambda row: np.interp(positions, columns, np.pad(row, 1)), 2, source)


@parametrize_width
def test_allocations_are_zeroed_and_aligned_to_cache_lines(width):
    floats, planes = allocate_floats(width), allocate_pairs(width)
    assert (floats.shape, planes.shape) == ((width,), (HEIGHT, FIELD_COUNT, width))
    assert not floats.any() and not planes.any()
    for byte_offset in floats.ctypes.data, planes.ctypes.data, *planes.strides[:2]:
        assert byte_offset % CACHE_LINE_BYTES == 0


@parametrize_width
@pytest.mark.parametrize(
    ("row_offset", "column_offset"),
    [(0, 0), (1, -1), (-1, 1), (-ROW_MARGIN, -LANE_COUNT), (ROW_MARGIN, LANE_COUNT)],
)
def test_shifted_load_reads_zeros_from_margins(width, row_offset, column_offset):
    source, target = make_random_pairs(width), make_random_pairs(width, seed=1)
    copy_shifted(source, target, row_offset, column_offset)
    padded = np.pad(source, [(ROW_MARGIN, ROW_MARGIN), (0, 0), (LANE_COUNT, LANE_COUNT)])
    top, left = ROW_MARGIN + row_offset, LANE_COUNT + column_offset
    np.testing.assert_array_equal(target, padded[top : top + HEIGHT, :, left : left + width])


@parametrize_width
@parametrize_factor
def test_pooled_store_overwrites_target_with_sums(width, factor):
    source, target = make_random_pairs(width), make_random_pairs(-(-width // factor), seed=1)
    pool_columns(source, target, factor)
    np.testing.assert_array_equal(target, pool_with_numpy(source, factor))


@parametrize_width
@parametrize_factor
def test_enlarging_loads_repeat_and_interpolate_pixels(width, factor):
    source = make_random_pairs(-(-width // factor))
    repeated, interpolated = allocate_pairs(width), allocate_pairs(width)
    enlarge_rows(source, repeated, interpolated, factor)
    np.testing.assert_array_equal(repeated, source.repeat(factor, axis=2)[..., :width])
    np.testing.assert_array_equal(interpolated, interpolate_with_numpy(source, factor, width))


def test_resampling_accepts_literal_factor():
    source = make_random_pairs(53)
    pooled, repeated, interpolated = map(allocate_pairs, (14, 4 * 53, 4 * 53))
    resample_with_literal_factor(source, pooled, repeated, interpolated)
    np.testing.assert_array_equal(pooled, pool_with_numpy(source, 4))
    np.testing.assert_array_equal(repeated, source.repeat(4, axis=2))
    np.testing.assert_array_equal(interpolated, interpolate_with_numpy(source, 4, 4 * 53))


@parametrize_width
def test_record_arithmetic_applies_to_each_field_and_column(width):
    a, b, target = make_random_pairs(width), make_random_pairs(width, seed=1), allocate_pairs(width)
    combine_records(a, b, target)
    np.testing.assert_array_equal(target, 0.5 * a + np.arange(width) * b)


@pytest.mark.parametrize("stride", [0, 1, 2, 7, -1])
def test_strided_load_and_adjacent_store_address_flat_arrays(stride):
    source = np.random.default_rng(0).random(200, np.float32)
    target, index = np.zeros(3 * LANE_COUNT + 2, np.float32), 21
    gather_strided(source, index, stride, target)
    expected = source[index + np.outer([stride, 0, 1], np.arange(LANE_COUNT))]
    np.testing.assert_array_equal(target, np.pad(expected.ravel(), 1))
