"""Multi-object tracking on foreground masks: detection, association and track lifecycle."""

import math
from itertools import repeat

import numpy as np

from figureground._config.tracking import TrackerOptions
from figureground.errors import InputError, SettingError
from figureground.frame import Frame, Image, Intrinsics, Mask
from figureground.tracking.association import (
    associate_regions,
    find_parent_tracks,
    position_merged_tracks,
)
from figureground.tracking.contour_split import split_by_contour
from figureground.tracking.depth_split import MIN_DEPTH_STEP, split_by_depth
from figureground.tracking.geometry import compute_gap, make_named_tuple
from figureground.tracking.moments import RegionExtractor
from figureground.tracking.region import Region
from figureground.tracking.track import FRAGMENT_AREA_RATIO, TIME_EPSILON, Track, TrackedObject

CONFIRMATION_SECONDS = 0.5
"""Detection time after which a track gets an ID, unless `min_duration` is shorter."""
MAX_FRAME_GAP = 1.0
"""Seconds. Motion is not extrapolated across a gap longer than this and than 3 frame periods."""


class Tracker:
    """Track the objects in one camera's foreground masks.

    Parameters
    ----------
    min_area
        Regions smaller than this fraction of the frame are ignored.
    fps
        The frame rate to assume for frames that have no timestamp.
    **options
        `max_objects`, `max_missing`, `min_duration` and `field_of_view`, as for `run`.

    Attributes
    ----------
    track_count : int
        The number of track IDs assigned so far.
    time : float
        The timestamp of the latest frame, in seconds.
    period : float
        The duration of the latest frame, in seconds. A gap in the recording does not lengthen it.
    objects : list of TrackedObject
        All tracks in the latest frame, including the missing and the tentative ones.

    Raises
    ------
    SettingError
        If an option is unknown or out of range.

    Examples
    --------
    >>> tracker = Tracker(max_objects=1)
    >>> mask = np.zeros((48, 64), np.uint8)
    >>> mask[10:20, 30:50] = 255
    >>> [(tracked.id, tracked.centroid) for tracked in tracker.update(mask)]
    [(1, (40.0, 15.0))]
    """

    def __init__(self, *, min_area: float = 0.0, fps: float = 30.0, **options: object) -> None:
        if not 0 <= min_area <= 1:
            raise SettingError(f"min_area must be from 0 to 1, not {min_area}")
        if not 0 < fps < math.inf:
            raise SettingError(f"fps must be finite and greater than 0, not {fps}")
        self.options = TrackerOptions.validate_options(options)
        self.min_area = min_area
        self.track_count = 0
        self.time = -1 / fps
        self.period = 1 / fps
        self.objects: list[TrackedObject] = []
        self._min_hit_seconds = min(self.options.min_duration, CONFIRMATION_SECONDS) - TIME_EPSILON
        self._nominal_period = 1 / fps
        self._previous_interval = math.inf
        self._tracks: list[Track] = []
        self._extractor = RegionExtractor()
        self._frame_shape: tuple[int, ...] = ()
        self._has_found_region = False

    def update(self, mask: Mask, frame: Frame | None = None) -> list[TrackedObject]:
        """Update the tracks with the next mask.

        Parameters
        ----------
        mask
            H×W uint8 or bool. Foreground is 255 or True. A change of shape ends all tracks.
        frame
            Supplies the timestamp, and the depth and intrinsics if it has them.

        Returns
        -------
        list of TrackedObject
            The objects that have an ID and are not missing.

        Raises
        ------
        InputError
            If `mask` or the frame's depth has the wrong shape or dtype.
        """
        mask = _validate_input(mask, frame)
        frame = frame or Frame()
        elapsed = self._advance_time(frame.time)
        if mask.shape != self._frame_shape:
            self.end_tracks()
            self._frame_shape = mask.shape

        min_depth_step = 0.0 if frame.depth_is_relative else MIN_DEPTH_STEP
        regions = self._detect_regions(mask, frame.depth, min_depth_step)
        if regions or self._tracks:
            self._update_tracks(regions, min_depth_step, elapsed)

        self.objects = [self._make_tracked_object(track, frame) for track in self._tracks]
        return self.visible_objects

    @property
    def visible_objects(self) -> list[TrackedObject]:
        """The items of `objects` that have an ID and are not missing."""
        return [
            tracked for tracked in self.objects if tracked.track.id and tracked.status != "missing"
        ]

    def end_tracks(self) -> None:
        """End every track, for example after the camera has moved."""
        for track in self._tracks:
            track.has_ended = True
        self._tracks, self.objects = [], []

    def _advance_time(self, time: float | None) -> float:
        """Update `time` and `period`, and return the seconds since the previous frame."""
        time = self.time + self._nominal_period if time is None else time
        elapsed, self.time = time - self.time, time
        if not self._frame_shape or elapsed <= 0:
            return self.period
        self.period, self._previous_interval = min(elapsed, self._previous_interval), elapsed
        return elapsed

    def _detect_regions(
        self, mask: Mask, depth: Image | None, min_depth_step: float
    ) -> list[Region]:
        """Return the connected components of `mask`, split by contour and by depth."""
        extractor, min_area = self._extractor, self.min_area * mask.size
        extractor.label_mask(mask, min_area)
        if not self._has_found_region:
            self._has_found_region = bool(len(extractor.boxes))
            if not self._has_found_region and mask.max() == 1:
                raise InputError("foreground in mask must be 255 or True, not 1; pass mask > 0")
        # `max_objects` is typically used for animals, and a curled animal must not be split.
        while self.options.max_objects is None:
            split_mask = split_by_contour(mask, extractor.boxes, extractor.spans, extractor.labels)
            if split_mask is None:
                break
            mask = split_mask
            extractor.label_mask(mask, min_area)
        regions = extractor.list_regions()
        if not regions or depth is None:
            return regions
        return split_by_depth(
            regions, extractor.spans, extractor.labels, depth, min_depth_step, min_area
        )

    def _update_tracks(self, regions: list[Region], min_depth_step: float, elapsed: float) -> None:
        time_step = self.period if elapsed > max(MAX_FRAME_GAP, 3 * self.period) else elapsed
        for track in self._tracks:
            track.predict(time_step)
        matched, merged, new_regions = associate_regions(self._tracks, regions, min_depth_step)
        parents = find_parent_tracks(new_regions, matched)
        for region, group in merged:
            _update_merged_tracks(region, group, time_step)
        for track in self._tracks:
            if track in matched:
                track.update(matched[track], time_step)
            elif track.status == "missing":
                track.mark_missed(elapsed, is_accounted_for=False)

        if self.options.max_objects is None:
            self._tracks += map(Track, new_regions, repeat(self.period), parents)
            for track in self._tracks:
                self._update_lifecycle(track)
            self._tracks = [track for track in self._tracks if not track.has_ended]
        else:
            self._assign_fixed_ids(new_regions, self.options.max_objects)

    def _update_lifecycle(self, track: Track) -> None:
        """Confirm `track` once it has enough `hit_seconds`, or set `has_ended` once it expires."""
        if track.id is None and track.hit_seconds >= self._min_hit_seconds:
            self.track_count += 1
            track.id = self.track_count
        if track.id is None:
            track.has_ended = (
                track.hit_seconds < -TIME_EPSILON or track.age > 2 * CONFIRMATION_SECONDS
            )
        else:
            # End early at the border, so that an object that enters there gets a new ID.
            has_exited = (
                track.lost_seconds > CONFIRMATION_SECONDS
                and track.status == "missing"
                and track.has_left_frame(self._frame_shape)
            )
            track.has_ended = has_exited or track.lost_seconds > self.options.max_missing

    def _assign_fixed_ids(self, new_regions: list[Region], max_objects: int) -> None:
        """Give each new region an existing ID, or an unused one up to `max_objects`.

        The order of preference is a missing track, an unused ID, a merged track, and a track that
        is only a fragment of the region's size.
        """
        for region in new_regions:
            unmatched = [
                track
                for track in self._tracks
                if track.status != "seen" and region.area >= FRAGMENT_AREA_RATIO * track.area
            ]
            missing = [track for track in unmatched if track.status == "missing"]
            undersized = [
                track for track in self._tracks if track.area < FRAGMENT_AREA_RATIO * region.area
            ]
            if not missing and len(self._tracks) < max_objects:
                self._tracks.append(Track(region, self.period))
                self._tracks[-1].id = len(self._tracks)
                self.track_count = max(self.track_count, len(self._tracks))
            elif candidates := missing or unmatched or undersized:
                nearest = min(
                    candidates, key=lambda track: compute_gap(track.region.box, region.box)
                )
                nearest.reinitialize(region)
        for track in self._tracks:
            if track.lost_seconds > self.options.max_missing:
                track.vx = track.vy = 0.0

    def _make_tracked_object(self, track: Track, frame: Frame) -> TrackedObject:
        region = track.region
        if region.depth_fit is None or frame.depth_is_relative:
            return make_named_tuple(TrackedObject, (track, track.status, region, None, None))
        intrinsics = frame.intrinsics
        if intrinsics is None and self.options.field_of_view:
            height, width = self._frame_shape
            focal_length = width / 2 / math.tan(math.radians(self.options.field_of_view) / 2)
            intrinsics = Intrinsics(focal_length, focal_length, (width - 1) / 2, (height - 1) / 2)
        distance = region.depth_fit.compute_depth(region.y)
        position = None if intrinsics is None else region.compute_position(intrinsics)
        return TrackedObject(track, track.status, region, distance, position)


