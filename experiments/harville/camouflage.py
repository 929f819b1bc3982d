"""Color and depth camouflage: variant A against B and C, before and after convergence.

A new Gaussian has a large variance, and at the paper's learning rate α that takes minutes to
shrink. A "young" model starts from the first frame. A "settled" model is first trained on the empty
scene until its variances have converged.
"""

import math
from dataclasses import replace

from experiments.harville.comparison import (
    FULL_FRAME,
    MODALITY_VARIANTS,
    Comparison,
    make_subtractors,
)
from experiments.results import ExperimentResult, ResultTable, plot_bar_chart
from figureground import Subtractor, scenes
from figureground.scenes import Person, Scene

_VARIANTS = {
    **MODALITY_VARIANTS,
    "A, no widening": {"color_widening": 1},
    # In the paper's equation, β and its doubling multiply the variance rather than σ.
    "A, literal β": {"gate": math.sqrt(2.5), "color_widening": math.sqrt(2)},
}
_PRETRAINING_FRAME_COUNT, _PRETRAINING_RATE = 100, 0.05
"""These reduce a variance about as much as ten minutes at the paper's learning rate."""


def run_experiment(room: Scene) -> ExperimentResult:
    """Run on the two camouflage scenes. `room` only supplies the size, frame rate and seed."""
    comparisons = {}
    for name in ("color-camouflage", "depth-camouflage"):
        scene = scenes.make(name, size=room.size, fps=room.fps, seed=room.seed)
        untrained = make_subtractors(_VARIANTS, scene.fps)
        pretrained = make_subtractors(_VARIANTS, scene.fps)
        for subtractor in pretrained.values():
            _pretrain_subtractor(subtractor, scene)
        comparisons[f"{name}, young"] = Comparison(scene, untrained)
        comparisons[f"{name}, settled"] = Comparison(scene, pretrained)

    tables = {}
    for metric, title in (("f_measure", "F"), ("recall", "Recall")):
        rows = {
            name: _compute_scores(comparison, metric) for name, comparison in comparisons.items()
        }
        tables[metric] = ResultTable(title, rows, ".2f")
    return ExperimentResult(tables, plot_bar_chart(tables["f_measure"]))


def _pretrain_subtractor(subtractor: Subtractor, scene: Scene) -> None:
    objects = [model for model in scene.objects if not isinstance(model, Person)]
    empty_scene = replace(scene, objects=objects, duration=_PRETRAINING_FRAME_COUNT / scene.fps)
    original_rate = subtractor.settings.learning_rate
    subtractor.configure(learning_rate=_PRETRAINING_RATE)
    for frame in empty_scene:
        subtractor.apply(frame.color, frame.depth)
    subtractor.configure(learning_rate=original_rate)


def _compute_scores(comparison: Comparison, metric: str) -> dict[str, float]:
    time_range = comparison.scene.scored_from, comparison.scene.duration
    return {
        label: comparison.compute_metric(label, metric, FULL_FRAME, *time_range)
        for label in comparison.labels
    }
