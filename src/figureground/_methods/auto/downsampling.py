"""The stage that reduces a frame to the working image, and access to that image."""

from figureground._backend.colorspace import NEUTRAL_CHROMA
from figureground._backend.grid_pass import FrameAccess, GridPass, GridTile
from figureground._jit.simd import FloatVector, jit_inline, maximum, minimum, splat, where
from figureground._jit.simd.image_io import load_pixels
from figureground._jit.simd.planes import (
    add_records,
    get_columns,
    load_planes,
    locate_part,
    scale_record,
    store_pooled,
)
from figureground._methods.auto.buffers import AutoBuffers, AutoParams, DepthSums, Scalar
from figureground._methods.auto.records import Yuv


@jit_inline
def load_frame_color(frame: FrameAccess, y: int, x: int) -> Yuv:
    """Load full-resolution pixels. A 16-bit sample above the white level saturates."""
    luma, u, v = frame.load_color(frame.inputs, y, x)
    return Yuv(minimum(luma, 255.0), u - NEUTRAL_CHROMA, v - NEUTRAL_CHROMA)


@jit_inline
def load_frame_frozen(frame: FrameAccess, y: int, x: int) -> FloatVector:
    return minimum(load_pixels(frame.inputs.freeze_mask, y, x), 1.0)


@jit_inline
def select_rows(working_y: int, scale: int, height: int) -> tuple[int, int]:
    """Return the two frame rows that are averaged. They leave most of a large frame unread."""
    upper = working_y * scale + scale // 4
    return min(upper, height - 1), min(upper + scale // 2, height - 1)


@jit_inline
def downsample_frame(
    buffers: AutoBuffers, params: AutoParams, frame: FrameAccess, tile: GridTile
) -> None:
    height, width, scale, _, _ = params.geometry
    upper, lower = select_rows(tile.y, scale, height)
    weight = 0.5 / splat(scale)
    for part in range(scale):
        x = locate_part(tile.x, part, scale)
        if x >= width:
            break
        total = load_frame_color(frame, upper, x)
        total = add_records(total, load_frame_color(frame, lower, x) if scale > 1 else total)
        mean = scale_record(total, where(get_columns(x) < splat(width), weight, 0.0))
        store_pooled(buffers.color, tile.y, tile.x, part, scale, mean)
        if params.has_depth:
            first = frame.load_depth(frame.inputs, upper, x)
            second = frame.load_depth(frame.inputs, lower, x)
            valid_count = where(first > 0.0, 1.0, 0.0) + where(second > 0.0, 1.0, 0.0)
            sums = DepthSums(first + second, valid_count)
            store_pooled(buffers.depth_sums, tile.y, tile.x, part, scale, sums)
        if params.has_frozen_pixels:
            count = splat(0.0)
            for y in range(tile.y * scale, (tile.y + 1) * scale):
                count = count + load_frame_frozen(frame, min(y, height - 1), x)
            store_pooled(buffers.frozen_count, tile.y, tile.x, part, scale, Scalar(count))


@jit_inline
def load_working_depth(buffers: AutoBuffers, y: int, x: int) -> FloatVector:
    """Return the mean of the valid samples, or 0."""
    sums = load_planes(DepthSums, buffers.depth_sums, y, x)
    return sums.depth / maximum(sums.valid_count, 1.0)


@jit_inline
def load_frozen_count(buffers: AutoBuffers, params: AutoParams, y: int, x: int) -> FloatVector:
    """Return how many of a working pixel's frame pixels the caller holds."""
    if not params.has_frozen_pixels:
        return splat(0.0)
    return load_planes(Scalar, buffers.frozen_count, y, x).value


DOWNSAMPLE_PASS = GridPass(
    downsample_frame, reads=(), writes=("color", "depth_sums", "frozen_count")
)
