"""Counting of line crossings, and of zone entries and exits."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from figureground._config.tracking import Point
from figureground.tracking.geometry import (
    Box,
    compute_distance_to_edges,
    is_inside_polygon,
    list_edges,
    project_onto_line,
)
from figureground.tracking.track import Track, TrackedObject

type CrossingDirection = Literal["in", "out"]

HYSTERESIS_RATIO = 0.15
"""How far past a boundary an object must move to be counted, relative to its box's shorter side.
An object that sways on the boundary is therefore counted once."""


@dataclass
class CrossingTotals:
    """The running totals of one line or zone.

    Attributes
    ----------
    went_in, went_out
        The number of crossings in each direction.
    dwell
        The total duration of the finished visits to a zone, in seconds. None for a line.
    """

    went_in: int = 0
    went_out: int = 0
    dwell: float | None = None


class Crossing(NamedTuple):
    """One object's crossing of a line or of a zone's boundary.

    Attributes
    ----------
    name, kind
        The name of the shape, and "line" or "zone".
    direction
        "in" or "out".
    track
        The object's track ID.
    went_in, went_out
        The totals of the shape, including this crossing.
    visit
        For an exit from a zone, the first and last timestamps inside it. Otherwise None.
    """

    name: str
    kind: Literal["line", "zone"]
    direction: CrossingDirection
    track: int | None
    went_in: int
    went_out: int
    visit: tuple[float, float] | None = None


def _compute_hysteresis(box: Box) -> float:
    return HYSTERESIS_RATIO * min(box.width, box.height)


@dataclass
class _CrossingState:
    """The state of one track relative to one line.

    Attributes
    ----------
    position, signed_distance
        The latest result of `project_onto_line`. A positive distance is on the "in" side.
    is_on_in_side
        The side, after hysteresis.
    box
        The latest bounding box.
    crossed_within_segment
        Whether the latest change of sign happened between the line's endpoints.
    has_crossed
        Whether the track has been counted an odd number of times.
    split_distance
        The distance from the line at which the track split from a parent that had crossed. None
        once its direction of motion has shown whether it crossed with the parent.
    reshape_distance
        How far past the line a change of shape, as opposed to motion, has moved the anchor point.
    """

    position: float
    signed_distance: float
    is_on_in_side: bool
    box: Box
    crossed_within_segment: bool = False
    has_crossed: bool = False
    split_distance: float | None = None
    reshape_distance: float = 0.0


class LineCounter:
    """Counts the crossings of one line segment, and adds them to `totals`.

    Two objects that cross as one region are both counted, the second after they split.
    """

    def __init__(
        self, name: str, endpoints: Sequence[Point], anchor: str, totals: CrossingTotals
    ) -> None:
        self._name, self._anchor, self._totals = name, anchor, totals
        self._start, self._end = endpoints
        self._states: dict[Track, _CrossingState] = {}

    def update(self, objects: Sequence[TrackedObject]) -> Iterator[Crossing]:
        """Yield the crossings in the frame that has these `objects`."""
        for tracked in objects:
            if tracked.status != "missing":
                yield from self._update_state(tracked)
        live_tracks = {tracked.track for tracked in objects}
        self._states = {
            track: state for track, state in self._states.items() if track in live_tracks
        }

    def _update_state(self, tracked: TrackedObject) -> Iterator[Crossing]:
        track, box = tracked.track, tracked.box
        point = tracked.region.get_anchor_point(self._anchor)
        position, signed_distance = project_onto_line(self._start, self._end, point)
        distance, is_on_in_side = abs(signed_distance), signed_distance > 0
        hysteresis = _compute_hysteresis(box)
        state = self._states.get(track) or self._add_state(track, position, signed_distance, box)

        if state.split_distance is not None and abs(distance - state.split_distance) > hysteresis:
            is_receding = distance > state.split_distance
            state.split_distance = None
            # A track that approaches the line did not cross with its parent, but met it afterward.
            if is_receding and is_on_in_side == state.is_on_in_side:
                yield self._record_crossing(track, state)

        displacement = signed_distance - state.signed_distance
        if is_on_in_side != (state.signed_distance > 0):
            intersection = position + (state.position - position) * signed_distance / displacement
            state.crossed_within_segment = 0 <= intersection <= 1
        is_past_line = is_on_in_side != state.is_on_in_side
        if is_past_line and self._is_shape_change(state.box, box, abs(displacement), hysteresis):
            state.reshape_distance = distance
        state.reshape_distance = min(state.reshape_distance, distance) if is_past_line else 0.0
        state.position, state.signed_distance, state.box = position, signed_distance, box

        if is_past_line and distance > state.reshape_distance + hysteresis:
            state.is_on_in_side, state.reshape_distance = is_on_in_side, 0.0
            if state.crossed_within_segment:
                yield self._record_crossing(track, state)

    def _is_shape_change(
        self, previous_box: Box, box: Box, displacement: float, hysteresis: float
    ) -> bool:
        """Return whether a large `displacement` comes from the box's growth across the line.

        Only one edge of the box moves in that case, as when another object joins the region.
        """
        dx, dy = self._end[0] - self._start[0], self._end[1] - self._start[1]
        width_change = box.width - previous_box.width
        height_change = box.height - previous_box.height
        growth = (abs(dy) * width_change + abs(dx) * height_change) / math.hypot(dx, dy)
        return hysteresis < displacement < abs(growth)

    def _add_state(
        self, track: Track, position: float, signed_distance: float, box: Box
    ) -> _CrossingState:
        """Create the state of a new track. A track with a parent starts from the parent's."""
        parent_state = self._states.get(track.parent) if track.parent else None
        if parent_state is None:
            state = _CrossingState(position, signed_distance, signed_distance > 0, box)
        else:
            may_have_crossed = parent_state.has_crossed or parent_state.split_distance
            split_distance = abs(signed_distance) if may_have_crossed else None
            state = replace(parent_state, has_crossed=False, split_distance=split_distance, box=box)
        self._states[track] = state
        return state

    def _record_crossing(self, track: Track, state: _CrossingState) -> Crossing:
        state.has_crossed = not state.has_crossed
        totals = self._totals
        totals.went_in += state.is_on_in_side
        totals.went_out += not state.is_on_in_side
        direction: CrossingDirection = "in" if state.is_on_in_side else "out"
        return Crossing(self._name, "line", direction, track.id, totals.went_in, totals.went_out)


