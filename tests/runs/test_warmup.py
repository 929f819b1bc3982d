"""A live run starts after its kernels are compiled, however long that takes."""

import subprocess
import sys
import threading
from datetime import timedelta

import numpy as np
import pytest
from helpers import synthetic_media

import figureground as fg
from figureground.runs import runner
from figureground.sources import factory
from figureground.sources.live.reader import MAX_BUFFERED_FRAMES, LiveReader


class FakeCamera:
    """Sends at 10 fps: one frame at once, `warmup_frame_count` during warm-up, and then five."""

    fps, is_endless = 10, False

    def __init__(self, warmup_frame_count):
        self.warmup_frame_count = warmup_frame_count
        self.warmup_started = threading.Event()
        self.warmup_frames_sent = threading.Event()
        self.run_started = threading.Event()

    def open(self, name, options, error_log):
        return LiveReader(name, lambda: self, error_log)

    def read_frames(self, shape):
        for index, image in enumerate(
            synthetic_media.make_numbered_color(self.warmup_frame_count + 6)
        ):
            if index == 1:
                self.warmup_started.wait(60)
            if index == self.warmup_frame_count + 1:
                self.warmup_frames_sent.set()
                self.run_started.wait(60)
            yield fg.Frame(0, index / 10, image)

    def close(self):
        pass

    def send_warmup_frames(self):
        self.warmup_started.set()
        self.warmup_frames_sent.wait(60)


@pytest.mark.parametrize(
    ("warmup_frame_count", "first_number"),
    [(2, 0), (3 * MAX_BUFFERED_FRAMES, 3 * MAX_BUFFERED_FRAMES)],
)
def test_clock_restarts_only_if_warmup_overflows_the_queue(
    monkeypatch, warmup_frame_count, first_number
):
    camera = FakeCamera(warmup_frame_count)
    monkeypatch.setattr(factory, "open_camera", camera.open)
    with fg.open("webcam", end=0.55) as source:
        opened_at = source.started_at
        source.warm_up(lambda _: camera.send_warmup_frames())
        camera.run_started.set()
        frames = list(source)
    assert [
        synthetic_media.read_color_number(frame.color) - first_number for frame in frames
    ] == list(range(6))
    assert [frame.index for frame in frames] == list(range(6))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.5])
    assert source.started_at - opened_at == timedelta(seconds=first_number / 10)
    assert (source.dropped, source.losses) == (0, ())


def test_slow_warmup_drops_no_frames_and_does_not_train_the_model(monkeypatch):
    camera, warm_up_kernels = FakeCamera(3 * MAX_BUFFERED_FRAMES), runner.warm_up_kernels

    def warm_up_slowly(*args, **kwargs):
        warm_up_kernels(*args, **kwargs)
        camera.send_warmup_frames()

    monkeypatch.setattr(factory, "open_camera", camera.open)
    monkeypatch.setattr(runner, "warm_up_kernels", warm_up_slowly)
    subtractor = fg.Subtractor()
    summary = fg.run("webcam", subtractor=subtractor, progress=lambda *_: camera.run_started.set())
    assert (summary.frames, summary.dropped, summary.complete) == (6, 0, True)
    assert (
        synthetic_media.read_color_number(subtractor.background().color) >= 3 * MAX_BUFFERED_FRAMES
    )


# Runs in a subprocess, because the test process has already loaded the kernels.
LIST_LATE_KERNELS_SCRIPT = """
import sys
import figureground as fg
from figureground._jit import compiler
from figureground.runs.warmup import warm_up_kernels

video, depth = [*sys.argv[1:], None][:2]
warm_up_kernels(next(iter(fg.open(video, depth=depth))), fg.Subtractor(), tracking=True)
loaded_count = len(compiler._dispatchers)
assert fg.run(video, depth=depth, lines={"gate": "40,0,40,48"}).tracks == 1
print(compiler._dispatchers[loaded_count:])
"""


@pytest.mark.parametrize("with_depth", [False, True])
def test_first_object_needs_no_kernel_that_warmup_skipped(tmp_path, with_depth):
    frames = synthetic_media.make_square_frames(24)
    inputs = [synthetic_media.write_video(tmp_path / "a.mp4", frames)]
    if with_depth:
        depths = [np.where(frame[..., 0] > 200, 1500, 3000).astype(np.uint16) for frame in frames]
        inputs.append(synthetic_media.write_depth_video(tmp_path / "depth.mkv", depths))
    command = [sys.executable, "-c", LIST_LATE_KERNELS_SCRIPT, *inputs]
    assert subprocess.check_output(command, text=True).strip() == "[]"
