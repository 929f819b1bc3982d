"""Plain U and V against U/Y and V/Y: two interpretations of the paper's color space.

Reads DATA/labeled. Its sequence highway1 (ATON, via SBI) has hard shadows.
"""

from pathlib import Path

from experiments.harville.comparison import VARIANTS, B, make_subtractors
from experiments.results import ExperimentResult, plot_bar_chart, tabulate_metric
from figureground import evaluate

_CHROMA_VARIANTS = {name: {"chroma": name} for name in ("plain", "normalized")}


def run_experiment(data_directory: Path) -> ExperimentResult:
    real = evaluate(data_directory / "labeled", make_subtractors(_CHROMA_VARIANTS))
    without_depth = {
        f"{name}, no depth": {**overrides, **VARIANTS[B]}
        for name, overrides in _CHROMA_VARIANTS.items()
    }
    variants = _CHROMA_VARIANTS | without_depth | {"plain, no widening": {"color_widening": 1}}
    simulated = evaluate("scene:shadows", make_subtractors(variants))
    tables = {"real": tabulate_metric("F", real), "simulated": tabulate_metric("F", simulated)}
    return ExperimentResult(tables, plot_bar_chart(tables["real"]))
