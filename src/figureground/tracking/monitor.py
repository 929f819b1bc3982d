"""Tracking, counting and event detection combined, with one result for each frame."""

import math
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from figureground._config.tracking import MonitorOptions, TrackerOptions
from figureground.frame import Frame, Mask
from figureground.tracking.counting import Crossing, CrossingTotals, LineCounter, ZoneCounter
from figureground.tracking.events import Event, EventDetector
from figureground.tracking.track import TrackedObject
from figureground.tracking.tracker import Tracker
from figureground.tracking.zones import Zones

TAMPER_AREA_FRACTION = 0.1
"""Objects that cover this fraction of the frame may be the result of a moved or covered camera."""
MAX_RESULT_DELAY = 1.5
"""Seconds that such a frame is buffered, which a method may need to detect the tampering."""


class Findings(NamedTuple):
    """The objects, crossings and events of one frame.

    Attributes
    ----------
    frame, time
        The frame's index, and its timestamp in seconds.
    clock
        The wall-clock time, or None if the recording's start time is unknown.
    zones
        The zones and lines in effect.
    objects
        Every object that has an ID, including the missing ones.
    counts
        The line crossings, zone entries and zone exits.
    active
        The events that have activity in this frame.
    ongoing
        The events that have started and not ended. One may yet be dropped as too short.
    ended
        The events whose end was established in this frame.
    """

    frame: int
    time: float
    clock: datetime | None
    zones: Zones
    objects: Sequence[TrackedObject] = ()
    counts: Sequence[Crossing] = ()
    active: Sequence[Event] = ()
    ongoing: Sequence[Event] = ()
    ended: Sequence[Event] = ()


class _PendingFrame(NamedTuple):
    """The tracker's output for a frame whose `Findings` are not final yet."""

    frame_index: int
    time: float
    period: float
    zones: Zones
    objects: list[TrackedObject]
    is_tampered: bool

    @property
    def is_tamper_candidate(self) -> bool:
        area = sum(tracked.region.area for tracked in self.objects if tracked.status == "seen")
        return area >= TAMPER_AREA_FRACTION * math.prod(self.zones.shape)


