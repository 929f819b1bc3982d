"""Trajectories on the floor plane: position and heading as functions of time."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from figureground.errors import SettingError
from figureground.scenes.camera import FloatArray

# A moving average over half a second rounds corners and smooths starts and stops.
_SMOOTHING_OFFSETS = np.linspace(-0.25, 0.25, 7)


class Pose(NamedTuple):
    """The state of an object on a `Route` at one instant.

    Attributes
    ----------
    x, z
        Position on the floor, in meters.
    heading
        Direction of travel, in radians from the z axis toward the x axis.
    distance
        Distance traveled since the start, in meters.
    speed
        Speed, in meters per second.
    """

    x: float
    z: float
    heading: float
    distance: float
    speed: float


class Route:
    """An immutable, piecewise linear trajectory. `to` and `wait` return an extended copy.

    Parameters
    ----------
    x, z
        The initial position on the floor, in meters.
    start
        The start time, in seconds.

    Examples
    --------
    >>> Route(-3, 4, start=2).to(0, 4, speed=1.5).wait(5).to(3, 4, speed=1).end
    12.0
    """

    def __init__(self, x: float, z: float, *, start: float = 0.0) -> None:
        self._waypoints = [(float(start), x, z)]

    @property
    def start(self) -> float:
        """The time of the first waypoint, in seconds."""
        return self._waypoints[0][0]

    @property
    def end(self) -> float:
        """The time of the last waypoint, in seconds."""
        return self._waypoints[-1][0]

    @property
    def destination(self) -> tuple[float, float]:
        """The position (x, z) of the last waypoint."""
        return self._waypoints[-1][1:]

    def to(self, x: float, z: float, *, speed: float = 1.1) -> "Route":
        """Append a straight segment to (`x`, `z`), traveled at `speed` meters per second."""
        if not speed > 0:
            raise SettingError(f"a route's speed must be greater than 0, got {speed}")
        return self._append_waypoint(self.end + math.dist(self.destination, (x, z)) / speed, x, z)

    def wait(self, seconds: float) -> "Route":
        """Append a pause of `seconds`."""
        return self.wait_until(self.end + seconds)

    def wait_until(self, time: float) -> "Route":
        """Append a pause that ends at `time` seconds, which must not be before `end`."""
        if not time >= self.end:
            raise SettingError(
                f"cannot wait until {time:g} s: the route already ends at {self.end:g} s"
            )
        return self._append_waypoint(time, *self.destination)

    def pose(self, time: float) -> Pose:
        """Return the pose at `time` seconds. It is constant before the start and after the end."""
        times, *channels = self._keyframes
        sample_times = time + _SMOOTHING_OFFSETS
        samples = np.array([np.interp(sample_times, times, channel) for channel in channels])
        x, z, heading, distance = samples.mean(1).tolist()
        speed = (samples[3, -1] - samples[3, 0]) / (_SMOOTHING_OFFSETS[-1] - _SMOOTHING_OFFSETS[0])
        return Pose(x, z, heading, distance, float(speed))

    def _append_waypoint(self, time: float, x: float, z: float) -> "Route":
        extended = Route(x, z)
        extended._waypoints = [*self._waypoints, (time, x, z)]
        return extended

    @cached_property
    def _keyframes(self) -> FloatArray:
        """Rows of time, x, z, heading and distance.

        Each waypoint has two columns, one with the arrival heading and one with the departure
        heading.
        """
        times, x, z = np.array([*self._waypoints, self._waypoints[-1]]).T
        dx, dz = np.diff(x), np.diff(z)
        lengths = np.hypot(dx, dz)
        # A pause keeps the previous heading. The initial heading faces the camera.
        headings = [math.pi]
        for heading, length in zip(np.arctan2(dx, dz), lengths, strict=True):
            headings.append(heading if length else headings[-1])
        distances = np.concatenate([[0], lengths.cumsum()])
        times, x, z, distances = np.repeat([times, x, z, distances], 2, axis=1)[:, 1:-1]
        return np.array([times, x, z, np.repeat(np.unwrap(headings[1:]), 2), distances])
