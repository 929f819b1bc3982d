"""In-memory clips, the paper's sinusoidal illumination change, and its error metric."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

import figureground as fg
from figureground.evaluation import Counts
from figureground.evaluation.datasets import find_dataset
from figureground.frame import Image, Mask

HIGHWAY_PATH = Path("labeled/highway2")
METHODS = ("stauffer-grimson", "lee", "bouttefroy")

SINE_AMPLITUDE, SINE_PERIOD = 30, 100
"""In 8-bit levels and in frames. The paper specifies only the period."""

DEFAULT_GATE, WIDE_GATE = 2.5, 3.5
"""The paper does not specify τ. Lee's method saturates as described only with `WIDE_GATE`."""


def make_raw_subtractor(method: str, **settings: object) -> fg.Subtractor:
    """Return a subtractor without mask cleanup, because the paper shows and counts raw masks."""
    return fg.Subtractor(method, threads=1, cleanup=False, **settings)


@dataclass(frozen=True)
class Clip:
    """The frames of a short video, with their ground truth."""

    images: list[Image]
    truths: list[Mask | None]
    """None for a frame that is not scored."""

    @classmethod
    def from_sequence(cls, directory: Path) -> Self:
        frames = list(find_dataset(directory).sequences[0].iter_frames(depth=False))
        images = [labeled.frame.color for labeled in frames]
        return cls(images, [labeled.truth for labeled in frames])

    @classmethod
    def from_video(cls, path: Path) -> Self:
        with fg.open(path) as source:
            images = [frame.color for frame in source]
        return cls(images, [None] * len(images))

    def add_sine(self, amplitude: float) -> Self:
        """Return a copy with `amplitude` · sin(0.02πt) added to every value of frame t (§5)."""

        def add_offset(index: int, image: Image) -> Image:
            offset = np.int16(round(amplitude * math.sin(math.tau * index / SINE_PERIOD)))
            return (image + offset).clip(0, 255).astype(np.uint8)

        images = [add_offset(index, image) for index, image in enumerate(self.images)]
        return replace(self, images=images)

    def compute_masks(self, subtractor: fg.Subtractor) -> list[Mask]:
        return [subtractor.apply(image) for image in self.images]

    def score_masks(self, masks: list[Mask], rois: list[Mask] | None = None) -> Counts:
        """Return the confusion counts of the scored frames, optionally within per-frame `rois`."""
        frames = zip(masks, self.truths, rois or [None] * len(masks), strict=True)
        counts = (Counts.of(mask, truth, roi) for mask, truth, roi in frames if truth is not None)
        return sum(counts, Counts())


def count_foreground_pixels(masks: list[Mask]) -> np.ndarray:
    return np.array([np.count_nonzero(mask) for mask in masks], float)


def compute_rms_error(counts: np.ndarray, reference_counts: np.ndarray) -> float:
    """Return the root of the paper's MSE. The reference is the same method on the original clip."""
    return float(np.sqrt(np.mean((counts - reference_counts) ** 2)))


def measure_illumination_error(
    original: Clip, modulated: Clip, method: str, **settings: object
) -> float:
    """Return the RMS difference between the method's foreground counts on the two clips."""
    counts, reference_counts = (
        count_foreground_pixels(clip.compute_masks(make_raw_subtractor(method, **settings)))
        for clip in (modulated, original)
    )
    return compute_rms_error(counts, reference_counts)
