"""The per-pixel confusion matrix, and the seven metrics of changedetection.net (CDnet)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Self

import numpy as np
from numpy.typing import NDArray

from figureground.errors import InputError
from figureground.frame import Image

FOREGROUND = 255
SHADOW = 50

METRIC_HEADINGS = {
    "recall": "Recall",
    "specificity": "Specificity",
    "false_positive_rate": "FPR",
    "false_negative_rate": "FNR",
    "percent_wrong": "PWC",
    "precision": "Precision",
    "f_measure": "F",
}
"""The table heading of each metric, by its property name in `Counts`."""


def split_ground_truth(
    ground_truth: Image, roi: Image | None = None
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return the foreground mask and the background mask. Pixels in neither are not scored."""
    foreground, background = ground_truth == FOREGROUND, ground_truth <= SHADOW
    if roi is not None:
        inside_roi = roi != 0
        foreground &= inside_roi
        background &= inside_roi
    return foreground, background


@dataclass(frozen=True, slots=True)
class Counts:
    """A confusion matrix of scored pixels. Sum it over frames with ``+``, then read a metric.

    A metric whose denominator is zero is None. If the ground truth has no foreground, recall, FNR,
    precision and F are None, and false positives show in the other three metrics.

    Attributes
    ----------
    true_positives, false_positives, false_negatives, true_negatives
        Pixel counts, with foreground as the positive class (TP, FP, FN and TN).

    Examples
    --------
    >>> counts = Counts.of(np.uint8([[255, 255, 0]]), np.uint8([[255, 0, 0]]))
    >>> counts.precision, (counts + counts).true_positives
    (0.5, 2)
    """

    true_positives: int = 0
    false_positives: int = 0
    false_negatives: int = 0
    true_negatives: int = 0

    @classmethod
    def of(cls, mask: Image, truth: Image, roi: Image | None = None) -> Self:
        """Compare one mask with its ground truth.

        Parameters
        ----------
        mask
            The prediction. Only 255 is foreground, so OpenCV's shadow value 127 is background.
        truth
            The ground truth, with CDnet's labels: 255 is foreground, 0 and 50 (shadow) are
            background, and 85 (outside the ROI) and 170 (unknown) are not scored.
        roi
            If given, only its nonzero pixels are scored.

        Returns
        -------
        Counts
            The confusion matrix of this frame.

        Raises
        ------
        InputError
            If the shapes differ, or `mask` or `truth` is boolean.
        """
        for name, image in (("mask", mask), ("truth", truth)):
            if image.dtype == np.bool_:
                raise InputError(f"{name} is boolean; convert it to 0 and 255")
        for name, array in (("mask", mask), ("roi", roi)):
            if array is not None and array.shape != truth.shape:
                raise InputError(f"{name} has shape {array.shape}, but truth has {truth.shape}")
        foreground, background = split_ground_truth(truth, roi)
        predicted = mask == FOREGROUND
        true_positives = int(np.count_nonzero(predicted & foreground))
        false_positives = int(np.count_nonzero(predicted & background))
        return cls(
            true_positives=true_positives,
            false_positives=false_positives,
            false_negatives=int(np.count_nonzero(foreground)) - true_positives,
            true_negatives=int(np.count_nonzero(background)) - false_positives,
        )

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.true_positives + other.true_positives,
            self.false_positives + other.false_positives,
            self.false_negatives + other.false_negatives,
            self.true_negatives + other.true_negatives,
        )

    @property
    def foreground(self) -> int:
        """The number of foreground pixels in the ground truth: TP + FN."""
        return self.true_positives + self.false_negatives

    @property
    def background(self) -> int:
        """The number of background pixels in the ground truth: TN + FP."""
        return self.true_negatives + self.false_positives

    @property
    def misclassified(self) -> int:
        """The number of misclassified pixels: FP + FN."""
        return self.false_positives + self.false_negatives

    @property
    def recall(self) -> float | None:
        """TP / (TP + FN)."""
        return _divide_or_none(self.true_positives, self.foreground)

    @property
    def specificity(self) -> float | None:
        """TN / (TN + FP)."""
        return _divide_or_none(self.true_negatives, self.background)

    @property
    def false_positive_rate(self) -> float | None:
        """FP / (FP + TN)."""
        return _divide_or_none(self.false_positives, self.background)

    @property
    def false_negative_rate(self) -> float | None:
        """FN / (TP + FN)."""
        return _divide_or_none(self.false_negatives, self.foreground)

    @property
    def percent_wrong(self) -> float | None:
        """CDnet's percentage of wrong classifications: 100 (FP + FN) / (TP + FP + FN + TN)."""
        return _divide_or_none(100 * self.misclassified, self.foreground + self.background)

    @property
    def precision(self) -> float | None:
        """TP / (TP + FP), or 0 if no foreground was predicted."""
        if not self.foreground:
            return None
        # None would exclude the sequence from the mean, which would reward an empty mask.
        predicted_count = self.true_positives + self.false_positives
        return _divide_or_none(self.true_positives, predicted_count) or 0.0

    @property
    def f_measure(self) -> float | None:
        """The harmonic mean of precision and recall: 2 TP / (2 TP + FP + FN)."""
        if not self.foreground:
            return None
        return 2 * self.true_positives / (2 * self.true_positives + self.misclassified)

    def compute_metrics(self) -> dict[str, float | None]:
        """Return all seven metrics, by property name."""
        return {name: getattr(self, name) for name in METRIC_HEADINGS}


def average_metrics(rows: Iterable[Mapping[str, float | None]]) -> dict[str, float | None]:
    """Return the mean of each metric over the rows in which it is not None."""
    columns: dict[str, list[float]] = {}
    for row in rows:
        for name, value in row.items():
            columns.setdefault(name, []).extend([] if value is None else [value])
    return {name: fmean(values) if values else None for name, values in columns.items()}


def _divide_or_none(numerator: int, denominator: int) -> float | None:
    return numerator / denominator if denominator else None
