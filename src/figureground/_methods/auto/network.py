"""The network that classifies cells, as a table of layers. `training/network.py` defines it."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from figureground._backend.grid_pass import make_extents
from figureground._jit.simd import LANE_COUNT
from figureground._jit.simd.planes import PlanarImage, allocate_floats
from figureground._methods.auto.layers import BLOCK_WIDTH, LAYER, NetworkBuffers, Operation
from figureground._methods.auto.records import CellDecision, ColorFeatures, DepthFeatures
from figureground.frame import Image


@cache
def load_weights() -> dict[str, Image]:
    """Return the shipped weights, in the format of `training.network.export_weights`."""
    with files(__package__).joinpath("weights.npz").open("rb") as file, np.load(file) as arrays:
        return dict(arrays)


def _round_up(count: int) -> int:
    return -(-count // LANE_COUNT) * LANE_COUNT


class _Tensor(NamedTuple):
    """A region of the activations: its first element, its strides and its shape."""

    offset: int
    row_stride: int
    column_stride: int
    channel_stride: int
    height: int
    width: int
    channel_count: int


class NetworkPlan:
    """The layers and the memory for a grid of cells.

    Parameters
    ----------
    weights
        The arrays of each layer, whose names and shapes determine the architecture.
    height, width
        The size of the grid.
    has_depth
        If False, the depth features are 0, and the first layer skips them.
    is_parallel
        Whether to divide each row among many threads, as a GPU requires.
    """

    def __init__(
        self,
        weights: Mapping[str, Image],
        height: int,
        width: int,
        *,
        has_depth: bool,
        is_parallel: bool,
    ) -> None:
        self._weights, self._is_parallel = weights, is_parallel
        self._packed_weights: list[Image] = []
        self._layers: list[tuple[object, ...]] = []
        self._extents: list[tuple[int, int]] = []
        self._activation_count = 0
        self._zeros = self._allocate(1, 1, LANE_COUNT)._replace(row_stride=0, column_stride=0)
        self._activation_count += max(layer.shape[1] for layer in weights.values())

        color_count = len(ColorFeatures._fields)
        feature_count = color_count + has_depth * len(DepthFeatures._fields)
        features = self._allocate_planar(height, width, feature_count)
        decision, tamper_logit = self._add_network(features)

        packed_weights = np.concatenate(self._packed_weights)
        activations = allocate_floats(self._activation_count)
        self.buffers = NetworkBuffers(
            np.array(self._layers, LAYER), allocate_floats(len(packed_weights)), activations
        )
        self.buffers.weights[:] = packed_weights
        self.extents = make_extents(*self._extents)
        self.color_features = self._view_planes(features)[:, :color_count]
        self.depth_features = self._view_planes(features)[:, color_count:]
        self.decision = self._view_planes(decision)
        self.tamper_logit = activations[tamper_logit.offset : tamper_logit.offset + 1]

    def _add_network(self, features: _Tensor) -> tuple[_Tensor, _Tensor]:
        skips = [self._add_pointwise("stem", features)]
        while f"encoder.{(level := len(skips) - 1)}.0.depthwise" in self._weights:
            hidden, index = self._add_separable(f"encoder.{level}.0", skips[-1], stride=2), 1
            while f"encoder.{level}.{index}.depthwise" in self._weights:
                hidden, index = self._add_separable(f"encoder.{level}.{index}", hidden), index + 1
            skips.append(hidden)
        average = self._allocate(1, 1, skips[-1].channel_count)
        self._add_layer(Operation.AVERAGE, skips[-1], average)
        context = hidden = self._add_pointwise("context", average)
        for level, skip in reversed(list(enumerate(skips))):
            reduced = self._add_pointwise(f"reducer.{level}", hidden, has_relu=False)
            if hidden is context:
                reduced = reduced._replace(row_stride=0, column_stride=0)
            merged = self._allocate(skip.height, skip.width, reduced.channel_count)
            self._add_layer(Operation.UPSAMPLE, reduced, merged, addend=skip)
            hidden = self._add_separable(f"decoder.{level}", merged)
        head = self._add_pointwise("head", hidden, has_relu=False)
        decision = self._allocate_planar(head.height, head.width, len(CellDecision._fields))
        self._add_layer(Operation.TRANSPOSE, head, decision)
        return decision, self._add_pointwise("tamper", context, has_relu=False)

    def _add_separable(self, name: str, source: _Tensor, stride: int = 1) -> _Tensor:
        height, width = -(-source.height // stride), -(-source.width // stride)
        filtered = self._allocate(height, width, source.channel_count)
        weights = self._weights[f"{name}.depthwise"]
        self._add_layer(Operation.DEPTHWISE, source, filtered, weights=weights, stride=stride)
        residual = source if stride == 1 else None
        return self._add_pointwise(f"{name}.pointwise", filtered, addend=residual)

    def _add_pointwise(
        self, name: str, source: _Tensor, *, addend: _Tensor | None = None, has_relu: bool = True
    ) -> _Tensor:
        bias_first = np.roll(self._weights[name], 1, axis=0)
        weights = np.pad(bias_first, [(0, 0), (0, -bias_first.shape[1] % LANE_COUNT)])
        target = self._allocate(source.height, source.width, weights.shape[1])
        self._add_layer(
            Operation.POINTWISE, source, target, addend=addend, weights=weights, has_relu=has_relu
        )
        return target

    def _add_layer(
        self,
        operation: Operation,
        source: _Tensor,
        target: _Tensor,
        *,
        addend: _Tensor | None = None,
        weights: Image | None = None,
        stride: int = 1,
        has_relu: bool = False,
    ) -> None:
        is_transposed = operation == Operation.TRANSPOSE
        tile_width = BLOCK_WIDTH if self._is_parallel and not is_transposed else target.width
        tiles_per_row = -(-target.width // tile_width)
        weight_offset = sum(map(len, self._packed_weights))
        if weights is not None:
            self._packed_weights.append(weights.ravel())
        views = (tensor[:4] for tensor in (source, addend or self._zeros, target))
        sizes = *source[4:], target.width, target.channel_count, tiles_per_row, tile_width
        self._layers.append((operation, weight_offset, stride, has_relu, *sizes, *views))
        lane_count = target.width if is_transposed else target.channel_count
        self._extents.append((target.height * tiles_per_row, lane_count))

    def _allocate(self, height: int, width: int, channel_count: int) -> _Tensor:
        """Reserve a tensor with a border, and with room for reads beyond its last cell."""
        row_stride = (width + 1) * channel_count
        offset = self._activation_count + row_stride + channel_count
        self._activation_count = offset + (height + 1) * row_stride + LANE_COUNT * channel_count
        return _Tensor(offset, row_stride, channel_count, 1, height, width, channel_count)

    def _allocate_planar(self, height: int, width: int, channel_count: int) -> _Tensor:
        channel_stride = _round_up(width) + LANE_COUNT
        row_stride = channel_count * channel_stride
        offset = self._activation_count + row_stride + LANE_COUNT
        self._activation_count = offset + (height + 1) * row_stride
        return _Tensor(offset, row_stride, 1, channel_stride, height, width, channel_count)

    def _view_planes(self, tensor: _Tensor) -> PlanarImage:
        rows = self.buffers.activations[tensor.offset :][: tensor.height * tensor.row_stride]
        return rows.reshape(tensor.height, tensor.channel_count, -1)[..., : tensor.width]
