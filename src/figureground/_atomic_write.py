"""Atomic file writes: the destination is either replaced completely or left unchanged."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from figureground.errors import FileError


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the `with` block raises no exception.

    A device or a pipe, such as /dev/null, is written directly and never replaced. Any `OSError`
    is raised as a `FileError`.
    """
    try:
        is_special = path.exists() and not path.is_file()
        real_path = Path(os.path.realpath(path))
        with path.open("wb") if is_special else _replace_on_success(real_path) as file:
            yield file
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def _replace_on_success(target: Path) -> Iterator[BinaryIO]:
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.parent / f".{uuid.uuid4().hex}.part"
    try:
        with temporary_path.open("xb") as file:
            # Keep the target's permissions. This fails if the target does not exist yet, or if
            # the file system has no permissions.
            with suppress(OSError):
                shutil.copymode(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
