"""The per-pixel stages of Harville's method, and the kernel passes that they form."""

from typing import NamedTuple

from figureground._backend.kernel_pass import KernelPass
from figureground._backend.pixel_loaders import Observation
from figureground._backend.tiling import Tile
from figureground._jit.simd import (
    FloatVector,
    MaskVector,
    StateArray,
    any_lane,
    jit_inline,
    load_record,
    maximum,
    minimum,
    prefetch_record,
    splat,
    store_record,
    where,
)
from figureground._methods.base import NO_DIAGNOSTICS, DistanceRecord
from figureground._methods.gmm.harville.equations import (
    DispersionParams,
    LearningRateParams,
    MatchBounds,
    MatchParams,
    YuvdGaussian,
    compute_distance,
    compute_match_bounds,
    create_gaussian,
    get_reliable_depth,
    is_within_bounds,
    normalize_chroma,
    select_learning_rate,
    update_activity,
    update_gaussian,
)
from figureground._methods.gmm.mixture import (
    EPSILON,
    NO_COMPONENT,
    PREFETCH_DISTANCE,
    BackgroundSet,
    Mixture,
    find_first_match,
    get_mixture,
    insert_dominant_component,
    is_background_component,
    load_weight,
    prefetch_mixture,
    replace_component,
    reposition_component,
    select_by_cumulative_weight,
    sort_components,
    sum_weights,
    update_weight,
)


class HarvilleBuffers(NamedTuple):
    """The arrays of a Harville model."""

    weights: StateArray
    gaussians: StateArray
    motion: StateArray
    """The activity and the previous luminance of each pixel."""
    bounds_cache: StateArray
    """The 16-bit `MatchBounds` of each pixel's best background component, in row-major order.

    It serves the frames between periodic updates (§2.4), and is empty without them.
    """
    diagnostics: StateArray = NO_DIAGNOSTICS


class HarvilleParams(NamedTuple):
    """The kernel parameters of a Harville model."""

    matching: MatchParams
    dispersion: DispersionParams
    rates: LearningRateParams
    background_weight: FloatVector
    """T"""
    farthest_weight: FloatVector
    """T_D"""
    rank_by_weight: bool
    use_normalized_chroma: bool
    learn: bool
    min_sample_fraction: FloatVector
    """1/n at the nth update. `rate / weight` underestimates it, since the first weight is 1."""


class _ActivityRecord(NamedTuple):
    activity: FloatVector


class _PreviousLumaRecord(NamedTuple):
    previous_luma: FloatVector


class _BackgroundCountRecord(NamedTuple):
    background_count: FloatVector
    """The number of background components. It is stored in `bounds_cache`."""


@jit_inline
def _load_gaussian(mixture: Mixture, k: int) -> YuvdGaussian:
    return load_record(YuvdGaussian, mixture.gaussians, k, mixture.tile_index)


@jit_inline
def _compute_bounds(mixture: Mixture, k: int, params: HarvilleParams) -> MatchBounds:
    return compute_match_bounds(_load_gaussian(mixture, k), params.matching, params.dispersion)


@jit_inline
def _preprocess_observation(observation: Observation, params: HarvilleParams) -> Observation:
    return normalize_chroma(observation) if params.use_normalized_chroma else observation


@jit_inline
def compute_rank(mixture: Mixture, k: int, params: HarvilleParams) -> FloatVector:
    """§2.1: weight over luminance variance. Chroma and depth are not always reliable."""
    weight = load_weight(mixture, k)
    if params.rank_by_weight:
        return weight
    return weight / maximum(_load_gaussian(mixture, k).luma_dispersion, EPSILON)


@jit_inline
def _matches_component(
    mixture: Mixture, k: int, observation: Observation, params: HarvilleParams
) -> MaskVector:
    return is_within_bounds(_compute_bounds(mixture, k, params), observation, params.matching)


@jit_inline
def select_background(mixture: Mixture, params: HarvilleParams) -> BackgroundSet:
    """§2.2: the farthest component with a weight above T_D, then more by rank up to weight T."""
    total_weight = sum_weights(mixture)
    farthest_index, farthest_depth, farthest_weight = splat(NO_COMPONENT), splat(0.0), splat(0.0)
    for k in range(mixture.component_count):
        weight = load_weight(mixture, k)
        is_eligible = weight > params.farthest_weight * total_weight
        if any_lane(is_eligible):
            depth = get_reliable_depth(_load_gaussian(mixture, k), params.matching)
            is_farther = is_eligible & (depth > farthest_depth)
            farthest_index = where(is_farther, k, farthest_index)
            farthest_depth = where(is_farther, depth, farthest_depth)
            farthest_weight = where(is_farther, weight, farthest_weight)
    threshold = params.background_weight * total_weight
    return select_by_cumulative_weight(mixture, threshold, farthest_index, farthest_weight)


