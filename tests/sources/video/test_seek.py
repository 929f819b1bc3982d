"""Seeking with `start` yields the same frames as reading from the beginning."""

import numpy as np
import pytest
from helpers.synthetic_media import make_square_frames, write_video

import figureground as fg
from figureground.sources.video.pixel_format import PixelConverter

pytestmark = pytest.mark.filterwarnings("error")


FRAMES = make_square_frames(90)
VARIABLE_RATE_TIMES = np.cumsum(np.where(np.arange(90) < 30, 1 / 30, 1 / 10))
OPEN_GOP_OPTIONS = {"x264-params": "keyint=12:open-gop=1:bframes=3:b-adapt=0:scenecut=0"}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"options": {"g": "10"}, "times": VARIABLE_RATE_TIMES}),
        ("a.mp4", {"options": OPEN_GOP_OPTIONS}),
        ("a.mkv", {"options": OPEN_GOP_OPTIONS}),
        ("a.ts", {"options": {"g": "10", "bf": "2"}, "codec": "mpeg2video"}),
        ("a.avi", {"options": {"g": "10", "bf": "2"}, "codec": "mpeg4"}),
        ("a.avi", {"options": {"g": "10"}}),
    ],
)
def test_start_option_preserves_indexes_times_and_pixels(tmp_path, name, options):
    path = write_video(tmp_path / name, FRAMES, **options)
    all_frames = list(fg.open(path))
    for start_index in (1, 11, 12, 13, 24, 47, 48, 60, 89):
        remaining_frames = list(fg.open(path, start=all_frames[start_index].time))
        assert [(frame.index, frame.time) for frame in remaining_frames] == [
            (frame.index, frame.time) for frame in all_frames[start_index:]
        ]
        np.testing.assert_array_equal(remaining_frames[0].color, all_frames[start_index].color)


def test_frames_before_start_are_not_decoded(tmp_path, monkeypatch):
    decode_calls = []
    convert = PixelConverter.convert_color
    monkeypatch.setattr(
        PixelConverter,
        "convert_color",
        lambda *arguments: decode_calls.append(1) or convert(*arguments),
    )
    path = write_video(tmp_path / "a.mp4", FRAMES, options={"g": "10"})
    assert len(list(fg.open(path, start=2.5))) == 15 and len(decode_calls) <= 25
