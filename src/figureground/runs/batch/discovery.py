"""Input discovery: expand files, directories and glob patterns into recordings."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from figureground.errors import Error, MissingFileError
from figureground.runs.batch.manifest import has_manifest
from figureground.runs.batch.output_directory import OutputDirectory
from figureground.sources import read_image, redact_name
from figureground.sources.images.sequence import is_image
from figureground.sources.images.tiff import is_tiff_stack, may_be_tiff_stack
from figureground.sources.paths import (
    VIDEO_SUFFIXES,
    find_dataset_layout,
    find_paths,
    sort_paths_naturally,
)
from figureground.sources.rgbd.tum import find_color_list
from figureground.sources.ros import is_bag


class BatchInput(NamedTuple):
    """One recording. A batch may have millions, so paths are `str`, which is smaller than Path."""

    name: str
    """The path as the user would write it, for messages and tables."""
    real_path: str
    """The path with symbolic links resolved, which is the input's unique key."""
    image_paths: tuple[str, ...] = ()
    """The selected files, if only some of a directory's images were given."""
    error_message: str | None = None
    """Set if discovery already shows that the input cannot be read."""


def discover_inputs(patterns: Iterable[str], output_directory: OutputDirectory) -> list[BatchInput]:
    """Return the recordings that `patterns` match, in order and without duplicates.

    A pattern that matches nothing gives an input with an `error_message`.
    """
    collector = _InputCollector(output_directory)
    for pattern in patterns:
        collector.add_pattern(pattern)
    return collector.finish_discovery()


class _InputCollector:
    def __init__(self, output_directory: OutputDirectory) -> None:
        self._output_directory = output_directory
        self._inputs: dict[str, BatchInput] = {}
        self._visited_directories: set[str] = set()
        self._images_by_directory: dict[Path, set[Path]] = defaultdict(set)
        self._ignored_count = 0
        self._first_ignored_file = Path()

    def add_pattern(self, pattern: str) -> None:
        try:
            paths = find_paths(pattern)
        except OSError as error:
            is_url = isinstance(error, MissingFileError) and "://" in pattern
            message = "a batch reads only files; use run for a URL" if is_url else str(error)
            self._inputs[pattern] = BatchInput(redact_name(pattern), pattern, error_message=message)
            return
        for path in paths:
            if self._output_directory.is_batch_output(path):
                if path == Path(pattern):
                    warnings.warn(f"ignored {path}, which is a batch output", stacklevel=2)
            elif path.is_dir():
                self._add_directory(path, is_only_match=len(paths) == 1)
            elif is_image(path) and not is_tiff_stack(path):
                self._images_by_directory[path.parent].add(path)
            else:
                self._add_input(path)

    def finish_discovery(self) -> list[BatchInput]:
        """Add one input per directory of matched images, and warn about the ignored files."""
        for directory, images in self._images_by_directory.items():
            image_paths = tuple(str(image.absolute()) for image in sort_paths_naturally(images))
            self._add_input(directory, image_paths)
        if self._ignored_count:
            remainder = f" and {self._ignored_count - 1:,} more" if self._ignored_count > 1 else ""
            warnings.warn(
                f"ignored {self._first_ignored_file}{remainder}: no video suffix, and not part of "
                "an image sequence. To read such a file, give its path or match it with a glob",
                stacklevel=2,
            )
        return list(self._inputs.values())

    def _add_directory(self, directory: Path, *, is_only_match: bool) -> None:
        has_inputs = self._search_directory(directory, include_images=True)
        if not has_inputs and is_only_match and not self._output_directory.is_same_path(directory):
            self._add_input(directory, error_message="the directory contains no recordings")

    def _search_directory(self, directory: Path, *, include_images: bool) -> bool:
        """Add the recordings in `directory` recursively, and return whether there were any."""
        if (real_path := os.path.realpath(directory)) in self._visited_directories:
            return True
        self._visited_directories.add(real_path)
        try:
            entries = sort_paths_naturally(directory.iterdir())
            if is_bag(directory):
                self._add_input(directory)
                return True
            dataset_entries = _find_dataset_entries(directory)
            other_entries = [entry for entry in entries if entry not in dataset_entries]
            files = [entry for entry in other_entries if not entry.is_dir()]
            subdirectories = [entry for entry in other_entries if entry.is_dir()]
        except OSError as error:
            message = f"cannot read the directory: {error.strerror or error}"
            self._add_input(directory, error_message=message)
            return True

        # In a dataset directory, the remaining images are ground truth.
        include_images = include_images and not dataset_entries
        images = [file for file in files if is_image(file)] if include_images else []
        has_stacks = bool(images) and is_tiff_stack(images[0])
        recordings = [
            file for file in files if _is_video(file) or (has_stacks and _may_be_stack(file))
        ]
        # Images next to videos are thumbnails, and a single image is a map or a mask.
        is_image_sequence = len(images) > 1 and not recordings
        if dataset_entries or is_image_sequence:
            self._add_input(directory)
        elif include_images:
            self._record_ignored_files(set(files).difference(recordings))
        for file in recordings:
            self._add_input(file)
        subdirectory_has_inputs = [
            self._search_directory(subdirectory, include_images=include_images)
            for subdirectory in subdirectories
            if not has_manifest(subdirectory)
        ]
        return bool(
            dataset_entries or is_image_sequence or recordings or any(subdirectory_has_inputs)
        )

    def _add_input(
        self, path: Path, image_paths: tuple[str, ...] = (), error_message: str | None = None
    ) -> None:
        real_path = os.path.realpath(path)
        batch_input = BatchInput(str(path), real_path, image_paths, error_message)
        self._inputs.setdefault(real_path, batch_input)

    def _record_ignored_files(self, files: Iterable[Path]) -> None:
        ignored = [file for file in files if not self._output_directory.is_batch_output(file)]
        if ignored and not self._ignored_count:
            self._first_ignored_file = min(ignored)
        self._ignored_count += len(ignored)


def _is_video(file: Path) -> bool:
    return file.suffix.lower() in VIDEO_SUFFIXES or is_bag(file)


def _may_be_stack(file: Path) -> bool:
    """Count an unreadable TIFF file as a stack, so that it fails instead of being ignored."""
    if may_be_tiff_stack(file):
        return True
    if file.suffix.lower() in (".tif", ".tiff"):
        try:
            read_image(file)
        except Error:
            return True
    return False


def _find_dataset_entries(directory: Path) -> list[Path]:
    """Return the entries that make `directory` one recording (as in CDnet or TUM RGB-D), if any."""
    if color_list := find_color_list(directory):
        return [color_list]
    dataset_entries = [entry for entry in find_dataset_layout(directory) or () if entry]
    # A directory named "input" may also be an ordinary directory of videos.
    if dataset_entries and dataset_entries[0].is_dir():
        input_files = list(dataset_entries[0].iterdir())
        if has_manifest(dataset_entries[0]) or any(map(_is_video, input_files)):
            return []
        return dataset_entries if any(map(is_image, input_files)) else []
    return dataset_entries
