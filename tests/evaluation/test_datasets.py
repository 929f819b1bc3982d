"""Dataset layouts and their irregularities, tested with masks whose scores are known."""

import shutil

import numpy as np
import pytest
from evaluation.helpers import (
    FRAME_COUNT,
    SHAPE,
    make_square_mask,
    save_image,
    write_masks,
    write_sequence,
)

import figureground as fg
from figureground.errors import DamageWarning, InputError, MissingFileError, SettingError
from figureground.evaluation import Counts
from figureground.evaluation.datasets import find_dataset

PIXEL_COUNT = SHAPE[0] * SHAPE[1]
PERFECT_COUNTS = Counts(
    true_positives=16 * FRAME_COUNT, true_negatives=(PIXEL_COUNT - 16) * FRAME_COUNT
)


@pytest.fixture
def sequence_directory(tmp_path):
    return write_sequence(tmp_path / "clip")


@pytest.fixture
def mask_directory(tmp_path):
    return write_masks(tmp_path / "tool", "bin")


def evaluate_masks(dataset, mask_directory):
    return fg.evaluate(dataset, {"tool": mask_directory})


def get_first_result(dataset, mask_directory):
    return evaluate_masks(dataset, mask_directory).sequences[0].results["tool"]


@pytest.mark.parametrize("video", [False, True])
@pytest.mark.parametrize("first", [0, 1])
def test_masks_match_frames_for_either_numbering(tmp_path, video, first):
    (sequence,) = find_dataset(write_sequence(tmp_path, first=first, video=video)).sequences
    labeled_frames = list(sequence.iter_frames(depth=False))
    assert [labeled_frame.number for labeled_frame in labeled_frames] == list(
        range(first, first + FRAME_COUNT)
    )
    for labeled_frame in labeled_frames:
        assert np.array_equal(
            np.atleast_3d(labeled_frame.frame.color)[..., 0] > 128, labeled_frame.truth == 255
        )


def test_missing_image_does_not_shift_frame_numbers(sequence_directory, mask_directory):
    for file in ("input/in000002.png", "groundtruth/gt000002.png"):
        (sequence_directory / file).unlink()
    result = get_first_result(sequence_directory, mask_directory)
    assert list(result.frames) == [1, 3, 4, 5, 6]
    assert result.counts.misclassified == 0


def test_sparse_masks_score_only_their_frames(sequence_directory, mask_directory):
    for number in (1, 2, 4, 6):
        (sequence_directory / f"groundtruth/gt{number:06d}.png").unlink()
        (mask_directory / f"bin{number:06d}.png").unlink()
    assert list(get_first_result(sequence_directory, mask_directory).frames) == [3, 5]


@pytest.mark.parametrize(
    ("text", "frames"), [("2 4", [2, 3, 4]), ("5 7\r\n", [5, 6]), ("\ufeff6\t6", [6])]
)
def test_temporal_roi_is_inclusive_and_may_exceed_video(
    sequence_directory, mask_directory, text, frames
):
    (sequence_directory / "temporalROI.txt").write_text(text, "utf-8")
    assert list(get_first_result(sequence_directory, mask_directory).frames) == frames


@pytest.mark.parametrize("text", ["", "3", "4 2", "one two", "50 60"])
def test_invalid_temporal_roi_is_rejected(sequence_directory, mask_directory, text):
    (sequence_directory / "temporalROI.txt").write_text(text)
    with pytest.raises(InputError, match=r"temporalROI\.txt"):
        evaluate_masks(sequence_directory, mask_directory)


def test_roi_limits_scored_pixels(sequence_directory, mask_directory):
    roi = np.zeros((*SHAPE, 3), np.uint8)
    roi[:6] = 255
    save_image(sequence_directory / "ROI.bmp", roi)
    assert get_first_result(sequence_directory, mask_directory).counts == Counts(
        8 * FRAME_COUNT, 0, 0, (6 * SHAPE[1] - 8) * FRAME_COUNT
    )


