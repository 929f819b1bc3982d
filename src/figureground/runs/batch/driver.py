"""The batch driver: discover the inputs, run the unfinished ones, and write the combined tables.

Each task writes only to its own staging directory, and only the driver moves that directory into
the output directory. A task that is retried, or that outlives its batch, therefore cannot
duplicate a result or leave a partial one.
"""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from time import perf_counter
from typing import Any

from figureground._config.run import RunOptions
from figureground._config.source import StrPath
from figureground._jit.thread_pool import get_cpu_count
from figureground.errors import InputError, MissingFileError, SettingError
from figureground.runs.batch.discovery import discover_inputs
from figureground.runs.batch.job_template import JobTemplate
from figureground.runs.batch.output_directory import EVENTS_TABLE, SUMMARY_TABLE, OutputDirectory
from figureground.runs.batch.process_executor import run_on_processes
from figureground.runs.batch.status import BatchStatus
from figureground.runs.batch.tasks import Task, TaskResult
from figureground.runs.config import resolve_options
from figureground.runs.runner import ProgressCallback

type Executor = Callable[[Iterator[Task], int], Generator[TaskResult, None, None]]
"""Takes the tasks and their count, and yields the results in order of completion."""


@dataclass(frozen=True)
class BatchSummary:
    """The totals of one call to `batch`.

    Attributes
    ----------
    done
        The number of inputs that this batch processed completely.
    skipped
        The number of inputs that an earlier batch had finished. They are not counted in `done`.
    incomplete
        The number of inputs that have results although they were only partly readable.
    failed
        The number of inputs that gave no results.
    problems
        The error message of each incomplete or failed input, by input name.
    frames, events
        The totals over all inputs that have results, including skipped ones.
    seconds
        The wall-clock duration of the batch.
    tables
        The paths of the combined tables, under the keys ``"summary"`` and ``"events"``.
    """

    done: int
    skipped: int
    incomplete: int
    failed: int
    problems: Mapping[str, str]
    frames: int
    events: int
    seconds: float
    tables: Mapping[str, Path]

    @property
    def inputs(self) -> int:
        """The total number of inputs."""
        return self.done + self.skipped + self.incomplete + self.failed

    @property
    def complete(self) -> bool:
        """Whether no input failed or was incomplete."""
        return not self.problems


