"""Removal of small regions and filling of small holes, as described under Harville's Figure 1."""

import numpy as np

from figureground._jit.compiler import kernel
from figureground._regions.bitmaps import Bitmap, pack_mask, unpack_mask
from figureground._regions.run_length import (
    BUFFER_TOO_SMALL,
    SpanArray,
    SpanBuffer,
    find_spans,
    invert_span,
    join_spans,
)
from figureground.frame import Mask

_UNBOUNDED_AREA = np.iinfo(np.int32).max


def clean_mask(mask: Mask, min_area: float, max_hole_area: float) -> None:
    """Remove regions smaller than `min_area`, then fill holes smaller than `max_hole_area`.

    `mask` is modified in place. Areas are in pixels. Regions are 8-connected. A hole is a
    4-connected background component that does not touch the image border.
    """
    bitmap = Bitmap.zeros(*mask.shape)
    pack_mask(mask, bitmap)
    if min_area > 1 or max_hole_area > 1:
        buffer = SpanBuffer(8 * len(bitmap.words) + bitmap.width)
        buffer.run_kernel(_invert_small_components, bitmap, float(min_area), float(max_hole_area))
    unpack_mask(bitmap, mask)


@kernel
def _invert_small_components(
    bitmap: Bitmap, min_area: float, max_hole_area: float, spans: SpanArray
) -> int:
    """Return 0, or `BUFFER_TOO_SMALL`. A retry is safe, since removing regions is idempotent."""
    height, width = len(bitmap.words), bitmap.width
    for foreground in True, False:
        area_limit = min_area if foreground else max_hole_area
        span_count = find_spans(bitmap, foreground, spans) if area_limit > 1 else 0
        if span_count == BUFFER_TOO_SMALL:
            return BUFFER_TOO_SMALL
        join_spans(spans, span_count, foreground)
        if not foreground:
            # Background that touches the border extends beyond the image, so it is never a hole.
            for index in range(span_count):
                span = spans[index]
                if span["y"] in (0, height - 1) or span["start"] == 0 or span["end"] == width:
                    spans[span["region"]]["area"] = _UNBOUNDED_AREA
        for index in range(span_count):
            if spans[spans[index]["region"]]["area"] < area_limit:
                invert_span(bitmap, spans[index])
    return 0
