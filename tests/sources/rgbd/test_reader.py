"""Depth units, depth validation, and the synchronization of color and depth."""

import av
import numpy as np
import pytest
from helpers.source_checks import read_depth_numbers
from helpers.synthetic_media import (
    make_numbered_color,
    make_numbered_depth,
    write_depth_video,
    write_images,
    write_video,
)

import figureground as fg
from figureground.errors import DamageWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")


def round_trip_depth(directory, raw_depth, name="{}.png", **options):
    (frame,) = fg.open(depth=write_images(directory, [raw_depth], name), **options)
    return frame.depth


def write_numbered_color_video(directory, frame_count, **options):
    return write_video(directory / "c.mp4", make_numbered_color(frame_count), **options)


def write_numbered_depth_video(directory, frame_count, **options):
    return write_depth_video(directory / "d.mkv", make_numbered_depth(frame_count), **options)


def test_depth_unit_converts_to_meters_and_preserves_invalid_depth(tmp_path):
    depth = round_trip_depth(
        tmp_path, np.array([[0, 5000, 65535, 1]], np.uint16), depth_unit=1 / 5000
    )
    assert depth.dtype == np.float32
    np.testing.assert_allclose(depth, [[0, 1, 0, 0.0002]], rtol=1e-6)


@pytest.mark.parametrize(("depth_unit", "raw_depth"), [(None, 1.5), (0.001, 1500)])
def test_float_depth_defaults_to_meters(tmp_path, depth_unit, raw_depth):
    depth = round_trip_depth(
        tmp_path, np.float32([[raw_depth, np.nan]]), "{}.tif", depth_unit=depth_unit
    )
    np.testing.assert_allclose(depth, np.float32([[1.5, np.nan]]), rtol=1e-6, strict=True)


def test_12_bit_depth_video_is_not_rescaled(tmp_path):
    video_frame = av.VideoFrame(64, 48, "gray12le")
    video_frame.planes[0].update(np.full(video_frame.planes[0].buffer_size // 2, 1234, "<u2"))
    with av.open(tmp_path / "d.mkv", "w") as container:
        stream = container.add_stream("ffv1", 30, width=64, height=48, pix_fmt="gray12le")
        container.mux(stream.encode(video_frame) + stream.encode())
    (frame,) = fg.open(depth=tmp_path / "d.mkv")
    assert (frame.depth == 1234).all()


def test_big_endian_depth_track_is_selected(data_directory):
    with fg.open(depth=data_directory / "recordings" / "azure-kinect.mkv") as source:
        depth = next(iter(source)).depth
    assert depth.dtype == np.uint16 and 300 < np.median(depth[depth > 0]) < 5000


def test_8_bit_and_color_depth_are_rejected(tmp_path):
    with pytest.raises(InputError, match=r"8 bits per pixel.*export the raw depth"):
        round_trip_depth(tmp_path / "gray", np.zeros((4, 4), np.uint8))
    with pytest.raises(InputError, match=r"is in color.*export the raw depth"):
        list(fg.open(depth=write_numbered_color_video(tmp_path, 2)))


def test_depth_with_different_size_is_rejected(tmp_path):
    depth = write_images(tmp_path / "d", make_numbered_depth(2, 32, 24))
    with pytest.raises(InputError, match=r"32×24.*64×48.*aligned"):
        list(fg.open(write_numbered_color_video(tmp_path, 2), depth=depth))


@pytest.mark.parametrize("depth_fps", [15, 60])
def test_different_frame_rates_are_paired_by_time(tmp_path, depth_fps):
    depth = write_numbered_depth_video(tmp_path, depth_fps, fps=depth_fps)
    numbers = read_depth_numbers(fg.open(write_numbered_color_video(tmp_path, 30), depth=depth))
    assert numbers == pytest.approx(np.arange(30) * depth_fps / 30, abs=0.5)


def test_equal_frame_counts_are_paired_by_index_despite_wrong_rate(tmp_path):
    source = fg.open(
        write_numbered_color_video(tmp_path, 30),
        depth=write_numbered_depth_video(tmp_path, 30, fps=25),
    )
    assert read_depth_numbers(source) == list(range(30))


def test_dropped_depth_frame_gives_no_depth(tmp_path):
    depth = write_numbered_depth_video(tmp_path, 4, times=np.array([0, 1, 3, 4]) / 30)
    assert read_depth_numbers(fg.open(write_numbered_color_video(tmp_path, 5), depth=depth)) == [
        0,
        1,
        None,
        2,
        3,
    ]


def test_shorter_depth_stream_is_reported(tmp_path):
    source = fg.open(
        write_numbered_color_video(tmp_path, 5), depth=write_numbered_depth_video(tmp_path, 3)
    )
    with pytest.warns(DamageWarning, match=r"d.mkv ends before .*last 2 "):
        assert read_depth_numbers(source) == [0, 1, 2, None, None]


def test_shorter_color_stream_is_reported(tmp_path):
    source = fg.open(
        write_numbered_color_video(tmp_path, 3), depth=write_numbered_depth_video(tmp_path, 5)
    )
    with pytest.warns(DamageWarning, match=r"c.mp4 ends before .*from frame 4 on"):
        assert read_depth_numbers(source) == [0, 1, 2]


def test_directories_with_different_image_counts_are_rejected(tmp_path):
    color = write_images(tmp_path / "c", make_numbered_color(4))
    depth = write_images(tmp_path / "d", make_numbered_depth(3))
    with pytest.raises(InputError, match=r"is 4 in .* and 3 in"):
        list(fg.open(color, depth=depth))
