"""The kernels of the network's layers.

All activations lie in one flat array, as `[row, column, channel]` with a border of zeros, so the
lanes of a vector are channels. A table describes the layers, and each is one step of a grid pass.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from figureground._backend.grid_pass import FrameAccess, GridPass, GridTile
from figureground._jit.simd import (
    FloatVector,
    jit_inline,
    maximum,
    multiply_add,
    splat,
    where,
)
from figureground._jit.simd.planes import (
    get_columns,
    load_strided,
    store_adjacent,
)

BLOCK_WIDTH = 4
"""The cells that share each load of a weight. Their sums fill half of AVX2's registers."""

type _Block = tuple[FloatVector, FloatVector, FloatVector, FloatVector]


class Operation(IntEnum):
    POINTWISE = 0
    """A 1×1 convolution plus an addend, with or without ReLU."""
    DEPTHWISE = 1
    UPSAMPLE = 2
    """Nearest-neighbor enlargement plus an addend."""
    AVERAGE = 3
    TRANSPOSE = 4
    """From adjacent channels to adjacent columns."""


_VIEW = np.dtype([(name, np.int64) for name in ("offset", "row", "column", "channel")])
LAYER = np.dtype(
    [
        *((name, np.int64) for name in ("operation", "weight_offset", "stride", "has_relu")),
        *((name, np.int64) for name in ("input_height", "input_width", "input_channel_count")),
        *((name, np.int64) for name in ("width", "channel_count", "tiles_per_row", "tile_width")),
        *((name, _VIEW) for name in ("source", "addend", "target")),
    ]
)


class NetworkBuffers(NamedTuple):
    layers: NDArray[np.void]
    weights: NDArray[np.float32]
    activations: NDArray[np.float32]


@jit_inline
def _locate(view: np.void, y: int, x: int) -> int:
    return int(view["offset"] + y * view["row"] + x * view["column"])


@jit_inline
def _load_block(activations: NDArray[np.float32], index: int, stride: int) -> _Block:
    return (
        load_strided(activations, index, 1),
        load_strided(activations, index + stride, 1),
        load_strided(activations, index + 2 * stride, 1),
        load_strided(activations, index + 3 * stride, 1),
    )


@jit_inline
def _accumulate(sums: _Block, inputs: _Block, weight: FloatVector) -> _Block:
    return (
        multiply_add(inputs[0], weight, sums[0]),
        multiply_add(inputs[1], weight, sums[1]),
        multiply_add(inputs[2], weight, sums[2]),
        multiply_add(inputs[3], weight, sums[3]),
    )


@jit_inline
def _store_block(
    activations: NDArray[np.float32], index: int, stride: int, count: int, block: _Block
) -> None:
    """Store the first `count` cells. The border beyond the last column must stay 0."""
    store_adjacent(activations, index, block[0])
    if count > 1:
        store_adjacent(activations, index + stride, block[1])
    if count > 2:
        store_adjacent(activations, index + 2 * stride, block[2])
    if count > 3:
        store_adjacent(activations, index + 3 * stride, block[3])


@jit_inline
def _convolve_pointwise(
    buffers: NetworkBuffers, layer: np.void, y: int, columns: tuple[int, int], channel: int
) -> None:
    _, weights, activations = buffers
    first_weight, weight_stride = layer["weight_offset"] + channel, layer["channel_count"]
    input_count, floor = layer["input_channel_count"], where(layer["has_relu"] > 0, 0.0, -1e30)
    source, addend = _locate(layer["source"], y, 0), _locate(layer["addend"], y, 0) + channel
    target = _locate(layer["target"], y, 0) + channel
    stride, channel_stride = layer["source"]["column"], layer["source"]["channel"]
    addend_stride, target_stride = layer["addend"]["column"], layer["target"]["column"]
    for x in range(columns[0], columns[1], BLOCK_WIDTH):
        bias = load_strided(weights, first_weight, 1)
        addends = _load_block(activations, addend + x * addend_stride, addend_stride)
        sums = addends[0] + bias, addends[1] + bias, addends[2] + bias, addends[3] + bias
        for input_index in range(input_count):
            index = source + x * stride + input_index * channel_stride
            inputs = (
                load_strided(activations, index, 0),
                load_strided(activations, index + stride, 0),
                load_strided(activations, index + 2 * stride, 0),
                load_strided(activations, index + 3 * stride, 0),
            )
            weight = load_strided(weights, first_weight + (input_index + 1) * weight_stride, 1)
            sums = _accumulate(sums, inputs, weight)
        outputs = (
            maximum(sums[0], floor),
            maximum(sums[1], floor),
            maximum(sums[2], floor),
            maximum(sums[3], floor),
        )
        _store_block(
            activations, target + x * target_stride, target_stride, columns[1] - x, outputs
        )


