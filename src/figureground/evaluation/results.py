"""The results of an evaluation, averaged by sequence and by category as in CDnet."""

from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from typing import Any, NamedTuple

from figureground.evaluation.metrics import Counts, average_metrics

type Scores = dict[str, float | None]
"""The seven metrics and "fps", by name. An undefined value is None."""


class FrameComparison(NamedTuple):
    """JPEG thumbnails of one input frame, and of each method's error map on it, by label."""

    frame_number: int
    input_jpeg: bytes
    error_map_jpegs: dict[str, bytes]


class MethodInfo(NamedTuple):
    """A method's name and all of its resolved settings."""

    method: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class Result:
    """The result of one method on one sequence.

    Attributes
    ----------
    frames
        The confusion matrix of each scored frame, by frame number.
    fps
        The frame rate of `apply` alone, or None for precomputed masks.
    used_depth
        Whether the method was given depth.
    """

    frames: dict[int, Counts] = field(repr=False)
    fps: float | None
    used_depth: bool

    @property
    def counts(self) -> Counts:
        """The confusion matrix summed over all scored frames."""
        return sum(self.frames.values(), Counts())

    @property
    def scores(self) -> Scores:
        """The seven metrics of `counts`, and ``"fps"``."""
        return {**self.counts.compute_metrics(), "fps": self.fps}


@dataclass(frozen=True)
class SequenceResults:
    """The results of all methods on one sequence.

    Attributes
    ----------
    category
        The directory that contains the sequence, or ``"scenes"`` for a simulated scene.
    name
        The name of the sequence's directory, or of the scene.
    results
        The result of each method, by label.
    comparisons
        The frames that the report shows, in order: in each quarter of the scored frames, the one
        with the most misclassified pixels over all methods; and each method's own worst frame.
    """

    category: str
    name: str
    results: dict[str, Result]
    comparisons: list[FrameComparison] = field(default_factory=list, repr=False)

    @property
    def scores(self) -> dict[str, Scores]:
        """The scores of each method, by label."""
        return {label: result.scores for label, result in self.results.items()}


@dataclass(frozen=True)
class Evaluation:
    """The results of all methods on the same sequences.

    Attributes
    ----------
    methods
        The name and settings of each method, by label.
    sequences
        The results on each sequence that could be scored.
    notes
        Messages about skipped sequences and about irregularities that were tolerated.
    problems
        Messages about unreadable input. A sequence that fails for one method is excluded for all,
        so that the means stay comparable.
    """

    methods: dict[str, MethodInfo]
    sequences: list[SequenceResults]
    notes: list[str]
    problems: list[str]

    @property
    def categories(self) -> dict[str, dict[str, Scores]]:
        """The mean scores over each category's sequences, by category and then by label."""
        rows_by_category: dict[str, list[dict[str, Scores]]] = {}
        for sequence in self.sequences:
            rows_by_category.setdefault(sequence.category, []).append(sequence.scores)
        return {category: self._average_scores(rows) for category, rows in rows_by_category.items()}

    @property
    def overall(self) -> dict[str, Scores]:
        """The unweighted mean scores over the categories, by label."""
        return self._average_scores(list(self.categories.values()))

    def to_dict(self) -> dict[str, Any]:
        """Return the content of the JSON file that `evaluate` writes."""
        return {
            "version": version("figureground"),
            "methods": {label: info._asdict() for label, info in self.methods.items()},
            "overall": self.overall,
            "categories": self.categories,
            "sequences": [
                {
                    "category": sequence.category,
                    "name": sequence.name,
                    "results": {
                        label: _serialize_result(result)
                        for label, result in sequence.results.items()
                    },
                }
                for sequence in self.sequences
            ],
            "notes": self.notes,
            "problems": self.problems,
        }

    def _average_scores(self, rows: list[dict[str, Scores]]) -> dict[str, Scores]:
        return {label: average_metrics(row[label] for row in rows) for label in self.methods}


def _serialize_result(result: Result) -> dict[str, Any]:
    return {
        **result.scores,
        "counts": asdict(result.counts),
        "scored_frames": len(result.frames),
        "used_depth": result.used_depth,
    }
