"""The contract that every source satisfies, regardless of its format."""

import pickle
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from helpers.recording_writers import write_bag, write_kinect, write_realsense
from helpers.servers import PASSWORD, serve_directory, serve_mjpeg, serve_rtsp
from helpers.synthetic_media import (
    HEIGHT,
    WIDTH,
    make_numbered_color,
    make_numbered_depth,
    read_color_number,
    read_depth_number,
    write_depth_video,
    write_images,
    write_tiff_stack,
    write_tum,
    write_video,
)

import figureground as fg
from figureground.errors import InputError, SettingError, StateError

pytestmark = pytest.mark.filterwarnings("error")


FRAME_COUNT = 12
COLOR_IMAGES, DEPTH_IMAGES = make_numbered_color(FRAME_COUNT), make_numbered_depth(FRAME_COUNT)


class SourceCase(NamedTuple):
    """The arguments of `fg.open` for one format, and the expected properties of its frames."""

    arguments: dict
    has_color: bool = True
    depth_dtype: type | None = np.uint16
    has_times: bool = True


def make_separate_case(color=None, depth=None, *, has_times=True):
    return SourceCase(
        {"input": color, "depth": depth}, color is not None, depth and np.uint16, has_times
    )


def make_combined_case(recording, **expectations):
    return SourceCase({"input": recording}, **expectations)


def write_segments(write, directory, suffix, *streams):
    for name, segment in (("9", slice(5)), ("10", slice(5, None))):
        write(directory / f"part{name}{suffix}", *(frames[segment] for frames in streams))
    return str(directory / f"part*{suffix}")


def write_dataset_layout(directory, color, depth):
    write_images(directory / color, COLOR_IMAGES, "in{:06}.jpg")
    write_images(directory, COLOR_IMAGES[:1], "ROI.bmp")
    if depth:
        write_images(directory / depth, DEPTH_IMAGES, "d{:06}.png")
    return make_combined_case(directory, depth_dtype=depth and np.uint16, has_times=False)


def write_color_video(directory, suffix=".mp4", **options):
    return write_video(directory / f"c{suffix}", COLOR_IMAGES, **options)


def write_image_directory(directory, frames=COLOR_IMAGES, name="{}.png"):
    return write_images(directory / ("c" if frames is COLOR_IMAGES else "d"), frames, name)


def write_default_depth_video(directory):
    return write_depth_video(directory / "d.mkv", DEPTH_IMAGES)


def write_default_bag(path, **options):
    return write_bag(path, COLOR_IMAGES, DEPTH_IMAGES, **options)


