"""Region measurements in one frame, and splitting by contour and by depth."""

import numpy as np
import pytest
from helpers.synthetic_tracks import FRAME_SHAPE, make_box_mask
from scipy import ndimage

import figureground as fg
from figureground import scenes
from figureground.errors import InputError, SettingError
from figureground.tracking.moments import RegionExtractor, count_foreground


def detect_objects(mask, frame=None, **options):
    objects = fg.Tracker(min_duration=0, **options).update(mask, frame)
    return sorted(objects, key=lambda tracked: tracked.centroid)


def make_standing_scene(*positions, **camera):
    people = [scenes.Person(scenes.Route(x, z).wait(1), restlessness=0) for x, z in positions]
    return scenes.Scene([scenes.office(), *people], duration=1, camera=scenes.Camera(**camera))


@pytest.mark.parametrize("shape", [(1, 1), (9, 64), (150, 131)])
@pytest.mark.parametrize("density", [0.3, 1])
def test_regions_match_scipy_labeling(shape, density):
    mask = (np.random.default_rng(0).random(shape) < density) * np.uint8(255)
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    extractor = RegionExtractor()
    extractor.label_mask(mask, 0)
    regions = extractor.list_regions()
    assert len(regions) == count
    for label, region in enumerate(regions, 1):
        y, x = np.nonzero(labels == label)
        assert region.box == (x.min(), y.min(), x.max() + 1, y.max() + 1)
        covariance = np.cov(x, y, bias=True) + np.eye(2) / 12
        expected = len(x), x.mean() + 0.5, y.mean() + 0.5, *covariance[0], covariance[1, 1]
        assert region[1:7] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("degrees", [0, 30, -60, 89])
def test_angle_is_counterclockwise_in_image(degrees):
    y, x = np.indices(FRAME_SHAPE) - np.array([60, 100])[:, None, None]
    rotated = (x - 1j * y) * np.exp(-1j * np.radians(degrees))
    (tracked,) = detect_objects((rotated.real / 40) ** 2 + (rotated.imag / 10) ** 2 < 1)
    assert tracked.angle == pytest.approx(degrees, abs=0.5)


def test_shadows_and_small_regions_are_not_objects():
    mask = make_box_mask((10, 10, 20, 30), (150, 90, 3, 3))
    mask[40:60, 10:80] = 127
    (tracked,) = detect_objects(mask, min_area=0.001)
    assert (tracked.box, tracked.area, tracked.centroid) == ((10, 10, 30, 40), 600, (20, 25))
    assert count_foreground(mask) == 609


def test_mask_memory_layout_does_not_change_objects():
    mask = make_box_mask((10, 10, 20, 30), (100, 50, 9, 9))
    read_only = mask.copy()
    read_only.flags.writeable = False
    expected = [tracked.region for tracked in detect_objects(mask)]
    for other in (mask > 0, np.asfortranarray(mask), mask.repeat(2, axis=1)[:, ::2], read_only):
        assert [tracked.region for tracked in detect_objects(other)] == expected


@pytest.mark.parametrize("tilt", [10, 30])
@pytest.mark.parametrize("is_in_meters", [False, True])
def test_depth_gives_position_and_height(tilt, is_in_meters):
    frame = make_standing_scene((0.8, 4), tilt=tilt).frame(0)
    if is_in_meters:
        frame.depth = np.where(frame.depth, frame.depth / 1000, np.nan).astype(np.float32)
    (tracked,) = detect_objects(frame.truth, frame)
    true_distance = frame.true_depth[frame.truth == 255].mean()
    assert tracked.distance == tracked.solid.z == pytest.approx(true_distance, abs=0.05)
    assert tracked.solid.x == pytest.approx(0.8, abs=0.05)
    assert tracked.solid.height == pytest.approx(scenes.Look().height, abs=0.12)


