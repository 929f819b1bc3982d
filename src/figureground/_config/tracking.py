"""The options for tracking, event detection and counting."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ValidationInfo, field_validator, model_validator

from figureground._config.base import BaseOptions, define_setting, is_scalar

type Point = tuple[float, float]


def _parse_points(value: Any) -> Any:
    """Convert a flat list, array or string of coordinates to (x, y) pairs."""
    if hasattr(value, "ravel"):
        value = value.ravel().tolist()
    if isinstance(value, str):
        value = re.findall(r"[^\s,;()\[\]]+", value)
    if not isinstance(value, list | tuple) or not all(map(is_scalar, value)):
        return value
    if len(value) % 2:
        raise ValueError(f"should be pairs of x and y, but has {len(value)} numbers")
    return list(zip(value[::2], value[1::2], strict=True))


def _are_collinear(points: tuple[Point, ...]) -> bool:
    import numpy as np  # Imported here so that `--help` does not load NumPy.

    return bool(np.linalg.matrix_rank(np.subtract(points, points[0])) < 2)


type Points = Annotated[tuple[Point, ...], BeforeValidator(_parse_points)]


class TrackerOptions(BaseOptions):
    """The options of `Tracker`."""

    max_objects: int | None = define_setting(
        None,
        "Track this fixed number of objects, with IDs from 1, and report each in every frame.",
        ge=1,
        le=10_000,
    )
    max_missing: float = define_setting(
        2.0, "Seconds for which an undetected object keeps its track ID.", ge=0, le=3600
    )
    min_duration: float = define_setting(0.5, "The minimum duration of an event, in seconds.", ge=0)
    field_of_view: float | None = define_setting(
        None,
        "The horizontal field of view in degrees, used for 3-D positions if the recording has no "
        "intrinsics.",
        gt=0,
        lt=180,
    )


class MonitorOptions(TrackerOptions):
    """The options of `Monitor`: those of `Tracker`, and zones, lines and events."""

    min_gap: float = define_setting(
        2.0, "The minimum time without motion that ends an event, in seconds.", ge=0
    )
    zones: dict[str, Points] = define_setting(
        {},
        "A polygon to monitor, in pixels. If there are zones, only motion inside one is an event.",
    )
    ignore: dict[str, Points] = define_setting({}, "A polygon whose pixels are never foreground.")
    lines: dict[str, Points] = define_setting(
        {}, "A line whose crossings are counted. For a line drawn downward, left to right is 'in'."
    )
    anchor: Literal["center", "bottom"] = define_setting(
        "center", "The point of an object that is tested against zones and lines: center or bottom."
    )
    scale: float | None = define_setting(
        None, "Real-world units per pixel, to report positions and areas in those units.", gt=0
    )
    started_at: datetime | None = define_setting(
        None,
        "The start time of the recording, such as 2026-03-01T22:00:00+01:00, to report "
        "wall-clock times.",
    )

    @field_validator("zones", "ignore", "lines")
    @classmethod
    def _check_shapes(cls, shapes: dict[str, tuple[Point, ...]], info: ValidationInfo) -> object:
        for name, points in shapes.items():
            if not name.strip() or not name.isprintable():
                raise ValueError(f"should have visible names on one line, not {name!r}")
            if info.field_name == "lines":
                if len(points) != 2 or points[0] == points[1]:
                    raise ValueError(f"should each join two different points; {name!r} does not")
            elif len(points) < 3 or _are_collinear(points):
                raise ValueError(f"should each have three or more corners; {name!r} does not")
        return shapes

    @field_validator("started_at", mode="before")
    @classmethod
    def _parse_iso_8601(cls, value: object) -> object:
        # Pydantic would parse "2200" as a Unix timestamp.
        if not isinstance(value, str | int | float):
            return value
        try:
            return datetime.fromisoformat(str(value))
        except ValueError:
            raise ValueError("should be a date and time such as 2026-03-01T22:00:00") from None

    @model_validator(mode="after")
    def _check_unique_names(self) -> Self:
        if duplicates := self.zones.keys() & self.lines.keys():
            raise ValueError(f"{min(duplicates)!r} names both a zone and a line")
        return self
