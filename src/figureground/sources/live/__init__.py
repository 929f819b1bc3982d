"""Live sources: network streams, webcams and RealSense cameras."""

from functools import partial
from pathlib import Path

from figureground._config.source import SourceOptions
from figureground.errors import SettingError
from figureground.sources.base import FrameReader, ReadErrorLog
from figureground.sources.live.reader import LiveReader
from figureground.sources.live.realsense import RealSenseConnection
from figureground.sources.live.streams import URL_PATTERN, V4L_DEVICE_PATTERN, open_url, open_webcam


def is_camera(name: str) -> bool:
    """Return whether `name` has the syntax of a URL or camera name, without checking for files."""
    if URL_PATTERN.match(name) or V4L_DEVICE_PATTERN.fullmatch(name):
        return True
    return name.partition(":")[0] in ("webcam", "realsense")


def open_camera(name: str, options: SourceOptions, error_log: ReadErrorLog) -> FrameReader | None:
    """Open the URL or camera `name`, or return None if `name` is a path.

    An existing file or directory takes precedence over a camera of the same name.
    """
    if not is_camera(name):
        return None
    if not URL_PATTERN.match(name) and (Path(name).is_file() or Path(name).is_dir()):
        return None
    for option in ("depth", "right", "color_topic", "depth_topic"):
        if getattr(options, option) is not None:
            raise SettingError(f"{option} applies only to recordings, not to a URL or a camera")
    prefix, _, device = name.partition(":")
    if prefix == "realsense":
        return LiveReader(name, partial(RealSenseConnection, device, options.depth_unit), error_log)
    if prefix == "webcam" or V4L_DEVICE_PATTERN.fullmatch(name):
        return open_webcam(name, error_log, options.threads)
    return open_url(name, error_log, options.threads)