@jit_inline
def _is_foreground(
    is_background: MaskVector, observation: Observation, params: HarvilleParams
) -> MaskVector:
    """Without color, a pixel with invalid depth is never foreground."""
    return ~is_background & ((observation.depth > 0.0) | (not params.matching.is_depth_only))


@jit_inline
def _update_mixture(
    buffers: HarvilleBuffers,
    params: HarvilleParams,
    tile: Tile,
    observation: Observation,
    match: FloatVector,
) -> None:
    """§2.1 and §2.3: update the match or replace the last component, at a rate set by activity."""
    mixture, tile_index = get_mixture(buffers, tile), tile.grouped_index
    activity = update_activity(
        load_record(_ActivityRecord, buffers.motion, 0, tile_index).activity,
        observation.luma,
        load_record(_PreviousLumaRecord, buffers.motion, 0, tile_index).previous_luma,
        params.rates,
    )
    store_record(buffers.motion, 0, tile_index, _ActivityRecord(activity), True)
    rate = where(observation.is_frozen, 0.0, select_learning_rate(activity, params.rates))
    is_learning = rate > 0.0

    last_index = mixture.component_count - 1
    if last_index == 0:
        # §3, variant D: replacing the only Gaussian at every mismatch would be frame differencing.
        match = where(load_weight(mixture, 0) > 0.0, 0.0, match)
    for k in range(mixture.component_count):
        is_matched = is_learning & (match == k)
        weight = update_weight(mixture, k, where(is_matched, 1.0, 0.0), rate)
        if any_lane(is_matched):
            sample_fraction = maximum(rate / weight, params.min_sample_fraction)
            old = _load_gaussian(mixture, k)
            updated = update_gaussian(old, observation, rate, sample_fraction, params.dispersion)
            store_record(buffers.gaussians, k, tile_index, updated, is_matched)

    is_unmatched = is_learning & (match == NO_COMPONENT)
    if any_lane(is_unmatched):
        new_gaussian = create_gaussian(observation, params.dispersion)
        replace_component(mixture, last_index, new_gaussian, rate, is_unmatched)
    changed_index = where(is_unmatched, last_index, where(is_learning, match, NO_COMPONENT))
    reposition_component(mixture, changed_index, compute_rank, params)


@jit_inline
def _store_previous_luma(
    buffers: HarvilleBuffers, params: HarvilleParams, tile: Tile, observation: Observation
) -> None:
    store_record(buffers.motion, 0, tile.grouped_index, _PreviousLumaRecord(observation.luma), True)


@jit_inline
def _prefetch_state(buffers: HarvilleBuffers, tile: Tile) -> None:
    prefetch_mixture(get_mixture(buffers, tile))
    prefetch_record(buffers.motion, 0, tile.grouped_index + PREFETCH_DISTANCE)


@jit_inline
def _classify_and_update(
    buffers: HarvilleBuffers, params: HarvilleParams, tile: Tile, observation: Observation
) -> MaskVector:
    _prefetch_state(buffers, tile)
    mixture, observation = get_mixture(buffers, tile), _preprocess_observation(observation, params)
    match = find_first_match(mixture, _matches_component, observation, params)
    is_background = is_background_component(select_background(mixture, params), match)
    if params.learn:
        _update_mixture(buffers, params, tile, observation, match)
        _store_previous_luma(buffers, params, tile, observation)
    return _is_foreground(is_background, observation, params)


@jit_inline
def _classify_with_cache(
    buffers: HarvilleBuffers, params: HarvilleParams, tile: Tile, observation: Observation
) -> MaskVector:
    """§2.4: with periodic updates, a pixel is background if any background component matches."""
    cache, cache_index = buffers.bounds_cache, tile.raster_index
    prefetch_record(cache, 0, cache_index + 3 * PREFETCH_DISTANCE)
    observation = _preprocess_observation(observation, params)
    cached_bounds = load_record(MatchBounds, cache, 0, cache_index)
    is_background = is_within_bounds(cached_bounds, observation, params.matching)
    is_multimodal = (
        load_record(_BackgroundCountRecord, cache, 0, cache_index).background_count > 1.0
    )
    if any_lane(is_multimodal & ~is_background):
        mixture = get_mixture(buffers, tile)
        background = select_background(mixture, params)
        for k in range(mixture.component_count):
            is_candidate = is_multimodal & ~is_background & is_background_component(background, k)
            if any_lane(is_candidate):
                is_match = _matches_component(mixture, k, observation, params)
                is_background = is_background | (is_candidate & is_match)
    return _is_foreground(is_background, observation, params)


