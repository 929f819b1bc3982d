"""Factories as methods, and the side-by-side comparison of methods."""

import io
import json
import re
from dataclasses import replace
from functools import partial

import numpy as np
import PIL.Image
import pytest
from evaluation.helpers import FRAME_COUNT, make_square_mask, write_sequence

import figureground as fg
from figureground import scenes
from figureground.errors import SettingError
from figureground.evaluation import Counts

pytestmark = pytest.mark.filterwarnings("error")


class Threshold:
    """An exact method for `write_sequence`, whose output goes through `postprocess`."""

    def __init__(self, postprocess=lambda mask: mask):
        self.postprocess, self.frame_count = postprocess, 0

    def apply(self, image):
        self.frame_count += 1
        return self.postprocess((np.atleast_3d(image)[..., 0] > 128) * np.uint8(255))


class CallableThreshold(Threshold):
    __call__ = Threshold.apply


@pytest.fixture
def dataset(tmp_path):
    for name in ("a", "b"):
        write_sequence(tmp_path / "data" / name)
    return tmp_path / "data"


@pytest.fixture(scope="module")
def scene():
    return replace(scenes.make("walk", size=(64, 48), fps=5), duration=9)


def get_counts(evaluation):
    return [result.counts for result in evaluation.sequences[0].results.values()]


def test_class_is_scored_under_its_name(dataset, tmp_path):
    evaluation = fg.evaluate(dataset, Threshold, json=tmp_path / "scores.json")
    assert evaluation.overall["Threshold"]["f_measure"] == 1
    assert evaluation.overall["Threshold"]["fps"] > 0
    methods = json.loads((tmp_path / "scores.json").read_text())["methods"]
    assert methods == {"Threshold": {"method": f"{__name__}.Threshold", "settings": {}}}


def test_each_sequence_gets_one_new_object(dataset):
    instances = []

    def create_threshold():
        instances.append(Threshold())
        return instances[-1]

    fg.evaluate(dataset, create_threshold)
    assert [instance.frame_count for instance in instances] == [FRAME_COUNT] * 2


def test_opencv_factory_scores_as_the_named_method(scene):
    cv2 = pytest.importorskip("cv2")
    factory = cv2.createBackgroundSubtractorMOG2
    methods = [factory, "opencv-mog2", partial(factory, history=5), "opencv-mog2:history=5"]
    evaluation = fg.evaluate(scene, methods)
    default, expected_default, customized, expected_customized = get_counts(evaluation)
    assert (default, customized) == (expected_default, expected_customized)
    assert default != customized
    assert list(evaluation.methods)[::2] == [factory.__name__, f"{factory.__name__}:history=5"]
    with pytest.raises(SettingError, match="instance of BackgroundSubtractorMOG2"):
        fg.evaluate(scene, factory())


def test_subtractor_factory_gets_depth_and_timestamps(scene):
    evaluation = fg.evaluate(scene, {"a": lambda: fg.Subtractor("harville"), "b": "harville"})
    actual, expected = get_counts(evaluation)
    assert actual == expected and evaluation.sequences[0].results["a"].used_depth
    assert evaluation.methods["a"] == evaluation.methods["b"]


def test_shadow_value_is_background_and_boolean_masks_are_accepted(dataset):
    methods = {
        "shadow background": lambda: Threshold(lambda mask: mask.clip(127, 255)),
        "boolean": lambda: Threshold(lambda mask: mask > 0),
        "shadow foreground": lambda: Threshold(lambda mask: mask.clip(0, 127)),
    }
    scores = fg.evaluate(dataset, methods).overall
    assert [scores[label]["f_measure"] for label in methods] == [1, 1, 0]


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (Threshold(), "instance of Threshold.*pass a factory"),
        ([CallableThreshold()], "instance of CallableThreshold"),
        ({"custom": Threshold()}, "'custom' is an instance"),
        ({"custom": 7}, "a method is a name.*not 7"),
        (7, "a method is a name.*not 7"),
        (lambda: None, r"with an apply\(image\) method, not None"),
        (lambda: Threshold, "should return an instance"),
        (lambda image: image, "called without arguments.*'image'"),
    ],
)
def test_invalid_factory_is_rejected_before_reading_the_dataset(tmp_path, methods, message):
    with pytest.raises(SettingError, match=message):
        fg.evaluate(tmp_path / "absent", methods)


