"""Video encoding with PyAV, with a timestamp for each frame."""

import os
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Self

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc, VideoReformatter

from figureground._av_frames import BT601, BT709, make_yuv420_frame
from figureground._config.source import get_codec_thread_count
from figureground.errors import InputError, SettingError, StateError
from figureground.frame import Image, Planes
from figureground.outputs.base import wrap_write_errors

TICKS_PER_SECOND = 90_000
_TIME_BASE = Fraction(1, TICKS_PER_SECOND)
# Matroska stores timestamps in milliseconds, and two frames must not have the same one.
MIN_PTS_STEP = TICKS_PER_SECOND // 1000
CONTAINER_BY_SUFFIX = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}


class Encoding(NamedTuple):
    """A video encoder configuration.

    Attributes
    ----------
    codec, pixel_format, options
        FFmpeg's encoder name, pixel format and encoder options.
    suffixes
        The suffixes of the containers that support the codec.
    """

    codec: str
    pixel_format: str
    options: Mapping[str, str]
    suffixes: tuple[str, ...]


H264 = Encoding(
    "libx264", "yuv420p", {"preset": "superfast", "crf": "20", "bf": "0"}, (".mp4", ".mov", ".mkv")
)
"""H.264 in YUV 4:2:0, which browsers can play."""
LOSSLESS_GRAY = Encoding("ffv1", "gray", {"level": "3", "g": "1"}, (".mkv",))
"""Lossless 8-bit grayscale FFV1, in which every frame is a keyframe."""


