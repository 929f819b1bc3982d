"""Validation of output paths, before any frame is processed."""

import os
from collections.abc import Iterable, Mapping
from itertools import permutations
from pathlib import Path

from figureground.errors import ExistingFileError, FileError, SettingError
from figureground.outputs.base import OutputTarget, wrap_write_errors


def validate_output_targets(
    outputs: Mapping[str, OutputTarget], inputs: Iterable[Path], *, force: bool
) -> None:
    """Check that every output is writable, and overwrites nothing unintentionally.

    Parameters
    ----------
    outputs
        The outputs, by the name to use in error messages.
    inputs
        Every file and directory that the run reads.
    force
        Whether existing results may be overwritten. An input is never overwritten.

    Raises
    ------
    SettingError
        If an output collides with another output or with an input.
    ExistingFileError
        If an output exists and `force` is False.
    FileError
        If a path is read-only, or is a file where a directory is required or the reverse.
    """
    for (name, output), (other_name, other) in permutations(outputs.items(), 2):
        if _are_colliding(output, other):
            raise SettingError(f"{name} and {other_name} cannot both be written to {output.path}")

    inputs_by_id = {_get_file_id(path): path for path in inputs} if outputs else {}
    inputs_by_id.pop(None, None)
    for name, output in outputs.items():
        with wrap_write_errors(output.path):
            existing_files = output.list_existing_files()
        for path in (output.path, *existing_files):
            if input_path := inputs_by_id.get(_get_file_id(path)):
                raise SettingError(
                    f"{name} cannot be written to {path}: that is the input {input_path}"
                )
        _check_writable(output)
        if existing_files and not force:
            reason = "already contains results" if output.is_directory else "already exists"
            raise ExistingFileError(
                f"{output.path} {reason}; use --force (force=True in Python) to overwrite"
            )


def _are_colliding(output: OutputTarget, other: OutputTarget) -> bool:
    """Return whether both are the same file, or `output` is a file that is a parent of `other`."""
    path, other_path = (Path(os.path.realpath(target.path)) for target in (output, other))
    if path == other_path or (not output.is_directory and path in other_path.parents):
        return True
    return _get_file_id(path) is not None and _get_file_id(path) == _get_file_id(other_path)


def _get_file_id(path: Path) -> tuple[int, int] | None:
    """Return (device, inode), which all links to a file share, or None if there is no file."""
    try:
        # Resolving first handles "new/../input.mp4", where "new" does not exist yet.
        status = Path(os.path.realpath(path)).stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _check_writable(output: OutputTarget) -> None:
    path = output.path.absolute()
    with wrap_write_errors(output.path):
        existing_path = next(ancestor for ancestor in (path, *path.parents) if ancestor.exists())
    must_be_directory = output.is_directory or existing_path != path
    if existing_path.is_dir() != must_be_directory:
        reason = "is not a directory" if must_be_directory else "is a directory"
        raise FileError(f"cannot write {output.path}: {existing_path} {reason}")
    if not os.access(existing_path, os.W_OK):
        raise FileError(f"cannot write {output.path}: {existing_path} is read-only")
