"""The state of one track, with a constant-velocity motion model, and its per-frame result."""

import math
from typing import Literal, NamedTuple

from figureground.tracking.geometry import Box
from figureground.tracking.region import Position3D, Region

type TrackStatus = Literal["seen", "merged", "missing"]

FRAGMENT_AREA_RATIO = 0.25
"""A region with less than this fraction of an object's area can only be a fragment of it."""
VELOCITY_TIME_CONSTANT = 0.3
"""Seconds over which velocity is averaged: about half a stride, so that limb motion cancels."""
SIZE_TIME_CONSTANT = 1.0
"""Seconds over which a track's size decays, so that it survives a gradual occlusion."""
TIME_EPSILON = 1e-6
"""Tolerance in seconds for comparing sums of frame periods, which have rounding errors."""


class Track:
    """The mutable state of one object across frames.

    Attributes
    ----------
    id
        None while the track is tentative, and a number from 1 once it is confirmed.
    parent
        The track that this one split from, when two objects entered as one region.
    region
        The measured region if `status` is "seen", and otherwise the predicted one.
    area, length
        The decaying maximum of the region's area and longer side: the unoccluded size.
    vx, vy
        The velocity in pixels per second.
    age
        Seconds since the first detection.
    hit_seconds
        Seconds with a region of its own, minus the seconds without one while tentative.
    time_since_update
        Seconds since it last had a region of its own.
    lost_seconds
        The part of `time_since_update` that no merged region accounts for.
    has_ended
        Whether the tracker has deleted the track.
    """

    def __init__(self, region: Region, period: float, parent: "Track | None" = None) -> None:
        self.id: int | None = None
        self.parent = parent
        self.status: TrackStatus = "seen"
        self.region = self._last_measured = region
        self.area, self.length = region.area, region.box.length
        self.vx = self.vy = 0.0
        self.age = self.time_since_update = self.lost_seconds = 0.0
        self.hit_seconds = period
        self.has_ended = False

    @property
    def search_radius(self) -> float:
        """The largest gap, in pixels, between the predicted box and a matching region."""
        is_new = self.hit_seconds <= self.time_since_update + VELOCITY_TIME_CONSTANT / 2
        if is_new and not self.vx and not self.vy:
            return 2 * self.length
        return self.length / 2 + math.hypot(self.vx, self.vy) * self.time_since_update

    def has_left_frame(self, frame_shape: tuple[int, ...]) -> bool:
        """Return whether the last measured box touched a frame border while moving outward."""
        (left, top, right, bottom), (height, width) = self._last_measured.box, frame_shape
        return (
            (left <= 0 and self.vx < 0)
            or (top <= 0 and self.vy < 0)
            or (right >= width and self.vx > 0)
            or (bottom >= height and self.vy > 0)
        )

    def predict(self, elapsed: float) -> None:
        """Extrapolate by `elapsed` seconds. The track is "missing" until it is matched."""
        self.age += elapsed
        if self.parent is not None and self.parent.has_ended:
            self.parent = None
        self.time_since_update += elapsed
        self.status = "missing"
        self.region = self.region.translate(self.vx * elapsed, self.vy * elapsed)

    def update(self, region: Region, elapsed: float) -> None:
        """Update position, velocity and size from the matched `region`."""
        if (interval := self.time_since_update) > 0:
            weight = min(1, interval / min(self.age, VELOCITY_TIME_CONSTANT))
            self.vx += weight * ((region.x - self._last_measured.x) / interval - self.vx)
            self.vy += weight * ((region.y - self._last_measured.y) / interval - self.vy)
        decay = math.exp(-elapsed / SIZE_TIME_CONSTANT)
        self.area = max(region.area, decay * self.area)
        self.length = max(region.box.length, decay * self.length)
        self.region = self._last_measured = region
        self.status, self.time_since_update, self.lost_seconds = "seen", 0.0, 0.0
        self.hit_seconds += elapsed

    def mark_missed(self, elapsed: float, *, is_accounted_for: bool) -> None:
        """Record a frame without a region of its own.

        `is_accounted_for` means that a merged region plausibly contains the object.
        """
        if self.id is None:
            self.hit_seconds -= elapsed
        if not is_accounted_for:
            self.lost_seconds += elapsed

    def reinitialize(self, region: Region) -> None:
        """Move the track to a `region` that the motion model did not predict, with no velocity."""
        self.time_since_update = self.vx = self.vy = 0.0
        self.update(region, 0.0)


class TrackedObject(NamedTuple):
    """One object in one frame. Positions are in pixels from the frame's top left corner.

    Attributes
    ----------
    track
        The track's state, which changes with later frames.
    status
        "seen"; "merged" with another object, so that the position is predicted; or "missing".
    region
        The bounding box and moments in this frame.
    distance
        Meters along the optical axis. None without metric depth.
    solid
        The 3-D position and height in meters. None without metric depth and intrinsics.
    """

    track: Track
    status: TrackStatus
    region: Region
    distance: float | None
    solid: Position3D | None

    @property
    def id(self) -> int | None:
        """The track ID, from 1. None while the track is tentative."""
        return self.track.id

    @property
    def box(self) -> Box:
        """The bounding box, as (left, top, right, bottom)."""
        return self.region.box

    @property
    def area(self) -> int:
        """The number of pixels."""
        return round(self.region.area)

    @property
    def centroid(self) -> tuple[float, float]:
        """The mean (x, y) of the pixels."""
        return self.region.x, self.region.y

    @property
    def angle(self) -> float:
        """Degrees from the horizontal to the major axis, counterclockwise, from −90 to 90."""
        return self.region.angle
