import numpy as np
import pytest
from helpers.synthetic_room import (
    add_foreground,
    compute_f_measure,
    compute_max_foreground,
    make_ellipse_mask,
    make_walker_mask,
    render_room,
    run_scenario,
    select_interval,
)

import figureground as fg

LEFT, RIGHT = make_ellipse_mask(40), make_ellipse_mask(120)


def test_auto_is_the_default_method():
    assert fg.Subtractor().method == "auto"


@pytest.mark.parametrize(("sensitivity", "is_detected"), [(1, False), (3, True)])
def test_sensitivity_finds_fainter_objects(sensitivity, is_detected):
    def render_frame(time):
        return render_room()[0] + 14 * make_walker_mask(time)[..., None]

    masks = select_interval(
        run_scenario(fg.Subtractor(sensitivity=sensitivity), render_frame, 6, noise=1), 3.5
    )
    assert (
        (compute_f_measure(masks, make_walker_mask) > 0.85)
        if is_detected
        else compute_max_foreground(masks) == 0
    )


@pytest.mark.parametrize(
    ("polarity", "expected"), [("both", LEFT | RIGHT), ("darker", LEFT), ("lighter", RIGHT)]
)
def test_polarity(polarity, expected):
    def render_frame(time):
        return np.where((time >= 2) & RIGHT[..., None], 255, add_foreground(LEFT & (time >= 2), 5))

    masks = run_scenario(fg.Subtractor(polarity=polarity), render_frame, 3)
    assert compute_f_measure(select_interval(masks, 2), lambda _: expected) > 0.95


def test_depth_range():
    def render_frame(time):
        depth = np.where(LEFT, 1, np.where(RIGHT, 2, render_room()[1]))
        return (add_foreground(LEFT | RIGHT), depth) if time >= 2 else render_room()

    masks = run_scenario(fg.Subtractor(depth_range=(1.5, 2.5)), render_frame, 3)
    assert compute_f_measure(select_interval(masks, 2), lambda _: RIGHT) > 0.95


@pytest.mark.parametrize("shadows", [False, True])
def test_shadow_is_background_or_127_on_request(shadows):
    shadow = make_ellipse_mask(100, 100, 30, 10)

    def render_frame(time):
        return (
            add_foreground(LEFT) * np.where(shadow, 0.6, 1)[..., None]
            if time >= 3
            else render_room()[0]
        )

    mask = run_scenario(fg.Subtractor(shadows=shadows), render_frame, 3.2, fps=10)[3.1]
    assert np.mean(mask[LEFT] == 255) > 0.95
    assert np.mean(mask[shadow] == (127 if shadows else 0)) > 0.9
    assert set(np.unique(mask)) == ({0, 127, 255} if shadows else {0, 255})


def test_blackout_is_not_a_shadow():
    masks = run_scenario(fg.Subtractor(shadows=True), lambda time: render_room()[0] * (time < 1), 2)
    assert not np.any(list(masks.values()))


@pytest.mark.parametrize(("min_area", "is_detected"), [(1e-5, True), (2e-4, False)])
def test_6x6_object_is_detected_at_1080p_if_min_area_allows(min_area, is_detected):
    empty = np.kron(render_room()[0], np.ones((9, 12, 1))).astype(np.uint8)
    subtractor, with_object = fg.Subtractor(min_area=min_area), empty.copy()
    with_object[901:907, 1003:1009] = 250
    subtractor.apply(empty)
    mask = subtractor.apply(with_object)
    assert np.count_nonzero(mask) == np.count_nonzero(mask[901:907, 1003:1009])
    assert (np.count_nonzero(mask) >= 30) == is_detected


@pytest.mark.parametrize(("polarity", "luma"), [("darker", 5), ("lighter", 255)])
def test_priming_with_polarity_detects_a_mostly_stationary_animal(polarity, luma):
    frames = [add_foreground(LEFT if index < 90 else RIGHT, luma) for index in range(100)]
    subtractor = fg.Subtractor(polarity=polarity)
    subtractor.prime(frame.astype(np.uint8) for frame in frames)
    assert (
        compute_f_measure(run_scenario(subtractor, lambda _: frames[0], 2), lambda _: LEFT) > 0.95
    )
