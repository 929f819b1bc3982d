"""The masks of `auto` in scenarios in which background subtractors commonly fail."""

import numpy as np
import pytest
from helpers.synthetic_room import (
    FOREGROUND_COLOR,
    HEIGHT,
    WIDTH,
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


@pytest.mark.parametrize("noise", [0, 2, 10, 25])
def test_static_clip_gives_empty_masks_from_the_first_frame(noise):
    assert (
        compute_max_foreground(
            run_scenario(fg.Subtractor(), lambda _: render_room(), 3, noise=noise)
        )
        == 0
    )


@pytest.mark.parametrize("fps", [1, 8, 30, 120])
def test_stationary_object_is_absorbed_on_time_at_any_frame_rate(fps):
    def render_frame(time):
        return add_foreground(make_ellipse_mask(80) & (time >= 2))

    masks = run_scenario(fg.Subtractor(absorb_after=8), render_frame, 12, fps)
    assert (
        min(
            compute_f_measure({0: m}, lambda _: make_ellipse_mask(80))
            for m in select_interval(masks, 2, 9).values()
        )
        > 0.9
    )
    assert compute_max_foreground(select_interval(masks, 11)) == 0


def test_default_absorption_takes_a_minute_and_leaves_no_ghost():
    masks = run_scenario(
        fg.Subtractor(),
        lambda time: add_foreground(make_ellipse_mask(80) & (2 <= time < 70)),
        75,
        5,
    )
    assert compute_f_measure(select_interval(masks, 58, 61), lambda _: make_ellipse_mask(80)) > 0.9
    assert (
        compute_max_foreground(select_interval(masks, 63.5, 70))
        == compute_max_foreground(select_interval(masks, 72))
        == 0
    )


@pytest.mark.parametrize("fps", [2, 30])
@pytest.mark.parametrize("rest_seconds", [0.5, 20])
def test_object_in_the_first_frame_leaves_no_ghost(rest_seconds, fps):
    def make_animal_mask(time):
        return make_ellipse_mask(40 + 15 * max(time - rest_seconds, 0), 95, 8, 5)

    masks = run_scenario(
        fg.Subtractor(),
        lambda time: add_foreground(make_animal_mask(time), 20),
        rest_seconds + 6,
        fps,
    )
    assert compute_f_measure(select_interval(masks, rest_seconds + 3), make_animal_mask) > 0.9


def increase_exposure(color, _):
    return color * 1.35


def decrease_exposure(color, _):
    return color * 0.7


def switch_light_off(color, _):
    return color * np.linspace(0.3, 0.55, WIDTH)[:, None] * (1.15, 1.0, 0.85)


def pass_cloud(color, elapsed):
    return color * (1 - 0.4 * np.clip(elapsed - np.linspace(0, 1, WIDTH), 0, 1))[:, None]


def switch_to_infrared(color, _):
    return np.repeat(color @ np.float32([[0.1], [0.3], [0.7]]), 3, axis=2)


@pytest.mark.parametrize(
    "change",
    [increase_exposure, decrease_exposure, switch_light_off, pass_cloud, switch_to_infrared],
)
def test_illumination_change_causes_no_flood_and_no_miss(change):
    def render_frame(time):
        color = add_foreground(make_walker_mask(time))
        return color if time < 4 else change(color, time - 4)

    subtractor = fg.Subtractor()
    masks = run_scenario(subtractor, render_frame, 6.5)
    assert compute_max_foreground(masks) < 2 * make_ellipse_mask(80).mean()
    assert compute_f_measure(select_interval(masks, 4), make_walker_mask) > 0.9


def render_temperature(time, entry_time=3.0):
    """Return an image in 0..1."""
    noise = np.random.default_rng(round(100 * time)).normal(0, 0.006, (HEIGHT, WIDTH))
    return (
        np.where(make_walker_mask(time, entry_time), 0.97, render_room()[0].mean(axis=2) / 400)
        + noise
    )


def test_thermal_video_scores_as_well_as_its_8_bit_stretch():
    def compute_score(encode):
        return compute_f_measure(
            select_interval(run_scenario(fg.Subtractor(), encode, 6), 3.5), make_walker_mask
        )

    stretched = compute_score(lambda time: np.uint8((255 * render_temperature(time)).clip(0, 255)))
    assert (
        compute_score(lambda time: np.uint16(29000 + 300 * render_temperature(time)))
        > stretched - 0.01
        > 0.94
    )


@pytest.mark.parametrize("jump", [-2000, -60, 15, 60, 400])
def test_thermal_recalibration_causes_no_flood_and_no_miss(jump):
    def render_frame(time):
        return np.uint16(29000 + 300 * render_temperature(time) + jump * (time >= 4))

    masks = run_scenario(fg.Subtractor(), render_frame, 6.5)
    assert compute_max_foreground(masks) < 2 * make_ellipse_mask(80).mean()
    assert compute_f_measure(select_interval(masks, 4), make_walker_mask) > 0.9


def render_flickering_depth(time):
    rng = np.random.default_rng(round(100 * time))
    meters = render_room()[1].copy()
    meters[30:70, 60:100] = 2.0
    for edge in np.s_[30:70, 59:61], np.s_[30:70, 99:101], np.s_[29:31, 60:100]:
        meters[edge] = rng.uniform(2.0, 5.0, meters[edge].shape)
    depth = np.uint16(1000 * meters + rng.normal(0, 10, meters.shape))
    depth[:, :40] = rng.choice([0, 65535]) if rng.random() < 0.6 else depth[:, :40]
    depth[rng.random(depth.shape) < 0.2] = rng.choice([0, 65535])
    return depth


@pytest.mark.parametrize("color", [True, False])
def test_flickering_depth_and_flying_pixels_are_background(color):
    def render_frame(time):
        depth = render_flickering_depth(time)
        if 2 <= time < 2.5:
            depth = None if color else np.zeros_like(depth)
        return render_room()[0] if color else None, depth

    assert compute_max_foreground(run_scenario(fg.Subtractor(), render_frame, 5)) == 0


def test_depth_alone_detects_a_walker():
    masks = run_scenario(
        fg.Subtractor(),
        lambda time: (None, np.where(make_walker_mask(time), 2, render_room()[1])),
        6,
    )
    assert compute_f_measure(select_interval(masks, 3.5), make_walker_mask) > 0.93


def test_depth_misregistered_by_a_few_pixels_is_tolerated():
    def render_frame(time):
        depth = np.roll(np.where(make_walker_mask(time), 2, render_room()[1]), 3, axis=1)
        return add_foreground(make_walker_mask(time)), depth

    assert (
        compute_f_measure(
            select_interval(run_scenario(fg.Subtractor(), render_frame, 6), 3.5), make_walker_mask
        )
        > 0.9
    )


def make_shift(pixels):
    return lambda color: np.roll(color, (pixels // 2, pixels), axis=(0, 1))


def run_with_alarms(render_frame, seconds):
    """Return the masks, and the times at which `disturbed` was true."""
    subtractor, alarms = fg.Subtractor(), []

    def render_and_record(time):
        alarms.extend([time] * subtractor.disturbed)
        return render_frame(time)

    return run_scenario(subtractor, render_and_record, seconds), alarms


@pytest.mark.parametrize("pixels", [2, 4, 12, 50])
def test_moved_camera_recovers_within_seconds(pixels):
    def render_frame(time):
        color = render_room()[0] if time < 6 else make_shift(pixels)(render_room()[0])
        return np.where(make_walker_mask(time, 9)[..., None], 30, color)

    masks, alarms = run_with_alarms(render_frame, 12)
    assert compute_max_foreground(select_interval(masks, 8, 9)) == 0
    assert (
        compute_f_measure(select_interval(masks, 9.5), lambda time: make_walker_mask(time, 9))
        > 0.93
    )
    assert all(6 < time < 8 for time in alarms)
    assert alarms or pixels < 4


@pytest.mark.parametrize("cover", [5, 200])
def test_covered_camera_recovers_within_seconds(cover):
    def render_frame(time):
        color = add_foreground(make_walker_mask(time, 9))
        return np.full_like(color, cover) if 3 <= time < 7 else color

    masks, alarms = run_with_alarms(render_frame, 12)
    assert (
        compute_max_foreground(select_interval(masks, 4.5, 7))
        == compute_max_foreground(select_interval(masks, 8.5, 9))
        == 0
    )
    assert (
        compute_f_measure(select_interval(masks, 9.5), lambda time: make_walker_mask(time, 9))
        > 0.93
    )
    assert [int(time) // 2 for time in alarms][:1] in ([1], [2])


def test_object_that_fills_half_the_frame_is_not_tampering():
    large_object = make_ellipse_mask(70, 60, 48, 90)
    masks, alarms = run_with_alarms(lambda time: add_foreground(large_object & (time >= 3)), 6)
    assert large_object.mean() > 0.5
    assert compute_f_measure(select_interval(masks, 3), lambda _: large_object) > 0.97
    assert not alarms


def test_foliage_in_rising_wind_is_learned():
    rng = np.random.default_rng(1)
    leaves = np.kron(rng.random((20, 30)) < 0.5, np.ones((3, 3), bool))[..., None]

    def render_frame(time):
        color, sway = render_room()[0].copy(), rng.integers(-3, 4, 2) * (time >= 10)
        color[10:70, 10:100] = np.where(np.roll(leaves, sway, (0, 1)), (40, 90, 50), 220)
        return color

    assert (
        compute_max_foreground(select_interval(run_scenario(fg.Subtractor(), render_frame, 25), 20))
        < 0.005
    )


def test_gray_shirt_before_a_textureless_wall_is_not_a_shadow():
    person = np.zeros((HEIGHT, WIDTH), bool)
    person[20:100, 60:90] = True

    def render_frame(time):
        color = np.full((HEIGHT, WIDTH, 3), 200.0)
        if time >= 2:
            color[person] = FOREGROUND_COLOR
            color[35:70, 60:90] = 120
        return color

    masks = run_scenario(fg.Subtractor(), render_frame, 3, noise=0.5)
    assert compute_f_measure(select_interval(masks, 2), lambda _: person) > 0.97


@pytest.mark.parametrize("half_width", [20, 40, 55])
def test_large_stationary_object_before_a_textureless_wall_stays_foreground(half_width):
    large_object = make_ellipse_mask(80, 60, half_width, 50)
    masks, alarms = run_with_alarms(
        lambda time: np.where((large_object & (time >= 2))[..., None], FOREGROUND_COLOR, 200.0), 8
    )
    assert compute_f_measure(select_interval(masks, 2), lambda _: large_object) > 0.97
    assert not alarms


def test_crowd_that_fills_half_the_frame_is_not_tampering():
    def make_crowd_mask(time):
        return (np.indices((HEIGHT, WIDTH))[1] + int(45 * time)) % 40 < 20 * (time >= 3)

    masks, alarms = run_with_alarms(lambda time: add_foreground(make_crowd_mask(time)), 12)
    assert compute_f_measure(select_interval(masks, 3), make_crowd_mask) > 0.95
    assert not alarms


@pytest.mark.parametrize("thermal", [False, True])
def test_bright_object_may_fill_over_half_of_a_gray_frame(thermal):
    large_object = make_ellipse_mask(70, 60, 48, 90)

    def render_frame(time):
        temperature = np.where(
            large_object & (time >= 3), 0.97, render_temperature(time, entry_time=99)
        )
        return (
            np.uint16(29000 + 300 * temperature)
            if thermal
            else np.uint8((255 * temperature).clip(0, 255))
        )

    assert (
        compute_f_measure(
            select_interval(run_scenario(fg.Subtractor(), render_frame, 6), 3),
            lambda _: large_object,
        )
        > 0.95
    )


@pytest.mark.parametrize("lag", [0, 0.4])
def test_screen_in_a_darkened_room_is_absorbed_but_a_person_is_not(lag):
    screen, person = make_ellipse_mask(120, 40, 12, 10), make_ellipse_mask(40)

    def render_frame(time):
        color = add_foreground(person & (time >= 1), 250) * (1 if time < 4 else 0.3)
        return np.where((screen & (time >= 4 + lag))[..., None], 240, color)

    assert (
        compute_f_measure(
            select_interval(run_scenario(fg.Subtractor(), render_frame, 12), 9), lambda _: person
        )
        > 0.95
    )


def test_person_who_appears_as_the_light_goes_on_stays_foreground():
    def render_frame(time):
        return add_foreground(make_ellipse_mask(40) & (time >= 4), 250) * (0.3 if time < 4 else 1)

    assert (
        compute_f_measure(
            select_interval(run_scenario(fg.Subtractor(), render_frame, 12), 5),
            lambda _: make_ellipse_mask(40),
        )
        > 0.95
    )


def test_blackout_causes_no_flood_at_its_start_or_end():
    masks, alarms = run_with_alarms(
        lambda time: render_room()[0] * (0.01 if 3 <= time < 6 else 1), 9
    )
    assert compute_max_foreground(masks) == 0
    assert alarms


@pytest.mark.parametrize("frame", range(45, 49))
def test_one_black_frame_is_not_tampering(frame):
    masks, alarms = run_with_alarms(lambda time: render_room()[0] * (round(15 * time) != frame), 5)
    assert compute_max_foreground(masks) == 0
    assert not alarms


def test_one_black_frame_at_a_low_frame_rate_keeps_the_model():
    def render_frame(time):
        return add_foreground(make_ellipse_mask(80) & (time >= 10)) * (time != 10)

    masks = run_scenario(fg.Subtractor(), render_frame, 20, 0.5)
    assert compute_f_measure(select_interval(masks, 12), lambda _: make_ellipse_mask(80)) > 0.95


@pytest.mark.parametrize(("arrival", "with_depth"), [(3, False), (5.3, False), (4, True)])
def test_bright_person_who_stops_as_the_light_goes_off_stays_foreground(arrival, with_depth):
    def render_frame(time):
        person = make_ellipse_mask(40) & (time >= arrival)
        depth = np.where(person, 2, render_room()[1]) if with_depth else None
        return add_foreground(person, 250) * (1 if time < 4 else 0.3), depth

    assert (
        compute_f_measure(
            select_interval(run_scenario(fg.Subtractor(), render_frame, 11), 8),
            lambda _: make_ellipse_mask(40),
        )
        > 0.9
    )


def test_object_may_fill_the_roi():
    roi = make_ellipse_mask(80, 60, 50, 35)
    subtractor = fg.Subtractor(roi=roi)
    masks = run_scenario(subtractor, lambda time: add_foreground(roi & (time >= 3), 240), 7)
    assert compute_f_measure(select_interval(masks, 3), lambda _: roi) > 0.95


@pytest.mark.parametrize("color", [True, False])
def test_depth_that_starts_late_causes_no_lasting_flood(color):
    def render_frame(time):
        return render_room()[0] if color else None, render_room()[1] * (time >= 5)

    assert (
        compute_max_foreground(
            select_interval(run_scenario(fg.Subtractor(), render_frame, 9), 0 if color else 6.5)
        )
        == 0
    )


@pytest.mark.parametrize("minutes", [1, 15, 1440])
def test_time_lapse_follows_the_scene_and_leaves_no_ghosts(minutes):
    def make_object_mask(time):
        frame = round(time / 60 / minutes)
        return make_ellipse_mask(20 + 37 * frame % 120) & (frame > 8)

    def render_frame(time):
        parked = make_ellipse_mask(80, 15, 20, 10) & (time > 10 * 60 * minutes)
        return add_foreground(make_object_mask(time) | parked)

    masks = run_scenario(fg.Subtractor(), render_frame, 30 * 60 * minutes, 1 / 60 / minutes)
    assert compute_f_measure(select_interval(masks, 16 * 60 * minutes), make_object_mask) > 0.95


def render_out_of_range_scene(time, walker_mask):
    """The upper half is out of the sensor's range, but for stray patches."""
    rng = np.random.default_rng(round(100 * time))
    depth = np.where(np.indices((HEIGHT, WIDTH))[0] < 100, 0, render_room()[1])
    y, x = rng.integers(0, (90, WIDTH))
    depth[y : y + 7, x : x + 7] = rng.uniform(1, 8)
    return None, np.where(walker_mask, 2, depth).astype(np.float32)


def test_depth_alone_detects_a_walker_before_an_out_of_range_background():
    masks = run_scenario(
        fg.Subtractor(), lambda time: render_out_of_range_scene(time, make_walker_mask(time, 5)), 8
    )
    assert compute_max_foreground(select_interval(masks, 3.5, 5)) == 0
    assert (
        compute_f_measure(select_interval(masks, 5.5), lambda time: make_walker_mask(time, 5))
        > 0.85
    )


def test_depth_alone_keeps_a_stationary_object():
    def render_frame(time):
        return None, np.where(make_ellipse_mask(80) & (time >= 2), 2, render_room()[1])

    assert (
        compute_f_measure(
            select_interval(run_scenario(fg.Subtractor(), render_frame, 12), 2),
            lambda _: make_ellipse_mask(80),
        )
        > 0.93
    )
