"""Z-buffer rasterization of panels and capsules into unlit fragments.

A pixel is a flat index into the depth buffer, which every function tests and updates in place.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from figureground.scenes.camera import FloatArray, Projection
from figureground.scenes.shapes import CapsuleArray, Model, Panel
from figureground.scenes.textures import sample_grain

type IndexArray = NDArray[np.intp]

_NEAR_CLIP_METERS = 0.1
_STRIPE_WIDTH_METERS = 0.06
_UNIT_SQUARE = np.array([[0, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, 1]])  # homogeneous corners


class FragmentBatch(NamedTuple):
    """N pixels that passed the depth test, with their unlit colors and unit normals (both 3×N)."""

    pixels: IndexArray
    color: FloatArray
    normals: FloatArray
    foreground: bool | NDArray[np.bool_]
    textureless: bool = False
    emissive: bool = False


class Rasterizer:
    """Rasterizes and textures models for one camera projection."""

    def __init__(self, projection: Projection) -> None:
        self.projection = projection
        self._camera_center, self._rays = projection.compute_rays()

    def make_depth_buffer(self) -> FloatArray:
        """Return a flat depth buffer that is filled with infinity."""
        return np.full(self.projection.width * self.projection.height, np.inf, np.float32)

    def back_project_pixels(self, pixels: IndexArray, depth_buffer: FloatArray) -> FloatArray:
        """Return the 3×N world coordinates of `pixels`."""
        return self._camera_center + self._rays.take(pixels, 1) * depth_buffer[pixels]

    def draw_models(
        self, models: Sequence[Model], depth_buffer: FloatArray
    ) -> Iterator[FragmentBatch]:
        """Yield the fragments that pass the depth test. Later batches occlude earlier ones."""
        for model in models:
            for panel in model.panels:
                yield self._draw_panel(panel, model.foreground, depth_buffer)
        if capsule_models := [model for model in models if len(model.capsules)]:
            yield self._draw_capsules(capsule_models, depth_buffer)

    def _draw_panel(
        self, panel: Panel, foreground: bool, depth_buffer: FloatArray
    ) -> FragmentBatch:
        pixels, u, v = rasterize_panel(panel, self.projection, depth_buffer)
        width, height = float(np.linalg.norm(panel.u_edge)), float(np.linalg.norm(panel.v_edge))
        # The sign orients the normal toward the camera.
        normal = np.cross(panel.u_edge, panel.v_edge)
        normal = normal / np.copysign(
            np.linalg.norm(normal), normal @ (self._camera_center[:, 0] - panel.corner)
        )
        color = panel.texture(u * width, v * height)
        return FragmentBatch(
            pixels, color, normal[:, None], foreground, panel.textureless, panel.emissive
        )

    def _draw_capsules(self, models: Sequence[Model], depth_buffer: FloatArray) -> FragmentBatch:
        capsules = np.concatenate([model.capsules for model in models])
        foreground = np.repeat(
            [model.foreground for model in models], [len(model.capsules) for model in models]
        )
        pixels, indices, axis_position = rasterize_capsules(capsules, self.projection, depth_buffer)

        # The texture is a function of the 3D point, so that it is consistent between stereo views.
        points = self.back_project_pixels(pixels, depth_buffer)
        offset = points - capsules["start"].T.take(indices, 1)
        normals = offset - axis_position * (capsules["end"] - capsules["start"]).T.take(indices, 1)
        normals /= np.sqrt((normals * normals).sum(0)) + 1e-6
        stripe = (0.5 + np.sin(offset[1] * (np.pi / _STRIPE_WIDTH_METERS))).clip(0, 1)
        grain = sample_grain(offset[0], offset[1], 0.12)
        brightness = grain * (1 - stripe * capsules["stripes"][indices])
        color = capsules["color"].T.take(indices, 1) * brightness
        return FragmentBatch(pixels, color, normals, foreground[indices])


def rasterize_panel(
    panel: Panel, projection: Projection, depth_buffer: FloatArray
) -> tuple[IndexArray, FloatArray, FloatArray]:
    """Return the pixels where `panel` passes the depth test, and their (u, v) in 0..1."""
    uv_to_world = np.array([[*panel.u_edge, 0], [*panel.v_edge, 0], [*panel.corner, 1]]).T
    uv_to_view = projection.matrix @ uv_to_world
    homography = uv_to_view[[0, 1, 3]]
    if abs(np.linalg.det(homography)) < 1e-6:  # the panel is seen edge-on
        return np.empty(0, np.intp), np.empty(0), np.empty(0)

    # The projected corners bound the panel only if all of them are in front of the camera.
    corners = homography @ _UNIT_SQUARE
    box_min, box_max = np.zeros(2), np.array([projection.width, projection.height], float)
    if corners[2].min() > _NEAR_CLIP_METERS:
        polygon = corners[:2] / corners[2]
        box_min, box_max = np.maximum(box_min, polygon.min(1)), np.minimum(box_max, polygon.max(1))
    columns = np.arange(np.ceil(box_min[0]), box_max[0], dtype=np.float32)
    rows = np.arange(np.ceil(box_min[1]), box_max[1], dtype=np.float32)[:, None]

    # (u, v, w) are homogeneous panel coordinates.
    u, v, w = (a * columns + (b * rows + c) for a, b, c in np.linalg.inv(homography).tolist())
    is_inside = (u >= 0) & (u <= w) & (v >= 0) & (v <= w) & (w > 0)
    pixels = (rows.astype(np.intp) * projection.width + columns.astype(np.intp))[is_inside]
    w = w[is_inside]
    u, v = u[is_inside] / w, v[is_inside] / w
    depth_per_u, depth_per_v, corner_depth = uv_to_view[2].tolist()
    depth = depth_per_u * u + depth_per_v * v + corner_depth
    is_visible = depth < depth_buffer[pixels]
    if panel.oval:
        is_visible &= np.hypot(u - 0.5, v - 0.5) <= 0.5
    depth_buffer[pixels[is_visible]] = depth[is_visible]
    return pixels[is_visible], u[is_visible], v[is_visible]


def rasterize_capsules(
    capsules: CapsuleArray, projection: Projection, depth_buffer: FloatArray
) -> tuple[IndexArray, IndexArray, FloatArray]:
    """Return the pixels that pass the depth test, with capsule index and axis position in 0..1.

    Each capsule is drawn as its 2D silhouette, with a depth offset for its circular cross section.
    The pixels of all bounding boxes are concatenated, so that NumPy processes them in one pass.
    """
    x0, y0, z0, scale0 = projection.project_points(capsules["start"].T)
    x1, y1, z1, scale1 = projection.project_points(capsules["end"].T)
    r0, r1 = capsules["start_radius"] * scale0, capsules["end_radius"] * scale1
    left, widths = _compute_pixel_extent(x0, r0, x1, r1, projection.width)
    top, heights = _compute_pixel_extent(y0, r0, y1, r1, projection.height)
    heights[np.minimum(z0, z1) < _NEAR_CLIP_METERS] = 0

    scanline_capsules = np.repeat(np.arange(len(capsules)), heights)
    scanline_lengths = widths[scanline_capsules]
    column = _concatenate_ranges(left[scanline_capsules], scanline_lengths)
    row = np.repeat(_concatenate_ranges(top, heights), scanline_lengths)

    dx, dy, areas = x1 - x0, y1 - y0, heights * widths
    per_capsule = np.array([x0, y0, dx, dy, 1 / (dx * dx + dy * dy + 1e-6), r0, r1 - r0], "f4")
    x0, y0, dx, dy, inverse_squared_length, r0, dr = np.repeat(per_capsule, areas, axis=1)
    x, y = column.astype(np.float32) - x0, row.astype(np.float32) - y0
    # t is the position of the nearest point on the axis. Elevation is the height of the surface
    # above the axis, toward the camera, in pixels.
    t = ((x * dx + y * dy) * inverse_squared_length).clip(0, 1)
    squared_elevation = (r0 + t * dr) ** 2 - (x - t * dx) ** 2 - (y - t * dy) ** 2

    inside = np.flatnonzero(squared_elevation > 0)
    indices, t = np.repeat(np.arange(len(capsules)), areas)[inside], t[inside]
    pixels = row[inside] * projection.width + column[inside]
    per_capsule = np.array([z0, z1 - z0, 2 / (scale0 + scale1)], "f4")
    start_depth, dz, meters_per_pixel = per_capsule.take(indices, 1)
    depth = start_depth + t * dz - np.sqrt(squared_elevation[inside]) * meters_per_pixel
    np.minimum.at(depth_buffer, pixels, depth)
    visible = np.flatnonzero(depth == depth_buffer[pixels])
    return pixels[visible], indices[visible], t[visible]


def _compute_pixel_extent(
    center0: FloatArray, radius0: FloatArray, center1: FloatArray, radius1: FloatArray, size: int
) -> tuple[IndexArray, IndexArray]:
    """Return the first pixel and the pixel count that two circles span on an axis of `size`."""
    start = np.ceil(np.minimum(center0 - radius0, center1 - radius1)).clip(0, size).astype(np.intp)
    stop = np.ceil(np.maximum(center0 + radius0, center1 + radius1)).clip(0, size).astype(np.intp)
    return start, np.maximum(stop - start, 0)


def _concatenate_ranges(starts: IndexArray, lengths: IndexArray) -> IndexArray:
    """Return the concatenation of `range(start, start + length)` over all pairs."""
    offsets = lengths.cumsum() - lengths
    values: IndexArray = np.arange(lengths.sum()) + np.repeat(starts - offsets, lengths)
    return values
