"""Lossless mask output, as one PNG file per frame or as one video.

Most masks of a long recording are empty, so both writers encode the empty mask only once.
"""

import re
from pathlib import Path
from typing import override

import av
from av.video.codeccontext import VideoCodecContext

from figureground.errors import SettingError
from figureground.frame import Frame, Mask
from figureground.outputs.base import DirectorySink, Sink, wrap_write_errors
from figureground.outputs.video import LOSSLESS_GRAY, VideoWriter
from figureground.tracking import Findings

MASK_FILENAME_PATTERN = re.compile(r"bin\d{6,}\.png")
# A path with one of these suffixes is meant as a file, so it must not become a directory.
UNSUPPORTED_MEDIA_SUFFIXES = frozenset(
    {".avi", ".gif", ".jpeg", ".jpg", ".m4v", ".mov", ".mp4", ".png", ".tif", ".tiff", ".webm"}
)


def make_mask_writer(path: Path, fps: float, threads: int | None = None) -> Sink:
    """Return a video writer if `path` ends in .mkv, and otherwise a directory writer."""
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED_MEDIA_SUFFIXES:
        raise SettingError(f"masks must be a directory or a lossless .mkv file, not {path}")
    return MaskVideoWriter(path, fps, threads) if suffix == ".mkv" else MaskDirectoryWriter(path)


class MaskDirectoryWriter(DirectorySink):
    """Writes PNG files with CDnet's names: the frame with index 0 is bin000001.png."""

    needs_findings = False

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._encoder: VideoCodecContext | None = None
        self._empty_png: bytes | None = None

    @staticmethod
    @override
    def is_output_filename(filename: str) -> bool:
        return MASK_FILENAME_PATTERN.fullmatch(filename) is not None

    @override
    def write(self, frame: Frame | None, mask: Mask | None, findings: Findings | None) -> None:
        assert frame is not None and mask is not None, "needs_images is True"
        if self._encoder is None:
            self.prepare_directory()
            self._encoder = _create_png_encoder(mask)
        is_empty = not mask.max()
        png = self._empty_png if is_empty else None
        if png is None:
            png = bytes(*self._encoder.encode(av.VideoFrame.from_ndarray(mask, "gray")))
        if is_empty:
            self._empty_png = png
        file = self.path / f"bin{frame.index + 1:06d}.png"
        with wrap_write_errors(file):
            try:
                file.write_bytes(png)
            except OSError:
                file.unlink(missing_ok=True)
                raise

    @override
    def close(self) -> None:
        """Do nothing, since `write` completes each file."""


class MaskVideoWriter(Sink):
    """Writes an FFV1 video in which each mask has its frame's timestamp."""

    needs_findings = False

    def __init__(self, path: Path, fps: float, threads: int | None) -> None:
        super().__init__(path)
        self._video = VideoWriter(path, fps, LOSSLESS_GRAY, threads=threads)
        self._empty_packet: bytes | None = None

    @override
    def write(self, frame: Frame | None, mask: Mask | None, findings: Findings | None) -> None:
        assert frame is not None and mask is not None, "needs_images is True"
        is_empty = not mask.max()
        if is_empty and self._empty_packet:
            self._video.write_packet(self._empty_packet, frame.time)
            return
        packets = self._video.encode_frame(self._video.convert_image(mask), frame.time)
        if is_empty and len(packets) == 1:
            self._empty_packet = bytes(packets[0])

    @override
    def close(self) -> None:
        self._video.close()


def _create_png_encoder(mask: Mask) -> VideoCodecContext:
    # Unlike Pillow's encoder, FFmpeg's can disable row filters, which are slow and do not help to
    # compress a mask.
    encoder = av.CodecContext.create("png", "w")
    assert isinstance(encoder, VideoCodecContext)
    encoder.height, encoder.width = mask.shape
    encoder.pix_fmt = "gray"
    encoder.thread_count = 1
    encoder.options = {"pred": "none", "compression_level": "1"}
    return encoder
