"""The columns and rows of the `objects`, `mot`, `events` and `counts` tables."""

from datetime import datetime
from pathlib import Path
from typing import override

from figureground.outputs.table_writer import Cell, Row, TableWriter
from figureground.tracking import Findings, TrackedObject


class ObjectTableWriter(TableWriter):
    """One row for each visible object in each frame, or with `max_objects` for each ID."""

    columns = (
        *("frame", "time", "track", "status", "x", "y", "left", "top", "width", "height"),
        *("area", "angle", "x_scaled", "y_scaled", "area_scaled"),
        *("distance", "x_m", "y_m", "z_m", "height_m"),
    )
    needs_escaping = False

    def __init__(self, path: Path, max_objects: int | None, scale: float | None) -> None:
        super().__init__(path)
        self._max_objects, self._scale = max_objects, scale

    @override
    def make_rows(self, findings: Findings) -> list[Row]:
        objects_by_id = {
            tracked.track.id: tracked for tracked in findings.objects if tracked.status != "missing"
        }
        track_ids = range(1, self._max_objects + 1) if self._max_objects else objects_by_id
        time = _round_seconds(findings.time)
        return [
            (findings.frame, time, track_id, *self._make_object_cells(objects_by_id.get(track_id)))
            for track_id in track_ids
        ]

    def _make_object_cells(self, tracked: TrackedObject | None) -> Row:
        """Return the cells from the `status` column onward."""
        if tracked is None:
            return "missing", *[None] * (len(self.columns) - 4)
        region = tracked.region
        scaled_cells: list[Cell] = [None] * 3
        if scale := self._scale:
            scaled_values = region.x * scale, region.y * scale, region.area * scale**2
            scaled_cells = [float(f"{value:.6g}") for value in scaled_values]
        return (
            tracked.status,
            # This is several times as fast as `round(value, 2)`, which converts to decimal text.
            round(region.x * 100) / 100,
            round(region.y * 100) / 100,
            *_round_box(tracked),
            round(region.area),
            round(region.angle * 10) / 10,
            *scaled_cells,
            tracked.distance and round(tracked.distance, 3),
            *([round(meters, 3) for meters in tracked.solid] if tracked.solid else [None] * 4),
        )


class MotTableWriter(TableWriter):
    """The MOTChallenge format, in which frame numbers and pixel coordinates start at 1."""

    columns = ("frame", "id", "left", "top", "width", "height", "confidence", "x", "y", "z")
    suffixes = (".txt", ".csv")
    has_header = False
    needs_escaping = False

    @override
    def make_rows(self, findings: Findings) -> list[Row]:
        rows: list[Row] = []
        frame_number = findings.frame + 1
        for tracked in findings.objects:
            if tracked.status != "missing":
                left, top, width, height = _round_box(tracked)
                box_cells = left + 1, top + 1, width, height
                rows.append((frame_number, tracked.track.id, *box_cells, 1, -1, -1, -1))
        return rows


class EventTableWriter(TableWriter):
    """One row for each event, written when it has ended."""

    columns = (
        *("event", "kind", "start", "end", "duration", "start_frame", "end_frame"),
        *("clock", "objects", "tracks", "zones"),
    )

    @override
    def make_rows(self, findings: Findings) -> list[Row]:
        return [
            (
                event.number,
                event.kind,
                *map(_round_seconds, (event.start, event.end, event.duration)),
                event.first_frame,
                event.last_frame,
                _format_clock(event.clock),
                len(event.tracks),
                sorted(event.tracks),
                sorted(event.zones),
            )
            for event in findings.ended
        ]


class CountTableWriter(TableWriter):
    """One row for each line crossing, zone entry and zone exit."""

    columns = (
        *("frame", "time", "clock", "name", "kind", "direction", "track"),
        *("in", "out", "occupancy", "start", "end", "dwell"),
    )

    @override
    def make_rows(self, findings: Findings) -> list[Row]:
        rows: list[Row] = []
        for name, kind, direction, track_id, in_count, out_count, visit in findings.counts:
            time_cells = _round_seconds(findings.time), _format_clock(findings.clock)
            totals = in_count, out_count, in_count - out_count if kind == "zone" else None
            visit_cells = (
                map(_round_seconds, (*visit, visit[1] - visit[0])) if visit else [None] * 3
            )
            rows.append(
                (
                    findings.frame,
                    *time_cells,
                    name,
                    kind,
                    direction,
                    track_id,
                    *totals,
                    *visit_cells,
                )
            )
        return rows


def _round_box(tracked: TrackedObject) -> tuple[int, int, int, int]:
    """Return the bounding box as integer (left, top, width, height)."""
    left, top, right, bottom = tracked.region.box
    return round(left), round(top), round(right - left), round(bottom - top)


def _round_seconds(seconds: float) -> float:
    return round(seconds, 4)


def _format_clock(clock: datetime | None) -> str | None:
    return None if clock is None else clock.isoformat(timespec="milliseconds")
