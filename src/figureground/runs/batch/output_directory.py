"""The output directory of a batch: locking, naming, and crash-safe replacement of results.

A result directory appears only when it is complete. Files that the user added or edited are never
deleted.
"""

import hashlib
import os
import shutil
import unicodedata
import uuid
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from figureground._atomic_write import write_atomically
from figureground.errors import ExistingFileError, FileError
from figureground.outputs.base import wrap_write_errors
from figureground.runs.batch.manifest import Manifest, compute_digest, has_manifest

SUMMARY_TABLE = "summary.csv"
EVENTS_TABLE = "events.csv"

_TABLE_NAMES = (SUMMARY_TABLE, EVENTS_TABLE)
_STATE_DIRECTORY_NAME = ".figureground-batch"
_MAX_PARENTS_IN_NAME = 3
# File systems allow 255 bytes in a name, and a character takes up to four.
_MAX_NAME_LENGTH = 60


class OutputDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._real_path = Path(os.path.realpath(path))
        self._state_directory = self._real_path / _STATE_DIRECTORY_NAME
        self._replaced_root = self._state_directory / "replaced"
        self.staging_root = self._state_directory / "drafts" / uuid.uuid4().hex
        """Unique to this batch, so that a worker left by a killed batch cannot write here."""

    def is_same_path(self, path: Path) -> bool:
        return Path(os.path.realpath(path)) == self._real_path

    def is_batch_output(self, path: Path) -> bool:
        """Return whether `path` is a combined table, or in a directory that a batch may replace."""
        real_path = Path(os.path.realpath(path))
        if real_path == self._real_path or not real_path.is_relative_to(self._real_path):
            return False
        entry_name = real_path.relative_to(self._real_path).parts[0]
        is_reserved = entry_name in (*_TABLE_NAMES, _STATE_DIRECTORY_NAME)
        return is_reserved or has_manifest(self._real_path / entry_name)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Lock out other batches, and recover from any interrupted batch on entry and on exit."""
        for table_name in _TABLE_NAMES:
            table_path = self.path / table_name
            if os.path.lexists(table_path) and not self._get_digests_path(table_name).exists():
                raise ExistingFileError(
                    f"{table_path} was not written by a batch; move it, or choose another output "
                    "directory"
                )
        lock = FileLock(self._state_directory / "lock", blocking=False)
        with wrap_write_errors(self.path):
            self._replaced_root.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise FileError(f"another batch is writing to {self.path}") from None
        try:
            with wrap_write_errors(self.path):
                self._recover_directory()
                self.staging_root.mkdir(parents=True)
            try:
                yield
            finally:
                with wrap_write_errors(self.path):
                    self._recover_directory()
        finally:
            lock.release()

    def assign_directory_names(self, input_names: Mapping[str, str]) -> dict[str, str]:
        """Return the name of each input's result directory. Both mappings are by real path.

        An input that already has results keeps its directory, whichever inputs are added.
        """
        with wrap_write_errors(self.path):
            entry_names = os.listdir(self.path)  # noqa: PTH208
        existing_names = {
            manifest.input_path: manifest.directory_name
            for manifest in filter(None, map(self.read_manifest, entry_names))
            if manifest.input_path in input_names
        }
        new_inputs = {key: name for key, name in input_names.items() if key not in existing_names}
        return existing_names | _choose_unique_names(new_inputs, [*entry_names, *_TABLE_NAMES])

    def read_manifest(self, directory_name: str) -> Manifest | None:
        return Manifest.read_from(self.path / directory_name)

    def is_up_to_date(self, directory_name: str, fingerprint: str) -> bool:
        """Return whether the directory has all results of an error-free run with `fingerprint`."""
        manifest = self.read_manifest(directory_name)
        return (
            manifest is not None
            and manifest.fingerprint == fingerprint
            and not manifest.read_errors
            and manifest.has_all_files(self.path / directory_name)
        )

    def publish_results(self, staging_directory: Path, directory_name: str) -> None:
        """Rename `staging_directory` to `directory_name`, replacing any earlier results."""
        target, replaced = self.path / directory_name, self._replaced_root / directory_name
        with wrap_write_errors(target):
            if os.path.lexists(target):
                if self.read_manifest(directory_name) is None:
                    raise FileExistsError("it exists, and was not written by a batch")
                target.rename(replaced)
            staging_directory.rename(target)
            if replaced.exists():
                self._remove_replaced_results(replaced)

    def write_table(self, table_name: str, lines: Iterable[str]) -> None:
        """Replace a combined table atomically. A table that the user edited is backed up first."""
        target, staged = self.path / table_name, self.staging_root / table_name
        digests_path = self._get_digests_path(table_name)
        with write_atomically(staged) as file:
            # A file name may contain bytes that are not valid UTF-8.
            file.writelines(line.encode(errors="backslashreplace") for line in lines)
        with wrap_write_errors(target):
            known_digests = digests_path.read_text().split() if digests_path.exists() else []
            current_digest = compute_digest(target) if target.is_file() else ""
            is_unmodified = current_digest in known_digests
            if os.path.lexists(target) and not is_unmodified:
                _back_up_edited_file(target, target)
            # Store both digests, so that either version counts as unmodified after a crash.
            with write_atomically(digests_path) as file:
                old_digest = current_digest if is_unmodified else ""
                file.write(f"{old_digest} {compute_digest(staged)}".encode())
            staged.replace(target)

    def _get_digests_path(self, table_name: str) -> Path:
        return self._state_directory / f"{table_name}.digests"

    def _recover_directory(self) -> None:
        """Finish or roll back each interrupted replacement, and delete all staging directories."""
        for replaced in list(self._replaced_root.iterdir()):
            if os.path.lexists(self.path / replaced.name):
                self._remove_replaced_results(replaced)
            else:
                replaced.rename(self.path / replaced.name)
        shutil.rmtree(self.staging_root.parent, ignore_errors=True)

    def _remove_replaced_results(self, replaced: Path) -> None:
        """Delete the old results, and move the user's files among them to the new directory."""
        if manifest := Manifest.read_from(replaced):
            manifest.remove_unmodified_files(replaced)
        _merge_directory(replaced, self.path / replaced.name)


