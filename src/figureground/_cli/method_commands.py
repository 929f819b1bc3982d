"""The commands that demonstrate, evaluate and list the methods: `demo`, `evaluate` and `methods`.

A command's docstring is its help text.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from figureground._cli.console import make_console, print_result, show_progress
from figureground._cli.options import ForceOption, SettingsOption, parse_settings

if TYPE_CHECKING:
    from rich.table import Table


def write_demo(
    out: Annotated[Path, Option(metavar="DIR", help="The output directory.")] = Path("out/demo"),
    force: ForceOption = False,
) -> None:
    """Run the default method on a simulated scene."""
    from figureground.evaluation.demo import run_demo

    with show_progress("demo") as progress:
        result = run_demo(out, force=force, progress=progress)

    counts = result.counts
    print_result(
        f"{result.method} on {result.frame_count} simulated frames of color and depth: "
        f"F {counts.f_measure:.3f} (precision {counts.precision:.3f}, recall {counts.recall:.3f})"
    )
    for name, path in result.output_paths.items():
        print_result(f"{name}: {path}")


def evaluate_methods(
    dataset: Annotated[
        list[str],
        Argument(
            metavar="DATASET...",
            help="A sequence or a directory tree of sequences, in the CDnet or SBM-RGBD layout; "
            "scene:NAME for a simulated scene; or scene:short for all the short scenes.",
        ),
    ],
    methods: Annotated[
        list[str] | None,
        Option(
            "--method",
            metavar="[LABEL=]NAME[:SETTING=VALUE,...]",
            help="One of `figureground methods`, opencv-mog2, opencv-knn, or masks:DIR for "
            "another tool's masks. Repeat it to compare several methods.",
        ),
    ] = None,
    settings: SettingsOption = None,
    json: Annotated[
        Path | None, Option(metavar="FILE", help="Write every score and setting to a .json file.")
    ] = None,
    report: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write an .html page with F over time and the worst frames."),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Score and compare methods on video with ground-truth masks."""
    shared_settings = parse_settings(settings)

    from figureground.evaluation import evaluate
    from figureground.evaluation.reporting import format_score_table

    with show_progress("sequences") as progress:
        evaluation = evaluate(
            dataset,
            methods or None,
            settings=shared_settings,
            json=json,
            report=report,
            force=force,
            progress=progress,
        )

    print_result(format_score_table(evaluation))
    for note in evaluation.notes:
        print_result(f"note: {note}")
    for name, path in (("json", json), ("report", report)):
        if path is not None:
            print_result(f"{name}: {path}")


def list_methods(
    name: Annotated[
        str | None, Argument(metavar="NAME", help="A method whose settings to list.")
    ] = None,
) -> None:
    """List the methods, or the settings of one method."""
    from figureground._methods import METHODS, find_method

    if name is None:
        table = _make_table("method", "summary")
        for method_name, method in METHODS.items():
            table.add_row(method_name, method.summary)
        make_console().print(table)
        print_result("\nFor a method's settings: figureground methods NAME")
        return

    method = find_method(name)
    table = _make_table("setting", "default", "meaning")
    for setting_name, field in method.Settings.model_fields.items():
        table.add_row(setting_name, _format_setting_value(field.default), field.description)
    print_result(f"{name}: {method.summary}\n")
    make_console().print(table)
    print_result("\nTo change one: figureground run INPUT --set NAME=VALUE")


def _make_table(*headings: str) -> "Table":
    """Return a borderless table in which only the last column wraps."""
    from rich.table import Column, Table

    columns = (Column(heading, no_wrap=heading != headings[-1]) for heading in headings)
    return Table(*columns, box=None, pad_edge=False)


def _format_setting_value(value: object) -> str:
    """Format `value` as --set accepts it."""
    return f"{value:g}" if isinstance(value, float) else str(value).lower()
