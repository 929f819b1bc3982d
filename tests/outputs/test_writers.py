"""The mask and video writers, and the conversion of frames for display."""

from pathlib import Path

import av
import numpy as np
import pytest
from helpers import synthetic_media
from PIL import Image

import figureground as fg
from figureground.errors import FileError, InputError, SettingError
from figureground.outputs import OUTPUTS, VideoWriter, colorize_depth, draw_mask, render_frame
from figureground.outputs.annotation import OUTLINE_COLOR
from figureground.runs import RunOptions

pytestmark = pytest.mark.filterwarnings("error")

IMAGE_OUTPUTS = [("masks", "masks"), ("masks", "masks.mkv"), ("overlay", "overlay.mp4")]
TIMES = [0, 0.04, 0.05, 1.5]


def make_random_masks(count, shape=(17, 33)):
    return np.random.default_rng(0).choice(np.uint8([0, 255]), (count, *shape))


def write_masks(option, path, masks, times=TIMES):
    output = OUTPUTS[option](path, 10, RunOptions())
    try:
        for index, (mask, time) in enumerate(zip(masks, times, strict=False)):
            output.write(fg.Frame(index, time, np.full((*mask.shape, 3), 90, np.uint8)), mask, None)
    finally:
        output.close()
    return path


def test_mask_directory_uses_cdnet_filenames(tmp_path):
    masks = make_random_masks(3)
    files = sorted(write_masks("masks", tmp_path / "a" / "b", masks).iterdir())
    assert [file.name for file in files] == ["bin000001.png", "bin000002.png", "bin000003.png"]
    np.testing.assert_array_equal([Image.open(file) for file in files], masks, strict=True)


@pytest.mark.parametrize("shape", [(1, 1), (17, 33), (480, 640)])
def test_mask_video_is_lossless_and_keeps_timestamps(tmp_path, shape):
    masks = make_random_masks(4, shape)
    times, decoded = synthetic_media.read_video(
        write_masks("masks", tmp_path / "m.mkv", masks), "gray"
    )
    np.testing.assert_array_equal(decoded, masks)
    assert times == pytest.approx(TIMES)


@pytest.mark.parametrize("name", ["masks", "masks.mkv"])
def test_empty_masks_keep_order_and_timestamps(tmp_path, name):
    masks = make_random_masks(7) * np.uint8([0, 0, 1, 0, 0, 1, 0])[:, None, None]
    times = [0, 0.1, 0.2, 0.5, 0.6, 0.7, 2]
    with fg.open(write_masks("masks", tmp_path / name, masks, times)) as source:
        frames = list(source)
    np.testing.assert_array_equal([frame.color for frame in frames], masks)
    assert name == "masks" or [frame.time for frame in frames] == pytest.approx(times)


@pytest.mark.parametrize("colorspace", ["itu601", "itu709"])
@pytest.mark.parametrize("full_range", [False, True])
def test_overlay_on_yuv_matches_overlay_on_bgr(tmp_path, colorspace, full_range):
    color, mask = np.full((64, 64, 3), (30, 200, 90), np.uint8), np.zeros((64, 64), np.uint8)
    mask[16:48, 16:48] = 255
    encoding = {"colorspace": colorspace, "full_range": full_range}
    (frame,) = fg.open(synthetic_media.write_video(tmp_path / "in.mp4", [color], **encoding))
    original_luma = frame.planes.y.copy()
    output = OUTPUTS["overlay"](tmp_path / "o.mp4", 10, RunOptions())
    output.write(frame, mask, None)
    output.close()
    _, (drawn,) = synthetic_media.read_video(tmp_path / "o.mp4")
    for position in (4, 4), (32, 32):
        np.testing.assert_allclose(drawn[position], draw_mask(color, mask)[position], atol=6)
    np.testing.assert_allclose(drawn[16, 32], OUTLINE_COLOR, atol=40)
    np.testing.assert_array_equal(frame.planes.y, original_luma)


def test_planes_with_odd_size_or_other_matrix_keep_colors(tmp_path):
    color = np.full((17, 33, 3), (30, 200, 90), np.uint8)
    with VideoWriter(tmp_path / "out.mp4", 10) as video:
        for matrix in "itu601", "itu709":
            path = synthetic_media.write_video(
                tmp_path / "in.mkv", [color], codec="ffv1", colorspace=matrix
            )
            video.write(*(frame.planes for frame in fg.open(path)))
    _, frames = synthetic_media.read_video(tmp_path / "out.mp4")
    np.testing.assert_allclose(frames, np.broadcast_to(color[0, 0], (2, 18, 34, 3)), atol=6)


def test_oversized_mask_is_rejected():
    with pytest.raises(InputError, match="does not fit"):
        draw_mask(np.zeros((4, 4, 3), np.uint8), np.full((5, 4), 255, np.uint8))


