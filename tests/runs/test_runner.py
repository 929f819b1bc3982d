"""`fg.run`: outputs, overwrite protection, model initialization, and the thread limit."""

import threading
from pathlib import Path

import numpy as np
import pytest
from helpers import synthetic_media
from helpers.servers import serve_mjpeg
from helpers.synthetic_media import read_table
from helpers.synthetic_tracks import (
    make_timestamps,
    make_trajectory,
    render_box_frames,
    write_box_video,
)
from PIL import Image

import figureground as fg
from figureground.errors import DamageWarning, InputError, SettingError
from figureground.outputs import VideoWriter
from figureground.sources.rgbd import stereo
from figureground.sources.video import stream as video_stream

pytestmark = pytest.mark.usefixtures("temporary_cwd")

FRAME_COUNT = 12
STATIC_THEN_MOVING = make_trajectory((0, 40), (1.5, 40), (5, 180))


@pytest.fixture
def clip(tmp_path):
    return synthetic_media.write_images(
        tmp_path / "clip", synthetic_media.make_square_frames(FRAME_COUNT)
    )


@pytest.fixture
def lossless_video(tmp_path):
    frames = synthetic_media.add_texture(synthetic_media.make_square_frames(FRAME_COUNT))
    return synthetic_media.write_video(
        tmp_path / "clip.mkv", frames, codec="ffv1", pixel_format="bgr0"
    )


@pytest.fixture
def h264_video(tmp_path):
    return synthetic_media.write_video(
        tmp_path / "hall.mp4", synthetic_media.make_square_frames(40)
    )


@pytest.fixture(scope="module")
def animal_video(tmp_path_factory):
    """50 frames, with an object that is present and static from frame 0, and then leaves."""
    return write_box_video(
        tmp_path_factory.mktemp("models") / "cage.mp4", make_timestamps(5), STATIC_THEN_MOVING
    )


def read_mask_images(path):
    return np.array([frame.color for frame in fg.open(path)])


def read_mask_video(path):
    return synthetic_media.read_video(Path(path), "gray")[1]


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def spy_on(monkeypatch, target, name, extract):
    """Return a list that receives `extract(result)` for each call of `target.name`."""
    original, values = getattr(target, name), []

    def call_and_record(*args, **kwargs):
        values.append(extract(result := original(*args, **kwargs)))
        return result

    monkeypatch.setattr(target, name, call_and_record)
    return values


# Outputs and summary


def test_run_matches_manual_loop(clip):
    subtractor = fg.Subtractor()
    expected = np.array([subtractor.apply(frame) for frame in fg.open(clip)])
    calls = []
    summary = fg.run(clip, masks="m", overlay="o.mp4", progress=lambda *args: calls.append(args))

    np.testing.assert_array_equal(read_mask_images("m"), expected)
    assert len(list(fg.open("o.mp4"))) == summary.frames == FRAME_COUNT
    assert summary.foreground == pytest.approx(expected.mean() / 255) and expected.any()
    assert summary.complete and summary.fps == FRAME_COUNT / summary.seconds
    assert calls == [(index + 1, FRAME_COUNT) for index in range(FRAME_COUNT)]


def test_existing_subtractor_is_used_with_its_settings(clip):
    subtractor = fg.Subtractor(fps=5)
    fg.run(clip, subtractor=subtractor, masks="m.mkv")
    assert subtractor.background().color.shape == (48, 64, 3)
    assert [frame.time for frame in fg.open("m.mkv")][:2] == [0, 0.2]
    with pytest.raises(SettingError, match="either a subtractor"):
        fg.run(clip, subtractor=subtractor, settings={"fps": 10})


def test_roi_image_limits_foreground(clip):
    roi = np.zeros((48, 64, 3), np.uint8)
    roi[:24] = 255
    Image.fromarray(roi).save("roi.bmp")
    fg.run(clip, roi="roi.bmp", masks="m")
    masks = read_mask_images("m")
    assert masks[:, :24].any() and not masks[:, 24:].any()


