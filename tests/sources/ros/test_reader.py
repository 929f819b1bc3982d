"""ROS bags: encodings, topic selection, clocks and calibration."""

import struct
import sys
import tracemalloc
from datetime import UTC, datetime

import cv2
import numpy as np
import pytest
from helpers.recording_writers import (
    FOCAL_LENGTH,
    PRINCIPAL_POINT,
    BagWriter,
    encode_image,
    encode_rvl,
)
from helpers.source_checks import read_depth_numbers, read_single_frame
from helpers.synthetic_media import (
    EPOCH,
    make_numbered_color,
    make_numbered_depth,
    read_color_number,
    read_depth_number,
    write_images,
)

import figureground as fg
from figureground.errors import DamageWarning, InputError, MissingExtraError, SettingError

pytestmark = pytest.mark.filterwarnings("error")


RNG = np.random.default_rng(0)
BGR_IMAGE = RNG.integers(0, 256, (48, 64, 3), np.uint8)
UINT16_IMAGE = RNG.integers(0, 65535, (48, 64), np.uint16) * (RNG.random((48, 64)) > 0.3)
FLOAT_DEPTH = np.float32([[1.5, np.nan, np.inf, -np.inf]])
COLOR_IMAGES, DEPTH_IMAGES = make_numbered_color(10), make_numbered_depth(10)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.bag"


