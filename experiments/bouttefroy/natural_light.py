"""Figure 4: raw masks immediately after natural illumination changes.

Reads DATA/labeled/clouds (apparently PETS 2001) and DATA/videos/light-switch.mp4 (Wallflower, by
Toyama et al.).
"""

from pathlib import Path

import numpy as np

from experiments.bouttefroy.clips import METHODS, Clip, count_foreground_pixels, make_raw_subtractor
from experiments.results import ExperimentResult, ResultTable, bgr_to_rgb, plot_image_grid

_MAX_CHANGE_COUNT = 3
_CHANGE_FRAMES = 20
"""The number of frames over which a brightness change is measured."""
_RECOVERY_FRAMES = 50
"""The number of frames after a change over which the foreground fraction is averaged."""


def run_experiment(data_directory: Path) -> ExperimentResult:
    clips = {
        "clouds": Clip.from_sequence(data_directory / "labeled/clouds"),
        "light-switch": Clip.from_video(data_directory / "videos/light-switch.mp4"),
    }
    images, foreground_fractions, scores = {}, {}, {}
    for name, clip in clips.items():
        masks = {method: clip.compute_masks(make_raw_subtractor(method)) for method in METHODS}
        if any(truth is not None for truth in clip.truths):
            scores[name] = {method: clip.score_masks(masks[method]).f_measure for method in METHODS}
        for index in _find_brightness_changes(clip):
            title = f"{name}, frame {index + 1}"
            images[title] = {"color": bgr_to_rgb(clip.images[index])}
            foreground_fractions[title] = {}
            for method in METHODS:
                mask = images[title][method] = masks[method][index]
                counts = count_foreground_pixels(masks[method][index : index + _RECOVERY_FRAMES])
                foreground_fractions[title][method] = counts.mean() / mask.size
    tables = {
        "f_measure": ResultTable("F", scores),
        "foreground": ResultTable(
            f"Flagged in the {_RECOVERY_FRAMES} frames from", foreground_fractions, ".1%"
        ),
    }
    return ExperimentResult(tables, plot_image_grid(images, "White: foreground, without cleanup."))


def _find_brightness_changes(clip: Clip) -> list[int]:
    """Return the indices of the frames that end the largest changes of mean brightness.

    The selection depends only on the input, so it favors no method.
    """
    brightness = np.array([image.mean() for image in clip.images])
    changes = abs(brightness[_CHANGE_FRAMES:] - brightness[:-_CHANGE_FRAMES])
    indices = []
    while len(indices) < _MAX_CHANGE_COUNT and changes.any():
        start = int(changes.argmax())
        indices.append(start + _CHANGE_FRAMES)
        changes[max(start - _RECOVERY_FRAMES, 0) : start + _RECOVERY_FRAMES] = 0
    return sorted(indices)
