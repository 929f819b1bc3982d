"""The time until the chair, the displays and the people are absorbed into the background."""

import math
from typing import NamedTuple

import numpy as np

from experiments.harville.comparison import VARIANTS, Comparison, make_subtractors
from experiments.results import ExperimentResult, ResultTable, add_shared_legend, make_subplots
from figureground.scenes import Scene


class SceneChange(NamedTuple):
    metric: str
    """The foreground fraction: the false positive rate for objects, and recall for people."""
    region: str
    moment_name: str
    """The key of the start time in `Scene.moments`."""


_CHANGES = {
    "Chair, new place": SceneChange("false_positive_rate", "chair_after", "chair_set_down"),
    "Chair, old place": SceneChange("false_positive_rate", "chair_before", "chair_set_down"),
    "Standing person": SceneChange("recall", "standing_person", "person_stands"),
    "Busy corner": SceneChange("recall", "high_traffic", "traffic_starts"),
    "Display 2, switched off": SceneChange("false_positive_rate", "display2", "displays_switch"),
    "Display 3, switched on": SceneChange("false_positive_rate", "display3", "displays_switch"),
}


def run_experiment(room: Scene) -> ExperimentResult:
    comparison = Comparison(room, make_subtractors(VARIANTS, room.fps))
    figure, subplots = make_subplots(3, 2, size=(4.6, 2.3))
    for axes, (name, (metric, region, moment_name)) in zip(subplots, _CHANGES.items(), strict=True):
        comparison.plot_curves(axes, metric, region, room.moments[moment_name])
        axes.set(title=name, ylabel="fraction flagged")
    add_shared_legend(figure, subplots[0])
    return ExperimentResult({"absorption": tabulate_absorption_times(comparison)}, figure)


def tabulate_absorption_times(comparison: Comparison) -> ResultTable:
    rows = {}
    for name, (metric, region, moment_name) in _CHANGES.items():
        start_time = comparison.scene.moments[moment_name]
        rows[name] = {
            label: _find_absorption_time(
                *comparison.compute_curve(label, metric, region, start_time)
            )
            for label in comparison.labels
        }
    return ResultTable("Seconds until half is absorbed", rows, ".0f")


def _find_absorption_time(seconds: np.ndarray, foreground_fractions: np.ndarray) -> float:
    """Return the last time at which at least half of the region was foreground.

    The result is 0 if that never happened, and infinity if it still holds at the end.
    """
    is_foreground = foreground_fractions >= 0.5
    return math.inf if is_foreground[-1] else float(seconds[is_foreground].max(initial=0))
