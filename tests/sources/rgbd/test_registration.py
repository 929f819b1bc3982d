"""Depth registration, compared with OpenCV's camera models and with analytic scenes."""

import cv2
import numpy as np
import pytest

from figureground.frame import CameraModel, Intrinsics
from figureground.sources.rgbd.calibration import make_pose
from figureground.sources.rgbd.registration import Registration

# The distortion coefficients of an Azure Kinect depth camera.
BARREL_DISTORTION = (0.548, -0.021, 2e-5, -7e-5, -0.0027, 0.89, 0.086, -0.0139)


def make_camera(width=80, height=60, focal_length=60, distortion=(), fisheye=False):
    intrinsics = Intrinsics(focal_length, focal_length, (width - 1) / 2, (height - 1) / 2)
    return CameraModel(intrinsics, width, height, distortion, fisheye)


def make_transform(x=0, y=0, z=0, rotation_vector=(0, 0, 0)):
    return make_pose(cv2.Rodrigues(np.float64(rotation_vector))[0], (x, y, z))


def get_camera_matrix(camera):
    fx, fy, cx, cy = camera.intrinsics
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_identical_cameras_leave_depth_unchanged(dtype):
    depth = np.random.default_rng(0).integers(0, 9000, (60, 80)).astype(dtype)
    depth_camera = make_camera(distortion=BARREL_DISTORTION)
    np.testing.assert_array_equal(
        Registration(depth_camera, depth_camera, make_transform())(depth), depth, strict=True
    )


def test_invalid_depth_stays_invalid():
    depth_camera = make_camera(5, 1)
    register = Registration(depth_camera, depth_camera, make_transform(z=0.5))
    assert not register(np.float32([[0, np.nan, np.inf, -np.inf, -0.2]])).any()
    assert not register(np.uint16([[0, 65535, 0, 0, 65535]])).any()


@pytest.mark.parametrize("direction", [-1, 1])
@pytest.mark.parametrize(("dtype", "units_per_meter"), [(np.uint16, 1000), (np.float32, 1)])
def test_nearer_surface_occludes_and_leaves_invalid_region(direction, dtype, units_per_meter):
    depth = np.full((60, 80), 6 * units_per_meter, dtype)
    depth[:, 30:50] = units_per_meter
    row = Registration(make_camera(), make_camera(), make_transform(x=direction * 0.1))(depth)[30][
        ::direction
    ]
    assert row.tolist() == [
        units_per_meter * z for z in [0] + [6] * 30 + [0] * 5 + [1] * 20 + [6] * 24
    ]


@pytest.mark.parametrize("scale", [0.5, 1, 1.7, 4])
def test_slanted_surface_has_no_holes(scale):
    slope = np.linspace(1.2, 0.5, 80, dtype=np.float32) + np.linspace(0, 0.2, 60)[:, None]
    color_camera = make_camera(int(80 * scale), int(60 * scale), 110 * scale)
    register = Registration(
        make_camera(distortion=BARREL_DISTORTION),
        color_camera,
        make_transform(0.05, 0.01, -0.02, (0.05, 0, 0.1)),
    )
    assert register(slope.astype(np.float32)).all()


@pytest.mark.parametrize(
    "color_camera",
    [
        make_camera(320, 240, 200, (0.1, -0.05, 0.01, -0.01, 0.01)),
        make_camera(320, 240, 200, (0.1, -0.02, 0.01, 0.001), fisheye=True),
    ],
    ids=["brown-conrady", "fisheye"],
)
@pytest.mark.parametrize("pixel", [(12, 12), (66, 15), (40, 30), (20, 47)])
def test_projection_matches_opencv(color_camera, pixel):
    depth_camera, pose = (
        make_camera(distortion=BARREL_DISTORTION),
        make_transform(0.03, -0.02, 0.1, (0.02, -0.03, 0.05)),
    )
    depth = np.zeros((60, 80), np.float32)
    depth[pixel[::-1]] = 1.5
    registered = Registration(depth_camera, color_camera, pose)(depth)

    ray = cv2.undistortPoints(
        np.float64([[pixel]]), get_camera_matrix(depth_camera), np.array(BARREL_DISTORTION)
    ).ravel()
    point = (pose @ [*1.5 * ray, 1.5, 1])[:3]
    project = cv2.fisheye.projectPoints if color_camera.fisheye else cv2.projectPoints
    zero_vector = np.zeros(3)
    expected, _ = project(
        point[None, None],
        zero_vector,
        zero_vector,
        get_camera_matrix(color_camera),
        np.array(color_camera.distortion),
    )
    assert np.argwhere(registered).mean(axis=0)[::-1] == pytest.approx(expected.ravel(), abs=0.6)
    assert registered.max() == pytest.approx(point[2], rel=1e-3)


def test_points_outside_field_of_view_are_not_mapped_into_image():
    depth = np.zeros((60, 80), np.float32)
    depth[:, :20] = 1
    narrow = make_camera(focal_length=100, distortion=(-0.3,))
    assert not Registration(make_camera(focal_length=20), narrow, make_transform())(depth).any()


def test_depth_with_wrong_shape_is_rejected():
    with pytest.raises(ValueError, match=r"\(60, 80\), not \(30, 40\)"):
        Registration(make_camera(), make_camera(), make_transform())(np.ones((30, 40), np.float32))
