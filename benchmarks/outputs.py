"""Benchmarks of each output against an OpenCV or NumPy baseline, and of how a run scales.

    python benchmarks/outputs.py speed VIDEO... [--sizes 160x120 3840x2160] [--only masks]
    python benchmarks/outputs.py growth VIDEO

Times are the CPU time of all threads, in milliseconds per frame, or per call for an output that is
written once. `speed` replays precomputed masks into each output, with the tracking that it needs,
and ranks the outputs by their time relative to the baseline. The baselines do less work: none
tracks, they receive BGR, and OpenCV's wheels encode MPEG-4 Part 2 instead of H.264. The baseline
of `clips` writes every frame, in an event or not. The last two columns are the overhead relative
to a run without outputs: from the replay, and from one measurement through the command line.

`growth` runs the command with every output, then on ten times the frames, and on ten times the
pixels. The start-up cost, measured on two small frames, is subtracted. It requires Linux.
"""

import copy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from harness import (
    COMMAND,
    format_ranking,
    make_cpu_timer,
    make_video_parser,
    options_to_flags,
    run_cli,
    time_interleaved,
    transcode_video,
)
from stereo import print_table

import figureground as fg
from figureground.outputs import OUTPUTS, ImageWriter
from figureground.runs import RunOptions, process
from figureground.tracking import Monitor

PIXELS_PER_CLIP = 30e6
MIN_FRAME_COUNT, MAX_FRAME_COUNT = 16, 300
TIME_LIMIT_SECONDS = 0.6
# A child's peak memory starts at its parent's size, so a small intermediate process launches it.
RESOURCE_USAGE_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)
"""


class Replay:
    """A stub subtractor that returns a video's precomputed masks."""

    disturbed = False

    def __init__(self, video, line):
        self.subtractor = fg.Subtractor()
        with fg.open(video) as source:
            self.fps, self.frames = source.fps, list(source)
        self.masks = [self.subtractor.apply(frame) for frame in self.frames]
        self.bgr_images = [copy.copy(frame).color for frame in self.frames]
        self.size = self.masks[0].shape[::-1]
        self._line = line

    def apply(self, frame):
        return self.masks[frame.index]

    def write_output(self, option, path):
        if option == "save_model":
            return self.subtractor.save(path)
        if option == "background":
            return ImageWriter(path).write(*self.subtractor.background())
        options = RunOptions(lines={"line": self._line} if option == "counts" else {})
        sink = OUTPUTS[option](path, self.fps, options)
        monitor = None
        if sink.needs_findings:
            monitor = Monitor(options, min_area=self.subtractor.settings.min_area, fps=self.fps)
        # A frame caches its BGR conversion, so each round needs fresh copies.
        frames = map(copy.copy, self.frames)
        return process(frames, self, [sink], lambda *_: None, monitor=monitor)


def write_opencv_video(replay, path, images, codec="mp4v"):
    fourcc = cv2.VideoWriter_fourcc(*codec)
    writer = cv2.VideoWriter(str(path), fourcc, replay.fps, replay.size, codec != "FFV1")
    assert writer.isOpened()
    for image in images:
        writer.write(image)
    writer.release()


def write_baseline_masks(replay, path):
    path.mkdir(exist_ok=True)
    for index, mask in enumerate(replay.masks):
        cv2.imwrite(str(path / f"{index}.png"), mask)


def write_baseline_mask_video(replay, path):
    write_opencv_video(replay, path, replay.masks, "FFV1")


def write_baseline_overlay(replay, path):
    def draw_overlay(bgr, mask):
        contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        tinted = cv2.addWeighted(bgr, 1, cv2.cvtColor(mask, cv2.COLOR_GRAY2BGR), 0.25, 0)
        return cv2.drawContours(tinted, contours, -1, (0, 255, 255))

    write_opencv_video(replay, path, map(draw_overlay, replay.bgr_images, replay.masks))


def write_baseline_clip(replay, path):
    write_opencv_video(replay, path.with_suffix(".mp4"), replay.bgr_images)


def write_baseline_background(replay, path):
    cv2.imwrite(str(path), replay.subtractor.background().color)


def write_baseline_model(replay, path):
    np.savez(path, **replay.subtractor.__getstate__())


def label_components(replay, _):
    for mask in replay.masks:
        cv2.connectedComponentsWithStats(mask)


# The output option, its filename, the name of the baseline, and the baseline.
CASES = [
    ("masks", "masks", "`cv2.imwrite`", write_baseline_masks),
    ("masks", "masks.mkv", "`cv2.VideoWriter`", write_baseline_mask_video),
    ("overlay", "overlay.mp4", "contours, `cv2.VideoWriter`", write_baseline_overlay),
    ("clips", "clips", "`cv2.VideoWriter`", write_baseline_clip),
    ("objects", "objects.csv", "`connectedComponentsWithStats`", label_components),
    ("events", "events.csv", "`connectedComponentsWithStats`", label_components),
    ("counts", "counts.csv", "`connectedComponentsWithStats`", label_components),
    ("background", "background.png", "`cv2.imwrite`", write_baseline_background),
    ("save_model", "model.npz", "`np.savez`", write_baseline_model),
]
WRITTEN_ONCE = "background", "save_model"


