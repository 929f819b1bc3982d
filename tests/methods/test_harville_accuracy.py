"""The accuracy of Harville's method on real recordings with ground ground_truth_path."""

from functools import cache

import numpy as np
import pytest

import figureground as fg

CLIPS = ["rgbd/bedroom", "rgbd/chair", "rgbd/crouch"]


@cache
def compute_f_measures(directory):
    from PIL import Image

    from figureground.evaluation.metrics import Counts

    depth = directory / "depth.mkv"
    subtractors = [fg.Subtractor("harville"), fg.Subtractor("harville-fast")]
    confusion_matrices = [Counts(), Counts()]
    for frame in fg.open(directory / "input.mp4", depth=depth if depth.exists() else None):
        ground_truth_path = directory / "groundtruth" / f"gt{frame.index + 1:06}.png"
        for index, subtractor in enumerate(subtractors):
            mask = subtractor.apply(frame)
            if ground_truth_path.exists():
                confusion_matrices[index] += Counts.of(
                    mask, np.asarray(Image.open(ground_truth_path).convert("L"))
                )
    return [matrix.f_measure for matrix in confusion_matrices]


def test_f_measure_on_real_rgbd_clips(data_directory):
    scores = [compute_f_measures(data_directory / clip)[0] for clip in CLIPS]
    assert np.mean(scores) >= 0.88
    assert scores[0] >= 0.90


@pytest.mark.parametrize("clip", [*CLIPS, "labeled/office"])
def test_approximations_change_f_measure_by_at_most_0_02(data_directory, clip):
    exact, fast = compute_f_measures(data_directory / clip)
    assert fast == pytest.approx(exact, abs=0.02)
