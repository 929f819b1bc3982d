"""Parsing of `cv2.stereoCalibrate` results from a file written by `cv2.FileStorage`."""

import os
import re
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from figureground.errors import InputError, make_read_error, require_extra

type Matrix = NDArray[np.float64]
type _Entries = dict[str, Matrix | str]

# OpenCV prescribes no key names. Keys are compared in lowercase, without punctuation.
_CAMERA_MATRIX_KEYS = "m", "k", "cm", "mtx", "cameramatrix", "intrinsic", "intrinsics"
_DISTORTION_KEYS = "d", "dist", "distcoeffs", "distortion", "distortioncoefficients"
_CAMERA_AFFIXES = {1: ("1", "l", "left"), 2: ("2", "r", "right")}
_ROTATION_KEYS = "r", "rot", "rotation", "rotationmatrix"
_TRANSLATION_KEYS = "t", "trans", "translation", "translationvector"

_DISTORTION_LENGTHS = 4, 5, 8, 12, 14
_METERS_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}
# If the file states no unit, it is inferred from the magnitude of the baseline.
_MAX_BASELINE_IN_METERS = 1.0
_MIN_BASELINE_IN_MILLIMETERS = 20.0
_MAX_PRINCIPAL_POINT_OFFSET = 0.1
"""The allowed distance from the image center, as a fraction of the image size."""
_MAX_FILE_BYTES = 256 * 2**20
"""Some calibration files also contain the rectification maps."""

_SIBLING_FILE_STEMS = {"intrinsics": "extrinsics", "extrinsics": "intrinsics"}
"""OpenCV's stereo_calib sample splits the calibration into these two files."""


class LensCalibration(NamedTuple):
    """The intrinsic parameters of one camera, in OpenCV's conventions."""

    camera_matrix: Matrix
    distortion: Matrix


class StereoCalibration(NamedTuple):
    """The calibration of a stereo camera.

    `rotation` and `translation` (in meters) transform left camera coordinates to right camera
    coordinates. `size` is (width, height), or None if the file does not state it.
    """

    path: Path
    left: LensCalibration
    right: LensCalibration
    rotation: Matrix
    translation: Matrix
    size: tuple[int, int] | None
    fisheye: bool

    def check_size(self, width: int, height: int) -> None:
        """Raise `InputError` for another image size, which could mean scaling or cropping."""
        advice = f"but the images are {width}×{height}; calibrate at the recording resolution"
        if self.size is not None:
            if self.size != (width, height):
                raise InputError(f"{self.path} is for {self.size[0]}×{self.size[1]}, {advice}")
            return
        center = (self.left.camera_matrix[:2, 2] + self.right.camera_matrix[:2, 2]) / 2
        if np.abs(center / (width, height) - 0.5).max() > _MAX_PRINCIPAL_POINT_OFFSET:
            raise InputError(
                f"{self.path} seems to be for another resolution: its principal points suggest "
                f"about {2 * center[0]:.0f}×{2 * center[1]:.0f}, {advice}. If the resolution is "
                "correct, add image_width and image_height to the file"
            )


def import_opencv() -> Any:
    """Return the `cv2` module, which only the `stereo` extra installs."""
    with require_extra("stereo", "a stereo calibration"):
        return import_module("cv2")


def read_calibration(path: str | os.PathLike[str]) -> StereoCalibration:
    """Read a YAML, XML or JSON calibration. Raise `InputError` if it is incomplete or invalid."""
    path = Path(path)
    entries = _read_entries(path)
    sibling_stem = _SIBLING_FILE_STEMS.get(path.stem)
    if sibling_stem and (sibling_path := path.with_stem(sibling_stem)).is_file():
        entries = _read_entries(sibling_path) | entries
    try:
        return _parse_calibration(entries, path)
    except InputError as error:
        raise InputError(f"{path} cannot be used as a stereo calibration: {error}") from None


def _read_entries(path: Path) -> _Entries:
    cv2 = import_opencv()
    try:
        with path.open("rb") as file:
            text = file.read(_MAX_FILE_BYTES).decode("utf-8-sig", errors="replace").lstrip()
    except OSError as error:
        raise make_read_error(f"the calibration {path}", error) from error
    if not text.startswith(("%YAML", "<", "{")):
        text = "%YAML:1.0\n" + text
    try:
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        keys = storage.root().keys()
        values = {key: _read_node(storage.getNode(key)) for key in keys}
    # OpenCV's bindings report an error in a constructor as a SystemError.
    except (cv2.error, SystemError, ValueError) as error:
        raise InputError(
            f"{path} is corrupt, or is not a YAML, XML or JSON file from cv2.FileStorage"
        ) from error
    return {re.sub("[^a-z0-9]", "", key.lower()): value for key, value in values.items()}


def _read_node(node: Any) -> Matrix | str:
    """Return the numbers of a `cv2.FileNode` as a flat array, or its string, or else ""."""
    if node.isInt() or node.isReal():
        return np.array([node.real()])
    if node.isMap():
        # OpenCV's `node.mat()` corrupts the heap if the `rows` or `cols` entry is missing.
        return _read_node(node.getNode("data"))
    if node.isSeq() and 0 < node.size() <= max(_DISTORTION_LENGTHS):
        items = [_read_node(node.at(index)) for index in range(node.size())]
        if not any(isinstance(item, str) for item in items):
            return np.concatenate(items)
    return str(node.string()) if node.isString() else ""