@pytest.mark.parametrize(("shape", "padded"), [((1, 1), (2, 2)), ((17, 33), (18, 34))])
def test_overlay_is_streamable_h264(tmp_path, shape, padded):
    path = write_masks("overlay", tmp_path / "o.mp4", make_random_masks(4, shape))
    with av.open(path) as container:
        video = container.streams.video[0].cctx
        assert (video.name, video.pix_fmt) == ("h264", "yuv420p")
        assert (video.height, video.width) == padded
    assert synthetic_media.read_video(path)[0] == pytest.approx(TIMES)
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


def test_video_keeps_colors_and_spaces_images_without_timestamps(tmp_path):
    color = np.full((32, 32, 3), (40, 200, 90), np.uint8)
    with VideoWriter(tmp_path / "v.mp4", 4) as video:
        for _ in range(3):
            video.write(color)
        with pytest.raises(InputError, match="shape"):
            video.write(color[:16])
    with pytest.raises(RuntimeError, match="closed"):
        video.write(color)
    frames = list(fg.open(tmp_path / "v.mp4"))
    assert [frame.time for frame in frames] == [0, 0.25, 0.5]
    np.testing.assert_allclose(frames[-1].color, color, atol=4)


@pytest.mark.parametrize(("option", "name"), IMAGE_OUTPUTS)
def test_special_characters_in_path_are_literal(tmp_path, monkeypatch, option, name):
    monkeypatch.chdir(tmp_path)
    path = write_masks(option, Path(f"12:00 %03d [é 走] {name}"), make_random_masks(4))
    assert len(list(fg.open(path))) == 4


@pytest.mark.parametrize(("option", "name"), IMAGE_OUTPUTS)
def test_no_file_is_created_before_first_frame(tmp_path, option, name):
    write_masks(option, tmp_path / "new" / name, [])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("option", "name"), [("masks", "m.mp4"), ("overlay", "o.gif")])
def test_unsupported_suffix_is_rejected(option, name):
    with pytest.raises(SettingError, match=r"\.mkv"):
        OUTPUTS[option](Path(name), 30, RunOptions())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(("option", "name"), IMAGE_OUTPUTS[1:])
def test_full_disk_error_names_file(tmp_path, option, name):
    (tmp_path / name).symlink_to("/dev/full")
    with pytest.raises(FileError, match=f"{name}: No space left"):
        write_masks(option, tmp_path / name, make_random_masks(4))


def test_full_disk_leaves_no_partial_mask(tmp_path, monkeypatch):
    def raise_disk_full(file, content):
        file.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    with pytest.raises(FileError, match=r"bin000001\.png: No space left"):
        write_masks("masks", tmp_path, make_random_masks(1))
    assert list(tmp_path.iterdir()) == []


def test_foreground_is_tinted_and_outlined():
    image, mask = np.full((9, 9, 3), 100, np.uint8), np.zeros((9, 9), np.uint8)
    np.testing.assert_array_equal(draw_mask(image, mask), image)
    mask[:] = 127
    mask[2:7, 2:7] = 255
    drawn = draw_mask(image, mask)
    assert (image == 100).all() and (drawn[mask == 127] == 100).all()
    assert (drawn[2, 2:7] == OUTLINE_COLOR).all() and (drawn[2:7, 6] == OUTLINE_COLOR).all()
    assert (drawn[3:6, 3:6] == (138, 75, 138)).all()


def test_depth_rendering_is_independent_of_unit():
    millimeters = render_frame(fg.Frame(depth=np.uint16([[500, 4000, 0, 65535]])))
    meters = render_frame(fg.Frame(depth=np.float32([[0.5, 4, np.nan, np.inf]])))
    np.testing.assert_array_equal(millimeters, meters)
    near, far, *invalid = millimeters[0, :, 0]
    assert near > far > 0 and invalid == [0, 0]


def test_depth_color_map_spans_depth_range():
    depth = np.uint16([[1000, 2000, 3000, 4000, 9000, 0, 65535]])
    too_near, near, middle, far, too_far, *invalid = colorize_depth(depth, (2000, 4000))[0].tolist()
    assert too_near == near == [0xE6, 0xF0, 0xFF] and far == too_far == [0x46, 0x14, 0x1B]
    assert middle not in (near, far) and invalid == [[0, 0, 0]] * 2
    np.testing.assert_array_equal(colorize_depth(depth), colorize_depth(depth, (300, 20_000)))


def test_thermal_image_is_contrast_stretched():
    thermal = np.tile(np.arange(8000, 8300, dtype=np.uint16), (8, 1))
    rendered = render_frame(fg.Frame(color=thermal))
    assert (rendered.shape, rendered.min(), rendered.max()) == ((8, 300, 3), 0, 255)
