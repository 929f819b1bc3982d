"""Parsing of calibration files, and rectification with the result."""

import sys

import cv2
import numpy as np
import pytest

import figureground as fg
from figureground.stereo.calibration import read_calibration
from figureground.stereo.rectification import Rectifier

SIZE = 320, 240
RIG = {
    "M1": np.array([[200.0, 0, 157], [0, 200, 123], [0, 0, 1]]),
    "D1": np.array([[-0.33, 0.14, 0, 0, -0.03]]),
    "M2": np.array([[204.0, 0, 164], [0, 204, 118], [0, 0, 1]]),
    "D2": np.array([[-0.31, 0.13, 0.001, 0, -0.03]]),
    "R": cv2.Rodrigues(np.array([0.01, 0.03, -0.02]))[0],
    "T": np.array([[-0.12], [0.002], [0.003]]),
}
FISHEYE = {"D1": np.array([[0.05, -0.01, 0, 0]]), "D2": np.array([[0.04, 0.01, 0, 0]])}


def write_calibration(path, entries):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for key, value in entries.items():
        if value is not None:
            storage.write(key, value)
    storage.release()
    return path


def assert_matches_rig(calibration):
    actual_values = (
        *calibration.left,
        *calibration.right,
        calibration.rotation,
        calibration.translation,
    )
    for actual, expected in zip(actual_values, RIG.values(), strict=True):
        np.testing.assert_allclose(actual.ravel(), expected.ravel(), atol=1e-9)


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
@pytest.mark.parametrize(
    "names",
    [
        "M1 D1 M2 D2 R T",
        "K1 D1 K2 D2 R T",
        "cameraMatrix1 distCoeffs1 cameraMatrix2 distCoeffs2 R T",
        "camera_matrix_left dist_coeffs_left camera_matrix_right dist_coeffs_right R T",
        "left_K left_D right_K right_D rotation translation",
        "mtxL distL mtxR distR Rot Trans",
    ],
)
def test_common_key_names_and_file_formats_are_read(tmp_path, names, suffix):
    entries = dict(zip(names.split(), RIG.values(), strict=True)) | {"date": "May", "rms": 0.3}
    assert_matches_rig(read_calibration(write_calibration(tmp_path / f"rig{suffix}", entries)))


@pytest.mark.parametrize(
    "overrides",
    [
        {"T": RIG["T"] * 1000},
        {"T": RIG["T"] * 100, "unit": "cm"},
        {"R": cv2.Rodrigues(RIG["R"])[0]},
        {"M1": RIG["M2"], "D1": RIG["D2"], "M2": RIG["M1"], "D2": RIG["D1"]}
        | {"R": RIG["R"].T.copy(), "T": -RIG["R"].T @ RIG["T"]},
    ],
    ids=["millimeters", "stated unit", "rotation vector", "right camera first"],
)
def test_equivalent_representations_give_same_calibration(tmp_path, overrides):
    assert_matches_rig(read_calibration(write_calibration(tmp_path / "rig.yml", RIG | overrides)))


@pytest.mark.parametrize("reshape", [np.ravel, np.asarray], ids=["flat", "nested"])
def test_yaml_lists_without_header_are_read(tmp_path, reshape):
    lines = (f"{key}: {reshape(value).tolist()}\n" for key, value in RIG.items())
    (tmp_path / "rig.yaml").write_text("".join(lines) + "image_size: [320, 240]\n")
    calibration = read_calibration(tmp_path / "rig.yaml")
    assert_matches_rig(calibration)
    assert calibration.size == SIZE


