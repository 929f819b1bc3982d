"""Accuracy and speed of `fg.stereo.disparity` against OpenCV's matchers, as Markdown tables.

    python benchmarks/stereo.py MIDDLEBURY [--sizes 640x480x64] [--threads 1 2] [--no-avx512]

MIDDLEBURY contains the directories cones, teddy, tsukuba and venus, each with imL.png, imR.png,
groundtruth.png and nonocc.png. Every matcher gets the same gray images, and the same settings for
both tables. The matchers are interleaved, so drift in the machine's speed affects them equally.
"""

import argparse
import os
import time
from pathlib import Path

# For each pair: the scale factor of groundtruth.png, and the number of disparities to search.
PAIRS = {"cones": (4, 64), "teddy": (4, 64), "tsukuba": (16, 16), "venus": (8, 32)}
FIGUREGROUND = "figureground"
# Both libraries load these environment variables when they are imported.
WITHOUT_AVX512 = {
    "OPENCV_CPU_DISABLE": "AVX512F,AVX512-SKX",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("middlebury", type=Path)
    parser.add_argument("--sizes", nargs="+", default=["640x480x64"], metavar="WxHxDISPARITIES")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--no-avx512", action="store_true", help="compile for AVX2")
    return parser.parse_args()


def create_matchers(disparity_count, threads):
    """Return a dict of functions `(left, right)`. OpenCV's disparities are scaled by 16."""
    import cv2

    import figureground as fg

    cv2.setNumThreads(threads)

    def create_sgbm(mode):
        checks = {"disp12MaxDiff": 1, "uniquenessRatio": 10}
        return cv2.StereoSGBM_create(
            0, disparity_count, 5, P1=200, P2=800, mode=mode, **checks
        ).compute

    return {
        FIGUREGROUND: lambda left, right: fg.stereo.disparity(
            left, right, disparity_count, threads=threads
        ),
        "SGBM": create_sgbm(cv2.STEREO_SGBM_MODE_SGBM),
        "SGBM 3-way": create_sgbm(cv2.STEREO_SGBM_MODE_SGBM_3WAY),
        "Block matcher": cv2.StereoBM_create(disparity_count, 9).compute,
    }


def read_gray_images(directory, *names):
    import cv2

    return [cv2.imread(str(directory / f"{name}.png"), cv2.IMREAD_GRAYSCALE) for name in names]


def print_table(columns, rows):
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def measure_accuracy(middlebury):
    """Yield each matcher's density, and the fraction of its valid pixels with an error above 1."""
    import numpy as np

    scores = {}
    for pair, (scale, disparity_count) in PAIRS.items():
        *views, ground_truth, nonoccluded = read_gray_images(
            middlebury / pair, "imL", "imR", "groundtruth", "nonocc"
        )
        for name, match in create_matchers(disparity_count, 1).items():
            if name == FIGUREGROUND:
                disparities = match(*views)
            else:
                # OpenCV leaves a band on the left unmatched, unless the images are padded.
                padded = (np.pad(view, ((0, 0), (disparity_count, 0)), "edge") for view in views)
                disparities = match(*padded)[:, disparity_count:] / 16
            errors = np.abs(disparities - ground_truth / scale)[
                (nonoccluded == 255) & (disparities >= 0)
            ]
            density = errors.size / np.count_nonzero(nonoccluded == 255)
            scores.setdefault(name, []).append((density, np.mean(errors > 1)))
    for name, pair_scores in scores.items():
        columns = [*pair_scores, np.mean(pair_scores, axis=0)]
        yield [name, *(f"{density:.3f}, {error_rate:.1%}" for density, error_rate in columns)]


def measure_speed(middlebury, size, threads, rounds):
    import cv2
    import numpy as np

    width, height, disparity_count = map(int, size.split("x"))
    pairs = [
        [
            cv2.resize(view, (width, height))
            for view in read_gray_images(middlebury / pair, "imL", "imR")
        ]
        for pair in PAIRS
    ]
    matchers = create_matchers(disparity_count, threads)
    seconds = {name: [] for name in matchers}
    for views in pairs * rounds:
        for name, match in matchers.items():
            start_time = time.perf_counter()
            match(*views)
            seconds[name].append(time.perf_counter() - start_time)
    baseline, *opencv_medians = (np.median(times) for times in seconds.values())
    cells = [f"{median * 1e3:.1f} ms ({median / baseline:.1f}×)" for median in opencv_medians]
    return [f"{width}×{height}", disparity_count, threads, f"{baseline * 1e3:.1f} ms", *cells]


def main():
    options = parse_arguments()
    if options.no_avx512:
        os.environ |= WITHOUT_AVX512
    print_table(["Matcher", *PAIRS, "Mean"], measure_accuracy(options.middlebury))
    print_table(
        ["Size", "Disparities", "Threads", *create_matchers(16, 1)],
        (
            measure_speed(options.middlebury, size, threads, options.rounds)
            for size in options.sizes
            for threads in options.threads
        ),
    )


if __name__ == "__main__":
    main()
