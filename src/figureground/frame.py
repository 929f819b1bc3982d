"""`Frame`, which sources yield and subtractors take, and the image and camera types it uses."""

from collections.abc import Callable
from typing import Any, NamedTuple, override

import numpy as np
from numpy.typing import NDArray

from figureground.errors import InputError

__all__ = ["CameraModel", "DepthNoise", "Frame", "Image", "Intrinsics", "Mask", "Planes"]

type Image = NDArray[Any]
"""An H×W or H×W×C array. Each function documents the dtypes and channels that it accepts."""
type Mask = NDArray[np.uint8]
"""An H×W uint8 array, with 255 for foreground and 0 for background. Ground truth can also have the
other CDnet labels, such as 50 for shadow."""

INVALID_DEPTH = 65535
"""The largest uint16 depth value. Like 0, it marks a pixel that has no valid measurement."""
MILLIMETER = 0.001
"""In meters: the default unit of integer depth."""

MAX_SIDE = 16384
MAX_PIXELS = 8192 * 8192


def check_size(width: int, height: int, description: str = "the frame") -> None:
    """Raise `InputError` if an image size is empty or exceeds `MAX_SIDE` or `MAX_PIXELS`.

    Call it before allocating the image. `description` names the image in the message.
    """
    if width < 1 or height < 1:
        raise InputError(f"{description} is empty: {width}×{height}")
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise InputError(
            f"{description} is {width}×{height}; the limit is {MAX_SIDE:,} pixels on a side "
            f"and {MAX_PIXELS:,} (8192×8192) in total"
        )


class Planes(NamedTuple):
    """A decoded 8-bit YUV 4:2:0 image, which a subtractor reads without converting it to BGR.

    Attributes
    ----------
    y, u, v
        The planes. `u` and `v` have half the width and height of `y`, rounded up.
    bt709
        True for the BT.709 matrix, False for BT.601.
    full_range
        True if luma spans 0..255, False if it spans 16..235.
    to_bgr
        A function that returns the image as uint8 BGR.
    """

    y: NDArray[np.uint8]
    u: NDArray[np.uint8]
    v: NDArray[np.uint8]
    bt709: bool
    full_range: bool
    to_bgr: Callable[[], Image]


class Intrinsics(NamedTuple):
    """The intrinsic parameters of a pinhole camera, in pixels.

    Attributes
    ----------
    fx, fy
        The focal lengths.
    cx, cy
        The principal point. The center of the top left pixel is (0, 0).
    """

    fx: float
    fy: float
    cx: float
    cy: float


class CameraModel(NamedTuple):
    """A calibrated camera.

    Attributes
    ----------
    intrinsics
        The pinhole parameters.
    width, height
        The image size in pixels.
    distortion
        The coefficients in OpenCV's order: k1, k2, p1, p2, k3, k4, k5, k6, or k1 to k4 for a
        fisheye lens.
    fisheye
        Whether `distortion` is for OpenCV's fisheye model.
    """

    intrinsics: Intrinsics
    width: int
    height: int
    distortion: tuple[float, ...] = ()
    fisheye: bool = False


class DepthNoise(NamedTuple):
    """A depth sensor's noise model: the standard deviation at depth z is constant + growth·z².

    Attributes
    ----------
    constant
        In meters.
    growth
        In 1/meters.
    """

    constant: float
    growth: float


class Frame:
    """The color and depth images of one time step, registered to each other.

    Parameters
    ----------
    index
        The zero-based index in the recording.
    time
        Seconds from the start of the recording, or None if it has no timestamps.
    color
        A BGR or gray image, YUV `Planes`, or None.
    depth
        uint16 millimeters or float32 meters, or None.
    intrinsics
        The intrinsics of both images, if known.
    depth_noise
        The noise model of `depth`, if known.
    depth_is_relative
        Whether `depth` has an unknown scale, as from uncalibrated stereo.

    Attributes
    ----------
    planes
        The YUV planes, if `color` was given as `Planes`; otherwise None.
    """

    def __init__(
        self,
        index: int = 0,
        time: float | None = None,
        color: Image | Planes | None = None,
        depth: Image | None = None,
        *,
        intrinsics: Intrinsics | None = None,
        depth_noise: DepthNoise | None = None,
        depth_is_relative: bool = False,
    ) -> None:
        self.index = index
        self.time = time
        self.depth = depth
        self.intrinsics = intrinsics
        self.depth_noise = depth_noise
        self.depth_is_relative = depth_is_relative
        self.planes = color if isinstance(color, Planes) else None
        self._color = None if isinstance(color, Planes) else color

    @property
    def color(self) -> Image | None:
        """The BGR or gray image, or None if there is only depth. `planes` is converted lazily."""
        if self._color is None and self.planes is not None:
            self._color = self.planes.to_bgr()
        return self._color

    @color.setter
    def color(self, image: Image | None) -> None:
        self._color, self.planes = image, None

    @property
    def shape(self) -> tuple[int, ...]:
        """The height and width of the images, without converting `planes`."""
        images = (self.planes and self.planes.y, self._color, self.depth)
        return next((image.shape[:2] for image in images if image is not None), ())

    @override
    def __repr__(self) -> str:
        return f"Frame(index={self.index}, time={self.time})"
