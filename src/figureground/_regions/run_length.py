"""Run-length encoding of a bitmap, and connected-component labeling of its spans.

A span is a maximal horizontal run of equal pixels. The cost is proportional to the length of the
contours, not to the area, so this is several times faster than labeling pixels, and it needs no
label image.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from figureground._jit.compiler import kernel
from figureground._jit.simd import jit_inline
from figureground._jit.simd.bits import count_trailing_zeros
from figureground._regions.bitmaps import (
    WORD_BITS,
    Bitmap,
    find_transitions,
    make_low_bit_mask,
    pack_mask_inline,
)
from figureground.frame import Mask

SPAN_DTYPE = np.dtype([(name, np.int32) for name in ("y", "start", "end", "region", "area")])
"""Columns `start` to `end` − 1 of row `y`.

`region` is the index of the root span, which is the first span of the connected component in
raster order. `area` is the component's pixel count in a root span, and `end` − `start` in others.
"""

type SpanArray = NDArray[Any]

BUFFER_TOO_SMALL = -1
_GROWTH_FACTOR = 4


class SpanBuffer:
    """Reusable storage for spans, which grows until the spans of a bitmap fit."""

    def __init__(self, capacity: int = 1024) -> None:
        self._storage = np.empty(max(capacity, 1), SPAN_DTYPE)
        self._bitmap = Bitmap.zeros(0, 0)

    def label_spans(self, mask: Mask) -> SpanArray:
        """Return the labeled spans of `mask` in raster order. The next call overwrites them.

        These are the spans of value 255, with 8-connectivity.
        """
        if mask.shape != (len(self._bitmap.words), self._bitmap.width):
            self._bitmap = Bitmap.zeros(*mask.shape)
        # Checking the type of a named tuple would take longer than that of all other arguments.
        span_count = self.run_kernel(_label_spans, mask, self._bitmap.words)
        return self._storage[:span_count]

    def run_kernel(self, span_kernel: Callable[..., int], *arguments: object) -> int:
        """Return `span_kernel(*arguments, storage)`, for a kernel that calls `find_spans` itself.

        While the result is `BUFFER_TOO_SMALL`, the storage is enlarged and the call is repeated.
        """
        while (result := span_kernel(*arguments, self._storage)) == BUFFER_TOO_SMALL:
            self._storage = np.empty(_GROWTH_FACTOR * len(self._storage), SPAN_DTYPE)
        return result


@kernel
def _label_spans(mask: Mask, words: NDArray[np.int64], spans: SpanArray) -> int:
    bitmap = Bitmap(words, mask.shape[1])
    pack_mask_inline(mask, bitmap)
    span_count = find_spans(bitmap, True, spans)
    if span_count != BUFFER_TOO_SMALL:
        join_spans(spans, span_count, True)
    return span_count


@jit_inline
def find_spans(bitmap: Bitmap, foreground: bool, spans: SpanArray) -> int:
    """Write the foreground or background spans. Return their count, or `BUFFER_TOO_SMALL`."""
    height, word_count = bitmap.words.shape
    span_count = 0
    for y in range(height):
        if span_count + bitmap.width // 2 + 1 > len(spans):
            return BUFFER_TOO_SMALL
        start, in_span = 0, 0
        for word_index in range(word_count):
            word, x = bitmap.words[y, word_index], word_index * WORD_BITS
            selected = word if foreground else ~word & make_low_bit_mask(bitmap.width - x)
            transitions = find_transitions(selected, in_span)
            while transitions:
                column = x + count_trailing_zeros(transitions)
                transitions &= transitions - 1
                if in_span:
                    span = spans[span_count]
                    span["y"], span["start"], span["end"] = y, start, column
                    span["region"], span["area"] = span_count, column - start
                    span_count += 1
                start, in_span = column, in_span ^ 1
    return span_count


@jit_inline
def _find_root(spans: SpanArray, index: int) -> int:
    """Union-find lookup with path halving."""
    while spans[index]["region"] != index:
        spans[index]["region"] = spans[spans[index]["region"]]["region"]
        index = spans[index]["region"]
    return index


@jit_inline
def join_spans(spans: SpanArray, span_count: int, eight_connected: bool) -> None:
    """Merge touching spans of adjacent rows into components, and set `region` and `area`."""
    diagonal = 1 if eight_connected else 0
    first_above = 0
    for index in range(span_count):
        span = spans[index]
        while spans[first_above]["y"] < span["y"] - 1 or (
            spans[first_above]["y"] < span["y"]
            and spans[first_above]["end"] + diagonal <= span["start"]
        ):
            first_above += 1
        above = first_above
        while spans[above]["y"] < span["y"] and spans[above]["start"] < span["end"] + diagonal:
            root, other_root = _find_root(spans, index), _find_root(spans, above)
            spans[max(root, other_root)]["region"] = min(root, other_root)
            above += 1
    for index in range(span_count):
        span = spans[index]
        span["region"] = spans[span["region"]]["region"]
        if span["region"] != index:
            spans[span["region"]]["area"] += span["area"]


@jit_inline
def invert_span(bitmap: Bitmap, span: Any) -> None:
    """Flip the bits of `bitmap` that `span` covers."""
    y, start, end = span["y"], span["start"], span["end"]
    for x in range(start & -WORD_BITS, end, WORD_BITS):
        bitmap.words[y, x // WORD_BITS] ^= make_low_bit_mask(end - x) & ~make_low_bit_mask(
            start - x
        )
