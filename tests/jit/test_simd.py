"""Compiled vector operations against their Python definitions for one lane."""

import numba
import numpy as np
import pytest

from figureground._jit import simd
from figureground._jit.compiler import kernel
from figureground._jit.simd import maximum, minimum, splat, where
from figureground._jit.simd.bits import count_set_bits, count_trailing_zeros, pack_equal_pixels
from figureground._jit.simd.image_io import load_pixels, load_vector, store_vector

UINT8_OPERANDS = np.random.default_rng(0).integers(0, 256, (2, simd.UINT8_LANE_COUNT), np.uint8)
UINT8_OPERANDS[:, :4] = [[0, 255, 255, 0], [0, 255, 0, 255]]


@simd.jit_inline
def apply_shared_operations(a, b):
    is_selected = ((a < b) | (a == 255)) & ~(b >= 200)
    return where(is_selected, maximum(a, b) - minimum(a, b), minimum(a, 50) * 3 + 1)


@pytest.mark.parametrize(
    ("dtype", "load", "lane_count"),
    [(np.uint8, load_vector, simd.UINT8_LANE_COUNT), (np.float32, load_pixels, simd.LANE_COUNT)],
)
def test_same_source_compiles_for_both_vector_types(dtype, load, lane_count):
    @kernel
    def apply_to_rows(operands, result):
        a, b = load(operands, 0, 0), load(operands, 1, 0)
        store_vector(result, 0, 0, apply_shared_operations(a, b))

    operands = UINT8_OPERANDS[:, :lane_count].astype(dtype)
    result = np.zeros((1, lane_count), dtype)
    apply_to_rows(operands, result)
    expected = list(map(apply_shared_operations, *operands))
    assert {type(value) for value in expected} == {dtype}
    np.testing.assert_array_equal(result[0], expected)


@pytest.mark.parametrize(
    "operation",
    [simd.absolute_difference, simd.average, simd.hamming_distance, simd.subtract_saturated],
)
def test_uint8_operation_matches_python_definition(operation):
    @kernel
    def apply_to_rows(operands, result):
        a, b = load_vector(operands, 0, 0), load_vector(operands, 1, 0)
        store_vector(result, 0, 0, operation(a, b))

    result = np.zeros((1, simd.UINT8_LANE_COUNT), np.uint8)
    apply_to_rows(UINT8_OPERANDS, result)
    np.testing.assert_array_equal(result[0], list(map(operation, *UINT8_OPERANDS)))


def test_splat_of_a_uint8_scalar_is_float_unless_dtype_is_given():
    @kernel
    def broadcast_value(value, floats, integers):
        store_vector(floats, 0, 0, splat(value) * 2)
        store_vector(integers, 0, 0, splat(value, np.uint8) + 2)

    floats = np.zeros((1, simd.LANE_COUNT), np.float32)
    integers = np.zeros((1, simd.UINT8_LANE_COUNT), np.uint8)
    broadcast_value(np.uint8(200), floats, integers)
    assert (floats == 400).all() and (integers == 202).all()


def test_mixing_vector_types_is_a_typing_error():
    @kernel
    def add_mixed_vectors():
        return simd.any_lane(splat(1.0) + splat(1, np.uint8) > 0)

    with pytest.raises(numba.TypingError):
        add_mixed_vectors()


def test_lane_masks_pack_into_bits():
    @kernel
    def count_bits(lane_count, row):
        store_vector(row, 0, 0, where(simd.mask_first_lanes(lane_count), splat(1, np.uint8), 0))
        word = pack_equal_pixels(row, 0, 0, 1)
        return count_set_bits(word), count_trailing_zeros(~word)

    row = np.zeros((1, simd.UINT8_LANE_COUNT), np.uint8)
    for lane_count, expected in (-3, 0), (0, 0), (5, 5), (64, 64), (300, 64):
        assert count_bits(lane_count, row) == (expected, expected)
