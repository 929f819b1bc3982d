"""One interface for built-in methods, OpenCV's, user-supplied factories and precomputed masks."""

import inspect
from collections.abc import Callable, Mapping
from copy import copy
from importlib import import_module
from pathlib import Path
from time import perf_counter
from typing import Any, Protocol

import numpy as np
from pydantic import TypeAdapter, ValidationError

from figureground._methods import METHODS
from figureground._subtractor import Subtractor
from figureground.errors import InputError, MissingExtraError, MissingFileError, SettingError
from figureground.evaluation.metrics import FOREGROUND
from figureground.evaluation.sequences import (
    LabeledFrame,
    LabeledSequence,
    index_by_frame_number,
    list_directory,
    read_mask,
)
from figureground.frame import Mask
from figureground.runs.warmup import warm_up_kernels

type Predictor = Callable[[LabeledFrame], tuple[Mask | None, float]]
"""Returns a frame's mask and the seconds spent computing it. Unscored frames may give None."""

OPENCV_FACTORY_NAMES = {
    "opencv-mog2": "createBackgroundSubtractorMOG2",
    "opencv-knn": "createBackgroundSubtractorKNN",
}


class SupportsApply(Protocol):
    def apply(self, image: Any, /) -> Any: ...


type SubtractorFactory = Callable[[], SupportsApply]


class MethodAdapter(Protocol):
    method: str
    settings: dict[str, Any]
    """Every resolved setting, as a JSON-serializable value."""
    uses_depth: bool
    is_precomputed: bool
    """True if the masks are read from files, in which case there is no frame rate."""

    def make_predictor(self, sequence: LabeledSequence) -> Predictor:
        """Return a predictor with a new background model, to be called on each frame in order."""


class BuiltinMethod:
    """One of figureground's methods, with the settings of `template`."""

    is_precomputed = False

    def __init__(self, template: Subtractor) -> None:
        self.method = template.method
        self.settings = template.settings.model_dump(mode="json")
        roi = template.settings.roi
        self.settings["roi"] = None if roi is None else f"{np.count_nonzero(roi)} pixels"
        self.uses_depth = METHODS[self.method].uses_depth and self.settings.get("use_depth", True)
        self._constructor_settings = dict(template.settings)

    def make_predictor(self, sequence: LabeledSequence) -> Predictor:
        subtractor = Subtractor(self.method, **self._constructor_settings)
        return _make_subtractor_predictor(subtractor, uses_depth=self.uses_depth)


class OpenCVMethod:
    """MOG2 or KNN. Settings are named after OpenCV's getters and setters, as in `varThreshold`."""

    uses_depth = False
    is_precomputed = False

    def __init__(self, method: str, settings: Mapping[str, object]) -> None:
        try:
            cv2 = import_module("cv2")
        except ImportError as error:
            raise MissingExtraError(
                f"{method} needs OpenCV: pip install opencv-python-headless"
            ) from error
        self.method = method
        self._factory, self._opencv_error = getattr(cv2, OPENCV_FACTORY_NAMES[method]), cv2.error
        defaults = self._read_settings(self._factory())
        self._overrides = {
            name: self._parse_setting(name, value, defaults) for name, value in settings.items()
        }
        self.settings = self._read_settings(self._create_subtractor())

    def make_predictor(self, sequence: LabeledSequence) -> Predictor:
        subtractor = self._create_subtractor()

        def predict_mask(labeled_frame: LabeledFrame) -> tuple[Mask, float]:
            color = np.asarray(labeled_frame.frame.color)
            if color.dtype != np.uint8:
                raise InputError(f"{self.method} takes 8-bit video, not {color.dtype}")
            try:
                return _time_apply(subtractor.apply, color)
            except self._opencv_error as error:
                raise InputError(f"{self.method} failed: {str(error).strip()}") from error

        return predict_mask

    def _create_subtractor(self) -> Any:
        subtractor = self._factory()
        attribute_names = {name.lower(): name for name in dir(subtractor)}
        for name, value in self._overrides.items():
            getattr(subtractor, attribute_names[f"set{name.lower()}"])(value)
        return subtractor

    def _parse_setting(self, name: str, value: object, defaults: Mapping[str, object]) -> object:
        if name not in defaults:
            raise SettingError(f"{self.method} has no setting {name!r}; try {', '.join(defaults)}")
        value_type = type(defaults[name])
        try:
            parsed: Any = TypeAdapter(value_type).validate_python(value)
        except ValidationError:
            raise SettingError(
                f"{name} should be of type {value_type.__name__}, not {value!r}"
            ) from None
        if not 0 <= parsed < 2**31:
            raise SettingError(f"{name} should be from 0 to 2³¹, not {value!r}")
        return parsed

    @staticmethod
    def _read_settings(subtractor: Any) -> dict[str, Any]:
        names = (name.removeprefix("set") for name in dir(subtractor) if name.startswith("set"))
        return {name[0].lower() + name[1:]: getattr(subtractor, f"get{name}")() for name in names}


