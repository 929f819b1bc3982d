"""Intact videos, with the formats and metadata that cameras and editors produce."""

from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from av.stream import Disposition
from helpers.source_checks import read_color_numbers
from helpers.synthetic_media import (
    add_texture,
    make_numbered_color,
    make_silent_track,
    read_color_number,
    write_video,
)
from PIL import Image

import figureground as fg
from figureground.errors import InputError

# An intact file must never be reported as damaged.
pytestmark = pytest.mark.filterwarnings("error")

BAR_COLORS = np.array([[200, 40, 40], [40, 200, 40], [40, 40, 200], [10, 10, 10], [245, 245, 245]])
LOSSLESS_OPTIONS = {"crf": "0"}


def make_color_bars():
    return np.tile(BAR_COLORS.astype(np.uint8).repeat(16, axis=0), (32, 1, 1))


def read_first_frame(path):
    with fg.open(path) as source:
        return next(iter(source))


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("colorspace", ["itu601", "itu709", "bt2020"])
def test_color_conversion_uses_matrix_and_range(tmp_path, colorspace, full_range):
    path = tmp_path / "bars.mp4"
    write_video(
        path,
        [make_color_bars()],
        options=LOSSLESS_OPTIONS,
        colorspace=colorspace,
        full_range=full_range,
    )
    frame = read_first_frame(path)
    np.testing.assert_allclose(frame.color[16, 8::16], BAR_COLORS, atol=4)
    if colorspace == "bt2020":
        assert frame.planes is None
    else:
        assert (frame.planes.bt709, frame.planes.full_range) == (colorspace == "itu709", full_range)
        subtractor = fg.Subtractor()
        subtractor.apply(frame)
        np.testing.assert_allclose(subtractor.background().color[16, 8::16], BAR_COLORS, atol=4)


def test_10_bit_color_keeps_its_precision(tmp_path):
    ramp = np.tile(np.arange(20_000, 20_000 + 64 * 80, 80, dtype=np.uint16)[:, None], (48, 1, 3))
    path = write_video(tmp_path / "v.mkv", [ramp], codec="ffv1", pixel_format="yuv420p10le")
    color = read_first_frame(path).color
    assert color.dtype == np.uint16 and len(np.unique(color[0, :, 1])) > 50
    np.testing.assert_allclose(color, ramp, atol=300)


@pytest.mark.parametrize(("dtype", "pixel_format"), [(np.uint8, "gray"), (np.uint16, "gray16le")])
def test_grayscale_stays_grayscale(tmp_path, dtype, pixel_format):
    gray = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (48, 64), dtype)
    path = write_video(tmp_path / "v.mkv", [gray], codec="ffv1", pixel_format=pixel_format)
    np.testing.assert_array_equal(read_first_frame(path).color, gray, strict=True)


@pytest.mark.parametrize(("width", "height"), [(1, 1), (33, 17)])
def test_odd_sizes_round_chroma_size_up(tmp_path, width, height):
    frames = make_numbered_color(1, width, height)
    frame = read_first_frame(write_video(tmp_path / "v.webm", frames, codec="libvpx-vp9"))
    assert frame.planes.y.shape == frame.color.shape[:2] == (height, width)
    assert frame.planes.u.shape == frame.planes.v.shape == ((height + 1) // 2, (width + 1) // 2)


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv444p"])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_display_matrix_is_applied(tmp_path, rotation, mirrored, pixel_format):
    stored = make_color_bars()
    stored[:8] = 128
    encoding = {"pixel_format": pixel_format, "options": LOSSLESS_OPTIONS}
    unrotated = read_first_frame(write_video(tmp_path / "plain.mp4", [stored], **encoding)).color
    path = write_video(
        tmp_path / "v.mp4", [stored], rotation=rotation, mirrored=mirrored, **encoding
    )
    expected = np.rot90(unrotated, rotation // 90)
    expected = expected[:, ::-1] if mirrored else expected
    np.testing.assert_allclose(read_first_frame(path).color, expected, atol=1)


def test_rotation_matches_opencv(tmp_path):
    path = write_video(tmp_path / "v.mp4", [make_color_bars()], rotation=90)
    _, opencv_frame = cv2.VideoCapture(str(path)).read()
    assert np.abs(read_first_frame(path).color - opencv_frame.astype(int)).mean() < 3


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
@pytest.mark.parametrize("header_rate", [30, 5, 120])
def test_times_follow_timestamps_at_variable_frame_rate(tmp_path, suffix, header_rate):
    times = np.cumsum([0] + [1 / 30] * 10 + [1 / 10] * 10 + [3, 0.1])
    frames = add_texture(make_numbered_color(len(times)))
    path = write_video(tmp_path / f"v{suffix}", frames, times=times + 7, fps=header_rate)
    frames = list(fg.open(path))
    assert [frame.index for frame in frames] == list(range(len(times)))
    assert [frame.time for frame in frames] == pytest.approx(times, abs=0.001)


def test_time_is_not_rounded_up_to_whole_minute(tmp_path):
    path = write_video(tmp_path / "v.mp4", make_numbered_color(2), times=[0, 299.9996])
    assert list(fg.open(path))[1].time == pytest.approx(299.9996, abs=2e-5)


def test_stream_without_timestamps_uses_frame_rate(tmp_path):
    path = write_video(tmp_path / "v.h264", make_numbered_color(5), fps=10)
    assert [frame.time for frame in fg.open(path)] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])


