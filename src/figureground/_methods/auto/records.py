"""The per-pixel and per-cell records of `auto`.

A pixel is one of the working image, which is the frame downsampled to a bounded size. A cell is a
block of `CELL_SIZE`×`CELL_SIZE` such pixels. Luma is in 8-bit levels, chroma is in levels centered
on 0, and depth is in meters with 0 for an invalid sample.
"""

from typing import NamedTuple

from figureground._jit.simd import FloatVector

CELL_SIZE = 4


class Yuv(NamedTuple):
    luma: FloatVector
    u: FloatVector
    v: FloatVector


class Neighbors(NamedTuple):
    """One quantity at the 4-connected neighbors of a pixel. It is 0 outside the image."""

    left: FloatVector
    right: FloatVector
    above: FloatVector
    below: FloatVector


class ColorModel(NamedTuple):
    """A Gaussian over the background's color, and a second component over luma."""

    luma: FloatVector
    u: FloatVector
    v: FloatVector
    luma_deviation: FloatVector
    """The mean absolute residual."""
    chroma_deviation: FloatVector
    """The mean of the sum of the absolute U and V residuals."""
    recent_luma: FloatVector
    """A short moving average of the frames, from which motion is measured."""
    mode_luma: FloatVector
    """The second component: the most frequent recent luma, whether foreground or not."""
    mode_seconds: FloatVector
    """Its weight: the time for which it matched, minus the time for which it did not."""
    visible_seconds: FloatVector
    """The time for which the background has been observed."""
    occluded_seconds: FloatVector
    """The time for which the pixel has been foreground."""


class DepthModel(NamedTuple):
    """A Gaussian over the background's depth."""

    depth: FloatVector
    depth_deviation: FloatVector
    valid_fraction: FloatVector
    """The fraction of the background's samples that are valid."""


class ColorResiduals(NamedTuple):
    """The inputs of the per-pixel classifier that come from color, each in -1..1."""

    luma_distance: FloatVector
    hue_distance: FloatVector
    contrast: FloatVector
    """The luma residual relative to the luma, which is constant across a shadow."""
    envelope_distance: FloatVector
    """The distance from the luma range of the neighboring background, which ignores jitter."""


class DepthResiduals(NamedTuple):
    """The inputs of the per-pixel classifier that come from depth, each in 0..1."""

    nearer_distance: FloatVector
    appeared: FloatVector
    """A valid sample where the background's are invalid."""


class ColorMeasures(NamedTuple):
    """Per-pixel comparisons of the frame with `ColorModel`, which are averaged over each cell."""

    luma_distance: FloatVector
    hue_distance: FloatVector
    contrast: FloatVector
    envelope_distance: FloatVector
    squared_contrast: FloatVector
    luma_error: FloatVector
    u_residual: FloatVector
    v_residual: FloatVector
    hue_error: FloatVector
    frame_edge: FloatVector
    background_edge: FloatVector
    gained_edge: FloatVector
    texture_error: FloatVector
    gradient_product: FloatVector
    gradient_energy: FloatVector
    motion: FloatVector
    luma: FloatVector
    background_luma: FloatVector
    saturation: FloatVector
    luma_deviation: FloatVector
    mode_error: FloatVector
    mode_seconds: FloatVector
    visible_seconds: FloatVector


class DepthMeasures(NamedTuple):
    """Per-pixel comparisons of the frame with `DepthModel`, which are averaged over each cell."""

    nearer_distance: FloatVector
    farther_distance: FloatVector
    relative_residual: FloatVector
    agreement: FloatVector
    appeared: FloatVector
    vanished: FloatVector
    valid_fraction: FloatVector


class CellModel(NamedTuple):
    """Moving averages of a cell's measures, which describe its dynamic texture."""

    # Averages over the frames in which the cell is background.
    typical_luma_distance: FloatVector
    typical_luma_shift: FloatVector
    typical_chroma_shift: FloatVector
    typical_hue_error: FloatVector
    typical_texture_error: FloatVector
    typical_edge: FloatVector
    typical_motion: FloatVector
    typical_depth_distance: FloatVector
    observed_seconds: FloatVector
    # Averages over all frames, so that a false detection cannot prevent its own correction.
    recent_distance: FloatVector
    recent_depth_distance: FloatVector
    fast_activity: FloatVector
    slow_activity: FloatVector
    mean_distance: FloatVector
    occupancy: FloatVector


class ColorFeatures(NamedTuple):
    """The network's inputs for one cell, each in about -1..1."""

    luma_distance: FloatVector
    hue_distance: FloatVector
    contrast: FloatVector
    envelope_distance: FloatVector
    contrast_spread: FloatVector
    luma_error: FloatVector
    u_residual: FloatVector
    v_residual: FloatVector
    hue_error: FloatVector
    frame_edge: FloatVector
    background_edge: FloatVector
    gained_edge: FloatVector
    texture_error: FloatVector
    gradient_correlation: FloatVector
    motion: FloatVector
    luma: FloatVector
    background_luma: FloatVector
    saturation: FloatVector
    luma_deviation: FloatVector
    mode_error: FloatVector
    mode_seconds: FloatVector
    visible_seconds: FloatVector
    luma_shift_score: FloatVector
    chroma_shift_score: FloatVector
    hue_score: FloatVector
    texture_score: FloatVector
    edge_change: FloatVector
    typical_luma_distance: FloatVector
    typical_luma_shift: FloatVector
    typical_motion: FloatVector
    recent_distance: FloatVector
    fast_activity: FloatVector
    slow_activity: FloatVector
    mean_distance: FloatVector
    occupancy: FloatVector
    age: FloatVector


class DepthFeatures(NamedTuple):
    """The network's further inputs for one cell. Without depth they are all 0."""

    nearer_distance: FloatVector
    farther_distance: FloatVector
    relative_residual: FloatVector
    agreement: FloatVector
    appeared: FloatVector
    vanished: FloatVector
    valid_fraction: FloatVector
    typical_depth_distance: FloatVector
    recent_depth_distance: FloatVector
    has_depth: FloatVector


class CellDecision(NamedTuple):
    """The network's outputs for one cell: a linear classifier for its pixels, and two logits."""

    bias: FloatVector
    luma_weight: FloatVector
    hue_weight: FloatVector
    contrast_weight: FloatVector
    envelope_weight: FloatVector
    nearer_weight: FloatVector
    appeared_weight: FloatVector
    ghost_logit: FloatVector
    """Whether the model is stale: it holds an object that has left, or an earlier illumination."""
    shadow_logit: FloatVector


class LearningGates(NamedTuple):
    """How much a pixel learns from a frame, each in 0..1."""

    foreground: FloatVector
    background: FloatVector
    ghost: FloatVector
    enabled: FloatVector
    """0 where the caller holds the model."""


class UpdateParams(NamedTuple):
    interval: FloatVector
    """Seconds since the last update."""
    age: FloatVector
    """Seconds since the model was initialized, including `interval`."""
    gain: FloatVector
    absorb_after: FloatVector
