"""`auto` resumes bit for bit when it is saved and loaded during any multi-frame transition."""

import pickle

import numpy as np
import pytest
from helpers.model_state import assert_same_state, get_state
from helpers.synthetic_room import add_foreground, make_ellipse_mask, make_walker_mask, render_room

import figureground as fg

FPS = 8


def make_illumination_change(time):
    gain = 1 + 0.6 * np.clip(time - 2, 0, 1) - 0.9 * (time > 4)
    return {"frame_or_color": add_foreground(make_walker_mask(time, 1)) * gain}


def make_border_shadow(time):
    attenuation = np.where(make_ellipse_mask(150, 60, 40, 30) & (time > 1), 0.6, 1)[..., None]
    return {
        "frame_or_color": render_room()[0] * attenuation * (1 + 0.3 * (time > 2) - 0.4 * (time > 3))
    }


def make_ghost(time):
    """A person leaves, and a highlight smaller than `min_area` touches the frame border."""
    color = add_foreground(make_ellipse_mask(40) & (time < 3))
    color[20:100, 147:] += 200 * (time > 1.5)
    return {"frame_or_color": color}


def make_camera_shift(time):
    return {"frame_or_color": np.roll(render_room()[0], (9, 20) if time > 2 else (0, 0), (0, 1))}


def make_hold_and_absorb(time):
    return {
        "frame_or_color": add_foreground(make_walker_mask(time, 0)),
        "depth": np.where(make_walker_mask(time, 0), 2, render_room()[1]) if time > 1 else None,
        "hold": make_ellipse_mask(60, 70, 30) if time < 3 else None,
        "absorb": make_ellipse_mask(90, 70, 30) if 2 < time < 2.5 else None,
    }


def make_thermal_drift(time):
    signal = np.where(make_walker_mask(time, 1), 300, render_room()[0].mean(axis=2))
    return {"frame_or_color": np.uint16(29000 + signal + 25 * time - 900 * (time > 3))}


def generate_calls(scenario, width):
    rng = np.random.default_rng(0)
    for time in np.arange(5 * FPS) / FPS:
        call = {
            name: image[:, :width] for name, image in scenario(time).items() if image is not None
        }
        if (color := call["frame_or_color"]).dtype.kind == "f":
            call["frame_or_color"] = np.uint8((color + rng.normal(0, 2, color.shape)).clip(0, 255))
        yield call | {"time": time}


@pytest.mark.parametrize("width", [160, 149])
@pytest.mark.parametrize(
    "scenario",
    [
        make_illumination_change,
        make_border_shadow,
        make_ghost,
        make_camera_shift,
        make_hold_and_absorb,
        make_thermal_drift,
    ],
)
def test_reloading_before_every_frame_gives_identical_results(scenario, width):
    reference, reloaded, tamper_count = (
        fg.Subtractor(min_area=0.02),
        fg.Subtractor(min_area=0.02),
        0,
    )
    calls = list(generate_calls(scenario, width))
    for call, other_call in zip(calls, reversed(calls), strict=True):
        reloaded = pickle.loads(pickle.dumps(reloaded))
        assert (reloaded.disturbed, reloaded.levels) == (reference.disturbed, reference.levels)
        reference.apply(**other_call, learn=False)
        np.testing.assert_array_equal(reloaded.apply(**call), reference.apply(**call))
        assert_same_state(get_state(reloaded), get_state(reference))
        tamper_count += reference.disturbed
    assert bool(tamper_count) == (scenario is make_camera_shift)
