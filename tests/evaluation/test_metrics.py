import numpy as np
import pytest

from figureground.errors import InputError
from figureground.evaluation.metrics import Counts, average_metrics


def make_row(*values):
    return np.array([values], np.uint8)


@pytest.mark.parametrize(
    ("mask", "truth", "expected"),
    [
        (255, 255, Counts(true_positives=1)),
        (255, 0, Counts(false_positives=1)),
        (255, 50, Counts(false_positives=1)),
        (0, 255, Counts(false_negatives=1)),
        (127, 255, Counts(false_negatives=1)),
        (0, 0, Counts(true_negatives=1)),
        (127, 50, Counts(true_negatives=1)),
        (255, 85, Counts()),
        (0, 85, Counts()),
        (255, 170, Counts()),
        (0, 170, Counts()),
    ],
)
def test_labels_are_counted_as_in_cdnet(mask, truth, expected):
    assert Counts.of(make_row(mask), make_row(truth)) == expected


def test_only_roi_is_scored():
    counts = Counts.of(
        make_row(255, 255, 0, 0), make_row(255, 0, 255, 0), roi=make_row(1, 0, 255, 0)
    )
    assert counts == Counts(true_positives=1, false_negatives=1)


def test_seven_metrics_match_their_definitions():
    assert Counts(6, 2, 4, 88).compute_metrics() == pytest.approx(
        {
            "recall": 0.6,
            "specificity": 88 / 90,
            "false_positive_rate": 2 / 90,
            "false_negative_rate": 0.4,
            "percent_wrong": 6.0,
            "precision": 0.75,
            "f_measure": 2 * 0.75 * 0.6 / (0.75 + 0.6),
        }
    )


def test_counts_add_elementwise():
    assert sum([Counts(1, 2, 3, 4), Counts(10, 20, 30, 40)], Counts()) == Counts(11, 22, 33, 44)


def test_empty_prediction_scores_zero():
    counts = Counts(false_negatives=5, true_negatives=5)
    assert (counts.precision, counts.f_measure) == (0, 0)


def test_sequence_without_foreground_is_excluded_from_mean_f():
    mean = average_metrics(
        [Counts(1, 1, 1, 9).compute_metrics(), Counts(0, 3, 0, 7).compute_metrics()]
    )
    assert mean["f_measure"] == 0.5
    assert mean["false_positive_rate"] == pytest.approx(0.2)
    assert average_metrics([Counts().compute_metrics()])["f_measure"] is None


def test_wrong_shape_and_boolean_masks_are_rejected():
    with pytest.raises(InputError, match="shape"):
        Counts.of(make_row(0), make_row(0, 0))
    with pytest.raises(InputError, match="boolean"):
        Counts.of(make_row(255) > 0, make_row(255))
