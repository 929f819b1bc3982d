"""The background model of `auto`, for a batch of streams.

Every per-pixel rule is the product's own function, run on tensors. Only the data movement, which
the product's kernels do tile by tile, is written here.
"""

from functools import cache
from types import FunctionType, SimpleNamespace
from typing import NamedTuple

import torch
from torch.nn import functional

from figureground._config.method import DEFAULT_DEPTH_NOISE
from figureground._methods.auto import features, illumination, model_update
from figureground._methods.auto.records import (
    CELL_SIZE,
    CellDecision,
    CellModel,
    ColorFeatures,
    ColorMeasures,
    ColorResiduals,
    DepthMeasures,
    DepthResiduals,
    Neighbors,
    UpdateParams,
)

RESIDUAL_COUNT = len(ColorResiduals._fields) + len(DepthResiduals._fields)


def _sum_weights(samples, gain, bandwidth):
    weight = samples.weight * rules.weigh_ratio(samples.ratio, gain, bandwidth)
    return (values.sum(dim=(1, 2), keepdim=True) for values in (weight, weight * samples.ratio))


_TENSOR_PRIMITIVES = {
    "clip": lambda value, low, high: value.clamp(min=low).clamp(max=high),
    "exp_negative": lambda value: torch.exp(-value),
    "maximum": lambda value, other: value.clamp(min=other),
    "minimum": lambda value, other: value.clamp(max=other),
    "splat": float,
    "sqrt": torch.sqrt,
    "sum_weights": _sum_weights,
    "where": torch.where,
}


def bind_to_tensors(*modules):
    """Return copies of the modules' functions that call PyTorch in place of the SIMD primitives."""
    namespace = {name: value for module in modules for name, value in vars(module).items()}
    source_files = {module.__file__ for module in modules}
    for name, value in namespace.items():
        if isinstance(value, FunctionType) and value.__code__.co_filename in source_files:
            namespace[name] = FunctionType(value.__code__, namespace)
    namespace |= _TENSOR_PRIMITIVES
    return SimpleNamespace(**namespace)


rules = bind_to_tensors(features, illumination, model_update)


def get_neighbors(images, radius=1):
    padded, span = functional.pad(images, (radius,) * 4), 2 * radius
    rows, columns = padded[:, radius:-radius], padded[:, :, radius:-radius]
    return Neighbors(rows[..., :-span], rows[..., span:], columns[:, :-span], columns[:, span:])


def average_blocks(record, size=CELL_SIZE):
    return record._make(functional.avg_pool2d(field, size) for field in record)


@cache
def _make_interpolation_matrix(cell_count, device):
    positions = (torch.arange(cell_count * CELL_SIZE, device=device) + 0.5) / CELL_SIZE - 0.5
    return (1 - (positions[:, None] - torch.arange(cell_count, device=device)).abs()).clamp(min=0)


def upsample_cells(cells, row_slice=slice(None), column_slice=slice(None)):
    """Interpolate bilinearly at the selected pixels. As in the kernels, the border is 0."""
    rows, columns = (_make_interpolation_matrix(count, cells.device) for count in cells.shape[-2:])
    return rows[row_slice] @ (cells @ columns[column_slice].T)


def classify_pixels(decision, residuals):
    """Return N×H×W logits from an upsampled `CellDecision` and the stacked residuals."""
    color_count = len(ColorResiduals._fields)
    color, depth = residuals[:, :color_count].unbind(1), residuals[:, color_count:].unbind(1)
    color_logit = rules.compute_color_logit(decision, ColorResiduals(*color))
    return color_logit + rules.compute_depth_logit(decision, DepthResiduals(*depth))


def select_fields(condition, if_true, if_false):
    pairs = zip(if_true, if_false, strict=True)
    return if_true._make(torch.where(condition, first, second) for first, second in pairs)


class Comparison(NamedTuple):
    """A frame compared with the model."""

    gain: torch.Tensor
    color_cells: ColorMeasures
    depth_cells: DepthMeasures
    features: torch.Tensor
    residuals: torch.Tensor


