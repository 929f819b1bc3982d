"""The per-frame pipeline, and the loop that runs it from an iterable of frames into outputs."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from figureground._subtractor import Subtractor
from figureground.errors import InputError
from figureground.frame import Frame, Mask
from figureground.outputs import OutputTarget, Sink
from figureground.runs.async_io import OutputDispatcher, is_batch_full
from figureground.tracking import Findings, Monitor


class Pipeline:
    """The processing of one camera: subtract the background, erase ignored zones, and track.

    A pipeline does no I/O, starts no threads, and is not thread-safe.

    Parameters
    ----------
    subtractor
        Computes the masks.
    monitor
        Computes tracks, counts and events from the masks. None disables tracking.
    on_mask
        Called with each frame and its mask, before the monitor receives them.
    on_findings
        Called after each monitor update with the list of `Findings` that it finalized, which may be
        empty. Every frame's findings are reported once, in order, and later than its mask.
    batched
        Update the monitor with several frames in a row. This is faster, because each
        `Subtractor.apply` evicts the monitor from the CPU caches, but it delays the findings, and
        the caller must not modify a frame or a mask until they are reported.

    Attributes
    ----------
    subtractor, monitor
        As above. Without `batched`, either may be replaced between steps.

    Examples
    --------
    >>> import numpy as np
    >>> pipeline = Pipeline(Subtractor("harville"))
    >>> image = np.full((48, 64, 3), 40, np.uint8)
    >>> pipeline.step(Frame(color=image)).shape
    (48, 64)
    """

    def __init__(
        self,
        subtractor: Subtractor,
        monitor: Monitor | None = None,
        *,
        on_mask: Callable[[Frame, Mask], None] = lambda frame, mask: None,
        on_findings: Callable[[list[Findings]], None] = lambda finalized: None,
        batched: bool = False,
    ) -> None:
        self.subtractor = subtractor
        self.monitor = monitor
        self._on_mask, self._on_findings = on_mask, on_findings
        self._batched = batched
        self._batch: list[tuple[Frame, Mask, bool]] = []

    def step(self, frame: Frame) -> Mask:
        """Process the next frame.

        Parameters
        ----------
        frame
            The frame to segment, learn from, and track objects in.

        Returns
        -------
        Mask
            The foreground mask, with the monitor's ignored zones erased.

        Raises
        ------
        InputError
            If the subtractor rejects the frame. The message starts with its 1-based number.
        """
        try:
            mask = self._compute_mask(frame)
        except InputError as error:
            raise InputError(f"frame {frame.index + 1:,}: {error}") from error
        self._on_mask(frame, mask)
        if self.monitor is not None:
            self._batch.append((frame, mask, self.subtractor.disturbed))
            # Depth is read while it is still in the cache, and before the caller can modify it.
            has_depth = frame.depth is not None
            if not self._batched or has_depth or is_batch_full(len(self._batch), frame):
                self._flush_batch(self.monitor)
        return mask

    def preview_mask(self, frame: Frame) -> Mask:
        """Compute a mask without learning, tracking, or calling `on_mask`.

        Parameters
        ----------
        frame
            The frame to compare with the current model.

        Returns
        -------
        Mask
            The foreground mask, with the monitor's ignored zones erased.
        """
        return self._compute_mask(frame, learn=False)

    def finish(self) -> None:
        """Report the findings of the remaining frames, and end every track and event."""
        if self.monitor is not None:
            self._flush_batch(self.monitor)
            self._on_findings(self.monitor.finish())

    def _compute_mask(self, frame: Frame, *, learn: bool = True) -> Mask:
        # `step` passes the frame alone, so it accepts any object with an `apply(frame)` method.
        mask = self.subtractor.apply(frame) if learn else self.subtractor.apply(frame, learn=False)
        if self.monitor is not None:
            self.monitor.erase_ignored(mask)
        return mask

    def _flush_batch(self, monitor: Monitor) -> None:
        batch, self._batch = self._batch, []
        for frame, mask, disturbed in batch:
            self._on_findings(monitor.update(mask, frame, disturbed=disturbed))


def process(
    frames: Iterable[Frame],
    subtractor: Subtractor,
    outputs: Iterable[OutputTarget],
    observe: Callable[[Frame, Mask], None],
    *,
    monitor: Monitor | None = None,
    live: bool = False,
    synchronous: bool = False,
) -> None:
    """Run a `Pipeline` over `frames`, while background threads write the image outputs.

    However the loop ends, every thread is joined and every output is closed, containing all the
    results that were computed. A first Ctrl-C takes effect after the current frame.

    Parameters
    ----------
    frames
        The frames to process.
    subtractor
        Computes the masks.
    outputs
        The sinks to write to. A target that is not a `Sink` is skipped.
    observe
        Called with each frame and its mask, without delay and on the calling thread.
    monitor
        Computes the findings for the sinks that need them. None disables tracking.
    live
        Disable batching, so that no frame waits for later frames.
    synchronous
        Wait for each batch to be written, so that only one core is in use at a time.
    """
    with _install_interrupt_handler() as defer_interrupt, ExitStack() as stack:
        dispatcher = OutputDispatcher(
            outputs,
            stack,
            has_monitor=monitor is not None,
            batched=not live,
            synchronous=synchronous,
        )
        pipeline = Pipeline(
            subtractor,
            monitor,
            on_mask=dispatcher.write_mask,
            on_findings=dispatcher.write_findings,
            batched=not live,
        )
        try:
            for frame in frames:
                with defer_interrupt:
                    observe(frame, pipeline.step(frame))
        finally:
            with defer_interrupt, stack:
                if dispatcher.is_consistent:
                    pipeline.finish()


def needs_monitor(outputs: Iterable[OutputTarget]) -> bool:
    """Return whether any of `outputs` needs the findings of a monitor."""
    return any(isinstance(output, Sink) and output.needs_findings for output in outputs)


class _DeferredInterrupt:
    """Defers the first `KeyboardInterrupt` inside a `with` block until the block ends.

    A run then stops between two frames, where the model and all outputs are consistent. A second
    interrupt is raised immediately.
    """

    def __init__(self) -> None:
        self._is_active = self._is_pending = False

    def __enter__(self) -> None:
        self._is_active = True

    def __exit__(self, exception_type: object, *_: object) -> None:
        was_pending, self._is_active, self._is_pending = self._is_pending, False, False
        if was_pending and exception_type is None:
            raise KeyboardInterrupt

    def handle_signal(self, *_: object) -> None:
        if self._is_pending or not self._is_active:
            raise KeyboardInterrupt
        self._is_pending = True


@contextmanager
def _install_interrupt_handler() -> Iterator[_DeferredInterrupt]:
    """Take over the signals that raise `KeyboardInterrupt`. Custom handlers stay installed."""
    deferred_interrupt = _DeferredInterrupt()
    signal_numbers = [
        number
        for number in (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        and signal.getsignal(number) is signal.default_int_handler
    ]
    try:
        for number in signal_numbers:
            signal.signal(number, deferred_interrupt.handle_signal)
        yield deferred_interrupt
    finally:
        for number in signal_numbers:
            signal.signal(number, signal.default_int_handler)
