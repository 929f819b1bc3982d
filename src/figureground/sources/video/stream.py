"""Decoding of video files with FFmpeg, through PyAV."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, override

import av
from av.container import InputContainer
from av.stream import Disposition

from figureground._config.source import get_codec_thread_count
from figureground.errors import InputError
from figureground.frame import MAX_PIXELS, check_size
from figureground.sources.base import (
    DEFAULT_FPS,
    ImageSize,
    ImageStream,
    Modality,
    ReadErrorLog,
    SkipPredicate,
    TimedImage,
    convert_unix_time,
)
from figureground.sources.video.integrity import Ffv1CrcChecker, create_integrity_checker
from figureground.sources.video.pixel_format import PixelConverter
from figureground.sources.video.seek import PacketSkipper
from figureground.sources.video.timestamps import Timeline

# FFmpeg renders these text formats as video.
TEXT_FORMATS = frozenset({"adf", "bin", "idf", "tty", "xbin"})
# Probing decodes a frame before its size can be validated. The factor allows for row padding.
DECODER_OPTIONS = {"max_pixels": str(2 * MAX_PIXELS)}


class VideoFileStream(ImageStream):
    """One video stream of a container.

    Parameters
    ----------
    container
        The open container, of which this object takes ownership.
    location
        The path of the container, or a display name if it is not a local file.
    modality
        Whether the stream is read as color or as depth.
    error_log
        Receives the recoverable read errors.
    stream_index
        The stream to read. By default, the one that best matches `modality`.
    threads
        The maximum number of decoder threads.
    has_fixed_size
        Whether the camera cannot change resolution, so that a frame of another size is corrupt.
    """

    def __init__(
        self,
        container: InputContainer,
        location: Path | str,
        modality: Modality,
        error_log: ReadErrorLog,
        *,
        stream_index: int | None = None,
        threads: int | None = None,
        has_fixed_size: bool = False,
    ) -> None:
        self.name = str(location)
        self.paths = self.files = [location] if isinstance(location, Path) else []
        self._container = container
        self._modality = modality
        self._error_log = error_log
        self._has_fixed_size = has_fixed_size
        try:
            self._stream = select_video_stream(
                container, self.name, modality, stream_index, threads=threads
            )
        except InputError:
            self.close()
            raise
        self.fps = get_nominal_fps(self._stream)
        self.frame_count = _estimate_frame_count(container, self._stream, self.fps)
        self.started_at = _parse_creation_time(container)
        # Kept as integers, because Fraction arithmetic costs as much as decoding a small frame.
        self._time_base = self._stream.time_base.numerator, self._stream.time_base.denominator
        self._timeline = Timeline(self.fps)
        self._truncation_reason: str | None = None
        self._crc_checker = Ffv1CrcChecker() if self._stream.cctx.name == "ffv1" else None

    @override
    def read_images(self, should_skip: SkipPredicate) -> Iterator[TimedImage]:
        converter = PixelConverter()
        convert = converter.convert_depth if self._modality == "depth" else converter.convert_color
        skipper = PacketSkipper(self._stream, self._timeline, should_skip)
        expected_size = ImageSize(self._stream.cctx.width, self._stream.cctx.height)
        for frame in self._decode_packets(skipper.filter_packets(self._demux_packets())):
            check_size(frame.width, frame.height, self.name)
            timestamp = self._convert_to_seconds(frame.best_effort_timestamp)
            if self._has_fixed_size and (frame.width, frame.height) != expected_size:
                size = ImageSize(frame.width, frame.height)
                self._report_damage(
                    timestamp, f"a frame was skipped: it is {size}, not {expected_size}"
                )
                continue
            if frame.is_corrupt or frame.decode_error_flags:
                self._report_damage(timestamp, "a frame is damaged; the decoder concealed errors")
            skipper.flush_skipped_frames(before=timestamp)
            self._timeline.advance_frame(timestamp)
            yield TimedImage(self._timeline.index, self._timeline.time, convert(frame))
        if self._truncation_reason:
            self._report_truncation()

    @override
    def close(self) -> None:
        self._container.close()

    def _demux_packets(self) -> Iterator[av.Packet[Any]]:
        checker = create_integrity_checker(self.files, self._container, self._stream)
        try:
            for packet in self._container.demux():
                if packet.size == 0:
                    continue
                if checker.detect_gap(packet):
                    self._report_damage(self._convert_to_seconds(packet.pts), "frames are missing")
                if packet.stream_index == self._stream.index:
                    yield packet
        except av.FFmpegError as error:
            self._truncation_reason = error.strerror
        if not self._truncation_reason and checker.is_truncated():
            self._truncation_reason = "the file is truncated or damaged"

    def _decode_packets(self, packets: Iterator[av.Packet[Any]]) -> Iterator[av.VideoFrame]:
        for packet in packets:
            yield from self._decode_packet(packet)
        yield from self._decode_packet(None)

    def _decode_packet(self, packet: av.Packet[Any] | None) -> list[av.VideoFrame]:
        """Return the frames that `packet` completes. None flushes the decoder."""
        timestamp = None if packet is None else self._convert_to_seconds(packet.pts)
        try:
            frames = self._stream.decode(packet)
        except av.FFmpegError:
            self._report_damage(timestamp, "a frame could not be decoded")
            return []
        if packet is None:
            return frames
        if packet.is_corrupt:
            self._report_damage(timestamp, "a packet is incomplete")
        elif self._crc_checker and self._crc_checker.detect_corruption(packet):
            self._report_damage(
                timestamp, "a frame fails its checksum; the decoder concealed errors"
            )
        return frames

    def _report_damage(self, timestamp: float | None, description: str) -> None:
        self._timeline.mark_damage(timestamp)
        time = self._timeline.convert_to_time(timestamp)
        self._error_log.report_error(f"{self.name}, near {time:.2f} s: {description}")

    def _report_truncation(self) -> None:
        read_count = self._timeline.index + 1
        total = f" of about {self.frame_count:,}" if (self.frame_count or 0) > read_count else ""
        self._error_log.report_error(
            f"{self.name} ends early, after frame {read_count:,}{total}: {self._truncation_reason}",
            ignore_limit=True,
        )

    def _convert_to_seconds(self, pts: int | None) -> float | None:
        numerator, denominator = self._time_base
        return None if pts is None else pts * numerator / denominator


def open_video(
    path: Path, modality: Modality, error_log: ReadErrorLog, threads: int | None
) -> VideoFileStream:
    """Open the video stream of the file `path` that best matches `modality`."""
    return VideoFileStream(open_container(path), path, modality, error_log, threads=threads)


def open_container(path: Path) -> InputContainer:
    """Open the local file `path` with FFmpeg, with network protocols disabled."""
    if path.is_file() and path.stat().st_size == 0:
        raise InputError(f"{path} is empty")
    try:
        # A Path, unlike a string, is never parsed as a protocol or a pattern. `sortdts` makes the
        # AVI demuxer use its index; otherwise a missing chunk would shift all later timestamps.
        return av.open(
            path,
            options=DECODER_OPTIONS,
            container_options={"protocol_whitelist": "file", "fflags": "+sortdts"},
        )
    except PermissionError:
        raise
    except av.FFmpegError as error:
        raise InputError(
            f"{path} is not a video, or is too damaged to open (a truncated recording may lack "
            "its index)"
        ) from error


def select_video_stream(
    container: InputContainer,
    name: str,
    modality: Modality,
    stream_index: int | None = None,
    *,
    threads: int | None,
) -> av.VideoStream:
    """Select a video stream of `container`, and configure its decoder.

    Without `stream_index`, a stream whose pixel format suits `modality` is preferred, and then
    the highest resolution. `name` identifies the container in error messages.
    """
    cover_art = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [stream for stream in container.streams.video if not stream.disposition & cover_art]
    if not streams or container.format.name in TEXT_FORMATS:
        raise InputError(f"{name} contains no video stream")
    streams = [stream for stream in streams if stream.cctx and stream_index in (None, stream.index)]
    if not streams:
        raise InputError(f"{name} uses a video codec that FFmpeg cannot decode")

    def rank_stream(stream: av.VideoStream) -> tuple[bool, int]:
        has_depth_format = (stream.cctx.pix_fmt or "").startswith(("gray1", "grayf"))
        return has_depth_format == (modality == "depth"), stream.cctx.width * stream.cctx.height

    stream = max(streams, key=rank_stream)
    if stream.cctx.width and stream.cctx.height:
        check_size(stream.cctx.width, stream.cctx.height, name)
    stream.cctx.options = dict(DECODER_OPTIONS)
    # With frame threading, an error is raised several packets late and discards valid frames.
    stream.cctx.thread_type = "SLICE"
    stream.cctx.thread_count = get_codec_thread_count(threads)
    return stream


def get_nominal_fps(stream: av.VideoStream) -> float:
    """Return the frame rate that `stream` declares, or `DEFAULT_FPS`."""
    return float(stream.guessed_rate or stream.average_rate or DEFAULT_FPS)


def _parse_creation_time(container: InputContainer) -> datetime | None:
    try:
        creation_time = datetime.fromisoformat(container.metadata["creation_time"])
        return convert_unix_time(creation_time.timestamp())
    except (KeyError, ValueError):
        return None


def _estimate_frame_count(
    container: InputContainer, stream: av.VideoStream, fps: float
) -> int | None:
    if stream.frames:
        if len(stream.index_entries) and container.format.name.startswith("mov"):
            # The count in the header includes frames that an edit list discards.
            return sum(not entry.is_discard for entry in stream.index_entries)
        return stream.frames
    if stream.duration:
        return round(stream.duration * stream.time_base * fps)
    if container.duration:
        # A Matroska duration is measured from timestamp 0, even if the stream starts later.
        start_pts = (stream.start_time or 0) if "matroska" in container.format.name else 0
        seconds = container.duration / av.time_base - start_pts * stream.time_base
        return max(1, round(seconds * fps))
    return None
