"""Resolution of input names to files: glob expansion, natural sorting and dataset layouts.

The entries of a dataset directory are matched case-insensitively, so that a dataset is read the
same way on Linux as on Windows.
"""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from figureground._config.source import PathPatterns
from figureground.errors import MissingFileError
from figureground.sources.redaction import redact_name

# Metadata files that operating systems create. Hidden files are ignored too.
IGNORED_FILENAMES = frozenset({"thumbs.db", "desktop.ini"})

COLOR_STREAM_NAMES = ("input", "color", "rgb")
VIDEO_SUFFIXES = frozenset(
    {".264", ".265", ".3gp", ".asf", ".avi", ".dav", ".flv", ".h264", ".h265", ".hevc", ".m2ts"}
    | {".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv"}
    | {".ts", ".vob", ".webm", ".wmv", ".y4m"}
)


def find_paths(names: PathPatterns) -> list[Path]:
    """Expand `names` to existing paths. A list keeps its order; a glob is sorted naturally."""
    if not isinstance(names, str):
        return [path for name in names for path in find_paths(name)]
    # An existing path is never treated as a pattern. Path("") would be the working directory.
    if names and Path(names).exists():
        return [Path(names)]
    if names and (paths := sort_paths_naturally(_expand_glob(Path(names)))):
        return paths
    # Brackets are far more often part of a literal name than of a pattern.
    reason = "matches no file" if "*" in names or "?" in names else "does not exist"
    raise MissingFileError(f"{redact_name(names) or 'an empty path'} {reason}")


def _expand_glob(pattern: Path) -> Iterable[Path]:
    """Expand `pattern`, treating its existing parent directories as literals, brackets included."""
    root = next((parent for parent in pattern.parents if parent.is_dir()), Path(pattern.anchor))
    # Unlike Path.glob, glob.iglob does not descend into hidden directories.
    matches = glob.iglob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    return (root / name for name in matches)


def sort_paths_naturally(paths: Iterable[Path]) -> list[Path]:
    """Sort `paths` so that 2.png precedes 10.png, omitting hidden files and `IGNORED_FILENAMES`."""
    visible_paths = (
        path
        for path in paths
        if not path.name.startswith(".") and path.name.lower() not in IGNORED_FILENAMES
    )
    return sorted(
        visible_paths,
        key=lambda path: (_make_sort_key(str(path.parent)), _make_sort_key(path.stem), path),
    )


def _make_sort_key(name: str) -> list[str | float]:
    """Split `name` into alternating text and numbers."""
    # A Unix timestamp is one decimal number: .25 precedes .5, unlike in a version number.
    if re.fullmatch(r"\d{9,}\.\d+", name):
        return ["", float(name), ""]
    tokens = re.split(r"(\d+)", name.casefold())
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)]


def find_dataset_layout(directory: Path) -> tuple[Path, Path | None] | None:
    """Return the color and depth paths of a CDnet or SBM-RGBD style `directory`.

    The depth path is None if there is no depth, and the result is None if there is no color.
    """
    candidates = (find_stream_path(directory, name) for name in COLOR_STREAM_NAMES)
    color_path = next(filter(None, candidates), None)
    return None if color_path is None else (color_path, find_stream_path(directory, "depth"))


def find_stream_path(directory: Path, name: str) -> Path | None:
    """Return the subdirectory called `name`, or else the video file whose stem is `name`."""
    if (image_directory := find_entry(directory, name)).is_dir():
        return image_directory
    files = sorted(directory.glob(f"{_make_case_insensitive_pattern(name)}.*"))
    videos = (file for file in files if file.suffix.lower() in VIDEO_SUFFIXES)
    return next((file for file in videos if file.stem.lower() == name), None)


def find_entry(directory: Path, name: str) -> Path:
    """Return `directory / name`, in the letter case that it has on disk if it exists."""
    exact_path = directory / name
    if exact_path.exists():
        return exact_path
    return min(directory.glob(_make_case_insensitive_pattern(name)), default=exact_path)


def _make_case_insensitive_pattern(name: str) -> str:
    return "".join(f"[{letter.lower()}{letter.upper()}]" for letter in name)
