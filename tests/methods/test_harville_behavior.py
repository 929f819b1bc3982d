"""Harville's method has the absorption times and the robustness that the reference describes."""

import math

import numpy as np
import pytest
from helpers.synthetic_clips import compute_iou, compute_masks, generate_box_clip

import figureground as fg

ALPHA = 0.0006
for_both_methods = pytest.mark.parametrize("method", ["harville", "harville-fast"])


def make_frame(color, millimeters):
    return np.full((1, 1, 3), color, np.uint8), np.full((1, 1), millimeters, np.uint16)


def create_converged_subtractor(method="harville", background=(60, 3000), **settings):
    subtractor = fg.Subtractor(method, cleanup=False, **settings)
    for _ in range(6000):
        subtractor.apply(*make_frame(*background))
    return subtractor


def count_frames_until_absorbed(subtractor, *alternating_frames):
    for index in range(20_000):
        if not subtractor.apply(*alternating_frames[index % len(alternating_frames)]).any():
            return index
    return math.inf


def compute_decay_frames(final_weight, rate=ALPHA):
    return math.log(final_weight) / math.log(1 - rate)


def test_static_nearer_surface_is_absorbed_when_old_weight_falls_to_t():
    frame_count = count_frames_until_absorbed(
        create_converged_subtractor(activity_slowdown=1), make_frame(200, 1500)
    )
    assert frame_count == math.ceil(compute_decay_frames(0.4)) == 1527


def test_without_depth_surface_is_absorbed_when_it_outweighs_old_one():
    subtractor = create_converged_subtractor(activity_slowdown=1, use_depth=False, rank_by="weight")
    assert count_frames_until_absorbed(subtractor, make_frame(200, 1500)) == 1155


def test_revealed_farther_surface_is_absorbed_at_weight_t_d():
    assert (
        count_frames_until_absorbed(
            create_converged_subtractor(activity_slowdown=1), make_frame(200, 5000)
        )
        == 372
    )


def test_active_surface_takes_five_times_as_long_to_absorb():
    frame_count = count_frames_until_absorbed(
        create_converged_subtractor(), make_frame(195, 1500), make_frame(205, 1500)
    )
    assert frame_count == pytest.approx(5 * 1527, abs=5)


@for_both_methods
def test_initial_activity_delays_absorption_only_briefly(method):
    assert (
        1527 - 16
        <= count_frames_until_absorbed(create_converged_subtractor(method), make_frame(200, 1500))
        <= 1527 + 48
    )


@for_both_methods
def test_shadow_is_background_only_where_depth_matches(method):
    subtractor = create_converged_subtractor(method, background=(120, 3000))
    assert not subtractor.apply(*make_frame(100, 3000), learn=False).any()
    assert subtractor.apply(*make_frame(100, 0), learn=False).all()


@for_both_methods
def test_camouflage_in_one_modality_is_detected_by_the_other(method):
    subtractor = create_converged_subtractor(method)
    assert subtractor.apply(*make_frame(60, 2000), learn=False).all()
    assert subtractor.apply(*make_frame(200, 3000), learn=False).all()


def test_chroma_is_ignored_below_min_luma():
    dark_blue, dark_red = (90, 0, 0), (0, 0, 35)
    for min_luma, is_foreground in (16, False), (0, True):
        subtractor = create_converged_subtractor(background=(dark_blue, 0), min_luma=min_luma)
        assert subtractor.apply(*make_frame(dark_red, 0)).any() == is_foreground


@for_both_methods
@pytest.mark.parametrize("use_color", [True, False])
def test_flickering_or_missing_depth_is_not_foreground(method, use_color):
    rng = np.random.default_rng(0)
    color, wall = np.full((16, 32, 3), 90, np.uint8), np.full((16, 32), 2500, np.uint16)
    subtractor = fg.Subtractor(method, cleanup=False, use_color=use_color)
    subtractor.apply(color, wall)
    for _ in range(200):
        depth = rng.choice(np.uint16([2500, 0, 65535]), wall.shape)
        assert not subtractor.apply(color, depth).any()
        assert not subtractor.apply(color, None).any()


@for_both_methods
def test_static_clip_has_no_foreground(method):
    color, depth, _ = next(generate_box_clip())
    assert not compute_masks(fg.Subtractor(method, cleanup=False), [(color, depth)] * 50).any()


@for_both_methods
def test_moving_box_is_segmented(method):
    clip = list(generate_box_clip())
    assert compute_iou(compute_masks(fg.Subtractor(method), clip), [box for *_, box in clip]) > 0.99


def test_state_never_decays_to_denormal_numbers():
    subtractor = fg.Subtractor("harville", learning_rate=0.2)
    subtractor.apply(*make_frame(20, 3000))
    subtractor.apply(*make_frame(200, 1000))
    for _ in range(1200):
        subtractor.apply(*make_frame(0, 0))
        for name, array in subtractor.__getstate__().items():
            assert array.ndim < 3 or ((array == 0) | (array > 1e-19)).all(), name
