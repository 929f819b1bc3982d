"""Selection of the frame reader for an input.

To add a format that stores color and depth together, write a module with an opener function and
list that function in `FORMAT_OPENERS`.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import zip_longest
from pathlib import Path

from figureground._config.source import PathPatterns, SourceOptions
from figureground.errors import SettingError
from figureground.sources.base import FrameReader, ImageStream, Modality, ReadErrorLog
from figureground.sources.concat import ConcatReader
from figureground.sources.images.sequence import ImageFileStream, is_image, open_image_directory
from figureground.sources.images.tiff import TiffStack, is_tiff_stack, may_be_tiff_stack
from figureground.sources.live import open_camera
from figureground.sources.live.streams import URL_PATTERN
from figureground.sources.paths import find_dataset_layout, find_paths
from figureground.sources.rgbd.calibration import RgbdCalibration
from figureground.sources.rgbd.kinect import open_kinect
from figureground.sources.rgbd.reader import RgbdReader
from figureground.sources.rgbd.tum import open_tum
from figureground.sources.ros import is_bag, open_bag
from figureground.sources.video.stream import open_video

logger = logging.getLogger(__name__)

type FormatOpener = Callable[[Path, SourceOptions, ReadErrorLog], FrameReader | None]
"""Opens a path, or returns None if the path is not in the opener's format."""

type Segment = Sequence[Path]
"""The input of one image stream: a single file, a single directory, or many image files."""

FORMAT_OPENERS: tuple[FormatOpener, ...] = (
    open_bag,
    open_kinect,
    open_tum,
)


def open_reader(
    names: PathPatterns | None, options: SourceOptions, error_log: ReadErrorLog
) -> FrameReader:
    """Open the camera, URL or files that `names` and `options` specify."""
    camera = open_camera(names, options, error_log) if isinstance(names, str) else None
    reader = camera or _open_files(names, options, error_log)
    logger.debug("opened %s with %s", reader.name, type(reader).__name__)
    if options.side_by_side:
        # Imported here because stereo matching requires Numba, which is slow to import.
        from figureground.sources.rgbd.stereo import SideBySideReader

        return SideBySideReader(reader, options)
    return reader


def _open_files(
    names: PathPatterns | None, options: SourceOptions, error_log: ReadErrorLog
) -> FrameReader:
    """Open the primary segments (`names`) with the secondary ones (depth, or the right view)."""
    primaries = _find_segments(names)
    secondaries = _find_segments(options.right if options.is_stereo else options.depth)
    if not primaries and (options.is_stereo or not secondaries):
        raise SettingError("there is nothing to read: specify input, depth, or both")
    if primaries and secondaries and len(primaries) != len(secondaries):
        raise SettingError(
            f"the files of a recording are paired in order, but input has {len(primaries)} and "
            f"{'right' if options.is_stereo else 'depth'} has {len(secondaries)}"
        )
    segment_openers = [
        partial(_open_segment, primary, secondary, options, error_log)
        for primary, secondary in zip_longest(primaries, secondaries)
    ]
    if len(segment_openers) == 1:
        return segment_openers[0]()
    return ConcatReader(segment_openers, error_log)


def _find_segments(names: PathPatterns | None) -> list[Segment]:
    """Expand `names`. Single images form one segment together; other paths form one each."""
    if any(map(URL_PATTERN.match, [names] if isinstance(names, str) else names or ())):
        raise SettingError("a URL must be the only input; it cannot be concatenated or paired")
    paths = [] if names is None else find_paths(names)
    if paths and all(map(is_image, paths)) and not is_tiff_stack(paths[0]):
        return [paths]
    return [[path] for path in paths]


def _open_segment(
    primary: Segment | None,
    secondary: Segment | None,
    options: SourceOptions,
    error_log: ReadErrorLog,
) -> FrameReader:
    primary_is_bag = primary is not None and is_bag(primary[0])
    if primary_is_bag and secondary:
        raise SettingError("a bag cannot be paired with other files; select depth with depth_topic")
    if not primary_is_bag and (options.color_topic or options.depth_topic):
        raise SettingError("color_topic and depth_topic apply only if the input is a bag")

    if primary and not secondary:
        for open_format in FORMAT_OPENERS:
            if reader := open_format(primary[0], options, error_log):
                return reader
    if primary and (layout := find_dataset_layout(primary[0])):
        color_path, depth_path = layout
        primary, secondary = [color_path], secondary or ([depth_path] if depth_path else None)
    return _open_stream_pair(primary, secondary, options, error_log)


def _open_stream_pair(
    primary: Segment | None,
    secondary: Segment | None,
    options: SourceOptions,
    error_log: ReadErrorLog,
) -> FrameReader:
    with ExitStack() as cleanup:

        def open_optional_stream(segment: Segment | None, modality: Modality) -> ImageStream | None:
            if not segment:
                return None
            stream = _open_stream(segment, modality, error_log, options.threads)
            return cleanup.enter_context(closing(stream))

        is_stereo_pair = options.right is not None
        primary_stream = open_optional_stream(primary, "color")
        secondary_stream = open_optional_stream(secondary, "color" if is_stereo_pair else "depth")
        reader: FrameReader
        if primary_stream and secondary_stream and is_stereo_pair:
            from figureground.sources.rgbd.stereo import StereoPairReader

            reader = StereoPairReader(primary_stream, secondary_stream, options, error_log)
        else:
            depth_name = secondary_stream.name if secondary_stream else ""
            calibration = RgbdCalibration(depth_name, options.depth_unit)
            reader = RgbdReader(primary_stream, secondary_stream, calibration, error_log)
        cleanup.pop_all()
        return reader


def _open_stream(
    segment: Segment, modality: Modality, error_log: ReadErrorLog, threads: int | None
) -> ImageStream:
    path = segment[0]
    if path.is_dir():
        return open_image_directory(path, error_log)
    if len(segment) == 1 and may_be_tiff_stack(path):
        return TiffStack(path, error_log)
    if is_image(path):
        return ImageFileStream(segment, error_log)
    return open_video(path, modality, error_log, threads)
