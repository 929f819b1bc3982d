"""From probabilities at the working size to masks and scores at full resolution.

As in the guided filter (He, Sun and Tang), the probability is locally a linear function of a guide,
here the difference from the background. Near an outline, that function is evaluated at each
full-resolution pixel. Elsewhere the frame is not read again.
"""

from figureground._backend.grid_pass import FrameAccess, GridPass, GridTile
from figureground._jit.simd import (
    FloatVector,
    any_lane,
    clip,
    jit_inline,
    maximum,
    minimum,
    splat,
    where,
)
from figureground._jit.simd.image_io import store_mask
from figureground._jit.simd.planes import (
    add_records,
    load_interpolated,
    load_planes,
    load_repeated,
    locate_part,
    scale_record,
    store_planes,
)
from figureground._methods.auto.buffers import (
    AutoBuffers,
    AutoParams,
    EdgeModel,
    PixelDecision,
    Scalar,
)
from figureground._methods.auto.classification import (
    compute_color_difference,
    compute_depth_difference,
    load_decision,
    locate_source_row,
)
from figureground._methods.auto.downsampling import load_frame_color
from figureground._methods.auto.records import ColorResiduals, Yuv

_MIN_EDGE_RANGE = 0.2
"""The range of probabilities in a 3×3 window from which it contains an outline."""
_STRONG_DIFFERENCE, _COVERAGE_GAIN = 60.0, 2.0
_DIFFERENCE_NOISE = 6.0
"""Levels. Differences that vary by less than this do not move the outline."""
_MIN_SHADOW_LOGIT, _MAX_SHADOW_CONTRAST = -2.0, -0.05
"""The logit is that of a whole cell, so its threshold is low and the contrast draws the outline."""


@jit_inline
def _fit_slope(buffers: AutoBuffers, y: int, x: int) -> FloatVector:
    """Return the ridge regression of probability on difference in a 3×3 window."""
    probability = difference = product = square = splat(0.0)
    for row in range(y - 1, y + 2):
        for column in range(x - 1, x + 2):
            pixel = load_planes(PixelDecision, buffers.pixel_decision, row, column)
            probability = probability + pixel.reported_probability
            difference = difference + pixel.difference
            product = product + pixel.reported_probability * pixel.difference
            square = square + pixel.difference * pixel.difference
    covariance = 9.0 * product - probability * difference
    variance = 9.0 * square - difference * difference
    return maximum(covariance, 0.0) / (abs(variance) + 81.0 * _DIFFERENCE_NOISE * _DIFFERENCE_NOISE)


@jit_inline
def fit_edges(buffers: AutoBuffers, params: AutoParams, frame: FrameAccess, tile: GridTile) -> None:
    _, y, x = tile
    center = load_planes(PixelDecision, buffers.pixel_decision, y, x)
    low = peak = probability = center.reported_probability
    slope = max_difference = splat(0.0)
    if params.geometry.scale > 1:
        for row in range(y - 1, y + 2):
            for column in range(x - 1, x + 2):
                pixel = load_planes(PixelDecision, buffers.pixel_decision, row, column)
                low = minimum(low, pixel.reported_probability)
                peak = maximum(peak, pixel.reported_probability)
                max_difference = maximum(max_difference, pixel.difference)
        if any_lane(peak - low > _MIN_EDGE_RANGE):
            slope = where(peak - low > _MIN_EDGE_RANGE, _fit_slope(buffers, y, x), 0.0)
            # On a strong outline, the difference tells how much of the pixel the object covers.
            is_outline = (low < 0.5) & (max_difference > _STRONG_DIFFERENCE)
            coverage = _COVERAGE_GAIN * center.difference / maximum(max_difference, 1.0)
            probability = where(is_outline, minimum(probability, coverage), probability)
    edge = EdgeModel(probability, slope, center.difference)
    store_planes(buffers.edge_model, y, x, edge)
    store_planes(buffers.peak_probability, y, x, Scalar(peak))


