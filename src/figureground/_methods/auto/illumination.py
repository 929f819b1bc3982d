"""The global gain between a frame and the background, as from auto-exposure or a light switch.

The gain is the mode of the luma ratios of a sparse sample, found by mean shift. Training runs
these same functions on tensors.
"""

from typing import NamedTuple

from figureground._jit.compiler import kernel
from figureground._jit.simd import FloatVector, jit_inline, where
from figureground._methods.auto.features import normalize
from figureground._methods.auto.records import ColorModel
from figureground.frame import Image

SAMPLE_SPACING = 8
"""A sample is the mean of this many adjacent pixels, in one of this many rows."""
MIN_GAIN, MAX_GAIN = 0.05, 20.0


class GainSample(NamedTuple):
    ratio: FloatVector
    weight: FloatVector


@jit_inline
def sample_gain(frame_luma: FloatVector, model: ColorModel) -> GainSample:
    """Give little weight to a pixel that was foreground, is clipped, or is dark."""
    weight = where(model.occluded_seconds > 0.03, 0.02, 1.0) * normalize(model.luma, 16.0)
    weight = weight * where((frame_luma > 250.0) | (model.luma > 250.0), 0.05, 1.0)
    return GainSample((frame_luma + 0.5) / (model.luma + 0.5), weight)


@jit_inline
def weigh_ratio(ratio: float, gain: float, bandwidth: float) -> float:
    """Return the Geman-McClure weight of a ratio. `bandwidth` is relative to `gain`."""
    offset = (ratio - gain) * (1.0 / (bandwidth * gain))
    kernel = 1.0 / (1.0 + offset * offset)
    return kernel * kernel


@jit_inline
def sum_weights(samples: Image, gain: float, bandwidth: float) -> tuple[float, float]:
    """Return the total weight around `gain`, and the weighted sum of the ratios."""
    support, weighted_ratio = 0.0, 0.0
    for row in range(samples.shape[0]):
        for column in range(samples.shape[2]):
            ratio = samples[row, 0, column]
            weight = samples[row, 1, column] * weigh_ratio(ratio, gain, bandwidth)
            support, weighted_ratio = support + weight, weighted_ratio + weight * ratio
    return support, weighted_ratio


@jit_inline
def shift_gain(samples: Image, gain: float, bandwidth: float) -> tuple[float, float]:
    """Take one mean-shift step. Return the new gain, and the weight that supports the old one."""
    support, weighted_ratio = sum_weights(samples, gain, bandwidth)
    return (weighted_ratio + 1e-6 * gain) / (support + 1e-6), support


@jit_inline
def estimate_gain(samples: Image) -> float:
    """Prefer the mode near 1, so that a large uniform object is not taken for a change of gain."""
    steady, _ = shift_gain(samples, 1.0, 0.06)
    steady, steady_support = shift_gain(samples, steady, 0.06)
    changed, _ = shift_gain(samples, 1.0, 3.0)
    changed, _ = shift_gain(samples, changed, 0.5)
    changed, _ = shift_gain(samples, changed, 0.15)
    changed, changed_support = shift_gain(samples, changed, 0.06)
    return steady + (changed_support > 3.0 * steady_support) * (changed - steady)


@kernel
def compute_gain(samples: Image) -> float:
    """Return the gain from a planar image of `GainSample`."""
    return min(max(estimate_gain(samples), MIN_GAIN), MAX_GAIN)