def test_intrinsics_and_extrinsics_files_are_merged(tmp_path):
    entries = list(RIG.items())
    files = {"intrinsics.yml": entries[:4], "extrinsics.yml": entries[4:]}
    for path in [
        write_calibration(tmp_path / name, dict(file_entries))
        for name, file_entries in files.items()
    ]:
        assert_matches_rig(read_calibration(path))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"M2": None}, "lacks the camera matrix M2"),
        ({"T": None}, "lacks the translation T"),
        ({"M1": RIG["M1"].T.copy()}, "M1 must have the form"),
        ({"D1": np.zeros((1, 3))}, "D1 must be 4 or 5"),
        ({"T": RIG["T"] * np.nan}, "finite"),
        ({"R": RIG["R"] * 2}, "not a rotation"),
        ({"R": -RIG["R"]}, "not a rotation"),
        ({"T": RIG["T"] * 100}, "baseline of 12 could be in meters, centimeters"),
        ({"T": RIG["T"][[1, 0, 2]]}, "not side by side"),
        ({"T": RIG["T"] * 0}, "not side by side"),
        ({"unit": "inch"}, "m, cm or mm, not inch"),
        (FISHEYE, "either lens model"),
        ({"distortion_model": "fisheye"}, "fisheye model has four"),
        ({"image_width": 640, "image_height": 480}, "is for 640×480, but the images are 320×240"),
        ({key: RIG[key] * [[2], [2], [1]] for key in ("M1", "M2")}, "another resolution.*642×482"),
        ({"R": cv2.Rodrigues(np.array([0, 1.3, 0]))[0]}, "fields of view overlap too little"),
    ],
)
def test_invalid_calibration_raises_descriptive_error(tmp_path, overrides, message):
    with pytest.raises(fg.Error, match=message) as error_info:
        Rectifier(read_calibration(write_calibration(tmp_path / "rig.yml", RIG | overrides)), *SIZE)
    assert "rig.yml" in str(error_info.value)


@pytest.mark.parametrize(
    "content", [b"", b"PK\x03\x04\x00\xff", b"<opencv_storage><M1>", b"M1: [1, 2", b"- 1\n- 2\n"]
)
def test_unparsable_file_raises_error_with_path(tmp_path, content):
    (tmp_path / "rig.yml").write_bytes(content)
    with pytest.raises(fg.Error, match=r"rig\.yml"):
        read_calibration(tmp_path / "rig.yml")


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_corrupt_file_raises_error_or_is_read_correctly(tmp_path, suffix):
    path = write_calibration(tmp_path / f"rig{suffix}", RIG)
    original = path.read_bytes()
    lines = original.splitlines(keepends=True)
    corrupt_contents = [original[:end] for end in range(0, len(original), 7)]
    corrupt_contents += [
        b"".join(lines[:index] + lines[index + 1 :]) for index in range(len(lines))
    ]
    for content in corrupt_contents:
        path.write_bytes(content)
        try:
            assert_matches_rig(read_calibration(path))
        except fg.Error as error:
            assert path.name in str(error)


def test_rectification_maps_in_file_are_ignored(tmp_path):
    maps = {"map1": np.zeros((240, 320), np.float32), "map2": np.zeros((240, 320, 2), np.int16)}
    assert_matches_rig(read_calibration(write_calibration(tmp_path / "rig.yml", maps | RIG)))


def test_missing_file_raises_error_with_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"rig\.yml does not exist"):
        read_calibration(tmp_path / "rig.yml")


def test_missing_opencv_error_contains_install_command(tmp_path, monkeypatch):
    path = write_calibration(tmp_path / "rig.yml", RIG)
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(fg.Error, match=r'pip install "\.\[stereo\]"'):
        read_calibration(path)


@pytest.mark.parametrize("fisheye", [False, True])
@pytest.mark.parametrize("point", [(0, 0, 1.0), (-0.9, 0.5, 1.5), (0.5, -0.3, 0.8)])
def test_rectified_point_has_equal_rows_and_correct_depth(tmp_path, point, fisheye):
    rig = RIG | FISHEYE | {"distortion_model": "fisheye"} if fisheye else RIG
    rectifier = Rectifier(read_calibration(write_calibration(tmp_path / "rig.yml", rig)), *SIZE)
    grid = np.indices(SIZE[::-1])[::-1]

    def render_point(position, camera_number):
        zero_vector = np.zeros((3, 1))
        project = (cv2.fisheye if fisheye else cv2).projectPoints
        projection = project(
            position.reshape(1, 1, 3),
            zero_vector,
            zero_vector,
            rig[f"M{camera_number}"],
            rig[f"D{camera_number}"],
        )[0]
        return np.exp(-((grid - projection.reshape(2, 1, 1)) ** 2).sum(axis=0) / 8).astype(
            np.float32
        )

    point = np.array(point)
    views = rectifier(render_point(point, 1), render_point(RIG["R"] @ point + RIG["T"][:, 0], 2))
    (x, y), (right_x, right_y) = ((grid * view).sum(axis=(1, 2)) / view.sum() for view in views)
    fx, fy, cx, cy = rectifier.intrinsics
    ray = np.array([(x - cx) / fx, (y - cy) / fy, 1])
    assert y == pytest.approx(right_y, abs=0.1)
    assert np.linalg.norm(ray) * fx * rectifier.baseline / (x - right_x) == pytest.approx(
        np.linalg.norm(point), rel=0.01
    )
    assert 150 < fx < 230
