"""Bouttefroy et al. 2010, §4: separate rates for mean and variance, and a bounded variance."""

from typing import Literal, NamedTuple, Self, override

import numpy as np
from pydantic import model_validator

from figureground._backend.pixel_loaders import Observation
from figureground._backend.tiling import Tile
from figureground._config.base import define_setting
from figureground._jit.simd import (
    FloatVector,
    MaskVector,
    any_lane,
    clip,
    exp_negative,
    jit_inline,
    splat,
    store_record,
    where,
)
from figureground._methods.gmm.isotropic import (
    IsotropicBuffers,
    IsotropicParams,
    RgbSample,
    classify_and_update,
    compute_density,
    compute_squared_distance,
    create_stack,
    load_gaussian,
    make_frame_pass,
    pop_value,
    push_value,
    replace_variance,
    update_mean,
)
from figureground._methods.gmm.isotropic_method import IsotropicMethod, IsotropicSettings
from figureground._methods.gmm.mixture import (
    NO_COMPONENT,
    Mixture,
    load_weight,
    update_average,
    update_weights,
)


class BouttefroySettings(IsotropicSettings):
    """The settings of bouttefroy."""

    probability: Literal["density", "relative"] = define_setting(
        "relative",
        "q in equation 9: the matched component's density, or that density divided by the sum "
        "over all components (relative).",
    )
    initial_mean_rate: float = define_setting(
        0.05, "γ₀: the initial learning rate of a component's mean.", ge=0, le=1
    )
    min_mean_rate: float = define_setting(
        0.005, "The minimum of γ, the learning rate of the mean.", ge=0, le=1
    )
    max_mean_rate: float = define_setting(
        0.5, "The maximum of γ, the learning rate of the mean.", ge=0, le=1
    )
    variance_rate: float = define_setting(0.6, "η: the learning rate of the variance.", ge=0, le=1)
    slope: float = define_setting(
        0.005, "s: the slope of the sigmoid that bounds the variance.", ge=0, le=100
    )
    min_variance: float = define_setting(200.0, "(a + b)/2: the minimum variance.", ge=0.25, le=1e6)
    max_variance: float | None = define_setting(
        None, "b: the maximum variance. The default is min_variance + 256/K.", le=1e6
    )

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.max_variance is not None and self.max_variance < self.min_variance:
            raise ValueError("max_variance should not be below min_variance")
        if self.max_mean_rate < self.min_mean_rate:
            raise ValueError("max_mean_rate should not be below min_mean_rate")
        return self


class BouttefroyParams(NamedTuple):
    """The `update_params` of this method."""

    normalize_probabilities: bool
    min_mean_rate: FloatVector
    max_mean_rate: FloatVector
    variance_rate: FloatVector
    """η"""
    slope: FloatVector
    """s"""
    min_variance: FloatVector
    """(a + b)/2, the value of the sigmoid at 0."""
    max_variance: FloatVector
    """b"""


class _MeanRateRecord(NamedTuple):
    mean_rate: FloatVector


@jit_inline
def update_mean_rate(
    mean_rate: FloatVector,
    probability: FloatVector,
    total_probability: FloatVector,
    component_count: int,
) -> FloatVector:
    """Equation 9: γ ← γ + ((K + 1)·q − Σq)/K. γ rises for the more probable components."""
    increment = (component_count + 1) * probability - total_probability
    return mean_rate + increment * (1.0 / component_count)


@jit_inline
def compute_sigmoid(squared_distance: FloatVector, params: BouttefroyParams) -> FloatVector:
    """Equation 10: f = a + (b − a) / (1 + exp(−s·‖x − μ‖²))."""
    b = params.max_variance
    a = 2.0 * params.min_variance - b
    return a + (b - a) / (1.0 + exp_negative(params.slope * squared_distance))


