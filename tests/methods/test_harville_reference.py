"""Harville's method agrees with the per-pixel reference implementation."""

from itertools import islice

import numpy as np
import pytest
from helpers.model_state import copy_with_state, get_state
from helpers.synthetic_clips import compute_iou, compute_masks, generate_box_clip
from reference.harville import Gaussian, Harville, Pixel

import figureground as fg

VARIANTS = {
    "A": {},
    "B: no depth": {"use_depth": False},
    "C: no color": {"use_color": False},
    "D: one Gaussian": {"components": 1},
    "E: no activity": {"activity_slowdown": 1},
    "normalized chroma": {"chroma": "normalized"},
    "absolute deviations": {"deviations": "absolute"},
    "rank by weight": {"rank_by": "weight"},
    "periodic": {"update_every": 16},
    "fast": {"deviations": "absolute", "rank_by": "weight", "update_every": 16},
}
for_each_variant = pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)


def make_random_pixel(rng, reference, observation):
    """Return a pixel whose components each match `observation` about half of the time."""
    gaussians = []
    for _ in range(rng.integers(1, reference.settings.components + 1)):
        y, u, v = np.maximum(observation[:3] + rng.normal(0, [20, 10, 10]), 0)
        gaussian = Gaussian(
            rng.uniform(0.01, 1), y, u, v, *map(reference.convert_to_spread, rng.uniform(5, 12, 2))
        )
        if reference.settings.use_depth and rng.random() < 0.8:
            gaussian.depth = (observation[3] or 2.0) + rng.normal(0, 0.2)
            gaussian.depth_spread = reference.convert_to_spread(
                reference.compute_sensor_sigma(gaussian.depth) * rng.uniform(1.01, 4)
            )
            gaussian.valid_fraction = rng.uniform(0, 1) if reference.settings.use_color else 1.0
        gaussians.append(gaussian)
    total = sum(gaussian.weight for gaussian in gaussians) / rng.uniform(0.5, 1)
    for gaussian in gaussians:
        gaussian.weight /= total
    gaussians.sort(key=reference.compute_rank, reverse=True)
    if not reference.settings.use_color:
        return Pixel(gaussians)
    return Pixel(gaussians, rng.uniform(0, 10), abs(observation[0] + rng.normal(0, 8)))


def convert_to_arrays(pixels, template_state):
    arrays = {
        name: np.zeros_like(array) for name, array in template_state.items() if array.ndim == 3
    }
    for (y, x), pixel in pixels.items():
        for name, array in arrays.items():
            for k, record in enumerate([pixel] if hasattr(pixel, name) else pixel.gaussians):
                array[k, y, x] = getattr(record, name)
    return arrays


@for_each_variant
def test_one_update_of_random_state_matches_reference(variant):
    rng = np.random.default_rng(1)
    size, frame_index = (48, 53), 37
    color = (255 * rng.random((*size, 3)) * rng.random((*size, 1))).astype(np.uint8)
    depth = (rng.integers(1000, 5000, size) * (rng.random(size) < 0.8)).astype(np.uint16)
    subtractor = fg.Subtractor("harville", cleanup=False, learning_rate=0.04, **variant)
    subtractor.apply(color, depth)
    reference = Harville(subtractor.settings)
    observations = {
        position: reference.make_observation(color[position], depth[position])
        for position in np.ndindex(size)
    }
    pixels = {
        position: make_random_pixel(rng, reference, observations[position])
        for position in observations
    }
    subtractor = copy_with_state(
        subtractor, convert_to_arrays(pixels, get_state(subtractor)), frame_index
    )

    mask = subtractor.apply(color, depth)
    expected = [
        reference.process_pixel(pixels[y, x], observations[y, x], x, y, frame_index)
        for y, x in observations
    ]

    state = get_state(subtractor)
    for name, array in convert_to_arrays(pixels, state).items():
        np.testing.assert_allclose(state[name], array, rtol=1e-4, atol=1e-6, err_msg=name)
    assert 0.1 < np.mean(expected) < 0.9
    # The match bounds that are cached between periodic updates are rounded to 12 bits.
    max_mismatch_count = 5 if "update_every" in variant else 0
    assert np.count_nonzero((mask.ravel() > 0) != expected) <= max_mismatch_count


def assert_masks_match_reference(clip, **settings):
    subtractor = fg.Subtractor("harville", cleanup=False, **settings)
    reference = Harville(subtractor.settings)
    pixels = {position: Pixel() for position in np.ndindex(clip[0][1].shape)}
    expected = [
        reference.process_pixel(
            pixel, reference.make_observation(color[y, x], depth[y, x]), x, y, index
        )
        for index, (color, depth, *_) in enumerate(clip)
        for (y, x), pixel in pixels.items()
    ]
    assert compute_iou(compute_masks(subtractor, clip).ravel(), expected) >= 0.99


@for_each_variant
def test_synthetic_clip_masks_match_reference(variant):
    # At this rate components are absorbed, reordered and replaced within the clip.
    assert_masks_match_reference(list(generate_box_clip(70, 8, 37)), learning_rate=0.05, **variant)


@pytest.mark.parametrize("variant", ["A", "fast"])
def test_real_clip_masks_match_reference(data_directory, variant):
    directory = data_directory / "rgbd" / "bedroom"
    with fg.open(directory / "input.mp4", depth=directory / "depth.mkv") as source:
        clip = [
            (frame.color[::12, ::8], frame.depth[::12, ::8]) for frame in islice(source, 60, 260)
        ]
    assert_masks_match_reference(clip, **VARIANTS[variant])