@jit_inline
def _refine_probability(
    buffers: AutoBuffers, params: AutoParams, frame: FrameAccess, y: int, x: int, working_y: int
) -> FloatVector:
    """Return the probability at full resolution. It never exceeds `peak_probability`."""
    _, _, scale, working_height, _ = params.geometry
    row, fraction = locate_source_row(y, scale)
    planes, last_row = buffers.edge_model, working_height - 1
    upper = load_interpolated(EdgeModel, planes, max(row, 0), x, scale)
    lower = load_interpolated(EdgeModel, planes, min(row + 1, last_row), x, scale)
    edge = add_records(scale_record(upper, 1.0 - fraction), scale_record(lower, fraction))
    probability = edge.probability
    if any_lane(edge.slope > 0.0):
        mean = load_repeated(Yuv, buffers.color_model, working_y, x, scale)
        background = add_records(mean, load_planes(Yuv, buffers.color_detail, y, x))
        color = load_frame_color(frame, y, x)
        difference = compute_color_difference(color, background, params.update.gain)
        if params.has_depth:
            mean_depth = load_repeated(Scalar, buffers.depth_model, working_y, x, scale).value
            depth = frame.load_depth(frame.inputs, y, x)
            difference = difference + compute_depth_difference(depth, mean_depth)
        probability = probability + edge.slope * (difference - edge.difference)
    peak = load_repeated(Scalar, buffers.peak_probability, working_y, x, scale).value
    return clip(probability, 0.0, peak)


@jit_inline
def draw_mask(buffers: AutoBuffers, params: AutoParams, frame: FrameAccess, tile: GridTile) -> None:
    """Write the frame pixels of a tile of working pixels."""
    height, width, scale, _, _ = params.geometry
    peak = load_planes(Scalar, buffers.peak_probability, tile.y, tile.x).value
    has_foreground = any_lane(peak > 0.5)
    top, bottom = tile.y * scale, min((tile.y + 1) * scale, height)
    for part in range(scale):
        x = locate_part(tile.x, part, scale)
        if x >= width:
            break
        if has_foreground:
            peak = load_repeated(Scalar, buffers.peak_probability, tile.y, x, scale).value
            if any_lane(peak > 0.5):
                for y in range(top, bottom):
                    probability = _refine_probability(buffers, params, frame, y, x, tile.y)
                    store_mask(frame.mask, y, x, probability > 0.5)
                continue
        for y in range(top, bottom):
            store_mask(frame.mask, y, x, splat(0.0) > 0.0)


@jit_inline
def draw_score(
    buffers: AutoBuffers, params: AutoParams, frame: FrameAccess, tile: GridTile
) -> None:
    working_y = tile.y // params.geometry.scale
    probability = _refine_probability(buffers, params, frame, tile.y, tile.x, working_y)
    store_planes(buffers.score, tile.y, tile.x, Scalar(probability))


@jit_inline
def detect_shadows(
    buffers: AutoBuffers, params: AutoParams, frame: FrameAccess, tile: GridTile
) -> None:
    """Write a mask of the working size."""
    _, y, x = tile
    contrast = load_planes(ColorResiduals, buffers.color_residuals, y, x).contrast
    is_shadow = load_decision(buffers, y, x).shadow_logit > _MIN_SHADOW_LOGIT
    store_mask(frame.mask, y, x, is_shadow & (contrast < _MAX_SHADOW_CONTRAST))


_REFINEMENT_READS = "edge_model", "peak_probability", "color_model", "color_detail", "depth_model"
EDGE_PASS = GridPass(
    fit_edges, reads=("pixel_decision",), writes=("edge_model", "peak_probability")
)
MASK_PASS = GridPass(draw_mask, reads=_REFINEMENT_READS, writes=())
SCORE_PASS = GridPass(draw_score, reads=_REFINEMENT_READS, writes=("score",))
SHADOW_PASS = GridPass(detect_shadows, reads=("color_residuals", "cell_decision"), writes=())