@jit_inline
def update_bounded_variance(
    variance: FloatVector, squared_distance: FloatVector, params: BouttefroyParams
) -> FloatVector:
    """Equation 11: σ² ← (1 − η)·σ² + η·f."""
    target = compute_sigmoid(squared_distance, params)
    variance = update_average(variance, target, params.variance_rate)
    # f is within the bounds. Clipping handles rounding errors, and bounds that were reconfigured.
    return clip(variance, params.min_variance, params.max_variance)


@jit_inline
def _compute_probability(mixture: Mixture, k: int, color: RgbSample) -> FloatVector:
    is_used = load_weight(mixture, k) > 0.0
    if any_lane(is_used):
        return where(is_used, compute_density(load_gaussian(mixture, k), color), 0.0)
    return splat(0.0)


@jit_inline
def _update_mean_rates(
    mixture: Mixture, color: RgbSample, has_match: MaskVector, params: BouttefroyParams
) -> None:
    total, probabilities = splat(0.0), create_stack()
    for k in range(mixture.component_count):
        probability = _compute_probability(mixture, k, color)
        total, probabilities = total + probability, push_value(probabilities, probability)
    scale = where(params.normalize_probabilities & (total > 0.0), 1.0 / total, 1.0)
    for k in range(mixture.component_count - 1, -1, -1):
        probability, probabilities = pop_value(probabilities)
        is_updated = has_match & (load_weight(mixture, k) > 0.0)
        if any_lane(is_updated):
            rate = load_gaussian(mixture, k).mean_rate
            rate = update_mean_rate(
                rate, scale * probability, scale * total, mixture.component_count
            )
            record = _MeanRateRecord(clip(rate, params.min_mean_rate, params.max_mean_rate))
            store_record(mixture.gaussians, k, mixture.tile_index, record, is_updated)


@jit_inline
def _update_components(
    mixture: Mixture, color: RgbSample, match: FloatVector, params: IsotropicParams
) -> None:
    update_params = params.update_params
    _update_mean_rates(mixture, color, match != NO_COMPONENT, update_params)
    update_weights(mixture, match, params.learning_rate)
    for k in range(mixture.component_count):
        if any_lane(match == k):
            gaussian = load_gaussian(mixture, k)
            squared_distance = compute_squared_distance(gaussian, color)
            variance = update_bounded_variance(gaussian.variance, squared_distance, update_params)
            updated = replace_variance(update_mean(gaussian, color, gaussian.mean_rate), variance)
            store_record(mixture.gaussians, k, mixture.tile_index, updated, match == k)


@jit_inline
def _classify_tile(
    buffers: IsotropicBuffers, params: IsotropicParams, tile: Tile, observation: Observation
) -> MaskVector:
    return classify_and_update(buffers, params, tile, observation, _update_components)


class Bouttefroy(IsotropicMethod[BouttefroySettings]):
    """The method "bouttefroy"."""

    summary = "Bouttefroy 2010: fast means and bounded variances, against changing light."
    Settings = BouttefroySettings
    FRAME_PASS = make_frame_pass(_classify_tile)
    EXTRA_FIELDS = ("mean_rate",)

    @override
    def specialize_params(self, params: IsotropicParams) -> IsotropicParams:
        settings = self.settings
        min_variance = settings.min_variance
        max_variance = settings.max_variance or min_variance + 256 / settings.components
        initial_variance = np.clip(params.initial_variance, min_variance, max_variance)
        return params._replace(
            initial_variance=np.float32(initial_variance),
            initial_mean_rate=np.float32(settings.initial_mean_rate),
            update_params=BouttefroyParams(
                normalize_probabilities=settings.probability == "relative",
                min_mean_rate=np.float32(settings.min_mean_rate),
                max_mean_rate=np.float32(settings.max_mean_rate),
                variance_rate=np.float32(settings.variance_rate),
                slope=np.float32(settings.slope),
                min_variance=np.float32(min_variance),
                max_variance=np.float32(max_variance),
            ),
        )
