"""Frame readers that compute depth from the left and right views of a stereo camera."""

import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import override

import numpy as np

from figureground._config.source import SourceOptions
from figureground.errors import InputError
from figureground.frame import DepthNoise, Frame, Image
from figureground.sources.base import (
    FrameReader,
    ImageSize,
    ImageStream,
    ReadErrorLog,
    SkipPredicate,
)
from figureground.sources.rgbd.reader import MultiStreamReader, synchronize_streams
from figureground.stereo.calibration import StereoCalibration, read_calibration
from figureground.stereo.disparity_map import (
    MIN_DISPARITY,
    MIN_RELIABLE_MATCH_RATE,
    check_view_order,
    compute_edge_match_rate,
    disparity,
    validate_pair,
)
from figureground.stereo.matching import MAX_DISPARITIES
from figureground.stereo.rectification import Rectifier

DISPARITY_NOISE = 0.15
"""The standard deviation of the disparity in pixels, which is independent of range."""

NOMINAL_BASELINE = 0.1
"""With a focal length of one image width, this scales relative depth to roughly meters."""

MAX_VALIDATION_FRAMES = 10
"""The number of frames on which the views are validated. Blank frames do not count."""

MIN_MATCHED_FRACTION = 0.3
"""A warning is issued if no validated frame has at least this fraction of its edges matched."""


class StereoPairReader(MultiStreamReader):
    """Reads the two views from separate streams, skipping frames that lack a right view."""

    def __init__(
        self, left: ImageStream, right: ImageStream, options: SourceOptions, error_log: ReadErrorLog
    ) -> None:
        super().__init__(left, right)
        self.files = [*self.files, *_list_calibration_files(options)]
        self._options = options
        self._error_log = error_log

    @override
    def read_frames(self, should_skip: SkipPredicate) -> Iterator[Frame]:
        return _add_depth_with_options(self._read_pairs(should_skip), self._options)

    def _read_pairs(self, should_skip: SkipPredicate) -> Iterator[tuple[Frame, Frame]]:
        left_stream, right_stream = self._streams
        unmatched_count = 0
        for left, right in synchronize_streams(
            left_stream, right_stream, should_skip, self._error_log
        ):
            if right:
                yield Frame(*left), Frame(*right)
            else:
                unmatched_count += 1
        if unmatched_count:
            self._error_log.report_error(
                f"{unmatched_count:,} of the frames of {left_stream.name} were skipped because "
                "they have no right view",
                ignore_limit=True,
            )


class SideBySideReader(FrameReader):
    """Wraps a `reader` whose frames contain both views side by side."""

    def __init__(self, reader: FrameReader, options: SourceOptions) -> None:
        self._reader = reader
        self._options = options
        self.name, self.live, self.started_at = reader.name, reader.live, reader.started_at
        self.fps, self.frame_count = reader.fps, reader.frame_count
        self.paths, self.files = reader.paths, [*reader.files, *_list_calibration_files(options)]

    @property
    @override
    def dropped_count(self) -> int:
        return self._reader.dropped_count

    @override
    def read_frames(self, should_skip: SkipPredicate) -> Iterator[Frame]:
        pairs = split_side_by_side(self._reader.read_frames(should_skip))
        return _add_depth_with_options(pairs, self._options)

    @override
    def restart_clock(self) -> None:
        self._reader.restart_clock()
        self.started_at = self._reader.started_at

    @override
    def interrupt(self) -> None:
        self._reader.interrupt()

    @override
    def close(self) -> None:
        self._reader.close()


def _list_calibration_files(options: SourceOptions) -> list[Path]:
    return [] if options.calibration is None else [Path(options.calibration)]


def _add_depth_with_options(
    pairs: Iterator[tuple[Frame, Frame]], options: SourceOptions
) -> Iterator[Frame]:
    return add_stereo_depth(
        pairs,
        calibration=options.calibration,
        max_disparity=options.max_disparity,
        threads=options.threads,
    )


def split_side_by_side(frames: Iterable[Frame]) -> Iterator[tuple[Frame, Frame]]:
    """Yield the left and right halves of each of `frames`."""
    for frame in frames:
        if frame.color is None:
            raise InputError("side-by-side stereo requires color or grayscale images, not depth")
        if frame.color.shape[1] % 2:
            raise InputError(
                f"a frame of {ImageSize.from_image(frame)} cannot be split into two views: its "
                "width is odd"
            )
        left, right = (Frame(frame.index, frame.time, half) for half in np.hsplit(frame.color, 2))
        yield left, right


