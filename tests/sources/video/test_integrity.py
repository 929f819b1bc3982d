"""Damaged videos are read as far as possible, and the damage is always reported."""

import av
import pytest
from helpers.source_checks import read_damaged_recording, read_depth_numbers
from helpers.synthetic_media import (
    add_texture,
    corrupt_packet,
    make_numbered_color,
    make_numbered_depth,
    read_color_number,
    read_depth_number,
    truncate_file,
    write_depth_video,
    write_images,
    write_video,
    zero_bytes,
)

import figureground as fg
from figureground.errors import InputError

FRAME_COUNT = 30
MJPEG_OPTIONS = {"codec": "mjpeg", "pixel_format": "yuvj420p"}
ENCODING_OPTIONS = {
    "h264.mp4": {"container_options": {"movflags": "faststart"}},
    "h264.mkv": {},
    "h264.ts": {},
    "mpeg4.avi": {"codec": "mpeg4"},
    "mjpeg.avi": MJPEG_OPTIONS,
    "mjpeg.mkv": MJPEG_OPTIONS | {"container_options": {"cluster_time_limit": "100"}},
}


def write_textured_video(directory, name, frame_count=FRAME_COUNT):
    frames = add_texture(make_numbered_color(frame_count))
    return write_video(directory / name, frames, **ENCODING_OPTIONS[name])


def get_packet_offset(path, index):
    with av.open(path) as container:
        return list(container.demux(video=0))[index].pos


@pytest.mark.parametrize("kept_fraction", [0.53, 0.9])
@pytest.mark.parametrize("name", ENCODING_OPTIONS)
def test_truncated_file_is_reported(tmp_path, name, kept_fraction):
    frames, error_messages = read_damaged_recording(
        truncate_file(write_textured_video(tmp_path, name), kept_fraction)
    )
    assert 5 < len(frames) < FRAME_COUNT
    assert f"{name} ends early" in error_messages


@pytest.mark.parametrize("name", ["h264.mp4", "mjpeg.mkv", "mjpeg.avi"])
def test_missing_last_packet_is_reported(tmp_path, name):
    path = write_textured_video(tmp_path, name)
    path.write_bytes(path.read_bytes()[: get_packet_offset(path, FRAME_COUNT - 1)])
    frames, error_messages = read_damaged_recording(path)
    assert len(frames) == FRAME_COUNT - 1 and "ends early" in error_messages


def test_mp4_truncated_before_its_index_is_rejected(tmp_path):
    path = write_video(tmp_path / "v.mp4", add_texture(make_numbered_color(FRAME_COUNT)))
    with pytest.raises(InputError, match="truncated recording"):
        fg.open(truncate_file(path))


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "mpeg4.avi", "mjpeg.avi"])
def test_reading_continues_after_corrupt_packet(tmp_path, name):
    frames, error_messages = read_damaged_recording(
        corrupt_packet(write_textured_video(tmp_path, name), 10)
    )
    assert (len(frames), frames[-1].index) == (FRAME_COUNT - 1, FRAME_COUNT - 1)
    assert "could not be decoded" in error_messages and "ends early" not in error_messages


@pytest.mark.parametrize("name", ["mjpeg.mkv", "mjpeg.avi", "h264.ts"])
def test_frame_indexes_are_preserved_after_gap_in_container(tmp_path, name):
    path = write_textured_video(tmp_path, name)
    frames, _ = read_damaged_recording(zero_bytes(path, get_packet_offset(path, 12) - 4, 1500))
    assert len(frames) < FRAME_COUNT
    assert frames[-1].index == FRAME_COUNT - 1
    assert frames[-1].time == pytest.approx((FRAME_COUNT - 1) / 30, abs=0.001)


@pytest.mark.parametrize("corrupt_index", [0, 10, FRAME_COUNT - 1])
@pytest.mark.parametrize("color_is_video", [True, False])
def test_corrupt_depth_frame_does_not_shift_pairing(tmp_path, corrupt_index, color_is_video):
    color = (
        write_textured_video(tmp_path, "h264.mp4")
        if color_is_video
        else write_images(tmp_path / "color", make_numbered_color(FRAME_COUNT))
    )
    depth = write_depth_video(tmp_path / "d.mkv", add_texture(make_numbered_depth(FRAME_COUNT)))
    frames, _ = read_damaged_recording(color, depth=corrupt_packet(depth, corrupt_index))
    assert read_depth_numbers(frames) == [
        None if index == corrupt_index else index for index in range(FRAME_COUNT)
    ]


@pytest.mark.parametrize("corrupt_index", [0, 10])
@pytest.mark.parametrize("depth_is_video", [True, False])
def test_corrupt_color_frame_does_not_shift_pairing(tmp_path, corrupt_index, depth_is_video):
    depths = make_numbered_depth(FRAME_COUNT)
    depth = (
        write_depth_video(tmp_path / "d.mkv", depths)
        if depth_is_video
        else write_images(tmp_path / "depth", depths)
    )
    frames, _ = read_damaged_recording(
        corrupt_packet(write_textured_video(tmp_path, "mjpeg.avi"), corrupt_index), depth=depth
    )
    assert [frame.index for frame in frames] == [
        index for index in range(FRAME_COUNT) if index != corrupt_index
    ]
    for frame in frames:
        assert read_color_number(frame.color) == read_depth_number(frame.depth) == frame.index


def test_ffv1_checksum_mismatch_is_reported(tmp_path):
    path = write_depth_video(tmp_path / "d.mkv", add_texture(make_numbered_depth(10)))
    frames, error_messages = read_damaged_recording(
        depth=zero_bytes(path, get_packet_offset(path, 5) + 300, 8)
    )
    assert len(frames) == 10 and "near 0.17 s: a frame fails its checksum" in error_messages
