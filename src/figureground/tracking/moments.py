"""Connected components of a mask with their bounding boxes and moments, computed from spans."""

import numpy as np
from numpy.typing import NDArray

from figureground._jit.compiler import kernel
from figureground._jit.simd import jit_inline
from figureground._jit.simd.bits import count_set_bits, pack_equal_pixels
from figureground._regions.bitmaps import WORD_BITS
from figureground._regions.run_length import SPAN_DTYPE, SpanArray, SpanBuffer
from figureground.frame import Mask
from figureground.tracking.geometry import Box, make_named_tuple
from figureground.tracking.region import Region

type SpanLabels = NDArray[np.int32]
"""For each span, the index of its region, or `NO_LABEL` if its component is below `min_area`."""
type MomentArray = NDArray[np.float64]
"""One row for each region. The first `MOMENT_COUNT` columns are its box, area and moments."""

NO_LABEL = -1
MOMENT_COUNT = 10
# Each moment is stored as a sum over pixels; `make_region` divides by the area.
_LEFT, _TOP, _RIGHT, _BOTTOM, _AREA, _SUM_X, _SUM_Y, _SUM_XX, _SUM_XY, _SUM_YY = range(MOMENT_COUNT)


class RegionExtractor:
    """Connected-component labeling with statistics, as in `cv2.connectedComponentsWithStats`.

    Attributes
    ----------
    spans
        The foreground spans of the latest mask, in raster order.
    labels
        The region index of each span.
    """

    def __init__(self) -> None:
        self._span_buffer = SpanBuffer()
        self.spans: SpanArray = np.empty(0, SPAN_DTYPE)
        self.labels: SpanLabels = np.empty(0, np.int32)
        self._moments: MomentArray = np.empty((0, MOMENT_COUNT))

    @property
    def boxes(self) -> NDArray[np.float64]:
        """An N×4 array with the left, top, right and bottom of each region."""
        return self._moments[:, :_AREA]

    def label_mask(self, mask: Mask, min_area: float) -> None:
        """Find the 8-connected components of value 255 that have at least `min_area` pixels."""
        previous_span_count = len(self.spans)
        self.spans = self._span_buffer.label_spans(mask)
        # Most masks of a long recording are empty, and so are `labels` and the moments already.
        if not previous_span_count and not len(self.spans):
            return
        self.labels = np.empty(len(self.spans), np.int32)
        moments = np.empty((len(self.spans), MOMENT_COUNT))
        region_count = _measure_regions(self.spans, float(min_area), self.labels, moments)
        self._moments = moments[:region_count]

    def list_regions(self) -> list[Region]:
        """Return the regions of the latest mask, in the order of their labels."""
        return list(map(make_region, self._moments.tolist()))


def make_region(moments: list[float]) -> Region:
    """Convert one row of a `MomentArray` to a centroid and a covariance."""
    left, top, right, bottom, area, sum_x, sum_y, sum_xx, sum_xy, sum_yy = moments
    box = make_named_tuple(Box, (left, top, right, bottom))
    x, y = sum_x / area, sum_y / area
    cov_xx, cov_xy, cov_yy = sum_xx / area - x * x, sum_xy / area - x * y, sum_yy / area - y * y
    return make_named_tuple(Region, (box, area, x, y, cov_xx, cov_xy, cov_yy, None))


@kernel
def _measure_regions(
    spans: SpanArray, min_area: float, labels: SpanLabels, moments: MomentArray
) -> int:
    """Fill `labels` and the first rows of `moments`, and return the number of regions."""
    region_count = 0
    for index in range(len(spans)):
        span = spans[index]
        root_index = span["region"]
        if root_index != index:
            labels[index] = labels[root_index]
        elif span["area"] < min_area:
            labels[index] = NO_LABEL
        else:
            for column in range(MOMENT_COUNT):
                moments[region_count, column] = 0
            labels[index] = region_count
            region_count += 1
        if labels[index] != NO_LABEL:
            accumulate_span(moments, labels[index], span["y"], span["start"], span["end"])
    return region_count


@jit_inline
def accumulate_span(moments: MomentArray, row: int, top: int, start: int, end: int) -> None:
    """Add columns `start` to `end` − 1 of image row `top` to `moments[row]`.

    The row must start as zeros, and spans must be added in raster order. Each pixel counts as a
    unit square, whose own variance is 1/12.
    """
    if not moments[row, _AREA]:
        moments[row, _LEFT], moments[row, _TOP] = start, top
    length, x, y = float(end - start), (start + end) / 2, top + 0.5
    moments[row, _LEFT] = min(moments[row, _LEFT], start)
    moments[row, _RIGHT] = max(moments[row, _RIGHT], end)
    moments[row, _BOTTOM] = top + 1
    moments[row, _AREA] += length
    moments[row, _SUM_X] += length * x
    moments[row, _SUM_Y] += length * y
    moments[row, _SUM_XX] += length * (x * x + length * length / 12)
    moments[row, _SUM_XY] += length * x * y
    moments[row, _SUM_YY] += length * (y * y + 1 / 12)


@kernel
def count_foreground(mask: Mask) -> int:
    """Return the number of pixels that are 255. The rows of `mask` must be contiguous."""
    pixel_count = 0
    for y in range(mask.shape[0]):
        for x in range(0, mask.shape[1], WORD_BITS):
            pixel_count += count_set_bits(pack_equal_pixels(mask, y, x, 255))
    return pixel_count
