"""Console output: results on stdout, log records and progress on stderr, and exit codes."""

import functools
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn, override

import typer

from figureground.errors import DamageWarning, Error, SettingError

if TYPE_CHECKING:
    from rich.console import Console

EXIT_FAILURE = 1
EXIT_USAGE = 2

logger = logging.getLogger("figureground.cli")
logger.setLevel(logging.INFO)


class _ConsoleHandler(logging.Handler):
    """Prints each record to stderr as "LABEL: message", above the progress bar if one is shown."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        from rich.text import Text

        if record.levelno >= logging.ERROR:
            label = "error: ", "bold red"
        elif record.levelno >= logging.WARNING:
            label = "warning: ", "bold yellow"
        else:
            label = "note: ", "bold cyan"
        line = Text.assemble(label, _replace_surrogates(self.format(record)))
        make_console(stderr=True).print(line, soft_wrap=True)


def make_console(*, stderr: bool = False) -> "Console":
    """Return a console that prints text verbatim: a file name may look like markup or an emoji."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_result(message: str) -> None:
    make_console().print(_replace_surrogates(message), soft_wrap=True)


def format_count(count: int, noun: str) -> str:
    """Return, for example, "1 frame" or "1,200 frames"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def exit_with_error(message: str, exit_code: int = EXIT_FAILURE) -> NoReturn:
    logger.error(_replace_surrogates(message))
    raise typer.Exit(exit_code)


def handle_cli_errors[**P](command: Callable[P, None]) -> Callable[P, None]:
    """Wrap `command` so that errors and warnings are logged without tracebacks.

    After a `DamageWarning` the command runs to completion, and then exits with `EXIT_FAILURE`.
    """

    @functools.wraps(command)
    def run_command(*args: P.args, **kwargs: P.kwargs) -> None:
        with _log_to_console(), _log_warnings() as warning_categories:
            try:
                command(*args, **kwargs)
            except SettingError as error:
                exit_with_error(str(error), EXIT_USAGE)
            except Error as error:
                exit_with_error(str(error))
            except MemoryError:
                exit_with_error("there is not enough memory for frames of this size")
            except KeyboardInterrupt:
                exit_with_error("interrupted; the output written so far is readable")
            if any(issubclass(category, DamageWarning) for category in warning_categories):
                exit_with_error("the result is incomplete, because part of the input was unusable")

    return run_command


@contextmanager
def show_progress(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yield a callback `(completed, total)` that updates a bar on stderr, if that is a terminal."""
    from rich import progress

    console = make_console(stderr=True)
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=5,
        disable=not console.is_terminal,
    ) as progress_bar:
        task_id = progress_bar.add_task(_replace_surrogates(label), total=None)

        def update_progress(completed: int, total: int | None) -> None:
            # `total` may be an underestimate.
            progress_bar.update(task_id, completed=completed, total=total and max(total, completed))

        yield update_progress


@contextmanager
def _log_to_console() -> Iterator[None]:
    """Print the records of all of the package's loggers."""
    package_logger, handler = logging.getLogger("figureground"), _ConsoleHandler()
    package_logger.addHandler(handler)
    try:
        yield
    finally:
        package_logger.removeHandler(handler)


@contextmanager
def _log_warnings() -> Iterator[set[type[Warning]]]:
    """Log each distinct warning once, and yield the set that collects their categories.

    `logging.captureWarnings` would add a source location to the message, and hide the category.
    """
    categories: set[type[Warning]] = set()
    logged_messages: set[str] = set()

    def log_warning(message: Warning | str, category: type[Warning], *_: object) -> None:
        categories.add(category)
        # With --two-pass, each read error occurs twice.
        if str(message) not in logged_messages:
            logged_messages.add(str(message))
            logger.warning(_replace_surrogates(str(message)))

    with warnings.catch_warnings(action="always", category=DamageWarning):
        warnings.showwarning = log_warning  # type: ignore[assignment]
        yield categories


def _replace_surrogates(text: str) -> str:
    """Replace the undecodable bytes of a file name, which cannot be printed, with "?"."""
    return text.encode(errors="replace").decode()
