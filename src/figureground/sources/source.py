"""`Source`, the format-independent frame iterator that `open` returns."""

import math
from collections.abc import Callable, Generator, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Self

from figureground._config.source import SourceOptions
from figureground.errors import InputError, SettingError, StateError
from figureground.frame import Frame
from figureground.sources.base import FrameReader, ReadErrorLog

# In seconds. Despite rounding errors, a frame exactly at `start` is included and one exactly at
# `end` is excluded.
TIME_EPSILON = 1e-6


class Source:
    """The frames of a recording or camera, which can be iterated once.

    Create a source with `figureground.open`. It closes when iteration ends, or on exit from a
    ``with`` block. The types of `reader` and `error_log` are internal.

    Parameters
    ----------
    reader
        The format-specific reader of the frames. The source closes it.
    error_log
        The log to which `reader` reports recoverable errors, which `losses` returns.
    options
        The validated options, of which the source applies `fps`, `start` and `end`.

    Attributes
    ----------
    name : str
        The input with passwords redacted, which is safe to print and to store.
    live : bool
        Whether the source is a camera, which has no end and drops frames that are read too late.
    fps : float or None
        The nominal frame rate, or None for images that were opened without `fps`.
    frame_count : int or None
        The expected number of frames, if known. For some containers it is an estimate.
    started_at : datetime or None
        The date and time that correspond to frame time 0, if known.
    paths : tuple of Path
        The files or directories that were opened.
    closed : bool
        Whether the source has released its files or connections.
    """

    def __init__(
        self, reader: FrameReader, error_log: ReadErrorLog, options: SourceOptions
    ) -> None:
        self._reader = reader
        self._error_log = error_log
        self._overrides_timestamps = options.fps is not None
        self._start_time = (options.start or 0) - TIME_EPSILON
        self._end_time = (options.end or math.inf) - TIME_EPSILON
        self._interrupted = False
        self.name = reader.name
        self.live = reader.live
        self.fps = options.fps or reader.fps
        if self.fps is None and (options.start or options.end):
            raise SettingError(f"{self.name} has no timestamps, so start and end require fps")
        self.frame_count = self._count_frames_in_range()
        self.started_at = reader.started_at
        self.paths = tuple(reader.paths)
        self.closed = False
        # Set if `warm_up` has already started the reader.
        self._started_frames: Iterator[Frame] | None = None
        self._frames = self._read_frames()

    @property
    def files(self) -> list[Path]:
        """Every file that is read, including the files inside directories."""
        return list(self._reader.files)

    @property
    def losses(self) -> tuple[str, ...]:
        """One message for each recoverable read error so far, such as a damaged frame."""
        return self._error_log.get_messages()

    @property
    def dropped(self) -> int:
        """The number of camera frames that were discarded because they were not read in time."""
        return self._reader.dropped_count

    def warm_up(self, function: Callable[[Frame], None]) -> None:
        """Run slow initialization, such as JIT compilation, on the first frame of a camera.

        Call this before iterating. If the camera's frame buffer overflows while `function` runs,
        the source restarts at the newest frame: indexes, times and `started_at` count from that
        frame, and `dropped` is reset to 0.

        Parameters
        ----------
        function : callable
            Called once with the first frame.
        """
        frames = self._reader.read_frames(self._should_skip)
        consumed_frames = list(islice(frames, 1))
        for frame in consumed_frames:
            function(frame)
        if self.dropped:
            consumed_frames.clear()
            self._reader.restart_clock()
            self.started_at = self._reader.started_at
        self._started_frames = chain(consumed_frames, frames)

    def interrupt(self) -> None:
        """End the iteration, even if it is blocked on a camera. This method is thread-safe."""
        self._interrupted = True
        self._reader.interrupt()

    def close(self) -> None:
        """End the iteration, and release all files and connections."""
        self._frames.close()
        self._close_reader()

    def __iter__(self) -> Iterator[Frame]:
        if self.closed:
            raise StateError(f"{self.name} is closed; open it again to read it again")
        return self._frames

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Source({self.name!r})"

    def _read_frames(self) -> Generator[Frame]:
        frame = None
        try:
            for frame in self._started_frames or self._reader.read_frames(self._should_skip):
                frame.time = self._resolve_time(frame.index, frame.time)
                if self._interrupted or (frame.time or 0) >= self._end_time:
                    return
                if (frame.time or 0) >= self._start_time:
                    yield frame
        finally:
            self._close_reader()
        if self._interrupted:
            return
        if frame is None:
            raise InputError(f"{self.name} contains no readable frame")
        if (frame.time or 0) < self._start_time:
            raise InputError(f"start is past the end of {self.name}, at {frame.time:.2f} s")

    def _should_skip(self, index: int, time: float | None) -> bool:
        return not self._interrupted and (self._resolve_time(index, time) or 0) < self._start_time

    def _resolve_time(self, index: int, time: float | None) -> float | None:
        """Return `index / fps` if `time` is missing or the `fps` option overrides it."""
        if self.fps and (self._overrides_timestamps or time is None):
            return index / self.fps
        return time

    def _count_frames_in_range(self) -> int | None:
        """Return the expected number of frames between the `start` and `end` options."""
        total_count = self._reader.frame_count
        if total_count is None or self.fps is None:
            return total_count
        start_index = math.ceil(self._start_time * self.fps)
        end_index = math.ceil(min(total_count, self._end_time * self.fps))
        return max(0, end_index - start_index)

    def _close_reader(self) -> None:
        if not self.closed:
            self.closed = True
            self._reader.close()
