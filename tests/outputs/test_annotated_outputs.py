"""Clips, thumbnails, the overlay and the background image, through `fg.run`."""

from pathlib import Path

import av
import numpy as np
import pytest
from helpers import synthetic_media
from helpers.synthetic_media import read_table
from helpers.synthetic_tracks import (
    make_timestamps,
    make_trajectory,
    render_box_frames,
    write_box_video,
)
from PIL import Image

import figureground as fg
from figureground.outputs.annotation import TRACK_COLORS, ZONE_COLOR

pytestmark = pytest.mark.usefixtures("temporary_cwd")

TRAJECTORIES = make_trajectory((2, 30), (4, 170)), make_trajectory((7, 170), (8, 120))
LEFT_ZONE = [(4, 20), (100, 20), (100, 116), (4, 116)]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_box_video(
        tmp_path_factory.mktemp("annotated") / "=hall.mp4", make_timestamps(8.5), *TRAJECTORIES
    )


def list_filenames(directory):
    return sorted(file.name for file in Path(directory).iterdir())


def count_pixels_of_color(color, bgr):
    return (np.abs(bgr.astype(int) - color).max(axis=-1) < 40).sum()


@pytest.mark.parametrize("padding", [0, 1, 3])
def test_padding_extends_clips_but_not_events(video, padding):
    fg.run(video, clips="clips", events="e.csv", padding=padding)
    intervals = [(float(row["start"]), float(row["end"])) for row in read_table("e.csv")]
    assert intervals == [(2, 4), (7, 8)]
    _, original = synthetic_media.read_video(video)
    for number, (start, end) in enumerate(intervals, 1):
        times, frames = synthetic_media.read_video(Path(f"clips/event-{number:04d}.mp4"))
        expected = original[max(0, round(10 * (start - padding))) : round(10 * (end + padding)) + 1]
        assert times == pytest.approx(make_timestamps(len(expected) / 10))
        assert (np.abs(np.int16(frames) - expected).max(axis=(1, 2, 3)) < 70).all()


def test_clip_is_h264_and_thumbnail_shows_annotated_object(video):
    fg.run(video, clips="clips")
    assert list_filenames("clips") == [
        f"event-000{n}.{suffix}" for n in "12" for suffix in ("jpg", "mp4")
    ]
    with av.open("clips/event-0001.mp4") as container:
        decoder = container.streams.video[0].cctx
        assert (decoder.name, decoder.pix_fmt) == ("h264", "yuv420p")
    thumbnail = np.asarray(Image.open("clips/event-0001.jpg"))[..., ::-1]
    assert (
        count_pixels_of_color((230, 230, 230), thumbnail) > 150
        and count_pixels_of_color(TRACK_COLORS[0], thumbnail) > 50
    )


def test_rerun_deletes_stale_clips_and_keeps_other_files(video):
    fg.run(video, clips="clips")
    Path("clips/notes.txt").touch()
    fg.run(video, clips="clips", min_duration=1.5, force=True)
    assert list_filenames("clips") == ["event-0001.jpg", "event-0001.mp4", "notes.txt"]


def test_zone_name_is_not_used_in_output_paths(video, tmp_path):
    (tmp_path / "out").mkdir()
    zones = {"../../escaped": LEFT_ZONE, str(tmp_path / "absolute"): LEFT_ZONE}
    fg.run(video, clips="out/clips", zones=zones)
    written = [file.relative_to(tmp_path) for file in tmp_path.rglob("*") if file.is_file()]
    assert sorted(map(str, written)) == ["out/clips/event-0001.jpg", "out/clips/event-0001.mp4"]
    assert list_filenames(video.parent) == [video.name]


def test_overlay_shows_zones_and_each_id_from_first_detection(video):
    fg.run(video, overlay="o.mp4", zones={"left": LEFT_ZONE})
    _, frames = synthetic_media.read_video(Path("o.mp4"))
    assert len(frames) == 85 and count_pixels_of_color(ZONE_COLOR, frames[0]) > 100
    is_labeled = [
        [count_pixels_of_color(color, frames[index]) > 40 for index in (19, 20, 70)]
        for color in TRACK_COLORS[:2]
    ]
    assert is_labeled == [[False, True, False], [False, False, True]]


def test_background_image_excludes_moving_object(video):
    fg.run(video, end=3, background="background.png")
    (expected,) = render_box_frames([0])
    np.testing.assert_allclose(np.asarray(Image.open("background.png")), expected, atol=20)


def test_depth_only_background_image_is_in_millimeters(tmp_path):
    synthetic_media.write_images(tmp_path / "d", [np.full((48, 64), 2500, np.uint16)] * 20)
    fg.run(depth="d", background="background.png")
    np.testing.assert_allclose(np.asarray(Image.open("background.png")), 2500, atol=1)
