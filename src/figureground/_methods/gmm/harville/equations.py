"""The equations of Harville et al. for one Gaussian over YUV and depth (§2.1, §2.3, §2.4).

A *dispersion* is a variance, or a standard deviation if absolute deviations are used (§2.4).
"""

import math
from typing import NamedTuple

import numpy as np

from figureground._backend.colorspace import NEUTRAL_CHROMA
from figureground._backend.pixel_loaders import Observation
from figureground._jit.simd import (
    FloatVector,
    MaskVector,
    jit_inline,
    maximum,
    minimum,
    sqrt,
    where,
)
from figureground._methods.gmm.mixture import EPSILON, SIGMA_PER_MEAN_DEVIATION, update_average

REFERENCE_LUMA = 128.0
"""The luminance at which normalized chroma equals plain chroma."""

# Equation 2 adds the variances of U and V, which gives √2·σ. Their deviations add up to 2·σ.
_CHROMA_DEVIATION_SCALE = math.sqrt(0.5)

_ONE = np.float32(1)


class YuvdGaussian(NamedTuple):
    """The record of the `gaussians` state array.

    A field that a model does not store reads as its default, or as 0. With these defaults, a model
    without color matches the color of every observation.
    """

    luma: FloatVector
    u: FloatVector
    v: FloatVector
    depth: FloatVector
    """0 until the first valid depth sample."""
    depth_dispersion: FloatVector
    valid_fraction: FloatVector
    """The fraction of this Gaussian's observations that had valid depth."""
    luma_dispersion: FloatVector = _ONE
    chroma_dispersion: FloatVector = _ONE


class MatchBounds(NamedTuple):
    """The box of observations that a Gaussian matches: its mean, and thresholds of β·σ."""

    luma: FloatVector
    u: FloatVector
    v: FloatVector
    depth: FloatVector
    """0 where the depth of the Gaussian is unreliable."""
    depth_threshold: FloatVector
    luma_threshold: FloatVector = _ONE
    chroma_threshold: FloatVector = _ONE


class MatchResiduals(NamedTuple):
    """The absolute differences between an observation and a mean; 0 in an unreliable channel."""

    luma: FloatVector
    chroma: FloatVector
    depth: FloatVector
    color_widening: FloatVector
    """The factor on the luma and chroma thresholds."""


class MatchParams(NamedTuple):
    """The parameters of the match test (§2.1)."""

    gate_sigmas: FloatVector
    """β"""
    color_widening: FloatVector
    """The factor on β for color where the depth matches."""
    min_luma: FloatVector
    """Y_min"""
    min_valid_fraction: FloatVector
    """ρ"""
    is_depth_only: bool


class DispersionParams(NamedTuple):
    """The initial values and lower bounds of the dispersions."""

    use_absolute_deviations: bool
    initial_luma_sigma: FloatVector
    initial_chroma_sigma: FloatVector
    initial_depth_factor: FloatVector
    """The initial depth σ, as a multiple of the sensor's."""
    min_luma_sigma: FloatVector
    min_chroma_sigma: FloatVector
    depth_noise_constant: FloatVector
    depth_noise_growth: FloatVector


class LearningRateParams(NamedTuple):
    """The parameters of the activity-dependent learning rate (§2.3)."""

    base_rate: FloatVector
    """α"""
    reduced_rate: FloatVector
    """α/ξ"""
    activity_rate: FloatVector
    """λ"""
    activity_threshold: FloatVector
    """H"""


@jit_inline
def normalize_chroma(observation: Observation) -> Observation:
    """Divide chroma by luminance, which makes it independent of the intensity of the light."""
    gain = REFERENCE_LUMA / maximum(observation.luma, 1.0)
    u = maximum(NEUTRAL_CHROMA + gain * (observation.u - NEUTRAL_CHROMA), 0.0)
    v = maximum(NEUTRAL_CHROMA + gain * (observation.v - NEUTRAL_CHROMA), 0.0)
    return Observation(observation.luma, u, v, observation.depth, observation.is_frozen)


# Dispersion


@jit_inline
def convert_to_dispersion(sigma: FloatVector, params: DispersionParams) -> FloatVector:
    """Return the dispersion for a standard deviation."""
    return where(params.use_absolute_deviations, sigma, sigma * sigma)


