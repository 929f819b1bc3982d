"""Figure 1: Lee's method misses a car where its pixels are saturated.

Reads DATA/labeled/highway2: HighwayII of ATON, via SBI.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments.bouttefroy.clips import (
    HIGHWAY_PATH,
    SINE_AMPLITUDE,
    WIDE_GATE,
    Clip,
    make_raw_subtractor,
)
from experiments.results import (
    ERROR_MAP_LEGEND,
    ExperimentResult,
    ResultTable,
    bgr_to_rgb,
    plot_image_grid,
)
from figureground.evaluation.error_maps import render_error_map
from figureground.evaluation.metrics import FOREGROUND
from figureground.frame import Mask


class _ClipMasks(NamedTuple):
    """One mask per frame. The saturation masks show Lee's model before it learns that frame."""

    lee: list[Mask]
    bouttefroy: list[Mask]
    saturated: list[Mask]
    saturated_background: list[Mask]
    """The pixels whose saturated Gaussian is classified as background."""


def run_experiment(data_directory: Path) -> ExperimentResult:
    original = Clip.from_sequence(data_directory / HIGHWAY_PATH)
    clips = {"original": original, f"sine of {SINE_AMPLITUDE}": original.add_sine(SINE_AMPLITUDE)}
    rows, images = {}, {}
    for clip_name, clip in clips.items():
        masks = _compute_clip_masks(clip)
        saturated, saturated_background = masks.saturated, masks.saturated_background
        regions = {
            "not saturated": [~mask for mask in saturated],
            "saturated, as foreground": list(np.bitwise_xor(saturated, saturated_background)),
            "saturated, as background": saturated_background,
        }
        total_foreground = clip.score_masks(masks.lee).foreground
        for region_name, rois in regions.items():
            lee_counts = clip.score_masks(masks.lee, rois)
            rows[f"{clip_name}: {region_name}"] = {
                "Fraction of car pixels": lee_counts.foreground / total_foreground,
                "Recall of lee": lee_counts.recall,
                "Recall of bouttefroy": clip.score_masks(masks.bouttefroy, rois).recall,
            }
        for index in _select_example_frames(clip, saturated_background):
            image, truth = clip.images[index], clip.truths[index]
            images[f"{clip_name}, frame {index + 1}"] = {
                "color": bgr_to_rgb(image),
                "saturated in lee": saturated[index] // 2 | saturated_background[index],
                "lee": render_error_map(image, masks.lee[index], truth),
                "bouttefroy": render_error_map(image, masks.bouttefroy[index], truth),
            }
    caption = f"Saturated: white as background, gray as foreground.      {ERROR_MAP_LEGEND}"
    table = ResultTable(f"Lee's pixels at τ = {WIDE_GATE}", rows)
    return ExperimentResult({"recall": table}, plot_image_grid(images, caption))


def _compute_clip_masks(clip: Clip) -> _ClipMasks:
    lee = make_raw_subtractor("lee", gate=WIDE_GATE)
    bouttefroy = make_raw_subtractor("bouttefroy", gate=WIDE_GATE)
    masks = _ClipMasks([], clip.compute_masks(bouttefroy), [], [])
    saturated = saturated_background = np.zeros(clip.images[0].shape[:2], np.uint8)
    for image in clip.images:
        masks.saturated.append(saturated)
        masks.saturated_background.append(saturated_background)
        masks.lee.append(lee.apply(image))
        components, saturated = lee.components(), lee.saturated()
        widest_index = components.variances[..., 0].argmax(axis=2, keepdims=True)
        is_background = np.take_along_axis(components.is_background, widest_index, axis=2)[..., 0]
        saturated_background = saturated * is_background
    return masks


def _select_example_frames(clip: Clip, rois: list[Mask]) -> list[int]:
    """Return the scored frame with the most true foreground in `rois`, and those 4 frames away."""
    overlaps = {
        index: np.count_nonzero(rois[index][truth == FOREGROUND])
        for index, truth in enumerate(clip.truths)
        if truth is not None
    }
    peak_index = max(overlaps, key=overlaps.get)
    return [index for index in (peak_index - 4, peak_index, peak_index + 4) if index in overlaps]
