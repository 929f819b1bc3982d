"""Registration of a depth image to the color camera, by forward warping with a z-buffer.

Each depth pixel is treated as a small surface patch. It is reprojected into the color camera and
splatted over every pixel that it covers there, unless a nearer patch covers that pixel.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from figureground._jit.compiler import kernel
from figureground._jit.simd import jit_inline
from figureground.frame import INVALID_DEPTH, MILLIMETER, CameraModel, Image

# Neighboring pixels belong to one surface if their relative depth difference is below this.
SAME_SURFACE_TOLERANCE = 0.05
MAX_UNDISTORTION_ITERATIONS = 100
UNDISTORTION_TOLERANCE = 1e-6

type PatchBounds = tuple[float, float, float, float]
"""Left, right, top and bottom, in color image coordinates."""


class LensParams(NamedTuple):
    """The parameters of a `CameraModel` as fixed-length float tuples, which kernels require."""

    intrinsics: tuple[float, ...]
    distortion: tuple[float, ...]
    fisheye: bool

    @classmethod
    def from_camera(cls, camera: CameraModel) -> Self:
        distortion = (*camera.distortion, *[0] * 8)[:8]
        return cls(
            tuple(map(float, camera.intrinsics)), tuple(map(float, distortion)), camera.fisheye
        )


class Registration:
    """A callable that warps depth images into the color camera. It is not thread-safe.

    Parameters
    ----------
    depth_camera, color_camera
        The source and target cameras.
    depth_to_color
        The 4×4 rigid transform from depth camera to color camera coordinates, in meters.
    """

    def __init__(
        self, depth_camera: CameraModel, color_camera: CameraModel, depth_to_color: Image
    ) -> None:
        self._color_lens = LensParams.from_camera(color_camera)
        self._color_shape = color_camera.height, color_camera.width
        self._translation = np.asarray(depth_to_color[:3, 3], float)
        self._max_radius_squared = _compute_max_radius_squared(color_camera)

        # The rays through the corners of the depth pixels, rotated into the color camera's axes,
        # give each pixel's central ray and the half size of its patch in the color image.
        corner_x = np.arange(depth_camera.width + 1) - 0.5
        corner_y = np.arange(depth_camera.height + 1) - 0.5
        rotation = np.asarray(depth_to_color[:3, :3], np.float32)
        with np.errstate(all="ignore"):
            corner_rays = _compute_rays(depth_camera, corner_x, corner_y) @ rotation.T
            self._rays = np.mean(_get_corner_views(corner_rays), axis=0)
            x = corner_rays[..., 0] / corner_rays[..., 2]
            y = corner_rays[..., 1] / corner_rays[..., 2]
            projected_corners = np.dstack(_project_point(self._color_lens, x, y))
            self._half_sizes = np.ptp(_get_corner_views(projected_corners), axis=0) / np.float32(2)
        self._points = np.empty((depth_camera.height, depth_camera.width, 3), np.float32)

    def __call__(self, depth: Image) -> Image:
        """Register uint16 millimeters or float32 meters, keeping the dtype. 0 is invalid depth."""
        if depth.shape != self._points.shape[:2]:
            raise ValueError(f"expected depth of shape {self._points.shape[:2]}, not {depth.shape}")
        is_millimeters = depth.dtype == np.uint16
        translation = tuple(map(float, self._translation / (MILLIMETER if is_millimeters else 1)))
        _reproject_depth(
            depth.astype(np.float32),
            self._rays,
            translation,
            self._color_lens,
            self._max_radius_squared,
            self._points,
        )
        z_buffer = np.zeros(self._color_shape, np.float32)
        _splat_depth(self._points, self._half_sizes, z_buffer)
        return np.rint(z_buffer, out=z_buffer).astype(np.uint16) if is_millimeters else z_buffer


def _get_corner_views(corners: Image) -> list[Image]:
    """Split a (height + 1, width + 1) grid into one (height, width) view per pixel corner."""
    return [corners[:-1, :-1], corners[:-1, 1:], corners[1:, :-1], corners[1:, 1:]]


def _compute_rays(camera: CameraModel, grid_x: Image, grid_y: Image) -> Image:
    """Return the ray (x, y, 1) through each grid point, with NaN where undistortion diverges."""
    rays = np.ones((len(grid_y), len(grid_x), 3), np.float32)
    _unproject_grid(LensParams.from_camera(camera), grid_x, grid_y, rays)
    return rays


def _compute_max_radius_squared(camera: CameraModel) -> float:
    """Return an upper bound on x² + y² for the rays in the field of view of `camera`.

    Beyond it, the distortion polynomial may be non-monotonic and map rays back into the image.
    """
    grid_x, grid_y = np.linspace(-1, camera.width, 33), np.linspace(-1, camera.height, 33)
    rays = _compute_rays(camera, grid_x, grid_y)
    return 1.1 * float(np.fmax.reduce(np.hypot(rays[..., 0], rays[..., 1]), axis=None)) ** 2


@jit_inline
def _distort_point(lens: LensParams, x: Any, y: Any) -> tuple[Any, Any]:
    """Apply OpenCV's fisheye or rational distortion model to normalized coordinates."""
    r2 = x * x + y * y
    if lens.fisheye:
        k1, k2, k3, k4 = lens.distortion[:4]
        r = np.sqrt(r2) + 1e-12
        theta2 = np.arctan(r) ** 2
        polynomial = 1 + theta2 * (k1 + theta2 * (k2 + theta2 * (k3 + theta2 * k4)))
        scale = np.sqrt(theta2) * polynomial / r
        return x * scale, y * scale
    k1, k2, p1, p2, k3, k4, k5, k6 = lens.distortion
    scale = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    return (
        x * scale + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
        y * scale + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
    )


