"""The per-pixel algorithm of Bouttefroy et al. §2: a mixture of isotropic Gaussians over RGB.

Equations are numbered as in that paper. The three methods that it compares share this code, and
differ only in how a match updates the components.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from figureground._backend.colorspace import NEUTRAL_CHROMA
from figureground._backend.kernel_pass import KernelPass, Stage
from figureground._backend.pixel_loaders import Observation
from figureground._backend.tiling import Tile
from figureground._jit.simd import (
    FloatVector,
    MaskVector,
    StateArray,
    any_lane,
    exp_negative,
    jit_inline,
    load_record,
    maximum,
    minimum,
    splat,
    sqrt,
    store_record,
    where,
)
from figureground._methods.base import NO_DIAGNOSTICS, DistanceRecord
from figureground._methods.gmm.mixture import (
    EPSILON,
    NO_COMPONENT,
    BackgroundSet,
    Mixture,
    find_first_match,
    find_min_weight_index,
    get_mixture,
    insert_dominant_component,
    is_background_component,
    load_weight,
    normalize_weights,
    prefetch_mixture,
    replace_component,
    select_by_cumulative_weight,
    sort_components,
    update_average,
)

_DENSITY_NORMALIZER: float = (2 * math.pi) ** -1.5


class RgbSample(NamedTuple):
    """The color of a pixel, in 8-bit levels."""

    red: FloatVector
    green: FloatVector
    blue: FloatVector


class IsotropicGaussian(NamedTuple):
    """The record of the `gaussians` state array. Each method stores only the fields it uses."""

    red: FloatVector
    green: FloatVector
    blue: FloatVector
    variance: FloatVector
    """The mean squared distance from the mean, summed over the three channels."""
    sample_count: FloatVector
    """Lee's c: the effective number of samples."""
    mean_rate: FloatVector
    """Bouttefroy's γ: the learning rate of the mean."""


class IsotropicBuffers(NamedTuple):
    """The arrays of an isotropic mixture model."""

    weights: StateArray
    gaussians: StateArray
    diagnostics: StateArray = NO_DIAGNOSTICS


class IsotropicParams(NamedTuple):
    """The kernel parameters of an isotropic mixture model."""

    learning_rate: FloatVector
    """α"""
    squared_gate: FloatVector
    """τ²"""
    background_weight: FloatVector
    """λ"""
    initial_weight: FloatVector
    initial_variance: FloatVector
    initial_mean_rate: FloatVector
    learn: bool
    update_params: Any
    """Read by `ComponentUpdate`: a `BouttefroyParams`, or else the minimum variance."""


type ComponentUpdate = Callable[[Mixture, RgbSample, FloatVector, IsotropicParams], None]
"""`(mixture, color, match, params)`: updates the pixels whose `match` is not `NO_COMPONENT`."""


# Equations


@jit_inline
def convert_to_rgb(observation: Observation) -> RgbSample:
    """Return the RGB color of a BT.601 YUV observation."""
    u, v = observation.u - NEUTRAL_CHROMA, observation.v - NEUTRAL_CHROMA
    return RgbSample(
        red=maximum(observation.luma + 1.402 * v, 0.0),
        green=maximum(observation.luma - 0.344136 * u - 0.714136 * v, 0.0),
        blue=maximum(observation.luma + 1.772 * u, 0.0),
    )


@jit_inline
def load_gaussian(mixture: Mixture, k: int) -> IsotropicGaussian:
    """Return the Gaussian of component `k`."""
    return load_record(IsotropicGaussian, mixture.gaussians, k, mixture.tile_index)


@jit_inline
def compute_squared_distance(gaussian: IsotropicGaussian, color: RgbSample) -> FloatVector:
    """Return ‖x − μ‖²."""
    red = color.red - gaussian.red
    green = color.green - gaussian.green
    blue = color.blue - gaussian.blue
    return red * red + green * green + blue * blue


