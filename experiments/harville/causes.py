"""Why results differ from the paper: the effects of initialization, depth noise and threshold H."""

from collections.abc import Iterator

import numpy as np

from experiments.harville.absorption import tabulate_absorption_times
from experiments.harville.comparison import FULL_FRAME, VARIANTS, A, Comparison, D, make_subtractors
from experiments.results import ExperimentResult, ResultTable, add_shared_legend, make_subplots
from figureground import Subtractor
from figureground.evaluation import Counts
from figureground.evaluation.metrics import FOREGROUND, SHADOW
from figureground.scenes import Scene, SceneFrame

_LOW_THRESHOLD = 2.5
_PRIMED = "primed"
_BGR_TO_LUMA = np.float32([0.114, 0.587, 0.299])


def run_experiment(room: Scene) -> ExperimentResult:
    true_noise = {"depth_noise": 0.001, "depth_noise_growth": room.sensor.depth_noise}
    variants = {
        A: VARIANTS[A],
        _PRIMED: {},
        "true noise": true_noise,
        f"true noise, H = {_LOW_THRESHOLD}": true_noise | {"activity_threshold": _LOW_THRESHOLD},
        "true noise, H = 0": true_noise | {"activity_threshold": 0},
        D: VARIANTS[D],
    }
    subtractors = make_subtractors(variants, room.fps)
    subtractors[_PRIMED].prime(room.frame(room.get_frame_index(second)) for second in range(60))
    settings = subtractors[A].settings
    activity = _ActivitySampler(room, settings.activity_rate)
    last_minute = [room.get_frame_index(room.duration - seconds) for seconds in range(60, 0, -2)]
    comparison = Comparison(
        room, subtractors, frames=activity.iter_frames(), snapshot_indices=last_minute
    )

    figure, (overall_axes, person_axes, sign_axes) = make_subplots(1, 3, size=(3.7, 3.2))
    comparison.plot_curves(overall_axes, "f_measure", FULL_FRAME, 0)
    comparison.plot_curves(person_axes, "recall", "standing_person", room.moments["person_stands"])
    comparison.plot_curves(sign_axes, "false_positive_rate", "sign", 0)
    overall_axes.set(title="Full frame", ylabel="F")
    person_axes.set_title("Standing person")
    sign_axes.set_title("Sign")
    add_shared_legend(figure, overall_axes)

    sign = room.region("sign")
    sigmas = {label: _compute_median_sigmas(subtractors[label], sign) for label in (A, D)}
    tables = {
        "room": comparison.tabulate_scores(),
        "absorption": tabulate_absorption_times(comparison),
        "activity": activity.tabulate_active_fractions(settings.activity_threshold, _LOW_THRESHOLD),
        "shadows": _tabulate_shadow_errors(comparison),
        "sigmas": ResultTable("Median σ on the sign, at the end", sigmas, ".2f"),
    }
    return ExperimentResult(tables, figure)


def _tabulate_shadow_errors(comparison: Comparison) -> ResultTable:
    """Return the false positive rate in shadows, separately for valid and invalid depth.

    The color threshold is widened only where depth is valid.
    """
    valid_counts, invalid_counts = Counts(), Counts()
    for frame, masks in comparison.snapshots.values():
        is_shadow, is_valid = frame.truth == SHADOW, frame.depth > 0
        valid_counts += Counts.of(masks[A], frame.truth, is_shadow & is_valid)
        invalid_counts += Counts.of(masks[A], frame.truth, is_shadow & ~is_valid)
    rates = {
        "with a reading": valid_counts.false_positive_rate,
        "without": invalid_counts.false_positive_rate,
    }
    return ResultTable("Shadows flagged in the last minute", {A: rates}, ".0%")


def _compute_median_sigmas(subtractor: Subtractor, region: np.ndarray) -> dict[str, float]:
    """Return the median standard deviations of the top-ranked Gaussian within `region`."""
    components = subtractor.components()
    medians = np.median(np.sqrt(components.variances[region, 0]), axis=0)
    sigmas = dict(zip(components.channels, medians.tolist(), strict=True))
    return {"luminance, levels": sigmas["luma"], "depth, meters": sigmas["depth"]}


class _ActivitySampler:
    """Computes activity (equation 4), and samples it once the standing person has arrived."""

    _FRAME_STRIDE = 7

    def __init__(self, room: Scene, activity_rate: float) -> None:
        self._room, self._activity_rate = room, activity_rate
        self._samples: dict[str, list[np.ndarray]] = {
            "Standing person": [],
            "Busy corner": [],
            "Open floor": [],
        }

    def iter_frames(self) -> Iterator[SceneFrame]:
        """Yield the room's frames, and collect the samples as a side effect."""
        room = self._room
        person, corner = room.region("standing_person"), room.region("high_traffic")
        open_floor = room.region("chair_before") & ~room.region("chair_after")
        first_index = room.get_frame_index(room.moments["person_stands"])
        sampled_indices = range(first_index, len(room), self._FRAME_STRIDE)
        activity, previous_luma = np.float32(0), room.frame(0).color @ _BGR_TO_LUMA
        for frame in room:
            luma = frame.color @ _BGR_TO_LUMA
            activity += self._activity_rate * (abs(luma - previous_luma) - activity)
            previous_luma = luma
            if frame.index in sampled_indices:
                is_foreground = frame.truth == FOREGROUND
                self._samples["Standing person"].append(activity[person & is_foreground])
                self._samples["Busy corner"].append(activity[corner & is_foreground])
                self._samples["Open floor"].append(activity[open_floor & (frame.truth == 0)])
            yield frame

    def tabulate_active_fractions(self, *thresholds: float) -> ResultTable:
        """Return the fraction of each region's samples that exceed each of `thresholds`."""
        rows = {
            name: {
                f"H = {threshold:g}": float(np.mean(np.concatenate(samples) > threshold))
                for threshold in thresholds
            }
            for name, samples in self._samples.items()
        }
        return ResultTable("Fraction of active pixels", rows, ".0%")
