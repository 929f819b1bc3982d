"""Azure Kinect recordings: registration, track alignment and damage."""

import re
import struct

import av
import cv2
import numpy as np
import pytest
from helpers.recording_writers import FOCAL_LENGTH, PRINCIPAL_POINT, write_kinect
from helpers.source_checks import (
    find_columns_at_depth,
    make_bar_depth,
    read_depth_numbers,
    replace_last_occurrence,
)
from helpers.synthetic_media import (
    add_texture,
    make_numbered_color,
    make_numbered_depth,
    read_color_number,
    truncate_file,
)

import figureground as fg
from figureground.errors import DamageWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")


COLOR_IMAGES = [np.full((48, 64, 3), (50, 100, 200), np.uint8)] * 2


def test_depth_is_registered(tmp_path):
    (frame,) = fg.open(
        write_kinect(tmp_path / "k.mkv", COLOR_IMAGES[:1], [make_bar_depth(64)], baseline=-0.2)
    )
    assert frame.intrinsics == pytest.approx((FOCAL_LENGTH, FOCAL_LENGTH, *PRINCIPAL_POINT))
    assert find_columns_at_depth(frame, 1000) == list(range(10, 20))


def test_depth_track_may_start_late_and_end_early(tmp_path):
    depth = make_numbered_depth(6, 64, 64)[2:]
    source = fg.open(write_kinect(tmp_path / "k.mkv", COLOR_IMAGES * 4, depth, first_depth_index=2))
    assert (
        read_depth_numbers(source) == [None, None, 2, 3, 4, 5, None, None] and source.losses == ()
    )


def test_depth_only_recording_is_read(tmp_path):
    (frame,) = fg.open(write_kinect(tmp_path / "k.mkv", [], [make_bar_depth(64)]))
    assert frame.color is None and frame.intrinsics == (FOCAL_LENGTH, FOCAL_LENGTH, 31.5, 31.5)
    np.testing.assert_array_equal(frame.depth, make_bar_depth(64))


def test_truncation_and_corrupt_calibration_are_reported(tmp_path):
    depth = add_texture(make_numbered_depth(20, 64, 64))
    path = write_kinect(tmp_path / "k.mkv", COLOR_IMAGES * 10, depth)
    with pytest.warns(DamageWarning, match="ends early"):
        assert 0 < len(list(fg.open(truncate_file(path)))) < 20
    with pytest.raises(InputError, match=r"calibration\.json inside .* is damaged"):
        fg.open(write_kinect(path, COLOR_IMAGES, depth, calibration="{}"))


def test_missing_last_depth_frame_is_reported(tmp_path):
    path = write_kinect(tmp_path / "k.mkv", COLOR_IMAGES, make_numbered_depth(2, 64, 64))
    with av.open(path) as container:
        last_offset = max(packet.pos for packet in container.demux() if packet.size)
    path.write_bytes(path.read_bytes()[:last_offset])
    with pytest.warns(DamageWarning, match="depth track .* ends early"):
        assert [frame.depth is None for frame in fg.open(path)] == [False, True]


def test_real_depth_edges_align_with_color_edges(data_directory):
    (frame,) = fg.open(data_directory / "recordings" / "azure-kinect.mkv")
    assert (frame.depth.shape, frame.depth.dtype) == ((720, 1280), np.uint16)
    # Use only steps between valid pixels: the borders of holes (glare) are not object edges.
    kernel, is_valid = np.ones((3, 3)), frame.depth > 0
    min_depth = cv2.erode(np.where(is_valid, frame.depth, 65535), kernel)
    depth_edges = is_valid & (cv2.dilate(frame.depth, kernel) > 1.06 * min_depth)
    gray = cv2.GaussianBlur(frame.color[..., 1].astype(np.float32), (0, 0), 1.5)
    contrast = np.hypot(*np.gradient(gray))
    shifts = [(y, x) for y in range(-12, 13, 2) for x in range(-12, 13, 2)]
    best_shift = max(shifts, key=lambda shift: contrast[np.roll(depth_edges, shift, (0, 1))].mean())
    assert max(map(abs, best_shift)) <= 2


@pytest.mark.parametrize("title", ["COLOR", "DEPTH"])
def test_track_with_corrupt_title_is_reported(tmp_path, title):
    images = make_numbered_color(1), make_numbered_depth(1, 64, 64)
    path = write_kinect(tmp_path / "k.mkv", *images)
    replace_last_occurrence(path, title.encode(), title.lower().encode())
    with pytest.warns(DamageWarning, match=f"the {title} track of .* cannot be found"):
        assert len(list(fg.open(path))) == 1


@pytest.mark.parametrize(("title", "codec"), [("COLOR", b"V_MJPEG"), ("DEPTH", b"V_FFV1")])
def test_track_skipped_by_ffmpeg_is_reported(tmp_path, title, codec):
    images = make_numbered_color(1), make_numbered_depth(1, 64, 64)
    path = replace_last_occurrence(
        write_kinect(tmp_path / "k.mkv", *images), codec, b"W" + codec[1:]
    )
    with pytest.warns(DamageWarning, match=f"the {title} track of .* cannot be found"):
        assert len(list(fg.open(path))) == 1


@pytest.mark.parametrize("depth_count", [2, 4])
def test_frame_with_corrupt_size_is_skipped(tmp_path, depth_count):
    images = make_numbered_color(4), make_numbered_depth(depth_count, 64, 64)
    content = bytearray((path := write_kinect(tmp_path / "k.mkv", *images)).read_bytes())
    # In a JPEG frame header (SOF0), the height follows the marker, length and precision.
    third_header = list(re.finditer(rb"\xff\xc0\x00\x11\x08", content))[2]
    struct.pack_into(">H", content, third_header.end(), 47)
    path.write_bytes(content)
    with pytest.warns(DamageWarning, match="a frame was skipped: it is 64×47, not 64×48"):
        actual = [(frame.index, read_color_number(frame.color)) for frame in fg.open(path)]
    assert actual == [(0, 0), (1, 1), (3, 3)]
