"""Run the GPU tests on a real GPU, then time every method on a generated scene.

    python benchmarks/gpu.py [--size 1920x1080] [--frames 1000] [--no-tests]

Prints a Markdown table. docs/gpu.md explains its columns.
"""

import argparse
import os
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

import numpy as np

import figureground as fg
from figureground import scenes
from figureground._jit.simd import LANE_COUNT
from figureground._methods import METHODS

FPS = 30
DISTINCT_FRAME_COUNT = 32
"""At 1080p, these frames are several times larger than the cache of any GPU."""
WARMUP_FRAME_COUNT = 5 * FPS
"""These frames compile the kernels and fill the memory pool, and are not timed."""
COLUMNS = (
    "Method",
    "IoU with the CPU",
    "Per-pixel stages, fps",
    "Bandwidth share",
    "`cleanup=False`, fps",
    "Defaults, fps",
    "From NumPy, fps",
    "CPU, fps",
)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", default="1920x1080")
    parser.add_argument("--frames", type=int, default=1000)
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--no-tests", action="store_true")
    return parser.parse_args()


def render_frames(size):
    """Return (color, depth) pairs: an empty room, and then people who cross it."""
    scene = scenes.make("walk", size=size, fps=FPS)
    indices = [0, *range(6 * FPS, 6 * FPS + DISTINCT_FRAME_COUNT)]
    return [(frame.color, frame.depth) for frame in map(scene.frame, indices)]


def cycle_frames(frames):
    """Yield the first frame once, and then the others forward and backward without end."""
    yield frames[0]
    yield from cycle(frames[1:] + frames[-2:1:-1])


def compute_cpu_gpu_iou(method, frames):
    intersection = union = 0
    on_cpu, on_gpu = fg.Subtractor(method), fg.Subtractor(method, device="cuda")
    for frame in frames:
        cpu_mask, gpu_mask = on_cpu.apply(*frame), on_gpu.apply(*frame)
        intersection += np.count_nonzero(cpu_mask & gpu_mask)
        union += np.count_nonzero(cpu_mask | gpu_mask)
    return intersection / union


def prepare_benchmark(method, frames, out, **settings):
    """Return a warmed-up subtractor, and a function that times it on `count` frames, in fps."""
    from numba import cuda

    subtractor, frame_iterator = fg.Subtractor(method, **settings), cycle_frames(frames)

    def measure_fps(count):
        start_time = time.perf_counter()
        for frame in islice(frame_iterator, count):
            subtractor.apply(*frame, out=out)
        cuda.synchronize()
        return count / (time.perf_counter() - start_time)

    measure_fps(WARMUP_FRAME_COUNT)
    return subtractor, measure_fps


def measure_kernel_seconds(measure_fps, count):
    """Return the kernel seconds per frame, from CUDA events recorded around each launch."""
    from numba import cuda

    from figureground._backend.cuda import driver, launcher

    events = []

    def call_with_timing(name, *arguments):
        if name != "cuLaunchKernel":
            return driver.call_driver(name, *arguments)
        stream, (start, end) = cuda.external_stream(arguments[8]), (cuda.event(), cuda.event())
        start.record(stream)
        driver.call_driver(name, *arguments)
        end.record(stream)
        return events.append((start, end))

    with mock.patch.object(launcher, "call_driver", call_with_timing):
        measure_fps(count)
    return sum(start.elapsed_time(end) for start, end in events) / 1000 / count


def estimate_min_bytes(subtractor, frame):
    """Return a lower bound on the bytes of memory traffic per frame."""
    model = subtractor._model
    input_bytes = sum(image.nbytes for image in frame if image is not None)
    pixel_count = model.shape.height * model.shape.width
    if subtractor.method == "auto":
        # It reads two of every `scale` rows and writes the mask. Its working image fits in a cache.
        return input_bytes * min(1, 2 / model._geometry.scale) + pixel_count
    # The mask is written, and every pixel matches its first component.
    bytes_per_pixel = 1
    for name, array in model.buffers._asdict().items():
        if len(array):
            accesses_per_frame = 1 if name == "bounds_cache" else 2 / model.tile_layout.group_count
            bytes_per_pixel += accesses_per_frame * array.itemsize / LANE_COUNT
    return input_bytes + bytes_per_pixel * pixel_count


def measure_method(method, frames, count, bandwidth):
    """Return the cells of one table row."""
    from numba import cuda

    if not METHODS[method].uses_depth:
        frames = [(color, None) for color, _ in frames]
    device_frames = [
        [None if image is None else cuda.to_device(image) for image in frame] for frame in frames
    ]
    out = cuda.device_array(frames[0][0].shape[:2], np.uint8)
    subtractor, measure_fps = prepare_benchmark(
        method, device_frames, out, device="cuda", cleanup=False
    )
    rates, seconds = [measure_fps(count)], measure_kernel_seconds(measure_fps, count)
    for source, target, device in (
        (device_frames, out, "cuda"),
        (frames, None, "cuda"),
        (frames, None, "cpu"),
    ):
        rates.append(prepare_benchmark(method, source, target, device=device)[1](-(-count // 5)))
    bandwidth_fraction = estimate_min_bytes(subtractor, frames[0]) / seconds / bandwidth
    cells = (
        f"{compute_cpu_gpu_iou(method, frames):.4f}",
        f"{1 / seconds:,.0f}",
        f"≥ {bandwidth_fraction:.0%}",
    )
    return f"`{method}`", *cells, *(f"{rate:,.0f}" for rate in rates)


def main():
    options = parse_arguments()
    try:
        fg.Subtractor(device="cuda")
    except fg.Error as error:
        sys.exit(str(error))
    if not options.no_tests:
        command = [sys.executable, "-m", "pytest", "tests/backend/cuda"]
        environment, root = os.environ | {"REAL_GPU": "1"}, Path(__file__).parents[1]
        if exit_status := subprocess.call(command, env=environment, cwd=root):
            sys.exit(exit_status)
    from numba import cuda

    device = cuda.get_current_device()
    # The clock is in kilohertz and the bus width in bits. There are two transfers per cycle.
    bandwidth = 2 * device.MEMORY_CLOCK_RATE * 1e3 * device.GLOBAL_MEMORY_BUS_WIDTH / 8
    width, height = map(int, options.size.split("x"))
    print(f"{device.name}, {bandwidth / 1e9:,.0f} GB/s, {width}×{height}\n")
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    frames = render_frames((width, height))
    for method in options.methods:
        print(
            "|",
            " | ".join(measure_method(method, frames, options.frames, bandwidth)),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main()
