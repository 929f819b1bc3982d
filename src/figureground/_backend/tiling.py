"""Division of a frame into tiles, and the memory layout of per-pixel state.

A tile is `LANE_COUNT` horizontally adjacent pixels, which fill one SIMD vector. A state array is a
structured array indexed by `[component, tile]`, whose fields each hold `LANE_COUNT` values.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from figureground._jit.simd import LANE_COUNT, StateArray, jit_inline
from figureground._jit.simd.state_array import CACHE_LINE_BYTES
from figureground.frame import Image


class TileLayout(NamedTuple):
    """The tiles of a frame, partitioned into update groups (Harville §2.4).

    A band is `group_count` consecutive rows. In each band, every tile column contains exactly one
    tile of each group.
    """

    height: int
    width: int
    column_count: int
    """Tiles per row."""
    band_count: int
    group_count: int
    group_row_offset: int
    """The number of rows by which a group moves up from one tile column to the next."""
    component_count: int
    """Mixture components per pixel."""

    @classmethod
    def from_frame_size(
        cls, height: int, width: int, component_count: int, group_count: int = 1
    ) -> Self:
        """Return the layout of a frame of `height` × `width` pixels."""
        # An offset near the golden section maximizes the distance between the tiles of a group.
        row_offset = round(0.382 * group_count) | 1
        column_count, band_count = -(-width // LANE_COUNT), -(-height // group_count)
        return cls(
            height, width, column_count, band_count, group_count, row_offset, component_count
        )

    @property
    def compile_time_fields(self) -> tuple[int, int, int]:
        """The values that a kernel passes to `specialize_layout`, and so depends on."""
        return self.group_count, self.group_row_offset, self.component_count


class Tile(NamedTuple):
    """The position of a tile. Two indices let each state array be read in memory order."""

    raster_index: int
    """Its index in row-major order, for state arrays that every frame reads in full."""
    grouped_index: int
    """Its index in group-major order, for state arrays that are updated one group at a time."""
    component_count: int


@jit_inline
def specialize_layout(
    layout: TileLayout, group_count: int, group_row_offset: int, component_count: int
) -> TileLayout:
    """Return `layout` with three fields replaced by compile-time constants of the same value.

    The compiler then unrolls the loops over components and removes the divisions.
    """
    return TileLayout(
        layout.height,
        layout.width,
        layout.column_count,
        layout.band_count,
        group_count,
        group_row_offset,
        component_count,
    )


@jit_inline
def locate_tile(layout: TileLayout, y: int, column: int) -> Tile:
    """Return the tile in row `y` and tile column `column`."""
    group = (y + layout.group_row_offset * column) % layout.group_count
    grouped_row = group * layout.band_count + y // layout.group_count
    raster_index = y * layout.column_count + column
    return Tile(raster_index, grouped_row * layout.column_count + column, layout.component_count)


@jit_inline
def get_group_row(layout: TileLayout, group: int, band: int, column: int) -> int:
    """Return the row of the tile of `group`. In the last band it may exceed the frame height."""
    row_in_band = (group - layout.group_row_offset * column) % layout.group_count
    return band * layout.group_count + row_in_band


def allocate_state_array(
    layout: TileLayout, component_count: int, fields: Mapping[str, DTypeLike]
) -> StateArray:
    """Return a zeroed state array, aligned to a cache line so that no vector spans two."""
    record = np.dtype([(name, dtype, (LANE_COUNT,)) for name, dtype in fields.items()])
    shape = component_count, layout.group_count * layout.band_count * layout.column_count
    memory = np.zeros(shape[0] * shape[1] * record.itemsize + CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, record, memory, -memory.ctypes.data % CACHE_LINE_BYTES)


def _compute_grouped_indices(layout: TileLayout) -> Image:
    rows, columns = np.ogrid[: layout.height, : layout.column_count]
    return np.asarray(locate_tile(layout, rows, columns).grouped_index)  # type: ignore[arg-type]


def read_field_images(layout: TileLayout, state_array: StateArray, field: str) -> Image:
    """Copy `field` of a group-major state array to a K×H×W array, one image per component."""
    tiles = state_array[field][:, _compute_grouped_indices(layout)]
    padded = tiles.reshape(len(state_array), layout.height, -1)
    return np.ascontiguousarray(padded[..., : layout.width])


def write_field_images(
    layout: TileLayout, state_array: StateArray, field: str, images: Image
) -> None:
    """Copy K×H×W `images` to `field` of a group-major state array."""
    padded = np.pad(images, [(0, 0), (0, 0), (0, -layout.width % LANE_COUNT)])
    tiles = padded.reshape(len(state_array), layout.height, -1, LANE_COUNT)
    state_array[field][:, _compute_grouped_indices(layout)] = tiles
