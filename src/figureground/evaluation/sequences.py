"""Labeled sequences: directories in the CDnet or SBM-RGBD layout, and simulated scenes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, override

import numpy as np

from figureground import sources
from figureground._subtractor.validation import describe_size
from figureground.errors import InputError, make_read_error
from figureground.frame import Frame, Mask
from figureground.scenes import Scene
from figureground.sources.images.decoding import IMAGE_SUFFIXES
from figureground.sources.paths import find_entry, find_stream_path

_IS_NONSTANDARD_LABEL = ~np.isin(np.arange(256), (0, 50, 85, 170, 255))
_OUTSIDE_ROI_LABEL = 85


class LabeledFrame(NamedTuple):
    number: int
    """The frame number in the sequence's own numbering, which usually starts at 0 or 1."""
    frame: Frame
    truth: Mask | None
    """The ground truth, or None if the frame is not scored."""


class LabeledSequence(ABC):
    """A video with ground truth for some of its frames.

    Attributes
    ----------
    mask_subdirectories
        The relative paths at which to look for this sequence under a root of precomputed masks.
    notes, read_errors
        Messages about irregularities that were tolerated, and about unreadable input. They are
        filled during iteration.
    """

    def __init__(
        self, category: str, name: str, mask_subdirectories: Sequence[Path], has_depth: bool
    ) -> None:
        self.category, self.name = category, name
        self.mask_subdirectories, self.has_depth = mask_subdirectories, has_depth
        self.notes: list[str] = []
        self.read_errors: list[str] = []

    @property
    def full_name(self) -> str:
        return f"{self.category}/{self.name}"

    @property
    @abstractmethod
    def first_frame_number(self) -> int: ...

    @property
    @abstractmethod
    def scored_frame_numbers(self) -> Sequence[int]:
        """The numbers of the scored frames, in ascending order."""

    @abstractmethod
    def iter_frames(self, *, depth: bool) -> Generator[LabeledFrame, None, None]:
        """Yield every frame up to the last scored one. Unless `depth`, depth may be omitted."""


class SceneSequence(LabeledSequence):
    def __init__(self, scene: Scene) -> None:
        name = f"{scene.name}-seed{scene.seed}" if scene.seed else scene.name
        super().__init__("scenes", name, [Path("scenes", name), Path(name)], has_depth=True)
        self._scene = scene

    @property
    @override
    def first_frame_number(self) -> int:
        return 1

    @property
    @override
    def scored_frame_numbers(self) -> range:
        return range(self._scene.scored.start + 1, self._scene.scored.stop + 1)

    @override
    def iter_frames(self, *, depth: bool) -> Generator[LabeledFrame, None, None]:
        scored_numbers = self.scored_frame_numbers
        for number, frame in enumerate(self._scene, self.first_frame_number):
            yield LabeledFrame(number, frame, frame.truth if number in scored_numbers else None)