@jit_inline
def _refresh_cache(
    buffers: HarvilleBuffers, params: HarvilleParams, tile: Tile, observation: Observation
) -> None:
    mixture, cache = get_mixture(buffers, tile), buffers.bounds_cache
    background, count = select_background(mixture, params), splat(0.0)
    for k in range(mixture.component_count):
        is_background = is_background_component(background, k)
        is_first = is_background & (count == 0.0)
        if any_lane(is_first):
            store_record(cache, 0, tile.raster_index, _compute_bounds(mixture, k, params), is_first)
        count = count + where(is_background, 1.0, 0.0)
    store_record(cache, 0, tile.raster_index, _BackgroundCountRecord(count), True)


@jit_inline
def _update_and_refresh_cache(
    buffers: HarvilleBuffers, params: HarvilleParams, tile: Tile, observation: Observation
) -> None:
    _prefetch_state(buffers, tile)
    observation = _preprocess_observation(observation, params)
    match = find_first_match(get_mixture(buffers, tile), _matches_component, observation, params)
    _update_mixture(buffers, params, tile, observation, match)
    _refresh_cache(buffers, params, tile, observation)


@jit_inline
def _absorb_foreground(
    buffers: HarvilleBuffers, params: HarvilleParams, tile: Tile, observation: Observation
) -> None:
    mixture, observation = get_mixture(buffers, tile), _preprocess_observation(observation, params)
    match = find_first_match(mixture, _matches_component, observation, params)
    is_background = is_background_component(select_background(mixture, params), match)
    is_absorbed = ~observation.is_frozen & ~is_background
    if any_lane(is_absorbed):
        new_gaussian = create_gaussian(observation, params.dispersion)
        insert_dominant_component(mixture, new_gaussian, params.background_weight, is_absorbed)
        changed_index = where(is_absorbed, mixture.component_count - 1, NO_COMPONENT)
        reposition_component(mixture, changed_index, compute_rank, params)
        previous_luma = _PreviousLumaRecord(observation.luma)
        store_record(buffers.motion, 0, tile.grouped_index, previous_luma, is_absorbed)


@jit_inline
def _sort_mixture(
    buffers: HarvilleBuffers, params: HarvilleParams, tile: Tile, observation: Observation
) -> None:
    sort_components(get_mixture(buffers, tile), compute_rank, params)


@jit_inline
def _store_background_set(
    buffers: HarvilleBuffers, params: HarvilleParams, tile: Tile, observation: Observation
) -> None:
    background = select_background(get_mixture(buffers, tile), params)
    store_record(buffers.diagnostics, 0, tile.grouped_index, background, True)


@jit_inline
def _store_distance(
    buffers: HarvilleBuffers, params: HarvilleParams, tile: Tile, observation: Observation
) -> None:
    """Store the minimum of `compute_distance` over the background components."""
    mixture, observation = get_mixture(buffers, tile), _preprocess_observation(observation, params)
    background, min_distance = select_background(mixture, params), splat(1 / EPSILON)
    for k in range(mixture.component_count):
        bounds = _compute_bounds(mixture, k, params)
        distance = compute_distance(bounds, observation, params.matching)
        is_background = is_background_component(background, k)
        min_distance = where(is_background, minimum(distance, min_distance), min_distance)
    store_record(buffers.diagnostics, 0, tile.grouped_index, DistanceRecord(min_distance), True)


_MIXTURE = "weights", "gaussians"
_STATE = *_MIXTURE, "motion"

FULL_UPDATE_PASS = KernelPass(reads=_STATE, writes=_STATE, classify=_classify_and_update)
PERIODIC_UPDATE_PASS = KernelPass(
    reads=(*_STATE, "bounds_cache"),
    writes=(*_STATE, "bounds_cache"),
    classify=_classify_with_cache,
    update=_update_and_refresh_cache,
    # Equation 4 compares consecutive frames, so luminance is stored one frame before each update.
    prepare_update=_store_previous_luma,
)
ABSORB_PASS = KernelPass(reads=_MIXTURE, writes=_STATE, process=_absorb_foreground)
REFRESH_CACHE_PASS = KernelPass(reads=_MIXTURE, writes=("bounds_cache",), process=_refresh_cache)
SORT_PASS = KernelPass(reads=_MIXTURE, writes=_MIXTURE, process=_sort_mixture)
BACKGROUND_SET_PASS = KernelPass(
    reads=_MIXTURE, writes=("diagnostics",), process=_store_background_set
)
DISTANCE_PASS = KernelPass(reads=_MIXTURE, writes=("diagnostics",), process=_store_distance)
