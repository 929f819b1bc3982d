"""Ambient light, one directional light, and shadow mapping."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from figureground.scenes.camera import FloatArray, Point3D, Projection
from figureground.scenes.rasterizer import rasterize_capsules, rasterize_panel
from figureground.scenes.shapes import Model
from figureground.scenes.textures import Rgb

_SCENE_CENTER = np.array([0, 1, 4.5], np.float32)  # of the volume that the default camera sees
_HALF_INTENSITY_METERS = 9.0  # the distance from _SCENE_CENTER at which the light is halved
_SHADOW_MAP_SIZE = 512
_TEXELS_PER_METER = 40
_DEPTH_BIAS_METERS = 0.08  # prevents a surface from shadowing itself


@dataclass(frozen=True)
class Light:
    """The lighting of a scene: an ambient term and one directional light.

    Attributes
    ----------
    direction
        A vector of any length that points from the scene toward the directional light.
    ambient, direct
        The RGB intensities of the ambient and the directional light. An intensity of 1
        reproduces a surface's color.
    dimmer
        A function from the time in seconds to two gains, for `ambient` and for `direct`.
    """

    direction: Point3D = (-0.5, 1.0, -0.55)
    ambient: Rgb = (0.70, 0.71, 0.74)
    direct: Rgb = (0.46, 0.44, 0.39)
    dimmer: Callable[[float], tuple[float, float]] = lambda time: (1.0, 1.0)

    @property
    def unit_direction(self) -> FloatArray:
        """`direction`, normalized."""
        return np.array(self.direction, np.float32) / math.hypot(*self.direction)

    def compute_intensities(self, time: float) -> tuple[FloatArray, FloatArray]:
        """Return the ambient and the direct RGB intensity (each 3×1) at `time` seconds."""
        ambient, direct = np.array([self.ambient, self.direct], np.float32)[:, :, None]
        ambient_gain, direct_gain = self.dimmer(time)
        return ambient * float(ambient_gain), direct * float(direct_gain)

    def compute_shading(
        self, points: FloatArray, normals: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the ambient and the Lambertian shading factor of 3×N points, without shadows."""
        squared_distance = ((points - _SCENE_CENTER[:, None]) ** 2).sum(0)
        falloff = 1 / (1 + squared_distance / _HALF_INTENSITY_METERS**2)
        ambient_factor = falloff * (0.92 + 0.08 * normals[1])
        direct_factor = falloff * (self.unit_direction @ normals).clip(0)
        return ambient_factor, direct_factor


class ShadowMap:
    """Computes the shadows that models cast on a fixed image of 3D points, `width` pixels wide."""

    def __init__(self, light: Light, points: FloatArray, width: int) -> None:
        self._projection, self._width = _make_light_projection(light), width
        column, row, depth, _ = self._projection.project_points(points)
        on_map = (np.minimum(column, row) >= 0) & (np.maximum(column, row) <= _SHADOW_MAP_SIZE - 1)
        texels = row.round() * _SHADOW_MAP_SIZE + column.round()
        self._texels = np.where(on_map, texels, 0).astype(np.intp)
        self._depths = np.where(on_map, depth - _DEPTH_BIAS_METERS, -np.inf).astype(np.float32)

    def compute_occlusion(self, models: Sequence[Model]) -> FloatArray:
        """Return, for each pixel, the fraction of the directional light that `models` block."""
        depth_buffer = np.full(_SHADOW_MAP_SIZE**2, np.inf, np.float32)
        for panel in (panel for model in models for panel in model.panels if panel.casts_shadow):
            rasterize_panel(panel, self._projection, depth_buffer)
        if capsules := [model.capsules for model in models if len(model.capsules)]:
            rasterize_capsules(np.concatenate(capsules), self._projection, depth_buffer)

        is_occluded = (depth_buffer.take(self._texels) < self._depths).reshape(-1, self._width)
        # Two 3×3 box filters approximate the penumbra and hide the texel grid. The second is
        # dilated in proportion to the image width.
        dilation = max(1, round(self._width / 320))
        sums = np.pad(is_occluded.astype(np.uint8), 1 + dilation, "edge")
        for step in (1, dilation):
            sums = sums[: -2 * step] + sums[step:-step] + sums[2 * step :]
            sums = sums[:, : -2 * step] + sums[:, step:-step] + sums[:, 2 * step :]
        return sums.ravel() * np.float32(1 / 3**4)


def _make_light_projection(light: Light) -> Projection:
    """Return the orthographic projection along the light's direction, centered on the scene."""
    forward = -light.unit_direction
    azimuth = np.arctan2(forward[0], forward[2])
    right = np.array([np.cos(azimuth), 0, -np.sin(azimuth)])
    image_axes = np.stack([right, np.cross(forward, right)]) * _TEXELS_PER_METER
    projected_center = np.array([_SHADOW_MAP_SIZE / 2, _SHADOW_MAP_SIZE / 2, 50])
    matrix = np.eye(4)
    matrix[:3, :3] = [*image_axes, forward]
    matrix[:3, 3] = projected_center - matrix[:3, :3] @ _SCENE_CENTER
    return Projection(matrix, _SHADOW_MAP_SIZE, _SHADOW_MAP_SIZE, _TEXELS_PER_METER)
