"""Shared by the end-to-end benchmarks: arguments, test clips, timing and result tables."""

import argparse
import contextlib
import io
import math
import sys
import time
from functools import partial
from itertools import chain, islice
from pathlib import Path
from statistics import median

import av

from figureground._cli import app

DEFAULT_SIZES = [(160, 120), (640, 480), (1920, 1080), (3840, 2160)]
COMMAND = sys.executable, "-m", "figureground", "run"


def parse_size(text):
    """Convert WIDTHxHEIGHT to a tuple."""
    width, height = map(int, text.split("x"))
    return width, height


def make_video_parser(description, table_names):
    """Return the argument parser of a benchmark that prints one of `table_names` for videos."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("table", choices=table_names)
    parser.add_argument("videos", nargs="*", type=Path, metavar="VIDEO")
    parser.add_argument("--sizes", nargs="+", type=parse_size, default=DEFAULT_SIZES)
    parser.add_argument("--only", help="run only the rows whose name contains this text")
    parser.add_argument("--start", type=float, default=8, help="seconds of each video to skip")
    parser.add_argument("--rounds", type=int, default=3)
    return parser


def measure_seconds(function, clock=time.perf_counter):
    """Call `function` and return the elapsed time on `clock`."""
    start = clock()
    function()
    return clock() - start


def make_cpu_timer(function, *args, **kwargs):
    """Return a callable that calls `function` and returns the CPU seconds of all threads."""
    return partial(measure_seconds, partial(function, *args, **kwargs), time.process_time)


def time_interleaved(timers, round_count, time_budget=math.inf):
    """Call all `timers` in each round, and return each one's median, by name.

    A timer is a callable that returns its own duration in seconds. No further round starts once
    the durations add up to `time_budget` seconds.
    """
    rounds, total_seconds = [], 0
    while len(rounds) < round_count and total_seconds < time_budget:
        rounds.append({name: timer() for name, timer in timers.items()})
        total_seconds += sum(rounds[-1].values())
    return {name: median(timings[name] for timings in rounds) for name in timers}


def options_to_flags(options):
    """Convert keyword arguments of `fg.run` to command line arguments, and add `--force`."""
    pairs = ((f"--{name.replace('_', '-')}", str(value)) for name, value in options.items())
    return ["--force", *chain.from_iterable(pairs)]


def run_cli(*inputs, **options):
    """Run `figureground run` in this process, since start-up would dominate on a short clip."""
    with contextlib.redirect_stdout(io.StringIO()):
        arguments = ["run", *map(str, inputs), *options_to_flags(options)]
        exit_code = app(arguments, standalone_mode=False)
    assert not exit_code


def transcode_video(input_path, size, output_path, *, start=0, frame_count=None):
    """Resize a video from `start` seconds on, encode it as H.264, and return `output_path`.

    With `frame_count`, the output has that many frames, and the input is looped if necessary.
    """

    def decode_frames():
        while True:
            with av.open(input_path) as reader:
                yield from (frame for frame in reader.decode(video=0) if frame.time >= start)
            if not frame_count:
                return

    with av.open(input_path) as reader, av.open(output_path, "w") as writer:
        frame_rate = reader.streams.video[0].average_rate
        stream = writer.add_stream("libx264", frame_rate, {"preset": "veryfast"})
        stream.cctx.width, stream.cctx.height = size
        # Cameras encode one slice per frame, whereas slice threading would produce several.
        stream.cctx.thread_type = "FRAME"
        for index, frame in enumerate(islice(decode_frames(), frame_count)):
            frame.pict_type, frame.pts, frame.time_base = 0, index, 1 / frame_rate
            writer.mux(stream.encode(frame))
        writer.mux(stream.encode())
    return output_path


def format_ranking(rows):
    """Yield table rows, from the highest ratio of our time to the baseline's to the lowest.

    Each input row is (labels, our seconds per frame, the baseline's seconds, *extra cells).
    """
    for labels, seconds, baseline, *cells in sorted(rows, key=lambda row: -row[1] / row[2]):
        ratio = f"{seconds / baseline:.2f}×"
        yield *labels, format_milliseconds(seconds), format_milliseconds(baseline), ratio, *cells


def format_milliseconds(seconds):
    decimals = 3 if seconds < 1e-3 else 2 if seconds < 0.01 else 1
    return f"{seconds * 1e3:.{decimals}f}"
