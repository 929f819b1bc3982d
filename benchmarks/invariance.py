"""The F-measure of `auto` on rotated, rescaled and recompressed copies of labeled sequences.

    python benchmarks/invariance.py DATASET...

It also prints how well `score()` is calibrated on the unaltered sequences.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

import figureground as fg
from figureground.evaluation import Counts
from figureground.evaluation.datasets import find_dataset

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.synthetic_media import write_video

SCORE_BINS = np.array([0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1])
CALIBRATION_FRAME_STEP = 7


def resize(image, factor, interpolation):
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=interpolation)


def recompress(images):
    with tempfile.TemporaryDirectory() as directory:
        path = write_video(Path(directory, "copy.mp4"), images, options={"crf": "30"})
        with fg.open(path) as source:
            yield from (frame.color for frame in source)


def rotate(image):
    return np.rot90(image).copy()


# Each alteration maps a list of images to altered ones, and a mask back to the original geometry.
ALTERATIONS = {
    "unaltered": (iter, lambda mask: mask),
    "rotated 90°": (lambda images: map(rotate, images), lambda mask: np.rot90(mask, -1)),
    "half size": (
        lambda images: (resize(image, 0.5, cv2.INTER_AREA) for image in images),
        lambda mask: resize(mask, 2, cv2.INTER_NEAREST),
    ),
    "double size": (
        lambda images: (resize(image, 2, cv2.INTER_LINEAR) for image in images),
        lambda mask: mask[::2, ::2],
    ),
    "CRF 30": (recompress, lambda mask: mask),
}


def compute_f_measure(samples, alter_images, restore_mask):
    subtractor, counts = fg.Subtractor(), Counts()
    images = alter_images([sample.frame.color for sample in samples])
    for sample, image in zip(samples, images, strict=True):
        mask = subtractor.apply(image, time=sample.frame.time)
        if sample.truth is not None:
            counts += Counts.of(np.ascontiguousarray(restore_mask(mask)), sample.truth)
    return counts.f_measure


def count_by_score(samples):
    """Return, for each bin of scores, the number of scored pixels and of foreground pixels."""
    subtractor, counts = fg.Subtractor(), np.zeros((2, len(SCORE_BINS) - 1))
    for index, (_, frame, truth) in enumerate(samples):
        if truth is not None and index and index % CALIBRATION_FRAME_STEP == 0:
            score = subtractor.score(frame)
            selections = np.isin(truth, (0, 50, 255)), truth == 255
            counts += [np.histogram(score[selected], SCORE_BINS)[0] for selected in selections]
        subtractor.apply(frame)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("datasets", nargs="+", type=Path, metavar="DATASET")
    print("| Sequence |", " | ".join(ALTERATIONS), "|")
    rows, score_counts = [], 0
    for sequence in find_dataset(parser.parse_args().datasets).sequences:
        samples = list(sequence.iter_frames(depth=False))
        rows.append([compute_f_measure(samples, *functions) for functions in ALTERATIONS.values()])
        score_counts += count_by_score(samples)
        print(f"| {sequence.name} |", " | ".join(f"{f:.3f}" for f in rows[-1]), "|", flush=True)
    print("| Mean |", " | ".join(f"{f:.3f}" for f in np.mean(rows, axis=0)), "|")
    print("\n| Score from | Fraction that is foreground |")
    for low, (total, foreground) in zip(SCORE_BINS, score_counts.T, strict=False):
        print(f"| {low:g} | {foreground / total:.3f} |")


if __name__ == "__main__":
    main()
