"""Decoding of ROS image messages in the raw, compressed and compressedDepth transports."""

import io
import re
import struct
from typing import Any

import av
import numpy as np
import PIL.Image

from figureground.errors import InputError
from figureground.frame import MAX_PIXELS, Image, check_size
from figureground.sources.base import ImageSize
from figureground.sources.images.decoding import (
    UnreadableImageError,
    convert_pillow_image,
    wrap_decode_errors,
)
from figureground.sources.ros.bag import zstd
from figureground.sources.video.pixel_format import PixelConverter

BAYER_PATTERNS = ("rggb", "bggr", "gbrg", "grbg")
# The NumPy dtype of each single-channel ROS or RealSense encoding, by its lowercase name.
GRAY_DTYPES = {
    **dict.fromkeys(("mono8", "8uc1", "y8"), "u1"),
    **dict.fromkeys(("mono16", "16uc1", "y16", "z16"), "u2"),
    "32fc1": "f4",
    "64fc1": "f8",
}
# The FFmpeg pixel format of each color encoding. In 16-bit formats, {} is the byte order.
COLOR_PIXEL_FORMATS = {
    **dict.fromkeys(("bgr8", "8uc3"), "bgr24"),
    **dict.fromkeys(("bgra8", "8uc4"), "bgra"),
    **dict.fromkeys(("yuv422", "uyvy"), "uyvy422"),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), "yuyv422"),
    "rgb8": "rgb24",
    "rgba8": "rgba",
    "rgb16": "rgb48{}",
    "bgr16": "bgr48{}",
    "rgba16": "rgba64{}",
    "bgra16": "bgra64{}",
    **{f"bayer_{pattern}8": f"bayer_{pattern}8" for pattern in BAYER_PATTERNS},
    **{f"bayer_{pattern}16": f"bayer_{pattern}16{{}}" for pattern in BAYER_PATTERNS},
}
# The compression format, and the scale and offset of the inverse depth quantization.
COMPRESSED_DEPTH_HEADER = struct.Struct("<iff")
MAX_QUANTIZATION_PARAMETER = 1e15
PNG_MAGIC = b"\x89PNG"
# Captures the width, height and row stride from the format of a RealSense zstd image.
REALSENSE_ZSTD_FORMAT = re.compile(r"; zstd; (\d+)x(\d+) step=(\d+)")
RVL_CONTINUATION_BIT = 0b1000


def get_encoding(message: Any) -> str:
    """Return the lowercase pixel encoding of `message` before any compression."""
    text = message.encoding if hasattr(message, "encoding") else message.format
    return str(text).partition(";")[0].strip().lower()


