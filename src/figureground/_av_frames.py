"""Conversion between PyAV video frames and NumPy planes, shared by readers and writers."""

from collections.abc import Sequence
from typing import Any

import av
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange

from figureground.frame import Image

# MatrixCoefficients codes of ITU-T H.273.
BT709 = 1
BT601 = 6
_UINT8 = np.dtype(np.uint8)


def get_plane_view(plane: VideoPlane, dtype: np.dtype[Any] = _UINT8) -> Image:
    """Return an H×W array that shares the memory of `plane`."""
    strides = plane.line_size, dtype.itemsize
    return np.ndarray((plane.height, plane.width), dtype, memoryview(plane), 0, strides)


def get_plane_views(video_frame: av.VideoFrame) -> list[Image]:
    """Return a view of each plane of an 8-bit frame."""
    return list(map(get_plane_view, video_frame.planes))


def make_yuv420_frame(planes: Sequence[Image], bt709: bool, full_range: bool) -> av.VideoFrame:
    """Copy the Y, U and V planes into a new yuv420p frame, tagged with its matrix and range."""
    height, width = planes[0].shape
    video_frame = av.VideoFrame(width, height, "yuv420p")
    for destination, plane in zip(get_plane_views(video_frame), planes, strict=True):
        destination[:] = plane
    video_frame.colorspace = BT709 if bt709 else BT601
    video_frame.color_range = ColorRange.JPEG if full_range else ColorRange.MPEG
    return video_frame
