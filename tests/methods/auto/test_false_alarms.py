"""Changes that are not objects give no foreground, and do not hide the objects that follow."""

import numpy as np
import pytest
from helpers.synthetic_room import (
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

ROWS, COLUMNS = np.indices((HEIGHT, WIDTH))
LEAVES_SMALL_REGIONS = pytest.mark.xfail(reason="the network leaves a few small false regions")


def make_glow(x, y, radius):
    return np.exp(-((COLUMNS - x) ** 2 + (ROWS - y) ** 2) / radius**2)[..., None]


def assert_only_walker_is_detected(masks, quiet_start, entry_time):
    assert compute_max_foreground(select_interval(masks, quiet_start, entry_time)) == 0
    walking = select_interval(masks, entry_time + 0.5)
    assert compute_f_measure(walking, lambda time: make_walker_mask(time, entry_time)) > 0.85


def test_exposure_that_dips_and_recovers_causes_no_flood():
    def render_frame(time):
        gain = np.interp(time, (3.5, 4.5, 6, 7), (1, 0.45, 0.45, 1))
        return add_foreground(make_walker_mask(time)) * gain

    masks = run_scenario(fg.Subtractor(), render_frame, 10)
    assert compute_max_foreground(masks) < 2 * make_ellipse_mask(80).mean()
    assert compute_max_foreground(select_interval(masks, 7.5)) == 0


@pytest.mark.parametrize(("gain", "offset"), [(0, 128), (0, 0), (0.1, 0), (0.3, 0)])
def test_stream_that_starts_gray_black_or_dim_causes_no_flood(gain, offset):
    def render_frame(time):
        color = add_foreground(make_walker_mask(time, 5))
        return gain * color + offset if time < 1.5 else color

    masks = run_scenario(fg.Subtractor(), render_frame, 8)
    assert compute_max_foreground(masks) < 0.1
    assert_only_walker_is_detected(masks, 3, 5)


@pytest.mark.parametrize("dark_scale", [4, 16])
def test_16_bit_stream_that_starts_dark_is_recalibrated(dark_scale):
    rng = np.random.default_rng(0)

    def render_frame(time):
        luma = add_foreground(make_walker_mask(time, 4))[..., 1] + rng.normal(0, 2, (HEIGHT, WIDTH))
        return np.uint16(luma.clip(0, 255) * (dark_scale if time < 2 else 257))

    assert_only_walker_is_detected(run_scenario(fg.Subtractor(), render_frame, 7), 0, 4)


@pytest.mark.parametrize("seed", range(3))
def test_flood_of_any_cause_ends_within_2_seconds(seed):
    blocks = np.random.default_rng(seed).uniform(0, 255, (HEIGHT // 10, WIDTH // 10, 3))
    other_scene = np.kron(blocks, np.ones((10, 10, 1)))
    masks = run_scenario(
        fg.Subtractor(), lambda time: render_room()[0] if time < 3 else other_scene, 7
    )
    assert compute_max_foreground(select_interval(masks, 5)) == 0


@pytest.mark.parametrize("has_roi", [False, True])
@pytest.mark.parametrize("strength", [(0.6, 0.6, 0.6), (0.2, 0.5, 0.8), (-0.4, -0.4, -0.4)])
def test_lamp_that_lights_part_of_the_view_is_background(strength, has_roi):
    def render_frame(time):
        light = 1 + make_glow(70, 70, 28) * strength * (time >= 3)
        return 0.6 * add_foreground(make_walker_mask(time, 7)) * light

    subtractor = fg.Subtractor(roi=ROWS > 35 if has_roi else None)
    assert_only_walker_is_detected(run_scenario(subtractor, render_frame, 10), 0, 7)


def test_blinking_beacon_is_background():
    def render_frame(time):
        light = 1 + make_glow(120, 35, 25) * (0.2, 0.8, 1.4) * (time > 3 and time % 1 < 0.5)
        return 0.5 * render_room()[0] * light

    masks = run_scenario(fg.Subtractor(), render_frame, 25, fps=10)
    assert compute_max_foreground(select_interval(masks, 15)) == 0


@pytest.mark.parametrize(("height", "width", "grain"), [(8, 32, 2), (24, 32, 8)])
def test_clock_or_screen_that_keeps_changing_is_learned(height, width, grain):
    def render_frame(time):
        rng = np.random.default_rng(int(2 * time))
        content = rng.choice([40, 230], (height // grain, width // grain, 1))
        color = render_room()[0].copy()
        color[4 : 4 + height, 8 : 8 + width] = np.kron(content, np.ones((grain, grain, 1)))
        return color

    masks = run_scenario(fg.Subtractor(), render_frame, 20, fps=10)
    assert np.mean(list(select_interval(masks, 10).values())) / 255 < 0.001


@pytest.mark.parametrize("flake_height", [1, pytest.param(4, marks=LEAVES_SMALL_REGIONS)])
def test_snow_and_rain_are_background(flake_height):
    def render_frame(time):
        rng = np.random.default_rng(round(100 * time))
        flakes = (rng.random((HEIGHT // flake_height, WIDTH)) < 0.01).repeat(flake_height, axis=0)
        return add_foreground(make_walker_mask(time, 6)) + 70 * flakes[..., None]

    assert_only_walker_is_detected(run_scenario(fg.Subtractor(), render_frame, 9), 3, 6)


@LEAVES_SMALL_REGIONS
@pytest.mark.parametrize("amplitude", [1, 2])
def test_swaying_camera_leaves_edges_in_the_background(amplitude):
    def render_frame(time):
        shift = np.round(amplitude * np.sin([2.3 * time, 3.1 * time])).astype(int)
        rows, columns = (
            (ROWS + shift[0]).clip(0, HEIGHT - 1),
            (COLUMNS + shift[1]).clip(0, WIDTH - 1),
        )
        return np.where(make_walker_mask(time, 12)[..., None], 30, render_room()[0][rows, columns])

    assert_only_walker_is_detected(run_scenario(fg.Subtractor(), render_frame, 15), 8, 12)


@pytest.mark.parametrize("speed", [0, 1])
def test_object_that_covers_80_percent_of_the_view_stays_foreground(speed):
    def make_truck_mask(time):
        return np.minimum(60 * (time - 3), 0.77 * WIDTH + speed * (time - 5)) > COLUMNS

    subtractor, alarms = fg.Subtractor(), []

    def render_frame(time):
        alarms.append(subtractor.disturbed)
        return add_foreground(make_truck_mask(time))

    masks = run_scenario(subtractor, render_frame, 10)
    assert compute_f_measure(select_interval(masks, 3), make_truck_mask) > 0.95
    assert not any(alarms)


@pytest.mark.parametrize(("gain", "offset"), [(0.08, 0), (0.15, 170)], ids=["dark", "fog"])
def test_walker_is_detected_at_low_contrast(gain, offset):
    def render_frame(time):
        return gain * add_foreground(make_walker_mask(time), 10) + offset

    assert_only_walker_is_detected(run_scenario(fg.Subtractor(), render_frame, 6), 0, 3)


@pytest.mark.parametrize("scale", [1, 4])
def test_higher_sensitivity_never_shrinks_the_mask(scale):
    subtractor = fg.Subtractor()
    frames = [
        frame.color for frame in fg.scenes.make("shadows", size=(160 * scale, 120 * scale), fps=2)
    ]
    for color in frames[:22]:
        subtractor.apply(color)
    masks = []
    for sensitivity in 0.1, 0.5, 1, 3, 10:
        subtractor.configure(sensitivity=sensitivity)
        masks.append(subtractor.apply(frames[22], learn=False) > 0)
    assert (np.diff(np.sum(masks, axis=(1, 2))) > 0).all()
