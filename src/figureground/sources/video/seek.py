"""Seeking that preserves the index and time of every frame.

With a variable frame rate, a seek through the container's index cannot tell how many frames it
skipped. Packets are therefore demuxed and counted, at a small fraction of the cost of decoding.
"""

import heapq
from collections.abc import Iterator
from typing import Any

import av

from figureground.sources.base import SkipPredicate
from figureground.sources.video.timestamps import Timeline

# Exceeds the reorder depth of any codec, so the smallest of this many timestamps is the next one
# in presentation order.
MAX_PENDING_TIMESTAMPS = 32
# A timestamp that precedes its keyframe by more than this indicates a clock reset.
MAX_LEADING_SECONDS = 1


class PacketSkipper:
    """Drops the packets before the requested start, and advances `timeline` over them."""

    def __init__(
        self, stream: av.VideoStream, timeline: Timeline, should_skip: SkipPredicate
    ) -> None:
        self._stream = stream
        self._timeline = timeline
        self._should_skip = should_skip
        # A min-heap of the skipped timestamps that the timeline has not yet advanced over.
        self._pending_timestamps: list[float] = []

    def filter_packets(self, packets: Iterator[av.Packet[Any]]) -> Iterator[av.Packet[Any]]:
        """Yield `packets`, starting at the last keyframe before the first requested frame."""
        buffered_packets: list[av.Packet[Any]] = []
        start_pts = self._stream.start_time or 0
        keyframe_pts = None
        for index, packet in enumerate(packets):
            buffered_packets.append(packet)
            if packet.pts is None:
                break
            if keyframe_pts is not None and packet.pts < keyframe_pts:
                if self._convert_to_seconds(keyframe_pts - packet.pts) > MAX_LEADING_SECONDS:
                    # After a clock reset, timestamps do not give the time since the start.
                    break
                # A leading frame of an open GOP, which references frames that were skipped.
                if self._pending_timestamps:
                    self._skip_packets([buffered_packets.pop()])
            elif not self._should_skip(index, self._convert_to_seconds(packet.pts - start_pts)):
                break
            elif packet.is_keyframe:
                self._skip_packets(buffered_packets[:-1])
                buffered_packets, keyframe_pts = buffered_packets[-1:], packet.pts
        yield from buffered_packets
        buffered_packets.clear()
        yield from packets

    def flush_skipped_frames(self, *, before: float | None) -> None:
        """Advance the timeline over the skipped frames with timestamps below `before`, or all."""
        pending = self._pending_timestamps
        while pending and (before is None or pending[0] < before):
            self._timeline.advance_frame(heapq.heappop(pending))

    def _skip_packets(self, packets: list[av.Packet[Any]]) -> None:
        for packet in packets:
            if not packet.is_discard:
                heapq.heappush(self._pending_timestamps, self._convert_to_seconds(packet.pts or 0))
        while len(self._pending_timestamps) > MAX_PENDING_TIMESTAMPS:
            self._timeline.advance_frame(heapq.heappop(self._pending_timestamps))

    def _convert_to_seconds(self, pts: int) -> float:
        return float(pts * self._stream.time_base)
