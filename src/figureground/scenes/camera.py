"""The pinhole camera model: projection from world coordinates to pixels.

World coordinates are in meters: x points right, y up from the floor, and z away from the camera.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating]
type Point3D = tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class Projection:
    """A camera's or light's view. `matrix` maps (x, y, z, 1) to (column·w, row·w, depth, w)."""

    matrix: FloatArray
    width: int
    height: int
    scale: float
    """Pixels per meter at w = 1."""

    def project_points(
        self, points: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """Return the column, row, depth and pixels per meter of each of the 3×N `points`."""
        column, row, depth, w = self.matrix[:, :3] @ points + self.matrix[:, 3:]
        return column / w, row / w, depth, self.scale / w

    def compute_rays(self) -> tuple[FloatArray, FloatArray]:
        """Return the camera center (3×1) and each pixel's ray (3×N), scaled to unit depth."""
        inverse = np.linalg.inv(self.matrix[:3, :3])
        row, column = np.indices((self.height, self.width)).reshape(2, -1)
        rays = inverse @ np.stack([column, row, np.ones_like(row)])
        return (-inverse @ self.matrix[:3, 3:]).astype(np.float32), rays.astype(np.float32)

    def shift_image(self, dx: float, dy: float) -> "Projection":
        """Return a copy whose image is translated by a subpixel offset (`dx`, `dy`)."""
        matrix = self.matrix + np.outer([dx, dy, 0, 0], self.matrix[3])
        return Projection(matrix, self.width, self.height, self.scale)


@dataclass(frozen=True)
class Camera:
    """A rectified stereo camera above the origin that looks along z and is tilted down.

    Attributes
    ----------
    elevation
        Height above the floor, in meters.
    tilt
        Angle below the horizon, in degrees.
    field_of_view
        Horizontal field of view, in degrees.
    baseline
        Distance in meters from the left camera, which provides color and depth, to the right one.
    shake
        Maximum image displacement from vibration, as a fraction of the image width.
    """

    elevation: float = 2.5
    tilt: float = 21.0
    field_of_view: float = 62.0
    baseline: float = 0.2
    shake: float = 0.0

    def compute_focal_length(self, width: int) -> float:
        """Return the focal length in pixels for an image that is `width` pixels wide."""
        return width / 2 / math.tan(math.radians(self.field_of_view) / 2)

    def make_projection(
        self, size: tuple[int, int], *, right: bool = False, margin: int = 0
    ) -> Projection:
        """Return the projection of the left or the right camera.

        Parameters
        ----------
        size
            Image width and height, in pixels.
        right
            Whether to use the right camera.
        margin
            Number of extra pixels on every side of the image.
        """
        focal = self.compute_focal_length(size[0])
        width, height = size[0] + 2 * margin, size[1] + 2 * margin
        sin, cos = math.sin(math.radians(self.tilt)), math.cos(math.radians(self.tilt))
        rotation = np.array([[1, 0, 0], [0, -cos, -sin], [0, -sin, cos]])
        center = np.array([self.baseline if right else 0, self.elevation, 0])
        extrinsics = np.column_stack([rotation, -rotation @ center])
        intrinsics = np.array(
            [[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1], [0, 0, 1]]
        )
        return Projection(intrinsics @ extrinsics, width, height, focal)
