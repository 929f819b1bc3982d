"""The command line, which only parses arguments, calls the library and prints the result.

Each command imports the library inside its function, so that `--help` starts quickly.
"""

import atexit
import gc
import signal
from collections.abc import Callable
from typing import Annotated

import typer

from figureground._cli.console import handle_cli_errors
from figureground._cli.method_commands import evaluate_methods, list_methods, write_demo
from figureground._cli.source_commands import BatchCommand, run_batch, run_source, view_source

_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": write_demo,
    "run": run_source,
    "view": view_source,
    "evaluate": evaluate_methods,
    "batch": run_batch,
    "methods": list_methods,
}

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, command in _COMMANDS.items():
    app.command(name, cls=BatchCommand if name == "batch" else None)(handle_cli_errors(command))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"figureground {version('figureground')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Separate what moves from the background in fixed-camera video, using color and depth."""


def main() -> None:
    # Handle SIGTERM like Ctrl-C, so that output videos are finalized and stay playable.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Skip the garbage collection at exit, which takes 0.3 s to traverse Numba's objects.
    atexit.register(gc.freeze)
    app(prog_name="figureground")
