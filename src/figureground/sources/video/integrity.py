"""Detection of missing or corrupt video data that FFmpeg skips without returning an error.

Every check relies on the structure of the file. Comparing the frame count with duration × frame
rate would wrongly flag intact files with a variable frame rate, an edit list or a longer audio
track.
"""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, override

import av
from av.container import InputContainer

from figureground.sources.base import DEFAULT_FPS

MATROSKA_SEGMENT_ID = bytes.fromhex("18538067")
MPEG_TS_PACKET_SIZES = (188, 192, 204)

# Upper bounds on Matroska's overhead in bytes: per block, per cluster, and for the trailing tags.
MAX_BLOCK_OVERHEAD = 48
MAX_CLUSTER_OVERHEAD = 64
MAX_TAGS_OVERHEAD = 1024

BIT_REVERSAL_TABLE = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
CRC_ALL_ONES = 0xFFFF_FFFF


class IntegrityChecker:
    """Inspects demuxed packets for missing video. The base class detects nothing."""

    def __init__(
        self, path: Path | None, container: InputContainer, video_stream: av.VideoStream
    ) -> None:
        self._path = path
        self._container = container
        self._video_stream = video_stream
        self._video_packet_count = 0

    def detect_gap(self, packet: av.Packet[Any]) -> bool:
        """Record the next `packet` of any stream, and return whether video is missing before it."""
        self._video_packet_count += packet.stream_index == self._video_stream.index
        return False

    def is_truncated(self) -> bool:
        """After the last packet, return whether the container declares more data than was read."""
        return False


class IndexChecker(IntegrityChecker):
    """For MP4 and related containers, whose index lists every packet."""

    @override
    def is_truncated(self) -> bool:
        indexed_count = sum(entry.size > 0 for entry in self._video_stream.index_entries)
        return self._video_packet_count < indexed_count


class AviChecker(IndexChecker):
    """For AVI, whose index is at the end of the file and is lost by any truncation."""

    @override
    def is_truncated(self) -> bool:
        # Without an index, FFmpeg scales the duration (in frames) by the fraction of the file
        # that remains, so the duration falls below the frame count of the header.
        stream = self._video_stream
        return super().is_truncated() or 0 < (stream.duration or 0) < stream.frames


class MpegTsChecker(IntegrityChecker):
    """For MPEG transport streams, which declare no length but consist of fixed-size packets."""

    @override
    def is_truncated(self) -> bool:
        return all((self._container.size or 0) % size for size in MPEG_TS_PACKET_SIZES)


class MatroskaChecker(IntegrityChecker):
    """For Matroska, whose demuxer skips from corrupt data to the next cluster.

    A skip shows as a gap in both the byte offsets and the timestamps of the packets.
    """

    def __init__(
        self, path: Path | None, container: InputContainer, video_stream: av.VideoStream
    ) -> None:
        super().__init__(path, container, video_stream)
        self._frame_period = 1 / float(video_stream.guessed_rate or DEFAULT_FPS)
        # The largest byte offset that the packets so far, with their overhead, can account for.
        self._max_expected_offset: int | None = None
        self._end_time = self._video_end_time = 0.0
        self._keyframe_count = 0

    @override
    def detect_gap(self, packet: av.Packet[Any]) -> bool:
        start_time = float((packet.pts or 0) * packet.time_base)
        is_video = packet.stream_index == self._video_stream.index
        has_gap = False
        if is_video and packet.pos is not None:
            has_gap = (
                self._max_expected_offset is not None
                and packet.pos > self._max_expected_offset
                and start_time > self._video_end_time + self._frame_period / 2
            )
            self._max_expected_offset = packet.pos + MAX_CLUSTER_OVERHEAD
            self._video_end_time = max(self._video_end_time, start_time + self._frame_period)
        if self._max_expected_offset is not None:
            side_data_size = sum(side_data.data_size for side_data in packet.iter_sidedata())
            self._max_expected_offset += packet.size + side_data_size + MAX_BLOCK_OVERHEAD
        self._keyframe_count += packet.is_keyframe and is_video
        duration = float((packet.duration or 0) * packet.time_base)
        self._end_time = max(self._end_time, start_time + duration)
        return has_gap

    @override
    def is_truncated(self) -> bool:
        if self._container.duration_estimation_method != "stream":
            return False
        file_size = self._container.size or 0
        min_end_time = (self._container.duration or 0) / av.time_base - self._frame_period / 2
        if self._path and file_size < _read_declared_size(self._path):
            return self._video_end_time <= min_end_time
        # The index (cues) at the end of the file has one entry per keyframe.
        index_size = self._keyframe_count * MAX_BLOCK_OVERHEAD
        unread_size = file_size - (self._max_expected_offset or 0) - index_size
        # The header of a download cannot be read again, so the missing duration decides alone.
        return self._end_time <= min_end_time and (
            unread_size > MAX_TAGS_OVERHEAD or not self._path
        )


def _read_declared_size(path: Path) -> int:
    """Return the end offset that the Matroska segment declares, or 0 if it was streamed."""
    with path.open("rb") as file:
        header = file.read(256)
    size_offset = header.find(MATROSKA_SEGMENT_ID, 0, -8) + len(MATROSKA_SEGMENT_ID)
    if size_offset < len(MATROSKA_SEGMENT_ID):
        return 0
    # The leading zero bits of an EBML integer encode its byte count; all ones mean "unknown".
    byte_count = 9 - header[size_offset].bit_length()
    all_ones = (1 << 7 * byte_count) - 1
    segment_size = int.from_bytes(header[size_offset : size_offset + byte_count]) & all_ones
    return 0 if segment_size == all_ones else size_offset + byte_count + segment_size


CHECKERS_BY_FORMAT: dict[str, type[IntegrityChecker]] = {
    "avi": AviChecker,
    "matroska": MatroskaChecker,
    "mov": IndexChecker,
    "mpegts": MpegTsChecker,
}


def create_integrity_checker(
    files: Sequence[Path], container: InputContainer, video_stream: av.VideoStream
) -> IntegrityChecker:
    """Create the checker for the format of `container`. `files` is empty for a download."""
    path = files[0] if files and files[0].is_file() else None
    # A pipe has no size to check against.
    format_name = container.format.name.partition(",")[0] if (container.size or 0) > 0 else ""
    return CHECKERS_BY_FORMAT.get(format_name, IntegrityChecker)(path, container, video_stream)


class Ffv1CrcChecker:
    """Verifies FFV1 slice CRCs, because the decoder conceals a mismatch and only logs it.

    CRCs are optional in FFV1, so they are enforced only after one packet has passed the check.
    """

    def __init__(self) -> None:
        self._stream_has_crc = False

    def detect_corruption(self, packet: av.Packet[Any]) -> bool:
        """Return whether the next `packet` fails its CRC."""
        # Each slice ends in parity bytes that make its CRC zero, so the packet's CRC is zero too.
        # zlib uses the same polynomial, but with reflected bits and inverted input and output.
        crc = zlib.crc32(bytes(packet).translate(BIT_REVERSAL_TABLE), CRC_ALL_ONES)
        is_valid = crc == CRC_ALL_ONES
        self._stream_has_crc |= is_valid
        return self._stream_has_crc and not is_valid
