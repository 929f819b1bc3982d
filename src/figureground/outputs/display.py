"""Conversion of color, grayscale and depth frames to uint8 BGR for display."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from figureground.frame import INVALID_DEPTH, Frame, Image

DEFAULT_DEPTH_RANGE = 300, 20_000
"""Near and far limits in millimeters. A fixed range does not flicker as objects enter and leave."""
_NEAR_LEVEL, _FAR_LEVEL = 255, 24
"""Gray levels at the limits of the depth range. Level 0 is reserved for invalid depth."""


def make_palette(color_stops: Mapping[int, str]) -> Image:
    """Return a 256×3 uint8 BGR lookup table that interpolates `{level: "rrggbb"}` linearly."""
    bgr = np.array([list(bytes.fromhex(color))[::-1] for color in color_stops.values()])
    channels = [np.interp(range(256), list(color_stops), channel) for channel in bgr.T]
    return np.column_stack(channels).astype(np.uint8)


# The stops are densest at indoor distances, which span few levels of the default range.
_DEPTH_PALETTE = make_palette({
    0: "000000", _FAR_LEVEL: "1b1446", 75: "2c4fb5", 100: "22a6c4", 120: "62d37e",
    140: "ecd94a", 175: "f2812e", _NEAR_LEVEL: "fff0e6",
})  # fmt: skip


def render_frame(frame: Frame) -> Image:
    """Convert a frame's color image, or its depth if it has no color, for display.

    Parameters
    ----------
    frame
        A frame with color or depth. Grayscale other than uint8 is contrast-stretched.

    Returns
    -------
    numpy.ndarray
        H×W×3 uint8 BGR. It may share memory with `frame.color`.
    """
    image = frame.color
    if image is None:
        assert frame.depth is not None, "a frame has color or depth"
        return render_depth(frame.depth)
    if image.dtype != np.uint8:
        image = _convert_to_uint8(image)
    return _convert_gray_to_bgr(image) if image.ndim == 2 else image[..., :3]


def render_depth(depth: Image) -> Image:
    """Convert depth to gray, on a logarithmic scale from 0.3 m (white) to 20 m (dark gray).

    Parameters
    ----------
    depth
        H×W, in millimeters if uint16 and in meters if floating point.

    Returns
    -------
    numpy.ndarray
        H×W×3 uint8 BGR, black where depth is invalid.
    """
    return _convert_gray_to_bgr(_quantize_depth(depth, DEFAULT_DEPTH_RANGE))


def colorize_depth(depth: Image, depth_range: tuple[float, float] | None = None) -> Image:
    """Apply a color map to depth: white and orange where near, dark blue where far.

    Parameters
    ----------
    depth
        H×W, in millimeters if uint16 and in meters if floating point.
    depth_range
        The near and far limits of the logarithmic scale, in millimeters. The default is
        (300, 20000).

    Returns
    -------
    numpy.ndarray
        H×W×3 uint8 BGR, black where depth is invalid.
    """
    near, far = DEFAULT_DEPTH_RANGE if depth_range is None else depth_range
    return _DEPTH_PALETTE.take(_quantize_depth(depth, (near, far)), axis=0)


def convert_to_millimeters(depth: Image) -> Image:
    """Return `depth` as uint16 millimeters. NaN becomes 0, and overflow `INVALID_DEPTH`."""
    if depth.dtype == np.uint16:
        return depth
    return np.asarray(np.rint(np.nan_to_num(depth * 1000).clip(0, INVALID_DEPTH)), np.uint16)


def _quantize_depth(depth: Image, depth_range: tuple[float, float]) -> Image:
    return _make_depth_lookup_table(depth_range).take(convert_to_millimeters(depth))


@lru_cache(4)
def _make_depth_lookup_table(depth_range: tuple[float, float]) -> Image:
    """Return the gray level of each uint16 depth value."""
    millimeters = np.arange(2**16).clip(1)
    levels: Image = np.interp(np.log(millimeters), np.log(depth_range), [_NEAR_LEVEL, _FAR_LEVEL])
    levels[[0, INVALID_DEPTH]] = 0
    return levels.astype(np.uint8)


def _convert_to_uint8(image: Image) -> Image:
    if image.ndim == 2:
        # Thermal and scientific cameras use a small part of their range, so stretch the contrast.
        image = np.nan_to_num(image)
        low, high = np.percentile(image[::4, ::4], [0.1, 99.9])
        scaled = (image.astype(np.float32) - float(low)) * (255 / float(high - low or 1))
    else:
        scaled = image >> 8 if image.dtype == np.uint16 else np.nan_to_num(image) * 255
    return np.asarray(scaled.clip(0, 255), np.uint8)


def _convert_gray_to_bgr(gray: Image) -> Image:
    return np.stack([gray] * 3, axis=-1)
