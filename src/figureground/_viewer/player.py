"""The playback thread, which reads frames from the source and passes them to the session."""

import logging
import threading
from collections.abc import Callable, Iterator
from itertools import takewhile
from time import monotonic
from typing import Literal, Self

from figureground._viewer.session import Session
from figureground.errors import Error, InputError, SettingError
from figureground.frame import Frame
from figureground.runs.runner import open_source
from figureground.sources import Source, redact_text

logger = logging.getLogger(__name__)

type PlayerState = Literal["ready", "playing", "paused", "starting", "ended", "failed"]

# A longer gap between the timestamps of a recording is shortened to this.
MAX_FRAME_DELAY_SECONDS = 1.0
# After a delay, playback catches up by at most this much.
MAX_CATCH_UP_SECONDS = 1.0
# The player is behind if it has not been idle for this long.
MAX_BUSY_SECONDS = 0.2
# A read from a camera that returns faster than this found a frame already queued.
MIN_BLOCKING_READ_SECONDS = 0.002


class Player:
    """Plays a camera as its frames arrive, or a recording at the pace of its timestamps.

    Entering the context processes the first frame, so an unusable input fails immediately. A
    recording then stays in the state "ready" until a page starts it, and never skips a frame.

    Attributes
    ----------
    speed
        The playback rate as a multiple of real time, or None for as fast as possible.
    failure
        The error message while the state is "failed". It is also logged.
    """

    source: Source

    def __init__(self, session: Session) -> None:
        self.state: PlayerState = "ready"
        self.speed: float | None = 1.0
        self.error_message: str | None = None
        self._session = session
        self._state_changed = threading.Condition()
        self._state_after_restart: PlayerState = "playing"
        self._pending_steps = 0
        self._next_frame_time = self._last_idle_time = 0.0
        self._is_closing = False
        # A daemon thread, so that a second Ctrl-C need not wait for a kernel to compile.
        self._thread = threading.Thread(
            target=self._run_tasks, name="figureground-play", daemon=True
        )

    def __enter__(self) -> Self:
        self._start_session()
        if self.source.live:
            self.state = "playing"
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._state_changed:
            self._is_closing = True
            self.source.interrupt()
            self._state_changed.notify()
        self._thread.join()
        self.source.close()

    @property
    def is_behind(self) -> bool:
        """Whether frames are due faster than they are processed."""
        return self.state == "playing" and monotonic() - self._last_idle_time > MAX_BUSY_SECONDS

    def play(self) -> None:
        self._set_state("playing")

    def pause(self) -> None:
        self._set_state("paused")

    def step(self) -> None:
        self._set_state("paused", step_count=1)

    def restart(self) -> None:
        """Reopen the source and reset the model, as in a new run."""
        with self._state_changed:
            if self.state != "starting":
                self._state_after_restart = "paused" if self.state == "paused" else "playing"
                self.state, self.error_message, self._pending_steps = "starting", None, 0
                self.source.interrupt()
                self._state_changed.notify()

    def _set_state(self, state: PlayerState, step_count: int = 0) -> None:
        if self.source.live:
            raise SettingError("the source is live; only a recording can be paused")
        with self._state_changed:
            if self.state in ("ready", "playing", "paused"):
                self._pending_steps = self._pending_steps + step_count if step_count else 0
                self.state, self._next_frame_time = state, monotonic()
                self._state_changed.notify()

    def _run_tasks(self) -> None:
        while task := self._wait_for_task():
            try:
                task()
            except Exception as error:
                # The server survives any error, so that the user can still save the options.
                message = str(error) if isinstance(error, Error) else repr(error)
                is_restart = task == self._restart_session
                self._stop_playback("failed", redact_text(message), is_restart=is_restart)

    def _wait_for_task(self) -> Callable[[], None] | None:
        """Block until a task is due and return it, or return None when the player closes."""
        with self._state_changed:
            while not self._is_closing:
                if self.state == "starting":
                    return self._restart_session
                if self.state == "paused" and self._pending_steps:
                    self._pending_steps -= 1
                    return self._process_next_frame
                delay = self._next_frame_time - monotonic()
                if self.state == "playing" and delay <= 0:
                    return self._process_next_frame
                self._state_changed.wait(delay if self.state == "playing" else None)
                self._last_idle_time = monotonic()
        return None

    def _process_next_frame(self) -> None:
        session, read_start_time = self._session, monotonic()
        if (frame := next(self._frames, None)) is None:
            session.finish()
            self._stop_playback("ended")
            return
        if self.source.live and monotonic() - read_start_time > MIN_BLOCKING_READ_SECONDS:
            self._last_idle_time = monotonic()
        previous_time = session.snapshot.time
        session.process_frame(frame)
        if (speed := self.speed) and not self.source.live:
            delay = min((session.snapshot.time - previous_time) / speed, MAX_FRAME_DELAY_SECONDS)
            earliest_time = monotonic() - MAX_CATCH_UP_SECONDS
            self._next_frame_time = max(self._next_frame_time + delay, earliest_time)

    def _stop_playback(
        self, state: PlayerState, error_message: str | None = None, *, is_restart: bool = False
    ) -> None:
        with self._state_changed:
            # Closing and restarting interrupt the source, which is neither an end nor a failure.
            if self._is_closing or (self.state == "starting" and not is_restart):
                return
            self.state, self.error_message = state, error_message
        self.source.close()
        if error_message is not None:
            logger.error("%s", error_message)

    def _restart_session(self) -> None:
        self.source.close()
        self._start_session()
        with self._state_changed:
            self.state, self._next_frame_time = self._state_after_restart, monotonic()

    def _start_session(self) -> None:
        source = self.source = self._open_source()
        try:
            self._frames = iter(source)
            if (first_frame := next(self._frames, None)) is None:
                raise InputError(f"{source.name} has no frames")
            self._session.start(
                first_frame, self._iter_first_pass(), fps=source.fps, frame_count=source.frame_count
            )
        except BaseException:
            source.close()
            raise

    def _iter_first_pass(self) -> Iterator[Frame]:
        with self._open_source() as source:
            yield from takewhile(lambda _: not self._is_closing, source)

    def _open_source(self) -> Source:
        return open_source(self._session.options, self._session.subtractor.settings)
