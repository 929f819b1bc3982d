"""The state that the viewer tunes: run options, their pipeline, and the config file to save."""

import asyncio
import shlex
import threading
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from figureground._config.method import Settings
from figureground._subtractor import Subtractor
from figureground._viewer.timeline import TimelineBuffer
from figureground.errors import SettingError
from figureground.frame import Frame, Mask
from figureground.outputs import OutputTarget, validate_output_targets
from figureground.runs import Pipeline, RunOptions, write_config
from figureground.runs.runner import build_subtractor
from figureground.sources import redact_name
from figureground.tracking import Monitor, TrackedObject


class FrameSnapshot(NamedTuple):
    """The latest frame, with its mask, its tracked objects, and its time in seconds."""

    frame: Frame
    mask: Mask
    objects: Sequence[TrackedObject]
    time: float


class FrameNotifier:
    """Wakes coroutines from the processing thread, without blocking that thread."""

    def __init__(self) -> None:
        self.version = 0
        self._waiters: dict[asyncio.Event, asyncio.AbstractEventLoop] = {}

    def notify(self) -> None:
        self.version += 1
        for event, loop in self._waiters.copy().items():
            loop.call_soon_threadsafe(event.set)

    async def wait_for_update(self, last_version: int) -> None:
        """Return once `version` exceeds `last_version`."""
        event = asyncio.Event()
        self._waiters[event] = asyncio.get_running_loop()
        try:
            while self.version <= last_version:
                await event.wait()
                event.clear()
        finally:
            del self._waiters[event]


class Session:
    """A pipeline whose options can change between two frames.

    A change that raises an exception leaves the session unmodified.

    Attributes
    ----------
    options
        The options with which `run` would reproduce the current configuration.
    revision
        Incremented by each change and each restart.
    notifier
        Notified whenever `snapshot` is replaced.
    lock
        Must be held to read the model, so that it is consistent with `snapshot`.
    snapshot, timeline
        Available after `start`. Each can be read on its own without `lock`.
    """

    snapshot: FrameSnapshot
    timeline: TimelineBuffer

    def __init__(self, options: RunOptions) -> None:
        self._pipeline = Pipeline(build_subtractor(options))
        # Settings from the command line are strings, and should be saved with their parsed types.
        settings = {name: getattr(self.subtractor.settings, name) for name in options.settings}
        self.options = options.model_copy(update={"settings": settings})
        self.revision = 0
        self.notifier = FrameNotifier()
        self.lock = threading.Lock()
        self._fps: float | None = None
        self._settings_by_method: dict[str, dict[str, Any]] = {}

    @property
    def subtractor(self) -> Subtractor:
        return self._pipeline.subtractor

    @property
    def monitor(self) -> Monitor:
        monitor = self._pipeline.monitor
        assert monitor is not None, "start() has not been called"
        return monitor

    def start(
        self,
        first_frame: Frame,
        first_pass: Iterable[Frame],
        *,
        fps: float | None,
        frame_count: int | None,
    ) -> None:
        """Build a new pipeline and process `first_frame`. Only `two_pass` reads `first_pass`."""
        with self.lock:
            subtractor = build_subtractor(self.options)
            self._fps = fps = fps or subtractor.settings.fps
            monitor = self._build_monitor(self.options, first_frame)
            if self.options.two_pass:
                subtractor.prime(first_pass)
            duration = frame_count / fps if frame_count else None
            timeline = TimelineBuffer(first_frame.time or 0, duration)
            pipeline = Pipeline(subtractor, monitor, on_findings=timeline.record_events)
            mask = pipeline.step(first_frame)
            self._pipeline, self.timeline = pipeline, timeline
            self._publish_frame(first_frame, mask)
            self.revision += 1

    def process_frame(self, frame: Frame) -> None:
        with self.lock:
            self._publish_frame(frame, self._pipeline.step(frame))

    def finish(self) -> None:
        """End the ongoing events, at the end of the source."""
        with self.lock:
            self._pipeline.finish()

    def change_setting(self, name: str, value: object) -> None:
        """Change a setting of the method. One of its `REQUIRES_RESET` settings resets the model."""
        with self.lock:
            current = self.subtractor.settings
            value = getattr(current.validate_options({**dict(current), name: value}), name)
            settings = {**self.options.settings, name: value}
            # With `load_model`, an omitted setting takes the saved value, not the default.
            if value == type(current).model_fields[name].default and not self.options.load_model:
                del settings[name]
            options = self._merge_options(settings=settings)
            if name in current.REQUIRES_RESET and value != getattr(current, name):
                self._reset_model(options)
            else:
                self.subtractor.configure(**{name: value})
                self._commit_options(options)

    def change_method(self, method: str) -> None:
        """Switch the method, keep the common settings, and restore its method-specific ones."""
        with self.lock:
            previous_method, settings = self.subtractor.method, self.options.settings
            if method == previous_method:
                return
            common = {name: settings[name] for name in settings if name in Settings.model_fields}
            specific = self._settings_by_method.get(method, {})
            self._reset_model(self._merge_options(method=method, settings=common | specific))
            self._settings_by_method[previous_method] = {
                name: settings[name] for name in settings if name not in common
            }

    def change_monitor_options(self, changes: Mapping[str, object]) -> None:
        """Change zones, lines or tracker options. This resets tracks and counts."""
        with self.lock:
            options = self._merge_options(**changes)
            monitor = self._build_monitor(options, self.snapshot.frame)
            # The tracker's clock provides the time of frames that have no timestamp.
            monitor.tracker.time = self.snapshot.time
            self._pipeline.finish()
            self._pipeline.monitor = monitor
            self._commit_options(options)

    def _publish_frame(self, frame: Frame, mask: Mask) -> None:
        tracker = self.monitor.tracker
        self.timeline.record_frame(tracker.time, mask)
        self.snapshot = FrameSnapshot(frame, mask, tracker.visible_objects, tracker.time)
        self.notifier.notify()

    def _merge_options(self, **changes: object) -> RunOptions:
        return RunOptions.validate_options({**dict(self.options), **changes})

    def _build_monitor(self, options: RunOptions, frame: Frame) -> Monitor:
        settings = self.subtractor.settings
        monitor = Monitor(options, min_area=settings.min_area, fps=self._fps or settings.fps)
        # Raises `SettingError` if a zone or a line is outside the frame.
        monitor.get_zones(frame.shape)
        return monitor

    def _reset_model(self, options: RunOptions) -> None:
        if options.load_model is not None:
            raise SettingError(
                f"this change would reset the model that was loaded from {options.load_model}"
            )
        subtractor = build_subtractor(options)
        subtractor.apply(self.snapshot.frame)
        self._pipeline.subtractor = subtractor
        self._commit_options(options)

    def _commit_options(self, options: RunOptions) -> None:
        """Store `options` and recompute the latest mask, so that a change shows while paused."""
        self.options = options
        self.monitor.tracker.min_area = self.subtractor.settings.min_area
        mask = self._pipeline.preview_mask(self.snapshot.frame)
        self.snapshot = self.snapshot._replace(mask=mask)
        self.revision += 1
        self.notifier.notify()


