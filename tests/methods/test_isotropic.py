"""stauffer-grimson, lee and bouttefroy agree with their references and with the reference."""

import math

import numpy as np
import pytest
from helpers.model_state import copy_with_state, get_state
from helpers.synthetic_clips import compute_iou, compute_masks, generate_box_clip
from reference import isotropic
from reference.harville import convert_to_yuv

import figureground as fg

REFERENCES = {
    "stauffer-grimson": isotropic.StaufferGrimson,
    "lee": isotropic.Lee,
    "bouttefroy": isotropic.Bouttefroy,
}
for_each_variant = pytest.mark.parametrize(
    ("method", "settings"),
    [
        # The rate of equation 6 is measurable only with a small σ and a high learning rate.
        ("stauffer-grimson", {"learning_rate": 0.3, "min_sigma": 0.5}),
        ("stauffer-grimson", {}),
        ("lee", {"min_sigma": 0.5}),
        ("lee", {}),
        ("lee", {"components": 8}),
        ("bouttefroy", {"probability": "density", "min_variance": 1, "max_mean_rate": 1}),
        ("bouttefroy", {"max_mean_rate": 1}),
        ("bouttefroy", {}),
    ],
)


def round_trip_yuv(rgb):
    """Return `rgb` as the kernels see it: converted to YUV and back, with a small error."""
    y, u, v = np.subtract(convert_to_yuv(*rgb[::-1].tolist()), (0, 128, 128))
    converted = y + 1.402 * v, y - 0.344136 * u - 0.714136 * v, y + 1.772 * u
    np.testing.assert_allclose(converted, rgb, atol=0.03)
    return converted


def make_random_gaussians(rng, reference, rgb):
    gaussians = []
    for weight in rng.dirichlet(np.ones(rng.integers(1, reference.settings.components + 1))):
        low = getattr(reference.settings, "min_variance", 1)
        variance = low + 85 * rng.random() ** 3
        mean = np.abs(rgb + rng.normal(0, 1.5 * math.sqrt(variance), 3))
        sample_count, rate = rng.uniform(1, 9), rng.uniform(0.01, 0.05)
        gaussians.append(isotropic.Gaussian(weight, *mean, variance, sample_count, rate))
    return sorted(gaussians, key=reference.compute_rank, reverse=True)


def convert_to_arrays(pixels, template_state):
    arrays = {
        name: np.zeros_like(array) for name, array in template_state.items() if array.ndim == 3
    }
    for (y, x), gaussians in pixels.items():
        for name, array in arrays.items():
            array[: len(gaussians), y, x] = [getattr(gaussian, name) for gaussian in gaussians]
    return arrays


@for_each_variant
def test_one_update_of_random_state_matches_reference(method, settings):
    rng, size = np.random.default_rng(2), (30, 37)
    color = rng.integers(20, 256, (*size, 3), np.uint8)
    subtractor = fg.Subtractor(method, cleanup=False, channels="rgb", **settings)
    subtractor.apply(color)
    reference = REFERENCES[method](subtractor.settings)
    pixels = {
        position: make_random_gaussians(rng, reference, color[position])
        for position in np.ndindex(size)
    }
    subtractor = copy_with_state(subtractor, convert_to_arrays(pixels, get_state(subtractor)), 9)

    mask = subtractor.apply(color)
    expected = [
        reference.process_pixel(pixels[position], round_trip_yuv(color[position]))
        for position in pixels
    ]

    state = get_state(subtractor)
    for name, array in convert_to_arrays(pixels, state).items():
        np.testing.assert_allclose(state[name], array, rtol=1e-3, atol=1e-5, err_msg=name)
    np.testing.assert_array_equal(mask.ravel() > 0, expected)
    assert 0.1 < np.mean(expected) < 0.9


@for_each_variant
def test_clip_masks_match_reference(method, settings):
    clip = [(color, None) for color, *_ in generate_box_clip(120, 6, 19)]
    subtractor = fg.Subtractor(method, cleanup=False, channels="rgb", **settings)
    reference = REFERENCES[method](subtractor.settings)
    pixels = {position: [] for position in np.ndindex(6, 19)}
    expected = [
        reference.process_pixel(pixels[position], color[position].tolist())
        for color, _ in clip
        for position in pixels
    ]
    assert compute_iou(compute_masks(subtractor, clip).ravel(), expected) >= 0.99


@pytest.mark.parametrize("method", REFERENCES)
def test_new_surface_is_absorbed_after_the_72_frames_of_equation_8(method):
    subtractor = fg.Subtractor(method, cleanup=False)
    for _ in range(500):
        subtractor.apply(np.full((1, 1, 3), 30, np.uint8))
    masks = [subtractor.apply(np.full((1, 1, 3), 220, np.uint8)).item() for _ in range(100)]
    assert masks == [255] * 72 + [0] * 28
    assert math.ceil(math.log(0.7) / math.log(1 - 0.005)) == 72


@pytest.mark.parametrize("seed", range(8))
def test_bouttefroy_variance_stays_within_bounds(seed):
    rng = np.random.default_rng(seed)
    low, high = np.sort(rng.integers(1, 5000, 2))
    subtractor = fg.Subtractor(
        "bouttefroy",
        min_variance=low,
        max_variance=high,
        variance_rate=rng.random(),
        slope=10 ** rng.uniform(-4, 1),
        initial_sigma=rng.uniform(1, 200),
    )
    color, steps = np.full((8, 20, 3), 128.0), np.geomspace(0.1, 500, 20)[:, None]
    for _ in range(100):
        color = (color + steps * rng.normal(size=color.shape)).clip(0, 255)
        subtractor.apply(color.astype(np.uint8))
        components = subtractor.components()
        variances = components.variances[components.weights > 0]
        assert low <= variances.min() and variances.max() <= high
    assert np.ptp(variances) > 0


def test_growing_flicker_saturates_lee_but_not_bouttefroy():
    rng = np.random.default_rng(0)
    lee, bouttefroy = fg.Subtractor("lee"), fg.Subtractor("bouttefroy")
    for amplitude in np.linspace(0, 127, 3000):
        color = np.full((4, 4, 3), 128, np.uint8)
        color[:2] = 128 + amplitude * rng.uniform(-1, 1)
        lee.apply(color), bouttefroy.apply(color)
    assert lee.saturated()[:2].all() and not lee.saturated()[2:].any()
    assert not bouttefroy.saturated().any()


@pytest.mark.parametrize("method", REFERENCES)
def test_depth_is_rejected_with_names_of_methods_that_support_it(method):
    color, depth, _ = next(generate_box_clip())
    with pytest.raises(ValueError, match=f"{method} does not use depth.*harville, harville-fast"):
        fg.Subtractor(method).apply(color, depth)
