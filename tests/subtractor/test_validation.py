"""Accepted array formats give the same masks, and invalid arguments raise clear errors."""

import tracemalloc

import numpy as np
import pytest
from helpers.model_state import assert_same_state, get_state
from helpers.synthetic_clips import compute_iou, compute_masks, generate_box_clip

import figureground as fg

CLIP = list(generate_box_clip(12))
COLOR, DEPTH, _ = CLIP[3]


def make_sensitive_subtractor(**settings):
    """With a match threshold this low, noise is foreground, so any input change alters masks."""
    return fg.Subtractor("harville", cleanup=False, gate=0.15, **settings)


def make_read_only(image):
    image = image.copy()
    image.flags.writeable = False
    return image


def make_cropped_view(image):
    padding = [(2, 2), (3, 3), (0, 0)][: image.ndim]
    return np.pad(image, padding, constant_values=77)[2:-2, 3:-3]


MEMORY_LAYOUTS = {
    "read-only": make_read_only,
    "Fortran order": np.asfortranarray,
    "every other pixel": lambda image: image.repeat(2, 0).repeat(2, 1)[::2, ::2],
    "cropped": make_cropped_view,
    "bottom-up": lambda image: image[::-1].copy()[::-1],
}
COLOR_CONVERSIONS = {
    "uint16": lambda color: color.astype(np.uint16) * 257,
    "big-endian": lambda color: (color.astype(np.uint16) * 257).astype(">u2"),
    "float32": lambda color: color.astype(np.float32) / 255,
    "float64": lambda color: color / 255,
    "4 channels": lambda color: np.dstack([color, color[::-1, :, 0]]),
    **MEMORY_LAYOUTS,
}
DEPTH_CONVERSIONS = {
    "meters": lambda depth: depth / 1000,
    "int32": lambda depth: depth.astype(np.int32),
    "one channel": lambda depth: depth[..., None],
    "65535": lambda depth: np.where(depth, depth, 65535),
    "negative": lambda depth: np.where(depth, depth.astype(np.int16), -1),
    **{
        str(invalid_value): lambda depth, invalid_value=invalid_value: np.where(
            depth, depth / 1000, invalid_value
        )
        for invalid_value in (np.nan, np.inf, -np.inf, 1e300)
    },
    **MEMORY_LAYOUTS,
}


@pytest.mark.parametrize("convert", COLOR_CONVERSIONS.values(), ids=COLOR_CONVERSIONS)
def test_equivalent_color_formats_give_identical_masks(convert):
    converted = [(convert(color), depth) for color, depth, _ in CLIP]
    np.testing.assert_array_equal(
        compute_masks(make_sensitive_subtractor(), converted),
        compute_masks(make_sensitive_subtractor(), CLIP),
    )


@pytest.mark.parametrize("convert", DEPTH_CONVERSIONS.values(), ids=DEPTH_CONVERSIONS)
def test_equivalent_depth_formats_give_identical_masks(convert):
    converted = [(color, convert(depth)) for color, depth, _ in CLIP]
    np.testing.assert_array_equal(
        compute_masks(make_sensitive_subtractor(), converted),
        compute_masks(make_sensitive_subtractor(), CLIP),
    )


def test_channels_and_depth_unit_settings_apply_to_arrays():
    converted = [(color[..., ::-1], depth * 5) for color, depth, _ in CLIP]
    subtractor = make_sensitive_subtractor(channels="rgb", depth_unit=0.0002)
    np.testing.assert_array_equal(
        compute_masks(subtractor, converted), compute_masks(make_sensitive_subtractor(), CLIP)
    )


def test_frame_objects_ignore_channels_and_depth_unit_settings():
    frames = [(fg.Frame(color=color, depth=depth), None) for color, depth, _ in CLIP]
    subtractor = make_sensitive_subtractor(channels="rgb", depth_unit=0.0002)
    np.testing.assert_array_equal(
        compute_masks(subtractor, frames), compute_masks(make_sensitive_subtractor(), CLIP)
    )


def test_gray_matches_color_with_equal_channels():
    gray = [(color[..., 1], depth) for color, depth, _ in CLIP]
    three_channel = [(np.dstack([color] * 3), depth) for color, depth in gray]
    np.testing.assert_array_equal(
        compute_masks(make_sensitive_subtractor(), gray),
        compute_masks(make_sensitive_subtractor(), three_channel),
    )


def test_narrow_16_bit_range_is_segmented():
    rng, background = np.random.default_rng(0), np.linspace(29_000, 29_150, 41)
    thermal = [
        (rng.normal(np.where(box, 29_300, background), 2).astype(np.uint16), None)
        for *_, box in CLIP
    ]
    masks = compute_masks(fg.Subtractor("harville"), thermal)
    assert compute_iou(masks, [box for *_, box in CLIP]) > 0.99


