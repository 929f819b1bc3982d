"""Print Markdown tables of batch scaling, and of the hardware for 1,000 cameras. Linux only.

python benchmarks/batch.py workers VIDEO [--copies 8]
python benchmarks/batch.py inputs [--counts 1000 10000]
python benchmarks/batch.py site VIDEO...
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import figureground as fg
from figureground.outputs import VideoWriter

CAMERA_COUNT, CAMERA_FPS = 1000, 15

# Each measurement runs in a new process, to isolate its peak memory. Unlike `ru_maxrss`, VmHWM is
# not inherited from the parent process.
DRIVER_PROGRAM = """
import json, re, resource, sys, time
import figureground as fg
summary = fg.batch(sys.argv[1], sys.argv[2], workers=int(sys.argv[3]))
assert summary.complete
workers = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps({
    "frames": summary.frames,
    "cpu": time.process_time() + workers.ru_utime + workers.ru_stime,
    "driver_mb": int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024,
    "worker_mb": workers.ru_maxrss / 1024,
}))
"""


def measure_batch(directory, workers):
    """Time a batch, including start-up, on one core per worker. The driver shares those cores."""
    cores = sorted(os.sched_getaffinity(0))[:workers]
    start = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", DRIVER_PROGRAM, directory / "in", directory / "out", str(workers)],
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    return json.loads(output) | {"seconds": time.perf_counter() - start}


def reset_inputs(directory, video, copies):
    """Empty `directory`, then put `copies` copies of `video` in its subdirectory "in"."""
    shutil.rmtree(directory)
    (directory / "in").mkdir(parents=True)
    for number in range(copies):
        shutil.copy(video, directory / "in" / f"{number}{Path(video).suffix}")


def print_row(*cells, header=False):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    if header:
        print("|---" * len(cells) + "|")


def benchmark_worker_count(options, directory):
    print_row("Workers", "Seconds", "CPU seconds", "Against one", header=True)
    seconds = []
    for workers in (1, 2):
        reset_inputs(directory, options.video, options.copies)
        result = measure_batch(directory, workers)
        seconds.append(result["seconds"])
        speedup = seconds[0] / seconds[-1]
        print_row(workers, f"{seconds[-1]:.1f}", f"{result['cpu']:.1f}", f"{speedup:.2f}×")


def benchmark_input_count(options, directory):
    with tempfile.NamedTemporaryFile(suffix=".mp4") as tiny_video:
        with VideoWriter(tiny_video.name, 30) as video:
            for _ in range(2):
                video.write(np.full((16, 16, 3), 90, np.uint8))
        fg.run(tiny_video.name, events=directory / "warm-up.csv")
        print_row("Inputs", "Seconds", "CPU seconds", "Driver, MB", "Again, seconds", header=True)
        for count in options.counts:
            reset_inputs(directory, tiny_video.name, count)
            first, rerun = measure_batch(directory, 2), measure_batch(directory, 2)
            print_row(
                f"{count:,}",
                f"{first['seconds']:.1f}",
                f"{first['cpu']:.1f}",
                f"{first['driver_mb']:.0f}",
                f"{rerun['seconds']:.1f}",
            )


def measure_decoding(video):
    """Return the frame shape of `video`, and the frames per second that one core decodes."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    start = time.process_time()
    shapes = [frame.shape for frame in fg.open(video)]
    seconds = time.process_time() - start
    os.sched_setaffinity(0, cores)
    return shapes[0], len(shapes) / seconds


def estimate_site_capacity(options, directory):
    print_row(
        *("Video", "Size", "Mbit/s", "Frames a second a core", "Decoding alone"),
        *("Decoding fraction", "Worker, MB", f"Cores for {CAMERA_COUNT:,} cameras"),
        *("Of which decode", "Memory, GB"),
        header=True,
    )
    for video in options.videos:
        (height, width), decode_fps = measure_decoding(video)
        # The difference in CPU time between two batches excludes worker start-up.
        reset_inputs(directory, video, 2)
        baseline = measure_batch(directory, 2)
        reset_inputs(directory, video, options.copies)
        result = measure_batch(directory, 2)
        frames = result["frames"] / options.copies
        fps_per_core = (result["frames"] - baseline["frames"]) / (result["cpu"] - baseline["cpu"])
        required_fps = CAMERA_COUNT * CAMERA_FPS
        print_row(
            Path(video).name,
            f"{width}×{height}",
            f"{Path(video).stat().st_size * 8 / frames * CAMERA_FPS / 1e6:.1f}",
            *(f"{fps_per_core:,.0f}", f"{decode_fps:,.0f}", f"{fps_per_core / decode_fps:.0%}"),
            f"{result['worker_mb']:.0f}",
            *(f"{required_fps / fps_per_core:.0f}", f"{required_fps / decode_fps:.0f}"),
            f"{required_fps / fps_per_core * result['worker_mb'] / 1024:.1f}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    workers = commands.add_parser("workers", help="the speedup from a second worker")
    workers.add_argument("video")
    workers.add_argument("--copies", type=int, default=8)
    workers.set_defaults(command=benchmark_worker_count)
    inputs = commands.add_parser("inputs", help="scaling with the number of inputs")
    inputs.add_argument("--counts", nargs="+", type=int, default=[1000, 10_000])
    inputs.set_defaults(command=benchmark_input_count)
    site = commands.add_parser("site", help=f"cores and memory for {CAMERA_COUNT:,} cameras")
    site.add_argument("videos", nargs="+")
    site.add_argument("--copies", type=int, default=6)
    site.set_defaults(command=estimate_site_capacity)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory:
        # Fill the kernel cache first: compilation happens once per machine, not once per batch.
        for video in vars(options).get("videos") or filter(None, [vars(options).get("video")]):
            fg.run(video, end=3, events=Path(directory, "warm-up.csv"), force=True)
        options.command(options, Path(directory))


if __name__ == "__main__":
    main()