class ZoneCounter:
    """Counts the entries, exits and dwell time of one polygon, and adds them to `totals`.

    Attributes
    ----------
    occupants
        The objects in the zone in the latest frame, except the missing ones.
    """

    def __init__(
        self, name: str, polygon: Sequence[Point], anchor: str, totals: CrossingTotals
    ) -> None:
        self.name, self._anchor, self._totals = name, anchor, totals
        self._edges = list_edges(polygon)
        self._visits: dict[Track, tuple[float, float]] = {}
        self.occupants: list[TrackedObject] = []

    def update(self, objects: Sequence[TrackedObject], time: float) -> Iterator[Crossing]:
        """Yield the entries and exits in the frame that has these `objects`.

        A visit ends when the object is outside by more than the hysteresis, or its track ends.
        """
        self.occupants = []
        remaining_tracks = set()
        for tracked in objects:
            track = tracked.track
            if tracked.status == "missing":
                remaining_tracks.add(track)
                continue
            point = tracked.region.get_anchor_point(self._anchor)
            if is_inside_polygon(self._edges, point):
                if track not in self._visits:
                    self._totals.went_in += 1
                    yield self._make_crossing(track, "in")
                start_time, _ = self._visits.get(track, (time, time))
                self._visits[track] = start_time, time
            elif track not in self._visits or (
                compute_distance_to_edges(self._edges, point) > _compute_hysteresis(tracked.box)
            ):
                continue
            remaining_tracks.add(track)
            self.occupants.append(tracked)

        for track in [track for track in self._visits if track not in remaining_tracks]:
            start_time, end_time = self._visits.pop(track)
            self._totals.went_out += 1
            self._totals.dwell = (self._totals.dwell or 0) + end_time - start_time
            yield self._make_crossing(track, "out")._replace(visit=(start_time, end_time))

    def _make_crossing(self, track: Track, direction: CrossingDirection) -> Crossing:
        totals = self._totals
        return Crossing(self.name, "zone", direction, track.id, totals.went_in, totals.went_out)
