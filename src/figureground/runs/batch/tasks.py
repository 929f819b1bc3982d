"""One task of a batch: processing one input in a worker, with either executor."""

import shutil
import socket
import uuid
import warnings
from pathlib import Path
from typing import NamedTuple

from figureground._config.run import RunOptions
from figureground.errors import DamageWarning, Error, FileError
from figureground.runs.batch.manifest import (
    Manifest,
    compute_digest,
    list_files,
    read_event_records,
)
from figureground.runs.config import get_output_paths
from figureground.runs.runner import Summary, build_subtractor, run

MAX_RETRIES = 2
"""A worker may die for a reason unrelated to its input, such as low memory or a lost node."""


class Task(NamedTuple):
    input_path: str
    """The `real_path` of the input."""
    directory_name: str
    fingerprint: str
    options: RunOptions
    staging_root: Path


class TaskResult(NamedTuple):
    input_path: str
    staging_directory: Path | None = None
    """The directory with the output files and the manifest, or None if the task failed."""
    error_message: str | None = None
    """Why the task failed, or which parts of the input were unreadable."""
    warning_messages: tuple[str, ...] = ()


def run_task(task: Task, thread_count: int) -> TaskResult:
    """Process one input. An exception becomes an `error_message`, so that the batch continues."""
    staging_directory = task.staging_root / uuid.uuid4().hex
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            warnings.simplefilter("ignore", DamageWarning)
            read_errors = _write_results(task, staging_directory, thread_count)
    except Exception as error:
        shutil.rmtree(staging_directory, ignore_errors=True)
        message = str(error) if isinstance(error, Error) else repr(error)
        return TaskResult(task.input_path, error_message=message)
    warning_messages = tuple(dict.fromkeys(str(warning.message) for warning in caught))
    error_message = "; ".join(read_errors) or None
    return TaskResult(task.input_path, staging_directory, error_message, warning_messages)


def make_crash_result(input_path: str, cause: str) -> TaskResult:
    """Return the result of a task whose worker died on every attempt."""
    message = f"it crashed its worker {MAX_RETRIES + 1} times ({cause})"
    return TaskResult(input_path, error_message=message)


def _write_results(task: Task, staging_directory: Path, thread_count: int) -> tuple[str, ...]:
    """Write the outputs and the manifest into `staging_directory`, and return the read errors."""
    if not task.staging_root.is_dir():
        raise FileError(
            f"{socket.gethostname()} cannot access the output directory; every node needs it, and "
            "the inputs, at the same paths"
        )
    outputs = {
        name: staging_directory / path for name, path in get_output_paths(task.options).items()
    }
    summary = _run_with_threads(task.options.model_copy(update=outputs), thread_count)
    files = list_files(staging_directory)
    Manifest(
        input_path=task.input_path,
        directory_name=task.directory_name,
        fingerprint=task.fingerprint,
        file_digests={name: compute_digest(file) for name, file in files.items()},
        frame_count=summary.frames,
        run_seconds=summary.seconds,
        foreground_fraction=summary.foreground,
        track_count=summary.tracks or 0,
        events=read_event_records(outputs["events"]),
        read_errors=list(summary.losses),
    ).write_to(staging_directory)
    return summary.losses


def _run_with_threads(options: RunOptions, thread_count: int) -> Summary:
    """Call `run` with `thread_count` threads, unless the options set `threads`.

    The model is saved with its original `threads`, so that this limit does not slow down later use.
    """
    subtractor = build_subtractor(options)
    original_thread_count = subtractor.settings.threads
    subtractor.configure(threads=options.settings.get("threads") or thread_count)
    cleared = {"method": None, "roi": None, "load_model": None, "save_model": None}
    remaining_options = options.model_copy(update={**cleared, "settings": {}})
    summary = run(config=remaining_options, subtractor=subtractor)
    if options.save_model is not None:
        subtractor.configure(threads=original_thread_count)
        subtractor.save(options.save_model)
    return summary
