"""Variants A, B and C on real RGB-D video.

Reads DATA/rgbd: clips of the UR Fall Detection Dataset (Kwolek and Kępski), model-labelled.
"""

from pathlib import Path

from experiments.harville.comparison import MODALITY_VARIANTS, make_subtractors
from experiments.results import (
    ERROR_MAP_LEGEND,
    ExperimentResult,
    bgr_to_rgb,
    plot_image_grid,
    tabulate_metric,
)
from figureground import evaluate
from figureground.evaluation.datasets import find_dataset
from figureground.evaluation.error_maps import render_error_map
from figureground.evaluation.sequences import LabeledSequence
from figureground.frame import Image


def run_experiment(data_directory: Path) -> ExperimentResult:
    evaluation = evaluate(data_directory / "rgbd", make_subtractors(MODALITY_VARIANTS))
    tables = {
        "f_measure": tabulate_metric("F", evaluation),
        "recall": tabulate_metric("Recall", evaluation, "recall"),
        "precision": tabulate_metric("Precision", evaluation, "precision"),
    }
    sequences = find_dataset(data_directory / "rgbd").sequences
    images = {sequence.name: _render_middle_frame(sequence) for sequence in sequences}
    return ExperimentResult(tables, plot_image_grid(images, ERROR_MAP_LEGEND))


def _render_middle_frame(sequence: LabeledSequence) -> dict[str, Image]:
    """Return the middle scored frame and each variant's error map for it."""
    subtractors = make_subtractors(MODALITY_VARIANTS)
    middle_number = sequence.scored_frame_numbers[len(sequence.scored_frame_numbers) // 2]
    for frame_number, frame, truth in sequence.iter_frames(depth=True):
        masks = {label: subtractor.apply(frame) for label, subtractor in subtractors.items()}
        if frame_number == middle_number:
            error_maps = {
                label: render_error_map(frame.color, masks[label], truth) for label in masks
            }
            break
    return {"color": bgr_to_rgb(frame.color), **error_maps}
