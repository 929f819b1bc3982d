"""`evaluate`: run several methods over a dataset, decoding each sequence once."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from importlib import import_module
from pathlib import Path

from figureground.errors import DamageWarning, FileError, InputError, SettingError, require_extra
from figureground.evaluation.datasets import Dataset, DatasetSpec, find_dataset
from figureground.evaluation.error_maps import WorstFrameSelector
from figureground.evaluation.method_adapters import MethodAdapter
from figureground.evaluation.method_specs import MethodSpecs, parse_method_specs
from figureground.evaluation.metrics import Counts
from figureground.evaluation.reporting import validate_output_paths, write_json, write_text
from figureground.evaluation.results import Evaluation, MethodInfo, Result, SequenceResults
from figureground.evaluation.sequences import LabeledSequence
from figureground.frame import Mask

# Requiring these suffixes also keeps a mistyped path from overwriting a file of the dataset.
_OUTPUT_SUFFIXES = {"json": (".json",), "report": (".html", ".htm")}


def evaluate(
    dataset: DatasetSpec | Iterable[DatasetSpec],
    methods: MethodSpecs | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    json: str | os.PathLike[str] | None = None,
    report: str | os.PathLike[str] | None = None,
    force: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Evaluation:
    """Score methods against ground truth with CDnet's metrics.

    Each sequence is decoded once, and every method gets the same frames.

    Parameters
    ----------
    dataset
        One or more of: a sequence's directory, a directory tree of sequences, a `Scene`,
        ``"scene:NAME"``, and ``"scene:short"`` for all the short scenes.
    methods
        One or more of the following. The default is the default method.

        - A name with optional settings: ``"harville:learning_rate=0.01"``, ``"opencv-mog2"``.
        - A `Subtractor`, of which only the method and the settings are used.
        - A factory: a class or function that takes no arguments and returns a new object with
          ``apply(image) -> mask``, such as ``cv2.createBackgroundSubtractorMOG2``. It is called
          once per sequence. `image` is the frame as decoded, BGR or grayscale, and `mask` is H×W,
          bool or uint8. Only 255 is foreground, so OpenCV's shadow value 127 is background.
        - Another tool's masks, as a `Path` or ``"masks:DIR"``.

        To label the methods, pass a mapping, or prefix a string with ``"LABEL="``.
    settings
        Default settings for each built-in method, which its own settings override.
    json
        A path for all scores and settings as JSON.
    report
        A path for the HTML report, which needs the ``report`` extra.
    force
        Whether to replace the `json` and `report` files if they exist.
    progress
        Called with the number of finished sequences and the total number.

    Returns
    -------
    Evaluation
        The scores by frame, by sequence, by category and overall.

    Raises
    ------
    SettingError
        If a method or a setting is invalid, or a factory's object returns an invalid mask.
    InputError, FileError
        If no sequence can be scored. The error is that of the first sequence.

    Warns
    -----
    DamageWarning
        If a sequence cannot be scored. It is excluded, and named in `Evaluation.problems`.

    Examples
    --------
    >>> evaluation = evaluate("scene:walk", ["harville", "color=harville:use_depth=false"])
    >>> list(evaluation.overall)
    ['harville', 'color']
    """
    outputs = {"json": json, "report": report}
    paths = {name: Path(path) for name, path in outputs.items() if path is not None}
    for name, path in paths.items():
        if path.suffix.lower() not in _OUTPUT_SUFFIXES[name]:
            raise SettingError(f"the {name} path {path} must end in {_OUTPUT_SUFFIXES[name][0]}")
    render_report = _import_report_renderer() if "report" in paths else None
    adapters = parse_method_specs(methods, settings or {})
    resolved_dataset = find_dataset(dataset)
    validate_output_paths(paths, force=force)

    evaluation = _evaluate_dataset(resolved_dataset, adapters, progress or (lambda *_: None))
    if "json" in paths:
        write_json(paths["json"], evaluation.to_dict())
    if render_report:
        write_text(paths["report"], render_report(evaluation))
    return evaluation


def _import_report_renderer() -> Callable[[Evaluation], str]:
    with require_extra("report", "the HTML report"):
        for package in ("jinja2", "matplotlib"):
            import_module(package)
    from figureground.evaluation.html_report import render_report

    return render_report


def _evaluate_dataset(
    dataset: Dataset,
    adapters: Mapping[str, MethodAdapter],
    report_progress: Callable[[int, int], None],
) -> Evaluation:
    sequence_results: list[SequenceResults] = []
    notes = [f"skipped: {reason}" for reason in dataset.skip_reasons]
    error_messages: list[str] = []
    errors: list[Exception] = []
    sequence_count = len(dataset.sequences)
    report_progress(0, sequence_count)
    for finished_count, sequence in enumerate(dataset.sequences, 1):
        try:
            results = _evaluate_sequence(sequence, adapters)
        except (InputError, FileError) as error:
            errors.append(error)
            error_messages.append(f"{sequence.full_name} was left out: {error}")
            if sequence_count > 1:
                warnings.warn(error_messages[-1], DamageWarning, stacklevel=3)
        else:
            sequence_results.append(results)
            error_messages += sequence.read_errors
            notes += sequence.notes
            if not any(result.counts.foreground for result in results.results.values()):
                notes.append(
                    f"{sequence.full_name} has no foreground, so it has no recall, FNR, precision "
                    "or F"
                )
        report_progress(finished_count, sequence_count)
    if not sequence_results:
        raise errors[0]

    if any(sequence.has_depth for sequence in dataset.sequences):
        notes += [
            f"{label} does not use depth, and was given color alone"
            for label, adapter in adapters.items()
            if not (adapter.is_precomputed or adapter.uses_depth)
        ]
    methods = {
        label: MethodInfo(adapter.method, adapter.settings) for label, adapter in adapters.items()
    }
    return Evaluation(methods, sequence_results, notes, error_messages)


def _evaluate_sequence(
    sequence: LabeledSequence, adapters: Mapping[str, MethodAdapter]
) -> SequenceResults:
    """Run all methods in one pass over `sequence`."""
    if not sequence.scored_frame_numbers:
        raise InputError(f"{sequence.full_name} has no frame to score")
    predictors = {label: adapter.make_predictor(sequence) for label, adapter in adapters.items()}
    selector = WorstFrameSelector(len(sequence.scored_frame_numbers))
    frame_counts: dict[str, dict[int, Counts]] = {label: {} for label in adapters}
    apply_seconds = dict.fromkeys(adapters, 0.0)
    processed_count = 0
    needs_depth = any(adapter.uses_depth for adapter in adapters.values())
    with closing(sequence.iter_frames(depth=needs_depth)) as labeled_frames:
        for labeled_frame in labeled_frames:
            processed_count += 1
            masks: dict[str, Mask] = {}
            for label, predict_mask in predictors.items():
                mask, seconds = predict_mask(labeled_frame)
                apply_seconds[label] += seconds
                if mask is not None:
                    masks[label] = mask
            if (ground_truth := labeled_frame.truth) is not None:
                counts = {label: Counts.of(masks[label], ground_truth) for label in adapters}
                for label in adapters:
                    frame_counts[label][labeled_frame.number] = counts[label]
                selector.add_frame(labeled_frame, masks, counts)
    results = {
        label: Result(
            frames=frame_counts[label],
            fps=None if adapter.is_precomputed else processed_count / apply_seconds[label],
            used_depth=adapter.uses_depth and sequence.has_depth,
        )
        for label, adapter in adapters.items()
    }
    return SequenceResults(sequence.category, sequence.name, results, selector.render_comparisons())
