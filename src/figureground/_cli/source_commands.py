"""The commands that process recordings and cameras: `run`, `batch` and `view`.

A command's docstring is its help text.
"""

import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, override

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from figureground._cli.console import (
    EXIT_FAILURE,
    exit_with_error,
    format_count,
    logger,
    print_result,
    show_progress,
)
from figureground._cli.options import ConfigOption, InputsArgument, add_run_flags, require_input

if TYPE_CHECKING:
    from figureground.runs import Summary
    from figureground.runs.batch import BatchSummary

_RAY_ADDRESS = re.compile(r"auto|local|\w+://.+|[^/\\]+:\d+")


@add_run_flags()
def run_source(inputs: InputsArgument = None, config: ConfigOption = None, **flags: Any) -> None:
    """Find the foreground, objects and events in color, depth or both."""
    require_input("run", inputs, config, flags)

    from figureground import runs

    with show_progress("frames") as progress:
        summary = runs.run(inputs or None, config=config, progress=progress, **flags)
    _print_run_summary(summary)


def _print_run_summary(summary: "Summary") -> None:
    dropped = f", {summary.dropped:,} dropped to keep up" if summary.dropped else ""
    print_result(
        f"{summary.method}: {format_count(summary.frames, 'frame')} in {summary.seconds:.1f} s "
        f"({summary.fps:,.0f} fps){dropped}, {summary.foreground:.1%} foreground"
    )
    if summary.events is not None and summary.tracks is not None:
        print_result(
            f"{format_count(summary.events, 'event')}, {format_count(summary.tracks, 'track')}"
        )
    for name, totals in summary.counts.items():
        if totals.dwell is None:
            print_result(f"line {name}: {totals.went_in:,} in, {totals.went_out:,} out")
        else:
            visits = format_count(totals.went_in, "visit")
            print_result(f"zone {name}: {visits}, {totals.dwell:,.1f} s in all")
    for name, path in summary.outputs.items():
        print_result(f"{name.removeprefix('save_')}: {path}")


class BatchCommand(TyperCommand):
    """Makes the value of `--ray` optional, which Typer does not support.

    The next argument is taken as the value only if it looks like an address, so in `--ray videos`
    it is an input.
    """

    @override
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        arguments = [
            "--ray=" if argument == "--ray" and not _RAY_ADDRESS.fullmatch(following) else argument
            for argument, following in zip(args, [*args[1:], ""], strict=False)
        ]
        return super().parse_args(ctx, arguments)


@add_run_flags(exclude=["force", "checkpoint_every"])
def run_batch(
    out: Annotated[
        Path,
        Option(
            metavar="DIR",
            help="The output directory. It gets a subdirectory for each input, and two tables.",
        ),
    ],
    inputs: Annotated[
        list[str] | None,
        Argument(
            metavar="INPUT",
            help="Files, directories and globs. A directory of images is one input; any other "
            "directory is searched.",
        ),
    ] = None,
    workers: Annotated[
        int | None,
        Option(metavar="NUMBER", help="Inputs to process concurrently; by default one per core."),
    ] = None,
    ray: Annotated[
        str | None,
        Option(
            metavar="[ADDRESS]",
            help="Run on the Ray cluster at HOST:PORT. With no address, use the cluster that Ray "
            "is configured for, or start one on this machine.",
        ),
    ] = None,
    force: Annotated[bool, Option("--force", help="Also reprocess finished inputs.")] = False,
    config: ConfigOption = None,
    **flags: Any,
) -> None:
    """Process many recordings as run does, on all cores or on a cluster.

    Output paths such as --overlay overlay.mp4 are relative to each input's subdirectory. In
    --depth, --right, --calibration, --roi and --load-model, {dir}, {name} and {stem} expand to the
    input's directory, name and stem. Running the command again skips the finished inputs.
    """
    from figureground.runs.batch import batch

    with show_progress("inputs") as progress:
        summary = batch(
            inputs or None,
            out,
            workers=workers,
            ray=ray or ray is not None,
            config=config,
            progress=progress,
            **flags | ({"force": True} if force else {}),
        )
    _print_batch_summary(summary)
    if not summary.complete:
        exit_with_error(
            f"{len(summary.problems):,} of {format_count(summary.inputs, 'input')} failed or could "
            f"not be read in full; see {summary.tables['summary']}"
        )


def _print_batch_summary(summary: "BatchSummary") -> None:
    status_counts = {
        "done": summary.done,
        "already finished": summary.skipped,
        "incomplete": summary.incomplete,
        "failed": summary.failed,
    }
    statuses = ", ".join(f"{count:,} {status}" for status, count in status_counts.items() if count)
    print_result(f"{format_count(summary.inputs, 'input')} in {summary.seconds:.1f} s: {statuses}")
    print_result(
        f"{format_count(summary.frames, 'frame')}, {format_count(summary.events, 'event')}"
    )
    for name, path in summary.tables.items():
        print_result(f"{name}: {path}")


@add_run_flags(exclude=["force"], output_help_suffix="Only saved in the config, for `run`.")
def view_source(
    inputs: InputsArgument = None,
    config: ConfigOption = None,
    save: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Where the page saves the config. The default is figureground.toml, with a "
            "number added if that file exists.",
        ),
    ] = None,
    force: Annotated[bool, Option("--force", help="Let --save replace a file.")] = False,
    port: Annotated[
        int, Option(min=0, max=65535, help="The port on 127.0.0.1, or 0 for any free port.")
    ] = 8642,
    browser: Annotated[bool, Option(help="Open the page, if there is a desktop.")] = True,
    **flags: Any,
) -> None:
    """Watch and tune a recording or a camera in the browser.

    The page saves a config for `run`. Outputs such as --masks are saved in it, and are not written.
    """
    require_input("view", inputs, config, flags)

    import webbrowser

    from figureground._viewer import Viewer
    from figureground.runs.config import get_output_paths, resolve_options

    options = resolve_options(config, {**flags, "input": inputs} if inputs else flags)
    if output_names := ", ".join(get_output_paths(options)):
        logger.info("view does not write %s; use run with the saved config", output_names)

    viewer = Viewer(options, port=port, save=save, force=force)
    with viewer, suppress(KeyboardInterrupt):
        print_result(f"{viewer.player.source.name} is at {viewer.url} (Ctrl-C stops)")
        if browser and _has_desktop():
            webbrowser.open(viewer.url)
        while True:
            time.sleep(3600)

    if viewer.config_file.has_unsaved_changes(viewer.session.options):
        logger.info("the latest changes were not saved")
    if viewer.config_file.is_saved:
        print_result(f"config: {viewer.config_file.path}")
    if viewer.player.error_message is not None:
        raise Exit(EXIT_FAILURE)


def _has_desktop() -> bool:
    """Without a desktop, `webbrowser` would start a text browser in the terminal."""
    display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return sys.stdout.isatty() and (sys.platform in ("darwin", "win32") or bool(display))
