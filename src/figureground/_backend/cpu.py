"""The CPU backend: kernel passes as SIMD loops over tiles, run on a thread pool."""

from collections.abc import Callable, Collection, Hashable
from typing import Self

import numpy as np

from figureground._backend.grid_pass import FrameAccess, GridInvocation, GridTile
from figureground._backend.kernel_pass import PassInvocation
from figureground._backend.pixel_loaders import InputBuffers, load_observation
from figureground._backend.tiling import TileLayout, get_group_row, locate_tile, specialize_layout
from figureground._jit.compiler import compile_kernel
from figureground._jit.simd import LANE_COUNT
from figureground._jit.simd.image_io import store_mask
from figureground._jit.thread_pool import (
    WorkCounters,
    allocate_counters,
    claim_chunk,
    finish_chunk,
    run_parallel,
    spin_until_done,
)
from figureground.frame import Image, Mask

_PIXELS_PER_CHUNK = 8192
"""The approximate amount of work that a thread claims at a time."""
_MIN_PIXELS_PER_THREAD = 32768
_GRID_ROWS_PER_CHUNK = 4

_kernel_cache: dict[Hashable, Callable[..., bool]] = {}


class CpuBackend:
    """The `Backend` that works directly on host memory, so that it transfers nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        pass

    def run_pass(
        self, invocation: PassInvocation, *, host_buffers: Collection[str], max_threads: int
    ) -> None:
        _, buffers, params, kernel_input, layout, mask, groups = invocation
        arguments = buffers, params, kernel_input.buffers, layout, (groups.start, groups.stop), mask
        key = invocation.specialization_key
        kernel = _kernel_cache.get(key)
        if kernel is None:
            invocation.validate()
            kernel = _kernel_cache[key] = compile_kernel(
                _make_kernel(invocation), (allocate_counters(), False, *arguments)
            )
        useful_thread_count = max(1, layout.height * layout.width // _MIN_PIXELS_PER_THREAD)
        run_parallel(kernel, arguments, min(max_threads, useful_thread_count))

    def run_grid(
        self, invocation: GridInvocation, *, host_buffers: Collection[str], max_threads: int
    ) -> None:
        _, buffers, params, kernel_input, extents, mask = invocation
        arguments = buffers, params, kernel_input.buffers, extents, mask
        key = invocation.specialization_key
        kernel = _kernel_cache.get(key)
        if kernel is None:
            example = allocate_counters(), False, *arguments
            kernel = _kernel_cache[key] = compile_kernel(_make_grid_kernel(invocation), example)
        # The threads have no barrier, so several steps run on one.
        run_parallel(kernel, arguments, max_threads if len(extents) == 1 else 1)

    def copy_to_host(self, *buffers: Image) -> None:
        pass

    def copy_to_device(self, *buffers: Image) -> None:
        pass

    def wrap_array(self, value: object, name: str) -> object:
        return value

    def allocate_mask(self, size: tuple[int, int]) -> object:
        return np.empty(size, np.uint8)


def _make_kernel(invocation: PassInvocation) -> Callable[..., bool]:
    """Return the function that each thread runs, specialized for `invocation`."""
    kernel_pass = invocation.kernel_pass
    load_color, load_depth, _ = invocation.kernel_input
    process, classify, update, prepare_update = kernel_pass.stages
    group_count, group_row_offset, component_count = invocation.layout.compile_time_fields
    # Numba removes the branches that these constants disable before it compiles them.
    has_classify = kernel_pass.classify is not None
    has_update = kernel_pass.update is not None
    has_prepare_update = kernel_pass.prepare_update is not None
    scans_rows = has_classify or kernel_pass.process is not None

    def kernel(
        counters: WorkCounters,
        is_worker: bool,
        buffers: object,
        params: object,
        inputs: InputBuffers,
        layout: TileLayout,
        update_groups: tuple[int, int],
        mask: Mask,
    ) -> bool:
        layout = specialize_layout(layout, group_count, group_row_offset, component_count)
        bands_per_chunk = 1 + _PIXELS_PER_CHUNK // (layout.width * group_count)
        chunk_count = -(-layout.band_count // bands_per_chunk)
        chunk = claim_chunk(counters)
        while chunk < chunk_count:
            first_band = chunk * bands_per_chunk
            # Each band is updated right after it is scanned, while its pixels are in the cache.
            for band in range(first_band, min(first_band + bands_per_chunk, layout.band_count)):
                top = band * group_count
                if scans_rows:
                    for y in range(top, min(top + group_count, layout.height)):
                        for column in range(layout.column_count):
                            tile, x = locate_tile(layout, y, column), column * LANE_COUNT
                            pixels = load_observation(load_color, load_depth, inputs, y, x)
                            if has_classify:
                                store_mask(mask, y, x, classify(buffers, params, tile, pixels))
                            else:
                                process(buffers, params, tile, pixels)
                for group in range(update_groups[0], update_groups[1]):
                    for column in range(layout.column_count):
                        y, x = get_group_row(layout, group, band, column), column * LANE_COUNT
                        if has_update and y < layout.height:
                            pixels = load_observation(load_color, load_depth, inputs, y, x)
                            update(buffers, params, locate_tile(layout, y, column), pixels)
                        y = get_group_row(layout, group + 1, band, column)
                        if has_prepare_update and y < layout.height:
                            pixels = load_observation(load_color, load_depth, inputs, y, x)
                            prepare_update(buffers, params, locate_tile(layout, y, column), pixels)
            finish_chunk(counters)
            chunk = claim_chunk(counters)
        return spin_until_done(counters, chunk_count, is_worker)

    return kernel


def _make_grid_kernel(invocation: GridInvocation) -> Callable[..., bool]:
    stage, (load_color, load_depth, _) = invocation.kernel_pass.stage, invocation.kernel_input

    def kernel(
        counters: WorkCounters,
        is_worker: bool,
        buffers: object,
        params: object,
        inputs: InputBuffers,
        extents: Image,
        mask: Mask,
    ) -> bool:
        frame = FrameAccess(load_color, load_depth, inputs, mask)
        # Chunks are numbered across the steps.
        chunk, end_chunk = claim_chunk(counters), 0
        for step in range(len(extents)):
            row_count, column_count = extents[step, 0], extents[step, 1]
            first_chunk = end_chunk
            end_chunk += -(-row_count // _GRID_ROWS_PER_CHUNK)
            while chunk < end_chunk:
                top = (chunk - first_chunk) * _GRID_ROWS_PER_CHUNK
                for y in range(top, min(top + _GRID_ROWS_PER_CHUNK, row_count)):
                    for x in range(0, column_count, LANE_COUNT):
                        stage(buffers, params, frame, GridTile(step, y, x))
                finish_chunk(counters)
                chunk = claim_chunk(counters)
        return spin_until_done(counters, end_chunk, is_worker)

    return kernel
