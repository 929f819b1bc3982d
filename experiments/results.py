"""The result of an experiment, and the tables and figures that it consists of."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from figureground.evaluation import Evaluation
from figureground.frame import Image

ERROR_MAP_LEGEND = "White: found. Orange: false alarm. Blue: missed."


@dataclass(frozen=True)
class ResultTable:
    """Numbers, indexed by row name and then by column name. None is an undefined value."""

    title: str
    rows: Mapping[str, Mapping[str, float | None]]
    number_format: str = ".3f"

    @property
    def columns(self) -> list[str]:
        return list(next(iter(self.rows.values())))

    def to_markdown(self) -> str:
        lines = [[self.title, *self.columns], ["---"] * (1 + len(self.columns))]
        lines += [[name, *map(self._format_cell, row.values())] for name, row in self.rows.items()]
        return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)

    def _format_cell(self, value: float | None) -> str:
        return "–" if value is None else format(value, self.number_format)


@dataclass(frozen=True)
class ExperimentResult:
    """Named tables and one figure."""

    tables: Mapping[str, ResultTable]
    figure: Figure

    def to_markdown(self) -> str:
        return "\n".join(table.to_markdown() for table in self.tables.values())

    def save(self, output_directory: Path, name: str) -> tuple[Path, Path]:
        """Write the tables to `name`.md and the figure to `name`.png, and return both paths."""
        table_path, figure_path = output_directory / f"{name}.md", output_directory / f"{name}.png"
        table_path.write_text(self.to_markdown(), encoding="utf-8")
        self.figure.savefig(figure_path, dpi=100)
        # A palette reduces the file to a fifth of its size.
        with PIL.Image.open(figure_path) as image:
            quantized = image.convert("RGB").quantize(method=PIL.Image.Quantize.FASTOCTREE)
        quantized.save(figure_path, optimize=True)
        return table_path, figure_path


def tabulate_metric(title: str, evaluation: Evaluation, metric: str = "f_measure") -> ResultTable:
    """Return `metric` with one column per method, one row per sequence, and an overall row."""
    scores = {sequence.name: sequence.scores for sequence in evaluation.sequences}
    scores["overall"] = evaluation.overall
    rows = {name: {label: row[label][metric] for label in row} for name, row in scores.items()}
    return ResultTable(title, rows)


def make_subplots(
    row_count: int, column_count: int, size: tuple[float, float] = (4.6, 3)
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its axes in row-major order. `size` is per subplot, in inches."""
    figure = Figure((size[0] * column_count, size[1] * row_count), layout="constrained")
    return figure, list(figure.subplots(row_count, column_count, squeeze=False).flat)


def add_shared_legend(figure: Figure, axes: Axes) -> None:
    """Add the legend of `axes` below `figure`, for subplots that all show the same series."""
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )


def bgr_to_rgb(image: Image) -> Image:
    """Reverse the channel order. A grayscale image is returned unchanged."""
    return image if image.ndim == 2 else image[..., ::-1]


def plot_image_grid(images: Mapping[str, Mapping[str, ArrayLike]], caption: str) -> Figure:
    """Plot RGB images and masks, which are indexed by column title and then by row title."""
    row_titles = list(next(iter(images.values())))
    figure, subplots = make_subplots(len(row_titles), len(images), size=(2.1, 1.7))
    cells = ((row, column) for row in row_titles for column in images)
    for axes, (row, column) in zip(subplots, cells, strict=True):
        axes.imshow(images[column][row], cmap="gray", vmin=0, vmax=255)
        axes.set(xticks=[], yticks=[])
        if axes.get_subplotspec().is_first_row():
            axes.set_title(column, fontsize=9)
        if axes.get_subplotspec().is_first_col():
            axes.set_ylabel(row, fontsize=9)
    figure.supxlabel(caption, fontsize=9)
    return figure


def plot_bar_chart(table: ResultTable) -> Figure:
    """Plot one group of bars for each row of `table`."""
    figure, (axes,) = make_subplots(1, 1, size=(11, 4))
    positions, width = np.arange(len(table.rows)), 0.8 / len(table.columns)
    for index, column in enumerate(table.columns):
        heights = np.array([row[column] for row in table.rows.values()], float)
        axes.bar(positions - 0.4 + index * width, heights, width, align="edge", label=column)
    axes.set_xticks(positions, list(table.rows), fontsize=9)
    axes.set_ylabel(table.title)
    add_shared_legend(figure, axes)
    return figure
