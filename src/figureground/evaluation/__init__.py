"""Evaluation of background subtraction methods against ground truth, with CDnet's metrics."""

from figureground.evaluation.metrics import Counts
from figureground.evaluation.results import Evaluation, Result, SequenceResults
from figureground.evaluation.runner import evaluate

__all__ = ["Counts", "Evaluation", "Result", "SequenceResults", "evaluate"]
