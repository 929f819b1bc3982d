"""Frame sources: video files, image sequences, RGB-D recordings, ROS bags and live cameras."""

from typing import Any

from figureground._config.source import InputSpec, SourceOptions, normalize_input
from figureground.errors import Error, FileError, SettingError
from figureground.sources.base import ReadErrorLog
from figureground.sources.factory import open_reader
from figureground.sources.images.decoding import read_image
from figureground.sources.live import is_camera as is_camera
from figureground.sources.redaction import redact_name as redact_name
from figureground.sources.redaction import redact_text as redact_text
from figureground.sources.source import Source

__all__ = ["Source", "SourceOptions", "open", "read_image"]


def open(input: InputSpec | None = None, **options: Any) -> Source:
    """Open a recording or a camera for a single pass over its frames.

    Parameters
    ----------
    input : path, str or sequence of paths, optional
        A video, ROS bag, depth camera recording, directory, image or TIFF stack; a glob pattern
        or list of such files, which are concatenated into one recording; a URL; or a camera name
        such as ``webcam:0`` or ``realsense``. It may be omitted if `depth` is given.
    **options
        The fields of `SourceOptions`: `depth`, `depth_unit`, `fps`, `right`, `side_by_side`,
        `calibration`, `max_disparity`, `color_topic`, `depth_topic`, `start`, `end` and
        `threads`.

    Returns
    -------
    Source
        An iterable of `Frame` objects, which is also a context manager.

    Raises
    ------
    SettingError
        If an option is invalid or does not apply to `input`.
    FileError
        If a file is missing or cannot be read.
    InputError
        If the content of a file is unsupported or too damaged to open.
    CameraError
        If a camera or URL is unreachable or rejects the connection.
    MissingExtraError
        If the format requires an optional dependency that is not installed.
    """
    source_options = SourceOptions.validate_options(options)
    names = normalize_input(input)
    name_list = names if isinstance(names, tuple) else [names or ""]
    if isinstance(input, int) or not all(isinstance(name, str) for name in name_list):
        raise SettingError(
            "input should be a path, a list of paths, a URL or a camera name such as "
            f"'webcam:0', not {type(input).__name__}"
        )
    error_log = ReadErrorLog()
    try:
        reader = open_reader(names, source_options, error_log)
    except Error:
        raise
    except OSError as error:
        name = redact_name(str(error.filename or names))
        reason = error.strerror or redact_text(str(error))
        raise FileError(f"cannot read {name}: {reason}") from None
    try:
        return Source(reader, error_log, source_options)
    except BaseException:
        reader.close()
        raise
