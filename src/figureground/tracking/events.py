"""Segmentation of per-frame activity into events."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from figureground.tracking.track import TIME_EPSILON, TrackedObject

type EventKind = Literal["motion", "camera"]


@dataclass(eq=False)
class Event:
    """A time interval with motion, or in which the camera was moved or covered.

    Attributes
    ----------
    kind
        "motion" or "camera".
    start, end
        The timestamps of the first and last active frames, in seconds and without padding.
    first_frame, last_frame
        The indices of those frames.
    clock
        The wall-clock time of `start`, or None if the recording's start time is unknown.
    number
        Assigned from 1 when the event ends. It stays None for an event below `min_duration`.
    tracks, zones
        The IDs of the tracks in the event, and the names of the watched zones that they were in.
    """

    kind: EventKind
    start: float
    end: float
    first_frame: int
    last_frame: int
    clock: datetime | None
    number: int | None = None
    tracks: set[int] = field(default_factory=set)
    zones: set[str] = field(default_factory=set)

    @property
    def duration(self) -> float:
        """Seconds from `start` to `end`."""
        return self.end - self.start


class EventDetector:
    """Groups active frames into events of one kind, across pauses shorter than `min_gap`."""

    def __init__(self, kind: EventKind, min_duration: float, min_gap: float) -> None:
        self._kind, self._min_duration, self._min_gap = kind, min_duration, min_gap
        self._last_period = 0.0
        self._previous_objects: Sequence[TrackedObject] = ()
        self.current_event: Event | None = None

    def add_active_frame(
        self,
        index: int,
        time: float,
        period: float,
        clock: datetime | None,
        objects: Sequence[TrackedObject] = (),
        zone_names: Iterable[str] = (),
    ) -> None:
        """Extend the current event to this frame, or start a new event."""
        if self.current_event is None:
            self.current_event = Event(self._kind, time, time, index, index, clock)
        event = self.current_event
        event.end, event.last_frame, self._last_period = time, index, period
        event.tracks.update(tracked.track.id for tracked in objects if tracked.track.id)
        event.zones.update(zone_names)
        self._previous_objects = objects

    def check_expiry(
        self, time: float, period: float, objects: Sequence[TrackedObject] = ()
    ) -> bool:
        """Return whether the current event ended before the frame at `time`.

        Call this once for every frame, before `add_active_frame`. A track that is active in
        consecutive frames continues the event however far apart they are, because some recorders
        write no frames while an object is stationary.
        """
        previous_objects, self._previous_objects = self._previous_objects, ()
        event = self.current_event
        if event is None or time - period - event.end < self._min_gap + TIME_EPSILON:
            return False
        previous_tracks = {tracked.track for tracked in previous_objects}
        return previous_tracks.isdisjoint(tracked.track for tracked in objects)

    def end_event(self) -> Event | None:
        """End the current event, and return it unless it is shorter than `min_duration`."""
        event, self.current_event = self.current_event, None
        # Include the last frame's period: at 1 fps, one active frame is one second of motion.
        if event is None or event.duration + self._last_period < self._min_duration - TIME_EPSILON:
            return None
        return event
