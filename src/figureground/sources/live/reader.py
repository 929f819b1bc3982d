"""A frame reader for cameras, with a bounded frame buffer and automatic reconnection."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import Protocol, override

from figureground.errors import CameraError, InputError
from figureground.frame import Frame
from figureground.sources.base import FrameReader, ReadErrorLog, SkipPredicate
from figureground.sources.video.timestamps import MIN_FRAME_INTERVAL

logger = logging.getLogger(__name__)

# Large enough to absorb a network burst, and small enough to keep the latency low.
MAX_BUFFERED_FRAMES = 8
CAMERA_TIMEOUT_SECONDS = 5.0
MIN_RETRY_DELAY_SECONDS, MAX_RETRY_DELAY_SECONDS = 0.25, 30.0
JOIN_TIMEOUT_SECONDS = 0.5


class CameraConnection(Protocol):
    """One uninterrupted connection to a camera.

    Its error messages are logged and shown to the user, so they must not contain credentials.
    """

    fps: float
    is_endless: bool
    """False for the playback of a recording, whose end is not a reason to reconnect."""

    def read_frames(self, shape: tuple[int, ...] | None) -> Iterator[Frame]:
        """Yield frames with times from 0, resized to `shape` if it is given.

        Raises `CameraError` if the connection is lost.
        """

    def close(self) -> None:
        """Disconnect from the camera."""


class LiveReader(FrameReader):
    """Receives frames on a background thread, and buffers the newest ones.

    Once a frame has been received, a lost connection is retried indefinitely, with exponential
    backoff.

    Parameters
    ----------
    name
        The name of the camera, with credentials redacted.
    connect
        Opens a new connection.
    error_log
        Receives a message for each disconnection and reconnection.
    initial_connection
        An open connection to use first. By default, `connect` is called immediately.
    """

    live = True
    started_at: datetime

    def __init__(
        self,
        name: str,
        connect: Callable[[], CameraConnection],
        error_log: ReadErrorLog,
        initial_connection: CameraConnection | None = None,
    ) -> None:
        self.name = name
        self._connect = connect
        self._error_log = error_log
        self._initial_connection = initial_connection or connect()
        self.fps = self._initial_connection.fps
        self.started_at, self._monotonic_start = datetime.now(UTC), monotonic()

        self._buffer: deque[Frame] = deque(maxlen=MAX_BUFFERED_FRAMES)
        self._condition = threading.Condition()
        self._stop_requested = threading.Event()
        self._receiver_finished = False
        self._receiver_error: Exception | None = None
        self._dropped_count = 0
        # The time of the first frame of the current connection.
        self._time_offset = 0.0
        self._latest_frame: Frame | None = None
        # A daemon thread, because a stalled read cannot be canceled before its timeout.
        self._receiver = threading.Thread(
            target=self._run_receiver, name="figureground-live", daemon=True
        )

    @property
    @override
    def dropped_count(self) -> int:
        return self._dropped_count

    @override
    def read_frames(self, should_skip: SkipPredicate) -> Iterator[Frame]:
        self._receiver.start()
        while True:
            with self._condition:
                self._condition.wait_for(
                    lambda: self._buffer or self._receiver_finished or self._stop_requested.is_set()
                )
                if self._stop_requested.is_set() or not self._buffer:
                    break
                frame = self._buffer.popleft()
            yield frame
        if self._receiver_error:
            raise self._receiver_error

    @override
    def restart_clock(self) -> None:
        with self._condition:
            if not self._buffer:
                return
            newest_frame = self._buffer[-1]
            elapsed_seconds = newest_frame.time or 0
            newest_frame.index, newest_frame.time = 0, 0.0
            self._buffer = deque([newest_frame], MAX_BUFFERED_FRAMES)
            self._dropped_count = 0
            self._time_offset -= elapsed_seconds
            self._monotonic_start += elapsed_seconds
            self.started_at += timedelta(seconds=elapsed_seconds)

    @override
    def interrupt(self) -> None:
        self._stop_requested.set()
        with self._condition:
            self._condition.notify_all()

    @override
    def close(self) -> None:
        self.interrupt()
        if self._receiver.ident is None:
            self._initial_connection.close()
        else:
            self._receiver.join(JOIN_TIMEOUT_SECONDS)

    def _run_receiver(self) -> None:
        try:
            self._receive_with_retries()
        except Exception as error:
            self._receiver_error = error
        finally:
            with self._condition:
                self._receiver_finished = True
                self._condition.notify_all()

    def _receive_with_retries(self) -> None:
        connection: CameraConnection | None = self._initial_connection
        retry_delay = MIN_RETRY_DELAY_SECONDS
        while True:
            frame_before_attempt = self._latest_frame
            try:
                with closing(connection or self._connect()) as connection:
                    self._receive_frames(connection)
                if not connection.is_endless:
                    return
                reason = "the stream ended"
            except (CameraError, InputError) as error:
                if self._latest_frame is None:
                    raise
                reason = str(error)
            if self._stop_requested.is_set() or self._latest_frame is None:
                return
            # An outage is reported once. The failed attempts that follow are only logged.
            if self._latest_frame is not frame_before_attempt:
                retry_delay = MIN_RETRY_DELAY_SECONDS
                self._error_log.report_error(
                    f"lost {self.name} at {self._latest_frame.time:.1f} s ({reason}); reconnecting"
                )
            logger.info("reconnecting to %s in %g s (%s)", self.name, retry_delay, reason)
            if self._stop_requested.wait(retry_delay):
                return
            connection, retry_delay = None, min(2 * retry_delay, MAX_RETRY_DELAY_SECONDS)

    def _receive_frames(self, connection: CameraConnection) -> None:
        frame_before_outage = self._latest_frame
        for frame in connection.read_frames(
            frame_before_outage.shape if frame_before_outage else None
        ):
            if self._stop_requested.is_set():
                return
            with self._condition:
                if frame_before_outage and self._latest_frame is frame_before_outage:
                    self._resume_clock(frame_before_outage)
                frame.index = self._latest_frame.index + 1 if self._latest_frame else 0
                frame.time = self._time_offset + (frame.time or 0)
                self._latest_frame = frame
                self._dropped_count += len(self._buffer) == MAX_BUFFERED_FRAMES
                self._buffer.append(frame)
                self._condition.notify_all()

    def _resume_clock(self, frame_before_outage: Frame) -> None:
        """Offset the times of a new connection by the elapsed time, and report the outage."""
        outage_start = frame_before_outage.time or 0
        self._time_offset = max(
            monotonic() - self._monotonic_start, outage_start + MIN_FRAME_INTERVAL
        )
        outage_seconds = self._time_offset - outage_start
        self._error_log.report_error(
            f"reconnected to {self.name} after {outage_seconds:.1f} s without frames"
        )