def test_time_increases_across_clock_reset(tmp_path):
    path = write_video(tmp_path / "v.mpg", make_numbered_color(15), codec="mpeg2video")
    path.write_bytes(path.read_bytes() * 2)
    times = [frame.time for frame in fg.open(path)]
    assert times == pytest.approx(np.arange(30) / 30, abs=0.04)


def test_frames_discarded_by_edit_list_are_not_errors(tmp_path):
    times = (np.arange(20) - 5) / 30
    path = tmp_path / "v.mp4"
    source = fg.open(write_video(path, make_numbered_color(20), times=times, options={"qp": "5"}))
    assert source.frame_count == 15
    frames = list(source)
    assert [read_color_number(frame.color) for frame in frames] == list(range(5, 20))
    assert (frames[0].index, frames[0].time) == (0, 0)


def test_avi_with_dropped_frames_is_not_damaged(tmp_path):
    path = tmp_path / "v.avi"
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", 30, width=64, height=48)
        for pts in (0, 1, 5, 6, 20):
            video_frame = av.VideoFrame.solid(64, 48)
            video_frame.pts = pts
            container.mux(stream.encode(video_frame))
        container.mux(stream.encode())
    assert [round(frame.time * 30) for frame in fg.open(path)] == [0, 1, 5, 6, 20]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi"])
def test_audio_longer_than_video_is_not_an_error(tmp_path, suffix):
    path = tmp_path / f"v{suffix}"
    write_video(path, make_numbered_color(10), add_tracks=make_silent_track(3))
    assert len(list(fg.open(path))) == 10


def test_data_tracks_are_ignored(tmp_path):
    def add_telemetry_track(container):
        packet = av.Packet(b"latitude and longitude")
        packet.stream, packet.pts, packet.dts = container.add_data_stream("bin_data"), 0, 0
        return [packet]

    path = write_video(tmp_path / "v.ts", make_numbered_color(10), add_tracks=add_telemetry_track)
    assert len(list(fg.open(path))) == 10


def test_cover_art_is_not_selected(tmp_path):
    def add_cover_art_track(container):
        stream = container.add_stream("mjpeg", width=320, height=320, pix_fmt="yuvj420p")
        stream.disposition = Disposition.attached_pic
        return stream.encode(av.VideoFrame.solid(320, 320)) + stream.encode()

    path = write_video(tmp_path / "v.mp4", make_numbered_color(10), add_tracks=add_cover_art_track)
    assert [frame.color.shape for frame in fg.open(path)] == [(48, 64, 3)] * 10


@pytest.mark.parametrize(
    "name", ["café 走廊.mp4", "12:30:00.mp4", "concat:a.mp4", "%03d.mp4", "[a]?#.MP4", "-", "clip"]
)
def test_special_file_names_are_local_paths(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "v.mp4", make_numbered_color(3)).rename(Path(name))
    assert len(list(fg.open(name))) == 3


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.mp4", b"", "is empty"),
        ("v.mp4", b"<html>Not found</html>", "is not a video"),
        ("v.txt", b"Notes on the recording.\n" * 500, "contains no video|is not a video"),
    ],
    ids=["empty", "html", "text"],
)
def test_non_video_files_are_rejected(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        fg.open(tmp_path / name)


def test_audio_only_file_is_rejected(tmp_path):
    with av.open(tmp_path / "v.mp4", "w") as container:
        container.mux(make_silent_track(1)(container))
    with pytest.raises(InputError, match="contains no video"):
        fg.open(tmp_path / "v.mp4")


def test_oversized_video_is_rejected_on_opening(tmp_path):
    path = tmp_path / "v.mkv"
    write_video(path, [np.zeros((2, 20_000), np.uint8)], codec="ffv1", pixel_format="gray")
    with pytest.raises(InputError, match="20000×2; the limit"):
        fg.open(path)


def test_animated_gif_is_read_as_video(tmp_path):
    first, *remaining_images = map(Image.fromarray, make_numbered_color(4))
    first.save(tmp_path / "v.gif", save_all=True, append_images=remaining_images, duration=100)
    assert read_color_numbers(fg.open(tmp_path / "v.gif")) == [0, 1, 2, 3]
