"""`Pipeline` and `process`: results stay complete and no thread leaks, however a run ends."""

import itertools
import signal
import threading
import weakref

import numpy as np
import pytest
from helpers import synthetic_media

import figureground as fg
from figureground.errors import FileError, InputError
from figureground.outputs import Sink
from figureground.runs import Pipeline, RunOptions, process
from figureground.runs.async_io import MAX_BATCH_FRAMES, MAX_PENDING_BATCHES, prefetch_frames
from figureground.tracking import Monitor


class StubSubtractor:
    def apply(self, frame):
        return np.zeros((2, 2), np.uint8)


class RecordingSink(Sink):
    def __init__(self, failing_index=None):
        self.failing_index = failing_index
        self.written_indexes, self.threads, self.is_closed = [], set(), False

    def write(self, frame, mask, findings):
        if frame.index == self.failing_index:
            raise FileError("the disk is full")
        self.written_indexes.append(frame.index)
        self.threads.add(threading.current_thread())

    def close(self):
        self.is_closed = True


@pytest.fixture(autouse=True)
def assert_no_leaked_threads():
    initial_threads = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= initial_threads


def generate_empty_frames(count=None):
    """Without `count`, the iterator is infinite."""
    return itertools.islice(map(fg.Frame, itertools.count()), count)


def make_timed_frames(count):
    images = synthetic_media.make_square_frames(count)
    return [fg.Frame(index, index / 30, image) for index, image in enumerate(images)]


def do_nothing(frame, mask):
    pass


@pytest.mark.parametrize("batched", [False, True])
def test_step_matches_manual_loop(batched):
    options = RunOptions(ignore={"top": "0,0,64,0,64,20,0,20"}, lines={"gate": "40,0,40,48"})
    frames = make_timed_frames(30)
    subtractor, monitor, expected_masks = fg.Subtractor(), Monitor(options), []
    for frame in frames:
        expected_masks.append(subtractor.apply(frame))
        monitor.update(expected_masks[-1], frame, disturbed=subtractor.disturbed)
    monitor.finish()

    reported_masks, findings = [], []
    pipeline = Pipeline(
        fg.Subtractor(),
        Monitor(options),
        # A copy shows whether the zone was erased before the callback.
        on_mask=lambda _, mask: reported_masks.append(mask.copy()),
        on_findings=findings.extend,
        batched=batched,
    )
    masks = np.array([pipeline.step(frame) for frame in frames])
    pipeline.finish()

    np.testing.assert_array_equal(masks, expected_masks)
    np.testing.assert_array_equal(reported_masks, expected_masks)
    assert masks.any() and not masks[:, :20].any()
    assert [item.frame for item in findings] == list(range(30))
    assert pipeline.monitor.totals == monitor.totals and pipeline.monitor.tracker.track_count == 1


def test_preview_mask_erases_ignored_zones_and_does_not_learn():
    frames = make_timed_frames(12)
    monitor = Monitor(RunOptions(ignore={"top": "0,0,64,0,64,20,0,20"}))
    pipeline = Pipeline(fg.Subtractor("harville"), monitor)
    pipeline.step(frames[0])
    weights = pipeline.subtractor.components().weights
    mask = pipeline.preview_mask(frames[-1])
    assert mask.any() and not mask[:20].any()
    np.testing.assert_array_equal(pipeline.subtractor.components().weights, weights)


def test_input_error_includes_frame_number():
    with pytest.raises(InputError, match=r"^frame 1: "):
        process(generate_empty_frames(), fg.Subtractor(), [], do_nothing)


def test_number_of_frames_in_memory_is_bounded():
    live_frames, live_frame_counts, sink = weakref.WeakSet(), [], RecordingSink()

    def generate_frames():
        for frame in generate_empty_frames(2000):
            live_frames.add(frame)
            live_frame_counts.append(len(live_frames))
            yield frame

    with prefetch_frames(generate_frames()) as frames:
        process(frames, StubSubtractor(), [sink], do_nothing)
    assert max(live_frame_counts) <= (2 * MAX_PENDING_BATCHES + 3) * MAX_BATCH_FRAMES
    assert sink.written_indexes == list(range(2000)) and sink.is_closed
    assert threading.current_thread() not in sink.threads


def test_masks_are_written_without_waiting_for_findings():
    sink, lags = RecordingSink(), []
    sink.needs_findings = False
    process(
        make_timed_frames(30),
        fg.Subtractor(),
        [sink],
        lambda frame, _: lags.append(frame.index - sink.written_indexes[-1]),
        monitor=Monitor(RunOptions()),
        live=True,
        synchronous=True,
    )
    assert lags == [0] * 30


def test_interrupt_keeps_every_computed_mask():
    def interrupt_at_frame_20(frame, mask):
        if frame.index == 20:
            raise KeyboardInterrupt

    sink = RecordingSink()
    with pytest.raises(KeyboardInterrupt):
        process(generate_empty_frames(), StubSubtractor(), [sink], interrupt_at_frame_20)
    assert sink.written_indexes == list(range(21)) and sink.is_closed


@pytest.mark.parametrize(("signal_count", "expected_frame_count"), [(1, 21), (2, 20)])
def test_only_first_sigint_is_deferred_to_end_of_frame(signal_count, expected_frame_count):
    class InterruptedSubtractor(StubSubtractor):
        def apply(self, frame):
            for _ in range(signal_count * (frame.index == 20)):
                signal.raise_signal(signal.SIGINT)
            return super().apply(frame)

    sink = RecordingSink()
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        process(generate_empty_frames(), InterruptedSubtractor(), [sink], do_nothing)
    assert signal.signal(signal.SIGINT, previous_handler) is signal.default_int_handler
    assert sink.written_indexes == list(range(expected_frame_count)) and sink.is_closed


def test_read_error_is_raised_after_preceding_frames():
    def generate_frames():
        yield from generate_empty_frames(7)
        raise InputError("the frame size changed")

    sink = RecordingSink()
    with (
        pytest.raises(InputError, match="frame size changed"),
        prefetch_frames(generate_frames()) as frames,
    ):
        process(frames, StubSubtractor(), [sink], do_nothing)
    assert sink.written_indexes == list(range(7)) and sink.is_closed


@pytest.mark.parametrize("frame_count", [6, None])
def test_write_error_stops_the_run_and_closes_every_sink(frame_count):
    sinks = [RecordingSink(), RecordingSink(failing_index=5), RecordingSink()]
    with pytest.raises(FileError, match="disk is full"):
        process(generate_empty_frames(frame_count), StubSubtractor(), sinks, do_nothing)
    assert all(sink.is_closed for sink in sinks)


def test_blocked_reader_is_interrupted_before_join():
    interrupted = threading.Event()

    def generate_frames():
        yield from generate_empty_frames(MAX_BATCH_FRAMES)
        interrupted.wait()

    with prefetch_frames(generate_frames(), interrupted.set) as frames:
        assert next(frames).index == 0
    assert interrupted.is_set()
