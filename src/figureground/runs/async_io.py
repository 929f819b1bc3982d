"""Decode and write frames on background threads, with a bounded number of frames in memory.

Each worker is a single-thread executor: its tasks run in order, an exception propagates through a
future, and leaving the `with` block joins the thread. Waking a thread costs as much as processing a
small frame, so frames are passed between threads in batches.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from figureground.frame import Frame, Mask
from figureground.outputs import OutputTarget, Sink
from figureground.tracking import Findings

MAX_PENDING_BATCHES = 3
MAX_BATCH_FRAMES = 16
MAX_BATCH_PIXELS = 4_000_000

type WriteFunction = Callable[[Frame, Mask, Findings | None], None]


def is_batch_full(frame_count: int, frame: Frame) -> bool:
    """Return whether `frame_count` frames of the size of `frame` fill a batch."""
    return (
        frame_count >= MAX_BATCH_FRAMES or frame_count * math.prod(frame.shape) >= MAX_BATCH_PIXELS
    )


@contextmanager
def prefetch_frames(
    frames: Iterable[Frame], interrupt: Callable[[], None] = lambda: None
) -> Iterator[Iterator[Frame]]:
    """Yield an iterator over `frames`, which a background thread decodes in advance.

    A read error is raised after the frames that preceded it. `interrupt` is called on exit, to
    unblock the thread if it is waiting for input.
    """
    frame_iterator = iter(frames)
    executor = ThreadPoolExecutor(1, "figureground-read")
    is_closing = False

    def fill_batch(batch: list[Frame]) -> None:
        for frame in frame_iterator:
            batch.append(frame)
            if is_closing or is_batch_full(len(batch), frame):
                return

    def submit_batch() -> tuple[list[Frame], Future[None]]:
        # The list is not the future's result, so that it survives an error in mid-batch.
        batch: list[Frame] = []
        return batch, executor.submit(fill_batch, batch)

    def iter_frames() -> Iterator[Frame]:
        pending = deque(submit_batch() for _ in range(MAX_PENDING_BATCHES))
        while True:
            batch, future = pending.popleft()
            error = future.exception()
            if batch and not error:
                pending.append(submit_batch())
            yield from batch
            if error:
                raise error
            if not batch:
                return

    try:
        yield iter_frames()
    finally:
        is_closing = True
        interrupt()
        executor.shutdown(cancel_futures=True)


@contextmanager
def open_async_writer(sink: Sink, *, batched: bool, synchronous: bool) -> Iterator[WriteFunction]:
    """Yield a function that queues a call to `sink.write`. On exit, flush and close `sink`.

    Without `batched`, each frame is submitted immediately. With `synchronous`, submitting blocks
    until the frames are written.
    """
    pending: deque[Future[None]] = deque()
    batch: list[tuple[Frame, Mask, Findings | None]] = []
    max_pending = 0 if synchronous else MAX_PENDING_BATCHES

    def write_batch(items: list[tuple[Frame, Mask, Findings | None]]) -> None:
        for frame, mask, findings in items:
            sink.write(frame, mask, findings)

    def submit_batch() -> None:
        nonlocal batch
        items, batch = batch, []
        pending.append(executor.submit(write_batch, items))

    def enqueue_frame(frame: Frame, mask: Mask, findings: Findings | None) -> None:
        batch.append((frame, mask, findings))
        if not batched or is_batch_full(len(batch), frame):
            submit_batch()
            while pending and (len(pending) > max_pending or pending[0].done()):
                pending.popleft().result()

    with ThreadPoolExecutor(1, "figureground-write") as executor:
        try:
            yield enqueue_frame
        finally:
            submit_batch()
            # A second Ctrl-C cannot interrupt `close` on the worker thread.
            pending.append(executor.submit(sink.close))
            for future in pending:
                future.result()


class OutputDispatcher:
    """Routes the masks and findings of a pipeline to sinks, which are closed with `stack`.

    Attributes
    ----------
    is_consistent
        False after `write_findings` has failed. Writing more rows would then leave a gap.
    """

    def __init__(
        self,
        outputs: Iterable[OutputTarget],
        stack: ExitStack,
        *,
        has_monitor: bool,
        batched: bool,
        synchronous: bool,
    ) -> None:
        self.is_consistent = True
        self._tables: list[Sink] = []
        self._immediate_writers: list[WriteFunction] = []
        self._delayed_writers: list[WriteFunction] = []
        self._pending_frames: deque[tuple[Frame, Mask]] = deque()
        for output in outputs:
            if not isinstance(output, Sink):
                continue
            if not output.needs_images:
                self._tables.append(output)
                stack.callback(output.close)
                continue
            is_delayed = has_monitor and output.needs_findings
            writers = self._delayed_writers if is_delayed else self._immediate_writers
            writer = open_async_writer(output, batched=batched, synchronous=synchronous)
            writers.append(stack.enter_context(writer))

    def write_mask(self, frame: Frame, mask: Mask) -> None:
        """Write to the sinks that need no findings, and retain the frame for the others."""
        # Findings lag by up to two seconds, so frames are retained only if a sink needs them.
        if self._delayed_writers:
            self._pending_frames.append((frame, mask))
        for write in self._immediate_writers:
            write(frame, mask, None)

    def write_findings(self, finalized: Iterable[Findings]) -> None:
        """Write the findings of the oldest pending frames, which must arrive in frame order."""
        self.is_consistent = False
        for findings in finalized:
            for table in self._tables:
                table.write(None, None, findings)
            if self._delayed_writers:
                frame, mask = self._pending_frames.popleft()
                for write in self._delayed_writers:
                    write(frame, mask, findings)
        self.is_consistent = True