def test_layout_names_are_case_insensitive(sequence_directory, mask_directory):
    (sequence_directory / "input").rename(sequence_directory / "Input")
    (sequence_directory / "groundtruth").rename(sequence_directory / "GroundTruth")
    (sequence_directory / "temporalroi.TXT").write_text("2 3")
    roi = np.zeros(SHAPE, np.uint8)
    roi[:6] = 255
    save_image(sequence_directory / "roi.BMP", roi)
    assert get_first_result(sequence_directory, mask_directory).counts == Counts(
        8 * 2, 0, 0, (6 * SHAPE[1] - 8) * 2
    )


def test_url_is_rejected_with_password_redacted(mask_directory):
    with pytest.raises(MissingFileError, match=r"^rtsp://me:\*\*\*@camera does not exist"):
        evaluate_masks("rtsp://me:secret@camera", mask_directory)


def test_roi_of_wrong_size_is_ignored_with_note(sequence_directory, mask_directory):
    save_image(sequence_directory / "ROI.bmp", np.zeros((5, 7), np.uint8))
    evaluation = evaluate_masks(sequence_directory, mask_directory)
    assert evaluation.sequences[0].results["tool"].counts == PERFECT_COUNTS
    assert "ROI.bmp is 7×5" in evaluation.notes[0]


def test_empty_roi_is_rejected(sequence_directory, mask_directory):
    save_image(sequence_directory / "ROI.bmp", np.zeros(SHAPE, np.uint8))
    with pytest.raises(InputError, match=r"ROI\.bmp"):
        evaluate_masks(sequence_directory, mask_directory)


def test_unrelated_files_are_ignored_and_gray_rgb_masks_are_accepted(
    sequence_directory, mask_directory
):
    for filename in ("Thumbs.db", "._gt000001.png", "notes2.txt"):
        (sequence_directory / "groundtruth" / filename).write_text("not an image")
    save_image(
        sequence_directory / "groundtruth/gt000001.png", np.dstack([make_square_mask(0)] * 3)
    )
    assert get_first_result(sequence_directory, mask_directory).counts == PERFECT_COUNTS


def test_nonstandard_labels_give_note(sequence_directory, mask_directory):
    save_image(
        sequence_directory / "groundtruth/gt000003.png",
        make_square_mask(2).clip(0, 200),
    )
    assert "gt000003.png" in evaluate_masks(sequence_directory, mask_directory).notes[0]


@pytest.mark.parametrize("target", ["clip/groundtruth/gt000002.png", "tool/bin000002.png"])
@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (make_square_mask(1)[:8], "24×8"),
        (make_square_mask(1) // 255, "0 and 1"),
        (make_square_mask(1).astype(np.uint16), "8 bits"),
        (np.dstack([make_square_mask(1), make_square_mask(2), make_square_mask(1)]), "in color"),
        (None, "damaged"),
    ],
)
def test_invalid_mask_file_is_rejected(
    tmp_path, sequence_directory, mask_directory, target, image, cause
):
    file = tmp_path / target
    if image is None:
        file.write_text("broken")
    else:
        save_image(file, image)
    with pytest.raises(InputError, match=f"{file.name}.*{cause}"):
        evaluate_masks(sequence_directory, mask_directory)


def test_mask_without_frame_is_rejected(sequence_directory, mask_directory):
    (sequence_directory / "input/in000006.png").unlink()
    with pytest.raises(InputError, match=r"gt000006\.png has no readable frame"):
        evaluate_masks(sequence_directory, mask_directory)


def test_damaged_unscored_frame_is_reported(sequence_directory, mask_directory):
    (sequence_directory / "input/in000001.png").write_text("broken")
    (sequence_directory / "groundtruth/gt000001.png").unlink()
    with pytest.warns(DamageWarning):
        evaluation = evaluate_masks(sequence_directory, mask_directory)
    assert evaluation.overall["tool"]["f_measure"] == 1
    assert "in000001.png" in evaluation.problems[0]


