"""Candidate search for data association: gating, match costs and box proximity.

These steps compare every track with every region, of which there may be thousands, so they are
compiled.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from figureground._jit.compiler import kernel
from figureground._jit.simd import jit_inline
from figureground.tracking.geometry import (
    Box,
    compute_fraction_inside,
    compute_gap,
    compute_intersection_area,
)
from figureground.tracking.region import Region
from figureground.tracking.track import FRAGMENT_AREA_RATIO, Track

MIN_OVERLAP_FRACTION = 0.5
"""A box counts as contained in another if at least this fraction of it is inside."""
NO_REGION = -1

type MatchCandidate = tuple[float, int, int]
"""(cost, track index, region index)."""
type RecordArray = NDArray[Any]

_REGION_FIELDS = *Box._fields, "x", "y", "inverse_depth", "area"
_TRACK_FIELDS = *_REGION_FIELDS, "full_area", "length", "search_radius", "lost_seconds", "id"
_REGION_DTYPE = np.dtype([(name, np.float64) for name in _REGION_FIELDS])
_TRACK_DTYPE = np.dtype([(name, np.float64) for name in _TRACK_FIELDS])
_CANDIDATE_DTYPE = np.dtype(
    [("cost", np.float64), ("track_index", np.int32), ("region_index", np.int32)]
)


def list_match_candidates(
    tracks: Sequence[Track], regions: Sequence[Region]
) -> tuple[list[MatchCandidate], list[int]]:
    """Compare each track's prediction with each region.

    Returns
    -------
    candidates
        The pairs that pass the gate, by increasing cost.
    containing_indices
        For each track, the index of the region that contains its predicted box, or `NO_REGION`.
    """
    track_records = np.array(list(map(_flatten_track, tracks)), _TRACK_DTYPE)
    region_records = np.array(list(map(_flatten_region, regions)), _REGION_DTYPE)
    candidates = np.empty(len(tracks) * len(regions), _CANDIDATE_DTYPE)
    containing_indices = np.empty(len(tracks), np.int32)
    count = _fill_candidates(track_records, region_records, candidates, containing_indices)
    return sorted(candidates[:count].tolist()), containing_indices.tolist()


def _flatten_region(region: Region) -> tuple[float, ...]:
    (left, top, right, bottom), area, x, y, _, _, _, depth_fit = region
    return left, top, right, bottom, x, y, depth_fit.inverse_depth if depth_fit else 0.0, area


def _flatten_track(track: Track) -> tuple[float, ...]:
    return (
        *_flatten_region(track.region),
        track.area,
        track.length,
        track.search_radius,
        track.lost_seconds,
        track.id or 0,
    )


@kernel
def _fill_candidates(
    tracks: RecordArray,
    regions: RecordArray,
    candidates: RecordArray,
    containing_indices: NDArray[np.int32],
) -> int:
    """Fill `candidates` and `containing_indices`, and return the number of candidates."""
    count = 0
    for track_index in range(len(tracks)):
        track = tracks[track_index]
        containing_index = _find_containing_region(track, regions)
        containing_indices[track_index] = containing_index
        for region_index in range(len(regions)):
            region = regions[region_index]
            # A track that is inside a merged region must not match a fragment next to it.
            is_nearby_fragment = (
                containing_index != NO_REGION
                and containing_index != region_index
                and region.area < FRAGMENT_AREA_RATIO * track.full_area
            )
            if not is_nearby_fragment and _passes_gate(track, region):
                candidate = candidates[count]
                candidate.cost = _compute_match_cost(track, region)
                candidate.track_index, candidate.region_index = track_index, region_index
                count += 1
    return count


@jit_inline
def _find_containing_region(track: Any, regions: RecordArray) -> int:
    """Return the index of the region that overlaps the predicted box most, if it contains it."""
    best_index, max_area = NO_REGION, 0.0
    for index in range(len(regions)):
        area = compute_intersection_area(track, regions[index])
        if area > max_area:
            best_index, max_area = index, area
    if max_area and compute_fraction_inside(track, regions[best_index]) >= MIN_OVERLAP_FRACTION:
        return best_index
    return NO_REGION


@jit_inline
def _passes_gate(track: Any, region: Any) -> bool:
    """Return whether `region` is within the search radius of `track`.

    A fragment must also touch the predicted box. A lost track also requires a nearby centroid, so
    that it does not match a large new object whose box happens to be in range.
    """
    gap = compute_gap(track, region)
    if gap > track.search_radius:
        return False
    if region.area < FRAGMENT_AREA_RATIO * track.area:
        return gap <= 0
    return not track.lost_seconds or bool(
        _compute_centroid_distance(track, region) <= track.search_radius + track.length / 2
    )


@jit_inline
def _compute_centroid_distance(track: Any, region: Any) -> float:
    return math.hypot(region.x - track.x, region.y - track.y)


@jit_inline
def _compute_match_cost(track: Any, region: Any) -> float:
    """Sum the differences in position, area and depth, each relative to the track's own."""
    cost: float = _compute_centroid_distance(track, region) / track.length
    cost += abs(math.log(region.area / track.full_area)) / 4
    if region.inverse_depth and track.inverse_depth:
        cost += 4 * abs(math.log(region.inverse_depth / track.inverse_depth))
    # The penalty gives a confirmed track priority over a tentative one.
    return cost if track.id else cost + 0.5


class BoxIndex:
    """A linear proximity search over `(box, max_gap)` entries, which are identified by index."""

    def __init__(self, entries: Iterable[tuple[Box, float]]) -> None:
        values = chain.from_iterable((*box, max_gap) for box, max_gap in entries)
        self._entries = np.fromiter(values, np.float64).reshape(-1, 5)
        self._result_buffer = np.empty(len(self._entries), np.int32)

    def set_entry(self, index: int, box: Box, max_gap: float) -> None:
        self._entries[index] = *box, max_gap

    def find_nearby(self, box: Box, entry_count: int | None = None) -> list[int]:
        """Return the ascending indices of the entries that have `box` within their `max_gap`.

        `entry_count` limits the search to that many entries from the start.
        """
        left, top, right, bottom = map(float, box)
        entries = self._entries[:entry_count]
        count = _find_nearby_boxes(entries, left, top, right, bottom, self._result_buffer)
        indices: list[int] = self._result_buffer[:count].tolist()
        return indices


@kernel
def _find_nearby_boxes(
    entries: NDArray[np.float64],
    left: float,
    top: float,
    right: float,
    bottom: float,
    indices: NDArray[np.int32],
) -> int:
    query, count = Box(left, top, right, bottom), 0
    for index in range(len(entries)):
        box = Box(entries[index, 0], entries[index, 1], entries[index, 2], entries[index, 3])
        if compute_gap(box, query) <= entries[index, 4]:
            indices[count] = index
            count += 1
    return count
