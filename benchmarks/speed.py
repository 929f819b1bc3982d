"""Frame rates of `apply` against OpenCV's MOG2, as a Markdown table.

    python benchmarks/speed.py VIDEO[,DEPTH]... [--methods harville harville-fast] [--no-avx512]

The methods are interleaved on blocks of frames, so that drift in the machine's speed affects them
equally. MOG2 receives only color, and its shadow detection is disabled.
"""

import argparse
import os
import time
from itertools import islice
from pathlib import Path

BLOCK_LENGTH = 25
DEFAULT_SIZES = ["320x240", "640x480", "1920x1080"]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", nargs="+", metavar="VIDEO[,DEPTH]")
    parser.add_argument("--methods", nargs="+", default=["harville", "harville-fast"])
    parser.add_argument("--sizes", nargs="+", default=DEFAULT_SIZES)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--frames", type=int, default=350)
    parser.add_argument("--cleanup", action="store_true", help="enable mask cleanup in our methods")
    parser.add_argument("--busy", action="store_true", help="make half of each frame foreground")
    parser.add_argument("--no-avx512", action="store_true", help="compile for AVX2")
    return parser.parse_args()


def add_moving_bands(frames):
    """After the first block, cover half of each frame with four moving bands of its negative."""
    import numpy as np

    for frame in frames[BLOCK_LENGTH:]:
        width = frame.shape[1]
        bands = (np.arange(width) + frame.index * width // 100) * 8 // width % 2 == 0
        frame.color = np.where(bands[:, None], 255 - frame.color[::-1], frame.color)


def time_frames(frames, size, thread_count, methods, cleanup):
    """Return each method's seconds per frame, without the first block, which is the warm-up."""
    import cv2

    import figureground as fg
    from figureground._methods import METHODS

    cv2.setNumThreads(thread_count)
    mog2 = cv2.createBackgroundSubtractorMOG2(detectShadows=False)
    candidates = {"MOG2": lambda color, depth: mog2.apply(color)}
    for name in methods:
        apply = fg.Subtractor(name, threads=thread_count, cleanup=cleanup).apply
        color_only = not METHODS[name].uses_depth
        candidates[name] = (lambda color, _, apply=apply: apply(color)) if color_only else apply

    def resize_frame(frame):
        color = cv2.resize(frame.color, size)
        if frame.depth is None:
            return color, None
        return color, cv2.resize(frame.depth, size, interpolation=cv2.INTER_NEAREST)

    seconds = {name: [] for name in candidates}
    for first_index in range(0, len(frames), BLOCK_LENGTH):
        block = [resize_frame(frame) for frame in frames[first_index : first_index + BLOCK_LENGTH]]
        for name, apply in candidates.items():
            for images in block:
                start_time = time.perf_counter()
                apply(*images)
                seconds[name].append(time.perf_counter() - start_time)
    return {name: times[BLOCK_LENGTH:] for name, times in seconds.items()}


def main():
    options = parse_arguments()
    if options.no_avx512:
        # Both libraries read these environment variables when they are imported.
        os.environ |= {
            "NUMBA_CPU_NAME": "haswell",
            "NUMBA_CPU_FEATURES": "",
            "OPENCV_CPU_DISABLE": "AVX512F,AVX512-SKX",
        }
    import numpy as np

    import figureground as fg

    columns = ["Clip", "Size", "Threads", "MOG2, ns a pixel", *options.methods]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for clip in options.clips:
        video, _, depth = clip.partition(",")
        with fg.open(video, depth=depth or None) as source:
            frames = list(islice(source, options.frames))
        if options.busy:
            add_moving_bands(frames)
        name = Path(video).parent.name if Path(video).stem == "input" else Path(video).stem
        for size in options.sizes:
            width, height = map(int, size.split("x"))
            for thread_count in options.threads:
                seconds = time_frames(
                    frames, (width, height), thread_count, options.methods, options.cleanup
                )
                baseline = np.mean(seconds.pop("MOG2"))
                nanoseconds_per_pixel = f"{baseline / width / height * 1e9:.1f}"
                cells = [name, f"{width}×{height}", thread_count, nanoseconds_per_pixel]
                cells += [
                    f"{baseline / np.mean(times):.1f}× "
                    f"(p99 {np.percentile(times, 99) * 1e3:.2f} ms)"
                    for times in seconds.values()
                ]
                print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
