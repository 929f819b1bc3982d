"""The functions that each GPU thread runs: kernel passes, and a few array operations."""

from collections.abc import Callable

from numba import cuda

from figureground._backend.grid_pass import FrameAccess, GridInvocation, GridTile
from figureground._backend.kernel_pass import KernelPass, PassInvocation
from figureground._backend.pixel_loaders import InputBuffers, load_observation
from figureground._backend.tiling import TileLayout, get_group_row, locate_tile, specialize_layout
from figureground._jit.simd import LANE_COUNT, FloatVector, any_lane, clip, splat
from figureground._jit.simd.arithmetic import round_to_even
from figureground._jit.simd.image_io import store_mask
from figureground.frame import Image, Mask


def _has_only_update_stage(kernel_pass: KernelPass) -> bool:
    return not (kernel_pass.process or kernel_pass.classify or kernel_pass.prepare_update)


def compute_launch_extent(invocation: PassInvocation) -> tuple[int, int, int]:
    """Return one thread per pixel, or per updated pixel if the pass does nothing else."""
    layout = invocation.layout
    if _has_only_update_stage(invocation.kernel_pass):
        group_count = min(len(invocation.update_groups), layout.group_count)
        return layout.column_count * LANE_COUNT, layout.band_count, group_count
    return layout.column_count * LANE_COUNT, layout.height, 1


def make_pass_kernel(invocation: PassInvocation) -> Callable[..., None]:
    """Return the kernel for `invocation`, to be launched with `compute_launch_extent`."""
    kernel_pass = invocation.kernel_pass
    load_color, load_depth, _ = invocation.kernel_input
    process, classify, update, prepare_update = kernel_pass.stages
    group_count, group_row_offset, component_count = invocation.layout.compile_time_fields
    # Numba removes the branches that these constants disable before it compiles them.
    has_classify = kernel_pass.classify is not None
    is_update_only = _has_only_update_stage(kernel_pass)

    def kernel(
        buffers: object,
        params: object,
        inputs: InputBuffers,
        layout: TileLayout,
        update_groups: tuple[int, int],
        mask: Mask,
    ) -> None:
        layout = specialize_layout(layout, group_count, group_row_offset, component_count)
        # A thread block covers whole tiles. SIMD operations derive their lane from the thread ID.
        column, y = cuda.grid(2)[0] // LANE_COUNT, cuda.blockIdx.y
        if is_update_only:
            y = get_group_row(layout, update_groups[0] + cuda.blockIdx.z, cuda.blockIdx.y, column)
        if column >= layout.column_count or y >= layout.height:
            return
        tile, x = locate_tile(layout, y, column), column * LANE_COUNT
        observation = load_observation(load_color, load_depth, inputs, y, x)
        if has_classify:
            store_mask(mask, y, x, classify(buffers, params, tile, observation))
        else:
            process(buffers, params, tile, observation)
        for group in range(update_groups[0], update_groups[1]):
            if y == get_group_row(layout, group, y // group_count, column):
                update(buffers, params, tile, observation)
            if y == get_group_row(layout, group + 1, y // group_count, column):
                prepare_update(buffers, params, tile, observation)

    return kernel


def make_grid_kernel(invocation: GridInvocation) -> Callable[..., None]:
    """Return the kernel for one step of `invocation`, which takes one thread per grid element."""
    stage, (load_color, load_depth, _) = invocation.kernel_pass.stage, invocation.kernel_input

    def kernel(
        step: int,
        column_count: int,
        buffers: object,
        params: object,
        inputs: InputBuffers,
        mask: Mask,
    ) -> None:
        x = cuda.grid(2)[0] // LANE_COUNT * LANE_COUNT
        if x < column_count:
            frame = FrameAccess(load_color, load_depth, inputs, mask)
            stage(buffers, params, frame, GridTile(step, cuda.blockIdx.y, x))

    return kernel


def copy_image(source: Image, target: Image) -> None:
    """Copy between two 2-D arrays with any strides."""
    x, y = cuda.grid(2)
    if x < target.shape[1]:
        target[y, x] = source[y, x]


def intersect_masks(mask: Mask, other: Mask) -> None:
    """Compute `mask &= other`."""
    x, y = cuda.grid(2)
    if x < mask.shape[1]:
        mask[y, x] &= other[y, x]


def convert_to_uint16(
    color: Image, output: Image, low: FloatVector, high: FloatVector, out_of_range: Mask
) -> None:
    """Scale `color` from 0..1 to uint16.

    Sets `out_of_range[0]` if a value other than alpha is NaN or lies outside `low`..`high`.
    """
    x, y, channel = cuda.grid(3)
    if x < color.shape[1]:
        value = splat(color[y, x, channel])
        if channel < 3 and any_lane(~((value >= low) & (value <= high))):
            out_of_range[0] = 1
        output[y, x, channel] = int(round_to_even(65535.0 * clip(value, 0.0, 1.0)))