def add_stereo_depth(
    pairs: Iterable[tuple[Frame, Frame]],
    *,
    calibration: str | os.PathLike[str] | None = None,
    max_disparity: int | None = None,
    threads: int | None = None,
) -> Iterator[Frame]:
    """Compute depth for the left view of each stereo pair.

    Parameters
    ----------
    pairs
        The left and right frames.
    calibration
        An OpenCV stereo calibration file, which is read immediately. With it, the views are
        rectified and depth is in meters. Without it, the views must be rectified already, and
        depth has an unknown scale.
    max_disparity
        The search range in pixels. By default, one sixth of the image width.
    threads
        The maximum number of threads for matching.

    Returns
    -------
    iterator of Frame
        The rectified left views with float32 depth, which is NaN where there is no match.
    """
    stereo_calibration = None if calibration is None else read_calibration(calibration)
    return _generate_depth_frames(pairs, stereo_calibration, max_disparity, threads)


def _generate_depth_frames(
    pairs: Iterable[tuple[Frame, Frame]],
    calibration: StereoCalibration | None,
    max_disparity: int | None,
    threads: int | None,
) -> Iterator[Frame]:
    estimator = None
    for left, right in pairs:
        left_image, right_image = validate_pair(left.color, right.color)
        estimator = estimator or StereoDepthEstimator(
            ImageSize.from_image(left_image), calibration, max_disparity, threads
        )
        color, depth = estimator.estimate_depth(left_image, right_image)
        yield Frame(
            left.index,
            left.time,
            color,
            depth,
            intrinsics=estimator.rectifier.intrinsics if estimator.rectifier else None,
            depth_noise=DepthNoise(0.0, DISPARITY_NOISE / estimator.focal_baseline_product),
            depth_is_relative=estimator.rectifier is None,
        )
    if estimator:
        estimator.finish_validation()


class StereoDepthEstimator:
    """Rectifies and matches stereo pairs, and checks the first ones for setup mistakes.

    Attributes
    ----------
    rectifier
        The rectification of the calibrated cameras, or None if there is no calibration.
    focal_baseline_product
        The focal length times the baseline, which divided by a disparity gives the depth.
    """

    def __init__(
        self,
        size: ImageSize,
        calibration: StereoCalibration | None,
        max_disparity: int | None,
        threads: int | None,
    ) -> None:
        self._size = size
        self.rectifier = Rectifier(calibration, size.width, size.height) if calibration else None
        self.focal_baseline_product = (
            self.rectifier.intrinsics.fx * self.rectifier.baseline
            if self.rectifier
            else size.width * NOMINAL_BASELINE
        )
        default_max_disparity = min(max(size.width // 6, 32), MAX_DISPARITIES)
        self._max_disparity = default_max_disparity if max_disparity is None else max_disparity
        self._threads = threads
        self._matched_fractions: list[float] = []
        self._is_validating = True

    def estimate_depth(self, left: Image, right: Image) -> tuple[Image, Image]:
        """Return the rectified left view and its depth."""
        if (size := ImageSize.from_image(left)) != self._size:
            raise InputError(f"the stereo views change size from {self._size} to {size}")
        color, disparities = self._compute_disparity(left, right)
        if self._is_validating:
            self._validate_views(left, right, compute_edge_match_rate(color, disparities))
        disparities[disparities < MIN_DISPARITY] = np.nan
        return color, np.divide(self.focal_baseline_product, disparities, out=disparities)

    def finish_validation(self) -> None:
        """Stop validating the views, and warn if all validated pairs matched poorly."""
        fractions = self._matched_fractions
        if self._is_validating and fractions and max(fractions) < MIN_MATCHED_FRACTION:
            requirement = "the calibration is correct" if self.rectifier else "they are rectified"
            warnings.warn(
                f"only {max(fractions):.0%} of the edges match between the stereo views; check "
                f"that {requirement}, that they are synchronized, and that max_disparity "
                f"({self._max_disparity}) is large enough",
                stacklevel=1,
            )
        self._is_validating = False

    def _compute_disparity(self, left: Image, right: Image) -> tuple[Image, Image]:
        """Return the rectified left view and its disparity map."""
        if self.rectifier:
            left, right = self.rectifier(left, right)
        return left, disparity(
            left, right, self._max_disparity, threads=self._threads, check_order=False
        )

    def _validate_views(self, left: Image, right: Image, matched_fraction: float | None) -> None:
        """Reject identical or swapped views. `matched_fraction` is None for a blank image."""
        if matched_fraction is None:
            return
        if np.array_equal(left, right):
            raise InputError("the left and right views are identical")
        # The views are swapped before rectification, because each has its own camera model.
        check_view_order(
            matched_fraction, lambda: compute_edge_match_rate(*self._compute_disparity(right, left))
        )
        self._matched_fractions.append(matched_fraction)
        if (
            matched_fraction >= MIN_RELIABLE_MATCH_RATE
            or len(self._matched_fractions) == MAX_VALIDATION_FRAMES
        ):
            self.finish_validation()