def test_read_errors_are_in_summary_and_masks_keep_frame_numbers(clip, tmp_path):
    (clip / "2.png").write_bytes(b"")
    with pytest.warns(DamageWarning):
        summary = fg.run(clip, masks="m")
    assert not summary.complete and "2.png" in summary.losses[0]
    names = sorted(path.name for path in (tmp_path / "m").iterdir())
    assert names[:2] == ["bin000001.png", "bin000003.png"]


# Overwrite protection


@pytest.mark.parametrize("outputs", [{"masks": "m"}, {"masks": "m.mkv"}, {"overlay": "o.mp4"}])
def test_outputs_are_overwritten_only_with_force_and_valid_input(clip, tmp_path, outputs):
    fg.run(clip, **outputs)
    uint8_depth = synthetic_media.write_images(
        tmp_path / "d", [np.zeros((48, 64), np.uint8)] * FRAME_COUNT
    )
    initial_files = read_all_files(tmp_path)
    with pytest.raises(FileExistsError, match="--force"):
        fg.run(clip, **outputs)
    with pytest.raises(InputError, match="8 bits"):
        fg.run(clip, depth=uint8_depth, force=True, **outputs)
    assert read_all_files(tmp_path) == initial_files

    fg.run(clip / "1.png", force=True, **outputs)
    assert len(list(fg.open(*outputs.values()))) == 1


def test_unrelated_files_in_mask_directory_are_kept(clip, tmp_path):
    (tmp_path / "binoculars.png").write_text("unrelated")
    fg.run(clip, masks=".")
    fg.run(clip, masks=".", force=True)
    assert (tmp_path / "binoculars.png").read_text() == "unrelated"


@pytest.mark.parametrize("name", ["clip.mkv", "soft.mkv", "hard.mkv", "new/../clip.mkv"])
@pytest.mark.parametrize("output", ["masks", "overlay"])
def test_input_video_is_never_overwritten(lossless_video, tmp_path, output, name):
    (tmp_path / "soft.mkv").symlink_to(lossless_video)
    (tmp_path / "hard.mkv").hardlink_to(lossless_video)
    initial_files = read_all_files(tmp_path)
    with pytest.raises(SettingError, match="that is the input"):
        fg.run(lossless_video, force=True, **{output: name})
    assert read_all_files(tmp_path) == initial_files


def test_input_images_are_never_overwritten(clip, tmp_path):
    fg.run(clip, masks="m")
    (tmp_path / "link").symlink_to(clip)
    for options in (
        {"input": clip, "masks": "link"},
        {"input": "m/bin000009.png", "masks": "m"},
        {"input": clip, "roi": "m/bin000009.png", "masks": "m"},
    ):
        with pytest.raises(SettingError, match="that is the input"):
            fg.run(force=True, **options)


@pytest.mark.parametrize(
    ("masks", "overlay"), [("o.mkv", "./o.mkv"), ("o.mp4/masks", "o.mp4"), ("o.mkv", "link.mkv")]
)
def test_outputs_cannot_share_a_path(clip, tmp_path, masks, overlay):
    (tmp_path / "link.mkv").symlink_to("o.mkv")
    with pytest.raises(SettingError, match="cannot both"):
        fg.run(clip, masks=masks, overlay=overlay, force=True)


@pytest.mark.parametrize(
    "outputs", [{"masks": "file"}, {"overlay": "file/o.mp4"}, {"overlay": "directory.mp4"}]
)
def test_invalid_output_path_fails_before_first_frame(clip, tmp_path, outputs):
    (tmp_path / "file").touch()
    (tmp_path / "directory.mp4").mkdir()
    with pytest.raises(OSError, match=r"is (not )?a directory"):
        fg.run(clip, force=True, progress=pytest.fail, **outputs)


# Model initialization and saving


@pytest.mark.parametrize("method", ["auto", "harville"])
def test_two_pass_detects_object_from_frame_0_without_ghost(animal_video, method):
    calls = []
    options = {"method": method, "progress": lambda *args: calls.append(args)}
    summary = fg.run(animal_video, two_pass=True, objects="o.csv", **options)
    expected_x = [STATIC_THEN_MOVING(time)[0] + 6 for time in make_timestamps(5)]
    assert [float(row["x"]) for row in read_table("o.csv")] == pytest.approx(expected_x, abs=2)
    assert (summary.frames, summary.tracks) == (50, 1)
    assert calls == [(index + 1, 100) for index in range(100)]