def test_factory_that_returns_a_shared_object_is_rejected(dataset):
    instance = Threshold()
    with pytest.raises(SettingError, match="same object twice"):
        fg.evaluate(dataset, lambda: instance)


@pytest.mark.parametrize(
    ("postprocess", "message"),
    [
        (lambda mask: None, "None"),
        (lambda mask: (mask, mask), "a tuple"),
        (lambda mask: mask.T, "an array of shape (24, 16)"),
        (lambda mask: np.dstack([mask] * 3), "an array of shape (16, 24, 3)"),
        (lambda mask: mask / 255, "an array of dtype float64"),
        (lambda mask: mask // 255, "a uint8 mask with only 0 and 1"),
    ],
)
def test_invalid_mask_names_method_frame_and_expected_shape(dataset, postprocess, message):
    with pytest.raises(SettingError) as caught:
        fg.evaluate(dataset, {"custom": partial(Threshold, postprocess)})
    assert f"'custom' returned {message} on frame 1 of data/a" in str(caught.value)
    assert "expected a NumPy array of shape (16, 24)" in str(caught.value)


def test_exception_in_apply_propagates_with_its_location(dataset):
    with pytest.raises(ZeroDivisionError, match="'custom', on frame 1 of data/a"):
        fg.evaluate(dataset, {"custom": partial(Threshold, lambda mask: 1 / 0)})


def test_in_place_method_affects_neither_other_methods_nor_its_error_maps(dataset):
    class InPlace:
        def __init__(self):
            self.mask = make_square_mask(0)

        def apply(self, image):
            self.mask[:] = Threshold(np.flipud).apply(image)
            image[:] = 0
            return self.mask

    methods = {"in place": InPlace, "copying": partial(Threshold, np.flipud), "exact": Threshold}
    evaluation = fg.evaluate(dataset, methods)
    assert evaluation.overall["exact"]["f_measure"] == 1
    for _, _, jpegs in evaluation.sequences[0].comparisons:
        assert jpegs["in place"] == jpegs["copying"] != jpegs["exact"]


def test_report_shows_all_methods_on_the_same_frames(tmp_path):
    class EmptyInSecondFrame(Threshold):
        def apply(self, image):
            mask = super().apply(image)
            return mask * np.uint8(self.frame_count != 2)

    class FullInFirstAndLastFrame(Threshold):
        def apply(self, image):
            mask = super().apply(image)
            return mask | np.uint8(255 * (self.frame_count in (1, 6)))

    methods = {"x": EmptyInSecondFrame, "y": FullInFirstAndLastFrame}
    evaluation = fg.evaluate(write_sequence(tmp_path / "a"), methods, report=tmp_path / "r.html")
    (sequence,) = evaluation.sequences
    assert sequence.results["x"].frames[2] == Counts(false_negatives=16, true_negatives=368)
    # Frames 1 and 2 are in the same quarter, but frame 2 is the worst of method x.
    assert re.findall(r'alt="((?:Frame|Errors) [^"]+)"', (tmp_path / "r.html").read_text()) == [
        text.format(number)
        for number in (1, 2, 6)
        for text in ("Frame {}", "Errors of x in frame {}", "Errors of y in frame {}")
    ]
    thumbnail = PIL.Image.open(io.BytesIO(sequence.comparisons[1].input_jpeg)).convert("L")
    assert np.array_equal(np.asarray(thumbnail) > 128, make_square_mask(1) > 0)
