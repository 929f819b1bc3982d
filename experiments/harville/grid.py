"""Figure 1: the masks of variants A to E at five key frames of the room, and their scores."""

from collections.abc import Iterable

import numpy as np
from matplotlib.figure import Figure

from experiments.harville.comparison import VARIANTS, Comparison, make_subtractors
from experiments.results import ERROR_MAP_LEGEND, ExperimentResult, bgr_to_rgb, plot_image_grid
from figureground.evaluation.error_maps import render_error_map
from figureground.outputs.display import colorize_depth, convert_to_millimeters
from figureground.scenes import Scene, SceneFrame

_KEY_FRAME_TITLES = {
    20: "start",
    260: "camouflage",
    315: "chair just moved",
    410: "person has stood",
    590: "end",
}
"""By time, in seconds."""


def run_experiment(room: Scene) -> ExperimentResult:
    comparison = compare_variants(room, room.frames())
    return ExperimentResult({"room": comparison.tabulate_scores()}, plot_key_frames(comparison))


def compare_variants(room: Scene, frames: Iterable[SceneFrame]) -> Comparison:
    subtractors = make_subtractors(VARIANTS, room.fps)
    key_indices = map(room.get_frame_index, _KEY_FRAME_TITLES)
    return Comparison(room, subtractors, frames=frames, snapshot_indices=key_indices)


def plot_key_frames(comparison: Comparison) -> Figure:
    images = {}
    for time, title in _KEY_FRAME_TITLES.items():
        frame, masks = comparison.snapshots[comparison.scene.get_frame_index(time)]
        # Uncalibrated stereo depth has an arbitrary scale, so the range comes from the data.
        millimeters = convert_to_millimeters(frame.depth)
        near, far = np.percentile(millimeters[millimeters > 0], (1, 99))
        images[f"{time} s: {title}"] = {
            "color": bgr_to_rgb(frame.color),
            "depth": bgr_to_rgb(colorize_depth(millimeters, (near, far))),
            **{label: render_error_map(frame.color, masks[label], frame.truth) for label in masks},
        }
    return plot_image_grid(images, ERROR_MAP_LEGEND)
