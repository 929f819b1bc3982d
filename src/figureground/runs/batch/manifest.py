"""The manifest: a hidden JSON file in each result directory that lists its input and files."""

import csv
import hashlib
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from figureground._atomic_write import write_atomically
from figureground.outputs.table_schemas import EventTableWriter
from figureground.outputs.table_writer import JSON_LINES_SUFFIXES, Cell

MANIFEST_FILENAME = ".figureground-receipt.json"

type EventRecord = dict[str, Cell]
"""One row of the event table, by column name."""

# Fields are stored under their own names, except for these.
_STORED_KEYS = {
    "input_path": "source",
    "directory_name": "folder",
    "file_digests": "files",
    "frame_count": "frames",
    "run_seconds": "seconds",
    "foreground_fraction": "foreground",
    "track_count": "tracks",
    "read_errors": "losses",
}
_FIELD_NAMES = {key: field_name for field_name, key in _STORED_KEYS.items()}

# The other columns of the event table are numbers, which have the same syntax in CSV and JSON.
_CSV_CELL_PARSERS: dict[str, Callable[[str], Cell]] = {
    "kind": str,
    "clock": lambda text: text or None,
    "tracks": lambda text: [int(track_id) for track_id in text.split("|") if track_id],
    "zones": lambda text: text.split("|") if text else [],
}


@dataclass(frozen=True)
class Manifest:
    input_path: str
    """The `real_path` of the input."""
    directory_name: str
    """The name of the result directory. A directory with another name is the user's copy."""
    fingerprint: str
    file_digests: dict[str, str]
    """The digest of each file that the task wrote, by its path relative to the result directory."""
    frame_count: int
    run_seconds: float
    foreground_fraction: float
    track_count: int
    events: list[EventRecord]
    """The combined event table is built from these, because the user may edit the event file."""
    read_errors: list[str]

    @classmethod
    def read_from(cls, directory: Path) -> Self | None:
        """Return the manifest of `directory`, or None if it is missing, invalid or a copy."""
        try:
            stored = json.loads((directory / MANIFEST_FILENAME).read_bytes())
            fields = {_FIELD_NAMES.get(key, key): stored[key] for key in stored}
            # Manifests written by version 0.1.0 may store each event as a line of CSV.
            if any(isinstance(event, str) for event in fields["events"]):
                fields["events"] = _parse_csv_events(fields["events"])
            manifest = cls(**fields)
        except (OSError, ValueError, TypeError, LookupError, csv.Error):
            return None
        is_original = manifest.directory_name == directory.name and not directory.is_symlink()
        return manifest if is_original else None

    def write_to(self, directory: Path) -> None:
        stored = {_STORED_KEYS.get(name, name): value for name, value in vars(self).items()}
        with write_atomically(directory / MANIFEST_FILENAME) as file:
            file.write(json.dumps(stored).encode())

    def has_all_files(self, directory: Path) -> bool:
        """Return whether every file exists, and none has been emptied, as a power failure can."""
        try:
            return all(
                (directory / name).stat().st_size or digest == compute_digest(directory / name)
                for name, digest in self.file_digests.items()
            )
        except OSError:
            return False

    def remove_unmodified_files(self, directory: Path) -> None:
        """Delete the manifest, the listed files whose digests match, and their emptied parents."""
        digests = self.file_digests
        own_directories = {parent for name in digests for parent in Path(name).parents} - {Path()}
        for name, file in list_files(directory).items():
            if name in digests and not file.is_symlink() and digests[name] == compute_digest(file):
                file.unlink()
        for parent, _, _ in os.walk(directory, topdown=False):
            path = Path(parent)
            if path.relative_to(directory) in own_directories and not any(path.iterdir()):
                path.rmdir()
        (directory / MANIFEST_FILENAME).unlink()


def has_manifest(directory: Path) -> bool:
    return os.path.lexists(directory / MANIFEST_FILENAME)


def list_files(directory: Path) -> dict[str, Path]:
    """Return all files under `directory`, by their relative POSIX paths."""
    files = (Path(parent, name) for parent, _, names in os.walk(directory) for name in names)
    return {file.relative_to(directory).as_posix(): file for file in files}


def compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def read_event_records(table_path: Path) -> list[EventRecord]:
    """Read an event table in CSV or JSON Lines format."""
    with table_path.open(encoding="utf-8") as file:
        if table_path.suffix.lower() in JSON_LINES_SUFFIXES:
            return [json.loads(line) for line in file]
        next(file, None)  # Skip the header.
        return _parse_csv_events(file)


def _parse_csv_events(lines: Iterable[str]) -> list[EventRecord]:
    """Parse rows into records that format as the same CSV again.

    An apostrophe that escapes a formula stays in the zone's name, and is not added a second time.
    """
    # A zone's name is printable, so each line is one row.
    return [
        {
            column: _CSV_CELL_PARSERS.get(column, json.loads)(text)
            for column, text in zip(EventTableWriter.columns, row, strict=True)
        }
        for row in csv.reader(lines)
    ]
