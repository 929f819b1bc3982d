"""ROS 1 bags, ROS 2 bags, MCAP files, and the RealSense recordings that use these formats."""

from pathlib import Path

from figureground._config.source import SourceOptions
from figureground.errors import require_extra
from figureground.sources.base import FrameReader, ReadErrorLog

BAG_SUFFIXES = (".bag", ".bag.active", ".db3", ".mcap")


def is_bag(path: Path) -> bool:
    """Return whether `path` has the suffix of a bag file, or is a ROS 2 bag directory."""
    if path.is_dir():
        return (path / "metadata.yaml").is_file() and any(
            ".db3" in file.suffixes or ".mcap" in file.suffixes for file in path.iterdir()
        )
    return path.name.endswith(BAG_SUFFIXES)


def open_bag(path: Path, options: SourceOptions, error_log: ReadErrorLog) -> FrameReader | None:
    """Open `path`, or return None if it is not a bag. Bags require the ``ros`` extra."""
    if not is_bag(path):
        return None
    with require_extra("ros", f"reading {path}"):
        from figureground.sources.ros.reader import create_bag_reader
    return create_bag_reader(path, options, error_log)
