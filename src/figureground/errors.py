"""Exceptions and warnings. Each exception subclasses both `Error` and the matching builtin."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = [
    "CameraError",
    "DamageWarning",
    "DeviceError",
    "Error",
    "ExistingFileError",
    "FileError",
    "InputError",
    "MissingExtraError",
    "MissingFileError",
    "SettingError",
    "StateError",
]

PACKAGES_WITHOUT_PYTHON_3_15_WHEELS = {
    "cuda": "numba-cuda",
    "ray": "ray",
    "realsense": "pyrealsense2",
    "ros": "lz4",
}
"""By extra. Environment markers in pyproject.toml make these extras empty on Python 3.15."""


class Error(Exception):
    """The base class of all exceptions that figureground raises."""


class SettingError(Error, ValueError):
    """A method name, setting or option is invalid."""


class InputError(Error, ValueError):
    """A frame, or the content of a file, is invalid."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """An input file or directory does not exist."""


class ExistingFileError(FileError, FileExistsError):
    """An output would overwrite an existing file, and that was not permitted."""


class CameraError(Error, ConnectionError):
    """A camera or network stream is unreachable, or rejects the connection."""


class StateError(Error, RuntimeError):
    """A call is invalid in the current state, such as `background()` before the first frame."""


class DeviceError(Error, RuntimeError):
    """A GPU is unavailable or has failed."""


class MissingExtraError(Error, ImportError):
    """An optional dependency of the requested feature is not installed."""


class DamageWarning(UserWarning):
    """Part of a recording is corrupt and was skipped. The rest was read."""


def make_read_error(description: str, error: OSError) -> FileError:
    """Convert an `OSError` from reading a file. `description` names the file in the message."""
    if isinstance(error, FileNotFoundError):
        return MissingFileError(f"{description} does not exist")
    return FileError(f"cannot read {description}: {error.strerror or error}")


@contextmanager
def require_extra(extra: str, feature: str) -> Iterator[None]:
    """Convert an `ImportError` to a `MissingExtraError` that says how to install `extra`."""
    try:
        yield
    except ImportError as error:
        instruction = f'in your clone of figureground, run: pip install ".[{extra}]"'
        package = PACKAGES_WITHOUT_PYTHON_3_15_WHEELS.get(extra)
        if package is not None and sys.version_info >= (3, 15):
            instruction = (
                f"it is unavailable on Python 3.15 and later, for which {package} has no wheel. "
                f"Switch to Python 3.14 and, {instruction}"
            )
        message = f"{feature} needs the {extra} extra ({error}); {instruction}"
        raise MissingExtraError(message) from error