class Monitor:
    """Track objects, count crossings and detect events in one camera's masks.

    A frame's `Findings` are delayed by up to 1.5 s, until each of its tentative tracks has been
    confirmed or deleted. Tracks, counts and events therefore start at the first detection.

    Parameters
    ----------
    options
        The tracking options, zones and lines, for example a `RunOptions`.
    min_area
        Regions smaller than this fraction of the frame are ignored.
    fps
        The frame rate to assume for frames that have no timestamp.

    Attributes
    ----------
    tracker : Tracker
        Its `objects` are those of the latest frame, without the delay.
    totals : dict of str to CrossingTotals
        The totals of each line and watched zone, by name.
    event_count : int
        The number of events that have ended.
    """

    def __init__(self, options: MonitorOptions, *, min_area: float = 0, fps: float = 30) -> None:
        self.options = options
        tracker_options = {name: getattr(options, name) for name in TrackerOptions.model_fields}
        self.tracker = Tracker(min_area=min_area, fps=fps, **tracker_options)
        self.totals = {name: CrossingTotals() for name in options.lines}
        self.totals |= {name: CrossingTotals(dwell=0.0) for name in options.zones}
        self.event_count = 0
        self._motion_detector = EventDetector("motion", options.min_duration, options.min_gap)
        self._tamper_detector = EventDetector("camera", 0, options.min_gap)
        self._pending_frames: deque[_PendingFrame] = deque()
        self._zones: Zones | None = None
        self._line_counters = [
            LineCounter(name, endpoints, options.anchor, self.totals[name])
            for name, endpoints in options.lines.items()
        ]
        self._zone_counters = [
            ZoneCounter(name, polygon, options.anchor, self.totals[name])
            for name, polygon in options.zones.items()
        ]

    def get_zones(self, shape: tuple[int, ...]) -> Zones:
        """Return the zones and lines for frames of this (height, width).

        Raises
        ------
        SettingError
            If a zone or a line has a point outside the frame.
        """
        if self._zones is None or self._zones.shape != shape:
            self._zones = Zones(self.options, shape)
        return self._zones

    def erase_ignored(self, mask: Mask) -> None:
        """Set the pixels of `mask` that lie in an ignored zone to 0, in place.

        `update` does this too. Call it directly for a mask that is used before `update` gets it.
        """
        self.get_zones(mask.shape).erase_ignored(mask)

    def update(self, mask: Mask, frame: Frame, *, disturbed: bool = False) -> list[Findings]:
        """Process the next mask.

        Parameters
        ----------
        mask
            H×W, with 255 for foreground. Ignored zones are erased from it in place.
        frame
            Supplies the index and timestamp, and the depth and intrinsics if it has them.
        disturbed
            Whether the camera was moved or covered, as in `Subtractor.disturbed`.

        Returns
        -------
        list of Findings
            The results of the earlier frames that have become final, in order.
        """
        self.erase_ignored(mask)
        zones, tracker, pending = self.get_zones(mask.shape), self.tracker, self._pending_frames
        tracker.update(mask, frame)
        if disturbed:
            tracker.end_tracks()
            self._relabel_as_tamper()
        pending.append(
            _PendingFrame(
                frame.index, tracker.time, tracker.period, zones, tracker.objects, disturbed
            )
        )
        results = []
        # The latest frame always stays pending, so that `finish` has a frame to end events in.
        while len(pending) > 1 and self._is_final(pending[0]):
            results.append(self._finalize_frame(pending.popleft()))
        return results

    def finish(self) -> list[Findings]:
        """End all tracks, events and zone visits at the end of the input.

        Returns
        -------
        list of Findings
            The results of the remaining frames. The last has the events and visits that were open.
        """
        self.tracker.end_tracks()
        results = [self._finalize_frame(frame) for frame in self._pending_frames]
        self._pending_frames.clear()
        if results:
            last = results.pop()
            crossings = [*last.counts, *self._update_counters([], last.time)]
            ended = [
                *last.ended,
                *self._end_event(self._motion_detector),
                *self._end_event(self._tamper_detector),
            ]
            results.append(last._replace(counts=crossings, ongoing=(), ended=ended))
        return results

    def _is_final(self, frame: _PendingFrame) -> bool:
        if not all(tracked.track.id or tracked.track.has_ended for tracked in frame.objects):
            return False
        return self.tracker.time - frame.time >= MAX_RESULT_DELAY or not frame.is_tamper_candidate

    def _relabel_as_tamper(self) -> None:
        """Treat the large foreground directly before a detected tampering as its start."""
        pending = self._pending_frames
        for index in reversed(range(len(pending))):
            if not pending[index].is_tamper_candidate:
                return
            pending[index] = pending[index]._replace(objects=[], is_tampered=True)

    def _finalize_frame(self, frame: _PendingFrame) -> Findings:
        index, time, period, zones, objects, is_tampered = frame
        motion, tamper = self._motion_detector, self._tamper_detector
        objects = [tracked for tracked in objects if tracked.track.id]
        clock = self.options.started_at and _add_seconds(self.options.started_at, time)

        crossings = self._update_counters(objects, time)
        if self._zone_counters:
            active_objects = [tracked for zone in self._zone_counters for tracked in zone.occupants]
        else:
            active_objects = [tracked for tracked in objects if tracked.status != "missing"]

        ended = []
        if motion.check_expiry(time, period, active_objects):
            ended += self._end_event(motion)
        if tamper.check_expiry(time, period):
            ended += self._end_event(tamper)
        if active_objects:
            zone_names = [zone.name for zone in self._zone_counters if zone.occupants]
            motion.add_active_frame(index, time, period, clock, active_objects, zone_names)
        if is_tampered:
            tamper.add_active_frame(index, time, period, clock)
        ongoing = [event for event in (motion.current_event, tamper.current_event) if event]
        active = [event for event in ongoing if event.last_frame == index]
        return Findings(index, time, clock, zones, objects, crossings, active, ongoing, ended)

    def _update_counters(self, objects: Sequence[TrackedObject], time: float) -> list[Crossing]:
        crossings: list[Crossing] = []
        for line_counter in self._line_counters:
            crossings += line_counter.update(objects)
        for zone_counter in self._zone_counters:
            crossings += zone_counter.update(objects, time)
        return crossings

    def _end_event(self, detector: EventDetector) -> list[Event]:
        """End and number the current event of `detector`. The list is empty if it is dropped."""
        if (event := detector.end_event()) is None:
            return []
        self.event_count += 1
        event.number = self.event_count
        return [event]


def _add_seconds(start: datetime, seconds: float) -> datetime:
    """Add in UTC, so that the result is correct across a daylight saving time transition."""
    if start.tzinfo is None:
        return start + timedelta(seconds=seconds)
    return (start.astimezone(UTC) + timedelta(seconds=seconds)).astimezone(start.tzinfo)