SQUARE_DEPTH_IMAGES = make_numbered_depth(FRAME_COUNT, 64, 64)
RECORDING_WRITERS = {
    "mp4": lambda directory: make_separate_case(write_color_video(directory, options={"g": "4"})),
    "mkv": lambda directory: make_separate_case(write_color_video(directory, ".mkv")),
    "ts": lambda directory: make_separate_case(
        write_color_video(directory, ".ts", options={"g": "4"})
    ),
    "avi": lambda directory: make_separate_case(
        write_color_video(directory, ".avi", codec="mjpeg", pixel_format="yuvj422p")
    ),
    "png": lambda directory: make_separate_case(write_image_directory(directory), has_times=False),
    "jpeg": lambda directory: make_separate_case(
        write_image_directory(directory, name="{}.jpg"), has_times=False
    ),
    "glob": lambda directory: make_separate_case(
        f"{write_image_directory(directory)}/*.png", has_times=False
    ),
    "stack": lambda directory: make_separate_case(
        write_tiff_stack(directory / "c.tif", COLOR_IMAGES), has_times=False
    ),
    "depth mkv": lambda directory: make_separate_case(None, write_default_depth_video(directory)),
    "depth png": lambda directory: make_separate_case(
        None, write_image_directory(directory, DEPTH_IMAGES), has_times=False
    ),
    "depth tiff": lambda directory: make_separate_case(
        None, write_image_directory(directory, DEPTH_IMAGES, "{}.tif"), has_times=False
    ),
    "depth stack": lambda directory: make_separate_case(
        None, write_tiff_stack(directory / "d.tif", DEPTH_IMAGES), has_times=False
    ),
    "mp4 and mkv": lambda directory: make_separate_case(
        write_color_video(directory), write_default_depth_video(directory)
    ),
    "mp4 and png": lambda directory: make_separate_case(
        write_color_video(directory), write_image_directory(directory, DEPTH_IMAGES)
    ),
    "png and mkv": lambda directory: make_separate_case(
        write_image_directory(directory), write_default_depth_video(directory)
    ),
    "png and png": lambda directory: make_separate_case(
        write_image_directory(directory),
        write_image_directory(directory, DEPTH_IMAGES),
        has_times=False,
    ),
    "cdnet": lambda directory: write_dataset_layout(directory, "input", None),
    "sbm-rgbd": lambda directory: write_dataset_layout(directory, "input", "depth"),
    "color and depth": lambda directory: write_dataset_layout(directory, "color", "depth"),
    "tum": lambda directory: make_combined_case(
        write_tum(directory, COLOR_IMAGES, DEPTH_IMAGES), depth_dtype=np.float32
    ),
    "kinect": lambda directory: make_combined_case(
        write_kinect(directory / "k.mkv", COLOR_IMAGES, SQUARE_DEPTH_IMAGES)
    ),
    "ros1": lambda directory: make_combined_case(write_default_bag(directory / "a.bag")),
    "ros1 compressed": lambda directory: make_combined_case(
        write_default_bag(directory / "a.bag", compress_images=True, compress=True)
    ),
    "ros2": lambda directory: make_combined_case(write_default_bag(directory / "a")),
    "db3": lambda directory: make_combined_case(
        write_default_bag(directory / "a", compress_images=True) / "a.db3"
    ),
    "mcap": lambda directory: make_combined_case(
        write_default_bag(directory / "a", storage="MCAP") / "a.mcap"
    ),
    "realsense": lambda directory: make_combined_case(
        write_realsense(directory / "a.db3", COLOR_IMAGES, DEPTH_IMAGES)
    ),
    "concatenated videos": lambda directory: make_separate_case(
        write_segments(write_video, directory, ".mp4", COLOR_IMAGES),
        write_segments(write_depth_video, directory, ".mkv", DEPTH_IMAGES),
    ),
    "concatenated bags": lambda directory: make_combined_case(
        write_segments(write_bag, directory, ".bag", COLOR_IMAGES, DEPTH_IMAGES)
    ),
    "concatenated stacks": lambda directory: make_separate_case(
        write_segments(write_tiff_stack, directory, ".tif", COLOR_IMAGES), has_times=False
    ),
}


@pytest.fixture(scope="module")
def get_case(tmp_path_factory):
    """Return a function that creates the `SourceCase` of a format once per module."""
    cases = {}

    def create_case(name, directory):
        if name == "download":
            write_color_video(directory, container_options={"movflags": "faststart"})
            return make_separate_case(
                f"http://{cleanup.enter_context(serve_directory(directory))}/c.mp4"
            )
        if name == "mjpeg":
            camera = serve_mjpeg(*[make_numbered_color(40)] * 20)
            return make_separate_case(f"http://{cleanup.enter_context(camera)}/video")
        if name == "rtsp":
            port = cleanup.enter_context(serve_rtsp(size=(WIDTH, HEIGHT)))
            return make_separate_case(f"rtsp://admin:{PASSWORD}@127.0.0.1:{port}/live")
        if name == "realsense sdk":
            frames = make_numbered_color(30), make_numbered_depth(30)
            return make_combined_case(f"realsense:{write_realsense(directory / 'a.db3', *frames)}")
        return RECORDING_WRITERS[name](directory)

    def get_cached_case(name):
        if name not in cases:
            cases[name] = create_case(name, tmp_path_factory.mktemp("source"))
        return cases[name]

    with ExitStack() as cleanup:
        yield get_cached_case


@pytest.fixture(params=[*RECORDING_WRITERS, "download"])
def recording(request, get_case):
    return get_case(request.param)


@pytest.fixture(params=[*RECORDING_WRITERS, "download", "mjpeg", "rtsp", "realsense sdk"])
def case(request, get_case):
    return get_case(request.param)


def assert_content_matches_index(frames, indexes, case):
    assert [frame.index for frame in frames] == list(indexes)
    for frame in frames:
        assert not case.has_color or read_color_number(frame.color) == frame.index
        assert not case.depth_dtype or read_depth_number(frame.depth) == frame.index


