"""Sequences of still images as image streams."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import override

from figureground.errors import FileError, InputError
from figureground.frame import Image
from figureground.sources.base import (
    ImageSize,
    ImageStream,
    ReadErrorLog,
    SkipPredicate,
    TimedImage,
)
from figureground.sources.images.decoding import IMAGE_SUFFIXES, UnreadableImageError, read_image
from figureground.sources.paths import sort_paths_naturally


class IndexedImageStream(ImageStream):
    """A stream with random access by index, so that a damaged image affects no other.

    Attributes
    ----------
    times
        The time of each image in seconds since the first one, if the images have timestamps.
    """

    frame_count: int
    times: Sequence[float] | None = None

    def __init__(self, error_log: ReadErrorLog) -> None:
        self._error_log = error_log

    @override
    def read_images(self, should_skip: SkipPredicate) -> Iterator[TimedImage]:
        expected_size = None
        for index in range(self.frame_count):
            time = None if self.times is None else self.times[index]
            if index < self.frame_count - 1 and should_skip(index, time):
                continue
            try:
                image = self._read_image(index)
            except (UnreadableImageError, FileError) as error:
                if self.frame_count == 1:
                    raise
                self._error_log.report_error(f"frame {index + 1:,} was skipped: {error}")
                continue
            size = ImageSize.from_image(image)
            expected_size = expected_size or size
            if size != expected_size:
                raise InputError(
                    f"{self._get_image_name(index)} is {size}, but the preceding images are "
                    f"{expected_size}"
                )
            yield TimedImage(index, time, image)

    @abstractmethod
    def _read_image(self, index: int) -> Image:
        """Decode the image at `index`."""

    @abstractmethod
    def _get_image_name(self, index: int) -> str:
        """Return the name of the image at `index`, for error messages."""


class ImageFileStream(IndexedImageStream):
    """One image per file. If `directory` is given, it is the name of the stream."""

    def __init__(
        self, files: Sequence[Path], error_log: ReadErrorLog, directory: Path | None = None
    ) -> None:
        super().__init__(error_log)
        if not files:
            raise InputError(
                f"{directory} contains no images (PNG, JPEG, TIFF, BMP or similar); "
                "to concatenate videos, use a glob such as '*.mp4'"
            )
        self.files, self.frame_count = files, len(files)
        self.paths = [directory] if directory else files
        self.name = str(self.paths[0]) + (f" to {files[-1].name}" if self.paths[1:] else "")

    @override
    def close(self) -> None:
        """Do nothing, because no file stays open between images."""

    @override
    def _read_image(self, index: int) -> Image:
        return read_image(self.files[index])

    @override
    def _get_image_name(self, index: int) -> str:
        return str(self.files[index])


def is_image(path: Path) -> bool:
    """Return whether `path` has the suffix of an image file and is not a directory."""
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir()


def open_image_directory(directory: Path, error_log: ReadErrorLog) -> ImageFileStream:
    """Open the images in `directory`, in natural sort order."""
    files = sort_paths_naturally(filter(is_image, directory.iterdir()))
    return ImageFileStream(files, error_log, directory)
