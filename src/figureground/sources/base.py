"""The interfaces that every input format implements, and the types that they share.

An `ImageStream` decodes one sequence of color or depth images. A `FrameReader` produces complete
frames, usually from one or two image streams. Both report recoverable damage to a `ReadErrorLog`.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple, Self

from figureground.errors import DamageWarning
from figureground.frame import Frame, Image, Planes

type Modality = Literal["color", "depth"]

type SkipPredicate = Callable[[int, float | None], bool]
"""Given a frame's index and time, return whether it precedes the requested start.

A reader may skip decoding such frames, except the last frame, which gives the duration.
"""

DEFAULT_FPS = 30.0
"""The frame rate that is assumed for a recording that has timestamps but declares no rate."""

# A clock that counts from power-on, or was never set, gives dates before the year 2000.
PLAUSIBLE_UNIX_TIMES = range(946_684_801, 2**32)

# Bounds the console output and the memory that a badly damaged recording causes.
MAX_LOGGED_ERRORS = 20


def convert_unix_time(timestamp: float) -> datetime | None:
    """Convert `timestamp` to a UTC datetime, or return None if it is not a plausible Unix time."""
    if int(timestamp) not in PLAUSIBLE_UNIX_TIMES:
        return None
    return datetime.fromtimestamp(timestamp, UTC)


class ReadErrorLog:
    """Collects the recoverable read errors of a source, which `Source.losses` exposes.

    Each stored error is also issued as a `DamageWarning`, for callers that never read the log.
    """

    def __init__(self) -> None:
        self._messages: list[str] = []
        self._omitted_count = 0

    def report_error(self, message: str, *, ignore_limit: bool = False) -> None:
        """Store `message`. Past `MAX_LOGGED_ERRORS` it is only counted, unless `ignore_limit`."""
        if len(self._messages) < MAX_LOGGED_ERRORS or ignore_limit:
            self._messages.append(message)
            warnings.warn(message, DamageWarning, stacklevel=2)
        else:
            self._omitted_count += 1

    def get_messages(self) -> tuple[str, ...]:
        """Return the stored messages, followed by the number of omitted ones if there are any."""
        if not self._omitted_count:
            return tuple(self._messages)
        return (*self._messages, f"{self._omitted_count:,} more read errors are not listed")


class ImageSize(NamedTuple):
    """The dimensions of an image in pixels, which print as ``640×480``."""

    width: int
    height: int

    @classmethod
    def from_image(cls, image: Image | Planes | Frame) -> Self:
        shape = image.y.shape if isinstance(image, Planes) else image.shape
        return cls(shape[1], shape[0])

    def __str__(self) -> str:
        return f"{self.width}×{self.height}"


class TimedImage(NamedTuple):
    """One decoded image of a stream, in display orientation."""

    frame_index: int
    """The zero-based index, which also counts preceding images that could not be read."""
    time: float | None
    """Seconds since the first image of the stream."""
    image: Image | Planes


class ImageStream(ABC):
    """A sequence of color or depth images. Damaged images are reported and skipped.

    Attributes
    ----------
    name
        The name of the stream in messages.
    paths
        The files or directories that the user named.
    files
        Every file that is read.
    fps
        The nominal frame rate, or None if the images have no timestamps.
    frame_count
        The expected number of images, if known.
    first_timestamp
        The timestamp of the first image in seconds, if the color and depth streams of the
        recording share a clock.
    started_at
        The date and time of the first image, if known.
    """

    name: str
    paths: Sequence[Path] = ()
    files: Sequence[Path] = ()
    fps: float | None = None
    frame_count: int | None = None
    first_timestamp: float | None = None
    started_at: datetime | None = None

    @abstractmethod
    def read_images(self, should_skip: SkipPredicate) -> Iterator[TimedImage]:
        """Yield the images in presentation order."""

    @abstractmethod
    def close(self) -> None:
        """Release the underlying files."""


class FrameReader(ABC):
    """The format-specific part of a `Source`, whose attributes these are."""

    name: str
    fps: float | None = None
    frame_count: int | None = None
    started_at: datetime | None = None
    paths: Sequence[Path] = ()
    files: Sequence[Path] = ()
    live = False

    @property
    def dropped_count(self) -> int:
        """The number of camera frames that were discarded because the consumer was too slow."""
        return 0

    @abstractmethod
    def read_frames(self, should_skip: SkipPredicate) -> Iterator[Frame]:
        """Yield the frames in presentation order."""

    @abstractmethod
    def close(self) -> None:
        """Release the underlying files or connections."""

    def restart_clock(self) -> None:  # noqa: B027
        """Give the newest frame index 0 and time 0. A recording has a fixed start: a no-op."""

    def interrupt(self) -> None:  # noqa: B027
        """Cancel a blocking wait for the next frame. A recording never blocks: a no-op."""