def test_frames_have_increasing_indexes_and_times_and_expected_format(case):
    with fg.open(**case.arguments) as source:
        frames = list(islice(source, 6))
    assert len(frames) == 6 and source.losses == ()
    assert (np.diff([frame.index for frame in frames]) > 0).all()
    times = [frame.time for frame in frames]
    assert times[0] >= 0 and (np.diff(times) > 0).all() if case.has_times else times == [None] * 6
    for frame in frames:
        assert frame.shape == (48, 64)
        if case.has_color:
            assert (frame.color.shape, frame.color.dtype) == ((48, 64, 3), np.uint8)
        else:
            assert frame.color is None
    depths = [frame.depth for frame in frames if frame.depth is not None]
    assert bool(depths) == bool(case.depth_dtype)
    for depth in depths:
        assert (depth.shape, depth.dtype) == ((48, 64), case.depth_dtype)
        assert 0 <= read_depth_number(depth) < 40


def test_early_close_releases_files_and_keeps_frames_valid(case):
    with fg.open(**case.arguments) as source:
        frames = iter(source)
        first = next(frames)
    assert list(frames) == [] and source.closed and source.losses == ()
    open_files = {link.resolve() for link in Path("/proc/self/fd").glob("*")}
    assert open_files.isdisjoint(source.files)
    copy = pickle.loads(pickle.dumps(first))
    assert (copy.index, copy.time) == (first.index, first.time)
    np.testing.assert_array_equal(copy.color, first.color)
    np.testing.assert_array_equal(copy.depth, first.depth)


def test_interrupt_ends_iteration_without_read_errors(case):
    source = fg.open(**case.arguments)
    frames = iter(source)
    next(frames)
    source.interrupt()
    assert list(frames) == [] and source.closed and source.losses == ()
    assert PASSWORD not in f"{source.name} {source!r}"


def test_recording_yields_every_frame_with_correct_images_and_time(recording):
    source = fg.open(**recording.arguments)
    frames = list(source)
    assert_content_matches_index(frames, range(FRAME_COUNT), recording)
    assert (source.live, source.dropped, source.losses) == (False, 0, ())
    assert source.frame_count == FRAME_COUNT and source.fps == (30 if recording.has_times else None)
    if recording.has_times:
        assert [frame.time for frame in frames] == pytest.approx(
            np.arange(FRAME_COUNT) / 30, abs=0.001
        )
    assert source.closed
    with pytest.raises(StateError, match="open it again"):
        iter(source)


def test_recording_lists_its_paths_and_files(recording):
    with fg.open(**recording.arguments) as source:
        assert all(path.exists() for path in source.paths)
        assert all(file.is_file() for file in source.files)
        assert bool(source.files) == bool(source.paths) != source.name.startswith("http")


def test_fps_option_overrides_times(recording):
    times = [frame.time for frame in fg.open(**recording.arguments, fps=4)]
    assert times == [index / 4 for index in range(FRAME_COUNT)]


def test_start_and_end_preserve_indexes_and_times(recording):
    source = fg.open(
        **recording.arguments, start=0.22, end=0.35, fps=None if recording.has_times else 30
    )
    frames = list(source)
    assert_content_matches_index(frames, range(7, 11), recording)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(7, 11) / 30, abs=0.001)
    assert (source.frame_count, source.losses) == (4, ())


def test_start_past_end_is_rejected(recording):
    with pytest.raises(InputError, match=r"start is past the end of .* at 1\.10 s"):
        list(fg.open(**recording.arguments, start=5, fps=10))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            ({option: value}, f"{option} should be")
            for option in ("fps", "depth_unit", "end")
            for value in (0, -1, float("nan"), float("inf"))
        ),
        ({"start": 2, "end": 1}, "should come after start"),
        ({"depth": "d.mkv", "right": "r.mp4"}, "depth and right each give the depth"),
        ({"calibration": "c.yml"}, "give right or side_by_side"),
        ({"colour_topic": "/rgb"}, "did you mean color_topic"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(SettingError, match=message):
        fg.open("any.mp4", **options)


def test_missing_or_invalid_input_is_rejected(tmp_path):
    for empty_input in (None, []):
        with pytest.raises(ValueError, match="nothing to read"):
            fg.open(empty_input)
    for missing in (tmp_path / "absent.mp4", ""):
        with pytest.raises(FileNotFoundError, match="does not exist"):
            fg.open(missing)
    with pytest.raises(FileNotFoundError, match="matches no file"):
        fg.open(tmp_path / "*.mp4")
    with pytest.raises(ValueError, match="'webcam:0', not int"):
        fg.open(0)
