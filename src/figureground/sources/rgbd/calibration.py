"""The calibration of an RGB-D camera: depth unit, intrinsics and depth-to-color extrinsics."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from figureground.errors import Error, InputError
from figureground.frame import (
    INVALID_DEPTH,
    MILLIMETER,
    CameraModel,
    DepthNoise,
    Frame,
    Image,
    Planes,
)
from figureground.sources.base import ImageSize

if TYPE_CHECKING:
    from figureground.sources.rgbd.registration import Registration

# Far above any real calibration parameter, and small enough for float32 arithmetic.
MAX_PARAMETER_MAGNITUDE = 1e7
# In meters. The two fields of view must overlap on a plane at one of these distances.
OVERLAP_TEST_DISTANCES = 2, 0.5, 10, 100


def make_pose(rotation: ArrayLike, translation: ArrayLike) -> Image:
    """Return the 4×4 homogeneous matrix that applies `rotation` and then `translation`."""
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation, translation
    return pose


def is_fisheye(model_name: str) -> bool:
    """Return whether a ROS or RealSense distortion `model_name` denotes Kannala-Brandt."""
    return any(keyword in model_name.lower() for keyword in ("equidistant", "fisheye", "kannala"))


@contextmanager
def wrap_calibration_errors(name: str) -> Iterator[None]:
    """Convert the exceptions from missing or mistyped fields to an `InputError` about `name`."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Error:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{name} is damaged: {error!r}") from error


def _is_plausible_camera(camera: CameraModel) -> bool:
    parameters = (*camera.intrinsics, *camera.distortion)
    is_bounded = all(abs(parameter) < MAX_PARAMETER_MAGNITUDE for parameter in parameters)
    return is_bounded and min(camera.intrinsics.fx, camera.intrinsics.fy) >= 1


def _is_rigid_transform(pose: Image) -> bool:
    rotation = pose[:3, :3]
    is_bounded = (abs(pose) < MAX_PARAMETER_MAGNITUDE).all()
    return bool(is_bounded) and np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01)


@dataclass(frozen=True)
class RgbdCalibration:
    """The known camera parameters of a recording, which convert its raw images to frames.

    Attributes
    ----------
    name
        The name of the depth stream in messages.
    depth_unit
        Meters per raw depth value. None means millimeters for integers and meters for floats.
    color_camera, depth_camera
        The intrinsics and distortion of each camera, if known.
    depth_to_color
        The 4×4 transform from depth camera to color camera coordinates, or None if the depth is
        already registered.
    depth_noise
        The noise model of the depth sensor, if known.
    """

    name: str
    depth_unit: float | None = None
    color_camera: CameraModel | None = None
    depth_camera: CameraModel | None = None
    depth_to_color: Image | None = None
    depth_noise: DepthNoise | None = None

    def __post_init__(self) -> None:
        prefix = f"the calibration of {self.name} is damaged"
        for camera in filter(None, (self.color_camera, self.depth_camera)):
            if not _is_plausible_camera(camera):
                raise InputError(
                    f"{prefix}: {camera.intrinsics} with distortion {camera.distortion} is out of "
                    "range"
                )
        if self.depth_to_color is not None and not _is_rigid_transform(self.depth_to_color):
            raise InputError(f"{prefix}: the depth-to-color pose is not a rigid transform")

    def make_frame(
        self,
        index: int,
        time: float | None,
        color: Image | Planes | None,
        raw_depth: Image | Planes | None,
    ) -> Frame:
        """Build a frame, converting `raw_depth` to standard units and registering it to `color`."""
        depth = None if raw_depth is None else self._convert_depth_units(raw_depth)
        if color is not None and depth is not None:
            depth = self._register_depth(depth, ImageSize.from_image(color))
        frame = Frame(index, time, color, depth, depth_noise=self.depth_noise)
        camera = self.depth_camera if color is None else self.color_camera
        if camera and (camera.height, camera.width) == frame.shape:
            frame.intrinsics = camera.intrinsics
        return frame

    def _convert_depth_units(self, raw_depth: Image | Planes) -> Image:
        """Return `raw_depth` as uint16 millimeters or float32 meters."""
        if isinstance(raw_depth, Planes) or raw_depth.ndim != 2:
            raise InputError(
                f"{self.name} is in color, so it is a visualization and not metric depth; "
                "export the raw depth as 16-bit grayscale PNG or FFV1, or check that color and "
                "depth are not swapped"
            )
        if raw_depth.dtype == np.uint8:
            raise InputError(
                f"{self.name} has 8 bits per pixel, too few for metric depth; "
                "export the raw depth as 16-bit grayscale PNG or FFV1"
            )
        default_unit = MILLIMETER if raw_depth.dtype == np.uint16 else 1
        # The tolerance allows for devices that report their unit in single precision.
        if self.depth_unit is None or math.isclose(self.depth_unit, default_unit, rel_tol=1e-6):
            return raw_depth
        meters: Image = raw_depth * np.float32(self.depth_unit)
        meters[raw_depth == INVALID_DEPTH] = 0
        return meters

    def _register_depth(self, depth: Image, color_size: ImageSize) -> Image:
        depth_size = ImageSize.from_image(depth)
        if self.depth_to_color is None:
            if depth_size != color_size:
                raise InputError(
                    f"the depth in {self.name} is {depth_size}, but the color is {color_size}; "
                    "export depth that is aligned (registered) to the color image"
                )
            return depth
        for camera, size in ((self.depth_camera, depth_size), (self.color_camera, color_size)):
            if camera and (calibrated_size := ImageSize(camera.width, camera.height)) != size:
                raise InputError(
                    f"{self.name} cannot be registered: the calibration is for {calibrated_size}, "
                    f"but the images are {size}"
                )
        return self._registration(depth)

    @cached_property
    def _registration(self) -> "Registration":
        # Imported here because Numba is slow to import, and most recordings need no registration.
        from figureground.sources.rgbd.registration import Registration

        assert self.depth_camera and self.color_camera and self.depth_to_color is not None
        registration = Registration(self.depth_camera, self.color_camera, self.depth_to_color)
        shape = self.depth_camera.height, self.depth_camera.width
        planes = (np.full(shape, distance, np.float32) for distance in OVERLAP_TEST_DISTANCES)
        if not any(registration(plane).any() for plane in planes):
            raise InputError(
                f"{self.name} cannot be registered: according to the calibration, its field of "
                "view does not overlap that of the color camera"
            )
        return registration
