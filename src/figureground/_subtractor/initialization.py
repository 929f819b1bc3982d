"""Background initialization from a whole recording, by a per-pixel temporal quantile."""

from collections.abc import Iterable

import numpy as np

from figureground._backend.pixel_loaders import MAX_DEPTH
from figureground._subtractor.input_format import ValidatedFrame
from figureground.frame import INVALID_DEPTH, Image, Planes

_MAX_SAMPLE_COUNT = 48
_ROWS_PER_CHUNK = 64


def sample_frames(frames: Iterable[ValidatedFrame]) -> list[ValidatedFrame]:
    """Return copies of 24 to 48 evenly spaced frames from a sequence of unknown length.

    A sequence of up to 48 frames is copied completely.
    """
    samples: list[ValidatedFrame] = []
    stride = 1
    for index, frame in enumerate(frames):
        if index % stride == 0:
            if len(samples) == _MAX_SAMPLE_COUNT:
                samples, stride = samples[::2], 2 * stride
            samples.append(_copy_frame(frame))
    return samples


def _copy_frame(frame: ValidatedFrame) -> ValidatedFrame:
    """Copy the images, because the caller may decode every frame into the same buffer.

    The copy's depth is float32 meters, with 0 for every invalid pixel.
    """
    color = frame.color
    if color is not None:
        color = color.to_bgr() if isinstance(color, Planes) else np.array(color, order="C")
    if frame.depth is None:
        return frame._replace(color=color)
    depth = np.asarray(frame.depth)
    meters = depth.astype(np.float32) * np.float32(frame.depth_unit)
    meters[~((meters > 0) & (meters < MAX_DEPTH)) | (depth == INVALID_DEPTH)] = 0
    return frame._replace(color=color, depth=meters, depth_unit=1.0)


def estimate_background(samples: list[ValidatedFrame], color_quantile: float) -> ValidatedFrame:
    """Return a frame of each pixel's color at `color_quantile` and its median valid depth."""
    colors = [frame.color for frame in samples if isinstance(frame.color, np.ndarray)]
    depth_samples = [frame for frame in samples if frame.depth is not None]
    depths = [frame.depth for frame in depth_samples if frame.depth is not None]
    return (depth_samples or samples)[0]._replace(
        color=_compute_quantile(colors, color_quantile, skip_zeros=False) if colors else None,
        depth=_compute_quantile(depths, 0.5, skip_zeros=True) if depths else None,
    )


def _compute_quantile(images: list[Image], quantile: float, *, skip_zeros: bool) -> Image:
    """Return the per-pixel quantile over `images`, without interpolation."""
    result = np.empty_like(images[0])
    for top in range(0, len(result), _ROWS_PER_CHUNK):
        rows = slice(top, top + _ROWS_PER_CHUNK)
        # NumPy sorts with SIMD instructions if the values are 32-bit and along the last axis.
        values = np.stack([image[rows] for image in images], axis=-1, dtype=np.float32)
        values.sort()
        skip_count = (values == 0).sum(axis=-1, keepdims=True) * skip_zeros
        rank = skip_count + quantile * (len(images) - skip_count)
        indices = rank.astype(int).clip(max=len(images) - 1)
        result[rows] = np.take_along_axis(values, indices, axis=-1)[..., 0]
    return result