class ConfigFile:
    """The only file that the viewer writes. Its path never comes from the page.

    Attributes
    ----------
    path
        If None, the first `write` picks an unused name in the working directory.
    saved
        Whether the file has been written.
    """

    def __init__(self, path: Path | None, options: RunOptions, *, force: bool) -> None:
        self.path = path
        self.is_saved = False
        self._saved_options = options
        self._force = force
        self._lock = threading.Lock()

    def validate_path(self, input_paths: Sequence[Path]) -> None:
        """Reject a `path` that would overwrite an input or, without `force`, any file."""
        if self.path is not None:
            targets = {"the config": OutputTarget(self.path)}
            validate_output_targets(targets, input_paths, force=self._force)

    def has_unsaved_changes(self, options: RunOptions) -> bool:
        """Return whether `options` differ from the last saved, or else the initial, options."""
        return dict(options) != dict(self._saved_options)

    def write(self, options: RunOptions) -> str:
        """Save `options`, and return the shell command that runs the file."""
        # A redacted URL is unusable, so it is omitted and must be given on the command line.
        has_password = (
            isinstance(options.input, str) and redact_name(options.input) != options.input
        )
        written = options.model_copy(update={"input": None}) if has_password else options
        with self._lock:
            path = self.path or _find_unused_path()
            write_config(written, path)
            self.path, self.is_saved, self._saved_options = path, True, options
        return shlex.join(["figureground", "run", *["URL"] * has_password, "--config", str(path)])


def _find_unused_path() -> Path:
    paths = (Path(f"figureground{f'-{number}' if number > 1 else ''}.toml") for number in count(1))
    return next(path for path in paths if not (path.exists() or path.is_symlink()))
