"""How the background model learns from a classified frame.

As in Bouttefroy et al., the mean and the deviation have separate rates, and the deviation is
bounded. Training runs these same functions on tensors, so a change to one requires new weights.
"""

from figureground._jit.simd import (
    FloatOperand,
    FloatVector,
    clip,
    jit_inline,
    maximum,
    minimum,
    where,
)
from figureground._methods.auto.features import (
    compute_chroma_shift,
    compute_luma_shift,
    normalize,
    predict_luma,
    sigmoid,
)
from figureground._methods.auto.records import (
    CellDecision,
    CellModel,
    ColorMeasures,
    ColorModel,
    DepthMeasures,
    DepthModel,
    LearningGates,
    UpdateParams,
    Yuv,
)

MIN_UPDATE_INTERVAL = 0.06
"""Seconds. Frames that come sooner are classified, but not learned from."""
MAX_VISIBLE_SECONDS = 10.0
INITIAL_LUMA_DEVIATION, INITIAL_CHROMA_DEVIATION = 3.0, 2.0
GATE_RADIUS = 2
"""Pixels. Foreground inhibits learning this far away, since its outline is uncertain."""

_MAX_STEP = 1.0
"""Seconds. A frame of a time-lapse is one sample, however long its interval is."""
_MIN_FRAMES_TO_ABSORB = 3.0
_MAX_DEVIATION = 40.0
# Time constants, in seconds.
_MEAN_MEMORY, _DEVIATION_MEMORY, _GHOST_MEMORY = 6.0, 10.0, 0.25
_RECENT_MEMORY, _FAST_MEMORY, _SLOW_MEMORY = 0.2, 1.5, 12.0


@jit_inline
def interpolate(start: FloatVector, end: FloatVector, fraction: FloatVector) -> FloatVector:
    """The offset keeps a moving average of zeros from becoming a slow, subnormal number."""
    return start + fraction * (end - start + 1e-9)


@jit_inline
def compute_rate(params: UpdateParams, memory: FloatOperand) -> FloatVector:
    """Return the rate of a moving average whose time constant is `memory` seconds."""
    return normalize(minimum(params.interval, _MAX_STEP), memory)


@jit_inline
def compute_unbiased_rate(params: UpdateParams, memory: float) -> FloatVector:
    """As `compute_rate`, but that of a plain average while the model is younger than `memory`."""
    return compute_rate(params, clip(params.age - params.interval, 0.0, memory))


@jit_inline
def compute_gates(
    probability: FloatVector,
    nearby_probability: FloatVector,
    decision: CellDecision,
    model: ColorModel,
    enabled: FloatVector,
) -> LearningGates:
    """Turn the network's outputs into gates that reach exactly 0, so that no object leaks in."""
    background = clip(1.4 - 4.0 * nearby_probability, 0.0, 1.0)
    background = background * (1.0 - clip(0.4 + 0.2 * decision.shadow_logit, 0.0, 0.85))
    # An object that has stood for long survives a brief miss.
    background = background * clip(1.25 - 0.5 * model.occluded_seconds, 0.0, 1.0)
    ghost = clip(2.5 * sigmoid(decision.ghost_logit) - 1.0, 0.0, 1.0)
    ghost = ghost * clip(1.0 - 2.0 * probability, 0.0, 1.0)
    foreground = where(probability > 0.5, 1.0, 0.0)
    return LearningGates(foreground, background * enabled, ghost * enabled, enabled)


@jit_inline
def advance_occlusion(model: ColorModel, gates: LearningGates, params: UpdateParams) -> FloatVector:
    """Return the new `occluded_seconds`. A brief miss sets it back, but does not reset it."""
    step = minimum(params.interval, params.absorb_after / _MIN_FRAMES_TO_ABSORB)
    decayed = model.occluded_seconds * (1.0 - normalize(params.interval, 0.5))
    advanced = where(gates.foreground > 0.0, model.occluded_seconds + step, decayed - 0.01)
    return where(gates.enabled > 0.0, maximum(advanced, 0.0), model.occluded_seconds)


@jit_inline
def compute_replacement_rate(
    model: ColorModel, gates: LearningGates, params: UpdateParams
) -> FloatVector:
    """Return the rate at which a ghost, or an object older than `absorb_after`, is replaced."""
    is_absorbed = advance_occlusion(model, gates, params) >= params.absorb_after
    return where(is_absorbed, gates.enabled, gates.ghost * compute_rate(params, _GHOST_MEMORY))


@jit_inline
def compute_mean_rate(model: ColorModel, gates: LearningGates, params: UpdateParams) -> FloatVector:
    memory = minimum(model.visible_seconds + 0.2, _MEAN_MEMORY)
    rate = gates.background * compute_rate(params, memory)
    return maximum(rate, compute_replacement_rate(model, gates, params))


@jit_inline
def compute_deviation_rate(gates: LearningGates, params: UpdateParams) -> FloatVector:
    rate = compute_rate(params, minimum(params.age + 0.2, _DEVIATION_MEMORY))
    return gates.background * (1.0 - gates.ghost) * rate


@jit_inline
def update_deviation(
    deviation: FloatVector, error: FloatVector, rate: FloatVector, floor: float
) -> FloatVector:
    """Clip outliers, so that an undetected object widens the Gaussian only gradually."""
    sample = clip(error, 0.02 * floor, 3.0 * deviation + floor)
    return minimum(interpolate(deviation, sample, rate), _MAX_DEVIATION)


