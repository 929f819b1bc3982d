"""`run`: build a source, a subtractor, a monitor and outputs from options, and process them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, perf_counter
from typing import Any

from figureground import sources
from figureground._config.method import Settings
from figureground._config.run import ModelOptions, RunOptions
from figureground._config.source import InputSpec, StrPath
from figureground._subtractor import Background, Subtractor
from figureground.errors import SettingError
from figureground.frame import Frame, Mask
from figureground.outputs import OUTPUTS, ImageWriter, OutputTarget, validate_output_targets
from figureground.runs.async_io import prefetch_frames
from figureground.runs.config import get_output_paths, resolve_options
from figureground.runs.pipeline import needs_monitor, process
from figureground.runs.warmup import warm_up_kernels
from figureground.sources import Source
from figureground.tracking import CrossingTotals, Monitor
from figureground.tracking.moments import count_foreground

type ProgressCallback = Callable[[int, int | None], None]


@dataclass(frozen=True)
class Summary:
    """The statistics of a finished run.

    Attributes
    ----------
    method
        The name of the subtractor's method.
    frames
        The number of frames processed.
    seconds
        Wall-clock time from the first read to the last write.
    foreground
        The mean fraction of pixels that were foreground, from 0 to 1.
    losses
        One message for each part of the input that could not be read.
    dropped
        The number of frames of a live source that were skipped to keep up. They are not `losses`.
    events, tracks
        The number of events and of tracks, or None if no output or zone required tracking.
    counts
        The totals of each line and zone, by name.
    outputs
        The path of each output, by option name.
    """

    method: str
    frames: int
    seconds: float
    foreground: float
    losses: tuple[str, ...]
    dropped: int
    events: int | None
    tracks: int | None
    counts: Mapping[str, CrossingTotals]
    outputs: Mapping[str, Path]

    @property
    def fps(self) -> float:
        """Frames processed per second."""
        return self.frames / self.seconds

    @property
    def complete(self) -> bool:
        """Whether the whole input was read, that is, `losses` is empty."""
        return not self.losses


def run(
    input: InputSpec | None = None,
    *,
    config: StrPath | RunOptions | None = None,
    subtractor: Subtractor | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> Summary:
    """Segment the foreground of a recording or a camera, and write the requested outputs.

    On a live source, Ctrl-C ends the run normally, and the summary is returned.

    Parameters
    ----------
    input
        A path, a glob, a URL or a camera, as for `figureground.open`.
    config
        A TOML file, or `RunOptions`. Keyword arguments override it.
    subtractor
        An existing subtractor to use and update, instead of building one from `method`,
        `settings`, `roi` and `load_model`.
    progress
        Called after each frame with the number of frames done, and the expected total or None.
    **options
        Any field of `RunOptions`: the flags of `figureground run`, with underscores.

    Returns
    -------
    Summary
        Frame counts, timing, read errors, and the totals of tracks, events and crossings.

    Raises
    ------
    SettingError
        If an option is invalid, or an output would overwrite an input.
    FileError
        If a file cannot be read or written, or an output exists and `force` is not set.
    InputError
        If the input cannot be processed.
    """
    resolved = resolve_options(config, options if input is None else {**options, "input": input})
    if subtractor is None:
        subtractor = build_subtractor(resolved)
    elif resolved.method or resolved.settings or resolved.roi or resolved.load_model:
        raise SettingError("give either a subtractor, or a method, settings and roi to build one")

    with open_source(resolved, subtractor.settings) as source:
        config_paths = [] if config is None or isinstance(config, RunOptions) else [Path(config)]
        runner = _Runner(resolved, source, subtractor, progress)
        runner.validate_outputs(config_paths)
        return runner.run()


def build_subtractor(options: ModelOptions) -> Subtractor:
    """Create a subtractor, or load `options.load_model` and apply `options.settings` to it."""
    settings = dict(options.settings)
    if options.roi is not None:
        image = sources.read_image(options.roi)
        settings["roi"] = image.any(axis=2) if image.ndim == 3 else image != 0
    if options.load_model is None:
        method = options.method
        return Subtractor(**settings) if method is None else Subtractor(method, **settings)

    device = settings.get("device")
    subtractor = Subtractor.load(options.load_model, device=None if device is None else str(device))
    if options.method not in (None, subtractor.method):
        raise SettingError(
            f"{options.load_model} holds a model of {subtractor.method}, not of {options.method}"
        )
    if settings:
        subtractor.configure(**settings)
    return subtractor


def open_source(options: RunOptions, settings: Settings) -> Source:
    """Open `options.input` for a subtractor that has `settings`."""
    # The subtractor applies `settings.depth_unit` to bare arrays only; a source converts its own.
    depth_unit = options.depth_unit or settings.depth_unit
    source_options = options.source_options | {
        "depth_unit": depth_unit,
        "threads": settings.threads,
    }
    source = sources.open(options.input, **source_options)
    if options.two_pass and source.live:
        source.close()
        raise SettingError(f"two_pass needs a recording, and {source.name} is live")
    return source


def list_input_paths(options: RunOptions, source: Source) -> list[Path]:
    """List the files and directories that a run reads, which no output may overwrite."""
    option_paths = options.roi, options.calibration, options.load_model
    return [*source.paths, *source.files, *(Path(path) for path in option_paths if path)]


def get_bgr_background(subtractor: Subtractor) -> Background:
    """Return the background in BGR order, as outputs expect, whatever `settings.channels` is."""
    color, depth = subtractor.background()
    if color is not None and color.ndim == 3 and subtractor.settings.channels == "rgb":
        color = color[..., ::-1]
    return Background(color, depth)


class _Runner:
    """The state of one call to `run`."""

    def __init__(
        self,
        options: RunOptions,
        source: Source,
        subtractor: Subtractor,
        progress: ProgressCallback | None,
    ) -> None:
        thread_limit = {"threads": subtractor.settings.threads}
        options = options.model_copy(update={"settings": options.settings | thread_limit})
        self._options, self._source, self._subtractor = options, source, subtractor
        self._progress = progress
        self._fps = source.fps or subtractor.settings.fps
        self._outputs: dict[str, OutputTarget] = {
            name: OUTPUTS[name](path, self._fps, options)
            for name, path in get_output_paths(options).items()
        }
        self._frame_count = 0
        # Unlike `_frame_count`, this includes the first pass of `two_pass`.
        self._progress_count = 0
        self._foreground_fraction_sum = 0.0

    def validate_outputs(self, config_paths: list[Path]) -> None:
        options = self._options
        # `save_model` may overwrite `load_model`, so that a camera can resume from one file daily.
        if options.load_model == options.save_model:
            options = options.model_copy(update={"load_model": None})
        input_paths = [*list_input_paths(options, self._source), *config_paths]
        validate_output_targets(self._outputs, input_paths, force=options.force)

    def run(self) -> Summary:
        options, source, subtractor = self._options, self._source, self._subtractor
        has_shapes = bool(options.zones or options.ignore or options.lines)
        tracking = has_shapes or needs_monitor(self._outputs.values())
        if source.live:
            source.warm_up(lambda frame: warm_up_kernels(frame, subtractor, tracking=tracking))
        # After the warm-up, which may change `source.started_at`.
        monitor = self._build_monitor() if tracking else None

        start_time = perf_counter()
        if options.two_pass:
            self._run_first_pass(monitor)
        try:
            with self._open_frames(source) as frames:
                process(
                    frames,
                    subtractor,
                    self._outputs.values(),
                    self._record_frame,
                    monitor=monitor,
                    live=source.live,
                    synchronous=options.threads == 1 and not source.live,
                )
        except KeyboardInterrupt:
            if not (source.live and self._frame_count):
                raise
        finally:
            if self._frame_count:
                self._write_model_outputs()
        return Summary(
            method=subtractor.method,
            frames=self._frame_count,
            seconds=perf_counter() - start_time,
            foreground=self._foreground_fraction_sum / max(self._frame_count, 1),
            losses=source.losses,
            dropped=source.dropped,
            events=monitor.event_count if monitor else None,
            tracks=monitor.tracker.track_count if monitor else None,
            counts=monitor.totals if monitor else {},
            outputs={name: output.path for name, output in self._outputs.items()},
        )

    def _build_monitor(self) -> Monitor:
        started_at = self._options.started_at or self._source.started_at
        options = self._options.model_copy(update={"started_at": started_at})
        return Monitor(options, min_area=self._subtractor.settings.min_area, fps=self._fps)

    def _open_frames(self, source: Source) -> AbstractContextManager[Iterable[Frame]]:
        options = self._options
        if not source.live and options.threads != 1:
            return prefetch_frames(source, source.interrupt)
        # A live source is not prefetched: it drops stale frames, which a queue would retain.
        if source.live and options.save_model:
            return nullcontext(self._save_checkpoints(source, options.save_model))
        return nullcontext(source)

    def _save_checkpoints(self, frames: Iterable[Frame], path: Path) -> Iterator[Frame]:
        """Yield `frames`, and save the model between frames every `checkpoint_every` seconds."""
        interval = self._options.checkpoint_every
        deadline = monotonic() + interval
        for frame in frames:
            yield frame
            if monotonic() >= deadline:
                self._subtractor.save(path)
                deadline = monotonic() + interval

    def _run_first_pass(self, monitor: Monitor | None) -> None:
        def iter_with_progress(frames: Iterable[Frame]) -> Iterator[Frame]:
            for frame in frames:
                if monitor is not None:
                    # Reject a zone outside the frame now, not after the whole first pass.
                    monitor.get_zones(frame.shape)
                yield frame
                self._report_progress()

        with (
            open_source(self._options, self._subtractor.settings) as source,
            self._open_frames(source) as frames,
        ):
            self._subtractor.prime(iter_with_progress(frames))

    def _record_frame(self, _: Frame, mask: Mask) -> None:
        self._frame_count += 1
        self._foreground_fraction_sum += count_foreground(mask) / mask.size
        self._report_progress()

    def _report_progress(self) -> None:
        self._progress_count += 1
        if self._progress is not None:
            frame_count, pass_count = self._source.frame_count, 1 + self._options.two_pass
            self._progress(self._progress_count, frame_count and frame_count * pass_count)

    def _write_model_outputs(self) -> None:
        if self._options.save_model is not None:
            self._subtractor.save(self._options.save_model)
        if isinstance(writer := self._outputs.get("background"), ImageWriter):
            writer.write(*get_bgr_background(self._subtractor))
