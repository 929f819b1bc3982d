"""Geometry, ground truth and sensor noise, on scenes composed from the public API."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from figureground import scenes
from figureground.errors import InputError, SettingError
from figureground.scenes import Camera, Model, Panel, Person, Route, Scene, Sensor, textures

NOISELESS_SENSOR = Sensor(color_noise=0, depth_noise=0, edge_holes=0, textureless_holes=0)
HORIZONTAL_CAMERA = Camera(elevation=1, tilt=0)


def make_wall(z, **material):
    panel = Panel((-9, -9, z), (18, 0, 0), (0, 18, 0), textures.paint((128, 128, 128)), **material)
    return Model((panel,))


def make_frontal_scene(*objects, **options):
    return Scene(objects, duration=2, size=(160, 120), camera=HORIZONTAL_CAMERA, **options)


@pytest.fixture(scope="module")
def crossing_scene():
    person = Person(Route(-3.3, 4, start=1).to(3.3, 4))
    return Scene([scenes.office(), person], duration=8, sensor=NOISELESS_SENSOR)


def test_frame_shapes_dtypes_and_timestamps():
    scene = scenes.make("walk", size=(33, 17), fps=2)
    frames = list(scene)
    assert [frame.time for frame in frames] == [index / 2 for index in range(40)]
    assert scene.scored == range(10, 40)
    frame = frames[16]
    assert (frame.color.shape, frame.color.dtype) == ((17, 33, 3), np.uint8)
    assert (frame.depth.shape, frame.depth.dtype) == ((17, 33), np.uint16)
    assert (frame.truth.shape, frame.truth.dtype) == ((17, 33), np.uint8)
    assert frame.right is None


def test_frame_depends_only_on_seed_and_index():
    scene, same_seed, other_seed = (
        scenes.make("foliage", size=(64, 48), fps=2, seed=seed) for seed in (3, 3, 4)
    )
    streamed, indexed = next(islice(scene, 16, None)), same_seed.frame(16, stereo=True)
    for attribute in ("color", "depth", "truth"):
        assert np.array_equal(getattr(streamed, attribute), getattr(indexed, attribute))
        assert not np.array_equal(
            getattr(streamed, attribute), getattr(other_seed.frame(16), attribute)
        )


def test_ground_truth_matches_changed_pixels(crossing_scene):
    empty, frame = crossing_scene.frame(0), crossing_scene.frame(60)
    difference = frame.color.astype(int) - empty.color
    assert not empty.truth.any()
    assert np.array_equal(frame.truth == 255, frame.true_depth < empty.true_depth)
    assert (frame.truth == 50).sum() > 100
    assert difference[frame.truth == 50].max() <= 0
    assert np.abs(difference[frame.truth == 0]).max() <= 2


def test_person_is_centered_at_route_midpoint(crossing_scene):
    frame = crossing_scene.frame(crossing_scene.get_frame_index(4))
    assert np.nonzero(frame.truth == 255)[1].mean() == pytest.approx(160, abs=4)


def test_intrinsics_back_project_floor_to_height_zero(crossing_scene):
    frame, camera = crossing_scene.frame(0), crossing_scene.camera
    depth, tilt = frame.true_depth[150:, 160], np.radians(camera.tilt)
    camera_y = (np.arange(150, 240) - frame.intrinsics.cy) / frame.intrinsics.fy * depth
    distance_below_camera = camera_y * np.cos(tilt) + depth * np.sin(tilt)
    assert distance_below_camera == pytest.approx(camera.elevation, abs=1e-3)


def test_person_has_expected_height_and_depth():
    scene = make_frontal_scene(Person(Route(0, 4).wait(2), scenes.Look(height=1.8), restlessness=0))
    frame = scene.frame(0)
    row_count = (frame.truth == 255).any(axis=1).sum()
    assert row_count * 4 / scene.focal_length == pytest.approx(1.8, abs=0.08)
    assert np.median(frame.true_depth[frame.truth == 255]) == pytest.approx(3.92, abs=0.05)
    assert not frame.depth[frame.truth == 0].any(), "depth must be invalid where a ray hits nothing"


@pytest.mark.parametrize(("meters", "sigma"), [(2, 8), (6, 72)])
def test_depth_noise_is_quadratic_in_range(meters, sigma):
    depth = make_frontal_scene(make_wall(meters)).frame(0).depth
    assert depth.mean() == pytest.approx(1000 * meters, abs=sigma / 10)
    assert depth.std() == pytest.approx(sigma, rel=0.1)


def test_color_noise_is_uncorrelated_between_frames():
    colors = np.array(
        [frame.color for frame in make_frontal_scene(make_wall(4, emissive=True))], float
    )
    noise = (colors - colors.mean(axis=0)).reshape(len(colors), -1)
    assert noise.std() == pytest.approx(2, rel=0.1)
    assert np.triu(np.corrcoef(noise), 1).max() < 0.05


def test_depth_holes_occur_on_textureless_surfaces_and_edges():
    assert (
        make_frontal_scene(make_wall(4, textureless=True)).frame(0).depth == 0
    ).mean() == pytest.approx(0.6, abs=0.05)
    half_wall = Model((Panel((0, -9, 2), (9, 0, 0), (0, 18, 0), textures.paint((99, 99, 99))),))
    holes = make_frontal_scene(make_wall(4), half_wall).frame(0).depth == 0
    assert np.flatnonzero(holes.any(axis=0)).tolist() == [79, 80]


def compute_census(color):
    windows = sliding_window_view(np.pad(color.sum(axis=2), 2, "edge"), (5, 5))
    return (windows > windows[..., 2:3, 2:3]).reshape(*color.shape[:2], 25)


def test_census_matching_recovers_true_disparity(crossing_scene):
    scene = replace(crossing_scene, sensor=Sensor())
    frame = scene.frame(60, stereo=True)
    left, right = compute_census(frame.color), compute_census(frame.right)
    costs = np.array([(left != np.roll(right, shift, 1)).sum(axis=2) for shift in range(24)])
    for axis in (1, 2):
        costs = sum(np.roll(costs, shift, axis) for shift in range(-2, 3))
    expected = scene.focal_length * scene.camera.baseline / frame.true_depth
    is_correct = (np.abs(costs.argmin(axis=0) - expected) <= 1)[:, 24:]
    assert is_correct.mean() > 0.9
    assert is_correct[frame.truth[:, 24:] == 255].mean() > 0.7


def test_shake_shifts_color_depth_and_ground_truth_equally():
    white = textures.paint((255,) * 3, 0)
    panel = Panel((-0.5, 0.5, 3), (1, 0, 0), (0, 1, 0), white, emissive=True)
    scene = make_frontal_scene(Model((panel,), foreground=True), sensor=NOISELESS_SENSOR)
    corners = set()
    for frame in replace(scene, camera=replace(HORIZONTAL_CAMERA, shake=0.02)):
        assert np.array_equal(frame.truth == 255, frame.depth == 3000)
        assert ((frame.truth == 255) ^ (frame.color[..., 0] > 127)).mean() < 0.005
        corners.add(tuple(np.argwhere(frame.truth)[0]))
    assert len(corners) > 8


def test_route_pose_follows_waypoints():
    route = Route(0, 0, start=1).to(3, 4, speed=2.5).wait(2).to(3, 0, speed=1)
    assert route.end == 9
    assert route.pose(2) == pytest.approx((1.5, 2, np.arctan2(3, 4), 2.5, 2.5))
    assert route.pose(4) == pytest.approx((3, 4, np.arctan2(3, 4), 5, 0))
    assert route.pose(99)[:2] == (3, 0)


@pytest.mark.parametrize(
    ("call", "error_class", "message"),
    [
        (lambda: scenes.make("hall"), SettingError, "choose from"),
        (lambda: scenes.make("walk", fps=0), SettingError, "fps"),
        (lambda: scenes.make("walk", seed=-1), SettingError, "seed"),
        (lambda: scenes.make("walk", size=(0, 10)), InputError, "empty"),
        (lambda: scenes.make("walk").frame(300), SettingError, "0 to 299"),
        (lambda: scenes.make("walk").region("sign"), SettingError, "no region"),
        (lambda: Route(0, 0).to(1, 1, speed=0), SettingError, "speed"),
        (lambda: Route(0, 0, start=5).wait_until(4), SettingError, "wait"),
    ],
)
def test_invalid_argument_raises_descriptive_error(call, error_class, message):
    with pytest.raises(error_class, match=message):
        call()
