"""Data association: assigning the regions of a frame to tracks.

Greedy one-to-one matching comes first. The remaining tracks may have merged into a matched region,
and the remaining regions may be fragments of a matched object.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from figureground.tracking.candidates import MIN_OVERLAP_FRACTION, BoxIndex, list_match_candidates
from figureground.tracking.depth_split import is_depth_step
from figureground.tracking.geometry import (
    Box,
    compute_clamping_offset,
    compute_fraction_inside,
    compute_gap,
    compute_overlap,
)
from figureground.tracking.region import Region
from figureground.tracking.track import FRAGMENT_AREA_RATIO, Track

MAX_FRAGMENT_GAP_RATIO = 0.1
"""The largest gap between an object and a small fragment, relative to the object's length."""
MAX_OCCLUSION_GAP_RATIO = 0.25
"""The widest occluder that may divide an object in two, relative to the object's length."""
FRAGMENT_DEPTH_STEP_FACTOR = 3
"""A small fragment is a separate object only beyond this multiple of `min_depth_step`."""


class Association(NamedTuple):
    """The result of `associate_regions`.

    Attributes
    ----------
    matched
        The tracks that have a region of their own.
    merged
        Each region that contains several tracks, with those tracks.
    unmatched_regions
        The regions that belong to no track, largest first.
    """

    matched: dict[Track, Region]
    merged: list[tuple[Region, list[Track]]]
    unmatched_regions: list[Region]


def associate_regions(
    tracks: Sequence[Track], regions: Sequence[Region], min_depth_step: float
) -> Association:
    """Assign `regions` to `tracks`. `min_depth_step` is the depth that separates two objects."""
    candidates, containing_indices = list_match_candidates(tracks, regions)
    tracks_by_region: dict[int, list[Track]] = {}
    matched: dict[Track, Region] = {}
    for _, track_index, region_index in candidates:
        if region_index not in tracks_by_region and (track := tracks[track_index]) not in matched:
            tracks_by_region[region_index], matched[track] = [track], regions[region_index]
    for track, region_index in zip(tracks, containing_indices, strict=True):
        if track not in matched and region_index in tracks_by_region:
            tracks_by_region[region_index].append(track)

    # A fragment that was briefly too far from its object must not become a confirmed track.
    tentative = {
        group[0]: region_index
        for region_index, group in tracks_by_region.items()
        if not group[0].id and len(group) == 1
    }
    if tentative:
        for track in _find_fragment_tracks(tentative, matched, min_depth_step):
            del matched[track], tracks_by_region[tentative[track]]

    unmatched = [region for index, region in enumerate(regions) if index not in tracks_by_region]
    if unmatched:
        unmatched.sort(key=lambda region: -region.area)
        unmatched = _attach_fragments(unmatched, matched, min_depth_step)
        unmatched = _group_fragments(unmatched, min_depth_step)
    merged = [
        (matched.pop(group[0]), group) for group in tracks_by_region.values() if len(group) > 1
    ]
    return Association(matched, merged, unmatched)


def find_parent_tracks(
    new_regions: list[Region], matched: dict[Track, Region]
) -> list[Track | None]:
    """Return, for each new region, the track that it split from, or None.

    The parent's predicted box contains the region, and its own match is at most twice as large.
    """
    if not new_regions:
        return []
    tracks, predicted_boxes = list(matched), BoxIndex((track.region.box, 0) for track in matched)

    def find_parent(region: Region) -> Track | None:
        for track in (tracks[index] for index in predicted_boxes.find_nearby(region.box)):
            if region.area >= matched[track].area / 2 and _is_contained(region, track.region):
                return track
        return None

    return list(map(find_parent, new_regions))


def position_merged_tracks(region: Region, group: Sequence[Track]) -> None:
    """Center the predictions of `group` on their shared `region`, and mark them as merged.

    Each track keeps its velocity, so that objects that cross emerge on the correct sides.
    """
    predicted_box = reduce(Box.union, (track.region.box for track in group))
    (x, y), (predicted_x, predicted_y) = region.box.center, predicted_box.center
    dx, dy = x - predicted_x, y - predicted_y
    for track in group:
        clamp_x, clamp_y = compute_clamping_offset(track.region.box.translate(dx, dy), region.box)
        track.region = track.region.translate(dx + clamp_x, dy + clamp_y)
        track.status = "merged"


def _find_fragment_tracks(
    tentative: Iterable[Track], matched: dict[Track, Region], min_depth_step: float
) -> list[Track]:
    """Return the `tentative` tracks whose region is a fragment on another object's long axis.

    Detached feet lie on that axis, whereas a second person emerges to the side.
    """
    regions = list(matched.values())
    boxes = BoxIndex(
        (region.box, MAX_OCCLUSION_GAP_RATIO * region.box.length) for region in regions
    )

    def is_fragment(fragment: Region) -> bool:
        return any(
            fragment.area < FRAGMENT_AREA_RATIO * body.area
            and _is_transverse_split(fragment.box, body.box, body.box)
            and not _differ_in_depth(fragment, body, FRAGMENT_DEPTH_STEP_FACTOR * min_depth_step)
            for body in map(regions.__getitem__, boxes.find_nearby(fragment.box))
        )

    return [track for track in tentative if is_fragment(matched[track])]


