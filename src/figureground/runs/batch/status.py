"""The status of each input of a batch, and the combined summary and event tables."""

import warnings
from collections.abc import Iterator
from typing import Literal

from figureground.errors import DamageWarning, FileError
from figureground.outputs.table_schemas import EventTableWriter
from figureground.outputs.table_writer import Row, format_csv
from figureground.runs.batch.discovery import BatchInput
from figureground.runs.batch.manifest import Manifest
from figureground.runs.batch.output_directory import EVENTS_TABLE, SUMMARY_TABLE, OutputDirectory
from figureground.runs.batch.tasks import TaskResult

type InputStatus = Literal["pending", "done", "incomplete", "failed"]

_SUMMARY_COLUMNS = (
    *("input", "folder", "status", "frames", "events", "tracks", "foreground"),
    *("run_seconds", "problem"),
)


class BatchStatus:
    """The driver's state. Manifests are read one at a time, so memory does not grow with results.

    `inputs`, `directory_names` and `input_statuses` are keyed by the input's real path, and
    `error_messages` by its name. `write_tables` computes `frame_count` and `event_count`.
    """

    def __init__(self, inputs: list[BatchInput], output_directory: OutputDirectory) -> None:
        self._output_directory = output_directory
        self.inputs = {batch_input.real_path: batch_input for batch_input in inputs}
        self.directory_names = output_directory.assign_directory_names(
            {
                batch_input.real_path: batch_input.name
                for batch_input in inputs
                if not batch_input.error_message
            }
        )
        self.input_statuses: dict[str, InputStatus] = dict.fromkeys(self.inputs, "pending")
        self.error_messages: dict[str, str] = {}
        self.processed_count = self.frame_count = self.event_count = 0

    def mark_skipped(self, input_path: str) -> None:
        self.input_statuses[input_path] = "done"
        self.processed_count += 1

    def record_result(self, result: TaskResult) -> None:
        """Publish the task's staging directory, if any, and emit its warnings and its error."""
        input_path, staging_directory, error_message, warning_messages = result
        name = self.inputs[input_path].name
        status: InputStatus = "failed"
        if staging_directory is not None:
            directory_name = self.directory_names[input_path]
            try:
                self._output_directory.publish_results(staging_directory, directory_name)
            except FileError as error:
                error_message = str(error)
            else:
                status = "incomplete" if error_message else "done"
        self.input_statuses[input_path] = status
        self.processed_count += 1
        for message in warning_messages:
            warnings.warn(f"{name}: {message}", stacklevel=2)
        if error_message:
            self.error_messages[name] = error_message
            predicate = "failed" if status == "failed" else "is incomplete"
            warnings.warn(f"{name} {predicate}: {error_message}", DamageWarning, stacklevel=2)

    def write_tables(self) -> None:
        self._output_directory.write_table(EVENTS_TABLE, self._format_event_table())
        self._output_directory.write_table(SUMMARY_TABLE, self._format_summary_table())

    def _iter_manifests(self) -> Iterator[tuple[str, InputStatus, Manifest | None]]:
        """Yield (name, status, manifest) for each input.

        A failed or pending input gets None: any manifest that it has is from an older file or from
        other settings.
        """
        for input_path, status in self.input_statuses.items():
            manifest = None
            if status in ("done", "incomplete"):
                manifest = self._output_directory.read_manifest(self.directory_names[input_path])
            yield self.inputs[input_path].name, status, manifest

    def _format_event_table(self) -> Iterator[str]:
        yield format_csv([("input", "folder", *EventTableWriter.columns)])
        for name, _, manifest in self._iter_manifests():
            if manifest is not None:
                yield format_csv(
                    (name, manifest.directory_name, *map(event.get, EventTableWriter.columns))
                    for event in manifest.events
                )

    def _format_summary_table(self) -> Iterator[str]:
        yield format_csv([_SUMMARY_COLUMNS])
        for name, status, manifest in self._iter_manifests():
            statistics: Row = [None] * 5
            if manifest is not None:
                self.frame_count += manifest.frame_count
                self.event_count += len(manifest.events)
                statistics = (
                    manifest.frame_count,
                    len(manifest.events),
                    manifest.track_count,
                    round(manifest.foreground_fraction, 5),
                    round(manifest.run_seconds, 3),
                )
            directory_name = manifest.directory_name if manifest else None
            error_message = self.error_messages.get(name)
            yield format_csv([(name, directory_name, status, *statistics, error_message)])
