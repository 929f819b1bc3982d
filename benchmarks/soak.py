"""Check that memory and speed stay constant, and the model finite, over a long run. Linux only.

    python benchmarks/soak.py [--methods auto harville] [--frames 100000] [--size 160x120]

The input is a noisy RGB-D room with a moving object, illumination changes and camera shifts. Times
are the CPU time of `apply` on one thread. The first tenth of the run includes JIT compilation and
is excluded. The exit code is 1 if any method fails.
"""

import argparse
import copy
import mmap
import sys
import time
from pathlib import Path

import numpy as np

import figureground as fg
from figureground import scenes
from figureground._methods import METHODS

SEGMENT_COUNT = 10
PERIOD_FRAMES = 2500
"""The period of the input, which repeats so that every segment has the same workload."""
MAX_GROWTH_MB = 2.0
MAX_SLOWDOWN = 1.5


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--methods", nargs="+", default=["auto", "harville"], choices=METHODS)
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--size", default="160x120")
    return parser.parse_args()


def generate_frames(width, height):
    """Yield (color, depth) pairs indefinitely."""
    background = scenes.Scene([scenes.office()], duration=1, size=(width, height)).frame(0)
    rng = np.random.default_rng(0)
    noise_frames = rng.standard_normal((31, height, width, 4), np.float32)
    while True:
        for index in range(PERIOD_FRAMES):
            color = np.float32(background.color)
            meters = np.array(background.true_depth, np.float32)
            left = index % 250 * width // 150
            object_box = np.s_[height // 3 :, left : left + width // 8]
            color[object_box], meters[object_box] = (150, 40, 30), 1.5
            if 600 <= index < 1100:  # dimmed light
                color *= 0.6
            if 1600 <= index < 2000:  # shifted camera
                color, meters = (np.roll(image, width // 8, axis=1) for image in (color, meters))
            noise = noise_frames[rng.integers(len(noise_frames))]
            depth = np.uint16(1000 * meters + 10 * noise[..., 3].clip(0)) * (noise[..., 3] < 2)
            yield np.uint8((color + 2 * noise[..., :3]).clip(0, 255)), depth


def get_resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6


def run_soak_test(method, frames, frame_count):
    """Return µs per frame, resident MB, and whether the model stayed finite.

    The first two are lists with one value per segment, without the first segment.
    """
    subtractor, segment_length = fg.Subtractor(method, threads=1), frame_count // SEGMENT_COUNT
    microseconds, resident_mb, is_finite = [], [], True
    for _ in range(SEGMENT_COUNT):
        seconds = 0.0
        for _ in range(segment_length):
            color, depth = next(frames)
            start_time = time.thread_time()
            subtractor.apply(color, depth if METHODS[method].uses_depth else None)
            seconds += time.thread_time() - start_time
        try:
            # A copy serializes and loads the model, and loading validates every value.
            copy.deepcopy(subtractor)
        except fg.Error:
            is_finite = False
        microseconds.append(1e6 * seconds / segment_length)
        resident_mb.append(get_resident_mb())
    return microseconds[1:], resident_mb[1:], is_finite


def main():
    options = parse_arguments()
    print("| Method | µs per frame, by tenth | Memory, first and last | Finite | Passed |")
    print("|---" * 5 + "|")
    any_failed = False
    for method in options.methods:
        frames = generate_frames(*map(int, options.size.split("x")))
        microseconds, resident_mb, is_finite = run_soak_test(method, frames, options.frames)
        is_steady = np.median(microseconds[-3:]) < MAX_SLOWDOWN * np.median(microseconds[:3])
        passed = is_finite and is_steady and resident_mb[-1] - resident_mb[0] < MAX_GROWTH_MB
        times = " ".join(f"{value:.0f}" for value in microseconds)
        memory = f"{resident_mb[0]:.1f} MB, {resident_mb[-1]:.1f} MB"
        print(f"| {method} | {times} | {memory} | {is_finite} | {passed} |", flush=True)
        any_failed |= not passed
    return int(any_failed)


if __name__ == "__main__":
    sys.exit(main())