def _attach_fragments(
    unmatched: list[Region], matched: dict[Track, Region], min_depth_step: float
) -> list[Region]:
    """Merge each object's fragments into `matched`, and return the rest of `unmatched`."""
    tracks = list(matched)
    boxes = BoxIndex((matched[track].box, track.length) for track in tracks)

    def attach_fragment(fragment: Region, track_indices: Collection[int]) -> int | None:
        """Merge `fragment` into the nearest object that it is part of, and return its index."""
        gaps_and_indices = [
            (compute_gap(matched[track].box, fragment.box), index)
            for index in boxes.find_nearby(fragment.box)
            if index in track_indices
            and _is_part_of(fragment, matched[track := tracks[index]], track.region, min_depth_step)
        ]
        if not gaps_and_indices:
            return None
        _, index = min(gaps_and_indices)
        matched[tracks[index]] = enlarged = matched[tracks[index]].union(fragment)
        boxes.set_entry(index, enlarged.box, tracks[index].length)
        return index

    # Repeat for the objects that grew: one fragment can bridge the gap to another, as an arm does
    # between the legs and the head.
    grown_indices: Collection[int] = range(len(tracks))
    while grown_indices and unmatched:
        indices = [attach_fragment(fragment, grown_indices) for fragment in unmatched]
        unmatched = [
            region for region, index in zip(unmatched, indices, strict=True) if index is None
        ]
        grown_indices = {index for index in indices if index is not None}
    return unmatched


def _group_fragments(fragments: list[Region], min_depth_step: float) -> list[Region]:
    """Merge unmatched regions, which come largest first, into new objects."""
    if len(fragments) < 2:
        return fragments
    objects: list[Region] = []
    # This only reserves capacity: entry `index` is overwritten before it is searched.
    boxes = BoxIndex((fragment.box, 0) for fragment in fragments)
    for fragment in fragments:
        for index in boxes.find_nearby(fragment.box, entry_count=len(objects)):
            if _is_part_of(fragment, objects[index], None, min_depth_step):
                objects[index] = objects[index].union(fragment)
                break
        else:
            index = len(objects)
            objects.append(fragment)
        boxes.set_entry(index, objects[index].box, objects[index].box.length)
    return objects


def _is_part_of(
    fragment: Region, body: Region, predicted: Region | None, min_depth_step: float
) -> bool:
    """Return whether `fragment` is a small part of `body`, or the part beyond an occluder.

    `predicted` is the region that the track of `body` predicts, or None if it has no track.
    """
    object_box = (predicted or body).box
    gap_ratio = compute_gap(body.box, fragment.box) / max(object_box.length, body.box.length)
    if gap_ratio > MAX_OCCLUSION_GAP_RATIO:
        return False
    is_in_prediction = predicted is not None and _is_contained(fragment, predicted)
    is_small = fragment.area < FRAGMENT_AREA_RATIO * body.area
    if is_small and (gap_ratio <= MAX_FRAGMENT_GAP_RATIO or is_in_prediction):
        return not _differ_in_depth(fragment, body, FRAGMENT_DEPTH_STEP_FACTOR * min_depth_step)
    if not is_in_prediction or _differ_in_depth(fragment, body, min_depth_step):
        return False
    return _is_transverse_split(fragment.box, body.box, object_box)


def _is_contained(region: Region, container: Region) -> bool:
    return compute_fraction_inside(region.box, container.box) >= MIN_OVERLAP_FRACTION


def _differ_in_depth(a: Region, b: Region, min_depth_step: float) -> bool:
    return bool(a.depth and b.depth and is_depth_step(a.depth, b.depth, min_depth_step))


def _is_transverse_split(fragment: Box, body: Box, object_box: Box) -> bool:
    """Return whether the gap between `fragment` and `body` crosses the long axis of `object_box`.

    An occluder such as a railing splits a person that way. A gap along the long axis separates two
    people who walked side by side.
    """
    overlap_width, overlap_height = compute_overlap(body, fragment)
    if object_box.height >= object_box.width:
        return overlap_width >= MIN_OVERLAP_FRACTION * min(body.width, fragment.width)
    # Two standing people can also form a wide box, but each of them is taller than wide.
    if all(box.height > 1.5 * box.width for box in (body, fragment)):
        return False
    return overlap_height >= MIN_OVERLAP_FRACTION * min(body.height, fragment.height)
