"""Boxes on scripted trajectories, rendered as masks, as color frames or as a video file."""

import numpy as np

from helpers.synthetic_media import write_video

FRAME_SHAPE = 120, 200
FPS = 10


def make_box_mask(*boxes, shape=FRAME_SHAPE):
    """Return a mask of (left, top, width, height) boxes, which may extend beyond the frame."""
    mask = np.zeros(shape, np.uint8)
    for left, top, width, height in boxes:
        top, bottom, left, right = (
            max(0, round(edge)) for edge in (top, top + height, left, left + width)
        )
        mask[top:bottom, left:right] = 255
    return mask


def make_trajectory(*waypoints, top=40, size=(12, 30)):
    """Return a function from time to a box whose center interpolates (time, x) waypoints.

    The function returns None before the first waypoint and after the last.
    """
    times, x_positions = zip(*waypoints, strict=True)

    def get_box(time):
        if times[0] - 1e-9 <= time <= times[-1] + 1e-9:
            return np.interp(time, times, x_positions) - size[0] / 2, top, *size
        return None

    return get_box


def make_timestamps(seconds, fps=FPS):
    return [index / fps for index in range(round(seconds * fps))]


def render_box_masks(times, *trajectories):
    """Return one mask for each timestamp, with the box of each trajectory."""
    return [
        make_box_mask(*filter(None, (get_box(time) for get_box in trajectories))) for time in times
    ]


def render_box_frames(times, *trajectories):
    """Return one BGR frame for each timestamp: bright boxes in front of a textured wall."""
    block_shape = FRAME_SHAPE[0] // 8, FRAME_SHAPE[1] // 8, 1
    wall = np.random.default_rng(0).integers(70, 110, block_shape, np.uint8)
    wall = wall.repeat(8, axis=0).repeat(8, axis=1).repeat(3, axis=2)
    masks = render_box_masks(times, *trajectories)
    return [np.where(mask[..., None], np.uint8(230), wall) for mask in masks]


def write_box_video(path, times, *trajectories, **options):
    """Encode the frames of `render_box_frames`. `options` are passed to `write_video`."""
    frames = render_box_frames(times, *trajectories)
    return write_video(path, frames, fps=FPS, times=times, **options)
