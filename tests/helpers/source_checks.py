"""Test data, file corruption and read-back functions that the source tests share."""

import numpy as np
import pytest

import figureground as fg
from figureground.errors import DamageWarning
from helpers.synthetic_media import read_color_number, read_depth_number


def read_color_numbers(source):
    """Return the number that `make_numbered_color` encoded in each frame of `source`."""
    return [read_color_number(frame.color) for frame in source]


def read_depth_numbers(source):
    """Return the number that `make_numbered_depth` encoded in each frame, or None without depth."""
    return [None if frame.depth is None else read_depth_number(frame.depth) for frame in source]


def read_single_frame(path=None, **options):
    """Return the frame of a recording that must have exactly one."""
    (frame,) = fg.open(path, **options)
    return frame


def read_damaged_recording(path=None, **options):
    """Return the frames and the joined read errors of a recording, which must issue a warning."""
    source = fg.open(path, **options)
    with pytest.warns(DamageWarning):
        frames = list(source)
    return frames, "\n".join(source.losses)


def replace_last_occurrence(path, old, new):
    """Replace the last occurrence of the bytes `old` in the file `path` with `new`."""
    prefix, match, suffix = path.read_bytes().rpartition(old)
    assert match
    path.write_bytes(prefix + new + suffix)
    return path


def make_bar_depth(height):
    """Return a depth image with a vertical bar at 1000 in columns 20 to 29, and 5000 elsewhere."""
    depth = np.full((height, 64), 5000, np.uint16)
    depth[:, 20:30] = 1000
    return depth


def find_columns_at_depth(frame, depth):
    """Return the columns in which row 20 of `frame.depth` equals `depth`."""
    return np.flatnonzero(np.isclose(frame.depth[20], depth)).tolist()