def test_position_requires_intrinsics_and_distance_requires_metric_depth():
    frame = make_standing_scene((0.8, 4)).frame(0)
    (calibrated,) = detect_objects(frame.truth, frame)
    frame.intrinsics = None
    (tracked,) = detect_objects(frame.truth, frame)
    assert (tracked.distance, tracked.solid) == (calibrated.distance, None)
    (tracked,) = detect_objects(frame.truth, frame, field_of_view=scenes.Camera().field_of_view)
    assert tracked.solid == pytest.approx(calibrated.solid)
    frame.depth_is_relative = True
    (tracked,) = detect_objects(frame.truth, frame, field_of_view=60)
    assert (tracked.distance, tracked.solid) == (None, None)


def test_overlapping_people_at_different_depths_are_split():
    frame = make_standing_scene((0, 3.5), (0.2, 4.6)).frame(0)
    assert len(detect_objects(frame.truth)) == 1
    near, far = detect_objects(frame.truth, frame)
    assert far.distance - near.distance == pytest.approx(1, abs=0.2)


def test_person_under_overhead_camera_is_one_track():
    person = scenes.Person(scenes.Route(0.3, 0.4).to(0.3, 3))
    camera = scenes.Camera(elevation=4.5, tilt=70)
    scene = scenes.Scene([scenes.office(), person], duration=2, fps=10, camera=camera)
    tracker = fg.Tracker()
    for frame in scene:
        tracker.update(frame.truth, frame)
    assert tracker.track_count == 1


def test_blurred_misregistered_depth_splits_into_exactly_two_people():
    frame = make_standing_scene((0, 3.5), (0.3, 4.4)).frame(0)
    blurred = ndimage.uniform_filter(frame.true_depth, 3)
    frame.depth = np.roll(blurred, 2, axis=1).astype(np.float32)
    assert len(detect_objects(frame.truth, frame)) == 2


def test_invalid_depth_does_not_split_object():
    (tracked,) = detect_objects(
        make_box_mask((10, 10, 20, 30)), fg.Frame(depth=np.zeros(FRAME_SHAPE, np.uint16))
    )
    assert (tracked.area, tracked.distance) == (600, None)


@pytest.mark.parametrize("count", [2, 3])
def test_touching_people_are_split_by_contour(count):
    truth = make_standing_scene(*[(0.46 * (index - 1), 4) for index in range(count)]).frame(0).truth
    original = truth.copy()
    assert ndimage.label(truth == 255, np.ones((3, 3)))[1] == 1
    areas = [tracked.area for tracked in detect_objects(truth)]
    assert areas == pytest.approx([(truth == 255).sum() / count] * count, rel=0.15)
    np.testing.assert_array_equal(truth, original)


@pytest.mark.parametrize(
    "boxes",
    [
        [(50, 20, 30, 10), (50, 20, 10, 60), (70, 20, 10, 60)],
        [(50, 20, 16, 60), (66, 45, 10, 4), (76, 15, 2, 70)],
    ],
    ids=["legs", "person with a pole"],
)
def test_other_contours_with_two_peaks_are_not_split(boxes):
    assert len(detect_objects(make_box_mask(*boxes))) == 1


@pytest.mark.parametrize(
    ("mask", "frame", "message"),
    [
        (np.zeros((*FRAME_SHAPE, 3), np.uint8), None, "H×W"),
        (np.zeros(FRAME_SHAPE), None, "float64"),
        (None, None, "H×W"),
        (make_box_mask((1, 1, 9, 9)) // 255, None, "not 1"),
        (make_box_mask(), 0.5, r"Frame\(time="),
        (make_box_mask(), fg.Frame(depth=np.zeros((9, 9), np.uint16)), "the mask's shape"),
    ],
)
def test_invalid_input_raises_descriptive_error(mask, frame, message):
    with pytest.raises(InputError, match=message):
        fg.Tracker().update(mask, frame)


def test_misspelled_option_gets_suggestion():
    with pytest.raises(SettingError, match="did you mean max_objects"):
        fg.Tracker(max_object=2)
