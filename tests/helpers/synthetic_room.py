"""A simulated room that is rendered once, and functions that composite foreground onto it."""

from functools import cache

import numpy as np

from figureground import scenes

HEIGHT, WIDTH = 120, 160
FOREGROUND_COLOR = (150, 40, 30)
NOISE_FRAME_COUNT = 7


@cache
def render_room(width=WIDTH, height=HEIGHT):
    """Return the empty room as float32 BGR in 0..255, and its depth in meters."""
    frame = scenes.Scene([scenes.office()], duration=1, size=(width, height)).frame(0)
    return frame.color.astype(np.float32), frame.true_depth.astype(np.float32)


def make_ellipse_mask(x, y=70, half_width=9, half_height=26):
    """Return a boolean ellipse centered at (x, y). The default size is that of a person."""
    rows, columns = np.ogrid[:HEIGHT, :WIDTH]
    return ((columns - x) / half_width) ** 2 + ((rows - y) / half_height) ** 2 < 1


def make_walker_mask(time, entry_time=3.0):
    """Return the mask at `time` of a person who crosses the room from the left in 4 s."""
    return make_ellipse_mask(-10 + 45 * (time - entry_time))


def add_foreground(mask, color=FOREGROUND_COLOR):
    """Return the room's color image with the pixels of `mask` set to `color`."""
    return np.where(mask[..., None], np.float32(color), render_room()[0])


def run_scenario(subtractor, render_frame, seconds, fps=15, noise=2.0):
    """Apply `subtractor` to generated frames, and return a dict from timestamp to mask.

    `render_frame(time)` returns color, or (color, depth). Floating-point color gets Gaussian noise
    with standard deviation `noise`, and is converted to uint8.
    """
    noise_shape = NOISE_FRAME_COUNT, HEIGHT, WIDTH, 3
    noise_frames = np.random.default_rng(0).normal(0, noise, noise_shape).astype(np.float32)
    masks = {}
    for index in range(round(seconds * fps)):
        images = render_frame(index / fps)
        color, depth = images if isinstance(images, tuple) else (images, None)
        if color is not None and color.dtype.kind == "f":
            color = (color + noise_frames[index % NOISE_FRAME_COUNT]).clip(0, 255).astype(np.uint8)
        masks[index / fps] = subtractor.apply(color, depth, time=index / fps)
    return masks


def select_interval(masks, start, end=np.inf):
    """Return the masks whose timestamp lies in [start, end)."""
    return {time: mask for time, mask in masks.items() if start <= time < end}


def compute_f_measure(masks, get_ground_truth):
    """Return the F-measure of all masks together against `get_ground_truth(time)`."""
    predicted = np.array(list(masks.values())) == 255
    ground_truth = np.array([get_ground_truth(time) for time in masks])
    return 2 * (predicted & ground_truth).sum() / (predicted.sum() + ground_truth.sum())


def compute_max_foreground(masks):
    """Return the largest fraction of foreground pixels in any of the masks."""
    return max(np.mean(mask == 255) for mask in masks.values())
