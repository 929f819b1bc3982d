"""The public interface of `Subtractor`."""

import doctest
import importlib

import numpy as np
import pytest
from helpers.model_state import assert_same_state, get_state
from helpers.synthetic_clips import compute_iou, compute_masks, generate_box_clip
from helpers.synthetic_room import (
    add_foreground,
    compute_f_measure,
    make_ellipse_mask,
    render_room,
    run_scenario,
    select_interval,
)

import figureground as fg
from figureground._methods import METHODS
from figureground.frame import DepthNoise

CLIP = list(generate_box_clip(40))
WALL = CLIP[0][0]
parametrize_methods = pytest.mark.parametrize("method", METHODS)
parametrize_harville = pytest.mark.parametrize("method", ["harville", "harville-fast"])


def get_clip(method):
    return CLIP if METHODS[method].uses_depth else [(color, None, box) for color, _, box in CLIP]


def make_trained_subtractor(method="harville", **settings):
    subtractor = fg.Subtractor(method, **settings)
    compute_masks(subtractor, get_clip(method))
    return subtractor


def test_docstring_example_runs():
    result = doctest.testmod(importlib.import_module(fg.Subtractor.__module__))
    assert result.attempted and not result.failed


@parametrize_methods
def test_learn_false_keeps_state_and_is_order_independent(method):
    subtractor, clip = make_trained_subtractor(method), get_clip(method)
    before, masks = get_state(subtractor), {}
    for index in np.random.default_rng(0).integers(0, len(clip), 1000):
        mask = subtractor.apply(*clip[index][:2], learn=False, absorb=True)
        np.testing.assert_array_equal(mask, masks.setdefault(index, mask))
    assert_same_state(get_state(subtractor), before)
    assert masks[5].any()


def test_learn_false_does_not_initialize_a_model():
    subtractor = fg.Subtractor()
    assert not subtractor.apply(WALL, learn=False).any()
    with pytest.raises(fg.Error, match="nothing has been learned"):
        subtractor.background()


def test_returned_mask_is_not_overwritten_by_later_calls():
    subtractor = make_trained_subtractor()
    first = subtractor.apply(*CLIP[5][:2])
    subtractor.apply(*CLIP[20][:2])
    np.testing.assert_array_equal(first > 0, CLIP[5][2])


@parametrize_harville
def test_background_matches_the_static_scene(method):
    color, depth = make_trained_subtractor(method).background()
    assert color.dtype == np.uint8
    assert np.abs(color.astype(int) - WALL).max() <= 1
    assert np.abs(depth[depth > 0] - 3).max() < 0.1
    assert (depth > 0).mean() > 0.95


@pytest.mark.parametrize(
    ("image", "settings"),
    [
        (WALL, {"channels": "rgb"}),
        (WALL // 2 + 60, {"chroma": "normalized"}),
        (WALL[..., 0], {}),
        (WALL[..., 0].astype(np.uint16) + 29_000, {}),
        (WALL[..., 0].astype(np.float32) / 255, {}),
    ],
)
def test_background_has_the_format_of_the_input(image, settings):
    subtractor = fg.Subtractor("harville", **settings)
    subtractor.apply(image)
    color, depth = subtractor.background()
    assert color.dtype == image.dtype and depth is None
    np.testing.assert_allclose(color, image, atol=1e-6)


@parametrize_harville
def test_components_model_background_and_foreground(method):
    components = make_trained_subtractor(method).components()
    assert components.channels == ("luma", "u", "v", "depth")
    assert components.means.shape == components.variances.shape == (24, 41, 4, 4)
    np.testing.assert_allclose(components.weights.sum(axis=2), 1, rtol=1e-6)
    assert components.is_background[..., 0].all() and not components.is_background[..., 1:].any()
    np.testing.assert_allclose(components.variances[..., 0, 0], 18**2, rtol=0.1)
    box = components.weights[..., 1] > 0
    assert np.median(components.means[box][:, 1, 3]) == pytest.approx(1.5, abs=0.02)


@parametrize_harville
def test_depth_can_start_after_color(method):
    subtractor = fg.Subtractor(method)
    for index in range(60):
        assert not subtractor.apply(WALL, np.full((24, 41), 3000) if index >= 10 else None).any()
    assert subtractor.apply(WALL, np.full((24, 41), 1000)).all()


@pytest.mark.parametrize(
    "change",
    [
        {"gate": 3},
        {"components": 1},
        {"deviations": "absolute"},
        {"rank_by": "weight"},
        {"update_every": 16},
    ],
)
def test_configure_keeps_the_learned_model(change):
    subtractor = make_trained_subtractor()
    before = subtractor.components()
    subtractor.configure(**change)
    after = subtractor.components()
    assert dict(subtractor.settings).items() >= change.items()
    np.testing.assert_array_equal(after.means[:, :, 0], before.means[:, :, 0])
    np.testing.assert_allclose(after.variances[:, :, 0], before.variances[:, :, 0], rtol=1e-6)
    assert compute_iou(subtractor.apply(*CLIP[9][:2]), CLIP[9][2]) == 1


@parametrize_harville
def test_configure_applies_to_the_next_frame(method):
    subtractor = make_trained_subtractor(method)
    subtractor.configure(gate=100)
    assert not subtractor.apply(*CLIP[9][:2]).any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rat": 0.1}, "did you mean learning_rate"),
        ({"learning_rate": 2}, "learning_rate should be less than or equal to 1, not 2"),
        ({"gate": np.nan}, "gate should be a finite number"),
        ({"components": 2.5}, "components should be a valid integer"),
        ({"threads": 0}, "threads"),
        ({"device": "tpu"}, "device should be 'cpu' or 'cuda'"),
        ({"levels": "9,3"}, "black below white"),
        ({"roi": "roi.png"}, "roi should be an H×W array"),
        ({"roi": np.zeros((24, 41))}, "0 everywhere"),
        ({"roi": np.ones((2, 2))}, "roi is 2×2"),
        ({"use_color": False, "use_depth": False}, "use_depth should be True"),
        ({"chroma": "normalized"}, "reset"),
    ],
)
def test_invalid_setting_raises_and_keeps_the_state(settings, message):
    subtractor = make_trained_subtractor()
    before = get_state(subtractor)
    with pytest.raises(fg.Error, match=message) as error_info:
        subtractor.configure(min_area=0.5, **settings)
    assert isinstance(error_info.value, ValueError)
    assert_same_state(get_state(subtractor), before)


