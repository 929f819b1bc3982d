"""Frames that are larger than the working image keep their full-resolution detail."""

import numpy as np
import pytest
from helpers.synthetic_room import FOREGROUND_COLOR, render_room

import figureground as fg
from figureground._methods.auto.buffers import choose_geometry

SIZES = [(333, 251), (640, 480), (1283, 721), (1920, 1080)]


def make_background(width, height):
    """Return the room at any size, with a texture that the working image cannot hold."""
    rows, columns = np.indices((height, width))
    room = render_room()[0][rows * 120 // height, columns * 160 // width]
    return np.uint8(0.9 * room + 8 * ((rows + columns) % 2)[..., None])


def make_object_mask(width, height):
    rows, columns = np.indices((height, width))
    return ((columns / width - 0.43) / 0.08) ** 2 + ((rows / height - 0.57) / 0.2) ** 2 < 1


@pytest.mark.parametrize(
    ("size", "min_area", "scale"),
    [
        ((120, 160), 2e-4, 1),
        ((240, 320), 2e-4, 2),
        ((480, 640), 2e-4, 4),
        ((1080, 1920), 2e-4, 8),
        ((1080, 1920), 1e-5, 4),
        ((1080, 1920), 0, 4),
        ((8192, 8192), 0, 16),
    ],
)
def test_working_size_is_bounded(size, min_area, scale):
    assert choose_geometry(*size, min_area).scale == scale


@pytest.mark.parametrize("size", SIZES)
def test_outline_is_accurate_to_a_frame_pixel(size):
    background, expected = make_background(*size), make_object_mask(*size)
    subtractor = fg.Subtractor(fps=5)
    for _ in range(15):
        subtractor.apply(background)
    frame = np.where(expected[..., None], np.uint8(FOREGROUND_COLOR), background)
    perimeter = np.count_nonzero(np.diff(expected, axis=0)) + np.count_nonzero(np.diff(expected))
    assert np.count_nonzero((subtractor.apply(frame) > 0) != expected) < 0.5 * perimeter


@pytest.mark.parametrize("size", SIZES)
def test_background_keeps_its_detail_also_at_another_working_size(size):
    background, subtractor = make_background(*size), fg.Subtractor()
    depth = np.float32(3 + background[..., 0] / 1000)
    for _ in range(5):
        subtractor.apply(background, depth)
    for min_area in 2e-4, 0, 2e-4:
        subtractor.configure(min_area=min_area)
        assert np.abs(subtractor.background().color - background.astype(int)).max() <= 1
        np.testing.assert_allclose(subtractor.background().depth, depth, atol=2e-3)
        assert not subtractor.apply(background, depth).any()


def test_score_agrees_with_the_mask():
    background, subtractor = make_background(640, 480), fg.Subtractor(cleanup=False, sensitivity=2)
    subtractor.apply(background)
    frame = np.where(make_object_mask(640, 480)[..., None], np.uint8(FOREGROUND_COLOR), background)
    mask = subtractor.apply(frame, learn=False) > 0
    assert mask.any()
    assert np.count_nonzero((subtractor.score(frame) > 0.5) != mask) <= 2


def test_resuming_and_thread_count_do_not_change_large_masks(tmp_path):
    frames = list(fg.scenes.make("walk", size=(650, 365), fps=2))[8:24]
    unbroken, resumed = fg.Subtractor(threads=1), fg.Subtractor(threads=3)
    for index, frame in enumerate(frames):
        if index == 8:
            resumed.save(tmp_path / "model.npz")
            resumed = fg.Subtractor.load(tmp_path / "model.npz")
        np.testing.assert_array_equal(resumed.apply(frame), unbroken.apply(frame))
    assert unbroken.apply(frames[10]).any()
