"""The speedup and the loss in F-measure of each approximation of §2.4, on the simulated room."""

import math
from collections.abc import Mapping, Sequence
from time import perf_counter

from experiments.harville.comparison import Comparison, make_subtractors
from experiments.results import ExperimentResult, ResultTable, make_subplots
from figureground import Frame, Subtractor
from figureground._methods.gmm.mixture import compound_rate
from figureground.scenes import Scene

_EXACT = "exact"
_APPROXIMATIONS = {
    _EXACT: {},
    "absolute deviations": {"deviations": "absolute"},
    "rank by weight": {"rank_by": "weight"},
    "update every 4": {"update_every": 4},
    "update every 16": {"update_every": 16},
    "update every 60": {"update_every": 60},
    "all three, every 16": {"deviations": "absolute", "rank_by": "weight", "update_every": 16},
    # update_every compounds λ as it does α, which removes most of the smoothing of activity.
    # This activity_rate compounds to 0.09 per update.
    "every 16, λ not raised": {"update_every": 16, "activity_rate": compound_rate(0.09, 1 / 16)},
}
_TIMED_SECONDS, _ROUND_COUNT = 8, 7


def run_experiment(room: Scene) -> ExperimentResult:
    subtractors = make_subtractors(_APPROXIMATIONS, room.fps)
    timed_indices = range(room.get_frame_index(room.duration - _TIMED_SECONDS), len(room))
    comparison = Comparison(room, subtractors, snapshot_indices=timed_indices)
    scores = comparison.tabulate_scores().rows
    timed_frames = [frame for frame, _ in comparison.snapshots.values()]
    frame_rates = _measure_frame_rates(subtractors, timed_frames)
    rows = {
        label: {
            "F": scores["F"][label],
            "F, last minute": scores["F, last minute"][label],
            "ms a frame": 1000 / frame_rates[label],
            "Speedup": frame_rates[label] / frame_rates[_EXACT],
        }
        for label in subtractors
    }

    figure, subplots = make_subplots(1, 2)
    for axes, column in zip(subplots, ("F", "Speedup"), strict=True):
        bars = axes.barh(list(rows), [row[column] for row in rows.values()])
        axes.bar_label(bars, fmt="%.2f", label_type="center", color="white")
        axes.invert_yaxis()
        axes.set_title(column)
        axes.label_outer()
    return ExperimentResult({"approximations": ResultTable("Approximation", rows)}, figure)


def _measure_frame_rates(
    subtractors: Mapping[str, Subtractor], frames: Sequence[Frame]
) -> dict[str, float]:
    """Return the best frame rate of `_ROUND_COUNT` rounds.

    Mask cleanup is disabled, because no approximation affects it. The subtractors are interleaved,
    so that temporary load on the machine does not bias one of them.
    """
    best_seconds = dict.fromkeys(subtractors, math.inf)
    for subtractor in subtractors.values():
        subtractor.configure(cleanup=False)
    for _ in range(_ROUND_COUNT):
        for label, subtractor in subtractors.items():
            start = perf_counter()
            for frame in frames:
                subtractor.apply(frame.color, frame.depth)
            best_seconds[label] = min(best_seconds[label], perf_counter() - start)
    return {label: len(frames) / seconds for label, seconds in best_seconds.items()}