def test_missing_precomputed_mask_is_not_scored_as_empty(sequence_directory, mask_directory):
    (mask_directory / "bin000004.png").unlink()
    with pytest.raises(MissingFileError, match="no mask for frame 4"):
        evaluate_masks(sequence_directory, mask_directory)


def test_precomputed_masks_must_use_sequence_numbering(tmp_path, sequence_directory):
    (sequence_directory / "temporalROI.txt").write_text("1 4")
    with pytest.raises(InputError, match="from 0"):
        evaluate_masks(sequence_directory, write_masks(tmp_path / "tool", "bin", first=0))


def test_duplicate_frame_number_is_rejected(sequence_directory, mask_directory):
    shutil.copy(mask_directory / "bin000002.png", mask_directory / "fg2.png")
    with pytest.raises(InputError, match=r"fg2\.png"):
        evaluate_masks(sequence_directory, mask_directory)


@pytest.fixture
def dataset_tree(tmp_path):
    """A dataset and its masks. F is 1 and 0 in category a, and 1 in category b."""
    for name, empty in (("a/hit", False), ("a/miss", True), ("b/hit", False)):
        write_sequence(tmp_path / "data" / name)
        write_masks(tmp_path / "results" / name, "bin", empty=empty)
    return tmp_path / "data", tmp_path / "results"


def test_overall_score_is_mean_of_category_means(dataset_tree):
    evaluation = evaluate_masks(*dataset_tree)
    means = {name: rows["tool"]["f_measure"] for name, rows in evaluation.categories.items()}
    assert means == {"a": 0.5, "b": 1}
    assert evaluation.overall["tool"]["f_measure"] == 0.75
    assert evaluation.overall["tool"]["fps"] is None


@pytest.mark.parametrize(("part", "expected"), [("a", 0.5), ("a/miss", 0), ("b/hit", 1)])
def test_subtree_finds_its_masks_under_full_mask_root(dataset_tree, part, expected):
    data, results = dataset_tree
    assert evaluate_masks(data / part, results).overall["tool"]["f_measure"] == expected


def test_sequence_without_foreground_adds_no_nan_to_means(dataset_tree):
    data, results = dataset_tree
    write_masks(write_sequence(data / "b/empty") / "groundtruth", "gt", empty=True)
    write_masks(results / "b/empty", "bin")
    evaluation = evaluate_masks(data, results)
    assert evaluation.overall["tool"]["f_measure"] == 0.75
    assert evaluation.categories["b"]["tool"]["false_positive_rate"] == 16 / PIXEL_COUNT / 2
    assert "b/empty has no foreground" in evaluation.notes[0]


def test_sequence_without_ground_truth_is_skipped_with_note(dataset_tree):
    data, results = dataset_tree
    shutil.rmtree(write_sequence(data / "b/unlabeled") / "groundtruth")
    (data / "b/loop").symlink_to(data)
    evaluation = evaluate_masks(data, results)
    assert len(evaluation.sequences) == 3
    assert "unlabeled has no masks" in evaluation.notes[0]
    assert not evaluation.problems


def test_sequence_failing_for_one_method_is_excluded_for_all(tmp_path, dataset_tree):
    data, results = dataset_tree
    partial = shutil.copytree(results, tmp_path / "partial")
    shutil.rmtree(partial / "a/miss")
    with pytest.warns(DamageWarning, match="a/miss was left out"):
        evaluation = fg.evaluate(data, {"complete": results, "partial": partial})
    assert [scores["f_measure"] for scores in evaluation.overall.values()] == [1, 1]
    assert len(evaluation.problems) == 1


def test_empty_or_duplicate_datasets_are_rejected(tmp_path, sequence_directory):
    with pytest.raises(MissingFileError, match="absent"):
        fg.evaluate(tmp_path / "absent")
    with pytest.raises(InputError, match="no sequence"):
        fg.evaluate(sequence_directory / "input")
    with pytest.raises(SettingError, match="walk"):
        fg.evaluate("scene:wlak")
    with pytest.raises(SettingError, match="each once"):
        fg.evaluate([sequence_directory, sequence_directory])
