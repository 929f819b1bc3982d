"""Noise-free rendering: static models are cached in a layer, and the rest is drawn over it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from figureground.frame import Mask
from figureground.scenes.camera import FloatArray, Projection
from figureground.scenes.lighting import Light, ShadowMap
from figureground.scenes.rasterizer import Rasterizer
from figureground.scenes.shapes import Model

_SHADOW_LABEL, _FOREGROUND_LABEL = 50, 255  # as in CDnet
_SUBPIXEL_OFFSETS = ((-0.125, -0.375), (0.375, -0.125), (0.125, 0.375), (-0.375, 0.125))
_FAR_METERS = 1000.0  # replaces the infinite depth of empty pixels in back-projection


class RenderedFrame(NamedTuple):
    """A noise-free frame: 3×H×W RGB, depth in meters, the textureless mask and the ground truth."""

    color: FloatArray
    depth: FloatArray
    textureless: NDArray[np.bool_]
    truth: Mask

    def crop_subpixel(self, left: float, top: float, width: int, height: int) -> "RenderedFrame":
        """Crop at a fractional offset: bilinear for color, nearest neighbor for the rest."""
        (x, fraction_x), (y, fraction_y) = divmod(left, 1), divmod(top, 1)
        color = self.color[:, int(y) : int(y) + height + 1, int(x) : int(x) + width + 1]
        color = color[:, :, :-1] * (1 - fraction_x) + color[:, :, 1:] * fraction_x
        color = color[:, :-1] * (1 - fraction_y) + color[:, 1:] * fraction_y
        roi = np.s_[round(top) : round(top) + height, round(left) : round(left) + width]
        return RenderedFrame(color, self.depth[roi], self.textureless[roi], self.truth[roi].copy())


class StaticLayer:
    """The supersampled image of the static models.

    Its ambient, direct and emissive terms are stored separately, so that the light can be dimmed
    without rendering again.
    """

    def __init__(self, models: Sequence[Model], rasterizer: Rasterizer, light: Light) -> None:
        self.models = models
        self.depth_buffer = rasterizer.make_depth_buffer()
        self.textureless = np.zeros(self.depth_buffer.shape, np.bool_)
        for fragments in rasterizer.draw_models(models, self.depth_buffer):
            self.textureless[fragments.pixels] = fragments.textureless
        points = rasterizer.back_project_pixels(
            np.arange(self.depth_buffer.size), np.minimum(self.depth_buffer, _FAR_METERS)
        )
        self.shadow_map = ShadowMap(light, points, rasterizer.projection.width)

        samples = (
            self._render_terms(Rasterizer(rasterizer.projection.shift_image(*offset)), light)
            for offset in _SUBPIXEL_OFFSETS
        )
        self.ambient, self.direct, self.emission = np.divide(sum(samples), len(_SUBPIXEL_OFFSETS))
        self.direct *= 1 - self.shadow_map.compute_occlusion(models)

    def _render_terms(self, rasterizer: Rasterizer, light: Light) -> FloatArray:
        """Return the ambient, direct and emissive RGB terms of every pixel, as 3×3×N."""
        depth_buffer = rasterizer.make_depth_buffer()
        terms = np.zeros((3, 3, depth_buffer.size), np.float32)
        ambient, direct, emission = terms
        for fragments in rasterizer.draw_models(self.models, depth_buffer):
            pixels = fragments.pixels
            terms[:, :, pixels] = 0
            if fragments.emissive:
                emission[:, pixels] = fragments.color
            else:
                points = rasterizer.back_project_pixels(pixels, depth_buffer)
                ambient_factor, direct_factor = light.compute_shading(points, fragments.normals)
                ambient[:, pixels] = fragments.color * ambient_factor
                direct[:, pixels] = fragments.color * direct_factor
        return terms


class Renderer:
    """Renders one camera's frames. The static layer is rebuilt only if the static models change."""

    def __init__(self, projection: Projection, light: Light) -> None:
        self._rasterizer, self._light = Rasterizer(projection), light
        self._static_layer: StaticLayer | None = None

    def render_models(self, models: Sequence[Model], time: float) -> RenderedFrame:
        """Render `models` with the light's intensities at `time` seconds."""
        rasterizer, light = self._rasterizer, self._light
        static_models = [model for model in models if model.static and not model.foreground]
        dynamic_models = [model for model in models if model not in static_models]
        if self._static_layer is None or self._static_layer.models != static_models:
            self._static_layer = StaticLayer(static_models, rasterizer, light)
        layer = self._static_layer

        ambient, direct = light.compute_intensities(time)
        occlusion = layer.shadow_map.compute_occlusion(dynamic_models)
        color = layer.direct * direct
        # A pixel is labeled as shadow if it loses more than one level of green.
        truth = (occlusion * color[1] > 1) * np.uint8(_SHADOW_LABEL)
        color *= 1 - occlusion
        color += layer.ambient * ambient
        color += layer.emission

        depth_buffer, textureless = layer.depth_buffer.copy(), layer.textureless.copy()
        for fragments in rasterizer.draw_models(dynamic_models, depth_buffer):
            pixels, shaded_color = fragments.pixels, fragments.color
            if not fragments.emissive:
                points = rasterizer.back_project_pixels(pixels, depth_buffer)
                ambient_factor, direct_factor = light.compute_shading(points, fragments.normals)
                shaded_color = shaded_color * (ambient * ambient_factor + direct * direct_factor)
            for channel, values in zip(color, shaded_color, strict=True):
                channel[pixels] = values
            textureless[pixels] = fragments.textureless
            truth[pixels] = fragments.foreground * np.uint8(_FOREGROUND_LABEL)

        shape = rasterizer.projection.height, rasterizer.projection.width
        return RenderedFrame(
            color.reshape(3, *shape),
            depth_buffer.reshape(shape),
            textureless.reshape(shape),
            truth.reshape(shape),
        )
