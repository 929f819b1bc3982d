"""A small RGB-D clip with ground truth, and functions that score masks against it."""

import numpy as np


def generate_box_clip(frames=30, height=24, width=41, seed=0):
    """Yield (color, depth, ground truth) for a box that moves in front of a textured wall.

    The box appears in frame 1. Both images are noisy, and 10% of the depth pixels are invalid.
    """
    rng = np.random.default_rng(seed)
    wall = rng.integers(5, 130, (height, width, 3))
    for index in range(frames):
        box = np.zeros((height, width), bool)
        if index:
            left = index % width
            box[height // 4 : 3 * height // 4 + 1, left : left + width // 4 + 1] = True
        color = np.where(box[..., None], (180, 240, 220), wall) + rng.normal(0, 3, wall.shape)
        depth = np.where(box, 1500, 3000) + rng.normal(0, 20, box.shape)
        depth[rng.random(box.shape) < 0.1] = 0
        yield color.clip(0, 255).astype(np.uint8), depth.astype(np.uint16), box


def compute_masks(subtractor, clip):
    """Apply `subtractor` to each (color, depth, ...) tuple of `clip`, and stack the masks."""
    return np.array([subtractor.apply(color, depth) for color, depth, *_ in clip])


def compute_iou(first_mask, second_mask):
    """Return the intersection over union of two masks, or of two stacks of masks."""
    first_mask, second_mask = np.asarray(first_mask, bool), np.asarray(second_mask, bool)
    return (first_mask & second_mask).sum() / (first_mask | second_mask).sum()
