"""Concatenation of several files from one camera into a continuous recording."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import override

from figureground.errors import InputError
from figureground.frame import Frame
from figureground.sources.base import (
    DEFAULT_FPS,
    FrameReader,
    ImageSize,
    ReadErrorLog,
    SkipPredicate,
)


class ConcatReader(FrameReader):
    """Reads segments in sequence, each starting one frame period after the previous one ends.

    Only one segment is open at a time. A segment that cannot be opened is reported and skipped,
    unless that applies to all of them.
    """

    def __init__(
        self, segment_openers: Sequence[Callable[[], FrameReader]], error_log: ReadErrorLog
    ) -> None:
        self._segment_openers = []
        self._current_segment: FrameReader | None = None
        segments, open_errors = [], []
        for open_segment in segment_openers:
            try:
                with closing(open_segment()) as segment:
                    segments.append(segment)
                self._segment_openers.append(open_segment)
            except InputError as error:
                open_errors.append(error)
        if not segments:
            raise open_errors[0]
        for open_error in open_errors:
            error_log.report_error(f"a segment of the recording was skipped: {open_error}")

        first, *remaining = segments
        self.name = first.name + (f" and {len(remaining):,} more" if remaining else "")
        self.fps, self.started_at = first.fps, first.started_at
        frame_counts = [segment.frame_count for segment in segments]
        self.frame_count = None if None in frame_counts else sum(filter(None, frame_counts))
        self.paths = [path for segment in segments for path in segment.paths]
        self.files = [file for segment in segments for file in segment.files]

    @override
    def read_frames(self, should_skip: SkipPredicate) -> Iterator[Frame]:
        index_offset, time_offset = 0, 0.0
        previous_frame: Frame | None = None

        def add_offsets(index: int, time: float | None) -> tuple[int, float | None]:
            return index_offset + index, None if time is None else time_offset + time

        def should_skip_in_segment(index: int, time: float | None) -> bool:
            return should_skip(*add_offsets(index, time))

        for open_segment in self._segment_openers:
            self._current_segment = segment = open_segment()
            for frame in segment.read_frames(should_skip_in_segment):
                if previous_frame and frame.shape != previous_frame.shape:
                    raise InputError(
                        f"{segment.name} is {ImageSize.from_image(frame)}, but the preceding "
                        f"frames are {ImageSize.from_image(previous_frame)}; concatenate only "
                        "files from the same camera"
                    )
                frame.index, frame.time = add_offsets(frame.index, frame.time)
                previous_frame = frame
                yield frame
            self.close()
            if previous_frame:
                index_offset = previous_frame.index + 1
                time_offset = (previous_frame.time or 0) + 1 / (segment.fps or DEFAULT_FPS)

    @override
    def close(self) -> None:
        segment, self._current_segment = self._current_segment, None
        if segment:
            segment.close()