def batch(
    inputs: StrPath | Iterable[StrPath] | None,
    out: StrPath,
    *,
    workers: int | None = None,
    ray: bool | str = False,
    config: StrPath | RunOptions | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> BatchSummary:
    """Call `run` on many recordings in parallel, skipping those that an earlier batch finished.

    Parameters
    ----------
    inputs
        Files, directories and glob patterns. A directory of images is one input, and any other
        directory is searched recursively. If None, the inputs are taken from `config`.
    out
        The output directory. It gets a subdirectory for each input, `summary.csv` and `events.csv`.
    workers
        The number of inputs to process concurrently. The default is one per CPU core.
    ray
        The address of a Ray cluster. True uses the cluster that Ray is configured for, or starts
        one on this machine if there is none.
    config
        A TOML file or a `RunOptions`. Keyword arguments override its values.
    progress
        Called with the number of inputs that are no longer pending, and the total number.
    **options
        As for `run`. Output paths are relative to each input's subdirectory. In `depth`, `right`,
        `calibration`, `roi` and `load_model`, the placeholders ``{dir}``, ``{name}`` and ``{stem}``
        expand to the input's directory, name and stem. `force` also reprocesses finished inputs.

    Returns
    -------
    BatchSummary
        The number of inputs with each status, and the paths of the combined tables.

    Raises
    ------
    SettingError
        If an option is invalid.
    FileError
        If no recording is found, or `out` cannot be written or is locked by another batch.

    Warns
    -----
    DamageWarning
        For each input that fails or is only partly readable. The other inputs are still processed.
    """
    start_time = perf_counter()
    run_options = resolve_options(config, options, for_batch=True)
    execute_tasks = _select_executor(workers, ray, run_options)
    output_directory = OutputDirectory(Path(out))
    template = JobTemplate(run_options, output_directory)
    patterns = _normalize_patterns(run_options.input if inputs is None else inputs)
    batch_inputs = template.exclude_sidecars(discover_inputs(patterns, output_directory))
    if all(batch_input.error_message for batch_input in batch_inputs):
        reasons = [f"{failed.name}: {failed.error_message}" for failed in batch_inputs[:3]]
        raise MissingFileError("; ".join(["there is no recording to read", *reasons]))

    report_progress = progress or (lambda *_: None)
    with output_directory.acquire_lock():
        status = BatchStatus(batch_inputs, output_directory)
        pending = _select_pending_inputs(
            status, template, output_directory, report_progress, force=run_options.force
        )
        skipped_count = Counter(status.input_statuses.values())["done"]
        try:
            if pending:
                tasks = _generate_tasks(pending, status, template, output_directory)
                with closing(execute_tasks(tasks, len(pending))) as results:
                    for result in results:
                        status.record_result(result)
                        report_progress(status.processed_count, len(batch_inputs))
        finally:
            status.write_tables()

    status_counts = Counter(status.input_statuses.values())
    return BatchSummary(
        done=status_counts["done"] - skipped_count,
        skipped=skipped_count,
        incomplete=status_counts["incomplete"],
        failed=status_counts["failed"],
        problems=status.error_messages,
        frames=status.frame_count,
        events=status.event_count,
        seconds=perf_counter() - start_time,
        tables={
            "summary": output_directory.path / SUMMARY_TABLE,
            "events": output_directory.path / EVENTS_TABLE,
        },
    )


def _select_pending_inputs(
    status: BatchStatus,
    template: JobTemplate,
    output_directory: OutputDirectory,
    report_progress: ProgressCallback,
    *,
    force: bool,
) -> dict[str, str]:
    """Record the inputs that are finished or unreadable. Return the fingerprints of the others."""
    fingerprints = {}
    for real_path, batch_input in status.inputs.items():
        try:
            if batch_input.error_message:
                raise InputError(batch_input.error_message)
            fingerprint = template.compute_fingerprint(batch_input)
        except (InputError, OSError) as error:
            status.record_result(TaskResult(real_path, error_message=str(error)))
        else:
            directory_name = status.directory_names[real_path]
            if force or not output_directory.is_up_to_date(directory_name, fingerprint):
                fingerprints[real_path] = fingerprint
            else:
                status.mark_skipped(real_path)
        report_progress(status.processed_count, len(status.inputs))
    return fingerprints


def _generate_tasks(
    fingerprints: Mapping[str, str],
    status: BatchStatus,
    template: JobTemplate,
    output_directory: OutputDirectory,
) -> Iterator[Task]:
    staging_root = output_directory.staging_root
    for real_path, fingerprint in fingerprints.items():
        try:
            options = template.make_options(status.inputs[real_path])
        except OSError as error:
            status.record_result(TaskResult(real_path, error_message=str(error)))
        else:
            directory_name = status.directory_names[real_path]
            yield Task(real_path, directory_name, fingerprint, options, staging_root)


def _select_executor(workers: int | None, ray: bool | str, options: RunOptions) -> Executor:
    if workers is not None and not (isinstance(workers, int) and workers >= 1):
        raise SettingError(f"workers should be a positive integer, not {workers!r}")
    if ray:
        from figureground.runs.batch.ray_executor import run_on_ray

        return lambda tasks, _: run_on_ray(tasks, None if ray is True else ray, workers)

    def run_locally(tasks: Iterator[Task], task_count: int) -> Generator[TaskResult, None, None]:
        threads_per_worker = int(options.settings.get("threads") or 1)
        default_worker_count = max(1, get_cpu_count() // threads_per_worker)
        return run_on_processes(tasks, min(workers or default_worker_count, task_count))

    return run_locally


def _normalize_patterns(inputs: StrPath | Iterable[StrPath] | None) -> list[str]:
    if inputs is None:
        raise SettingError("give an input: a file, a directory or a glob")
    try:
        if isinstance(inputs, str | PathLike):
            return [fspath(inputs)]
        return [fspath(pattern) for pattern in inputs]
    except TypeError as error:
        raise SettingError(f"inputs should be files, directories or globs: {error}") from None
