"""Benchmarks of `run`: speed and counting accuracy, as Markdown tables.

    python benchmarks/events.py scan VIDEO --dvr-scan PATH [--heights 720 1080] [--minutes 3]
    python benchmarks/events.py outputs VIDEO...
    python benchmarks/events.py pipeline VIDEO...
    python benchmarks/events.py counts

`scan` times `run --events` and DVR-Scan as whole processes, on VIDEO looped and scaled.
`outputs` measures the time that each output adds to a run. `pipeline` compares a run with the
slower of decoding alone and `apply` alone. Timings are interleaved, and the median is reported.
`counts` measures the errors in counting simulated people who cross a line, most of them in pairs.
"""

import argparse
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import av
import numpy as np
from harness import COMMAND, measure_seconds, time_interleaved, transcode_video

import figureground as fg
from figureground.runs import RunOptions
from figureground.scenes import Camera, Look, Person, Route, Scene, office
from figureground.tracking import Monitor

OUTPUT_SETS = {
    "Objects, tracks and events": {"objects": "o.csv", "mot": "t.txt", "events": "e.csv"},
    "Masks, as PNG": {"masks": "masks"},
    "Masks, as .mkv": {"masks": "masks.mkv"},
}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", choices=list(BENCHMARKS))
    parser.add_argument("videos", nargs="*", type=Path)
    parser.add_argument("--dvr-scan", default="dvr-scan")
    parser.add_argument("--heights", nargs="+", type=int, default=[720, 1080])
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cache-directory", type=Path, help="keep the looped videos for reuse")
    return parser.parse_args()


def print_row(*cells, is_header=False):
    print("|", " | ".join(cells), "|" + ("\n" + "|---" * len(cells) + "|") * is_header, flush=True)


def make_looped_video(video, height, minutes, directory):
    """Repeat the video's packets without re-encoding, which would change the decoding cost."""
    output_path = directory / f"{video.stem}-{height}-{minutes:g}.mp4"
    if output_path.exists():
        return output_path
    with av.open(video) as reader:
        decoder = reader.streams.video[0].cctx
        size = round(decoder.width * height / decoder.height / 2) * 2, height
        needs_scaling = decoder.height != height
    video = transcode_video(video, size, directory / "scaled.mp4") if needs_scaling else video
    with av.open(video) as template, av.open(output_path, "w") as writer:
        original = template.streams.video[0]
        stream = writer.add_stream_from_template(original)
        loop_count = max(1, round(60 * minutes / (original.duration * original.time_base)))
        for loop_index in range(loop_count):
            with av.open(video) as reader:
                for packet in reader.demux(video=0):
                    if packet.size:
                        packet.pts += loop_index * original.duration
                        packet.dts += loop_index * original.duration
                        packet.stream = stream
                        writer.mux(packet)
    return output_path


def time_process(*command):
    return measure_seconds(partial(subprocess.run, command, check=True, capture_output=True))


def time_run(video, **outputs):
    return measure_seconds(partial(fg.run, video, force=True, **outputs))


def time_decoding(video):
    """Decoding uses one thread, unless the file's frames have several slices."""
    return measure_seconds(lambda: sum(1 for _ in fg.open(video)))


def time_apply(video):
    subtractor = fg.Subtractor(threads=1)
    return sum(measure_seconds(partial(subtractor.apply, frame)) for frame in fg.open(video))


def warm_up_and_probe(video):
    """Compile the kernels outside the timings, and return the frame size and the frame count."""
    fg.run(video, end=1, lines={"line": [(0, 0), (9, 9)]})
    with fg.open(video) as source:
        height, width = next(iter(source)).color.shape[:2]
        return f"{width}×{height}", source.frame_count


def benchmark_scan(options, directory):
    print_row("Video", "DVR-Scan", "`run --events`", "Ratio", "Decoding alone", is_header=True)
    cache_directory = options.cache_directory or directory
    for height in options.heights:
        video = make_looped_video(options.videos[0], height, options.minutes, cache_directory)
        command = *COMMAND, video, "--events", directory / "e.csv", "--force"
        # Warm up the kernel cache.
        time_process(*command, "--end", "1")
        candidates = {
            "dvr-scan": partial(time_process, options.dvr_scan, "--input", video, "--scan-only"),
            "figureground": partial(time_process, *command),
            "decoding": partial(time_decoding, video),
        }
        baseline_seconds, run_seconds, decode_seconds = time_interleaved(
            candidates, options.rounds
        ).values()
        print_row(
            f"{height}p",
            f"{baseline_seconds:.1f} s",
            f"{run_seconds:.1f} s",
            f"{baseline_seconds / run_seconds:.1f}×",
            f"{decode_seconds:.1f} s",
        )


