"""Dataset discovery: find the labeled sequences in directory trees and among the scenes."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from figureground import scenes
from figureground.errors import InputError, MissingFileError, SettingError
from figureground.evaluation.sequences import (
    DirectorySequence,
    LabeledSequence,
    SceneSequence,
    find_ground_truth_files,
    list_directory,
)
from figureground.sources import redact_name
from figureground.sources.paths import find_entry, find_stream_path

type DatasetSpec = str | os.PathLike[str] | scenes.Scene

_LAYOUT_HINT = (
    "a sequence is a directory with input/ or input.mp4, and numbered masks in groundtruth/"
)


@dataclass
class Dataset:
    sequences: list[LabeledSequence] = field(default_factory=list)
    skip_reasons: list[str] = field(default_factory=list)
    """A message for each sequence that lacks its video or its ground truth."""


def find_dataset(specs: DatasetSpec | Iterable[DatasetSpec]) -> Dataset:
    """Collect the sequences of directories, `Scene` objects, "scene:NAME" and "scene:short"."""
    dataset = Dataset()
    for spec in [specs] if isinstance(specs, str | os.PathLike | scenes.Scene) else specs:
        if isinstance(spec, scenes.Scene):
            dataset.sequences.append(SceneSequence(spec))
        elif isinstance(spec, str) and spec.startswith("scene:"):
            name = spec.removeprefix("scene:")
            names = scenes.SHORT_SCENES if name == "short" else [name]
            dataset.sequences += [SceneSequence(scenes.make(name)) for name in names]
        else:
            _add_directory_tree(dataset, spec)
    if not dataset.sequences:
        raise SettingError("the dataset is empty: give a directory or a scene")
    name, count = Counter(sequence.full_name for sequence in dataset.sequences).most_common(1)[0]
    if count > 1:
        raise SettingError(f"{count} sequences are named {name}; give each once, or rename them")
    return dataset


def _add_directory_tree(dataset: Dataset, path: str | os.PathLike[str]) -> None:
    root = Path(path)
    if path == "" or not root.exists():
        raise MissingFileError(f"{redact_name(os.fspath(path)) or 'an empty path'} does not exist")
    if not root.is_dir():
        raise InputError(f"{root} is not a directory; {_LAYOUT_HINT}")
    sequence_count, skipped_count = len(dataset.sequences), len(dataset.skip_reasons)
    _search_directory(dataset, root, root, visited=set())
    if len(dataset.sequences) == sequence_count:
        reasons = "; ".join(dataset.skip_reasons[skipped_count:][:3]) or _LAYOUT_HINT
        raise InputError(f"{root} contains no sequence that can be scored: {reasons}")


def _search_directory(dataset: Dataset, root: Path, directory: Path, visited: set[Path]) -> None:
    if directory.resolve() in visited:  # Symbolic links may form a cycle.
        return
    visited.add(directory.resolve())
    video_path = find_stream_path(directory, "input")
    if video_path and find_ground_truth_files(directory):
        dataset.sequences.append(_make_sequence(root, directory, video_path))
    elif video_path:
        dataset.skip_reasons.append(f"{directory} has no masks in groundtruth/")
    elif find_entry(directory, "groundtruth").is_dir() or any(directory.glob("depth/*.png")):
        dataset.skip_reasons.append(f"{directory} has no input/ or input.mp4")
    else:
        for entry in list_directory(directory):
            if entry.is_dir():
                _search_directory(dataset, root, entry, visited)


def _make_sequence(root: Path, directory: Path, video_path: Path) -> DirectorySequence:
    relative_parts = directory.relative_to(root).parts
    # Unlike resolve(), abspath() keeps the name of a symbolic link.
    parts = Path(os.path.abspath(directory)).parts[1:]  # noqa: PTH100
    category = "/".join(relative_parts[:-1] or parts[-2:-1])
    # Precomputed masks may mirror the tree from above `root`, so also try up to category/name.
    min_length = len(relative_parts)
    max_length = min(max(min_length, 2), len(parts))
    mask_subdirectories = [
        Path(*parts[len(parts) - length :]) for length in range(max_length, min_length - 1, -1)
    ]
    return DirectorySequence(directory, video_path, category, mask_subdirectories)
