"""Benchmarks of the sources: read speed, registration speed, memory use and YUV input accuracy.

    python benchmarks/sources.py speed VIDEO... [--sizes 160x120 3840x2160] [--only JPEG]
    python benchmarks/sources.py registration
    python benchmarks/sources.py memory [--frames 100000]
    python benchmarks/sources.py phone LABELED [--methods auto harville]

Each command prints a Markdown table.

`speed` writes each VIDEO in every format and size, with simulated depth, and sorts the sources by
their time relative to a baseline. Times are the CPU time of all threads in milliseconds per frame,
including opening. The last column is a complete `figureground run` on the same files.

`memory` reads the resident set size from /proc, so it requires Linux.

`phone` encodes a dataset in the formats that phones record, and compares the F-measure on the
decoder's YUV planes with that on BGR. LABELED is a dataset that `figureground evaluate` accepts.
"""

import os
import shutil
import tempfile
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
from formats import FORMATS, read_video_with_opencv, recording_writers, synthetic_media
from harness import (
    format_milliseconds,
    format_ranking,
    make_cpu_timer,
    make_video_parser,
    run_cli,
    time_interleaved,
    transcode_video,
)
from stereo import print_table

import figureground as fg
from figureground.evaluation import Counts
from figureground.evaluation.datasets import find_dataset
from figureground.frame import CameraModel, Intrinsics
from figureground.sources.rgbd.calibration import make_pose
from figureground.sources.rgbd.registration import Registration

PIXELS_PER_CLIP = 6e6
MIN_FRAMES, MAX_FRAMES = 2, 80
TIME_LIMIT_SECONDS = 0.6
KINECT_DISTORTION = (0.548, -0.021, 0, 0, -0.0027, 0.89, 0.086, -0.0139)
COLOR_DISTORTION = (-0.055, 0.065, 0.0003, 0.0007, -0.021)
# The depth camera's width, height, focal length and distortion, and the color focal length.
DEPTH_CAMERAS = {
    "Azure Kinect": ((640, 576, 505, KINECT_DISTORTION), 612),
    "RealSense D435": ((1280, 720, 645), 920),
    "RealSense D455": ((1280, 720, 645), 640),
}
RECORDING_WRITERS = {
    "MP4": lambda path, color, _: synthetic_media.write_video(path.with_suffix(".mp4"), color),
    "Azure Kinect": lambda path, color, depth: recording_writers.write_kinect(
        path.with_suffix(".mkv"), color, [np.resize(depth[0], (16, 16))] * len(depth)
    ),
    "ROS 1": lambda path, *images: recording_writers.write_bag(path.with_suffix(".bag"), *images),
    "ROS 2, SQLite": recording_writers.write_bag,
    "ROS 2, MCAP": partial(recording_writers.write_bag, storage="MCAP"),
}
PHONE_ENCODINGS = {
    "BT.601": {"colorspace": "itu601"},
    "BT.601 full": {"colorspace": "itu601", "full_range": True},
    "BT.709": {"colorspace": "itu709"},
    "BT.709 full, rotated": {"colorspace": "itu709", "full_range": True, "rotation": 90},
    "10-bit": {"colorspace": "itu709", "pixel_format": "yuv420p10le"},
}


def make_camera(width, height, focal_length, distortion=()):
    intrinsics = Intrinsics(focal_length, focal_length, width / 2, height / 2)
    return CameraModel(intrinsics, width, height, distortion)