def _parse_calibration(entries: _Entries, path: Path) -> StereoCalibration:
    left, right = _parse_lens(entries, 1), _parse_lens(entries, 2)
    rotation, translation = _parse_rotation(entries), _parse_translation(entries)
    if translation[0] > 0:
        # Camera 1 of the file is the right camera.
        left, right, rotation, translation = right, left, rotation.T, -rotation.T @ translation
    fisheye = _is_fisheye(entries, left, right)
    size = _parse_image_size(entries)
    return StereoCalibration(path, left, right, rotation, translation, size, fisheye)


def _get_numbers(
    entries: _Entries, keys: tuple[str, ...], description: str, *valid_lengths: int
) -> Matrix:
    """Return the entry for the first of `keys` that exists, as a flat array of finite numbers."""
    value = next((entries[key] for key in keys if key in entries), None)
    if value is None:
        raise InputError(
            f"it lacks {description}; save M1, D1, M2, D2, R and T from cv2.stereoCalibrate"
        )
    if isinstance(value, str) or value.size not in valid_lengths or not np.isfinite(value).all():
        lengths = " or ".join(map(str, valid_lengths))
        raise InputError(f"{description} must be {lengths} finite numbers")
    return value.ravel()


def _parse_lens(entries: _Entries, camera_number: int) -> LensCalibration:
    def add_affixes(keys: tuple[str, ...]) -> tuple[str, ...]:
        affixes = _CAMERA_AFFIXES[camera_number]
        return tuple(
            name for key in keys for affix in affixes for name in (key + affix, affix + key)
        )

    description = f"the camera matrix M{camera_number}"
    matrix = _get_numbers(entries, add_affixes(_CAMERA_MATRIX_KEYS), description, 9).reshape(3, 3)
    if min(matrix[0, 0], matrix[1, 1]) <= 0 or not np.allclose(matrix[2], (0, 0, 1)):
        raise InputError(f"{description} must have the form [fx 0 cx; 0 fy cy; 0 0 1]")
    description = f"the distortion vector D{camera_number}"
    keys = add_affixes(_DISTORTION_KEYS)
    return LensCalibration(matrix, _get_numbers(entries, keys, description, *_DISTORTION_LENGTHS))


def _parse_rotation(entries: _Entries) -> Matrix:
    numbers = _get_numbers(entries, _ROTATION_KEYS, "the rotation R", 9, 3)
    rotation: Matrix = import_opencv().Rodrigues(numbers)[0] if numbers.size == 3 else numbers
    rotation = rotation.reshape(3, 3)
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01) or np.linalg.det(rotation) < 0:
        raise InputError("R is not a rotation matrix")
    return rotation


def _parse_translation(entries: _Entries) -> Matrix:
    """Return T in meters. In the file, it has the unit of the chessboard's square size."""
    translation = _get_numbers(entries, _TRANSLATION_KEYS, "the translation T", 3)
    if abs(translation[0]) <= np.abs(translation[1:]).max():
        raise InputError(f"T is {translation.round(4).tolist()}: the cameras are not side by side")
    baseline = float(np.linalg.norm(translation))
    unit = entries.get("unit", entries.get("units"))
    if unit is not None:
        if str(unit) not in _METERS_PER_UNIT:
            raise InputError(f"'unit' must be m, cm or mm, not {unit}")
        return translation * _METERS_PER_UNIT[str(unit)]
    if _MAX_BASELINE_IN_METERS < baseline < _MIN_BASELINE_IN_MILLIMETERS:
        raise InputError(
            f"a baseline of {baseline:.3g} could be in meters, centimeters or chessboard squares; "
            "add an entry 'unit' with the value m, cm or mm, or multiply T by the square size"
        )
    return translation * _METERS_PER_UNIT["m" if baseline <= _MAX_BASELINE_IN_METERS else "mm"]


def _parse_image_size(entries: _Entries) -> tuple[int, int] | None:
    if entries.keys() & {"imagesize", "size"}:
        width, height = _get_numbers(entries, ("imagesize", "size"), "the image size", 2)
    elif entries.keys() & {"imagewidth", "width"}:
        (width,) = _get_numbers(entries, ("imagewidth", "width"), "the image width", 1)
        (height,) = _get_numbers(entries, ("imageheight", "height"), "the image height", 1)
    else:
        return None
    return int(width), int(height)


def _is_fisheye(entries: _Entries, *lenses: LensCalibration) -> bool:
    """`cv2.fisheye` has four distortion coefficients, but the standard model also accepts four."""
    has_four_coefficients = all(lens.distortion.size == 4 for lens in lenses)
    model = entries.get("distortionmodel")
    if model is None and has_four_coefficients and any(lens.distortion.any() for lens in lenses):
        raise InputError(
            "four distortion coefficients could belong to either lens model; "
            "add an entry 'distortion_model' with the value fisheye or plumb_bob"
        )
    is_fisheye = str(model) in ("fisheye", "equidistant")
    if is_fisheye and not has_four_coefficients:
        raise InputError(
            "the fisheye model has four distortion coefficients, but D1 or D2 has more"
        )
    return is_fisheye
