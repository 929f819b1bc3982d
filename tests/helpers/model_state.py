"""Access to a subtractor's state through the arrays of its model file."""

import json

import numpy as np

import figureground as fg


def get_state(subtractor):
    """Return the arrays of the subtractor's model file, by name."""
    return subtractor.__getstate__()


def assert_same_state(actual, expected):
    """Assert that two results of `get_state` are identical byte for byte."""
    assert actual.keys() == expected.keys()
    for name in actual:
        assert actual[name].tobytes() == expected[name].tobytes(), name


def copy_with_state(subtractor, arrays, frame_count):
    """Return a copy of `subtractor` with the given state arrays and frame count replaced."""
    state = get_state(subtractor)
    header = json.loads(str(state["header"])) | {"frames": frame_count}
    copy = fg.Subtractor.__new__(fg.Subtractor)
    copy.__setstate__(state | arrays | {"header": np.array(json.dumps(header))})
    return copy