class VideoWriter:
    """Encode images of one size into a video file, which the first image creates.

    Use it as a context manager, or call `close`.

    Parameters
    ----------
    path
        The suffix selects the container: .mp4, .mov or .mkv.
    fps
        The nominal frame rate, which also spaces images that have no timestamp.
    encoding
        `H264` or `LOSSLESS_GRAY`. H.264 needs even dimensions, so an odd one is padded by a pixel.
    threads
        The limit on encoder threads. None chooses automatically.

    Raises
    ------
    SettingError
        If `encoding` does not support the suffix of `path`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        fps: float,
        encoding: Encoding = H264,
        *,
        threads: int | None = None,
    ) -> None:
        self.path = Path(path)
        if self.path.suffix.lower() not in encoding.suffixes:
            raise SettingError(f"the path {path} must end in {' or '.join(encoding.suffixes)}")
        self._fps = fps
        self._encoding = encoding
        self._threads = threads
        self._is_bt709 = True
        self._reformatter = VideoReformatter()
        self._container: OutputContainer | None = None
        self._shape: tuple[int, ...] | None = None
        self._last_pts: int | None = None
        self._is_closed = False

    def write(self, image: Image | Planes, time: float | None = None) -> None:
        """Append an image.

        Parameters
        ----------
        image
            uint8 BGR, uint8 grayscale, or YUV `Planes`.
        time
            The timestamp in seconds. The default is 1 / `fps` after the previous image.

        Raises
        ------
        InputError
            If the size of `image` differs from that of the first image.
        FileError
            If the file cannot be written.
        StateError
            If the writer is closed.
        """
        self.encode_frame(self.convert_image(image), time)

    def convert_image(self, image: Image | Planes) -> av.VideoFrame:
        """Copy `image` into the encoder's pixel format: the first step of `write`.

        The result can be drawn on before it is passed to `encode_frame`.
        """
        if self._is_closed:
            raise StateError(f"the writer of {self.path} is closed")
        shape = (image.y if isinstance(image, Planes) else image).shape[:2]
        if self._shape is None:
            self._shape = shape
            self._is_bt709 = image.bt709 if isinstance(image, Planes) else True
        if shape != self._shape:
            raise InputError(f"images for {self.path} must have shape {self._shape}, not {shape}")
        if isinstance(image, Planes) and image.bt709 != self._is_bt709:
            image = image.to_bgr()
        if isinstance(image, Planes):
            planes = _pad_to_even_size(image.y), image.u, image.v
            video_frame = make_yuv420_frame(planes, image.bt709, image.full_range)
            if self._encoding.pixel_format == "yuv420p" and not image.full_range:
                return video_frame
        else:
            pixel_format = "gray" if image.ndim == 2 else "bgr24"
            if self._encoding.pixel_format == pixel_format:
                return av.VideoFrame.from_ndarray(image, pixel_format)
            video_frame = av.VideoFrame.from_ndarray(_pad_to_even_size(image), pixel_format)
        video_frame = self._reformatter.reformat(
            video_frame,
            format=self._encoding.pixel_format,
            dst_colorspace="itu709" if self._is_bt709 else "itu601",
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        video_frame.colorspace = BT709 if self._is_bt709 else BT601
        return video_frame

    def encode_frame(self, video_frame: av.VideoFrame, time: float | None) -> list[av.Packet[Any]]:
        """Encode and mux the result of `convert_image`, and return the packets that were muxed."""
        self._set_timestamp(video_frame, time)
        with wrap_write_errors(self.path):
            if self._container is None:
                self._container = self._open_container(video_frame)
            packets = self._container.streams.video[0].encode(video_frame)
            self._container.mux(packets)
        return packets

    def write_packet(self, payload: bytes, time: float | None) -> None:
        """Mux a packet from `encode_frame` again, at `time`. The encoding must be intra-only."""
        if self._container is None:
            raise StateError(f"the writer of {self.path} is closed")
        packet = av.Packet(payload)
        packet.stream, packet.is_keyframe = self._container.streams.video[0], True
        self._set_timestamp(packet, time)
        packet.dts = packet.pts
        with wrap_write_errors(self.path):
            self._container.mux(packet)

    def close(self) -> None:
        """Flush the encoder and close the file. Further calls do nothing."""
        container, self._container, self._is_closed = self._container, None, True
        if container is not None:
            with wrap_write_errors(self.path), container:
                container.mux(container.streams.video[0].encode(None))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _set_timestamp(self, item: av.VideoFrame | av.Packet[Any], time: float | None) -> None:
        period = TICKS_PER_SECOND / self._fps
        if self._last_pts is None:
            pts = round((time or 0) * TICKS_PER_SECOND)
        else:
            requested_pts = self._last_pts + period if time is None else time * TICKS_PER_SECOND
            pts = max(round(requested_pts), self._last_pts + MIN_PTS_STEP)
        item.time_base, item.pts, item.duration = _TIME_BASE, pts, round(period)
        self._last_pts = pts

    def _open_container(self, first_frame: av.VideoFrame) -> OutputContainer:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        container_format = CONTAINER_BY_SUFFIX[self.path.suffix.lower()]
        # With the index at the start of the file, playback can begin during a download.
        options = {} if container_format == "matroska" else {"movflags": "+faststart"}
        container = av.open(self.path, "w", format=container_format, container_options=options)
        rate = Fraction(self._fps).limit_denominator(10_000) or Fraction(1, 10_000)
        stream = container.add_stream(self._encoding.codec, rate, self._encoding.options)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.cctx
        encoder.width, encoder.height = first_frame.width, first_frame.height
        encoder.pix_fmt = self._encoding.pixel_format
        encoder.time_base = _TIME_BASE
        encoder.thread_count = get_codec_thread_count(self._threads)
        if self._encoding.pixel_format == "yuv420p":
            # Without these tags, a browser infers the color space from the frame size.
            encoder.colorspace, encoder.color_range = first_frame.colorspace, ColorRange.MPEG
            encoder.color_primaries, encoder.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        try:
            container.start_encoding()
        except BaseException:
            container.close()
            raise
        return container


def _pad_to_even_size(image: Image) -> Image:
    height, width = image.shape[:2]
    padding = [(0, height % 2), (0, width % 2), (0, 0)]
    return np.pad(image, padding[: image.ndim], "edge") if height % 2 or width % 2 else image
