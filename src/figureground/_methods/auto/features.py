"""The features that compare a frame with the background model, and the per-pixel classifier.

Training runs these same functions on tensors, so a change to one requires new weights.
"""

from figureground._jit.simd import (
    FloatOperand,
    FloatVector,
    exp_negative,
    jit_inline,
    maximum,
    minimum,
    splat,
    sqrt,
    where,
)
from figureground._methods.auto.records import (
    CellDecision,
    CellModel,
    ColorFeatures,
    ColorMeasures,
    ColorModel,
    ColorResiduals,
    DepthFeatures,
    DepthMeasures,
    DepthModel,
    DepthResiduals,
    Neighbors,
    Yuv,
)

_BLACK_OFFSET = 6.0
"""Levels added to luma in ratios, so that noise does not dominate them in the dark."""


@jit_inline
def normalize(magnitude: FloatVector, midpoint: FloatOperand) -> FloatVector:
    """Map 0..∞ to 0..1, and `midpoint` to 0.5."""
    return magnitude / (magnitude + midpoint)


@jit_inline
def normalize_signed(value: FloatVector, midpoint: FloatOperand) -> FloatVector:
    return value / (abs(value) + midpoint)


@jit_inline
def sigmoid(logit: FloatVector) -> FloatVector:
    odds = exp_negative(minimum(abs(logit), 20.0))
    return where(logit > 0.0, 1.0, odds) / (1.0 + odds)


@jit_inline
def find_maximum(center: FloatVector, around: Neighbors) -> FloatVector:
    horizontal, vertical = maximum(around.left, around.right), maximum(around.above, around.below)
    return maximum(center, maximum(horizontal, vertical))


@jit_inline
def find_minimum(center: FloatVector, around: Neighbors) -> FloatVector:
    horizontal, vertical = minimum(around.left, around.right), minimum(around.above, around.below)
    return minimum(center, minimum(horizontal, vertical))


@jit_inline
def predict_luma(luma: FloatVector, gain: FloatVector) -> FloatVector:
    """Return a stored luma as the sensor would record it under the frame's global gain."""
    return minimum(luma * gain, 255.0)


@jit_inline
def measure_color(
    frame: Yuv,
    frame_neighbors: Neighbors,
    model: ColorModel,
    model_neighbors: Neighbors,
    gain: FloatVector,
) -> ColorMeasures:
    """Compare one pixel with its model. The neighbors hold luma."""
    expected = predict_luma(model.luma, gain)
    expected_u, expected_v = model.u * gain, model.v * gain
    residual = frame.luma - expected
    luma_error = abs(residual)

    # With these factors, frame and background have the same luma, so a shadow leaves no residual.
    inverse_mean = 2.0 / (frame.luma + expected + 2 * _BLACK_OFFSET)
    contrast = 0.5 * residual * inverse_mean
    frame_scale, model_scale = 1.0 - contrast, 1.0 + contrast
    hue_error = abs(frame.u * frame_scale - expected_u * model_scale) + abs(
        frame.v * frame_scale - expected_v * model_scale
    )

    frame_dx = frame_neighbors.right - frame_neighbors.left
    frame_dy = frame_neighbors.below - frame_neighbors.above
    model_dx = (model_neighbors.right - model_neighbors.left) * gain
    model_dy = (model_neighbors.below - model_neighbors.above) * gain
    frame_edge, model_edge = abs(frame_dx) + abs(frame_dy), abs(model_dx) + abs(model_dy)
    frame_dx, frame_dy = frame_dx * frame_scale, frame_dy * frame_scale
    model_dx, model_dy = model_dx * model_scale, model_dy * model_scale

    above_envelope = frame.luma - find_maximum(model.luma, model_neighbors) * gain
    below_envelope = predict_luma(find_minimum(model.luma, model_neighbors), gain) - frame.luma
    envelope_error = maximum(maximum(above_envelope, below_envelope), 0.0)
    return ColorMeasures(
        normalize(luma_error, 4.0 * model.luma_deviation + 4.0),
        normalize(hue_error, 4.0 * model.chroma_deviation + 3.0),
        contrast,
        normalize(envelope_error, 16.0),
        contrast * contrast,
        luma_error,
        frame.u - expected_u,
        frame.v - expected_v,
        hue_error,
        frame_edge,
        model_edge,
        maximum(frame_edge - model_edge, 0.0),
        abs(frame_dx - model_dx) + abs(frame_dy - model_dy),
        frame_dx * model_dx + frame_dy * model_dy,
        (frame_dx * frame_dx + frame_dy * frame_dy) + (model_dx * model_dx + model_dy * model_dy),
        abs(frame.luma - model.recent_luma * gain),
        frame.luma,
        expected,
        abs(frame.u) + abs(frame.v),
        model.luma_deviation,
        minimum(abs(frame.luma - model.mode_luma * gain), 48.0),
        model.mode_seconds,
        model.visible_seconds,
    )


@jit_inline
def measure_depth(
    depth: FloatVector, model: DepthModel, sensor_sigma: FloatVector
) -> DepthMeasures:
    """Compare one pixel's depth with its model. `sensor_sigma` is the noise at `model.depth`."""
    valid = where(depth > 0.0, 1.0, 0.0)
    comparable = where(model.depth > 0.0, valid, 0.0)
    residual = comparable * (model.depth - depth)
    distance = normalize_signed(residual, 3.0 * model.depth_deviation + 2.0 * sensor_sigma)
    return DepthMeasures(
        maximum(distance, 0.0),
        maximum(0.0 - distance, 0.0),
        normalize_signed(residual, 0.1 * model.depth + 0.001),
        comparable * maximum(1.0 - 2.0 * abs(distance), 0.0),
        valid * (1.0 - model.valid_fraction),
        (1.0 - valid) * model.valid_fraction,
        model.valid_fraction,
    )