@jit_inline
def _project_point(lens: LensParams, x: Any, y: Any) -> tuple[Any, Any]:
    """Convert undistorted normalized coordinates to pixel coordinates."""
    fx, fy, cx, cy = lens.intrinsics
    x, y = _distort_point(lens, x, y)
    return fx * x + cx, fy * y + cy


@jit_inline
def _undistort_point(lens: LensParams, target_x: float, target_y: float) -> tuple[float, float]:
    """Invert `_distort_point` by fixed-point iteration. Return NaN if it does not converge."""
    x, y = target_x, target_y
    for _ in range(MAX_UNDISTORTION_ITERATIONS):
        distorted_x, distorted_y = _distort_point(lens, x, y)
        if abs(target_x - distorted_x) + abs(target_y - distorted_y) < UNDISTORTION_TOLERANCE:
            return x, y
        gain = np.sqrt((x * x + y * y) / (distorted_x * distorted_x + distorted_y * distorted_y))
        x, y = x + gain * (target_x - distorted_x), y + gain * (target_y - distorted_y)
    return np.nan, np.nan


@kernel
def _unproject_grid(lens: LensParams, grid_x: Image, grid_y: Image, rays: Image) -> None:
    fx, fy, cx, cy = lens.intrinsics
    for row in range(len(grid_y)):
        for column in range(len(grid_x)):
            x, y = _undistort_point(lens, (grid_x[column] - cx) / fx, (grid_y[row] - cy) / fy)
            rays[row, column, 0], rays[row, column, 1] = x, y


@kernel
def _reproject_depth(
    depth: Image,
    rays: Image,
    translation: tuple[float, ...],
    lens: LensParams,
    max_radius_squared: float,
    points: Image,
) -> None:
    """Write each pixel's (u, v, z) in the color camera to `points`, with z = 0 if invalid."""
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            points[row, column, 2] = 0
            source_z = depth[row, column]
            z = source_z * rays[row, column, 2] + translation[2]
            if not (0 < source_z < INVALID_DEPTH and 0 < z < INVALID_DEPTH):
                continue
            inverse_z = 1 / z
            x = (source_z * rays[row, column, 0] + translation[0]) * inverse_z
            y = (source_z * rays[row, column, 1] + translation[1]) * inverse_z
            if x * x + y * y <= max_radius_squared:
                points[row, column, 0], points[row, column, 1] = _project_point(lens, x, y)
                points[row, column, 2] = z


@jit_inline
def _get_patch_bounds(points: Image, half_sizes: Image, row: int, column: int) -> PatchBounds:
    u, v = points[row, column, 0], points[row, column, 1]
    half_width, half_height = half_sizes[row, column, 0], half_sizes[row, column, 1]
    return u - half_width, u + half_width, v - half_height, v + half_height


@jit_inline
def _extend_to_neighbor(
    bounds: PatchBounds, z: float, points: Image, half_sizes: Image, row: int, column: int
) -> PatchBounds:
    """Extend `bounds` to touch the patch at (`row`, `column`), if it is on the same surface."""
    if not abs(points[row, column, 2] - z) < SAME_SURFACE_TOLERANCE * z:
        return bounds
    left, right, top, bottom = _get_patch_bounds(points, half_sizes, row, column)
    return min(bounds[0], right), max(bounds[1], left), min(bounds[2], bottom), max(bounds[3], top)


@jit_inline
def _get_pixel_range(low: Any, high: Any, size: int) -> range:
    """Return the pixels whose centers are in [`low`, `high`), unsigned for faster indexing."""
    if not (high > 0 and low < size):
        low = high = np.float32(0)
    start, stop = max(low, np.float32(0)), min(high, np.float32(size))
    return range(np.uint32(np.ceil(start)), np.uint32(np.ceil(stop)))


@kernel
def _splat_depth(points: Image, half_sizes: Image, z_buffer: Image) -> None:
    """Rasterize every patch into `z_buffer`, keeping the minimum depth of each pixel."""
    height, width = points.shape[:2]
    for row in range(height):
        next_row = min(row + 1, height - 1)
        for column in range(width):
            z = points[row, column, 2]
            if z == 0:
                continue
            # Parallax separates the patches of a slanted surface. Three rectangles that touch
            # pairwise enclose no hole, so each extends to its right, lower and diagonal neighbors.
            next_column = min(column + 1, width - 1)
            bounds = _get_patch_bounds(points, half_sizes, row, column)
            bounds = _extend_to_neighbor(bounds, z, points, half_sizes, row, next_column)
            bounds = _extend_to_neighbor(bounds, z, points, half_sizes, next_row, column)
            bounds = _extend_to_neighbor(bounds, z, points, half_sizes, next_row, next_column)
            left, right, top, bottom = bounds
            for v in _get_pixel_range(top, bottom, z_buffer.shape[0]):
                for u in _get_pixel_range(left, right, z_buffer.shape[1]):
                    current_z = z_buffer[v, u]
                    z_buffer[v, u] = z if current_z == 0 else min(z, current_z)