class FactoryMethod:
    """Any object with `apply(image) -> mask`, which `factory` creates once per sequence.

    A figureground `Subtractor` gets whole frames, with depth and timestamps. Any other object gets
    the color image. A violation of this contract is a `SettingError`, which stops the evaluation:
    an `InputError` would only exclude the sequence, as if the dataset were at fault.
    """

    is_precomputed = False

    def __init__(self, factory: SubtractorFactory, label: str) -> None:
        self._factory, self._label = factory, label
        self._check_signature()
        # Creating the first sequence's object here reports an invalid factory before any work.
        self._subtractor = self._create_subtractor()
        self._is_used = False
        subtractor_type = type(self._subtractor)
        self.method = f"{subtractor_type.__module__}.{subtractor_type.__qualname__}"
        self.settings: dict[str, Any] = {}
        self.uses_depth = False
        if isinstance(self._subtractor, Subtractor):
            builtin = BuiltinMethod(self._subtractor)
            self.method, self.settings = builtin.method, builtin.settings
            self.uses_depth = builtin.uses_depth

    def make_predictor(self, sequence: LabeledSequence) -> Predictor:
        if self._is_used:
            previous, self._subtractor = self._subtractor, self._create_subtractor()
            if self._subtractor is previous:
                raise SettingError(
                    f"the factory of {self._label!r} returned the same object twice; each "
                    "sequence needs a new background model"
                )
        self._is_used = True
        subtractor = self._subtractor
        if isinstance(subtractor, Subtractor):
            return _make_subtractor_predictor(subtractor, uses_depth=self.uses_depth)

        def predict_mask(labeled_frame: LabeledFrame) -> tuple[Mask | None, float]:
            location = f"frame {labeled_frame.number} of {sequence.full_name}"
            # All methods share the frame, and this one might modify its argument.
            image = np.array(labeled_frame.frame.color, order="C")
            try:
                mask, seconds = _time_apply(subtractor.apply, image)
            except Exception as error:
                error.add_note(f"Raised by apply() of {self._label!r}, on {location}")
                raise
            if labeled_frame.truth is None:
                return None, seconds
            return self._convert_mask(mask, labeled_frame.truth.shape, location), seconds

        return predict_mask

    def _check_signature(self) -> None:
        try:
            signature = inspect.signature(self._factory)
        except (ValueError, TypeError):  # Extension functions, such as OpenCV's, may have none.
            return
        try:
            signature.bind()
        except TypeError as error:
            raise SettingError(
                f"the factory of {self._label!r} is called without arguments ({error}); bind them "
                "with functools.partial or a lambda"
            ) from None

    def _create_subtractor(self) -> SupportsApply:
        subtractor = self._factory()
        if isinstance(subtractor, type) or not callable(getattr(subtractor, "apply", None)):
            raise SettingError(
                f"the factory of {self._label!r} should return an instance with an apply(image) "
                f"method, not {subtractor!r}"
            )
        return subtractor

    def _convert_mask(self, mask: object, shape: tuple[int, ...], location: str) -> Mask:
        """Validate `mask`, and return a uint8 copy, since `apply` may reuse its output buffer."""
        if not isinstance(mask, np.ndarray):
            actual = "None" if mask is None else f"a {type(mask).__name__}"
        elif mask.shape != shape:
            actual = f"an array of shape {mask.shape}"
        elif mask.dtype == np.bool_:
            return np.asarray(mask, np.uint8) * np.uint8(FOREGROUND)
        elif mask.dtype != np.uint8:
            actual = f"an array of dtype {mask.dtype}"
        elif mask.max() == 1:
            actual = "a uint8 mask with only 0 and 1"
        else:
            return np.array(mask)
        raise SettingError(
            f"apply() of {self._label!r} returned {actual} on {location}; expected a NumPy array "
            f"of shape {shape} that is bool, or uint8 with foreground as 255"
        )


class PrecomputedMasks:
    """Another tool's masks, named by frame number, in directories that mirror the dataset's."""

    method = "masks"
    uses_depth = False
    is_precomputed = True

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise MissingFileError(f"{root} is not a directory of masks")
        self._root = root
        self.settings: dict[str, Any] = {"folder": str(root)}

    def make_predictor(self, sequence: LabeledSequence) -> Predictor:
        candidates = [self._root / subdirectory for subdirectory in sequence.mask_subdirectories]
        directory = next((candidate for candidate in candidates if candidate.is_dir()), None)
        if directory is None:
            raise MissingFileError(f"the mask directory {candidates[-1]} does not exist")
        files = index_by_frame_number(list_directory(directory))
        if missing_numbers := [
            number for number in sequence.scored_frame_numbers if number not in files
        ]:
            raise MissingFileError(
                f"{directory} has no mask for frame {missing_numbers[0]} "
                f"({len(missing_numbers):,} of {len(sequence.scored_frame_numbers):,} "
                "scored frames have none)"
            )
        if 0 in files and sequence.first_frame_number == 1:
            raise InputError(f"{files[0]} counts frames from 0, but the sequence counts from 1")

        def read_prediction(labeled_frame: LabeledFrame) -> tuple[Mask | None, float]:
            if labeled_frame.truth is None:
                return None, 0.0
            return read_mask(files[labeled_frame.number], labeled_frame.truth.shape), 0.0

        return read_prediction


def _make_subtractor_predictor(subtractor: Subtractor, *, uses_depth: bool) -> Predictor:
    is_warmed_up = False

    def predict_mask(labeled_frame: LabeledFrame) -> tuple[Mask, float]:
        nonlocal is_warmed_up
        frame = copy(labeled_frame.frame)
        if not uses_depth:
            frame.depth = None
        if not is_warmed_up:
            # Keep JIT compilation out of the measured frame rate.
            warm_up_kernels(frame, subtractor, tracking=False)
            is_warmed_up = True
        return _time_apply(subtractor.apply, frame)

    return predict_mask


def _time_apply(apply: Callable[[Any], Mask], frame: object) -> tuple[Mask, float]:
    start_time = perf_counter()
    mask = apply(frame)
    return mask, perf_counter() - start_time