@jit_inline
def compute_luma_shift(cell: ColorMeasures) -> FloatVector:
    """Return the residual of the cell's mean luma, in which ripples and foliage cancel."""
    return abs(cell.luma - cell.background_luma)


@jit_inline
def compute_chroma_shift(cell: ColorMeasures) -> FloatVector:
    return abs(cell.u_residual) + abs(cell.v_residual)


@jit_inline
def compute_color_features(
    cell: ColorMeasures, model: CellModel, age: FloatVector
) -> ColorFeatures:
    contrast_variance = maximum(cell.squared_contrast - cell.contrast * cell.contrast, 0.0)
    edge_sum = cell.frame_edge + model.typical_edge + 4.0
    return ColorFeatures(
        cell.luma_distance,
        cell.hue_distance,
        normalize_signed(cell.contrast, 0.25),
        cell.envelope_distance,
        normalize(sqrt(contrast_variance + 1e-5), 0.05),
        normalize(cell.luma_error, 16.0),
        normalize_signed(cell.u_residual, 8.0),
        normalize_signed(cell.v_residual, 8.0),
        normalize(cell.hue_error, 8.0),
        normalize(cell.frame_edge, 20.0),
        normalize(cell.background_edge, 20.0),
        normalize(cell.gained_edge, 12.0),
        normalize(cell.texture_error, 16.0),
        2.0 * cell.gradient_product / (cell.gradient_energy + 30.0),
        normalize(cell.motion, 8.0),
        normalize(cell.luma, 128.0),
        normalize(cell.background_luma, 128.0),
        normalize(cell.saturation, 16.0),
        normalize(cell.luma_deviation, 5.0),
        normalize(cell.mode_error, 12.0),
        normalize(cell.mode_seconds, 3.0),
        normalize(cell.visible_seconds, 3.0),
        normalize(compute_luma_shift(cell), 5.0 * model.typical_luma_shift + 2.0),
        normalize(compute_chroma_shift(cell), 4.0 * model.typical_chroma_shift + 1.5),
        normalize(cell.hue_error, 3.0 * model.typical_hue_error + 1.5),
        normalize(cell.texture_error, 2.0 * model.typical_texture_error + 2.0),
        (cell.frame_edge - model.typical_edge) / edge_sum,
        model.typical_luma_distance,
        normalize(model.typical_luma_shift, 4.0),
        normalize(model.typical_motion, 4.0),
        model.recent_distance,
        model.fast_activity,
        model.slow_activity,
        model.mean_distance,
        model.occupancy,
        normalize(minimum(age, 15.0), 3.0),
    )


@jit_inline
def compute_depth_features(cell: DepthMeasures, model: CellModel) -> DepthFeatures:
    return DepthFeatures(
        cell.nearer_distance,
        cell.farther_distance,
        cell.relative_residual,
        cell.agreement,
        cell.appeared,
        cell.vanished,
        cell.valid_fraction,
        model.typical_depth_distance,
        model.recent_depth_distance,
        splat(1.0),
    )


@jit_inline
def compute_color_logit(decision: CellDecision, pixel: ColorResiduals) -> FloatVector:
    """Return the foreground logit of a pixel. With depth, add `compute_depth_logit`."""
    return (
        decision.bias
        + decision.luma_weight * pixel.luma_distance
        + decision.hue_weight * pixel.hue_distance
        + decision.contrast_weight * pixel.contrast
        + decision.envelope_weight * pixel.envelope_distance
    )


@jit_inline
def compute_depth_logit(decision: CellDecision, pixel: DepthResiduals) -> FloatVector:
    return (
        decision.nearer_weight * pixel.nearer_distance + decision.appeared_weight * pixel.appeared
    )


@jit_inline
def compute_prior_logit(
    color: ColorResiduals,
    nearer_distance: FloatVector,
    cell: ColorFeatures,
    cell_nearer_distance: FloatVector,
) -> FloatVector:
    """Return the logit of three priors that are added to the network's. The loss excludes them.

    As in Harville's method, a surface far nearer than the background is foreground. An edge that
    has only shifted by less than a pixel, or changed in brightness, is background. A primed model
    has no ghosts, so an outlier that hides the texture of its background is foreground.
    """
    is_outlier = (nearer_distance > 0.85) | (color.luma_distance > 0.75)
    is_nearer = is_outlier & (cell_nearer_distance > 0.3)
    is_intact = (cell.gradient_correlation > 0.6) & (cell.background_edge > 0.45)
    is_shifted = is_intact & (cell.envelope_distance < 0.08) & (cell.hue_distance < 0.5)
    is_relit = (
        (cell.gradient_correlation > 0.85) & (cell.background_edge > 0.6) & (cell.motion < 0.3)
    )
    is_primed = cell.visible_seconds > cell.age + 0.03
    is_occluded = is_primed & (color.envelope_distance > 0.7) & (cell.gradient_correlation < 0.5)
    penalty = where((is_shifted | is_relit) & (nearer_distance < 0.5), -4.0, 0.0)
    return where(is_occluded, 8.0, where(is_nearer, 4.0, penalty))
