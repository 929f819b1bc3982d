"""Frame indexes and monotonic times, derived from timestamps that may be missing or wrong."""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise

# The maximum distance in frames between decoding order and presentation order.
MAX_REORDER_FRAMES = 4
# The minimum time between consecutive frames, in seconds.
MIN_FRAME_INTERVAL = 0.001


def estimate_frame_rate(timestamps: Sequence[float]) -> float | None:
    """Return the frame rate from the median interval of `timestamps`, which ignores gaps."""
    intervals = [later - earlier for earlier, later in pairwise(timestamps) if later > earlier]
    return float(f"{1 / statistics.median_low(intervals):.4g}") if intervals else None


class Timeline:
    """Converts timestamps to increasing times from 0, and to indexes that count missing frames.

    A gap in the timestamps counts as missing frames only near reported damage. Elsewhere it is
    attributed to a variable frame rate.

    Attributes
    ----------
    index
        The index of the current frame, or -1 before the first frame.
    time
        The time of the current frame in seconds.
    """

    def __init__(self, fps: float) -> None:
        self.index = -1
        self.time = 0.0
        self._frame_period = 1 / fps
        # The timestamp that corresponds to time 0.
        self._origin: float | None = None
        self._damage_end_timestamp = -math.inf

    def mark_damage(self, timestamp: float | None) -> None:
        """Record that the packet at or near `timestamp` is damaged."""
        if timestamp is None:
            return
        if self._origin is None:
            self._origin = timestamp
        self._damage_end_timestamp = max(
            self._damage_end_timestamp, timestamp + MAX_REORDER_FRAMES * self._frame_period
        )

    def convert_to_time(self, timestamp: float | None) -> float:
        """Convert `timestamp` to seconds since the start, falling back to the current time."""
        return self.time if timestamp is None or self._origin is None else timestamp - self._origin

    def advance_frame(self, timestamp: float | None) -> None:
        """Update `index` and `time` for the next frame, whose timestamp is `timestamp` seconds."""
        is_first = self.index < 0
        period = self._frame_period
        expected_time = 0.0 if is_first else self.time + period
        if timestamp is None:
            self.index, self.time = self.index + 1, expected_time
            return
        if (
            self._origin is None
            or timestamp - self._origin < self.time - MAX_REORDER_FRAMES * period
        ):
            # The first timestamp, or a clock reset where two recordings were concatenated.
            self._origin = timestamp - expected_time
        time = max(timestamp - self._origin, 0.0 if is_first else self.time + MIN_FRAME_INTERVAL)

        if self._origin + self.time <= self._damage_end_timestamp:
            self.index += max(0, round((time - expected_time) / period))
        elif not is_first:
            # An exponential moving average, because headers can be wrong and timestamps jitter.
            self._frame_period += (min(time - self.time, 4 * period) - period) / 4
        self.index, self.time = self.index + 1, time
