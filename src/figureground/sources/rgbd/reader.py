"""Frame readers that synchronize two image streams: color and depth, or left and right.

Images are matched by their timestamp or index in the recording, never by their decoding order, so
a missing image in one stream affects only that frame.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple, override

from figureground.errors import InputError
from figureground.frame import Frame
from figureground.sources.base import (
    FrameReader,
    ImageStream,
    ReadErrorLog,
    SkipPredicate,
    TimedImage,
)
from figureground.sources.rgbd.calibration import RgbdCalibration

# In frame periods. Slightly more than half a period, because containers round their timestamps.
SYNC_TOLERANCE = 0.55
# In frame periods. The two sensors of a device expose at different times, and timestamps jitter.
DEVICE_SYNC_TOLERANCE = 0.75
# In seconds. The streams of a device start and stop at slightly different times.
DEVICE_MAX_OVERHANG = 1.0


class MultiStreamReader(FrameReader):
    """A reader that owns image streams. The first one provides its name and frame count."""

    def __init__(self, *streams: ImageStream) -> None:
        self._streams = streams
        self.name = streams[0].name
        self.frame_count = streams[0].frame_count
        self.started_at = streams[0].started_at
        self.fps = next((stream.fps for stream in streams if stream.fps), None)
        self.paths = list(dict.fromkeys(path for stream in streams for path in stream.paths))
        self.files = list(dict.fromkeys(file for stream in streams for file in stream.files))

    @override
    def close(self) -> None:
        for stream in self._streams:
            stream.close()


class RgbdReader(MultiStreamReader):
    """Yields one frame per color image, or per depth image if there is no color stream."""

    def __init__(
        self,
        color_stream: ImageStream | None,
        depth_stream: ImageStream | None,
        calibration: RgbdCalibration,
        error_log: ReadErrorLog,
    ) -> None:
        super().__init__(*filter(None, (color_stream, depth_stream)))
        self._color_stream = color_stream
        self._depth_stream = depth_stream
        self._calibration = calibration
        self._error_log = error_log

    @override
    def read_frames(self, should_skip: SkipPredicate) -> Iterator[Frame]:
        make_frame = self._calibration.make_frame
        if self._color_stream and self._depth_stream:
            for (index, time, color), depth_match in synchronize_streams(
                self._color_stream, self._depth_stream, should_skip, self._error_log
            ):
                yield make_frame(index, time, color, depth_match.image if depth_match else None)
        elif self._color_stream:
            for index, time, color in self._color_stream.read_images(should_skip):
                yield make_frame(index, time, color, None)
        elif self._depth_stream:
            for index, time, depth in self._depth_stream.read_images(should_skip):
                yield make_frame(index, time, None, depth)


class SyncParams(NamedTuple):
    """How two streams are matched. Distances are in seconds if `uses_time`, or else in frames."""

    uses_time: bool
    tolerance: float
    """The maximum distance between matched images."""
    max_overhang: float
    """The maximum distance by which one stream may outlast the other without an error."""
    offset: float = 0
    """The start of the secondary stream relative to the start of the primary stream."""

    def get_position(self, index: int, time: float | None) -> float:
        """Return the coordinate by which an image is matched: its `time` or its `index`."""
        return time if self.uses_time and time is not None else index


def synchronize_streams(
    primary: ImageStream,
    secondary: ImageStream,
    should_skip: SkipPredicate,
    error_log: ReadErrorLog,
) -> Iterator[tuple[TimedImage, TimedImage | None]]:
    """Yield each `primary` image with the nearest `secondary` image within tolerance, or None."""
    sync = _select_sync_params(primary, secondary)
    primary_images = primary.read_images(should_skip)
    if (first_image := next(primary_images, None)) is None:
        return
    # The position of the current primary image, in the coordinates of the secondary stream.
    target = sync.get_position(first_image.frame_index, first_image.time) - sync.offset
    min_position = target - sync.tolerance
    candidates = secondary.read_images(
        lambda index, time: sync.get_position(index, time) < min_position
    )
    nearest, lookahead = next(candidates, None), next(candidates, None)
    if nearest is None:
        raise InputError(f"{secondary.name} contains no readable frame")

    def compute_delta(candidate: TimedImage) -> float:
        """Return the signed distance from `target`, which is positive for a later `candidate`."""
        return sync.get_position(candidate.frame_index, candidate.time) - target

    trailing_unmatched_count, has_any_match = 0, False
    for image in chain([first_image], primary_images):
        target = sync.get_position(image.frame_index, image.time) - sync.offset
        while lookahead and abs(compute_delta(lookahead)) < abs(compute_delta(nearest)):
            nearest, lookahead = lookahead, next(candidates, None)
        delta = compute_delta(nearest)
        trailing_unmatched_count = trailing_unmatched_count + 1 if delta < -sync.tolerance else 0
        is_match = abs(delta) <= sync.tolerance
        has_any_match |= is_match
        yield image, nearest if is_match else None

    if trailing_unmatched_count and compute_delta(nearest) < -sync.max_overhang:
        error_log.report_error(
            f"{secondary.name} ends before {primary.name}: "
            f"no depth for the last {trailing_unmatched_count:,} of the frames",
            ignore_limit=True,
        )
    elif compute_delta(nearest) > sync.max_overhang and not has_any_match:
        error_log.report_error(
            f"{secondary.name} does not overlap {primary.name} in time", ignore_limit=True
        )
    elif (
        primary.first_timestamp is None
        and lookahead
        and compute_delta(lookahead) > sync.max_overhang
    ):
        error_log.report_error(
            f"{primary.name} ends before {secondary.name}, "
            f"which was not used from frame {lookahead.frame_index + 1:,} on",
            ignore_limit=True,
        )


def _select_sync_params(primary: ImageStream, secondary: ImageStream) -> SyncParams:
    equal_counts = primary.frame_count == secondary.frame_count
    if primary.fps and secondary.fps:
        period = 1 / min(primary.fps, secondary.fps)
        if primary.first_timestamp is not None and secondary.first_timestamp is not None:
            offset = secondary.first_timestamp - primary.first_timestamp
            return SyncParams(True, DEVICE_SYNC_TOLERANCE * period, DEVICE_MAX_OVERHANG, offset)
        # Equal frame counts at different rates indicate that one file declares the wrong rate.
        has_wrong_rate = primary.frame_count and equal_counts and primary.fps != secondary.fps
        if not has_wrong_rate:
            return SyncParams(True, SYNC_TOLERANCE * period, SYNC_TOLERANCE * period)
    elif not primary.fps and not secondary.fps and not equal_counts:
        raise InputError(
            f"images are paired by index, but the image count is {primary.frame_count} in "
            f"{primary.name} and {secondary.frame_count} in {secondary.name}; remove the unpaired "
            "images"
        )
    return SyncParams(False, SYNC_TOLERANCE, SYNC_TOLERANCE)