def test_two_pass_rejects_live_source():
    with (
        serve_mjpeg(render_box_frames(make_timestamps(30)), period=0.005) as address,
        pytest.raises(SettingError, match="two_pass needs a recording"),
    ):
        fg.run(f"http://{address}", two_pass=True)


def test_run_resumes_exactly_from_saved_model(animal_video):
    fg.run(animal_video, masks="full.mkv")
    fg.run(animal_video, end=2, save_model="m.npz")
    model_options = {"load_model": "m.npz", "save_model": "m.npz", "force": True}
    fg.run(animal_video, start=2, masks="resumed.mkv", **model_options)
    np.testing.assert_array_equal(read_mask_video("resumed.mkv"), read_mask_video("full.mkv")[20:])


def test_loaded_model_keeps_its_method_and_accepts_new_settings(animal_video):
    fg.run(animal_video, end=1, save_model="a.npz", settings={"min_area": 0.01})
    fg.run(animal_video, end=1, load_model="a.npz", save_model="b.npz", settings={"fps": 5})
    settings = fg.Subtractor.load("b.npz").settings
    assert (settings.min_area, settings.fps) == (0.01, 5)
    with pytest.raises(SettingError, match="not of lee"):
        fg.run(animal_video, load_model="a.npz", method="lee")
    with pytest.raises(SettingError, match="choose one"):
        fg.run(animal_video, load_model="a.npz", two_pass=True)


def test_keyboard_interrupt_ends_live_run_normally():
    def interrupt_after_5_frames(done_count, _):
        if done_count == 5:
            raise KeyboardInterrupt

    with serve_mjpeg(render_box_frames(make_timestamps(30)), period=0.005) as address:
        summary = fg.run(f"http://{address}", save_model="m.npz", progress=interrupt_after_5_frames)
    assert summary.frames == 5 and fg.Subtractor.load("m.npz").background().color.any()


# The `threads` setting


@pytest.mark.parametrize("pass_subtractor", [False, True])
def test_thread_limit_applies_to_every_codec(h264_video, monkeypatch, pass_subtractor):
    def get_thread_count(stream):
        return stream.cctx.thread_count

    def get_encoder_thread_count(container):
        return get_thread_count(container.streams.video[0])

    decoder_threads = spy_on(monkeypatch, video_stream, "select_video_stream", get_thread_count)
    encoder_threads = spy_on(monkeypatch, VideoWriter, "_open_container", get_encoder_thread_count)
    options = (
        {"subtractor": fg.Subtractor(threads=3)}
        if pass_subtractor
        else {"settings": {"threads": 3}}
    )
    fg.run(h264_video, masks="m.mkv", overlay="o.mp4", clips="clips", two_pass=True, **options)
    assert (decoder_threads, encoder_threads) == ([3, 3], [3, 3, 3])


def test_thread_limit_applies_to_stereo_matcher(tmp_path, monkeypatch):
    texture = np.random.default_rng(0).integers(0, 256, (48, 70), np.uint8)
    left = synthetic_media.write_images(tmp_path / "left", [texture[:, :64]])
    right = synthetic_media.write_images(tmp_path / "right", [texture[:, 6:]])
    thread_limits = []

    def compute_fake_disparity(left, *_, threads, **__):
        thread_limits.append(threads)
        return np.full(left.shape, 6, np.float32)

    monkeypatch.setattr(stereo, "disparity", compute_fake_disparity)
    list(fg.open(left, right=right, threads=3))
    assert thread_limits == [3]


def test_one_thread_makes_reading_and_writing_synchronous(h264_video, monkeypatch):
    calls = []
    reader_threads = spy_on(
        monkeypatch, video_stream.VideoFileStream, "_decode_packet", lambda _: threading.get_ident()
    )
    progress_at_write = spy_on(monkeypatch, VideoWriter, "convert_image", lambda _: len(calls))
    fg.run(
        h264_video, masks="m.mkv", settings={"threads": 1}, progress=lambda *_: calls.append(None)
    )
    assert set(reader_threads) == {threading.get_ident()}
    # Each batch is written while the loop is blocked at the batch's last frame.
    assert set(progress_at_write) == {15, 31, 40}
