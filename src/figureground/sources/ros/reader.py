"""A frame reader for the color and depth topics of a bag."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Self, override

from figureground._config.source import SourceOptions
from figureground.errors import InputError
from figureground.sources.base import (
    DEFAULT_FPS,
    ImageSize,
    ImageStream,
    ReadErrorLog,
    SkipPredicate,
    TimedImage,
    convert_unix_time,
)
from figureground.sources.images.decoding import UnreadableImageError
from figureground.sources.rgbd.calibration import RgbdCalibration, wrap_calibration_errors
from figureground.sources.rgbd.reader import RgbdReader
from figureground.sources.ros.bag import Bag, BagMessage, CorruptBagError
from figureground.sources.ros.decoding import MessageDecoder
from figureground.sources.ros.metadata import RosMetadata, create_metadata_reader
from figureground.sources.ros.topics import NO_TOPIC, select_topics, warn_modality_omitted
from figureground.sources.video.timestamps import Timeline, estimate_frame_rate

# The number of leading messages from which a topic's clock and frame rate are determined.
TIMESTAMP_SAMPLE_COUNT = 16
# In seconds. If the latencies of two topics differ by more, their capture clocks are unrelated.
MAX_LATENCY_DIFFERENCE = 1.0


class MissingCalibrationError(InputError):
    """Color and depth differ in size, and the bag lacks the calibration to register them."""


class TopicStream(ImageStream):
    """The images of one topic, timed by their capture times if usable, or else by their log times.

    It takes ownership of `metadata.bag`. With a separate open bag for each topic, the images of
    one topic never have to be queued while another is read.
    """

    frame_count: int

    def __init__(self, metadata: RosMetadata, topic: str, error_log: ReadErrorLog) -> None:
        path = metadata.bag.path
        self._metadata = metadata
        self._topic = topic
        self._error_log = error_log
        self.name = f"{topic} in {path}"
        self.paths, self.files = [path], sorted(path.iterdir()) if path.is_dir() else [path]
        self.frame_count = metadata.bag.count_messages(topic)

        self._capture_times: list[float] = []
        self._log_times: list[float] = []
        sampled_times = (
            (capture_time, message.log_time)
            for capture_time, message in metadata.read_timestamped_messages(topic)
            if message.content
        )
        with suppress(CorruptBagError):
            for capture_time, log_time in islice(sampled_times, TIMESTAMP_SAMPLE_COUNT):
                self._capture_times.append(capture_time)
                self._log_times.append(log_time)
        if not self._log_times:
            raise CorruptBagError(f"{self.name} is damaged, starting at its first image")
        # Some publishers leave the header timestamp at zero, or set it only once.
        distinct_count = len(set(self._capture_times) - {0})
        self._select_clock(use_capture_time=distinct_count >= min(len(self._capture_times), 2))

    def align_clocks(self, other: Self) -> None:
        """Switch this stream and `other` to log times, unless their capture times are related."""
        latency, other_latency = (
            stream._log_times[0] - stream._capture_times[0] for stream in (self, other)
        )
        has_common_clock = abs(latency - other_latency) < MAX_LATENCY_DIFFERENCE
        if not (has_common_clock and self._uses_capture_time and other._uses_capture_time):
            self._select_clock(use_capture_time=False)
            other._select_clock(use_capture_time=False)
        self.fps = self.fps or other.fps or DEFAULT_FPS
        other.fps = other.fps or self.fps

    @override
    def read_images(self, should_skip: SkipPredicate) -> Iterator[TimedImage]:
        decode_message = MessageDecoder(self.name)
        timeline = Timeline(self.fps or DEFAULT_FPS)
        messages = _clear_outlier_timestamps(self._read_timestamped_messages())
        for index, (timestamp, message) in enumerate(messages):
            if message.content:
                timeline.advance_frame(timestamp or None)
            if index + 1 != self.frame_count and should_skip(index, timeline.time):
                continue
            try:
                yield TimedImage(index, timeline.time, decode_message(message.content))
            except UnreadableImageError as error:
                self._error_log.report_error(f"frame {index + 1:,} was skipped: {error}")

    @override
    def close(self) -> None:
        self._metadata.bag.close()

    def _read_timestamped_messages(self) -> Iterator[tuple[float, BagMessage]]:
        """Yield each reachable message with its timestamp on the selected clock."""
        read_count = 0
        try:
            for capture_time, message in self._metadata.read_timestamped_messages(self._topic):
                read_count += 1
                yield capture_time if self._uses_capture_time else message.log_time, message
        except CorruptBagError as error:
            self._error_log.report_error(
                f"{self._topic} ends early, after frame {read_count:,} of {self.frame_count:,}: "
                f"{error}",
                ignore_limit=True,
            )
        else:
            if read_count < self.frame_count:
                self._error_log.report_error(
                    f"{self.name} lists {self.frame_count:,} images, but contains {read_count:,}",
                    ignore_limit=True,
                )

    def _select_clock(self, *, use_capture_time: bool) -> None:
        self._uses_capture_time = use_capture_time
        timestamps = self._capture_times if use_capture_time else self._log_times
        self.first_timestamp, self.fps = timestamps[0], estimate_frame_rate(timestamps)
        self.started_at = convert_unix_time(timestamps[0]) or convert_unix_time(self._log_times[0])


def _clear_outlier_timestamps(
    messages: Iterator[tuple[float, BagMessage]],
) -> Iterator[tuple[float, BagMessage]]:
    """Replace each timestamp that is not between its two neighbors with 0 (unknown).

    A clock jump is preserved, because it also shifts the following timestamp.
    """
    previous_timestamp = 0.0
    sentinel = 0.0, BagMessage("", 0, None)
    for (timestamp, message), (next_timestamp, _) in pairwise(chain(messages, [sentinel])):
        has_ordered_neighbors = 0 < previous_timestamp <= next_timestamp
        if has_ordered_neighbors and not previous_timestamp <= timestamp <= next_timestamp:
            timestamp = 0
        previous_timestamp = timestamp or previous_timestamp
        yield timestamp, message


def create_bag_reader(path: Path, options: SourceOptions, error_log: ReadErrorLog) -> RgbdReader:
    """Select the image topics of the bag at `path`, and open them with their calibration."""
    with ExitStack() as cleanup:

        def open_metadata() -> RosMetadata:
            return create_metadata_reader(cleanup.enter_context(closing(Bag(path))))

        metadata = open_metadata()
        color_topic, depth_topic = select_topics(
            metadata, options.color_topic, options.depth_topic, error_log
        )
        try:
            calibration = _read_calibration(metadata, color_topic, depth_topic, options.depth_unit)
        except MissingCalibrationError as error:
            # If the user specified exactly one topic, that topic is read alone.
            if bool(options.color_topic) == bool(options.depth_topic):
                raise InputError(
                    f"{error}; set color_topic or depth_topic to {NO_TOPIC!r} to read only the "
                    "other"
                ) from None
            if options.color_topic:
                warn_modality_omitted("depth", str(error))
                depth_topic = None
            else:
                warn_modality_omitted("color", str(error))
                color_topic = None
            calibration = _read_calibration(metadata, color_topic, depth_topic, options.depth_unit)

        color_stream = TopicStream(metadata, color_topic, error_log) if color_topic else None
        depth_stream = None
        if depth_topic:
            depth_metadata = open_metadata() if color_topic else metadata
            depth_stream = TopicStream(depth_metadata, depth_topic, error_log)
        if color_stream and depth_stream:
            color_stream.align_clocks(depth_stream)
        reader = RgbdReader(color_stream, depth_stream, calibration, error_log)
        reader.name, reader.fps = str(path), reader.fps or DEFAULT_FPS
        cleanup.pop_all()
        return reader


def _read_calibration(
    metadata: RosMetadata,
    color_topic: str | None,
    depth_topic: str | None,
    depth_unit: float | None,
) -> RgbdCalibration:
    path = metadata.bag.path
    with wrap_calibration_errors(f"the calibration in {path}"):
        calibration = RgbdCalibration(
            f"{depth_topic or color_topic} in {path}",
            depth_unit or (metadata.read_depth_unit(depth_topic) if depth_topic else None),
            metadata.read_camera(color_topic) if color_topic else None,
            metadata.read_camera(depth_topic) if depth_topic else None,
        )
        if color_topic and depth_topic:
            return _add_extrinsics(calibration, metadata, color_topic, depth_topic)
        return calibration


def _add_extrinsics(
    calibration: RgbdCalibration, metadata: RosMetadata, color_topic: str, depth_topic: str
) -> RgbdCalibration:
    """Return `calibration` with the depth-to-color transform, unless depth is registered."""
    color_size = _read_image_size(metadata.bag, color_topic)
    depth_size = _read_image_size(metadata.bag, depth_topic)
    sizes_match = None in (color_size, depth_size) or color_size == depth_size
    if sizes_match and metadata.get_frame_id(color_topic) == metadata.get_frame_id(depth_topic):
        return calibration
    has_intrinsics = calibration.color_camera and calibration.depth_camera
    if has_intrinsics:
        depth_to_color = metadata.read_depth_to_color(depth_topic, color_topic)
        if depth_to_color is not None:
            return replace(calibration, depth_to_color=depth_to_color)

    missing = "transform between their cameras" if has_intrinsics else "camera_info for both"
    reason = f"{metadata.bag.path} has no {missing}"
    if not sizes_match:
        raise MissingCalibrationError(
            f"{color_topic} is {color_size}, {depth_topic} is {depth_size}, and {reason}"
        )
    warnings.warn(
        f"{color_topic} and {depth_topic} are assumed to be registered already: they have "
        f"different coordinate frames, but {reason}",
        stacklevel=2,
    )
    return calibration


def _read_image_size(bag: Bag, topic: str) -> ImageSize | None:
    """Return the size of the first image of `topic`, or None if it cannot be decoded."""
    with suppress(UnreadableImageError):
        decode_message = MessageDecoder(f"{topic} in {bag.path}")
        return ImageSize.from_image(decode_message(bag.read_first_message(topic)))
    return None
