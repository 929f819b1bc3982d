"""Calibration of the black and white points of 16-bit input."""

import numpy as np
import pytest
from helpers.synthetic_clips import compute_iou, compute_masks, generate_box_clip

import figureground as fg

GROUND_TRUTH = [box for *_, box in generate_box_clip(12)]
BACKGROUND = np.linspace(29_000, 29_150, 41) + np.random.default_rng(0).normal(0, 2, (24, 41))
THERMAL_CLIP = [(np.uint16(np.where(box, 29_300, BACKGROUND)), None) for box in GROUND_TRUTH]


def test_levels_and_background_follow_thermal_drift():
    subtractor = fg.Subtractor("harville")
    assert subtractor.levels is None
    subtractor.apply(np.uint16(BACKGROUND))
    black, white = subtractor.levels
    assert 28_500 < black < BACKGROUND.min() < BACKGROUND.max() < white < 29_600
    subtractor.apply(np.uint16(BACKGROUND - 5000), learn=False)
    assert subtractor.levels == (black, white)
    subtractor.apply(np.uint16(BACKGROUND + 2000))
    assert subtractor.levels == pytest.approx((black + 2000, white + 2000), abs=40)
    np.testing.assert_allclose(subtractor.background().color, BACKGROUND + 2000, atol=40)
    subtractor.apply(np.uint16(0 * BACKGROUND))
    assert subtractor.levels == pytest.approx((0, white - black))


@pytest.mark.parametrize("method", ["auto", "harville"])
@pytest.mark.parametrize("blank_value", [0, 8191, 65535])
def test_levels_are_recalibrated_after_blank_frames(method, blank_value):
    blank_frames = [(np.full((24, 41), blank_value, np.uint16), None)] * 3
    masks = compute_masks(fg.Subtractor(method), blank_frames + THERMAL_CLIP)[3:]
    np.testing.assert_array_equal(masks, compute_masks(fg.Subtractor(method), THERMAL_CLIP))
    assert compute_iou(masks, GROUND_TRUTH) > 0.9


def test_uniform_background_is_not_treated_as_blank():
    clip = [(np.uint16(np.where(box, 29_300, 29_000)), None) for box in GROUND_TRUTH]
    assert compute_iou(compute_masks(fg.Subtractor("harville"), clip), GROUND_TRUTH) == 1