@jit_inline
def convert_to_sigma(dispersion: FloatVector, params: DispersionParams) -> FloatVector:
    """Return the standard deviation for a dispersion."""
    return dispersion if params.use_absolute_deviations else sqrt(dispersion)


@jit_inline
def compute_deviation(residual: FloatVector, params: DispersionParams) -> FloatVector:
    """Return the estimate of a dispersion from a single residual."""
    absolute = SIGMA_PER_MEAN_DEVIATION * abs(residual)
    return where(params.use_absolute_deviations, absolute, residual * residual)


@jit_inline
def compute_sensor_sigma(depth: FloatVector, params: DispersionParams) -> FloatVector:
    """Return σ = a + b·z². The noise of triangulated depth grows with the squared distance."""
    return params.depth_noise_constant + params.depth_noise_growth * depth * depth


# Matching (§2.1)


@jit_inline
def get_reliable_depth(gaussian: YuvdGaussian, params: MatchParams) -> FloatVector:
    """Return the mean depth, or 0 if the fraction of valid depth samples does not exceed ρ."""
    return where(gaussian.valid_fraction > params.min_valid_fraction, gaussian.depth, 0.0)


@jit_inline
def compute_match_bounds(
    gaussian: YuvdGaussian, params: MatchParams, dispersion_params: DispersionParams
) -> MatchBounds:
    """Return the mean of `gaussian`, with a threshold of β·σ for each channel."""
    beta = params.gate_sigmas
    return MatchBounds(
        luma=gaussian.luma,
        u=gaussian.u,
        v=gaussian.v,
        depth=get_reliable_depth(gaussian, params),
        depth_threshold=beta * convert_to_sigma(gaussian.depth_dispersion, dispersion_params),
        luma_threshold=beta * convert_to_sigma(gaussian.luma_dispersion, dispersion_params),
        chroma_threshold=beta * convert_to_sigma(gaussian.chroma_dispersion, dispersion_params),
    )


@jit_inline
def _compute_residuals(
    bounds: MatchBounds, observation: Observation, params: MatchParams
) -> MatchResiduals:
    is_depth_reliable = (observation.depth > 0.0) & (bounds.depth > 0.0)
    depth_residual = abs(observation.depth - bounds.depth)
    # A shadow or a video display changes the color of a surface, but not its depth.
    depth_matches = is_depth_reliable & (depth_residual < bounds.depth_threshold)
    is_chroma_reliable = minimum(observation.luma, bounds.luma) >= params.min_luma
    chroma_residual = maximum(abs(observation.u - bounds.u), abs(observation.v - bounds.v))
    return MatchResiduals(
        luma=abs(observation.luma - bounds.luma),
        chroma=where(is_chroma_reliable, chroma_residual, 0.0),
        depth=where(is_depth_reliable, depth_residual, 0.0),
        color_widening=where(depth_matches, params.color_widening, 1.0),
    )


@jit_inline
def is_within_bounds(
    bounds: MatchBounds, observation: Observation, params: MatchParams
) -> MaskVector:
    """The match test of §2.1: the residual of every reliable channel is within its threshold."""
    residuals = _compute_residuals(bounds, observation, params)
    depth_matches = residuals.depth <= bounds.depth_threshold
    if params.is_depth_only:
        # §3, variant C: valid and invalid depth samples have separate Gaussians.
        return depth_matches & ~((observation.depth > 0.0) ^ (bounds.depth > 0.0))
    luma_matches = residuals.luma < residuals.color_widening * bounds.luma_threshold
    chroma_matches = residuals.chroma < residuals.color_widening * bounds.chroma_threshold
    return luma_matches & chroma_matches & depth_matches


@jit_inline
def compute_distance(
    bounds: MatchBounds, observation: Observation, params: MatchParams
) -> FloatVector:
    """Return the largest ratio of a residual to its threshold. It is below 1 for a match."""
    residuals = _compute_residuals(bounds, observation, params)
    luma_ratio = residuals.luma / bounds.luma_threshold
    color_ratio = maximum(luma_ratio, residuals.chroma / bounds.chroma_threshold)
    depth_ratio = residuals.depth / maximum(bounds.depth_threshold, EPSILON)
    distance = maximum(color_ratio / residuals.color_widening, depth_ratio)
    has_new_depth = params.is_depth_only & (observation.depth > 0.0) & (bounds.depth <= 0.0)
    return where(has_new_depth, 1 / EPSILON, distance)


