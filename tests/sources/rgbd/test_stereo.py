"""Depth from stereo pairs: accuracy, the noise model and input validation."""

from itertools import islice

import cv2
import numpy as np
import pytest
from scipy import ndimage

import figureground as fg
from figureground import scenes
from figureground.sources.rgbd.stereo import add_stereo_depth, split_side_by_side


@pytest.fixture(scope="module")
def scene():
    return scenes.make("color-camouflage", fps=5)


@pytest.fixture(scope="module")
def scene_frame(scene):
    return scene.frame(scene.scored[len(scene.scored) // 2], stereo=True)


@pytest.fixture
def calibration(scene, tmp_path):
    (width, height), focal_length = scene.size, scene.focal_length
    matrix = np.array(
        [[focal_length, 0, (width - 1) / 2], [0, focal_length, (height - 1) / 2], [0, 0, 1]]
    )
    storage = cv2.FileStorage(str(tmp_path / "rig.yml"), cv2.FILE_STORAGE_WRITE)
    for camera_number in "12":
        storage.write(f"M{camera_number}", matrix)
        storage.write(f"D{camera_number}", np.zeros((1, 5)))
    storage.write("R", np.eye(3))
    storage.write("T", np.array([[-scene.camera.baseline], [0], [0]]))
    storage.release()
    return tmp_path / "rig.yml"


def match_views(*views, **options):
    pairs = [(fg.Frame(color=left), fg.Frame(color=right)) for left, right in views]
    return list(add_stereo_depth(pairs, **options))


def test_calibration_gives_metric_depth_and_noise_model(scene, scene_frame, calibration):
    (frame,) = add_stereo_depth(
        [(scene_frame, fg.Frame(color=scene_frame.right))], calibration=calibration
    )
    assert (frame.index, frame.time, frame.depth_is_relative) == (
        scene_frame.index,
        scene_frame.time,
        False,
    )
    assert frame.intrinsics == pytest.approx((scene.focal_length,) * 2 + (159.5, 119.5))
    np.testing.assert_array_equal(frame.color, scene_frame.color)
    assert frame.depth.dtype == np.float32
    assert np.isfinite(frame.depth).mean() > 0.9

    constant, growth = frame.depth_noise
    normalized_errors = np.abs(frame.depth - scene_frame.true_depth) / (
        constant + growth * scene_frame.true_depth**2
    )
    is_near = scene_frame.true_depth < np.median(scene_frame.true_depth)
    for errors in normalized_errors[is_near], normalized_errors[~is_near]:
        assert 0.5 < np.nanpercentile(errors, 68) < 1.2


def test_noise_model_matches_real_video(data_directory):
    directory = data_directory / "stereo" / "conveyor"
    options = {"right": directory / "right.mp4", "calibration": directory / "calibration.yml"}
    with fg.open(directory / "left.mp4", **options) as source:
        frames = list(islice(source, 40))
    depths = np.array([frame.depth for frame in frames])
    depths = depths[:, np.isfinite(depths).mean(axis=0) > 0.3]
    median_depth = np.nanmedian(depths, axis=0)
    normalized_errors = np.abs(depths - median_depth) / (
        frames[0].depth_noise.growth * median_depth**2
    )
    assert np.nanpercentile(normalized_errors, 68) == pytest.approx(1, abs=0.25)


def test_depth_is_relative_without_calibration(scene_frame):
    (frame,) = match_views((scene_frame.color, scene_frame.right))
    assert frame.depth_is_relative
    assert frame.intrinsics is None
    low, high = np.nanpercentile(frame.depth / scene_frame.true_depth, [10, 90])
    assert high / low < 1.05


def test_stereo_depth_detects_color_camouflaged_object(scene):
    scene_frames = list(scene.frames(stereo=True))
    frames = list(
        add_stereo_depth(
            (scene_frame, fg.Frame(color=scene_frame.right)) for scene_frame in scene_frames
        )
    )
    ground_truth = np.array(
        [scene_frame.truth == 255 for scene_frame in scene_frames[scene.scored.start :]]
    )

    def compute_f_measure(**settings):
        apply = fg.Subtractor("harville", **settings).apply
        masks = np.array([apply(frame) > 0 for frame in frames])[scene.scored.start :]
        return 2 * (masks & ground_truth).sum() / (masks.sum() + ground_truth.sum())

    assert compute_f_measure() > 0.75
    assert compute_f_measure(use_depth=False) < 0.4


def test_side_by_side_frames_are_split_in_half(scene_frame):
    ((left, right),) = split_side_by_side(
        [fg.Frame(7, 0.5, np.hstack([scene_frame.color, scene_frame.right]))]
    )
    assert (left.index, left.time) == (right.index, right.time) == (7, 0.5)
    np.testing.assert_array_equal(left.color, scene_frame.color)
    np.testing.assert_array_equal(right.color, scene_frame.right)
    np.testing.assert_array_equal(
        next(add_stereo_depth([(left, right)])).depth,
        match_views((scene_frame.color, scene_frame.right))[0].depth,
    )


def test_odd_width_cannot_be_split(scene_frame):
    with pytest.raises(fg.Error, match=r"319×240.*odd"):
        next(split_side_by_side([fg.Frame(color=scene_frame.color[:, 1:])]))


def test_swapped_views_are_detected_after_blank_frames(scene_frame, calibration):
    black_image = np.zeros_like(scene_frame.color)
    with pytest.raises(fg.Error, match="swapped"):
        match_views(
            *[(black_image, black_image)] * 12,
            (scene_frame.right, scene_frame.color),
            calibration=calibration,
        )


def test_swapped_thermal_views_are_detected(scene_frame):
    left, right = (
        view[..., 1].astype(np.uint16) + 30000 for view in (scene_frame.color, scene_frame.right)
    )
    assert np.isfinite(match_views((left, right))[0].depth).mean() > 0.8
    with pytest.raises(fg.Error, match="swapped"):
        match_views((right, left))


def test_identical_views_are_rejected(scene_frame):
    with pytest.raises(fg.Error, match="views are identical"):
        match_views((scene_frame.color, scene_frame.color))


def test_different_view_sizes_are_rejected(scene_frame, calibration):
    with pytest.raises(fg.Error, match="320×240, but the right view is 320×200"):
        match_views((scene_frame.color, scene_frame.right[:200]), calibration=calibration)
    with pytest.raises(fg.Error, match="change size from 320×240 to 320×200"):
        match_views(
            (scene_frame.color, scene_frame.right),
            (scene_frame.color[:200], scene_frame.right[:200]),
        )


def test_calibration_for_other_resolution_is_rejected(scene_frame, calibration):
    with pytest.raises(fg.Error, match=r"another resolution.*images are 160×120"):
        match_views(
            (scene_frame.color[::2, ::2], scene_frame.right[::2, ::2]), calibration=calibration
        )


def test_missing_calibration_raises_before_first_frame(tmp_path):
    with pytest.raises(FileNotFoundError):
        add_stereo_depth([], calibration=tmp_path / "absent.yml")


@pytest.mark.parametrize("frame_count", [1, 14])
def test_poorly_matching_views_warn_once(scene_frame, frame_count):
    with pytest.warns(UserWarning, match="check that they are rectified") as recorded_warnings:
        frames = match_views(
            *[(scene_frame.color, np.roll(scene_frame.right, 30, axis=0))] * frame_count
        )
    assert (len(frames), len(recorded_warnings)) == (frame_count, 1)


def test_conveyor_box_is_one_solid_approaching_object(data_directory):
    directory = data_directory / "stereo" / "conveyor"
    subtractor, distances, heights = fg.Subtractor("harville"), [], []
    with fg.open(directory / "left.mp4") as left, fg.open(directory / "right.mp4") as right:
        pairs = zip(left, right, strict=True)
        # Hands are in view before and after these frames.
        pairs = (pair for pair in pairs if pair[0].index < 60 or 135 <= pair[0].index < 240)
        for frame in add_stereo_depth(pairs, calibration=directory / "calibration.yml"):
            mask = subtractor.apply(frame) > 0
            assert ndimage.label(mask, np.ones((3, 3)))[1] == (frame.index >= 135)
            if mask.any():
                assert np.array_equal(ndimage.binary_fill_holes(mask), mask)
                # The opening removes the thin reflection of the box on the glossy belt.
                opened_mask = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7)))
                points = cv2.findNonZero(opened_mask)
                assert opened_mask.sum() > 0.85 * cv2.contourArea(cv2.convexHull(points))
                assert opened_mask.sum() > 0.9 * mask.sum()
                distances.append(np.nanmedian(frame.depth[mask]))
                heights.append(cv2.boundingRect(points)[3] * distances[-1] / frame.intrinsics.fy)
    assert distances[0] == pytest.approx(0.76, abs=0.05)
    assert distances[-1] == pytest.approx(0.53, abs=0.05)
    assert np.diff(distances[::10]).max() < 0
    assert 0.1 < min(heights) < max(heights) < 0.16


@pytest.mark.parametrize("name", ["calibration.yml", None])
def test_swapped_conveyor_views_are_detected(data_directory, name):
    directory = data_directory / "stereo" / "conveyor"
    with fg.open(directory / "left.mp4") as left, fg.open(directory / "right.mp4") as right:
        frames = add_stereo_depth(
            zip(right, left, strict=True), calibration=name and directory / name
        )
        with pytest.raises(fg.Error, match="swapped"):
            next(frames)