def benchmark_outputs(options, directory):
    print_row("Size", "No outputs, ms a frame", *OUTPUT_SETS, is_header=True)
    for video in options.videos:
        size, frame_count = warm_up_and_probe(video)
        candidates = {}
        for name, filenames in {"baseline": {}, **OUTPUT_SETS}.items():
            paths = {option: directory / filename for option, filename in filenames.items()}
            candidates[name] = partial(time_run, video, **paths)
        baseline_seconds, *timings = time_interleaved(candidates, options.rounds).values()
        overheads = (f"{seconds / baseline_seconds - 1:+.0%}" for seconds in timings)
        print_row(size, f"{baseline_seconds / frame_count * 1e3:.2f}", *overheads)


def benchmark_pipeline(options, _):
    print_row("Size", "Decoding, ms a frame", "`apply`", "`run`", "Ratio", is_header=True)
    for video in options.videos:
        size, frame_count = warm_up_and_probe(video)
        timers = time_decoding, time_apply, time_run
        candidates = {timer: partial(timer, video) for timer in timers}
        *stage_seconds, run_seconds = timings = list(
            time_interleaved(candidates, options.rounds).values()
        )
        milliseconds = (f"{seconds / frame_count * 1e3:.2f}" for seconds in timings)
        print_row(size, *milliseconds, f"{run_seconds / max(stage_seconds):.2f}×")


def make_axial_lanes(rng, direction, z_range):
    """Return two lanes toward or away from the camera, close enough for arms to touch."""
    x = rng.uniform(-0.2, 0.2) + (-1.25 if direction > 0 else 0.5)
    spacing = rng.uniform(0.55, 0.75)
    return [[(x + lane * spacing, z) for z in z_range[::direction]] for lane in (0, 1)]


def make_lateral_lanes(rng, direction):
    """Return two lanes across the view, one behind the other."""
    z = rng.uniform(3.2, 4.4)
    return [[(x, z + 0.7 * lane) for x in (-4, 4)[::direction]] for lane in (0, 1)]


# The camera, the lane generator and the counting line of each view.
VIEWS = {
    "Along a hall": (Camera(), partial(make_axial_lanes, z_range=(0, 6)), [(0, 150), (320, 150)]),
    "Overhead": (
        Camera(4.5, 70, 66),
        partial(make_axial_lanes, z_range=(-1, 4.4)),
        [(0, 120), (320, 120)],
    ),
    "From the side": (Camera(), make_lateral_lanes, [(160, 0), (160, 240)]),
}


def make_crossing_scene(camera, make_lanes, seed):
    """Return a scene with five groups of one or two people, and the true (in, out) counts."""
    rng, people, true_counts, start = np.random.default_rng(seed), [], np.zeros(2, int), 1
    for _ in range(5):
        direction, speed = rng.choice([-1, 1]), rng.uniform(1, 1.4)
        for origin, goal in make_lanes(rng, direction)[: rng.choice([1, 2, 2])]:
            route = Route(*origin, start=start + rng.uniform(0, 0.2)).to(*goal, speed=speed)
            people.append(Person(route, Look.random(rng)))
            true_counts[int(direction < 0)] += 1
        start += rng.uniform(2, 4)
    duration = max(person.route.end for person in people)
    return Scene([office(), *people], duration=duration, camera=camera, seed=seed), true_counts


def count_crossings(frames, line):
    subtractor = fg.Subtractor(threads=1)
    monitor = Monitor(RunOptions(lines={"line": line}), min_area=subtractor.settings.min_area)
    for frame in frames:
        monitor.update(subtractor.apply(frame), frame, disturbed=subtractor.disturbed)
    monitor.finish()
    return monitor.totals["line"].went_in, monitor.totals["line"].went_out


def benchmark_counts(options, _):
    print_row("View", "People", "Errors, color", "Errors, color and depth", is_header=True)
    for view, (camera, make_lanes, line) in VIEWS.items():
        totals = np.zeros(3, int)
        for seed in range(100, 100 + options.rounds):
            scene, true_counts = make_crossing_scene(camera, make_lanes, seed)
            rgbd_frames = list(scene)
            color_frames = [fg.Frame(frame.index, frame.time, frame.color) for frame in rgbd_frames]
            errors = (
                abs(count_crossings(frames, line) - true_counts).sum()
                for frames in (color_frames, rgbd_frames)
            )
            totals += true_counts.sum(), *errors
        print_row(view, *map(str, totals))


BENCHMARKS = {
    "scan": benchmark_scan,
    "outputs": benchmark_outputs,
    "pipeline": benchmark_pipeline,
    "counts": benchmark_counts,
}

if __name__ == "__main__":
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as temporary_directory:
        BENCHMARKS[arguments.table](arguments, Path(temporary_directory))
