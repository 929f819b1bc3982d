"""The base classes of all outputs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import override

import av

from figureground.errors import FileError
from figureground.frame import Frame, Mask
from figureground.tracking import Findings


class OutputTarget:
    """A file or directory that a run writes. Constructing one does not touch the file system.

    Parameters
    ----------
    path
        The output path.
    """

    is_directory = False

    def __init__(self, path: Path) -> None:
        self.path = path

    def list_existing_files(self) -> list[Path]:
        """Return the files that writing this output would replace."""
        return [self.path] if self.path.exists() else []


class Sink(OutputTarget, ABC):
    """An output that receives the results of every frame, in order.

    A sink must not create or replace a file before the first call to `write`.

    Attributes
    ----------
    needs_images : bool
        Whether `write` uses `frame` and `mask`. If so, it runs on a writer thread. If not, it runs
        on the pipeline's thread, and no frames are buffered for it.
    needs_findings : bool
        Whether `write` uses `findings`. If so, the run tracks objects, and each call is delayed
        until the frame's findings are final.
    """

    needs_images = True
    needs_findings = True

    @abstractmethod
    def write(self, frame: Frame | None, mask: Mask | None, findings: Findings | None) -> None:
        """Write the results of one frame.

        Parameters
        ----------
        frame, mask
            The input frame and its foreground mask. None if `needs_images` is False.
        findings
            The tracking results. None if `needs_findings` is False, or there is no `Monitor`.
        """

    @abstractmethod
    def close(self) -> None:
        """Finalize the output, so that everything written so far is readable."""


class DirectorySink(Sink):
    """A sink that writes many files into a directory, and leaves unrelated files in place."""

    is_directory = True

    @staticmethod
    @abstractmethod
    def is_output_filename(filename: str) -> bool:
        """Return whether this type of sink writes files named like `filename`."""

    @override
    def list_existing_files(self) -> list[Path]:
        if not self.path.is_dir():
            return []
        return sorted(file for file in self.path.iterdir() if self.is_output_filename(file.name))

    def prepare_directory(self) -> None:
        """Create the directory, and delete an earlier run's files so that the two do not mix."""
        with wrap_write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            for stale_file in self.list_existing_files():
                stale_file.unlink()


@contextmanager
def wrap_write_errors(path: Path) -> Iterator[None]:
    """Re-raise an OS or FFmpeg error, such as a full disk, as a `FileError` that names `path`."""
    try:
        yield
    except (OSError, av.FFmpegError) as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error