@pytest.mark.parametrize(
    ("encoding", "stored", "expected"),
    [
        ("rgb8", BGR_IMAGE[..., ::-1], BGR_IMAGE),
        ("bgra8", np.dstack([BGR_IMAGE, BGR_IMAGE[..., 0]]), BGR_IMAGE),
        ("mono8", BGR_IMAGE[..., 0], BGR_IMAGE[..., 0]),
        ("mono16", UINT16_IMAGE, UINT16_IMAGE),
        (
            "rgb16",
            (BGR_IMAGE[..., ::-1] * np.uint16(255)).astype(">u2"),
            BGR_IMAGE * np.uint16(255),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_raw_color_with_padded_rows_is_decoded(path, encoding, stored, expected):
    with BagWriter(path) as bag:
        bag.write_image("/camera", stored, encoding=encoding, width=61)
    np.testing.assert_array_equal(read_single_frame(path).color, expected[:, :61], strict=True)


@pytest.mark.parametrize(
    ("encoding", "stored"),
    [
        ("bayer_rggb8", np.tile(np.uint8([[200, 100], [100, 50]]), (24, 32))),
        ("yuv422", np.tile(np.uint8([[[91, 123], [175, 123]]]), (48, 32, 1))),
        ("yuv422_yuy2", np.tile(np.uint8([[[123, 91], [123, 175]]]), (48, 32, 1))),
    ],
    ids=["bayer", "uyvy", "yuyv"],
)
def test_bayer_and_packed_yuv_are_decoded(path, encoding, stored):
    with BagWriter(path) as bag:
        bag.write_image("/camera", stored, encoding=encoding)
    assert read_single_frame(path).color[20, 20] == pytest.approx([50, 100, 200], abs=3)


@pytest.mark.parametrize(
    "stored",
    [UINT16_IMAGE, UINT16_IMAGE.astype(">u2"), FLOAT_DEPTH],
    ids=lambda array: array.dtype.str,
)
def test_raw_depth_is_decoded(path, stored):
    with BagWriter(path) as bag:
        bag.write_image("/range", stored)
    frame = read_single_frame(path)
    assert frame.color is None and frame.depth.dtype.isnative
    np.testing.assert_array_equal(frame.depth, stored)


@pytest.mark.parametrize(
    ("name", "encode_depth"), [("", encode_image), (" png", encode_image), (" rvl", encode_rvl)]
)
def test_compressed_depth_is_decoded(tmp_path, name, encode_depth):
    scale, offset = 100 * 101, 1 - 100 * 101 / 10
    inverse_depth = np.uint16([[0, round(scale / 2.5 + offset)]])
    with BagWriter(tmp_path / "a.bag") as bag:
        encoded = bytes(12) + encode_depth(UINT16_IMAGE)
        bag.write_compressed_image("/a/compressedDepth", encoded, f"16UC1; compressedDepth{name}")
        encoded = struct.pack("<iff", 0, scale, offset) + encode_depth(inverse_depth)
        bag.write_compressed_image("/b/compressedDepth", encoded, f"32FC1; compressedDepth{name}")
    integer_depth, meters = (
        read_single_frame(tmp_path / "a.bag", depth_topic=f"/{topic}/compressedDepth").depth
        for topic in "ab"
    )
    np.testing.assert_array_equal(integer_depth, UINT16_IMAGE, strict=True)
    np.testing.assert_allclose(meters, np.float32([[np.nan, 2.5]]), rtol=1e-3, strict=True)


def test_compressed_color_keeps_channel_order(path):
    with BagWriter(path) as bag:
        bag.write_compressed_image(
            "/rgb/compressed", encode_image(BGR_IMAGE), "rgb8; png compressed bgr8"
        )
    np.testing.assert_array_equal(read_single_frame(path).color, BGR_IMAGE)


def test_unsupported_encoding_is_rejected(path):
    with BagWriter(path) as bag:
        bag.write_image("/camera", BGR_IMAGE, encoding="nv24")
    with pytest.raises(InputError, match=r"/camera in .* has the unsupported encoding 'nv24'"):
        read_single_frame(path)


def test_trailing_realsense_field_is_ignored(path):
    with BagWriter(path) as bag:
        bag.write_image(
            "/depth", UINT16_IMAGE, edit_bytes=lambda raw: raw + struct.pack("<f", 0.001)
        )
    np.testing.assert_array_equal(read_single_frame(path).depth, UINT16_IMAGE)


def test_unambiguous_topics_are_selected_automatically(path):
    with BagWriter(path) as bag:
        bag.write_image("/rgb/image", BGR_IMAGE)
        bag.write_compressed_image("/rgb/image/compressed", encode_image(BGR_IMAGE, ".jpg"), "jpeg")
        bag.write_image("/depth/image", DEPTH_IMAGES[1], frame_id="depth")
        bag.write_image("/aligned_depth/image", DEPTH_IMAGES[2])
    frame = read_single_frame(path)
    np.testing.assert_array_equal(frame.color, BGR_IMAGE)
    assert read_depth_number(frame.depth) == 2


def test_ambiguous_topics_are_listed_and_resolved_by_option(path):
    with BagWriter(path) as bag:
        bag.write_image("/front", COLOR_IMAGES[1])
        bag.write_image("/depth/ir", UINT16_IMAGE)
        bag.write_image("/depth/image", DEPTH_IMAGES[3])
    with pytest.raises(SettingError, match=r"--color-topic(?s:.*)depth  /depth/image.*\n.*/ir"):
        fg.open(path)
    with pytest.raises(SettingError, match=r"no images on /back(?s:.*)/front"):
        fg.open(path, color_topic="/back")
    frame = read_single_frame(path, color_topic="front")
    assert (read_color_number(frame.color), read_depth_number(frame.depth)) == (1, 3)
    assert read_single_frame(path, color_topic="/front", depth_topic="none").depth is None
    with pytest.warns(UserWarning, match="several color topics, so no color is read"):
        assert read_single_frame(path, depth_topic="/depth/image").color is None


def test_bag_without_images_and_topic_without_bag_are_rejected(path, tmp_path):
    with BagWriter(path) as bag:
        bag.write_camera_info("/camera_info")
    with pytest.raises(InputError, match="contains no images"):
        fg.open(path)
    with pytest.raises(SettingError, match="only if the input is a bag"):
        fg.open(write_images(tmp_path / "c", COLOR_IMAGES), color_topic="/rgb")


@pytest.mark.parametrize(
    ("delay", "get_timestamp"),
    [(0.1, lambda time: EPOCH + time), (0, lambda time: 0), (0, lambda time: 77 + time)],
    ids=["arrives late", "no timestamps", "another clock"],
)
def test_depth_is_paired_by_timestamp(path, delay, get_timestamp):
    with BagWriter(path) as bag:
        for index, color in enumerate(COLOR_IMAGES):
            bag.write_image("/rgb", color, index / 30)
        for index in (2, 3, 4, 6, 7, 8):
            bag.write_image(
                "/depth", DEPTH_IMAGES[index], index / 30 + delay, stamp=get_timestamp(index / 30)
            )
    source = fg.open(path)
    assert read_depth_numbers(source) == [None, None, 2, 3, 4, None, 6, 7, 8, None]
    assert source.started_at == datetime.fromtimestamp(EPOCH, UTC) and not source.losses


def test_depth_ending_long_before_color_is_reported(path):
    with BagWriter(path) as bag:
        for index, color in enumerate(COLOR_IMAGES):
            bag.write_image("/rgb", color, index)
        bag.write_image("/depth", DEPTH_IMAGES[0])
    with pytest.warns(DamageWarning, match="no depth for the last 9 "):
        list(fg.open(path))


def write_unregistered_bag(
    path, *, has_camera_info=True, has_transforms=True, calibrated_scale=0.5, depth_rotation=None
):
    """Write half-size depth of a vertical bar, from a camera 0.2 m right of the color camera."""
    depth = np.full((24, 32), 5000, np.uint16)
    depth[:, 10:15] = 1000
    with BagWriter(path) as bag:
        bag.write_image("/rgb/image_raw", BGR_IMAGE, frame_id="color")
        bag.write_image("/depth/image_raw", depth, frame_id="/depth")
        if has_camera_info:
            bag.write_camera_info("/rgb/camera_info")
            bag.write_camera_info("/depth/camera_info", calibrated_scale)
        if has_transforms:
            optical_rotation = (-0.5, 0.5, -0.5, 0.5)
            bag.write_static_transform("base", "color", (0, 0, 1), optical_rotation)
            bag.write_static_transform("base", "mount", (0, -0.2, 1))
            bag.write_static_transform(
                "mount", "depth", (0, 0, 0), depth_rotation or optical_rotation
            )
    return path


@pytest.mark.parametrize("name", ["a.bag", "ros2"])
def test_depth_is_registered_using_tf(tmp_path, name):
    frame = read_single_frame(write_unregistered_bag(tmp_path / name))
    assert frame.intrinsics == (FOCAL_LENGTH, FOCAL_LENGTH, *PRINCIPAL_POINT)
    assert np.flatnonzero(frame.depth[20] == 1000).tolist() == list(range(30, 40))


@pytest.mark.parametrize(
    ("bag_options", "message"),
    [
        ({"has_camera_info": False}, "64×48.*32×24.*no camera_info"),
        ({"has_transforms": False}, "no transform between their cameras"),
        ({"calibrated_scale": 1}, "calibration is for 64×48, but the images are 32×24"),
    ],
)
def test_registration_error_names_missing_calibration(path, bag_options, message):
    with pytest.raises(InputError, match=message):
        read_single_frame(write_unregistered_bag(path, **bag_options))


def test_assumed_registration_warns(path):
    with BagWriter(path) as bag:
        bag.write_image("/rgb", BGR_IMAGE, frame_id="color")
        bag.write_image("/depth", UINT16_IMAGE, frame_id="depth")
    with pytest.warns(UserWarning, match="assumed to be registered already"):
        np.testing.assert_array_equal(read_single_frame(path).depth, UINT16_IMAGE)


def test_cameras_without_overlapping_views_are_rejected(path):
    write_unregistered_bag(path, depth_rotation=(0.5, 0.5, -0.5, -0.5))
    with pytest.raises(InputError, match="does not overlap that of the color camera"):
        read_single_frame(path)


def test_chunks_overlapping_in_time_are_read_in_order(path):
    with BagWriter(path) as bag:
        for index in (4, 0, 2, 1, 5, 3):
            bag.write_image("/rgb", cv2.resize(COLOR_IMAGES[index], (500, 400)), index)
    assert [read_color_number(frame.color) for frame in fg.open(path)] == list(range(6))


def test_ros1_index_is_not_kept_in_memory(path):
    with BagWriter(path) as bag:
        for index in range(3000):
            bag.write_image("/rgb", BGR_IMAGE, index)
    fg.open(path).close()
    tracemalloc.start()
    with fg.open(path):
        allocations = tracemalloc.take_snapshot().traces
    tracemalloc.stop()
    assert len(allocations) < 3000


def test_missing_extra_error_includes_install_command(path, monkeypatch):
    path.touch()
    for name in [name for name in sys.modules if name.startswith("figureground.sources.ros.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "rosbags", None)
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[ros\]"'):
        fg.open(path)


@pytest.mark.parametrize("transport", ["raw", "compressed", "compressedDepth"])
def test_real_bags_are_decoded(data_directory, transport):
    topic = "/spot/depth/frontleft/image" + ("" if transport == "raw" else f"/{transport}")
    depth = read_single_frame(
        data_directory / f"recordings/ros1-{transport}.bag", color_topic="none", depth_topic=topic
    ).depth
    assert (depth.shape, depth.dtype, np.median(depth[depth > 0])) == ((240, 424), np.uint16, 1438)
