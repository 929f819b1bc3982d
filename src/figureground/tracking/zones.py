"""The zones and lines of a scene, validated and rasterized for one frame size."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from figureground._config.tracking import MonitorOptions, Point
from figureground.errors import SettingError
from figureground.frame import Mask
from figureground.tracking.geometry import is_inside_polygon, list_edges

type PointsByName = Mapping[str, Sequence[Point]]


class Zones:
    """The watched zones, ignored zones and counting lines for frames of one size.

    Parameters
    ----------
    options
        Supplies `zones`, `ignore` and `lines`.
    shape
        The frame's (height, width).

    Attributes
    ----------
    shape : tuple of int
        The frame's (height, width).
    watched, ignored, lines : mapping of str to sequence of (x, y)
        The vertices of each polygon and the endpoints of each line, in pixels.

    Raises
    ------
    SettingError
        If a point is outside the frame, or the coordinates appear to be normalized to 0–1.
    """

    def __init__(self, options: MonitorOptions, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.watched = _validate_points("zone", options.zones, shape)
        self.ignored = _validate_points("ignored zone", options.ignore, shape)
        self.lines = _validate_points("line", options.lines, shape)
        self._ignored_rasters = [_rasterize_polygon(polygon) for polygon in self.ignored.values()]

    def erase_ignored(self, mask: Mask) -> None:
        """Set the pixels of `mask` whose centers lie in an ignored zone to 0, in place."""
        for bounds, is_inside in self._ignored_rasters:
            np.copyto(mask[bounds], False, where=is_inside)

    def is_ignored(self, x: int, y: int) -> bool:
        """Return whether `erase_ignored` clears the pixel in column `x` and row `y`."""
        center = x + 0.5, y + 0.5
        return any(
            is_inside_polygon(list_edges(polygon), center) for polygon in self.ignored.values()
        )


def _validate_points(
    description: str, points_by_name: PointsByName, frame_shape: tuple[int, ...]
) -> PointsByName:
    height, width = frame_shape
    for name, points in points_by_name.items():
        for x, y in points:
            if not (0 <= x <= width and 0 <= y <= height):
                raise SettingError(
                    f"the {description} {name!r} has the point ({x:g}, {y:g}), which is outside "
                    f"the {width}×{height} frame"
                )
        if max(map(max, points)) <= 1 < min(height, width):
            raise SettingError(
                f"the {description} {name!r} lies within one pixel; give it in pixels, not in "
                "fractions of the frame"
            )
    return points_by_name


def _rasterize_polygon(polygon: Sequence[Point]) -> tuple[tuple[slice, slice], NDArray[np.bool_]]:
    """Return the slices of the bounding box, and which pixel centers in it are in `polygon`."""
    xs, ys = zip(*polygon, strict=True)
    left, top = math.floor(min(xs)), math.floor(min(ys))
    right, bottom = math.ceil(max(xs)), math.ceil(max(ys))
    centers = np.arange(left, right) + 0.5, np.arange(top, bottom)[:, None] + 0.5
    is_inside = np.zeros((bottom - top, right - left), np.bool_)
    is_inside |= is_inside_polygon(list_edges(polygon), centers)
    return np.s_[top:bottom, left:right], is_inside
