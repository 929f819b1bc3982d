"""The sensor model: color noise, depth noise and depth holes."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from figureground.scenes.camera import FloatArray
from figureground.scenes.renderer import RenderedFrame

_OFFSET_COUNT = 2**20
_OFFSET_STRIDE = 648_055  # odd, so that all _OFFSET_COUNT offsets are used before one repeats
_EDGE_THRESHOLD = 0.05  # the relative depth difference between neighbors that counts as an edge
_TEXTURELESS_NOISE_FACTOR = 2
_MAX_RANGE_METERS = 20.0


@dataclass(frozen=True)
class Sensor:
    """The noise parameters of the simulated camera.

    Attributes
    ----------
    color_noise
        Standard deviation at mid-gray, in 8-bit levels. It increases with brightness.
    depth_noise
        Standard deviation at a range of one meter, in meters. It increases with the square of the
        range, as in any triangulating sensor, and doubles on textureless surfaces.
    edge_holes
        Probability of invalid depth next to a depth discontinuity.
    textureless_holes
        Probability of invalid depth on a textureless surface.
    """

    color_noise: float = 2.0
    depth_noise: float = 0.002
    edge_holes: float = 0.5
    textureless_holes: float = 0.6


class SensorSimulator:
    """Adds a `Sensor`'s noise to rendered frames, as a function of the seed and the frame index.

    Generating random numbers would cost more than the rest of the frame, so each frame reads
    precomputed noise tables at a different offset.
    """

    def __init__(self, sensor: Sensor, size: tuple[int, int], seed: int) -> None:
        self._sensor = sensor
        width, height = size
        rng = np.random.default_rng(seed)
        # Six values per pixel: three channels for each of the two views.
        self._color_noise = rng.standard_normal(_OFFSET_COUNT + 6 * width * height, np.float32)
        table_length = _OFFSET_COUNT + width * height
        self._depth_noise = _make_correlated_noise(rng, table_length, width, window_size=2)
        hole_noise = _make_correlated_noise(rng, table_length, width, window_size=4)
        self._edge_holes = hole_noise < _compute_normal_quantile(sensor.edge_holes)
        self._textureless_holes = hole_noise < _compute_normal_quantile(sensor.textureless_holes)

    def capture_color(
        self, rendered: RenderedFrame, frame_index: int, *, right: bool = False
    ) -> NDArray[np.uint8]:
        """Return the noisy H×W×3 BGR image. The `right` view gets independent noise."""
        ideal = rendered.color
        # At mid-gray, half of the variance is shot noise and half is read noise. To avoid
        # temporaries, one array holds the variance, then the noise, then the result.
        values = ideal * (self._sensor.color_noise**2 / 256)
        values += self._sensor.color_noise**2 / 2
        np.sqrt(values, out=values)
        values *= _slice_table(self._color_noise[right * ideal.size :], frame_index, ideal.shape)
        values += ideal
        np.rint(values, out=values)
        red, green, blue = values.clip(0, 255, out=values).astype(np.uint8)
        return np.stack([blue, green, red], axis=-1)

    def capture_depth(self, rendered: RenderedFrame, frame_index: int) -> NDArray[np.uint16]:
        """Return the noisy depth image in millimeters, with 0 for invalid pixels."""
        meters, shape = np.minimum(rendered.depth, _MAX_RANGE_METERS), rendered.depth.shape
        sigma = meters * meters * self._sensor.depth_noise
        sigma *= 1 + rendered.textureless * np.float32(_TEXTURELESS_NOISE_FACTOR - 1)
        noise = _slice_table(self._depth_noise, frame_index, shape)
        millimeters = (meters + sigma * noise) * 1000 + 0.5
        holes = meters >= _MAX_RANGE_METERS
        holes |= rendered.textureless & _slice_table(self._textureless_holes, frame_index, shape)
        holes |= _find_depth_edges(meters) & _slice_table(self._edge_holes, frame_index, shape)
        depth: NDArray[np.uint16] = millimeters.clip(0, 65535).astype(np.uint16) * ~holes
        return depth


def _slice_table[T: np.generic](
    table: NDArray[T], frame_index: int, shape: tuple[int, ...]
) -> NDArray[T]:
    start = frame_index * _OFFSET_STRIDE % _OFFSET_COUNT
    return table[start : start + math.prod(shape)].reshape(shape)


def _make_correlated_noise(
    rng: np.random.Generator, length: int, width: int, window_size: int
) -> FloatArray:
    """Return box-filtered noise of unit variance, for images that are `width` pixels wide.

    Real depth errors are spatially correlated, because sensors match windows of pixels.
    `window_size` must be a power of two.
    """
    noise = rng.standard_normal(length, np.float32)
    for step in (2**power for power in range(window_size.bit_length() - 1)):
        noise = noise + np.roll(noise, step)
        noise = (noise + np.roll(noise, step * width)) / 2
    return noise


def _compute_normal_quantile(probability: float) -> float:
    return NormalDist().inv_cdf(min(max(probability, 1e-12), 1 - 1e-12))


def _find_depth_edges(depth: FloatArray) -> NDArray[np.bool_]:
    """Return a mask of the pixels on both sides of each depth discontinuity."""
    edges = np.zeros(depth.shape, np.bool_)
    for first, second in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
        is_edge = np.abs(depth[first] - depth[second]) > _EDGE_THRESHOLD * depth[first]
        edges[first] |= is_edge
        edges[second] |= is_edge
    return edges
