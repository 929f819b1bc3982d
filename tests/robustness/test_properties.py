"""Invariants that hold for every method, with any frames, settings and timestamps."""

import pickle
from typing import Literal, get_args, get_origin

import numpy as np
import pytest
from helpers.model_state import assert_same_state, get_state
from helpers.synthetic_clips import generate_box_clip

import figureground as fg
from figureground._methods import METHODS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SIZES = [(1, 1), (1, 2), (2, 1), (1, 67), (67, 1), (3, 15), (16, 16), (17, 17), (33, 65), (40, 130)]
TIME_STEPS = [0, -5, 5e-324, 1e-3, 1 / 30, 1 / 30, 0.5, 3, 599, 1e9, 1e300]
COMPILE_TIME_SETTINGS = {"components", "update_every", "use_color", "use_depth", "device"}
"""Settings that are not varied, because each value would compile another kernel."""


def choose_randomly(rng, options):
    return options[rng.integers(len(options))]


def get_extreme_values(field):
    """Return the bounds of a numeric setting, or every value of a boolean or a choice."""
    if field.annotation is bool:
        return [False, True]
    if get_origin(field.annotation) is Literal:
        return list(get_args(field.annotation))
    nudge_directions = {"ge": None, "le": None, "gt": np.inf, "lt": -np.inf}
    return [
        getattr(constraint, name)
        if direction is None
        else float(np.nextafter(getattr(constraint, name), direction))
        for constraint in field.metadata
        for name, direction in nudge_directions.items()
        if hasattr(constraint, name)
    ]


def make_extreme_subtractor(rng, method):
    subtractor = fg.Subtractor(method)
    for name, field in METHODS[method].Settings.model_fields.items():
        if name not in COMPILE_TIME_SETTINGS and get_extreme_values(field) and rng.random() < 0.4:
            try:
                subtractor.configure(**{name: choose_randomly(rng, get_extreme_values(field))})
            except fg.Error as error:
                assert "should not be below" in str(error)
    return subtractor


def generate_random_calls(rng, method, size, count):
    """Yield arguments of `apply` with random illumination, depth, timestamps and region masks."""
    time = 0.0
    for color, depth, box in generate_box_clip(count, *size):
        color = choose_randomly(
            rng, [color, color, color, color // 2, color | 255, color & 0, ~color]
        )
        depth = choose_randomly(rng, [depth, depth, depth & 0, depth | 65534, np.ones_like(depth)])
        time += choose_randomly(rng, TIME_STEPS)
        yield {
            "frame_or_color": color,
            "depth": depth if METHODS[method].uses_depth else None,
            "time": choose_randomly(rng, [time, time, -time, None]),
            "hold": choose_randomly(rng, [None] * 5 + [box, True]),
            "absorb": choose_randomly(rng, [None] * 5 + [~box, True]),
        }
        time %= 1e6


def randomize_strides(rng, call):
    layouts = [
        np.asfortranarray,
        lambda image: image[::-1].copy()[::-1],
        lambda image: image[:, ::-1].copy()[:, ::-1],
        lambda image: image.repeat(2, 0)[::2],
        lambda image: np.frombuffer(b"." + image.tobytes(), image.dtype, offset=1).reshape(
            image.shape
        ),
    ]
    return {
        name: choose_randomly(rng, layouts)(value) if isinstance(value, np.ndarray) else value
        for name, value in call.items()
    }


def assert_finite(subtractor):
    images = *subtractor.background(), *subtractor.components()[:3], subtractor.score()
    assert all(np.isfinite(image).all() for image in images if image is not None)
    assert 0 <= images[-1].min() <= images[-1].max() <= 1


def assert_invariant_results(rng, subtractor, calls, threads=1):
    """Assert that strides, threads, pickling and `learn=False` calls do not change any result."""
    variant = pickle.loads(pickle.dumps(subtractor))
    variant.configure(threads=threads)
    for index, call in enumerate(calls):
        if rng.random() < 0.3:
            variant = pickle.loads(pickle.dumps(variant))
            assert variant.disturbed == subtractor.disturbed
        if rng.random() < 0.3:
            variant.apply(**choose_randomly(rng, calls), learn=False)
        mask = subtractor.apply(**call)
        assert np.array_equal(variant.apply(**randomize_strides(rng, call)), mask), f"frame {index}"
    variant.configure(threads=subtractor.settings.threads)
    assert_same_state(get_state(variant), get_state(subtractor))
    assert_finite(subtractor)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_invariants_hold_at_any_size_and_settings(method, size):
    rng = np.random.default_rng([*size, *method.encode()])
    for subtractor in (
        fg.Subtractor(method),
        *(make_extreme_subtractor(rng, method) for _ in range(2)),
    ):
        assert_invariant_results(
            rng, subtractor, list(generate_random_calls(rng, method, size, 12))
        )


@pytest.mark.parametrize("method", METHODS)
def test_thread_count_does_not_change_results(method):
    rng, size = np.random.default_rng(0), (491, 523) if method == "auto" else (67, 1501)
    calls = list(generate_random_calls(rng, method, size, 6))
    assert_invariant_results(rng, fg.Subtractor(method, threads=1), calls, threads=5)


@pytest.mark.parametrize("levels", [None, (0, 1), (65534, 65535), (0, 2**20)])
def test_invariants_hold_at_dtype_extremes(levels):
    rng = np.random.default_rng(0)
    depths = np.float32([np.nan, np.inf, -1, 0, 1e-45, 1e-9, 9999, 3e38])
    calls = [
        {"frame_or_color": rng.choice(np.uint16([0, 1, 65535]), (9, 21, 3)), "depth": depth}
        for depth in rng.choice(np.uint16([0, 1, 9999, 65534]), (20, 9, 21))
    ] + [
        {"frame_or_color": rng.choice(np.uint8([0, 255]), (9, 21, 3)), "depth": depth}
        for depth in rng.choice(depths, (20, 9, 21))
    ]
    assert_invariant_results(rng, fg.Subtractor("harville", levels=levels, depth_unit=1), calls)