class DirectorySequence(LabeledSequence):
    def __init__(
        self, directory: Path, video_path: Path, category: str, mask_subdirectories: Sequence[Path]
    ) -> None:
        self._directory, self._video_path = directory, video_path
        self._depth_path = find_stream_path(directory, "depth")
        self._has_nonstandard_labels = False
        name = mask_subdirectories[0].name
        super().__init__(category, name, mask_subdirectories, self._depth_path is not None)

    @property
    @override
    def first_frame_number(self) -> int:
        if self._video_path.is_dir():
            return min(index_by_frame_number(list_directory(self._video_path)), default=1)
        # Video frames have no numbers: count from 1, unless the labels refer to frame 0.
        if 0 in self._ground_truth_files:
            return 0
        return 0 if self._temporal_roi and self._temporal_roi.start == 0 else 1

    @cached_property
    @override
    def scored_frame_numbers(self) -> list[int]:
        numbers = [
            number
            for number in self._ground_truth_files
            if self._temporal_roi is None or number in self._temporal_roi
        ]
        if not numbers:
            raise InputError(f"no mask is in the range of {self._directory / 'temporalROI.txt'}")
        return numbers

    @override
    def iter_frames(self, *, depth: bool) -> Generator[LabeledFrame, None, None]:
        remaining = set(self.scored_frame_numbers)
        with sources.open(self._video_path, depth=self._depth_path if depth else None) as source:
            numbers = self._list_image_numbers(source) if self._video_path.is_dir() else None
            first_number = self.first_frame_number
            outside_roi = None
            for read_count, frame in enumerate(source):
                number = first_number + frame.index if numbers is None else numbers[frame.index]
                if read_count == 0:
                    shape = frame.shape
                    outside_roi = self._read_outside_roi(shape)
                ground_truth = None
                if number in remaining:
                    ground_truth = self._read_ground_truth(number, shape, outside_roi)
                    remaining.remove(number)
                yield LabeledFrame(number, frame, ground_truth)
                if not remaining:
                    break
            self.read_errors = list(source.losses)
        if remaining:
            file = self._ground_truth_files[min(remaining)]
            others = f" (nor have {len(remaining) - 1:,} later masks)" if len(remaining) > 1 else ""
            raise InputError(f"{file} has no readable frame in {self._video_path}{others}")

    @cached_property
    def _ground_truth_files(self) -> dict[int, Path]:
        return find_ground_truth_files(self._directory)

    @cached_property
    def _temporal_roi(self) -> range | None:
        """The frame numbers in temporalROI.txt, which may extend past the end of the video."""
        file = find_entry(self._directory, "temporalROI.txt")
        if not file.exists():
            return None
        try:
            text = file.read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise make_read_error(str(file), error) from error
        match = re.fullmatch(r"\s*(\d{1,12})\s+(\d{1,12})\s*", text)
        if not match or int(match[1]) > int(match[2]):
            raise InputError(
                f"{file} should contain the first and last scored frame, as in '470 1700'"
            )
        return range(int(match[1]), int(match[2]) + 1)

    def _list_image_numbers(self, source: sources.Source) -> list[int]:
        """Return the frame number of each input image, in reading order."""
        images = [file for file in source.files if file.parent == self._video_path]
        numbers = {file: number for number, file in index_by_frame_number(images).items()}
        for file in images:
            if file not in numbers:
                raise InputError(f"{file} has no frame number in its name")
        return [numbers[file] for file in images]

    def _read_outside_roi(self, shape: tuple[int, ...]) -> Mask | None:
        """Return a mask that is 1 where ROI.bmp is black, or None if there is no usable ROI.bmp."""
        file = find_entry(self._directory, "ROI.bmp")
        if not file.exists():
            return None
        roi = np.atleast_3d(sources.read_image(file))
        if roi.shape[:2] != shape:
            self.notes.append(
                f"{file} is {describe_size(roi.shape)}, but the video is {describe_size(shape)}, "
                "so it was ignored; pixels with the ground-truth label 85 are still not scored"
            )
            return None
        if not roi.any():
            raise InputError(f"{file} is entirely black, so no pixel would be scored")
        return np.asarray(roi.max(axis=2) == 0, np.uint8)

    def _read_ground_truth(
        self, number: int, shape: tuple[int, ...], outside_roi: Mask | None
    ) -> Mask:
        file = self._ground_truth_files[number]
        ground_truth = read_mask(file, shape)
        if not self._has_nonstandard_labels and _IS_NONSTANDARD_LABEL.take(ground_truth).any():
            self._has_nonstandard_labels = True
            self.notes.append(
                f"{file} is the first mask with labels other than 0, 50, 85, 170 and 255; "
                "those below 50 count as background, and the others are not scored"
            )
        if outside_roi is None:
            return ground_truth
        return np.where(outside_roi, np.uint8(_OUTSIDE_ROI_LABEL), ground_truth)


def find_ground_truth_files(sequence_directory: Path) -> dict[int, Path]:
    """Return the masks in groundtruth/, by frame number."""
    directory = find_entry(sequence_directory, "groundtruth")
    return index_by_frame_number(list_directory(directory)) if directory.is_dir() else {}


def list_directory(directory: Path) -> list[Path]:
    """Return the entries that are not hidden, sorted by name."""
    try:
        return sorted(path for path in directory.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise make_read_error(str(directory), error) from error


def index_by_frame_number(files: Iterable[Path]) -> dict[int, Path]:
    """Return the images among `files` by the last number in their names, as in gt000123.png."""
    files_by_number: dict[int, Path] = {}
    for file in files:
        digit_groups = re.findall(r"\d+", file.stem)
        if digit_groups and file.suffix.lower() in IMAGE_SUFFIXES:
            number = int(digit_groups[-1])
            if files_by_number.setdefault(number, file) != file:
                raise InputError(
                    f"{files_by_number[number]} and {file} have the same frame number, {number}"
                )
    return dict(sorted(files_by_number.items()))


def read_mask(file: Path, shape: tuple[int, ...]) -> Mask:
    """Read a mask of `shape` (H, W), and reject any format that would give a wrong score."""
    if file.suffix.lower() in (".jpg", ".jpeg"):
        raise InputError(f"{file} is a JPEG, whose compression alters labels; save masks as PNG")
    mask = sources.read_image(file)
    if mask.dtype != np.uint8:
        raise InputError(f"{file} has dtype {mask.dtype}; save masks with 8 bits")
    if mask.ndim == 3:
        if (mask != mask[..., :1]).any():
            raise InputError(f"{file} is in color; save masks in grayscale, with foreground as 255")
        mask = mask[..., 0]
    if mask.shape != shape:
        raise InputError(
            f"{file} is {describe_size(mask.shape)}, but the video is {describe_size(shape)}"
        )
    if mask.max() == 1:
        raise InputError(f"{file} contains only 0 and 1; save foreground as 255")
    return mask
