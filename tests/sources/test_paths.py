"""Dataset layouts, globs, and the concatenation of several files."""

import numpy as np
import pytest
from helpers.source_checks import read_color_numbers, read_depth_numbers
from helpers.synthetic_media import (
    make_numbered_color,
    make_numbered_depth,
    write_depth_video,
    write_images,
    write_video,
)

import figureground as fg
from figureground.errors import DamageWarning, InputError, SettingError

pytestmark = pytest.mark.filterwarnings("error")


COLOR_IMAGES, DEPTH_IMAGES = make_numbered_color(6), make_numbered_depth(6)


def test_dataset_layout_accepts_videos_and_depth_override(tmp_path):
    write_video(tmp_path / "input.mp4", COLOR_IMAGES)
    write_depth_video(tmp_path / "depth.mkv", DEPTH_IMAGES)
    other_depth = write_images(tmp_path / "other", DEPTH_IMAGES[::-1])
    assert read_depth_numbers(fg.open(tmp_path)) == [0, 1, 2, 3, 4, 5]
    assert read_depth_numbers(fg.open(tmp_path, depth=other_depth))[:2] == [5, 4]


def test_existing_path_is_not_expanded_as_glob(tmp_path):
    write_images(tmp_path, COLOR_IMAGES[:2])
    write_images(tmp_path, COLOR_IMAGES[5:], "[12].png")
    assert read_color_numbers(fg.open(tmp_path / "[12].png")) == [5]
    assert read_color_numbers(fg.open(tmp_path / "[21].png")) == [0, 1]


def test_glob_treats_brackets_in_parent_directory_as_literal(tmp_path):
    directory = write_images(tmp_path / "hall [2024]", COLOR_IMAGES[:2])
    assert read_color_numbers(fg.open(directory / "*.png")) == [0, 1]


def test_glob_sorts_naturally_across_directories_and_ignores_metadata_files(tmp_path):
    write_images(tmp_path / "day9", COLOR_IMAGES[:3])
    write_images(tmp_path / "day10", COLOR_IMAGES[3:])
    (tmp_path / "day9" / "Thumbs.db").touch()
    assert read_color_numbers(fg.open(tmp_path / "day*" / "*")) == [0, 1, 2, 3, 4, 5]


def test_concat_preserves_list_order(tmp_path):
    first = write_video(tmp_path / "b.mp4", COLOR_IMAGES[:2])
    second = write_video(tmp_path / "a.mkv", COLOR_IMAGES[2:])
    assert read_color_numbers(fg.open([first, second])) == [0, 1, 2, 3, 4, 5]


def test_concat_reports_and_skips_unreadable_segment(tmp_path):
    write_video(tmp_path / "1.mp4", COLOR_IMAGES[:3])
    (tmp_path / "2.mp4").touch()
    write_video(tmp_path / "3.mp4", COLOR_IMAGES[3:])
    with pytest.warns(DamageWarning, match=r"2\.mp4 is empty"):
        assert read_color_numbers(fg.open(tmp_path / "*.mp4")) == [0, 1, 2, 3, 4, 5]


def test_concat_rejects_mismatched_segments(tmp_path):
    write_video(tmp_path / "1.mp4", COLOR_IMAGES)
    write_video(tmp_path / "2.mp4", make_numbered_color(2, 32, 24))
    with pytest.raises(InputError, match=r"2\.mp4 is 32×24, but the preceding frames are 64×48"):
        list(fg.open(tmp_path / "*.mp4"))
    with pytest.raises(SettingError, match="input has 2 and depth has 1"):
        fg.open(tmp_path / "*.mp4", depth=write_depth_video(tmp_path / "d.mkv", DEPTH_IMAGES))


def test_real_dataset_directories_are_read_completely(data_directory):
    assert (
        sum(frame.depth is not None for frame in fg.open(data_directory / "rgbd" / "crouch")) == 150
    )
    frames = list(fg.open(data_directory / "rgbd" / "realsense-desk"))
    assert len(frames) == 30 and 300 < np.median(frames[0].depth) < 5000
