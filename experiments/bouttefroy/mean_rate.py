"""Equation 9: q as a density or as a relative probability, with several upper bounds on γ.

Reads DATA/labeled: sequences of CDnet and SBI, including highway2.
"""

from pathlib import Path

from experiments.bouttefroy.clips import (
    HIGHWAY_PATH,
    SINE_AMPLITUDE,
    Clip,
    measure_illumination_error,
)
from experiments.results import ExperimentResult, ResultTable, plot_bar_chart, tabulate_metric
from figureground import Subtractor, evaluate

_MAX_MEAN_RATES = {"density": (0.05, 0.5), "relative": (0.05, 0.1, 0.25, 0.5, 1)}
_VARIANTS = {
    f"{probability} ≤ {max_rate}": {"probability": probability, "max_mean_rate": max_rate}
    for probability, max_rates in _MAX_MEAN_RATES.items()
    for max_rate in max_rates
}


def run_experiment(data_directory: Path) -> ExperimentResult:
    subtractors = {
        label: Subtractor("bouttefroy", threads=1, **settings)
        for label, settings in _VARIANTS.items()
    }
    score_table = tabulate_metric("F", evaluate(data_directory / "labeled", subtractors))

    original = Clip.from_sequence(data_directory / HIGHWAY_PATH)
    modulated = original.add_sine(SINE_AMPLITUDE)
    errors = {
        label: measure_illumination_error(original, modulated, "bouttefroy", **settings)
        for label, settings in _VARIANTS.items()
    }
    error_table = ResultTable("RMS count error", {f"sine of {SINE_AMPLITUDE}": errors}, ",.0f")
    tables = {"f_measure": score_table, "error": error_table}
    return ExperimentResult(tables, plot_bar_chart(score_table))