def simulate_depth(width, height):
    """Return noisy depth in millimeters of boxes in front of a slanted wall.

    Every pixel is valid, because invalid pixels are faster to process.
    """
    rng = np.random.default_rng(0)
    depth = np.tile(np.linspace(2000, 4000, width), (height, 1))
    for left, top, distance in rng.random((12, 3)) * (width, height, 1000):
        depth[int(top) :, int(left) :][: height // 4, : width // 8] = 700 + distance
    return rng.normal(depth, 4e-6 * depth**2).astype(np.uint16)


def consume_frames(read_frames, *args, **kwargs):
    deque(read_frames(*args, **kwargs), 0)


def read_bgr_images(input):
    return (frame.color for frame in fg.open(input))


def measure_read_speed(input_video, size, options, directory):
    """Yield one table row per format, for `input_video` resized to `size`."""
    frame_count = int(np.clip(PIXELS_PER_CLIP / np.prod(size), MIN_FRAMES, MAX_FRAMES))
    clip = transcode_video(
        input_video, size, directory / "clip.mp4", start=options.start, frame_count=frame_count
    )
    color_images = list(read_video_with_opencv(clip))
    depth_images = [simulate_depth(*size)] * frame_count
    for index, ((format_name, baseline_name), prepare_format) in enumerate(FORMATS.items()):
        if options.only and options.only not in format_name:
            continue
        arguments, read_baseline = prepare_format(
            directory / str(index), clip, color_images, depth_images
        )
        read_frames = read_bgr_images if "BGR" in format_name else fg.open
        candidates = {
            "figureground": make_cpu_timer(consume_frames, read_frames, **arguments),
            "baseline": make_cpu_timer(consume_frames, read_baseline),
        }
        seconds, baseline_seconds = time_interleaved(
            candidates, options.rounds, TIME_LIMIT_SECONDS
        ).values()
        inputs = [arguments.pop("input")] if "input" in arguments else []
        command_seconds = make_cpu_timer(run_cli, *inputs, **arguments)()
        yield (
            (format_name, input_video.stem, "{}×{}".format(*size), baseline_name),
            seconds / frame_count,
            baseline_seconds / frame_count,
            format_milliseconds(command_seconds / frame_count),
        )


def print_speed_table(options, directory):
    cases = [(input_video, size) for input_video in options.videos for size in options.sizes]
    rows_by_case = []
    # The first case also runs as a warm-up, which compiles or loads the kernels.
    for input_video, size in cases[:1] + cases:
        (scratch_directory := directory / "scratch").mkdir()
        rows_by_case.append(list(measure_read_speed(input_video, size, options, scratch_directory)))
        shutil.rmtree(scratch_directory)
    columns = "Source", "Video", "Size", "Baseline", "Time, ms", "Baseline, ms", "Ratio", "Run, ms"
    print_table(columns, format_ranking(row for rows in rows_by_case[1:] for row in rows))


def measure_registration_speed(rounds=50):
    """Yield one table row per depth camera."""
    pose = make_pose(cv2.Rodrigues(np.array([0.01, 0.01, 0.01]))[0], (0.03, 0.002, 0.004))
    for name, (depth_parameters, color_focal_length) in DEPTH_CAMERAS.items():
        color_camera = make_camera(1280, 720, color_focal_length, COLOR_DISTORTION)
        registration = Registration(make_camera(*depth_parameters), color_camera, pose)
        depth, durations = simulate_depth(*depth_parameters[:2]), []
        for _ in range(rounds):
            start_time = time.thread_time()
            registration(depth)
            durations.append(time.thread_time() - start_time)
        yield name, "{}×{}".format(*depth_parameters), f"{1 / np.median(durations):.0f}"


def measure_resident_size(path, frame_count):
    """Return the resident set size at the last frame, while the recording is still open."""
    with fg.open(path) as source:
        next(frame for frame in source if frame.index == frame_count - 1)
        page_count = int(Path("/proc/self/statm").read_text().split()[1])
    return f"{page_count * os.sysconf('SC_PAGE_SIZE') / 1e6:.0f} MB"


def measure_memory(frame_counts, directory):
    """Yield one table row per format, with the resident set size for each of `frame_counts`."""
    color = synthetic_media.make_numbered_color(1, 16, 12)
    depth = synthetic_media.make_numbered_depth(1, 16, 12)
    for index, (name, write_recording) in enumerate(RECORDING_WRITERS.items()):
        resident_sizes = []
        for count in frame_counts:
            path = write_recording(directory / f"{index}-{count}", color * count, depth * count)
            # Measure in a new process, whose heap has no free memory left over from writing.
            with ProcessPoolExecutor(max_tasks_per_child=1) as pool:
                resident_sizes.append(pool.submit(measure_resident_size, path, count).result())
        yield name, *resident_sizes


def compute_f_measures(path, ground_truths, method):
    """Return the F-measures on frames from `fg.open`, and on FFmpeg's 8-bit BGR conversion."""
    subtractors = [fg.Subtractor(method), fg.Subtractor(method)]
    confusion_matrices = [Counts(), Counts()]
    with av.open(path) as container:
        frames = zip(fg.open(path), container.decode(), ground_truths, strict=True)
        for frame, video_frame, ground_truth in frames:
            bgr = np.rot90(video_frame.to_ndarray(format="bgr24"), video_frame.rotation // 90)
            for index, image in enumerate((frame, bgr)):
                mask = subtractors[index].apply(image)
                if ground_truth is not None:
                    confusion_matrices[index] += Counts.of(mask, ground_truth)
    return [matrix.f_measure for matrix in confusion_matrices]


def measure_phone_accuracy(dataset_paths, methods, directory):
    """Yield one table row per phone encoding and method."""
    sequences = find_dataset(dataset_paths).sequences
    scores = {(encoding, method): [] for encoding in PHONE_ENCODINGS for method in methods}
    for sequence in sequences:
        samples = [
            (sample.frame.color, sample.truth) for sample in sequence.iter_frames(depth=False)
        ]
        images, ground_truths = zip(*samples, strict=True)
        for encoding, options in PHONE_ENCODINGS.items():
            quarter_turns = -options.get("rotation", 0) // 90
            path = synthetic_media.write_video(
                directory / "phone.mp4",
                [np.rot90(image, quarter_turns).copy() for image in images],
                options={"preset": "ultrafast", "crf": "18"},
                **options,
            )
            for method in methods:
                scores[encoding, method].append(compute_f_measures(path, ground_truths, method))
    for labels, score_pairs in scores.items():
        differences = np.subtract(*np.transpose(score_pairs))
        max_index = np.abs(differences).argmax()
        means = (f"{mean:.4f}" for mean in np.mean(score_pairs, axis=0))
        yield *labels, *means, f"{differences[max_index]:+.4f} ({sequences[max_index].name})"


def main():
    parser = make_video_parser(__doc__, ["speed", "registration", "memory", "phone"])
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--methods", nargs="+", default=["auto"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        if options.table == "speed":
            print_speed_table(options, directory)
        elif options.table == "registration":
            columns = ["Camera", "Depth", "Frames per second at 1280×720"]
            print_table(columns, measure_registration_speed())
        elif options.table == "memory":
            frame_counts = options.frames // 10, options.frames
            columns = ["Format", *(f"{count:,} frames" for count in frame_counts)]
            print_table(columns, measure_memory(frame_counts, directory))
        else:
            columns = ["Video", "Method", "Mean F", "Mean F from BGR", "Largest difference"]
            rows = measure_phone_accuracy(options.videos, options.methods, directory)
            print_table(columns, rows)


if __name__ == "__main__":
    main()
