"""Conversion of PyAV frames to NumPy arrays in display orientation, with minimal copying."""

import threading
from functools import partial

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from figureground._av_frames import BT601, BT709, get_plane_view, make_yuv420_frame
from figureground.frame import Image, Planes

# ITU-T H.273 matrix codes. BT.470 BG equals BT.601, and an unspecified matrix is read as BT.601,
# as in FFmpeg and OpenCV.
_UNSPECIFIED_MATRIX, _BT470_BG = 2, 5
SUPPORTED_YUV_MATRICES = frozenset({BT709, BT601, _BT470_BG, _UNSPECIFIED_MATRIX})


class PixelConverter:
    """Converts the frames of one stream, reusing a swscale context, which is slow to create."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()

    def convert_color(self, frame: av.VideoFrame) -> Image | Planes:
        """Return the YUV planes of `frame` if `Planes` can represent it, or else an array."""
        if frame.format.name not in ("yuv420p", "yuvj420p"):
            return self.convert_to_array(frame)
        display_matrix = _get_display_matrix(frame)
        # Flipping an odd dimension would misalign the chroma samples with the luma samples.
        misaligns_chroma = display_matrix is not None and (frame.width % 2 or frame.height % 2)
        if misaligns_chroma or frame.colorspace not in SUPPORTED_YUV_MATRICES:
            return self.convert_to_array(frame)

        y, u, v = planes = [
            _apply_display_matrix(get_plane_view(plane), display_matrix) for plane in frame.planes
        ]
        for plane in planes:
            # The decoder still uses this memory as a reference frame.
            plane.setflags(write=False)
        bt709 = frame.colorspace == BT709
        full_range = frame.color_range == ColorRange.JPEG or frame.format.name == "yuvj420p"
        to_bgr = partial(_convert_planes_to_bgr, (y, u, v), bt709, full_range)
        return Planes(y, u, v, bt709, full_range, to_bgr)

    def convert_depth(self, frame: av.VideoFrame) -> Image:
        """Like `convert_to_array`, but do not rescale 10- to 14-bit values to 16 bits."""
        if frame.format.name.startswith("gray1"):  # gray10, gray12, gray14 or gray16
            byte_order = ">" if frame.format.is_big_endian else "<"
            plane = get_plane_view(frame.planes[0], np.dtype(f"{byte_order}u2"))
            raw_depth = plane.astype(np.uint16)
            return _apply_display_matrix(raw_depth, _get_display_matrix(frame))
        return self.convert_to_array(frame)

    def convert_to_array(self, frame: av.VideoFrame) -> Image:
        """Return a BGR or grayscale array, with 16-bit samples if `frame` has more than 8 bits."""
        output_format = _select_output_format(frame.format)
        converted = self._reformatter.reformat(frame, format=output_format, threads=1)
        # If no conversion was needed, the buffer still belongs to the decoder.
        image = converted.to_ndarray(copy=True if converted is frame else None)
        return _apply_display_matrix(np.ascontiguousarray(image), _get_display_matrix(frame))


def _select_output_format(input_format: av.VideoFormat) -> str:
    is_high_bit_depth = input_format.components[0].bits > 8
    if input_format.name.startswith("grayf"):
        return "grayf32le"
    if input_format.name.startswith(("gray", "ya", "mono")):
        return "gray16le" if is_high_bit_depth else "gray"
    return "bgr48le" if is_high_bit_depth else "bgr24"


def _get_display_matrix(frame: av.VideoFrame) -> Image | None:
    """Return the 2×2 transform from stored to displayed (x, y), or None if `frame` is upright."""
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return None
    matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2]
    is_upright = matrix[0, 0] > abs(matrix[0, 1]) and matrix[1, 1] > 0
    return None if is_upright else matrix


def _apply_display_matrix(image: Image, display_matrix: Image | None) -> Image:
    """Apply the 90° rotations and flips of `display_matrix` to `image`."""
    if display_matrix is None:
        return image
    (x_scale, x_to_y), (y_to_x, y_scale) = display_matrix
    if abs(x_to_y) > abs(x_scale):
        image, x_scale, y_scale = image.swapaxes(0, 1), y_to_x, x_to_y
    return np.ascontiguousarray(image[:: -1 if y_scale < 0 else 1, :: -1 if x_scale < 0 else 1])


class _ThreadLocalConverter(threading.local):
    """Any thread may access `Frame.color`, and a swscale context is not thread-safe."""

    def __init__(self) -> None:
        self.converter = PixelConverter()


_thread_local = _ThreadLocalConverter()


def _convert_planes_to_bgr(
    planes: tuple[Image, Image, Image], bt709: bool, full_range: bool
) -> Image:
    # This takes arrays instead of the decoder's frame so that a Frame can be pickled.
    return _thread_local.converter.convert_to_array(make_yuv420_frame(planes, bt709, full_range))
