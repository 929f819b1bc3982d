"""The measurements of one foreground region: bounding box, moments and depth."""

import math
from typing import NamedTuple

from figureground._config.tracking import Point
from figureground.frame import Intrinsics
from figureground.tracking.geometry import Box, make_named_tuple


class InverseDepthFit(NamedTuple):
    """A linear fit of inverse depth against image row, which is exact for an upright object.

    Attributes
    ----------
    y, inverse_depth
        The reference row, and 1 / depth in that row.
    slope
        The change in inverse depth per row.
    """

    y: float
    inverse_depth: float
    slope: float

    def compute_depth(self, y: float) -> float:
        """Return the depth in row `y`."""
        # The limit of twice the reference depth keeps a poor fit from extrapolating to infinity.
        return 1 / max(self.inverse_depth + self.slope * (y - self.y), self.inverse_depth / 2)


class Position3D(NamedTuple):
    """An object's position in camera coordinates, and its height.

    Attributes
    ----------
    x, y, z
        The centroid in meters: to the right, downward, and along the optical axis.
    height
        The visible height in meters.
    """

    x: float
    y: float
    z: float
    height: float


class Region(NamedTuple):
    """The statistics of a set of foreground pixels.

    Attributes
    ----------
    box
        The bounding box.
    area
        The number of pixels.
    x, y
        The centroid.
    cov_xx, cov_xy, cov_yy
        The covariance of the pixel coordinates.
    depth_fit
        None if the region has no valid depth.
    """

    box: Box
    area: float
    x: float
    y: float
    cov_xx: float
    cov_xy: float
    cov_yy: float
    depth_fit: InverseDepthFit | None = None

    @property
    def angle(self) -> float:
        """Degrees from the horizontal to the major axis, counterclockwise, from −90 to 90."""
        return math.degrees(math.atan2(0.0 - 2 * self.cov_xy, self.cov_xx - self.cov_yy)) / 2

    @property
    def depth(self) -> float | None:
        """The depth in meters, or in an unknown unit for uncalibrated stereo."""
        return None if self.depth_fit is None else 1 / self.depth_fit.inverse_depth

    def get_anchor_point(self, anchor: str) -> Point:
        """Return the centroid, or for `anchor="bottom"` the point below it in the last row."""
        return self.x, self.box.bottom - 0.5 if anchor == "bottom" else self.y

    def compute_position(self, intrinsics: Intrinsics) -> Position3D | None:
        """Back-project the centroid, and measure a height that is independent of camera tilt."""
        if self.depth_fit is None:
            return None
        points = []
        for y in (self.y, self.box.top, self.box.bottom):
            z = self.depth_fit.compute_depth(y)
            # Intrinsics have their origin at the center of the first pixel, not at its corner.
            dx, dy = self.x - 0.5 - intrinsics.cx, y - 0.5 - intrinsics.cy
            points.append((dx * z / intrinsics.fx, dy * z / intrinsics.fy, z))
        centroid, top, bottom = points
        return Position3D(*centroid, math.dist(top[1:], bottom[1:]))

    def translate(self, dx: float, dy: float) -> "Region":
        """Return a copy that is shifted by (`dx`, `dy`)."""
        box, area, x, y, cov_xx, cov_xy, cov_yy, depth_fit = self
        if depth_fit is not None:
            depth_fit = InverseDepthFit(depth_fit.y + dy, depth_fit.inverse_depth, depth_fit.slope)
        return make_named_tuple(
            Region, (box.translate(dx, dy), area, x + dx, y + dy, cov_xx, cov_xy, cov_yy, depth_fit)
        )

    def union(self, other: "Region") -> "Region":
        """Return the statistics of both sets of pixels. This region's depth takes precedence."""
        area = self.area + other.area
        self_weight, other_weight = self.area / area, other.area / area
        dx, dy = other.x - self.x, other.y - self.y
        return Region(
            self.box.union(other.box),
            area,
            self.x + other_weight * dx,
            self.y + other_weight * dy,
            self_weight * self.cov_xx + other_weight * (other.cov_xx + self_weight * dx * dx),
            self_weight * self.cov_xy + other_weight * (other.cov_xy + self_weight * dx * dy),
            self_weight * self.cov_yy + other_weight * (other.cov_yy + self_weight * dy * dy),
            self.depth_fit or other.depth_fit,
        )
