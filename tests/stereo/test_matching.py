"""The compiled matcher: agreement with the reference, memory safety and memory use."""

import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference import stereo as reference
from scipy import ndimage

from figureground.stereo import matching
from figureground.stereo.matching import match_views


def make_layered_pair(height, width, wall_disparity=3, square_disparity=9, channels=()):
    """Return two views, with independent noise, of a square and a wall with a textureless band."""
    rng = np.random.default_rng(width)
    wall, square = rng.uniform(0, 255, (2, height, width + square_disparity, *channels))
    wall = ndimage.uniform_filter(wall, 2, axes=(0, 1))
    wall[: height // 6] = 90
    views = []
    for shift in 0, 1:
        view = wall[:, shift * wall_disparity :][:, :width].copy()
        rows, start = slice(height // 3, height), max(width // 2 - shift * square_disparity, 0)
        view[rows, start : start + width // 4] = square[rows, : width // 4]
        views.append((view + rng.normal(0, 0.5, view.shape)).clip(0, 255).astype(np.uint8))
    return views


@pytest.mark.parametrize(
    ("height", "width", "disparity_count", "channels"),
    [
        (75, 150, 16, ()),
        (33, 63, 13, (3,)),
        (32, 64, 70, (4,)),
        (41, 65, 11, (3,)),
        (20, 127, 2, ()),
        (20, 129, 12, (4,)),
        (1, 1, 4, (3,)),
        (2, 90, 8, ()),
        (70, 3, 8, (3,)),
    ],
)
def test_result_matches_reference(height, width, disparity_count, channels):
    views = make_layered_pair(height, width, channels=channels)
    expected = reference.match_views(*views, disparity_count)
    np.testing.assert_allclose(match_views(*views, disparity_count, 2), expected, atol=1e-4)


def test_result_matches_reference_at_max_disparity():
    wall = np.random.default_rng(0).integers(0, 256, (10, 300 + 254), np.uint8)
    views = wall[:, :300], wall[:, 254:]
    actual = match_views(*views, 256, 1)
    np.testing.assert_allclose(actual, reference.match_views(*views, 256), atol=1e-4)
    assert np.nanmedian(actual[:, 260:]) == pytest.approx(254, abs=0.1)


def test_result_is_independent_of_thread_count():
    views = make_layered_pair(200, 170)
    expected = match_views(*views, 20, 1)
    with ThreadPoolExecutor(3) as executor:
        for actual in executor.map(
            lambda threads: match_views(*views, 20, threads), [2, 2, 2, 3, 16] * 3
        ):
            np.testing.assert_array_equal(actual, expected)


def test_cached_workspace_does_not_affect_result():
    views = make_layered_pair(50, 70)
    matching._workspace_cache.clear()
    expected = match_views(*views, 16, 1)
    match_views(*make_layered_pair(50, 128, wall_disparity=7), 16, 1)
    np.testing.assert_array_equal(match_views(*views, 16, 1), expected)


@pytest.mark.parametrize("width", [1, 61, 64, 65, 128, 190])
def test_memory_outside_buffers_is_neither_written_nor_used(width, monkeypatch):
    views = make_layered_pair(40, width)
    expected = match_views(*views, 70, 1)
    guarded_buffers = []

    def add_canaries(buffer):
        """Return a copy that is surrounded by canary values, also between its rows."""
        memory = np.full((*(length + 2 for length in buffer.shape[:-1]), buffer.shape[-1] + 512), 7)
        memory = memory.astype(buffer.dtype)
        interior = *(slice(1, -1) for _ in buffer.shape[:-1]), slice(256, -256)
        memory[interior] = buffer
        guarded_buffers.append((memory, interior))
        return memory[interior]

    allocate, make_gray = matching._allocate_workspace, matching.make_padded_gray
    monkeypatch.setattr(matching, "_workspace_cache", {})
    monkeypatch.setattr(
        matching,
        "_allocate_workspace",
        lambda *shape: matching.MatcherWorkspace(*map(add_canaries, allocate(*shape))),
    )
    monkeypatch.setattr(matching, "make_padded_gray", lambda *args: add_canaries(make_gray(*args)))
    np.testing.assert_array_equal(match_views(*views, 70, 1), expected)
    assert len(guarded_buffers) == 9
    for memory, interior in guarded_buffers:
        memory[interior] = 7
        assert (memory == 7).all()


def test_memory_at_4k_is_a_fraction_of_the_cost_volume():
    view = np.zeros((2160, 3840), np.uint8)
    match_views(view[:8, :8], view[:8, :8], 2, 1)
    tracemalloc.start()
    try:
        match_views(view, view, 256, 64)
        # A worker thread references the buffers until it wakes up and finds no chunk left.
        deadline = time.monotonic() + 30
        while tracemalloc.get_traced_memory()[0] >= 2**20 and time.monotonic() < deadline:
            time.sleep(0.01)
        retained, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 400 * 2**20 < view.size * 256 / 5
    assert retained < 2**20
