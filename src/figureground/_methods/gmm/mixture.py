"""Per-pixel operations on a mixture of weighted components, which are kept in rank order.

Each function processes one tile: a run of adjacent pixels, with one pixel per SIMD lane. `k` is a
component index that all lanes share; an index that differs between lanes is a `FloatVector`. Most
pixels match the first component, so a loop reads a later one only if some lane needs it.

Equation numbers refer to Harville et al. 2001 and Bouttefroy et al. 2010.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

from figureground._backend.tiling import Tile
from figureground._jit.simd import (
    FloatOperand,
    FloatVector,
    MaskVector,
    StateArray,
    any_lane,
    jit_inline,
    load_record,
    minimum,
    prefetch_record,
    splat,
    store_record,
    swap_records,
    where,
)

NO_COMPONENT = -1.0
"""The index that denotes no component, such as the match of a pixel that matches none."""

EPSILON = 1e-12
"""Averages below this are flushed to 0, and divisors are kept above it."""

SIGMA_PER_MEAN_DEVIATION = math.sqrt(math.pi / 2)
"""The ratio of σ to the mean absolute deviation, for a normal distribution."""

PREFETCH_DISTANCE = 8
"""The number of tiles to prefetch ahead, so that a tile is in the cache when it is processed."""


class WeightRecord(NamedTuple):
    """The record of the `weights` state array."""

    weight: FloatVector
    """0 for an unused component."""


class Mixture(NamedTuple):
    """A reference to the components of one tile."""

    weights: StateArray
    gaussians: StateArray
    tile_index: int
    component_count: int
    """K in the papers."""


class BackgroundSet(NamedTuple):
    """The background components of a pixel: the first `prefix_count` in rank order, plus one."""

    preselected_index: FloatVector
    """The component that is background regardless of its rank, or `NO_COMPONENT`."""
    prefix_count: FloatVector


class _MixtureBuffers(Protocol):
    @property
    def weights(self) -> StateArray: ...
    @property
    def gaussians(self) -> StateArray: ...


type RankFunction[ParamsT] = Callable[[Mixture, int, ParamsT], FloatVector]
"""Maps `(mixture, k, params)` to the sort key of component `k`. Higher keys come first."""


# Exponential moving averages


@jit_inline
def update_average(average: FloatVector, sample: FloatOperand, rate: FloatOperand) -> FloatVector:
    """Return (1 − rate)·average + rate·sample, for quantities that are never negative."""
    result = average + rate * (sample - average)
    # A decaying average would become a denormal number, which is very slow on many CPUs.
    return where(result < EPSILON, 0.0, result)


def compound_rate(rate: float, update_count: float) -> float:
    """Return the rate at which one update equals `update_count` updates with the same sample."""
    return float(1 - (1 - rate) ** update_count)


# Access


@jit_inline
def get_mixture(buffers: _MixtureBuffers, tile: Tile) -> Mixture:
    """Return the mixtures of `tile`."""
    return Mixture(buffers.weights, buffers.gaussians, tile.grouped_index, tile.component_count)


@jit_inline
def load_weight(mixture: Mixture, k: int) -> FloatVector:
    """Return the weight of component `k`."""
    return load_record(WeightRecord, mixture.weights, k, mixture.tile_index).weight


@jit_inline
def store_weight(
    mixture: Mixture, k: int, weight: FloatVector, lane_mask: MaskVector | bool
) -> None:
    """Set the weight of component `k` where `lane_mask` is set."""
    store_record(mixture.weights, k, mixture.tile_index, WeightRecord(weight), lane_mask)


@jit_inline
def prefetch_mixture(mixture: Mixture) -> None:
    """Prefetch a later tile, assuming that it uses as many components as this one.

    This doubles the speed for frames whose state does not fit in the cache.
    """
    for k in range(mixture.component_count):
        prefetch_record(mixture.weights, k, mixture.tile_index + PREFETCH_DISTANCE)
        if any_lane(load_weight(mixture, k) > 0.0):
            prefetch_record(mixture.gaussians, k, mixture.tile_index + PREFETCH_DISTANCE)


# Searches


@jit_inline
def sum_weights(mixture: Mixture) -> FloatVector:
    """Return the total weight of all components."""
    total = splat(0.0)
    for k in range(mixture.component_count):
        total = total + load_weight(mixture, k)
    return total


@jit_inline
def find_first_match[SampleT, ParamsT](
    mixture: Mixture,
    matches_component: Callable[[Mixture, int, SampleT, ParamsT], MaskVector],
    sample: SampleT,
    params: ParamsT,
) -> FloatVector:
    """Return the index of the best-ranked component that `sample` matches, or `NO_COMPONENT`."""
    match = splat(NO_COMPONENT)
    for k in range(mixture.component_count):
        is_candidate = (match == NO_COMPONENT) & (load_weight(mixture, k) > 0.0)
        if not any_lane(is_candidate):
            break
        match = where(is_candidate & matches_component(mixture, k, sample, params), k, match)
    return match


@jit_inline
def find_min_weight_index(mixture: Mixture) -> FloatVector:
    """Return the index of the lowest weight. Of equal weights, the last one is chosen."""
    index, min_weight = splat(0.0), load_weight(mixture, 0)
    for k in range(1, mixture.component_count):
        index = where(load_weight(mixture, k) <= min_weight, k, index)
        min_weight = minimum(load_weight(mixture, k), min_weight)
    return index


# Background selection


@jit_inline
def select_by_cumulative_weight(
    mixture: Mixture,
    threshold: FloatOperand,
    preselected_index: FloatVector,
    preselected_weight: FloatVector,
) -> BackgroundSet:
    """Add components in rank order until the total selected weight exceeds `threshold`.

    This is the second criterion of Harville §2.2. With no preselected component, it is equation 7
    of Bouttefroy et al.
    """
    prefix_count, selected_weight = splat(0.0), preselected_weight
    for k in range(mixture.component_count):
        needs_more = selected_weight <= threshold
        if not any_lane(needs_more):
            break
        prefix_count = where(needs_more, k + 1, prefix_count)
        added_weight = where(preselected_index == k, 0.0, load_weight(mixture, k))
        selected_weight = selected_weight + added_weight
    return BackgroundSet(preselected_index, prefix_count)


@jit_inline
def is_background_component(background: BackgroundSet, index: FloatOperand) -> MaskVector:
    """Return whether `index` is in `background`. `NO_COMPONENT` never is."""
    is_member: MaskVector = (background.preselected_index == index) | (
        background.prefix_count > index
    )
    return is_member & (index >= 0.0)


# Weight updates and replacement


@jit_inline
def update_weight(
    mixture: Mixture, k: int, responsibility: FloatVector, rate: FloatOperand
) -> FloatVector:
    """Equation 3 of both papers: w ← (1 − α)·w + α·M. Return the new weight.

    `responsibility` is M: 1 for the matched component and 0 for the others, or a posterior.
    """
    weight = load_weight(mixture, k)
    if any_lane(weight > 0.0):
        weight = update_average(weight, responsibility, rate)
        store_weight(mixture, k, weight, True)
    return weight


@jit_inline
def update_weights(mixture: Mixture, match: FloatVector, rate: FloatOperand) -> None:
    """Apply equation 3 to all components of the pixels that have a `match`."""
    for k in range(mixture.component_count):
        update_weight(mixture, k, where(match == k, 1.0, 0.0), where(match >= 0.0, rate, 0.0))


@jit_inline
def normalize_weights(mixture: Mixture, lane_mask: MaskVector) -> None:
    """Scale the weights to sum to 1 where `lane_mask` is set."""
    scale = 1.0 / sum_weights(mixture)
    for k in range(mixture.component_count):
        store_weight(mixture, k, scale * load_weight(mixture, k), lane_mask)


@jit_inline
def replace_component(
    mixture: Mixture, k: int, gaussian: NamedTuple, weight: FloatOperand, lane_mask: MaskVector
) -> None:
    """Overwrite component `k` where `lane_mask` is set."""
    store_weight(mixture, k, splat(weight), lane_mask)
    store_record(mixture.gaussians, k, mixture.tile_index, gaussian, lane_mask)


@jit_inline
def insert_dominant_component(
    mixture: Mixture, gaussian: NamedTuple, background_weight: FloatVector, lane_mask: MaskVector
) -> None:
    """Replace the last component with `gaussian`, weighted to be background immediately.

    The other weights are scaled to sum to less than `background_weight`.
    """
    last_index, new_weight = mixture.component_count - 1, splat(1.0)
    for k in range(last_index):
        reduced_weight = 0.75 * background_weight * load_weight(mixture, k)
        store_weight(mixture, k, reduced_weight, lane_mask)
        new_weight = new_weight - reduced_weight
    replace_component(mixture, last_index, gaussian, new_weight, lane_mask)


# Rank order


@jit_inline
def _swap_if_outranked[ParamsT](
    mixture: Mixture,
    k: int,
    lane_mask: MaskVector,
    compute_rank: RankFunction[ParamsT],
    params: ParamsT,
) -> MaskVector:
    """Swap components `k` and `k + 1` where the latter ranks higher. Return the swapped lanes."""
    if not any_lane(lane_mask & (load_weight(mixture, k + 1) > 0.0)):
        return lane_mask & False
    is_outranked = compute_rank(mixture, k + 1, params) > compute_rank(mixture, k, params)
    swapped = lane_mask & is_outranked
    if any_lane(swapped):
        swap_records(mixture.weights, k, mixture.tile_index, swapped)
        swap_records(mixture.gaussians, k, mixture.tile_index, swapped)
    return swapped


@jit_inline
def reposition_component[ParamsT](
    mixture: Mixture, index: FloatVector, compute_rank: RankFunction[ParamsT], params: ParamsT
) -> None:
    """Restore the rank order after the component at `index` has changed.

    The other components keep their relative order, because their weights decay by the same factor.
    """
    if any_lane(index > 0.0):
        for k in range(mixture.component_count - 2, -1, -1):
            moved_up = _swap_if_outranked(mixture, k, index == k + 1, compute_rank, params)
            index = where(moved_up, k, index)
    for k in range(mixture.component_count - 1):
        moved_down = _swap_if_outranked(mixture, k, index == k, compute_rank, params)
        index = where(moved_down, k + 1, index)
        if not any_lane(index > k):
            break


@jit_inline
def sort_components[ParamsT](
    mixture: Mixture, compute_rank: RankFunction[ParamsT], params: ParamsT
) -> None:
    """Restore the rank order after any number of components have changed, by insertion sort."""
    for inserted_index in range(1, mixture.component_count):
        is_moving = load_weight(mixture, inserted_index) > 0.0
        for k in range(inserted_index - 1, -1, -1):
            is_moving = _swap_if_outranked(mixture, k, is_moving, compute_rank, params)