def test_unknown_method_error_lists_valid_methods():
    with pytest.raises(ValueError, match="harville-fast"):
        fg.Subtractor("mog2")


def test_reset_discards_model_and_frame_size():
    subtractor, clip = make_trained_subtractor(gate=1), list(generate_box_clip(5, 9, 9))
    subtractor.reset()
    fresh = fg.Subtractor("harville", gate=1)
    np.testing.assert_array_equal(compute_masks(subtractor, clip), compute_masks(fresh, clip))


def test_pixels_outside_roi_stay_background_after_hole_filling():
    roi = np.ones((24, 41), bool)
    roi[:8] = roi[12, 12] = False
    subtractor = make_trained_subtractor(roi=roi)
    np.testing.assert_array_equal(subtractor.apply(*CLIP[9][:2]) > 0, CLIP[9][2] & roi)


@parametrize_methods
def test_absorb_applies_in_the_same_call_except_where_frozen(method):
    subtractor, (color, depth, box) = (
        make_trained_subtractor(method, cleanup=False),
        get_clip(method)[9],
    )
    hold = np.zeros(box.shape, bool)
    hold[:12] = True
    assert compute_iou(subtractor.apply(color, depth, absorb=True, hold=hold), box & hold) > 0.9
    assert not subtractor.apply(color, depth)[12:].any()


@parametrize_methods
def test_frozen_pixels_are_never_absorbed(method):
    subtractor, (color, depth, box) = (
        make_trained_subtractor(method, cleanup=False),
        get_clip(method)[9],
    )
    hold = box.copy()
    hold[:12] = False
    for _ in range(2500):
        mask = subtractor.apply(color, depth, hold=hold)
    assert compute_iou(mask, hold) > 0.9


@pytest.mark.parametrize(
    ("settings", "sigma"), [({}, 0.001 + 0.01 * 9), ({"depth_noise": 1}, 1.09)]
)
def test_depth_noise_setting_overrides_the_source(settings, sigma):
    subtractor = fg.Subtractor("harville", initial_depth_factor=1, **settings)
    depth = np.full((24, 41), 3000, np.uint16)
    subtractor.apply(fg.Frame(color=WALL, depth=depth, depth_noise=DepthNoise(0.001, 0.01)))
    np.testing.assert_allclose(subtractor.components().variances[..., 0, 3], sigma**2, rtol=1e-5)


@parametrize_methods
def test_score_threshold_of_one_half_matches_the_mask(method):
    subtractor, (color, depth, box) = make_trained_subtractor(method), get_clip(method)[9]
    subtractor.apply(color, depth)
    score = subtractor.score()
    assert score.dtype == np.float32 and 0 <= score.min() < score.max() <= 1
    assert compute_iou(score > 0.5, box) > 0.8
    np.testing.assert_array_equal(subtractor.score(color, depth), score)
    assert subtractor.score(*get_clip(method)[0][:2]).max() < 0.5


@parametrize_methods
def test_prime_detects_objects_in_the_first_frame(method):
    clip, buffer = get_clip(method)[1:] * 5, np.empty_like(WALL)

    def iter_reusing_buffer():
        for color, depth, _ in clip:
            buffer[:] = color
            yield buffer, depth

    subtractor = fg.Subtractor(method)
    subtractor.prime(iter_reusing_buffer())
    assert compute_iou(subtractor.apply(*clip[0][:2]), clip[0][2]) > 0.9


@pytest.mark.parametrize(("frames", "message"), [([], "no frames"), ([WALL, WALL[1:]], "41×23")])
def test_failed_prime_keeps_the_state(frames, message):
    subtractor = make_trained_subtractor()
    before = get_state(subtractor)
    with pytest.raises(fg.Error, match=message):
        subtractor.prime(frames)
    assert_same_state(get_state(subtractor), before)


def test_static_low_contrast_object_after_prime_is_not_a_ghost():
    subtractor = fg.Subtractor()
    subtractor.prime([np.uint8(render_room()[0])])
    masks = run_scenario(subtractor, lambda _: add_foreground(make_ellipse_mask(80), 140), 4)
    assert compute_f_measure(select_interval(masks, 1), lambda _: make_ellipse_mask(80)) > 0.8