# Updates (§2.1)


@jit_inline
def create_gaussian(observation: Observation, params: DispersionParams) -> YuvdGaussian:
    """Return a Gaussian with a large variance, centered on an unmatched observation."""
    depth_sigma = params.initial_depth_factor * compute_sensor_sigma(observation.depth, params)
    return YuvdGaussian(
        luma=observation.luma,
        u=observation.u,
        v=observation.v,
        depth=observation.depth,
        depth_dispersion=convert_to_dispersion(depth_sigma, params),
        valid_fraction=where(observation.depth > 0.0, 1.0, 0.0),
        luma_dispersion=convert_to_dispersion(params.initial_luma_sigma, params),
        chroma_dispersion=convert_to_dispersion(params.initial_chroma_sigma, params),
    )


@jit_inline
def update_dispersion(
    dispersion: FloatVector,
    deviation: FloatVector,
    rate: FloatVector,
    min_sigma: FloatVector,
    params: DispersionParams,
) -> FloatVector:
    """The variance update of equation 2, σ² ← (1 − α)·σ² + α·(x − μ)², with a lower bound."""
    updated = dispersion + rate * (deviation - dispersion)
    return maximum(updated, convert_to_dispersion(min_sigma, params))


@jit_inline
def update_gaussian(
    old: YuvdGaussian,
    observation: Observation,
    rate: FloatVector,
    sample_fraction: FloatVector,
    params: DispersionParams,
) -> YuvdGaussian:
    """Equation 2, for all channels.

    `sample_fraction` is the weight of `observation` among all samples of this Gaussian.
    """
    luma_deviation = compute_deviation(observation.luma - old.luma, params)
    chroma_deviation = where(params.use_absolute_deviations, _CHROMA_DEVIATION_SCALE, 1.0) * (
        compute_deviation(observation.u - old.u, params)
        + compute_deviation(observation.v - old.v, params)
    )

    # An invalid depth sample updates only `valid_fraction`. The first valid one initializes depth.
    initial, has_no_depth = create_gaussian(observation, params), old.depth == 0.0
    depth_rate = where(observation.depth > 0.0, rate, 0.0)
    depth = update_average(old.depth, observation.depth, depth_rate)
    depth = where(has_no_depth, initial.depth, depth)
    depth_deviation = compute_deviation(observation.depth - old.depth, params)
    sensor_sigma = compute_sensor_sigma(depth, params)
    depth_dispersion = update_dispersion(
        old.depth_dispersion, depth_deviation, depth_rate, sensor_sigma, params
    )

    return YuvdGaussian(
        luma=update_average(old.luma, observation.luma, rate),
        u=update_average(old.u, observation.u, rate),
        v=update_average(old.v, observation.v, rate),
        depth=depth,
        depth_dispersion=where(has_no_depth, initial.depth_dispersion, depth_dispersion),
        valid_fraction=update_average(old.valid_fraction, initial.valid_fraction, sample_fraction),
        luma_dispersion=update_dispersion(
            old.luma_dispersion, luma_deviation, rate, params.min_luma_sigma, params
        ),
        chroma_dispersion=update_dispersion(
            old.chroma_dispersion, chroma_deviation, rate, params.min_chroma_sigma, params
        ),
    )


# Activity (§2.3)


@jit_inline
def update_activity(
    activity: FloatVector, luma: FloatVector, previous_luma: FloatVector, params: LearningRateParams
) -> FloatVector:
    """Equation 4: A ← (1 − λ)·A + λ·|Y − Y_previous|."""
    return update_average(activity, abs(luma - previous_luma), params.activity_rate)


@jit_inline
def select_learning_rate(activity: FloatVector, params: LearningRateParams) -> FloatVector:
    """Return α/ξ where the activity exceeds H, and α elsewhere."""
    return where(activity > params.activity_threshold, params.reduced_rate, params.base_rate)
