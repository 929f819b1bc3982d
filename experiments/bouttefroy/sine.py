"""Figure 3: foreground counts under sinusoidal illumination, and their error by amplitude.

Reads DATA/labeled/highway2: HighwayII of ATON, via SBI.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view

from experiments.bouttefroy.clips import (
    DEFAULT_GATE,
    HIGHWAY_PATH,
    METHODS,
    SINE_AMPLITUDE,
    WIDE_GATE,
    Clip,
    compute_rms_error,
    count_foreground_pixels,
    make_raw_subtractor,
)
from experiments.results import ExperimentResult, ResultTable, make_subplots

_AMPLITUDES = (5, 10, 20, 30, 40)
_WINDOW_FRAMES = 50
_LATE_START_INDEX = 120
"""The frame after which the paper reports only residual foreground in Lee's masks."""
_VARIANTS = {
    f"{method}, τ = {gate}": (method, gate)
    for gate in (DEFAULT_GATE, WIDE_GATE)
    for method in METHODS
}


def run_experiment(data_directory: Path) -> ExperimentResult:
    original = Clip.from_sequence(data_directory / HIGHWAY_PATH)
    counts, scores = defaultdict(dict), defaultdict(dict)
    for amplitude in (0, *_AMPLITUDES):
        clip = original.add_sine(amplitude)
        for label, (method, gate) in _VARIANTS.items():
            masks = clip.compute_masks(make_raw_subtractor(method, gate=gate))
            counts[amplitude][label] = count_foreground_pixels(masks)
            scores[str(amplitude)][label] = clip.score_masks(masks).f_measure
    errors = {
        str(amplitude): {
            label: compute_rms_error(counts[amplitude][label], counts[0][label])
            for label in _VARIANTS
        }
        for amplitude in _AMPLITUDES
    }
    late_means = {
        str(amplitude): {label: series[_LATE_START_INDEX:].mean() for label, series in row.items()}
        for amplitude, row in counts.items()
    }
    tables = {
        "error": ResultTable("RMS count error, by amplitude", errors, ",.0f"),
        "late": ResultTable(
            f"Mean count after frame {_LATE_START_INDEX}, by amplitude", late_means, ",.0f"
        ),
        "f_measure": ResultTable("F, by amplitude", scores),
    }
    figure = _plot_counts(counts[0], counts[SINE_AMPLITUDE], tables["error"])
    return ExperimentResult(tables, figure)


def _plot_counts(
    original: dict[str, np.ndarray], modulated: dict[str, np.ndarray], errors: ResultTable
) -> Figure:
    figure, (*subplots, mse_axes, amplitude_axes, legend_axes) = make_subplots(3, 3, size=(4, 2.8))
    for index, (axes, label) in enumerate(zip(subplots, original, strict=True)):
        axes.sharey(subplots[index - index % len(METHODS)])
        axes.plot(modulated[label], color=f"C{index}")
        axes.plot(original[label], "k--", linewidth=0.8)
        axes.set(title=label, xlabel="frame", ylabel="foreground pixels")
        squared_errors = (modulated[label] - original[label]) ** 2
        moving_mse = sliding_window_view(squared_errors, _WINDOW_FRAMES).mean(axis=1)
        mse_axes.plot(np.arange(_WINDOW_FRAMES - 1, len(squared_errors)), moving_mse, label=label)
        amplitude_axes.plot(_AMPLITUDES, [row[label] for row in errors.rows.values()], marker="o")
    mse_axes.set(xlabel="frame", ylabel=f"MSE over {_WINDOW_FRAMES} frames", yscale="log")
    amplitude_axes.set(xlabel="amplitude", ylabel="RMS count error", yscale="log")
    figure.suptitle(f"Solid: under a sine of amplitude {SINE_AMPLITUDE}. Dashed: without it.")
    legend_axes.legend(*mse_axes.get_legend_handles_labels(), loc="center", frameon=False)
    legend_axes.set_axis_off()
    return figure