@jit_inline
def _convolve_depthwise(
    buffers: NetworkBuffers, layer: np.void, y: int, columns: tuple[int, int], channel: int
) -> None:
    _, weights, activations = buffers
    first_weight, channel_count = layer["weight_offset"] + channel, layer["channel_count"]
    source = _locate(layer["source"], y * layer["stride"] - 1, -1) + channel
    target = _locate(layer["target"], y, 0) + channel
    stride, row_stride = layer["stride"] * channel_count, layer["source"]["row"]
    for x in range(columns[0], columns[1], BLOCK_WIDTH):
        sums = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        for dy in range(3):
            for dx in range(3):
                index = source + dy * row_stride + x * stride + dx * channel_count
                weight = load_strided(weights, first_weight + (3 * dy + dx) * channel_count, 1)
                sums = _accumulate(sums, _load_block(activations, index, stride), weight)
        _store_block(activations, target + x * channel_count, channel_count, columns[1] - x, sums)


@jit_inline
def _add_upsampled(
    activations: NDArray[np.float32], layer: np.void, y: int, columns: tuple[int, int], channel: int
) -> None:
    source, source_stride = _locate(layer["source"], y // 2, 0), layer["source"]["column"]
    addend, addend_stride = _locate(layer["addend"], y, 0), layer["addend"]["column"]
    target, target_stride = _locate(layer["target"], y, 0), layer["target"]["column"]
    for x in range(columns[0], columns[1]):
        coarse = load_strided(activations, source + (x >> 1) * source_stride + channel, 1)
        fine = load_strided(activations, addend + x * addend_stride + channel, 1)
        store_adjacent(activations, target + x * target_stride + channel, coarse + fine)


@jit_inline
def _average_cells(activations: NDArray[np.float32], layer: np.void, channel: int) -> None:
    total = splat(0.0)
    for y in range(layer["input_height"]):
        for x in range(layer["input_width"]):
            total = total + load_strided(activations, _locate(layer["source"], y, x) + channel, 1)
    cell_count = splat(layer["input_height"] * layer["input_width"])
    store_adjacent(activations, _locate(layer["target"], 0, 0) + channel, total / cell_count)


@jit_inline
def _transpose_cells(activations: NDArray[np.float32], layer: np.void, y: int, x: int) -> None:
    is_inside = get_columns(x) < splat(layer["input_width"])
    source, target = _locate(layer["source"], y, x), _locate(layer["target"], y, x)
    for channel in range(layer["channel_count"]):
        values = load_strided(activations, source + channel, layer["source"]["column"])
        index = target + channel * layer["target"]["channel"]
        store_adjacent(activations, index, where(is_inside, values, 0.0))


@jit_inline
def run_layer(buffers: NetworkBuffers, params: object, frame: FrameAccess, tile: GridTile) -> None:
    """`tile.y` numbers the runs of `tile_width` cells, and `tile.x` is the first channel."""
    layer = buffers.layers[tile.step]
    y = tile.y // layer["tiles_per_row"]
    start = (tile.y - y * layer["tiles_per_row"]) * layer["tile_width"]
    columns = start, min(start + layer["tile_width"], layer["width"])
    if layer["operation"] == Operation.POINTWISE:
        _convolve_pointwise(buffers, layer, y, columns, tile.x)
    elif layer["operation"] == Operation.DEPTHWISE:
        _convolve_depthwise(buffers, layer, y, columns, tile.x)
    elif layer["operation"] == Operation.UPSAMPLE:
        _add_upsampled(buffers.activations, layer, y, columns, tile.x)
    elif layer["operation"] == Operation.AVERAGE:
        _average_cells(buffers.activations, layer, tile.x)
    else:
        _transpose_cells(buffers.activations, layer, y, tile.x)


NETWORK_PASS = GridPass(run_layer, reads=NetworkBuffers._fields, writes=("activations",))