def get_stem(path: Path) -> str:
    """Return the name without its suffix. A directory, such as 2026.03.01, has no suffix."""
    return path.name if path.is_dir() else path.stem


def _merge_directory(source: Path, destination: Path) -> None:
    """Move the contents of `source` into `destination` without overwriting, and delete `source`."""
    for entry in list(source.iterdir()):
        target = destination / entry.name
        if not os.path.lexists(target):
            entry.rename(target)
        elif entry.is_dir() and target.is_dir() and not entry.is_symlink():
            _merge_directory(entry, target)
        else:
            _back_up_edited_file(entry, target)
    source.rmdir()


def _back_up_edited_file(edited_path: Path, result_path: Path) -> None:
    """Rename `edited_path` to STEM.edited-N.SUFFIX next to `result_path`."""
    candidates = (result_path.with_stem(f"{result_path.stem}.edited-{n}") for n in count(1))
    backup_path = edited_path.rename(next(path for path in candidates if not os.path.lexists(path)))
    warnings.warn(
        f"{result_path} had been edited; that version is now {backup_path.name}", stacklevel=2
    )


def _choose_unique_names(paths: Mapping[str, str], reserved: Iterable[str]) -> dict[str, str]:
    """Return a unique name for each key of `paths`: clip, gate-clip or clip-1f3a9c0b77e2.

    The stem is tried first, then with more and more parent directories, then with a hash.
    """
    used_names = set(map(_normalize_name, reserved))
    names: dict[str, str] = {}
    for parent_count in range(_MAX_PARENTS_IN_NAME + 1):
        candidates = {
            key: _make_name(path, parent_count) for key, path in paths.items() if key not in names
        }
        name_counts = Counter(map(_normalize_name, candidates.values()))
        for key, name in candidates.items():
            normalized = _normalize_name(name)
            if name_counts[normalized] == 1 and normalized not in used_names:
                names[key] = name
                used_names.add(normalized)
    for key, path in paths.items():
        digest = os.fsencode(key)
        while key not in names:
            digest = hashlib.sha256(digest).digest()
            name = f"{_make_name(path, 0)}-{digest[:6].hex()}"
            if (normalized := _normalize_name(name)) not in used_names:
                names[key] = name
                used_names.add(normalized)
    return names


def _make_name(input_name: str, parent_count: int) -> str:
    path = Path(os.path.normpath(Path(input_name).absolute()))
    parent_names = path.parent.parts[1:][-parent_count:] if parent_count else ()
    return "-".join((*parent_names, get_stem(path)))[-_MAX_NAME_LENGTH:].strip(". ") or "input"


def _normalize_name(name: str) -> str:
    """Fold case and Unicode form, since results may end up on a file system that ignores both."""
    return unicodedata.normalize("NFC", name).casefold()