class BackgroundModel:
    """Images are N×H×W, with sides that are multiples of 8. A stream's scalars are N×1×1."""

    def __init__(self, frame, depth, visible_seconds):
        self.color = rules.initialize_color(frame, visible_seconds)
        self.depth = rules.initialize_depth(depth)
        zeros = torch.zeros_like(depth[:, ::CELL_SIZE, ::CELL_SIZE])
        self.cells = CellModel._make(zeros for _ in CellModel._fields)
        self.age = torch.zeros_like(depth[:, :1, :1])

    def reset(self, streams, frame, depth):
        fresh = BackgroundModel(frame, depth, 0.0)
        self.color = select_fields(streams, fresh.color, self.color)
        self.depth = select_fields(streams, fresh.depth, self.depth)
        self.cells = select_fields(streams, fresh.cells, self.cells)
        self.age = self.age * ~streams

    def compare(self, frame, depth, has_depth):
        spacing = illumination.SAMPLE_SPACING
        sampled_model = self.color._make(field[:, ::spacing] for field in self.color)
        samples = rules.sample_gain(frame.luma[:, ::spacing], sampled_model)
        gain = rules.estimate_gain(average_blocks(samples, (1, spacing)))
        gain = gain.clamp(illumination.MIN_GAIN, illumination.MAX_GAIN)
        color = rules.measure_color(
            frame, get_neighbors(frame.luma), self.color, get_neighbors(self.color.luma), gain
        )
        constant, growth = DEFAULT_DEPTH_NOISE
        depth = rules.measure_depth(depth, self.depth, constant + growth * self.depth.depth**2)
        color_cells, depth_cells = average_blocks(color), average_blocks(depth)
        color_features = rules.compute_color_features(color_cells, self.cells, self.age)
        depth_features = (
            has_depth * field for field in rules.compute_depth_features(depth_cells, self.cells)
        )
        residuals = [getattr(color, name) for name in ColorResiduals._fields]
        residuals += [getattr(depth, name) for name in DepthResiduals._fields]
        stacked = torch.stack(torch.broadcast_tensors(*color_features, *depth_features), dim=1)
        return Comparison(gain, color_cells, depth_cells, stacked, torch.stack(residuals, dim=1))

    def classify(self, network, comparison):
        """Return the foreground probabilities, the upsampled decision and the tamper logits."""
        cells, tamper_logit = network(comparison.features)
        decision = CellDecision(*upsample_cells(cells).unbind(1))
        cell = functional.interpolate(comparison.features, scale_factor=CELL_SIZE).unbind(1)
        *color, nearer_distance, _ = comparison.residuals.unbind(1)
        count = len(ColorFeatures._fields)
        bias = rules.compute_prior_logit(
            ColorResiduals(*color), nearer_distance, ColorFeatures(*cell[:count]), cell[count]
        )
        logit = classify_pixels(decision, comparison.residuals) + bias
        return logit.sigmoid(), decision, tamper_logit

    def update(
        self, frame, depth, comparison, probability, decision, interval, enabled, absorb_after
    ):
        """Learn from a frame. Return the rate at which each pixel's mean moved toward it."""
        self.age = self.age + interval * enabled
        params = UpdateParams(interval, self.age, comparison.gain, absorb_after)
        nearby = rules.find_maximum(probability, get_neighbors(probability, rules.GATE_RADIUS))
        enabled = enabled.expand_as(probability)
        gates = rules.compute_gates(probability, nearby, decision, self.color, enabled)
        mean_rate = rules.compute_mean_rate(self.color, gates, params)
        self.depth = rules.update_depth(depth, self.depth, self.color, gates, params)
        self.color = rules.update_color(frame, self.color, gates, params)
        self.cells = rules.update_cell(
            comparison.color_cells,
            comparison.depth_cells,
            self.cells,
            average_blocks(gates),
            params,
        )
        return mean_rate
