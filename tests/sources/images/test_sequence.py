"""Image directories: sort order, ignored files, pixel formats and damaged images."""

import cv2
import numpy as np
import pytest
from helpers.source_checks import read_damaged_recording, read_single_frame
from helpers.synthetic_media import (
    add_texture,
    make_numbered_color,
    make_numbered_depth,
    read_color_number,
    read_depth_number,
    truncate_file,
    write_images,
)
from PIL import ExifTags, Image

import figureground as fg
from figureground.errors import DamageWarning, InputError, SettingError
from figureground.sources.base import MAX_LOGGED_ERRORS

pytestmark = pytest.mark.filterwarnings("error")


RNG = np.random.default_rng(0)
RGB_IMAGE = RNG.integers(0, 256, (6, 9, 3), np.uint8)


def read_single_color(path):
    return read_single_frame(path).color


@pytest.mark.parametrize(
    "names",
    [
        [f"{number}.png" for number in range(1, 12)],
        ["img_9.JPG", "IMG_10.jpg", "Img_11.jpeg"],
        ["é 2.png", "é 10.png", "走廊 %d [1].png", "走廊 %d [2].png"],
        ["cam1.9.png", "cam1.10.png", "cam2.1.png"],
        ["1305031102.25.png", "1305031102.5.png", "1305031103.png"],
    ],
)
def test_directory_is_sorted_naturally_and_ignores_other_files(tmp_path, names):
    directory = tmp_path / "día 1: [左] 100%"
    (directory / "nested.png").mkdir(parents=True)
    for name, frame in zip(names, make_numbered_color(len(names)), strict=True):
        Image.fromarray(frame).save(directory / name)
    for ignored_name in ("Thumbs.db", "._1.png", ".DS_Store", "notes.txt"):
        (directory / ignored_name).write_text("not an image")
    assert [read_color_number(frame.color) for frame in fg.open(directory)] == list(
        range(len(names))
    )


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "CMYK"])
def test_color_images_are_converted_to_bgr(tmp_path, mode):
    image = Image.fromarray(RGB_IMAGE).convert(mode)
    image.save(tmp_path / "a.tif")
    expected = np.asarray(image.convert("RGB"))[..., ::-1]
    np.testing.assert_array_equal(read_single_color(tmp_path / "a.tif"), expected, strict=True)


def test_palette_with_transparency_is_read(tmp_path):
    image = Image.fromarray(RGB_IMAGE).quantize(4)
    image.save(tmp_path / "a.png", transparency=bytes([0, 128, 255, 255]))
    np.testing.assert_array_equal(
        read_single_color(tmp_path / "a.png")[..., ::-1], image.convert("RGB")
    )


@pytest.mark.parametrize("mode", ["1", "L", "LA"])
def test_grayscale_images_stay_grayscale(tmp_path, mode):
    image = Image.fromarray(RGB_IMAGE).convert(mode)
    image.save(tmp_path / "a.png")
    expected = np.asarray(image.convert("L"))
    np.testing.assert_array_equal(read_single_color(tmp_path / "a.png"), expected, strict=True)


@pytest.mark.parametrize(
    ("suffix", "shape"),
    [(".png", (6, 9)), (".pgm", (6, 9)), (".png", (6, 9, 3)), (".tif", (6, 9, 3))],
)
def test_16_bit_images_keep_full_precision(tmp_path, suffix, shape):
    stored = RNG.integers(0, 65536, shape, np.uint16)
    path = tmp_path / f"%d{suffix}"
    path.write_bytes(cv2.imencode(suffix, stored)[1])
    np.testing.assert_array_equal(read_single_color(path), stored, strict=True)


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(RGB_IMAGE).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(
        read_single_color(tmp_path / "a.png"), np.rot90(RGB_IMAGE, -1)[..., ::-1]
    )


def test_image_with_different_size_is_rejected(tmp_path):
    write_images(tmp_path, [RGB_IMAGE, RGB_IMAGE, RGB_IMAGE[:3]])
    with pytest.raises(InputError, match=r"3.png is 9×3, but the preceding images are 9×6"):
        list(fg.open(tmp_path))


@pytest.mark.parametrize("side", [9000, 60_000])
def test_oversized_image_is_rejected_before_decoding(tmp_path, side):
    (tmp_path / "a.pgm").write_text(f"P5 {side} {side} 255\n")
    with pytest.raises(InputError, match="limit"):
        read_single_color(tmp_path / "a.pgm")


def test_stack_inside_directory_is_rejected(tmp_path):
    page = Image.fromarray(RGB_IMAGE)
    page.save(tmp_path / "a.tif", save_all=True, append_images=[page])
    with pytest.raises(InputError, match="several pages"):
        list(fg.open(tmp_path))


def test_directory_without_images_is_rejected(tmp_path):
    with pytest.raises(InputError, match="contains no images"):
        fg.open(tmp_path)


def test_start_requires_fps_for_images(tmp_path):
    with pytest.raises(SettingError, match="require fps"):
        fg.open(write_images(tmp_path, make_numbered_color(6)), start=1)


def test_corrupt_image_skips_only_that_frame(tmp_path):
    color = write_images(tmp_path / "color", add_texture(make_numbered_color(5)))
    depth = write_images(tmp_path / "depth", make_numbered_depth(5))
    truncate_file(color / "2.png")
    (color / "4.png").write_bytes(b"")
    frames, error_messages = read_damaged_recording(color, depth=depth)
    assert [(frame.index, read_depth_number(frame.depth)) for frame in frames] == [
        (0, 0),
        (2, 2),
        (4, 4),
    ]
    assert "2.png is damaged" in error_messages and "4.png is damaged" in error_messages


def test_read_errors_are_capped_and_unreadable_source_raises(tmp_path):
    for index in range(MAX_LOGGED_ERRORS + 5):
        (tmp_path / f"{index}.png").write_text("not an image")
    source = fg.open(tmp_path)
    with pytest.warns(DamageWarning), pytest.raises(InputError, match="no readable frame"):
        list(source)
    assert source.losses[MAX_LOGGED_ERRORS:] == ("5 more read errors are not listed",)
