"""Figure 2: the fraction of saturated pixels over time, for several match thresholds τ.

Reads DATA/labeled/highway2: HighwayII of ATON, via SBI.
"""

from pathlib import Path

import numpy as np

from experiments.bouttefroy.clips import (
    DEFAULT_GATE,
    HIGHWAY_PATH,
    METHODS,
    SINE_AMPLITUDE,
    SINE_PERIOD,
    WIDE_GATE,
    Clip,
    make_raw_subtractor,
)
from experiments.results import ExperimentResult, ResultTable, add_shared_legend, make_subplots
from figureground import Subtractor

_GATES = (DEFAULT_GATE, 3.0, WIDE_GATE)


def run_experiment(data_directory: Path) -> ExperimentResult:
    original = Clip.from_sequence(data_directory / HIGHWAY_PATH)
    clips = {"original": original, f"sine of {SINE_AMPLITUDE}": original.add_sine(SINE_AMPLITUDE)}
    cases = [(clip_name, gate) for clip_name in clips for gate in _GATES]
    figure, subplots = make_subplots(len(clips), len(_GATES), size=(3.7, 2.8))
    final_fractions, sigmas = {}, {}
    for axes, (clip_name, gate) in zip(subplots, cases, strict=True):
        title = f"{clip_name}, τ = {gate}"
        subtractors = {method: make_raw_subtractor(method, gate=gate) for method in METHODS}
        final_fractions[title] = {}
        for method, line_style in zip(METHODS, ("-", "-", "--"), strict=True):
            fractions = _measure_saturated_fractions(clips[clip_name], subtractors[method])
            final_fractions[title][method] = fractions[-SINE_PERIOD:].mean()
            axes.plot(100 * fractions, line_style, label=method)
        sigmas[title] = _summarize_max_sigmas(subtractors["lee"])
        axes.set(title=title, xlabel="frame", ylabel="saturated, %", ylim=(-2, 100))
    add_shared_legend(figure, subplots[0])
    tables = {
        "saturated": ResultTable(
            f"Saturated in the last {SINE_PERIOD} frames", final_fractions, ".1%"
        ),
        "sigmas": ResultTable("σ of Lee's widest Gaussians, at the end", sigmas, ".0f"),
    }
    return ExperimentResult(tables, figure)


def _measure_saturated_fractions(clip: Clip, subtractor: Subtractor) -> np.ndarray:
    fractions = []
    for image in clip.images:
        subtractor.apply(image)
        fractions.append(np.mean(subtractor.saturated() > 0))
    return np.array(fractions)


def _summarize_max_sigmas(subtractor: Subtractor) -> dict[str, float]:
    """Return percentiles of each pixel's largest σ.

    A wider gate saturates at a smaller σ, so the saturated fraction alone cannot show that σ grew.
    """
    max_sigmas = np.sqrt(subtractor.components().variances[..., 0].max(axis=2))
    return {"median": np.median(max_sigmas), "99th percentile": np.percentile(max_sigmas, 99)}
