"""The TUM RGB-D layout, in which each line of rgb.txt and depth.txt has a timestamp and a path."""

import math
import warnings
from pathlib import Path
from typing import NamedTuple

from figureground._config.source import SourceOptions
from figureground.errors import InputError
from figureground.frame import CameraModel, Intrinsics
from figureground.sources.base import DEFAULT_FPS, ReadErrorLog, convert_unix_time
from figureground.sources.images.sequence import ImageFileStream
from figureground.sources.paths import find_entry, sort_paths_naturally
from figureground.sources.rgbd.calibration import RgbdCalibration
from figureground.sources.rgbd.reader import RgbdReader
from figureground.sources.video.timestamps import MIN_FRAME_INTERVAL, estimate_frame_rate

# Meters per raw depth value.
TUM_DEPTH_UNIT = 1 / 5000
# The benchmark's authors recommend these intrinsics for the registered images of all its Kinects.
FREIBURG_CAMERA = CameraModel(Intrinsics(525, 525, 319.5, 239.5), 640, 480)
# A timestamp that is farther than this from the middle entry's timestamp is corrupt.
MAX_RECORDING_SECONDS = 86_400


class TumEntry(NamedTuple):
    """One line of a list file. The timestamp is kept as text, for error messages."""

    timestamp: str
    file: Path


def find_color_list(directory: Path) -> Path | None:
    """Return the path of rgb.txt in `directory`, or None if there is none."""
    list_file = find_entry(directory, "rgb.txt")
    return list_file if list_file.is_file() else None


def open_tum(directory: Path, options: SourceOptions, error_log: ReadErrorLog) -> RgbdReader | None:
    """Open `directory`, or return None if it does not have the TUM RGB-D layout."""
    if not (color_list := find_color_list(directory)):
        return None
    depth_list = find_entry(directory, "depth.txt")
    color_stream = _open_list_file(color_list, error_log)
    depth_stream = _open_list_file(depth_list, error_log) if depth_list.is_file() else None
    camera = FREIBURG_CAMERA if b"freiburg" in color_list.read_bytes() else None
    calibration = RgbdCalibration(str(depth_list), options.depth_unit or TUM_DEPTH_UNIT, camera)
    return RgbdReader(color_stream, depth_stream, calibration, error_log)


def _open_list_file(list_file: Path, error_log: ReadErrorLog) -> ImageFileStream:
    entries, comments = _parse_list_file(list_file)
    files = _index_files_by_timestamp(entries, error_log)
    timestamps = sorted(files)
    _report_unlisted_images(list_file, entries, comments, error_log)

    sorted_files = [files[timestamp] for timestamp in timestamps]
    stream = ImageFileStream(sorted_files, error_log, list_file.parent)
    stream.files = [*stream.files, list_file]
    stream.times = [timestamp - timestamps[0] for timestamp in timestamps]
    stream.first_timestamp, stream.started_at = timestamps[0], convert_unix_time(timestamps[0])
    stream.fps = estimate_frame_rate(timestamps) or DEFAULT_FPS
    return stream


def _parse_list_file(list_file: Path) -> tuple[dict[str, TumEntry], dict[str, str]]:
    """Return the entries and the comment lines, both keyed by "line N of FILE" for messages."""
    entries, comments = {}, {}
    lines = list_file.read_text("utf-8-sig", "replace").splitlines()
    for line_number, line in enumerate(lines, 1):
        location = f"line {line_number} of {list_file}"
        if line.lstrip().startswith("#"):
            comments[location] = line
        elif entry := _parse_entry(line, list_file):
            entries[location] = entry
        elif line.strip():
            raise InputError(f"{location} should contain a timestamp and a file name")
    if not entries:
        raise InputError(f"{list_file} lists no images")
    return entries, comments


def _parse_entry(line: str, list_file: Path) -> TumEntry | None:
    try:
        timestamp, name = line.split(maxsplit=1)
        if not math.isfinite(float(timestamp)):
            return None
        return TumEntry(timestamp, _resolve_image_path(name, list_file))
    except ValueError:
        return None


def _resolve_image_path(name: str, list_file: Path) -> Path:
    # A list that was written on Windows uses backslashes.
    return list_file.parent / name.strip().replace("\\", "/")


def _index_files_by_timestamp(
    entries: dict[str, TumEntry], error_log: ReadErrorLog
) -> dict[float, Path]:
    """Map timestamps to files, reporting and skipping duplicate or corrupt timestamps."""
    # If most images are named by their timestamp, as in the benchmark, a mismatch is corruption.
    uses_timestamp_names = 2 * sum(map(_is_named_by_timestamp, entries.values())) > len(entries)
    files: dict[float, Path] = {}
    for location, entry in entries.items():
        timestamp, file = entry
        if uses_timestamp_names and not _is_named_by_timestamp(entry):
            error_log.report_error(
                f"{location} was skipped: its timestamp {timestamp} does not match {file.name}"
            )
        elif files.setdefault(float(timestamp), file) != file:
            error_log.report_error(f"{location} was skipped: it repeats the timestamp {timestamp}")
    return files


def _is_named_by_timestamp(entry: TumEntry) -> bool:
    # Compared as numbers, because a recorder may round differently or drop trailing zeros.
    try:
        return abs(float(entry.file.stem) - float(entry.timestamp)) < MIN_FRAME_INTERVAL
    except ValueError:
        return False


def _report_unlisted_images(
    list_file: Path, entries: dict[str, TumEntry], comments: dict[str, str], error_log: ReadErrorLog
) -> None:
    """Report images that `list_file` omits, which are the only evidence of missing lines."""
    listed_files = {entry.file for entry in entries.values()}
    middle_entry = list(entries.values())[len(entries) // 2]
    image_directory = middle_entry.file.parent
    # Images in the same directory as the list file may belong to either rgb.txt or depth.txt.
    if image_directory == list_file.parent or not image_directory.is_dir():
        return
    files = sort_paths_naturally(image_directory.iterdir())
    image_suffix = middle_entry.file.suffix
    unlisted_files = {file for file in files if file.suffix == image_suffix} - listed_files
    for location, comment in comments.items():
        if (file := _resolve_image_path(comment.split()[-1], list_file)) in unlisted_files:
            unlisted_files.remove(file)
            # A line that was commented out on purpose is still a valid entry after the #.
            entry = _parse_entry(comment.lstrip("# \t"), list_file)
            if (
                entry is None
                or abs(float(entry.timestamp) - float(middle_entry.timestamp))
                > MAX_RECORDING_SECONDS
            ):
                error_log.report_error(
                    f"{location} was skipped: it names {file.name}, but is a malformed comment"
                )
    if unlisted_files:
        # Not a read error, because a truncated list looks like one that was shortened on purpose.
        warnings.warn(
            f"{list_file} omits {len(unlisted_files):,} of the images, such as "
            f"{min(unlisted_files)}",
            stacklevel=2,
        )
