"""Variants A to E with depth from stereo matching of the room's two views, as in the paper."""

from collections import Counter
from collections.abc import Iterator
from itertools import tee

import numpy as np

from experiments.harville.absorption import tabulate_absorption_times
from experiments.harville.grid import compare_variants, plot_key_frames
from experiments.results import ExperimentResult, ResultTable
from figureground import Frame
from figureground.scenes import Scene, SceneFrame
from figureground.sources.rgbd.stereo import add_stereo_depth


def run_experiment(room: Scene) -> ExperimentResult:
    statistics = _DepthStatistics(room)
    comparison = compare_variants(room, map(statistics.record_frame, _iter_stereo_frames(room)))
    tables = {
        "room": comparison.tabulate_scores(),
        "absorption": tabulate_absorption_times(comparison),
        "depth": statistics.to_table(),
    }
    return ExperimentResult(tables, plot_key_frames(comparison))


def _iter_stereo_frames(room: Scene) -> Iterator[SceneFrame]:
    """Yield the room's frames with stereo depth in place of sensor depth.

    The simulated views are already rectified.
    """
    frames, views = tee(room.frames(stereo=True))
    pairs = ((frame, Frame(frame.index, frame.time, frame.right)) for frame in views)
    for frame, stereo_frame in zip(frames, add_stereo_depth(pairs), strict=True):
        frame.depth, frame.depth_noise = stereo_frame.depth, stereo_frame.depth_noise
        frame.depth_is_relative = stereo_frame.depth_is_relative
        yield frame


class _DepthStatistics:
    """Measures the density and the bad-pixel rate of stereo depth, after the chair has moved."""

    _FRAME_STRIDE = 31

    def __init__(self, room: Scene) -> None:
        self._disparity_at_one_meter = room.focal_length * room.camera.baseline
        first_index = room.get_frame_index(room.moments["chair_set_down"])
        self._sampled_indices = range(first_index, len(room), self._FRAME_STRIDE)
        self._regions = {
            "Full frame": np.ones(room.size[::-1], bool),
            "Display 1": room.region("display1"),
            "Sign": room.region("sign"),
            "Busy corner": room.region("high_traffic"),
            "Chair, old place": room.region("chair_before") & ~room.region("chair_after"),
        }
        self._pixel_counts, self._valid_counts, self._bad_counts = Counter(), Counter(), Counter()

    def record_frame(self, frame: SceneFrame) -> SceneFrame:
        """Add `frame` to the statistics if it is sampled, and return it unchanged."""
        if frame.index in self._sampled_indices:
            is_valid = frame.depth > 0
            # Without a calibration, depth is known only up to a scale factor.
            scale = np.median(frame.true_depth[is_valid] / frame.depth[is_valid])
            errors = self._disparity_at_one_meter * (1 / scale / frame.depth - 1 / frame.true_depth)
            for name, region in self._regions.items():
                self._pixel_counts[name] += np.count_nonzero(region)
                self._valid_counts[name] += np.count_nonzero(region & is_valid)
                self._bad_counts[name] += np.count_nonzero(abs(errors[region & is_valid]) > 1)
        return frame

    def to_table(self) -> ResultTable:
        rows = {
            name: {
                "Matched": count / self._pixel_counts[name],
                "Of those, error above 1 pixel": self._bad_counts[name] / count if count else None,
            }
            for name, count in self._valid_counts.items()
        }
        return ResultTable("Stereo depth", rows, ".1%")
