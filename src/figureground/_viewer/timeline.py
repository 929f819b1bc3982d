"""The data of the page's timeline: foreground fraction and events, in bounded memory."""

from collections import deque
from collections.abc import Iterable, Sequence
from time import monotonic
from typing import Any

import numpy as np

from figureground.frame import Mask
from figureground.tracking import Event, Findings

LIVE_WINDOW_SECONDS = 120.0
"""The length of the timeline for a source of unknown duration."""
BIN_COUNT = 240
MAX_EVENTS = 200
FPS_WINDOW_SECONDS = 2.0


class TimelineBuffer:
    """Written by one thread and readable by any: readers copy each container atomically."""

    def __init__(self, start_time: float, duration: float | None) -> None:
        self._start_time, self._duration = start_time, duration
        self._window_seconds = duration or LIVE_WINDOW_SECONDS
        self._latest_time = start_time
        # Each item is a bin's index and the maximum foreground fraction of its frames.
        self._bins: deque[tuple[int, float]] = deque(maxlen=BIN_COUNT + 1)
        self._ended_events: deque[dict[str, Any]] = deque(maxlen=MAX_EVENTS)
        self._ongoing_events: Sequence[dict[str, Any]] = ()
        self._arrival_times: deque[float] = deque(maxlen=256)

    def record_frame(self, time: float, mask: Mask) -> None:
        self._latest_time = time
        self._arrival_times.append(monotonic())
        bin_index = int((time - self._start_time) / self._window_seconds * BIN_COUNT)
        fraction = round(np.count_nonzero(mask[::4] == 255) / mask[::4].size, 4)
        if self._bins and self._bins[-1][0] == bin_index:
            self._bins[-1] = bin_index, max(fraction, self._bins[-1][1])
        else:
            self._bins.append((bin_index, fraction))

    def record_events(self, finalized: Iterable[Findings]) -> None:
        for findings in finalized:
            self._ended_events.extend(map(_serialize_event, findings.ended))
            self._ongoing_events = [_serialize_event(event) for event in findings.ongoing]

    @property
    def fps(self) -> float:
        """Frames processed per second during the last `FPS_WINDOW_SECONDS`."""
        cutoff = monotonic() - FPS_WINDOW_SECONDS
        recent = [time for time in self._arrival_times.copy() if time > cutoff]
        return (len(recent) - 1) / (recent[-1] - recent[0] or 1) if recent else 0

    @property
    def idle_seconds(self) -> float:
        """Seconds since the last frame was recorded."""
        return monotonic() - self._arrival_times[-1] if self._arrival_times else 0

    def to_payload(self) -> dict[str, Any]:
        end_time = max(self._start_time + self._window_seconds, self._latest_time)
        bin_seconds = self._window_seconds / BIN_COUNT
        return {
            "start": self._start_time if self._duration else end_time - self._window_seconds,
            "end": end_time,
            "activity": [
                (round(self._start_time + bin_index * bin_seconds, 3), fraction)
                for bin_index, fraction in self._bins.copy()
            ],
            "events": [*self._ended_events.copy(), *self._ongoing_events],
        }


def _serialize_event(event: Event) -> dict[str, Any]:
    return {
        "kind": event.kind,
        "start": event.start,
        "end": event.end,
        "track_count": len(event.tracks),
        "zones": sorted(event.zones),
    }
