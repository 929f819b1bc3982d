"""Bit-packed binary masks, which kernels process 64 pixels at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from figureground._jit.compiler import kernel
from figureground._jit.simd import UINT8_LANE_COUNT, jit_inline
from figureground._jit.simd.bits import count_trailing_zeros, pack_equal_pixels
from figureground._jit.simd.image_io import fill_row
from figureground.frame import Mask

WORD_BITS = UINT8_LANE_COUNT
"""One uint8 vector of pixels packs into one word."""


class Bitmap(NamedTuple):
    """A binary mask with one bit per pixel."""

    words: NDArray[np.int64]
    """The leftmost pixel is the lowest bit. Each row ends in at least one padding bit of 0."""
    width: int

    @classmethod
    def zeros(cls, height: int, width: int) -> "Bitmap":
        """Return a bitmap in which no bit is set."""
        return cls(np.zeros((height, width // WORD_BITS + 1), np.int64), width)


@jit_inline
def make_low_bit_mask(bit_count: int) -> int:
    """Return a word whose lowest `bit_count` bits are set. The count is clamped to 0..64."""
    return -1 if bit_count >= WORD_BITS else ~(-1 << max(bit_count, 0))


@jit_inline
def find_transitions(word: int, previous_bit: int) -> int:
    """Return the bits that differ from their left neighbor. That of bit 0 is `previous_bit`."""
    return word ^ ((word << 1) | previous_bit)


@kernel
def pack_mask(mask: Mask, bitmap: Bitmap) -> None:
    """Set the bits of the pixels that are 255 in `mask`, and clear the others."""
    pack_mask_inline(mask, bitmap)


@jit_inline
def pack_mask_inline(mask: Mask, bitmap: Bitmap) -> None:
    """`pack_mask` for use inside a kernel."""
    for y in range(len(mask)):
        for word_index in range(-(-bitmap.width // WORD_BITS)):
            bitmap.words[y, word_index] = pack_equal_pixels(mask, y, word_index * WORD_BITS, 255)


@kernel
def unpack_mask(bitmap: Bitmap, mask: Mask) -> None:
    """Write `bitmap` to `mask` as 0 and 255."""
    height, word_count = bitmap.words.shape
    for y in range(height):
        fill_row(mask, y, 0, bitmap.width, 0)
        start, in_span = 0, 0
        for word_index in range(word_count):
            transitions = find_transitions(bitmap.words[y, word_index], in_span)
            while transitions:
                column = word_index * WORD_BITS + count_trailing_zeros(transitions)
                transitions &= transitions - 1
                if in_span:
                    fill_row(mask, y, start, column, 255)
                start, in_span = column, in_span ^ 1