@jit_inline
def compute_density(gaussian: IsotropicGaussian, color: RgbSample) -> FloatVector:
    """N(x; μ, σ) in equation 1."""
    precision = 1.0 / maximum(gaussian.variance, EPSILON)
    peak_density = _DENSITY_NORMALIZER * precision * sqrt(precision)
    return peak_density * exp_negative(0.5 * precision * compute_squared_distance(gaussian, color))


@jit_inline
def matches_component(
    mixture: Mixture, k: int, color: RgbSample, params: IsotropicParams
) -> MaskVector:
    """Equation 2: ‖x − μ‖ < τ·σ."""
    gaussian = load_gaussian(mixture, k)
    return compute_squared_distance(gaussian, color) < params.squared_gate * gaussian.variance


@jit_inline
def update_mean(
    gaussian: IsotropicGaussian, color: RgbSample, rate: FloatVector
) -> IsotropicGaussian:
    """Equation 4: μ ← (1 − β)·μ + β·x."""
    return IsotropicGaussian(
        update_average(gaussian.red, color.red, rate),
        update_average(gaussian.green, color.green, rate),
        update_average(gaussian.blue, color.blue, rate),
        gaussian.variance,
        gaussian.sample_count,
        gaussian.mean_rate,
    )


@jit_inline
def replace_variance(gaussian: IsotropicGaussian, variance: FloatVector) -> IsotropicGaussian:
    """Return `gaussian` with another variance."""
    red, green, blue, _, sample_count, mean_rate = gaussian
    return IsotropicGaussian(red, green, blue, variance, sample_count, mean_rate)


@jit_inline
def update_variance(
    gaussian: IsotropicGaussian, color: RgbSample, rate: FloatVector, min_variance: FloatVector
) -> IsotropicGaussian:
    """Equation 5: σ² ← (1 − β)·σ² + β·‖x − μ‖², where μ is already updated."""
    variance = update_average(gaussian.variance, compute_squared_distance(gaussian, color), rate)
    return replace_variance(gaussian, maximum(variance, min_variance))


@jit_inline
def compute_rank(mixture: Mixture, k: int, params: IsotropicParams) -> FloatVector:
    """Return (w/σ)², which orders components like w/σ and needs no square root."""
    weight = load_weight(mixture, k)
    return weight * weight / maximum(load_gaussian(mixture, k).variance, EPSILON)


@jit_inline
def select_background(mixture: Mixture, params: IsotropicParams) -> BackgroundSet:
    """Equation 7: the shortest prefix of the rank order whose weight exceeds λ."""
    threshold = params.background_weight
    return select_by_cumulative_weight(mixture, threshold, splat(NO_COMPONENT), splat(0.0))


@jit_inline
def _create_gaussian(color: RgbSample, params: IsotropicParams) -> IsotropicGaussian:
    variance, mean_rate = splat(params.initial_variance), splat(params.initial_mean_rate)
    return IsotropicGaussian(color.red, color.green, color.blue, variance, splat(1.0), mean_rate)


# A stack with one value per component, for updates that need two loops over the components.
# Unlike an array, a tuple can stay in registers.

type RegisterStack = tuple[
    FloatVector,
    FloatVector,
    FloatVector,
    FloatVector,
    FloatVector,
    FloatVector,
    FloatVector,
    FloatVector,
]
"""The top is element 0. The capacity is the maximum number of components."""


@jit_inline
def create_stack() -> RegisterStack:
    """Return an empty stack."""
    zero = splat(0.0)
    return zero, zero, zero, zero, zero, zero, zero, zero


@jit_inline
def push_value(stack: RegisterStack, value: FloatVector) -> RegisterStack:
    """Return `stack` with `value` on top."""
    return value, stack[0], stack[1], stack[2], stack[3], stack[4], stack[5], stack[6]


