"""Scores as text and JSON. `html_report` is separate because it has an optional dependency."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from rich.cells import cell_len, set_cell_size

from figureground._atomic_write import write_atomically
from figureground.evaluation.metrics import METRIC_HEADINGS
from figureground.evaluation.results import Evaluation, Scores
from figureground.outputs import OutputTarget, validate_output_targets

SCORE_HEADINGS = {**METRIC_HEADINGS, "fps": "fps"}

_DEFAULT_FORMAT = ".3f"
_SCORE_FORMATS = {
    "specificity": ".4f",
    "false_positive_rate": ".4f",
    "percent_wrong": ".2f",
    "fps": ",.0f",
}


def format_scores(scores: Scores) -> dict[str, str]:
    """Return the text of each column in `SCORE_HEADINGS`. An undefined score is a dash."""
    return {
        name: "–"
        if scores[name] is None
        else format(scores[name], _SCORE_FORMATS.get(name, _DEFAULT_FORMAT))
        for name in SCORE_HEADINGS
    }


def format_score_table(evaluation: Evaluation) -> str:
    """Return one block of rows per method. Lines are not wrapped, so no number is truncated."""
    rows: list[list[str]] = []
    for label in evaluation.methods:
        rows += [[], [label], ["", *SCORE_HEADINGS.values()]]
        rows += [
            [name, *format_scores(scores[label]).values()]
            for name, scores in _iter_table_rows(evaluation)
        ]
    columns = zip(*(row for row in rows if len(row) > 1), strict=True)
    widths = [max(map(cell_len, column)) for column in columns]
    return "\n".join(_align_row(row, widths) if len(row) > 1 else "".join(row) for row in rows[1:])


def validate_output_paths(paths: Mapping[str, Path], *, force: bool) -> None:
    """Raise if a path is not writable or, unless `force`, exists.

    These files are written last, so callers validate them before the work starts.
    """
    targets = {name: OutputTarget(path) for name, path in paths.items()}
    validate_output_targets(targets, [], force=force)


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` as UTF-8, atomically."""
    with write_atomically(path) as file:
        # A directory name may contain bytes that are not valid UTF-8.
        file.write(text.encode(errors="replace"))


def write_json(path: Path, content: object) -> None:
    """Write `content` to `path` as indented JSON, atomically."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def _iter_table_rows(evaluation: Evaluation) -> Iterator[tuple[str, dict[str, Scores]]]:
    """Yield each category followed by its sequences, then "overall"; or just the only sequence."""
    if len(evaluation.sequences) == 1:
        yield evaluation.sequences[0].name, evaluation.sequences[0].scores
        return
    for category, scores in evaluation.categories.items():
        yield category, scores
        for sequence in evaluation.sequences:
            if sequence.category == category:
                yield f"  {sequence.name}", sequence.scores
    yield "overall", evaluation.overall


def _align_row(row: list[str], widths: list[int]) -> str:
    numbers = (text.rjust(width) for text, width in zip(row[1:], widths[1:], strict=True))
    return "  ".join([set_cell_size(row[0], widths[0]), *numbers])
