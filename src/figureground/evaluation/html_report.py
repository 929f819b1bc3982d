"""The HTML report: a single file with embedded images and no scripts."""

import base64
import io
import math
from collections.abc import Mapping
from importlib.metadata import version
from itertools import batched, cycle
from statistics import fmean

import jinja2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from figureground.evaluation.error_maps import (
    FALSE_NEGATIVE_RGB,
    FALSE_POSITIVE_RGB,
    TRUE_POSITIVE_RGB,
)
from figureground.evaluation.metrics import Counts
from figureground.evaluation.reporting import SCORE_HEADINGS, format_scores
from figureground.evaluation.results import Evaluation, Scores, SequenceResults

_METHOD_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_AXIS_COLOR = "#667085"
_MAX_CHART_POINTS = 150


def render_report(evaluation: Evaluation) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    colors = dict(zip(evaluation.methods, cycle(_METHOD_COLORS)))
    return environment.get_template("report.html").render(
        evaluation=evaluation,
        version=version("figureground"),
        colors=colors,
        headings=SCORE_HEADINGS,
        legend={
            "true positive": TRUE_POSITIVE_RGB,
            "false positive (FP)": FALSE_POSITIVE_RGB,
            "false negative (FN)": FALSE_NEGATIVE_RGB,
        },
        format_scores=format_scores,
        find_best_f_measure=_find_best_f_measure,
        make_data_uri=_make_data_uri,
        render_chart=lambda sequence: _render_chart(sequence, colors),
    )


def _find_best_f_measure(rows: Mapping[str, Scores]) -> float:
    """Return the F-measure to show in bold, or -1, which matches nothing, for a single method."""
    return max(row["f_measure"] or 0 for row in rows.values()) if len(rows) > 1 else -1


def _render_chart(sequence: SequenceResults, colors: Mapping[str, str]) -> bytes:
    """Plot F over time as SVG. The legend is in the HTML, which has fonts for every language."""
    figure = Figure(figsize=(11, 2.1))
    figure.subplots_adjust(left=0.05, right=0.995, bottom=0.21, top=0.97)
    axes = figure.subplots()
    for label, result in sequence.results.items():
        frame_numbers = list(result.frames)
        bins = list(batched(frame_numbers, math.ceil(len(frame_numbers) / _MAX_CHART_POINTS)))
        bin_counts = [sum(map(result.frames.__getitem__, numbers), Counts()) for numbers in bins]
        axes.plot(
            [fmean(numbers) for numbers in bins],
            np.array([counts.f_measure for counts in bin_counts], float),
            color=colors[label],
            linewidth=1.4,
            marker="o",
            markersize=4 if len(bins) < 40 else 1.4,
        )
        axes.set_xlim(frame_numbers[0] - 1, frame_numbers[-1] + 1)
    axes.set_ylim(-0.03, 1.03)
    axes.set_xlabel("frame", color=_AXIS_COLOR, fontsize=9)
    axes.set_ylabel("F", color=_AXIS_COLOR, fontsize=9, rotation=0, labelpad=8)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.tick_params(colors=_AXIS_COLOR, labelsize=9, length=0)
    axes.grid(axis="y", color="#e4e7ec")
    axes.set_frame_on(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def _make_data_uri(image_subtype: str, content: bytes) -> str:
    return f"data:image/{image_subtype};base64,{base64.b64encode(content).decode()}"