def make_center_line(size):
    """Return a horizontal counting line as a list of points, and as a `--line` value."""
    width, height = size
    return [(0, height // 2), (width, height // 2)], f"line=0,{height // 2},{width},{height // 2}"


def generate_speed_rows(source_video, size, options, directory):
    frame_count = int(np.clip(PIXELS_PER_CLIP / np.prod(size), MIN_FRAME_COUNT, MAX_FRAME_COUNT))
    video = transcode_video(
        source_video, size, directory / "clip.mp4", start=options.start, frame_count=frame_count
    )
    line, line_flag = make_center_line(size)
    replay = Replay(video, line)
    # Take the faster of two runs, since the first may compile a kernel.
    api_seconds, cli_seconds = (
        min(make_cpu_timer(entry_point, video)() for _ in range(2))
        for entry_point in (fg.run, run_cli)
    )
    for option, filename, baseline_name, baseline in CASES:
        if options.only and options.only not in filename:
            continue
        candidates = {
            "figureground": make_cpu_timer(replay.write_output, option, directory / filename),
            "baseline": make_cpu_timer(baseline, replay, directory / f"baseline-{filename}"),
        }
        seconds, baseline_seconds = time_interleaved(
            candidates, options.rounds, TIME_LIMIT_SECONDS
        ).values()
        cli_options = {option: directory / filename}
        if option == "counts":
            cli_options["line"] = line_flag
        cli_overhead = make_cpu_timer(run_cli, video, **cli_options)() / cli_seconds - 1
        call_count = 1 if option in WRITTEN_ONCE else frame_count
        yield (
            (f"`{filename}`", source_video.stem, "{}×{}".format(*size), baseline_name),
            seconds / call_count,
            baseline_seconds / call_count,
            f"{seconds / api_seconds:+.0%}",
            f"{cli_overhead:+.0%}",
        )


def benchmark_speed(options, directory):
    # Compile the kernels, or load them from the cache, outside the timings.
    video = transcode_video(
        options.videos[0], options.sizes[0], directory / "warmup.mp4", frame_count=100
    )
    fg.run(video, overlay=directory / "warmup.mkv", background=directory / "warmup.png")
    rows = []
    for source_video in options.videos:
        for size in options.sizes:
            (case_directory := directory / "case").mkdir()
            rows += generate_speed_rows(source_video, size, options, case_directory)
            shutil.rmtree(case_directory)
    columns = "Output", "Video", "Size", "Baseline", "figureground, ms", "Baseline, ms", "Ratio"
    print_table([*columns, "Added to `fg.run`", "Added to the command"], format_ranking(rows))


def measure_process(source_video, size, frame_count, directory):
    """Run the command with every output, and return its CPU seconds and peak megabytes."""
    video = transcode_video(source_video, size, directory / "clip.mp4", frame_count=frame_count)
    cli_options = {option: directory / filename for option, filename, *_ in CASES}
    cli_options["line"] = make_center_line(size)[1]
    command = [
        sys.executable,
        "-c",
        RESOURCE_USAGE_SCRIPT,
        *COMMAND,
        video,
        *options_to_flags(cli_options),
    ]
    stdout = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return np.array(stdout.splitlines()[-1].split(), float)


def benchmark_growth(options, directory):
    source_video, reference_usage = options.videos[0], None
    # Warm up the kernel cache.
    measure_process(source_video, (160, 120), 100, directory)
    startup_usage = measure_process(source_video, (160, 120), 2, directory)
    rows = []
    for size, frame_count in ((640, 360), 300), ((640, 360), 3000), ((2024, 1138), 300):
        usage = measure_process(source_video, size, frame_count, directory) - startup_usage
        if reference_usage is None:
            reference_usage = usage
        seconds, megabytes = usage
        ratios = (f"{ratio:.1f}×" for ratio in usage / reference_usage)
        rows.append(
            ["{}×{}".format(*size), frame_count, f"{seconds:.1f}", f"{megabytes:.0f}", *ratios]
        )
    print("Start-up: {:.1f} s, {:.0f} MB\n".format(*startup_usage))
    print_table(["Size", "Frames", "Seconds", "Peak, MB", "Time", "Memory"], rows)


BENCHMARKS = {"speed": benchmark_speed, "growth": benchmark_growth}

if __name__ == "__main__":
    arguments = make_video_parser(__doc__, list(BENCHMARKS)).parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        BENCHMARKS[arguments.table](arguments, Path(temporary_directory))