@pytest.mark.parametrize("method", ["harville", "harville-fast"])
@pytest.mark.parametrize("size", [(1, 1), (1, 17), (33, 1), (5, 15), (3, 16), (17, 63), (2, 129)])
def test_any_frame_size_writes_only_inside_out(method, size):
    subtractor = fg.Subtractor(method)
    guarded = np.full(size[0] * size[1] + 128, 7, np.uint8)
    out = guarded[64:-64].reshape(size)
    for color, depth, box in generate_box_clip(20, *size):
        assert subtractor.apply(color, depth, out=out) is out
        np.testing.assert_array_equal(out > 0, box)
    assert (guarded[:64] == 7).all() and (guarded[-64:] == 7).all()


def test_large_unaligned_frame_is_segmented():
    frame = np.zeros((2000, 4450, 3), np.uint8)
    subtractor = fg.Subtractor("harville-fast")
    subtractor.apply(frame)
    frame[-300:, -300:] = 255
    np.testing.assert_array_equal(subtractor.apply(frame), frame[..., 0])


INVALID_CALLS = {
    "None": ({}, "frame is None"),
    "color missing": ({"depth": DEPTH}, "depth without color"),
    "other size": ({"frame_or_color": COLOR[:, 1:]}, "40×24.*41×24"),
    "gray": ({"frame_or_color": COLOR[..., 0]}, "gray.*3-channel"),
    "channels first": ({"frame_or_color": COLOR.transpose(2, 0, 1)}, r"shape is \(3, 24, 41\)"),
    "empty": ({"frame_or_color": COLOR[:0]}, "empty"),
    "a file name": ({"frame_or_color": "frame.png"}, "not str"),
    "int64": ({"frame_or_color": COLOR.astype(np.int64)}, "not int64"),
    "float in 0..255": ({"frame_or_color": COLOR.astype(float)}, "divide it by 255"),
    "NaN": ({"frame_or_color": COLOR * np.nan}, "NaN"),
    "float millimeters": ({"frame_or_color": COLOR, "depth": DEPTH * 1.0}, "depth_unit=0.001"),
    "8-bit depth": ({"frame_or_color": COLOR, "depth": COLOR[..., 0]}, "8-bit depth"),
    "colorized depth": ({"frame_or_color": COLOR, "depth": COLOR}, "colorized"),
    "small depth": ({"frame_or_color": COLOR, "depth": DEPTH[1:]}, "depth is 41×23"),
    "two depths": ({"frame_or_color": fg.Frame(0, 0, COLOR, DEPTH), "depth": DEPTH}, "twice"),
    "noise": ({"frame_or_color": fg.Frame(0, 0, COLOR, DEPTH, depth_noise=(np.nan, 0))}, "noise"),
    "time": ({"frame_or_color": COLOR, "time": np.nan}, "time"),
    "hold": ({"frame_or_color": COLOR, "hold": DEPTH[1:]}, "hold is 41×23"),
    "out type": ({"frame_or_color": COLOR, "out": DEPTH}, "out should be"),
    "out size": ({"frame_or_color": COLOR, "out": np.zeros((2, 2), np.uint8)}, "out is 2×2"),
    "out strides": ({"frame_or_color": COLOR, "out": COLOR[..., 0]}, "contiguous"),
}


@pytest.mark.parametrize(("arguments", "message"), INVALID_CALLS.values(), ids=INVALID_CALLS)
def test_invalid_argument_raises_and_keeps_the_model(arguments, message):
    subtractor = make_sensitive_subtractor()
    compute_masks(subtractor, CLIP)
    before = get_state(subtractor)
    with pytest.raises(fg.Error, match=message) as error_info:
        subtractor.apply(**arguments)
    assert isinstance(error_info.value, ValueError)
    assert_same_state(get_state(subtractor), before)


def test_invalid_first_frame_does_not_fix_the_format():
    subtractor = make_sensitive_subtractor()
    with pytest.raises(fg.Error):
        subtractor.apply(COLOR[1:], DEPTH)
    np.testing.assert_array_equal(
        compute_masks(subtractor, CLIP), compute_masks(make_sensitive_subtractor(), CLIP)
    )


def measure_peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("size", [(8193, 8192), (1, 16385)])
def test_oversized_frame_is_rejected_before_allocation(size):
    subtractor, frame = make_sensitive_subtractor(), np.broadcast_to(0.5, size)

    def apply_oversized_frame():
        with pytest.raises(fg.Error, match="the limit is"):
            subtractor.apply(frame)

    assert measure_peak_bytes(apply_oversized_frame) < 100_000


@pytest.mark.parametrize("method", ["harville", "harville-fast"])
@pytest.mark.parametrize(("use_depth", "max_bytes"), [(True, 170), (False, 120)])
def test_memory_per_pixel_is_bounded(method, use_depth, max_bytes):
    clip = list(generate_box_clip(3, 480, 640))

    def process_clip():
        subtractor = fg.Subtractor(method, use_depth=use_depth)
        for color, depth, _ in clip:
            subtractor.apply(color, depth)

    process_clip()
    assert measure_peak_bytes(process_clip) / (480 * 640) <= max_bytes
