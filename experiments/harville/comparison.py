"""The five variants of Harville's method (§3), and their comparison on a simulated scene."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.axes import Axes

from experiments.results import ResultTable
from figureground import Subtractor
from figureground._methods.gmm.mixture import compound_rate
from figureground.evaluation import Counts
from figureground.frame import Mask
from figureground.scenes import Scene, SceneFrame

type Variants = Mapping[str, Mapping[str, object]]
"""Setting overrides, by label."""

# The paper's labels: A is the full method, and each of B to E removes one part.
A, B, C, D, E = "A: full", "B: no depth", "C: no color", "D: one Gaussian", "E: no activity"

VARIANTS: Variants = {
    A: {},
    B: {"use_depth": False},
    C: {"use_color": False},
    D: {"components": 1},
    E: {"activity_slowdown": 1},
}
MODALITY_VARIANTS: Variants = {label: VARIANTS[label] for label in (A, B, C)}

FULL_FRAME = "full_frame"
"""The name of the region that contains every pixel."""

_PAPER_FPS, _PAPER_LEARNING_RATE = 15, 0.0006
_WINDOW_SECONDS = 4.0
"""The sliding window of a curve: two rotations of the sign, or one lap of the busy corner."""


def make_subtractors(variants: Variants, fps: float = _PAPER_FPS) -> dict[str, Subtractor]:
    """Return one subtractor per variant, with the paper's learning rate per second at `fps`."""
    learning_rate = compound_rate(_PAPER_LEARNING_RATE, _PAPER_FPS / fps)
    return {
        label: Subtractor("harville", threads=1, learning_rate=learning_rate, **overrides)
        for label, overrides in variants.items()
    }


class Comparison:
    """Applies several subtractors to one scene, and records confusion counts per frame and region.

    Parameters
    ----------
    scene
        The scene. Its landmarks define the regions.
    subtractors
        The subtractors, by label.
    frames
        Frames to use instead of the scene's own.
    snapshot_indices
        The indices of the frames to store in `snapshots`, together with their masks.
    """

    def __init__(
        self,
        scene: Scene,
        subtractors: Mapping[str, Subtractor],
        *,
        frames: Iterable[SceneFrame] | None = None,
        snapshot_indices: Iterable[int] = (),
    ) -> None:
        self.scene, self.labels = scene, list(subtractors)
        self.snapshots: dict[int, tuple[SceneFrame, dict[str, Mask]]] = {}
        self._counts: dict[tuple[str, str], list[Counts]] = defaultdict(list)

        snapshot_indices = set(snapshot_indices)
        regions = {name: np.flatnonzero(scene.region(name)) for name in scene.landmarks}
        regions[FULL_FRAME] = np.s_[:]
        for frame in scene if frames is None else frames:
            masks = {label: subtractor.apply(frame) for label, subtractor in subtractors.items()}
            for region, pixels in regions.items():
                truth = frame.truth.ravel()[pixels]
                for label, mask in masks.items():
                    self._counts[label, region].append(Counts.of(mask.ravel()[pixels], truth))
            if frame.index in snapshot_indices:
                self.snapshots[frame.index] = frame, masks

    def compute_metric(
        self, label: str, metric: str, region: str, start_time: float, end_time: float
    ) -> float:
        """Return the `Counts` property `metric` over a time range, or NaN if it is undefined."""
        frame_range = slice(
            self.scene.get_frame_index(start_time), self.scene.get_frame_index(end_time)
        )
        value = getattr(sum(self._counts[label, region][frame_range], Counts()), metric)
        return np.nan if value is None else value

    def compute_curve(self, label: str, metric: str, region: str, start_time: float) -> np.ndarray:
        """Return two rows: the seconds since `start_time`, and `metric` in a window around each."""
        times = np.arange(start_time, self.scene.duration - _WINDOW_SECONDS / 2)
        values = [
            self.compute_metric(label, metric, region, time, time + _WINDOW_SECONDS)
            for time in times
        ]
        return np.array([times - start_time + _WINDOW_SECONDS / 2, values])

    def plot_curves(self, axes: Axes, metric: str, region: str, start_time: float) -> None:
        """Plot the result of `compute_curve` for every subtractor."""
        for label in self.labels:
            curve = self.compute_curve(label, metric, region, start_time)
            axes.plot(*curve, label=label, linewidth=1.2)
        axes.set(xlabel="seconds", ylabel=metric.replace("_", " "), ylim=(-0.02, 1.02))

    def tabulate_scores(self) -> ResultTable:
        """Return the main metrics of the `room` scene."""
        start, end = self.scene.scored_from, self.scene.duration
        # The fifth and the last minute exclude the transients after the start and the midpoint.
        midpoint = self.scene.moments["displays_switch"]
        fifth_minute, last_minute = (midpoint - 60, midpoint), (end - 60, end)
        queries = {
            "F": ("f_measure", FULL_FRAME, start, end),
            "Recall": ("recall", FULL_FRAME, start, end),
            "Precision": ("precision", FULL_FRAME, start, end),
            "F, first minute": ("f_measure", FULL_FRAME, 0, 60),
            "F, fifth minute": ("f_measure", FULL_FRAME, *fifth_minute),
            "F, last minute": ("f_measure", FULL_FRAME, *last_minute),
            "Display 1 flagged": ("false_positive_rate", "display1", start, end),
            "Sign flagged": ("false_positive_rate", "sign", start, end),
            "Sign flagged, last minute": ("false_positive_rate", "sign", *last_minute),
            "Busy corner found, last minute": ("recall", "high_traffic", *last_minute),
        }
        rows = {
            name: {label: self.compute_metric(label, *query) for label in self.labels}
            for name, query in queries.items()
        }
        return ResultTable("The room", rows, ".2f")
