"""Damaged bags, including damage that leaves a valid file with fewer images."""

import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
from helpers.recording_writers import BagWriter, encode_image, write_bag
from helpers.source_checks import read_color_numbers, read_single_frame, replace_last_occurrence
from helpers.synthetic_media import (
    EPOCH,
    make_numbered_color,
    make_numbered_depth,
    read_depth_number,
    truncate_file,
    zero_bytes,
)

import figureground as fg
from figureground.errors import DamageWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")


RNG = np.random.default_rng(0)
BGR_IMAGE = RNG.integers(0, 256, (48, 64, 3), np.uint8)
UINT16_IMAGE = RNG.integers(0, 65535, (48, 64), np.uint16) * (RNG.random((48, 64)) > 0.3)
COLOR_IMAGES, DEPTH_IMAGES = make_numbered_color(10), make_numbered_depth(10)
SMALL_COLOR_IMAGES, SMALL_DEPTH_IMAGES = make_numbered_color(4, 8, 6), make_numbered_depth(4, 8, 6)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.bag"


def write_modified_db3(statement, directory):
    path = write_bag(directory / "a", SMALL_COLOR_IMAGES, SMALL_DEPTH_IMAGES) / "a.db3"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)
    return path


@pytest.mark.parametrize(
    ("name", "storage", "file", "repair_command"),
    [
        ("a.bag", None, "a.bag", "rosbag reindex"),
        ("a", "SQLITE3", "a/a.db3", "sqlite3"),
        ("a", "MCAP", "a/a.mcap", "mcap recover"),
    ],
)
@pytest.mark.parametrize("kept_fraction", [0, 0.6])
def test_truncated_bag_error_names_repair_command(
    tmp_path, name, storage, file, repair_command, kept_fraction
):
    write_bag(tmp_path / name, COLOR_IMAGES, DEPTH_IMAGES, storage=storage)
    with pytest.raises(InputError, match=f"truncated.*{repair_command}"):
        fg.open(truncate_file(tmp_path / file, kept_fraction))


def test_corrupt_message_skips_only_that_frame(path):
    with BagWriter(path) as bag:
        for index, color in enumerate(COLOR_IMAGES):
            jpeg = encode_image(color, ".jpg")
            bag.write_compressed_image(
                "/rgb/compressed", jpeg[:99] if index == 3 else jpeg, "jpeg", index
            )
            kept_size = 40 if index in (0, 5) else None
            bag.write_image(
                "/depth",
                DEPTH_IMAGES[index],
                index,
                edit_bytes=lambda raw, kept_size=kept_size: raw[:kept_size],
            )
    with pytest.warns(DamageWarning, match="was skipped"):
        frames = list(source := fg.open(path))
    assert [frame.index for frame in frames if frame.depth is not None] == [1, 2, 4, 6, 7, 8, 9]
    assert len(frames) == 9 and len(source.losses) >= 2


def test_corrupt_chunk_ends_recording_and_is_reported(path):
    with BagWriter(path, compress=True) as bag:
        for index in range(6):
            bag.write_image("/rgb", cv2.resize(BGR_IMAGE, (800, 600)), index)
    zero_bytes(path, path.read_bytes().rfind(b"\x04\x22\x4d\x18"), 16)
    with pytest.warns(DamageWarning, match="/rgb ends early, after frame 5 of 6"):
        assert len(list(fg.open(path))) == 5


@pytest.mark.parametrize("topic", ["/rgb", "/depth"])
@pytest.mark.parametrize("error", [-1e6, 1e6])
def test_outlier_timestamp_does_not_affect_other_frames(path, topic, error):
    with BagWriter(path) as bag:
        for index in range(10):
            for name, images in (("/rgb", COLOR_IMAGES), ("/depth", DEPTH_IMAGES)):
                stamp = EPOCH + index / 30 + error * ((name, index) == (topic, 4))
                bag.write_image(name, images[index], index / 30, stamp=stamp)
    frames = list(fg.open(path))
    assert [read_depth_number(frame.depth) for frame in frames] == list(range(10))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(10) / 30, abs=0.001)


def test_completely_corrupt_topic_is_reported(path):
    with BagWriter(path) as bag:
        bag.write_image("/rgb", BGR_IMAGE)
        bag.write_image("/depth", UINT16_IMAGE, edit_bytes=lambda raw: raw[:40])
    with pytest.warns(DamageWarning, match="every image of /depth"):
        assert read_single_frame(path).depth is None


def test_corrupt_connection_id_is_rejected(path):
    prefix, _, suffix = (
        write_bag(path, COLOR_IMAGES, DEPTH_IMAGES).read_bytes().rpartition(b"conn=\x02")
    )
    path.write_bytes(prefix + b"conn=\x09" + suffix)
    with pytest.raises(InputError, match="refer to an unknown connection"):
        fg.open(path)


@pytest.mark.parametrize("message_type", [b"sensor_msgs/Imagu", b"sensor_msgs.Image"])
def test_corrupt_message_type_in_ros1_bag_is_reported(tmp_path, message_type):
    path = write_bag(tmp_path / "a.bag", SMALL_COLOR_IMAGES, SMALL_DEPTH_IMAGES)
    replace_last_occurrence(path, b"type=sensor_msgs/Image", b"type=" + message_type)
    with pytest.warns(DamageWarning, match="all 4 images of /depth/image .* type is damaged"):
        assert read_color_numbers(fg.open(path)) == [0, 1, 2, 3]


def test_corrupt_message_type_in_ros2_bag_is_reported(tmp_path):
    statement = "UPDATE topics SET type = 'sensor_msgs/{}' WHERE name = '/depth/image'"
    with pytest.warns(DamageWarning, match="all 4 images of /depth/image"):
        read_color_numbers(
            fg.open(write_modified_db3(statement.format("msg.Image"), tmp_path / "damaged"))
        )
    assert read_color_numbers(
        fg.open(write_modified_db3(statement.format("msg/Imu"), tmp_path / "other"))
    ) == [0, 1, 2, 3]


def test_message_with_unknown_topic_is_reported(tmp_path):
    path = write_modified_db3("UPDATE messages SET topic_id = 130 WHERE id = 4", tmp_path)
    with pytest.warns(DamageWarning, match="the topic is unknown for 1 of its messages"):
        assert read_color_numbers(fg.open(path)) == [0, 2, 3]


def test_channel_missing_from_mcap_summary_is_reported(tmp_path):
    path = (
        write_bag(tmp_path / "a", SMALL_COLOR_IMAGES, SMALL_DEPTH_IMAGES, storage="MCAP") / "a.mcap"
    )
    content = bytearray(path.read_bytes())
    # Corrupt the opcode, which precedes the record length, two IDs, the name length and the name.
    content[content.rindex(b"/depth/image") - 17] |= 0x80
    path.write_bytes(content)
    with pytest.warns(DamageWarning, match="the topic is unknown for 4 of its messages"):
        assert [frame.depth for frame in fg.open(path)] == [None] * 4


def test_index_entry_pointing_to_other_topic_is_rejected(tmp_path):
    path = write_bag(tmp_path / "a.bag", SMALL_COLOR_IMAGES, SMALL_DEPTH_IMAGES)
    content = path.read_bytes()
    offset = content.index(b"conn=\x01", content.index(b"/rgb/image"))
    path.write_bytes(content[:offset] + b"conn=\x00" + content[offset + 6 :])
    with pytest.raises(InputError, match="a message of /rgb/camera_info"):
        fg.open(path)