def _update_merged_tracks(region: Region, group: list[Track], elapsed: float) -> None:
    """Distribute the area of `region` among `group`: confirmed tracks first, then by size."""
    group.sort(key=lambda track: (track.id is None, -track.area))
    primary = group[0]
    position_merged_tracks(region, group)
    if group[1].id is None or group[1].area < FRAGMENT_AREA_RATIO * primary.area:
        # The other tracks are tentative or small enough to be fragments of the primary one.
        primary.update(region, elapsed)
    else:
        primary.mark_missed(elapsed, is_accounted_for=True)
    remaining_area = region.area - primary.area
    for track in group[1:]:
        # A track that adds no area to the region is fully occluded, or was only a limb.
        is_accounted_for = (
            remaining_area >= track.area / 4 and track.area >= FRAGMENT_AREA_RATIO * primary.area
        )
        track.mark_missed(elapsed, is_accounted_for=is_accounted_for)
        if is_accounted_for:
            remaining_area -= track.area


def _validate_input(mask: Mask, frame: Frame | None) -> Mask:
    """Return `mask` as contiguous uint8. The kernels read whole rows, with no bounds checks."""
    mask = np.asarray(mask)
    if mask.dtype == np.bool_:
        mask = mask * np.uint8(255)
    if mask.ndim != 2 or not mask.size or mask.dtype != np.uint8:
        raise InputError(f"mask must be H×W uint8 or bool, not {mask.dtype} {mask.shape}")
    if frame is not None and not isinstance(frame, Frame):
        raise InputError(
            f"frame must be a Frame, as in Frame(time=..., depth=...), not {type(frame).__name__}"
        )
    depth = None if frame is None else frame.depth
    if depth is not None and (depth.shape != mask.shape or depth.dtype not in ("u2", "f4")):
        raise InputError(
            f"depth must be uint16 or float32 with the mask's shape {mask.shape}, "
            f"not {depth.dtype} {depth.shape}"
        )
    return np.ascontiguousarray(mask)
