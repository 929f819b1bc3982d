import numpy as np
import pytest

from figureground._backend.tiling import (
    TileLayout,
    allocate_state_array,
    get_group_row,
    locate_tile,
    read_field_images,
    write_field_images,
)


@pytest.mark.parametrize("group_count", [1, 2, 5, 16, 128])
def test_grouped_indices_are_unique_and_contiguous_per_group(group_count):
    layout = TileLayout.from_frame_size(37, 70, 1, group_count)
    indices = [
        locate_tile(layout, get_group_row(layout, group, band, column), column).grouped_index
        for group in range(group_count)
        for band in range(layout.band_count)
        for column in range(layout.column_count)
    ]
    assert indices == list(range(len(indices)))


def test_tiles_of_a_group_are_distributed_over_rows():
    layout = TileLayout.from_frame_size(16, 256, 1, 16)
    rows = [get_group_row(layout, 0, 0, column) for column in range(16)]
    assert sorted(rows) == list(range(16))
    assert np.abs(np.diff(rows)).min() > 4


def test_images_round_trip_through_a_state_array():
    layout = TileLayout.from_frame_size(37, 70, 3, 16)
    state_array = allocate_state_array(layout, 3, {"a": np.float32, "b": np.float32})
    images = np.random.default_rng(0).random((3, 37, 70), np.float32)
    write_field_images(layout, state_array, "b", images)
    np.testing.assert_array_equal(read_field_images(layout, state_array, "b"), images)
    assert not read_field_images(layout, state_array, "a").any()
