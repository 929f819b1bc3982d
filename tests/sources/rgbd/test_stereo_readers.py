"""Opening and synchronizing the two views of a stereo camera."""

import re

import cv2
import numpy as np
import pytest
from helpers.synthetic_media import write_images, write_video

import figureground as fg
from figureground.errors import DamageWarning, InputError, MissingFileError, SettingError

pytestmark = pytest.mark.filterwarnings("error")


DISPARITY = 6
TEXTURES = [
    cv2.GaussianBlur(np.random.default_rng(seed).integers(0, 256, (48, 134), np.uint8), (3, 3), 0)
    for seed in range(6)
]
LEFT_VIEWS, RIGHT_VIEWS = (
    [texture[:, :-DISPARITY] for texture in TEXTURES],
    [texture[:, DISPARITY:] for texture in TEXTURES],
)


def write_lossless_video(path, frames):
    return write_video(path, [frame.copy() for frame in frames], codec="ffv1", pixel_format="gray")


def assert_views_synchronized(source, indexes):
    """Each frame has a unique texture, so only correctly paired views yield depth."""
    frames = list(source)
    assert [frame.index for frame in frames] == list(indexes)
    for frame in frames:
        np.testing.assert_array_equal(frame.color, LEFT_VIEWS[frame.index])
        assert frame.time == pytest.approx(frame.index / 30, abs=0.001) and frame.depth_is_relative
        assert np.isclose(frame.depth, np.nanmedian(frame.depth), rtol=0.1).mean() > 0.7
    assert source.closed


def test_two_videos_are_read_as_stereo_pair(tmp_path):
    left, right = (
        write_lossless_video(tmp_path / "l.mkv", LEFT_VIEWS),
        write_lossless_video(tmp_path / "r.mkv", RIGHT_VIEWS),
    )
    source = fg.open(left, right=right)
    assert source.paths == (left, right) and source.frame_count == 6
    assert_views_synchronized(source, range(6))
    assert_views_synchronized(fg.open(left, right=right, start=0.09), range(3, 6))


def test_too_small_max_disparity_is_rejected_before_reading():
    with pytest.raises(SettingError, match="max_disparity should be greater than or equal to 2"):
        fg.open("left.mkv", right="right.mkv", max_disparity=1)


def test_side_by_side_video_is_read_as_stereo_pair(tmp_path):
    path = write_lossless_video(
        tmp_path / "a.mkv", map(np.hstack, zip(LEFT_VIEWS, RIGHT_VIEWS, strict=True))
    )
    assert_views_synchronized(fg.open(path, side_by_side=True), range(6))


@pytest.mark.parametrize(
    ("left_count", "right_count", "message"),
    [(6, 4, r"r\.mkv ends before .*l\.mkv"), (4, 6, r"l\.mkv ends before .*r\.mkv")],
)
def test_videos_of_different_length_yield_common_frames(tmp_path, left_count, right_count, message):
    left = write_lossless_video(tmp_path / "l.mkv", LEFT_VIEWS[:left_count])
    source = fg.open(
        left, right=write_lossless_video(tmp_path / "r.mkv", RIGHT_VIEWS[:right_count])
    )
    with pytest.warns(DamageWarning):
        assert_views_synchronized(source, range(4))
    assert re.search(message, source.losses[0])


def test_corrupt_right_view_skips_only_that_frame(tmp_path):
    right = write_images(tmp_path / "r", RIGHT_VIEWS)
    (right / "3.png").write_text("damaged")
    source = fg.open(write_images(tmp_path / "l", LEFT_VIEWS), right=right, fps=30)
    with pytest.warns(DamageWarning):
        assert_views_synchronized(source, [0, 1, 3, 4, 5])
    assert "skipped because they have no right view" in source.losses[-1]


@pytest.mark.parametrize(
    ("left_views", "right_views", "message"),
    [
        (LEFT_VIEWS, RIGHT_VIEWS[:5], "is 6 in .* and 5 in"),
        (LEFT_VIEWS, [view[:40] for view in RIGHT_VIEWS], "128×48.*128×40"),
        (RIGHT_VIEWS, LEFT_VIEWS, "swapped"),
    ],
    ids=["counts", "sizes", "swapped"],
)
def test_mismatched_views_are_rejected(tmp_path, left_views, right_views, message):
    left, right = (
        write_images(tmp_path / "l", left_views),
        write_images(tmp_path / "r", right_views),
    )
    with pytest.raises(InputError, match=message):
        next(iter(fg.open(left, right=right)))


def test_missing_right_view_is_rejected(tmp_path):
    with pytest.raises(MissingFileError, match=r"r\.mkv does not exist"):
        fg.open(write_lossless_video(tmp_path / "l.mkv", LEFT_VIEWS), right=tmp_path / "r.mkv")
