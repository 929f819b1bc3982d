"""Stereo rectification: warping two views so that corresponding points lie in the same row."""

import numpy as np

from figureground.errors import InputError
from figureground.frame import Image, Intrinsics
from figureground.stereo.calibration import Matrix, StereoCalibration, import_opencv

_FOCAL_SCALES = 1.01 ** np.arange(70, -70, -1)
"""The candidate focal lengths, from twice the calibrated one down to half of it."""

_GRID_SIZE = 33
"""The number of points per side of the grid on which a candidate view is tested."""


class Rectifier:
    """Rectifies pairs to the widest field of view that both cameras cover, at the input size.

    Parameters
    ----------
    calibration : StereoCalibration
        The calibration of both cameras.
    width, height : int
        The size of the input images, in pixels.

    Attributes
    ----------
    intrinsics : Intrinsics
        The pinhole camera of both rectified views.
    baseline : float
        The distance between the cameras, in meters.
    """

    def __init__(self, calibration: StereoCalibration, width: int, height: int) -> None:
        calibration.check_size(width, height)
        self._cv2 = cv2 = import_opencv()
        self._lens_model = cv2.fisheye if calibration.fisheye else cv2
        self._size = width, height
        self._lenses = calibration.left, calibration.right
        # Only the rotations of `stereoRectify` are used. To choose its projection, it undistorts
        # the image corners, where the distortion polynomial of a wide-angle lens is not invertible.
        # The resulting view can miss the scene entirely.
        pose = calibration.rotation, calibration.translation.reshape(3, 1)
        lens_parameters = *calibration.left, *calibration.right
        self._rotations = cv2.stereoRectify(*lens_parameters, self._size, *pose)[:2]

        camera_matrix = None
        for focal_scale in _FOCAL_SCALES:
            if not self._is_view_covered(candidate := self._make_camera_matrix(focal_scale)):
                break
            camera_matrix = candidate
        if camera_matrix is None:
            raise InputError(
                f"according to {calibration.path}, the cameras' fields of view overlap too little"
            )
        self._maps = self._compute_maps(camera_matrix, self._size, cv2.CV_16SC2)
        self.intrinsics = Intrinsics(*camera_matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist())
        self.baseline = float(np.linalg.norm(calibration.translation))

    def __call__(self, left: Image, right: Image) -> tuple[Image, Image]:
        """Return the rectified left and right views."""
        cv2 = self._cv2
        left, right = (
            cv2.remap(image, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            for image, maps in zip((left, right), self._maps, strict=True)
        )
        return left, right

    def _make_camera_matrix(self, focal_scale: float) -> Matrix:
        """Return a rectified camera that is centered midway between the two image centers."""
        center = (np.array(self._size) - 1) / 2
        rays = [
            rotation @ np.linalg.solve(lens.camera_matrix, [*center, 1])
            for lens, rotation in zip(self._lenses, self._rotations, strict=True)
        ]
        focal_length = focal_scale * np.mean([lens.camera_matrix[1, 1] for lens in self._lenses])
        cx, cy = center - focal_length * np.mean([ray[:2] / ray[2] for ray in rays], axis=0)
        return np.array([[focal_length, 0, cx], [0, focal_length, cy], [0, 0, 1]])

    def _compute_maps(
        self, camera_matrix: Matrix, size: tuple[int, int], map_type: int
    ) -> list[tuple[Image, Image]]:
        """Return the `cv2.remap` maps of each view, from rectified to source coordinates."""
        return [
            self._lens_model.initUndistortRectifyMap(*lens, rotation, camera_matrix, size, map_type)
            for lens, rotation in zip(self._lenses, self._rotations, strict=True)
        ]

    def _is_view_covered(self, camera_matrix: Matrix) -> bool:
        """Return whether a grid over the view maps monotonically into both source images."""
        to_grid = np.diag([*((_GRID_SIZE - 1) / max(length - 1, 1) for length in self._size), 1])
        grid_size = _GRID_SIZE, _GRID_SIZE
        return all(
            coordinates.min() >= -0.5
            and coordinates.max() <= length - 0.5
            and np.diff(coordinates, axis=axis).min() > 0
            for maps in self._compute_maps(to_grid @ camera_matrix, grid_size, self._cv2.CV_32FC1)
            for coordinates, length, axis in zip(maps, self._size, (1, 0), strict=True)
        )