@jit_inline
def pop_value(stack: RegisterStack) -> tuple[FloatVector, RegisterStack]:
    """Return the top value, and the stack without it."""
    rest = stack[1], stack[2], stack[3], stack[4], stack[5], stack[6], stack[7], splat(0.0)
    return stack[0], rest


# Stages


@jit_inline
def classify_and_update(
    buffers: IsotropicBuffers,
    params: IsotropicParams,
    tile: Tile,
    observation: Observation,
    update_components: ComponentUpdate,
) -> MaskVector:
    """Return the foreground of a tile. Then update the match or replace a component, and sort."""
    mixture, color = get_mixture(buffers, tile), convert_to_rgb(observation)
    prefetch_mixture(mixture)
    match = find_first_match(mixture, matches_component, color, params)
    is_foreground = ~is_background_component(select_background(mixture, params), match)
    if params.learn:
        update_components(mixture, color, where(observation.is_frozen, NO_COMPONENT, match), params)
        is_unmatched = ~observation.is_frozen & (match == NO_COMPONENT)
        if any_lane(is_unmatched):
            evicted_index = find_min_weight_index(mixture)
            new_gaussian = _create_gaussian(color, params)
            for k in range(mixture.component_count):
                is_evicted = is_unmatched & (evicted_index == k)
                if any_lane(is_evicted):
                    replace_component(mixture, k, new_gaussian, params.initial_weight, is_evicted)
            # Only a replacement needs this: equation 3 keeps the sum of the weights at 1.
            normalize_weights(mixture, is_unmatched)
        sort_components(mixture, compute_rank, params)
    return is_foreground


@jit_inline
def _absorb_foreground(
    buffers: IsotropicBuffers, params: IsotropicParams, tile: Tile, observation: Observation
) -> None:
    mixture, color = get_mixture(buffers, tile), convert_to_rgb(observation)
    match = find_first_match(mixture, matches_component, color, params)
    is_background = is_background_component(select_background(mixture, params), match)
    is_absorbed = ~observation.is_frozen & ~is_background
    new_gaussian = _create_gaussian(color, params)
    insert_dominant_component(mixture, new_gaussian, params.background_weight, is_absorbed)
    sort_components(mixture, compute_rank, params)


@jit_inline
def _store_background_set(
    buffers: IsotropicBuffers, params: IsotropicParams, tile: Tile, observation: Observation
) -> None:
    background = select_background(get_mixture(buffers, tile), params)
    store_record(buffers.diagnostics, 0, tile.grouped_index, background, True)


@jit_inline
def _store_distance(
    buffers: IsotropicBuffers, params: IsotropicParams, tile: Tile, observation: Observation
) -> None:
    """Store the minimum of ‖x − μ‖ / (τ·σ) over the background components."""
    mixture, color = get_mixture(buffers, tile), convert_to_rgb(observation)
    background, min_squared = select_background(mixture, params), splat(1 / EPSILON)
    for k in range(mixture.component_count):
        gaussian = load_gaussian(mixture, k)
        squared_threshold = params.squared_gate * gaussian.variance
        squared = compute_squared_distance(gaussian, color) / squared_threshold
        is_background = is_background_component(background, k)
        min_squared = where(is_background, minimum(squared, min_squared), min_squared)
    store_record(
        buffers.diagnostics, 0, tile.grouped_index, DistanceRecord(sqrt(min_squared)), True
    )


_MIXTURE = "weights", "gaussians"


def make_frame_pass(classify: Stage[MaskVector]) -> KernelPass:
    """Return the per-frame pass for a stage that calls `classify_and_update`."""
    return KernelPass(reads=_MIXTURE, writes=_MIXTURE, classify=classify)


ABSORB_PASS = KernelPass(reads=_MIXTURE, writes=_MIXTURE, process=_absorb_foreground)
BACKGROUND_SET_PASS = KernelPass(
    reads=("weights",), writes=("diagnostics",), process=_store_background_set
)
DISTANCE_PASS = KernelPass(reads=_MIXTURE, writes=("diagnostics",), process=_store_distance)
