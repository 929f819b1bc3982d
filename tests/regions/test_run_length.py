import numpy as np
import pytest
from scipy import ndimage

from figureground._regions.run_length import SpanBuffer


def make_mask(pixels):
    return pixels * np.uint8(255)


@pytest.mark.parametrize("capacity", [0, 7, 100_000])
def test_labels_match_scipy_for_any_initial_capacity(capacity):
    pixels = np.random.default_rng(0).random((40, 130)) < 0.45
    spans = SpanBuffer(capacity).label_spans(make_mask(pixels))

    root_indices, span_labels = np.unique(spans["region"], return_inverse=True)
    labels = np.zeros(pixels.shape, int)
    for span, label in zip(spans, span_labels, strict=True):
        labels[span["y"], span["start"] : span["end"]] = label + 1
    expected, _ = ndimage.label(pixels, np.ones((3, 3)))
    np.testing.assert_array_equal(labels, expected)
    np.testing.assert_array_equal(spans["area"][root_indices], np.bincount(expected.ravel())[1:])


def test_reused_buffer_returns_only_the_current_spans():
    buffer = SpanBuffer()
    assert len(buffer.label_spans(make_mask(np.eye(9, dtype=bool)))) == 9
    assert len(buffer.label_spans(make_mask(np.zeros((9, 9), bool)))) == 0


def test_reused_buffer_follows_the_mask_size():
    buffer = SpanBuffer()
    for height, width in (3, 70), (3, 64), (5, 64), (2, 200):
        spans = buffer.label_spans(np.full((height, width), 255, np.uint8))
        assert spans["end"].tolist() == [width] * height
