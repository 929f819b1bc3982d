"""Lee 2005: every matching component is updated, at a rate that starts high and decays to α."""

from typing import NamedTuple

from figureground._backend.pixel_loaders import Observation
from figureground._backend.tiling import Tile
from figureground._jit.simd import (
    FloatVector,
    MaskVector,
    any_lane,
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
    create_stack,
    load_gaussian,
    make_frame_pass,
    matches_component,
    pop_value,
    push_value,
    update_mean,
    update_variance,
)
from figureground._methods.gmm.mixture import NO_COMPONENT, Mixture, load_weight, update_weight
from figureground._methods.gmm.stauffer_grimson import StaufferGrimson


class _SampleCountRecord(NamedTuple):
    sample_count: FloatVector


@jit_inline
def compute_adaptive_rate(
    responsibility: FloatVector, sample_count: FloatVector, alpha: FloatVector
) -> FloatVector:
    """Return Lee's η = q·((1 − α)/c + α): a cumulative average at first, and q·α in the limit."""
    return responsibility * ((1.0 - alpha) / sample_count + alpha)


@jit_inline
def compute_unnormalized_posterior(
    mixture: Mixture, k: int, color: RgbSample, params: IsotropicParams
) -> FloatVector:
    """Return w·N(x; μ, σ) if `color` matches component `k`, and otherwise 0."""
    weight = load_weight(mixture, k)
    if any_lane(weight > 0.0):
        is_match = matches_component(mixture, k, color, params)
        if any_lane(is_match):
            return where(is_match, weight * compute_density(load_gaussian(mixture, k), color), 0.0)
    return splat(0.0)


@jit_inline
def _update_components(
    mixture: Mixture, color: RgbSample, match: FloatVector, params: IsotropicParams
) -> None:
    total, posteriors = splat(0.0), create_stack()
    for k in range(mixture.component_count):
        posterior = compute_unnormalized_posterior(mixture, k, color, params)
        total, posteriors = total + posterior, push_value(posteriors, posterior)
    has_match = (match != NO_COMPONENT) & (total > 0.0)
    alpha, min_variance = where(has_match, params.learning_rate, 0.0), params.update_params
    for k in range(mixture.component_count - 1, -1, -1):
        posterior, posteriors = pop_value(posteriors)
        responsibility = where(has_match, posterior / total, 0.0)
        update_weight(mixture, k, responsibility, alpha)
        is_updated = responsibility > 0.0
        if any_lane(is_updated):
            gaussian, tile_index = load_gaussian(mixture, k), mixture.tile_index
            sample_count = gaussian.sample_count + responsibility
            rate = compute_adaptive_rate(responsibility, sample_count, alpha)
            updated = update_variance(update_mean(gaussian, color, rate), color, rate, min_variance)
            store_record(mixture.gaussians, k, tile_index, updated, is_updated)
            store_record(
                mixture.gaussians, k, tile_index, _SampleCountRecord(sample_count), is_updated
            )


@jit_inline
def _classify_tile(
    buffers: IsotropicBuffers, params: IsotropicParams, tile: Tile, observation: Observation
) -> MaskVector:
    return classify_and_update(buffers, params, tile, observation, _update_components)


class Lee(StaufferGrimson):
    """The method "lee", which has the settings of "stauffer-grimson"."""

    summary = "Lee 2005: Stauffer and Grimson's mixture with fast early learning."
    FRAME_PASS = make_frame_pass(_classify_tile)
    EXTRA_FIELDS = ("sample_count",)
