"""Conversion of input images to the color space of the models.

Models work in full-range BT.601 YUV, in 8-bit levels. This module builds the matrices that convert
to it, and estimates the intensity range that maps a 16-bit image to 0..255.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from figureground._jit.simd import FloatVector
from figureground.frame import Image

type IntensityRange = tuple[float, float]
"""The raw 16-bit values that map to black and to white."""

FULL_INTENSITY_RANGE = 0.0, 65535.0

NEUTRAL_CHROMA = 128.0
"""The U and V of a gray pixel."""

_YUV_OFFSET = np.array([0.0, NEUTRAL_CHROMA, NEUTRAL_CHROMA])
_WEIGHT_BITS = 14


class MatrixRow(NamedTuple):
    """The coefficients that compute one of Y, U and V from the three input channels."""

    first_weight: FloatVector
    second_weight: FloatVector
    third_weight: FloatVector
    offset: FloatVector


class ColorTransform(NamedTuple):
    """The conversion from input samples to YUV.

    A 16-bit sample is first mapped to `(sample - black_point) / raw_units_per_level`.
    """

    luma: MatrixRow
    u: MatrixRow
    v: MatrixRow
    black_point: FloatVector
    raw_units_per_level: FloatVector


def make_rgb_to_yuv_matrix(bt709: bool) -> NDArray[np.float64]:
    """Return the 3×3 full-range RGB to YUV matrix of BT.709, or else of BT.601."""
    red, blue = (0.2126, 0.0722) if bt709 else (0.299, 0.114)
    luma = np.array([red, 1 - red - blue, blue])
    return np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])


def convert_yuv_to_rgb(yuv: Image) -> Image:
    """Convert model colors, with YUV in the last axis, to unrounded RGB levels."""
    return np.asarray((yuv - _YUV_OFFSET) @ np.linalg.inv(make_rgb_to_yuv_matrix(bt709=False)).T)


def _make_transform(
    matrix: Image, offsets: Image, intensity_range: IntensityRange
) -> ColorTransform:
    # With only `_WEIGHT_BITS` fractional bits, float32 sums over 8-bit samples are exact, so they
    # do not depend on the order of evaluation.
    coefficients = np.rint(np.column_stack([matrix, offsets]) * 2**_WEIGHT_BITS) / 2**_WEIGHT_BITS
    luma, u, v = (MatrixRow(*row) for row in coefficients.astype(np.float32))
    black, white = intensity_range
    return ColorTransform(luma, u, v, np.float32(black), np.float32((white - black) / 255))


@lru_cache(maxsize=64)
def get_packed_transform(rgb: bool, intensity_range: IntensityRange) -> ColorTransform:
    """Return the transform for interleaved RGB pixels, or BGR pixels if `rgb` is False."""
    matrix = make_rgb_to_yuv_matrix(bt709=False)
    return _make_transform(matrix if rgb else matrix[:, ::-1], _YUV_OFFSET, intensity_range)


@cache
def get_planar_transform(bt709: bool, full_range: bool) -> ColorTransform:
    """Return the transform for 8-bit YUV planes from a video decoder."""
    scale = [1.0, 1.0, 1.0] if full_range else [255 / 219, 255 / 224, 255 / 224]
    input_offset = [0.0 if full_range else 16.0, NEUTRAL_CHROMA, NEUTRAL_CHROMA]
    input_to_rgb = np.linalg.inv(make_rgb_to_yuv_matrix(bt709))
    matrix = make_rgb_to_yuv_matrix(bt709=False) @ input_to_rgb @ np.diag(scale)
    return _make_transform(matrix, _YUV_OFFSET - matrix @ input_offset, FULL_INTENSITY_RANGE)


def estimate_intensity_range(image: Image) -> IntensityRange:
    """Return the raw values of a 16-bit image that should map to black and to white.

    Thermal cameras and 10- or 12-bit cameras use a small part of the 16-bit range. Scaled by the
    full range, their images would have almost no contrast.
    """
    samples = image[..., :3] if image.ndim == 3 else image
    low, high = np.percentile(samples, [0.1, 99.9])
    is_scaled_from_fewer_bits = not (samples % 257).any() or not (samples % 64).any()
    if high - low >= 4096 or is_scaled_from_fewer_bits:
        return FULL_INTENSITY_RANGE
    # The range of a featureless scene is only its noise, which must not exceed two levels.
    differences = np.abs(np.diff(samples.astype(np.float32), axis=1))
    noise = float(np.median(differences)) if differences.size else 0.0
    span = max(1.25 * float(high - low), 128 * noise, 255.0)
    black = max(float(low + high - span) / 2, 0.0)
    return black, black + span


def find_reference_percentiles(
    image: Image, intensity_range: IntensityRange
) -> tuple[float, float] | None:
    """Return the 10th and 90th percentiles of a thermal image, or None for any other image.

    A gray image counts as thermal if its black point exceeds the width of `intensity_range`,
    because its values then have an arbitrary offset.
    """
    black, white = intensity_range
    return _sample_percentiles(image) if image.ndim == 2 and black > white - black else None


def estimate_level_offset(
    image: Image, intensity_range: IntensityRange, reference_percentiles: tuple[float, float]
) -> float:
    """Return the offset, in raw units, that drift or recalibration has added to a thermal image.

    An offset shifts both percentiles equally, whereas a large object mainly shifts one. Shifts
    of up to 1/16 of `intensity_range` are left to the background model.
    """
    black, white = intensity_range
    shift = float(np.median([0, *np.subtract(_sample_percentiles(image), reference_percentiles)]))
    dead_band = (white - black) / 16
    shift -= min(max(shift, -dead_band), dead_band)
    return max(shift, -black)


def _sample_percentiles(image: Image) -> tuple[float, float]:
    """Return the 10th and 90th percentiles of a grid of at most 32×32 pixels."""
    samples = np.asarray(image)[:: len(image) // 32 + 1, :: image.shape[1] // 32 + 1]
    ordered = np.sort(samples, axis=None)
    return float(ordered[len(ordered) // 10]), float(ordered[len(ordered) * 9 // 10])