class MessageDecoder:
    """A callable that decodes the image messages of one topic to BGR or grayscale arrays.

    Every image must have the shape and dtype of the first. `name` is used in error messages.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._converter = PixelConverter()
        self._expected_layout: tuple[tuple[int, ...], np.dtype[Any]] | None = None

    def __call__(self, message: Any) -> Image:
        try:
            with wrap_decode_errors(f"a message of {self._name}"):
                image = self._decode_message(message, get_encoding(message))
        except InputError as error:
            if self._expected_layout is None:
                raise
            # An earlier message was decoded, so an unsupported encoding or size is corruption.
            raise UnreadableImageError(str(error)) from error
        self._expected_layout = self._expected_layout or (image.shape, image.dtype)
        if (image.shape, image.dtype) != self._expected_layout:
            raise UnreadableImageError(
                f"an image of {self._name} is {ImageSize.from_image(image)} "
                f"{get_encoding(message)}, which differs from the first image"
            )
        return image

    def _decode_message(self, message: Any, encoding: str) -> Image:
        if hasattr(message, "encoding"):
            rows = message.data[: message.height * message.step].reshape(-1, message.step)
            return self._decode_raw_image(
                rows, message.width, message.height, encoding, message.is_bigendian
            )
        compressed = message.data.tobytes()
        if "compressedDepth" in message.format:
            is_rvl = message.format.endswith("rvl")
            return self._decode_compressed_depth(compressed, encoding, is_rvl=is_rvl)
        if match := REALSENSE_ZSTD_FORMAT.search(message.format):
            width, height, row_stride = map(int, match.groups())
            rows = np.frombuffer(zstd.decompress(compressed), np.uint8).reshape(-1, row_stride)
            return self._decode_raw_image(rows, width, height, encoding)
        if re.search(r"h\.?26[45]|hevc|theora|vp[89]|av1", message.format, re.IGNORECASE):
            raise InputError(f"{self._name} is {message.format} video; record it as JPEG or PNG")
        image = self._decode_image_file(compressed)
        if encoding.startswith("bayer") and image.ndim == 2:
            height, width = image.shape
            return self._decode_raw_image(image.view(np.uint8), width, height, encoding)
        # In this format, the publisher passed RGB data to OpenCV's encoder, which assumes BGR.
        has_swapped_channels = "compressed rgb" in message.format and image.ndim == 3
        return np.ascontiguousarray(image[..., ::-1]) if has_swapped_channels else image

    def _decode_raw_image(
        self, rows: Image, width: int, height: int, encoding: str, is_big_endian: bool = False
    ) -> Image:
        """Convert `rows`, a uint8 array of shape (height, row stride), from `encoding`."""
        if len(rows) != height or rows.shape[1] < width:
            raise ValueError(f"the pixel data does not match the size {width}×{height}")
        check_size(width, height, self._name)
        if encoding in GRAY_DTYPES:
            dtype = np.dtype((">" if is_big_endian else "<") + GRAY_DTYPES[encoding])
            values = rows[:, : width * dtype.itemsize].view(dtype).reshape(height, width)
            return values.astype(np.float32 if dtype.kind == "f" else GRAY_DTYPES[encoding])
        if encoding not in COLOR_PIXEL_FORMATS:
            raise InputError(f"{self._name} has the unsupported encoding {encoding!r}")
        pixel_format = COLOR_PIXEL_FORMATS[encoding].format("be" if is_big_endian else "le")
        if pixel_format == "bgr24":
            return rows[:, : 3 * width].reshape(height, width, 3).copy()
        video_frame = av.VideoFrame(width, height, pixel_format)
        row_size = width * video_frame.format.padded_bits_per_pixel // 8
        plane = np.frombuffer(memoryview(video_frame.planes[0]), np.uint8).reshape(height, -1)
        plane[:, :row_size] = rows[:, :row_size].reshape(height, row_size)
        return self._converter.convert_to_array(video_frame)

    def _decode_compressed_depth(self, compressed: bytes, encoding: str, *, is_rvl: bool) -> Image:
        if compressed.startswith(PNG_MAGIC):
            return self._decode_image_file(compressed)
        _, scale, offset = COMPRESSED_DEPTH_HEADER.unpack_from(compressed)
        payload = compressed[COMPRESSED_DEPTH_HEADER.size :]
        values = decode_rvl(payload) if is_rvl else self._decode_image_file(payload)
        if encoding != "32fc1":
            return values
        if not (
            0 < scale < MAX_QUANTIZATION_PARAMETER and abs(offset) < MAX_QUANTIZATION_PARAMETER
        ):
            raise ValueError(f"invalid depth quantization: scale {scale}, offset {offset}")
        # Float depth is quantized as inverse depth, which has finer steps at short range.
        inverse_depth = values - np.float32(offset)
        is_valid = (values > 0) & (inverse_depth > 0)
        meters = np.full(values.shape, np.nan, np.float32)
        return np.divide(np.float32(scale), inverse_depth, out=meters, where=is_valid)

    def _decode_image_file(self, content: bytes) -> Image:
        with PIL.Image.open(io.BytesIO(content), formats=("JPEG", "PNG", "TIFF", "WEBP")) as image:
            return convert_pillow_image(image, self._name)


def decode_rvl(compressed: bytes) -> Image:
    """Decode a uint16 depth image from its width, height and RVL code.

    RVL is the codec of Wilson, "Fast Lossless Depth Image Compression" (2017). The code repeats
    three parts until the image is full: the length of a run of zeros, the length of a run of
    nonzero pixels, and those pixels. Each is a zigzag-encoded delta from the previous one.

    Raises `ValueError` if `compressed` is corrupt.
    """
    width, height = struct.unpack_from("<II", compressed)
    if not 0 < width * height <= MAX_PIXELS:
        raise ValueError(f"invalid image size {width}×{height}")
    integers = _decode_nibble_varints(compressed[8:])

    run_lengths: list[int] = []
    is_delta = np.ones(len(integers), bool)
    position = pixel_count = 0
    while pixel_count < width * height:
        zero_count, nonzero_count = integers[position : position + 2].tolist()
        run_lengths += zero_count, nonzero_count
        is_delta[position : position + 2] = False
        position += 2 + nonzero_count
        pixel_count += zero_count + nonzero_count
    if pixel_count != width * height or position > len(integers):
        raise ValueError(f"the run lengths do not match the size {width}×{height}")

    zigzag_deltas = integers[:position][is_delta[:position]]
    is_nonzero = np.repeat(np.arange(len(run_lengths)) % 2 == 1, run_lengths)
    depth = np.zeros(pixel_count, np.uint16)
    depth[is_nonzero] = np.cumsum((zigzag_deltas >> 1) ^ -(zigzag_deltas & 1))
    return depth.reshape(height, width)


def _decode_nibble_varints(encoded: bytes) -> Image:
    """Decode variable-length integers that have three value bits per nibble, low bits first.

    The nibbles are packed into little-endian 32-bit words, most significant nibble first.
    """
    ordered_bytes = np.frombuffer(encoded, "<u4").byteswap().view(np.uint8)
    nibbles = np.stack([ordered_bytes >> 4, ordered_bytes & 15], axis=1).ravel()
    ends = np.flatnonzero(nibbles < RVL_CONTINUATION_BIT) + 1
    lengths = np.diff(ends, prepend=0)
    starts = ends - lengths
    shifts = 3 * (np.arange(lengths.sum()) - np.repeat(starts, lengths))
    shifted_bits = (nibbles[: len(shifts)] & 7) << np.minimum(shifts, 30)
    integers: Image = np.add.reduceat(shifted_bits, starts)
    return integers
