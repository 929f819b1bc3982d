"""Writing of a video clip and a thumbnail for each event."""

import re
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import override

from figureground.frame import Frame, Mask
from figureground.outputs.annotation import draw_findings
from figureground.outputs.base import DirectorySink, wrap_write_errors
from figureground.outputs.display import render_frame
from figureground.outputs.image_writer import ImageWriter
from figureground.outputs.video import VideoWriter
from figureground.tracking import Event, Findings
from figureground.tracking.track import TIME_EPSILON

CLIP_FILENAME_PATTERN = re.compile(r"event-\d{4,}\.(mp4|jpg)|\.unfinished-(motion|camera)-\d+\.mp4")
TRUNCATED_OBJECT_WEIGHT = 0.25
"""In the thumbnail score, the weight of the area of an object that touches the frame border."""


class ClipWriter(DirectorySink):
    """Writes event 3 as event-0003.mp4 and event-0003.jpg. It buffers only `padding` seconds."""

    def __init__(self, path: Path, fps: float, padding: float, threads: int | None = None) -> None:
        super().__init__(path)
        self._padding = padding + TIME_EPSILON
        self._make_video_writer = partial(VideoWriter, fps=fps, threads=threads)
        self._recent_frames: deque[tuple[float, Frame]] = deque()
        self._open_clips: dict[Event, _Clip] = {}

    @staticmethod
    @override
    def is_output_filename(filename: str) -> bool:
        return CLIP_FILENAME_PATTERN.fullmatch(filename) is not None

    @override
    def write(self, frame: Frame | None, mask: Mask | None, findings: Findings | None) -> None:
        assert frame is not None and findings is not None, "clips need frames and findings"
        if not self._recent_frames:
            self.prepare_directory()
        time = findings.time
        self._recent_frames.append((time, frame))
        while self._recent_frames[0][0] < time - self._padding:
            self._recent_frames.popleft()

        for event in findings.active:
            if event not in self._open_clips:
                temporary_path = self.path / f".unfinished-{event.kind}-{event.first_frame}.mp4"
                self._open_clips[event] = _Clip(event, self._make_video_writer(temporary_path))
            self._open_clips[event].record_activity(frame, findings)
        for event, clip in list(self._open_clips.items()):
            if time <= clip.last_active_time + self._padding:
                clip.write_new_frames(self._recent_frames)
            elif event not in findings.ongoing:
                self._open_clips.pop(event).close()

    @override
    def close(self) -> None:
        clips, self._open_clips = self._open_clips, {}
        with ExitStack() as stack:
            for clip in clips.values():
                stack.callback(clip.close)


class _Clip:
    """One event's video. It has a temporary name until the event has ended and has a number."""

    def __init__(self, event: Event, video: VideoWriter) -> None:
        self._event = event
        self._video = video
        self._start_time: float | None = None
        self._last_written_index = -1
        self._thumbnail_candidate: tuple[float, Frame, Findings] | None = None
        self.last_active_time = event.start

    def record_activity(self, frame: Frame, findings: Findings) -> None:
        """Record an active frame. The one with the largest visible object area is the thumbnail."""
        self.last_active_time = findings.time
        height, width = findings.zones.shape
        score = 0.0
        for tracked in findings.objects:
            if tracked.status != "missing":
                left, top, right, bottom = tracked.box
                is_inside = left > 0 and top > 0 and right < width and bottom < height
                score += tracked.area * (1 if is_inside else TRUNCATED_OBJECT_WEIGHT)
        if self._thumbnail_candidate is None or score > self._thumbnail_candidate[0]:
            self._thumbnail_candidate = score, frame, findings

    def write_new_frames(self, timed_frames: Iterable[tuple[float, Frame]]) -> None:
        """Encode those of `timed_frames` that are not in the clip yet."""
        for time, frame in timed_frames:
            if frame.index > self._last_written_index:
                if self._start_time is None:
                    self._start_time = time
                self._video.write(frame.planes or render_frame(frame), time - self._start_time)
                self._last_written_index = frame.index

    def close(self) -> None:
        """Rename the video and write the thumbnail, or delete the video of a dropped event."""
        temporary_path, number = self._video.path, self._event.number
        try:
            self._video.close()
            if number is not None and self._thumbnail_candidate is not None:
                _, frame, findings = self._thumbnail_candidate
                final_path = temporary_path.with_name(f"event-{number:04d}.mp4")
                with wrap_write_errors(final_path):
                    temporary_path.replace(final_path)
                thumbnail = draw_findings(render_frame(frame), findings)
                ImageWriter(final_path.with_suffix(".jpg")).write(thumbnail)
        finally:
            temporary_path.unlink(missing_ok=True)
