"""Bounding boxes, line segments and polygons in image coordinates.

Pixel (0, 0) covers x and y from 0 to 1, and y increases downward.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from figureground._config.tracking import Point
from figureground._jit.simd import jit_inline

type Edge = tuple[Point, Point]

make_named_tuple = tuple.__new__
"""Build a named tuple from `(cls, all_fields)`, in half the time that its constructor takes."""


class Box(NamedTuple):
    """An axis-aligned bounding box, in pixels. `right` and `bottom` are exclusive."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def length(self) -> float:
        """The length of the longer side."""
        left, top, right, bottom = self
        return right - left if right - left > bottom - top else bottom - top

    @property
    def center(self) -> Point:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def translate(self, dx: float, dy: float) -> "Box":
        """Return a copy that is shifted by (`dx`, `dy`)."""
        left, top, right, bottom = self
        return make_named_tuple(Box, (left + dx, top + dy, right + dx, bottom + dy))

    def union(self, other: "Box") -> "Box":
        """Return the smallest box that contains this box and `other`."""
        return Box(
            min(self.left, other.left),
            min(self.top, other.top),
            max(self.right, other.right),
            max(self.bottom, other.bottom),
        )


# Kernels call the `jit_inline` functions too, on records that have the four fields of a `Box`.


@jit_inline
def compute_overlap(a: Box, b: Box) -> tuple[float, float]:
    """Return the width and height of the intersection. Either is negative across a gap."""
    return (
        min(a.right, b.right) - max(a.left, b.left),
        min(a.bottom, b.bottom) - max(a.top, b.top),
    )


@jit_inline
def compute_intersection_area(a: Box, b: Box) -> float:
    """Return the area of the intersection, which is 0 for disjoint boxes."""
    width, height = compute_overlap(a, b)
    return width * height if width > 0 and height > 0 else 0.0


@jit_inline
def compute_fraction_inside(box: Box, container: Box) -> float:
    """Return the fraction of the area of `box` that lies in `container`."""
    area = compute_intersection_area(box, container)
    return area / ((box.right - box.left) * (box.bottom - box.top)) if area else 0.0


@jit_inline
def compute_gap(a: Box, b: Box) -> float:
    """Return the larger of the horizontal and vertical gaps. It is negative on overlap."""
    return max(b.left - a.right, a.left - b.right, b.top - a.bottom, a.top - b.bottom)


def compute_clamping_offset(box: Box, container: Box) -> Point:
    """Return the smallest shift that puts `box` inside `container`, or around it if larger."""
    return (
        sorted((container.left - box.left, 0, container.right - box.right))[1],
        sorted((container.top - box.top, 0, container.bottom - box.bottom))[1],
    )


def project_onto_line(start: Point, end: Point, point: Point) -> tuple[float, float]:
    """Locate `point` relative to the directed line from `start` to `end`.

    Returns
    -------
    position
        The projection onto the line: 0 at `start` and 1 at `end`.
    signed_distance
        The distance from the line in pixels, positive to the left of its direction.
    """
    dx, dy = end[0] - start[0], end[1] - start[1]
    x, y = point[0] - start[0], point[1] - start[1]
    length = math.hypot(dx, dy)
    return (x * dx + y * dy) / length**2, (x * dy - y * dx) / length


def list_edges(polygon: Sequence[Point]) -> list[Edge]:
    """Return the edges of the closed polygon, except those of zero length."""
    pairs = zip(polygon, [*polygon[1:], polygon[0]], strict=True)
    return [(start, end) for start, end in pairs if start != end]


def is_inside_polygon(edges: Sequence[Edge], point: tuple[Any, Any]) -> Any:
    """Test `point` by the even-odd rule. Its x and y may be arrays, which are broadcast."""
    x, y = point
    is_inside = False
    for (x0, y0), (x1, y1) in edges:
        if y0 != y1:
            is_inside ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    return is_inside


def compute_distance_to_edges(edges: Sequence[Edge], point: Point) -> float:
    """Return the distance from `point` to the nearest of `edges`."""
    min_distance = math.inf
    for start, end in edges:
        position, signed_distance = project_onto_line(start, end, point)
        endpoint = start if position < 0 else end
        distance = abs(signed_distance) if 0 <= position <= 1 else math.dist(endpoint, point)
        min_distance = min(min_distance, distance)
    return min_distance