@jit_inline
def initialize_color(frame: Yuv, visible_seconds: FloatVector) -> ColorModel:
    zero = 0.0 * frame.luma
    return ColorModel(
        frame.luma,
        frame.u,
        frame.v,
        zero + INITIAL_LUMA_DEVIATION,
        zero + INITIAL_CHROMA_DEVIATION,
        frame.luma,
        frame.luma,
        zero + visible_seconds,
        zero + visible_seconds,
        zero,
    )


@jit_inline
def initialize_depth(depth: FloatVector) -> DepthModel:
    return DepthModel(depth, 0.005 * depth, where(depth > 0.0, 1.0, 0.0))


@jit_inline
def update_color(
    frame: Yuv, model: ColorModel, gates: LearningGates, params: UpdateParams
) -> ColorModel:
    # The gain also applies behind objects, so that the background is right when they leave.
    gain = interpolate(1.0 + 0.0 * gates.enabled, params.gain, gates.enabled)
    luma = predict_luma(model.luma, gain)
    u, v = clip(model.u * gain, -128.0, 128.0), clip(model.v * gain, -128.0, 128.0)
    mean_rate = compute_mean_rate(model, gates, params)
    deviation_rate = compute_deviation_rate(gates, params)
    step = gates.enabled * minimum(params.interval, _MAX_STEP)

    # The second component is a majority vote (Boyer-Moore), which needs no foreground mask.
    mode = predict_luma(model.mode_luma, gain)
    matches_mode = abs(frame.luma - mode) < 2.0 * model.luma_deviation + 6.0
    mode_seconds = model.mode_seconds + where(matches_mode, step, 0.0 - step)
    mode_rate = where(matches_mode, step / (mode_seconds + 0.1), 0.0)

    replacement_rate = compute_replacement_rate(model, gates, params)
    visible_seconds = model.visible_seconds * (1.0 - replacement_rate) + step * gates.background
    occluded_seconds = advance_occlusion(model, gates, params)
    chroma_error = abs(frame.u - u) + abs(frame.v - v)
    recent_rate = gates.enabled * compute_rate(params, _RECENT_MEMORY)
    return ColorModel(
        interpolate(luma, frame.luma, mean_rate),
        interpolate(u, frame.u, mean_rate),
        interpolate(v, frame.v, mean_rate),
        update_deviation(model.luma_deviation, abs(frame.luma - luma), deviation_rate, 6.0),
        update_deviation(model.chroma_deviation, chroma_error, deviation_rate, 3.0),
        interpolate(predict_luma(model.recent_luma, gain), frame.luma, recent_rate),
        where(mode_seconds < 0.0, frame.luma, interpolate(mode, frame.luma, mode_rate)),
        clip(mode_seconds, 0.0, MAX_VISIBLE_SECONDS),
        minimum(visible_seconds, MAX_VISIBLE_SECONDS),
        where(replacement_rate < 1.0, occluded_seconds, 0.0),
    )


@jit_inline
def update_depth(
    depth: FloatVector,
    model: DepthModel,
    color_model: ColorModel,
    gates: LearningGates,
    params: UpdateParams,
) -> DepthModel:
    """`color_model` is the one from before this update, which holds the pixel's timers."""
    valid = where(depth > 0.0, 1.0, 0.0)
    rate = compute_mean_rate(color_model, gates, params)
    # The mean is over valid samples only, so a rare one has a large weight.
    valid_fraction = interpolate(model.valid_fraction, valid, rate)
    mean_rate = valid * rate / maximum(valid_fraction, 1e-6)
    deviation_rate = where(model.depth > 0.0, valid * compute_deviation_rate(gates, params), 0.0)
    return DepthModel(
        interpolate(model.depth, depth, minimum(mean_rate, 1.0)),
        update_deviation(model.depth_deviation, abs(depth - model.depth), deviation_rate, 0.05),
        valid_fraction,
    )


@jit_inline
def update_cell(
    color: ColorMeasures,
    depth: DepthMeasures,
    model: CellModel,
    gates: LearningGates,
    params: UpdateParams,
) -> CellModel:
    """`gates` are the means of those of the cell's pixels."""
    step = minimum(params.interval, _MAX_STEP)
    weight = step * gates.background * gates.background * (1.0 - gates.ghost)
    rate = weight / (weight + model.observed_seconds + 0.02)
    recent_rate = gates.enabled * compute_rate(params, _RECENT_MEMORY)
    fast_rate = gates.enabled * compute_unbiased_rate(params, _FAST_MEMORY)
    slow_rate = gates.enabled * compute_unbiased_rate(params, _SLOW_MEMORY)
    distance = maximum(color.luma_distance, color.hue_distance)
    depth_distance = depth.nearer_distance + depth.farther_distance + depth.appeared
    activity = normalize(color.motion, 8.0)
    return CellModel(
        interpolate(model.typical_luma_distance, color.luma_distance, rate),
        interpolate(model.typical_luma_shift, compute_luma_shift(color), rate),
        interpolate(model.typical_chroma_shift, compute_chroma_shift(color), rate),
        interpolate(model.typical_hue_error, color.hue_error, rate),
        interpolate(model.typical_texture_error, color.texture_error, rate),
        interpolate(model.typical_edge, color.frame_edge, rate),
        interpolate(model.typical_motion, color.motion, rate),
        interpolate(model.typical_depth_distance, depth_distance, rate),
        minimum(model.observed_seconds + weight, _DEVIATION_MEMORY),
        interpolate(model.recent_distance, distance, recent_rate),
        interpolate(model.recent_depth_distance, depth_distance, recent_rate),
        interpolate(model.fast_activity, activity, fast_rate),
        interpolate(model.slow_activity, activity, slow_rate),
        interpolate(model.mean_distance, distance, slow_rate),
        interpolate(
            model.occupancy, gates.foreground, gates.enabled * compute_rate(params, _SLOW_MEMORY)
        ),
    )
