"""Validation of a caller's arrays, and their conversion to the dtypes that the kernels read."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from figureground._backend.cuda.arrays import DeviceArray
from figureground.errors import InputError
from figureground.frame import (
    INVALID_DEPTH,
    MILLIMETER,
    DepthNoise,
    Image,
    Mask,
    Planes,
    check_size,
)

_MAX_FLOAT_OVERSHOOT = 0.25
"""How far float color may lie outside 0..1, as it does after resizing with a cubic filter."""
_MAX_PLAUSIBLE_METERS = 150
_MAX_DEPTH_NOISE = 1e3
_ARRAY_TYPES = np.ndarray, DeviceArray


def describe_size(shape: tuple[int, ...]) -> str:
    """Format an array shape as width×height."""
    return f"{shape[1]}×{shape[0]}"


def _convert_to_image(
    value: object, name: str, channel_counts: tuple[int, ...], expected: str
) -> Image:
    """Return `value` as a numeric H×W array, or as H×W×C with C among `channel_counts`.

    `name` and `expected` describe the argument and its shape in error messages. A `DeviceArray`
    stays on the GPU, and is typed as an `Image`.
    """
    try:
        image: Any = value if isinstance(value, DeviceArray) else np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        if getattr(value, "is_cuda", False) or hasattr(value, "__cuda_array_interface__"):
            raise InputError(f'{name} is on a GPU; set device="cuda" to use it there') from error
        raise InputError(f"{name} should be an array: {error}") from error
    if image.dtype.kind not in "buif":
        raise InputError(f"{name} should be an array of numbers, not {type(value).__name__}")
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[..., 0]
    if image.ndim != 2 and not (image.ndim == 3 and image.shape[2] in channel_counts):
        raise InputError(f"{name} should be {expected}, but its shape is {image.shape}")
    check_size(image.shape[1], image.shape[0], name)
    return image  # type: ignore[no-any-return]


def check_color(value: object) -> Image:
    """Return a gray, 3- or 4-channel image as uint8 or uint16. Floats are scaled to uint16."""
    image = _convert_to_image(value, "color", (3, 4), "H×W, H×W×3 or H×W×4")
    if image.dtype == np.uint8:
        return image
    if image.dtype.kind == "u" and image.itemsize == 2:
        return image.astype(np.uint16, copy=False)
    if image.dtype.kind != "f":
        raise InputError(
            f"color should be uint8, uint16 or float in 0..1, not {image.dtype}; "
            "convert it with .astype()"
        )
    if isinstance(image, DeviceArray):
        if image.dtype == np.float32:
            converted = image.backend.convert_to_uint16(
                image, -_MAX_FLOAT_OVERSHOOT, 1 + _MAX_FLOAT_OVERSHOOT
            )
            if converted is not None:
                return converted
        image = np.asarray(image)
    color_channels = image[..., :3] if image.ndim == 3 else image
    low, high = float(color_channels.min()), float(color_channels.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        raise InputError("color holds NaN or infinite values")
    if low < -_MAX_FLOAT_OVERSHOOT or high > 1 + _MAX_FLOAT_OVERSHOOT:
        raise InputError(
            f"float color should lie in 0..1, but it spans {low:g} to {high:g}; "
            "divide it by 255, or by the value that represents white"
        )
    scaled = np.clip(image, 0, 1, dtype=np.float32)
    scaled *= 65535
    return np.asarray(np.rint(scaled, out=scaled), np.uint16)


def check_planes(planes: Planes) -> Planes:
    """Return `planes` if they are uint8, with chroma at chroma_shape the width and height."""
    height, width = _convert_to_image(planes.y, "the Y plane", (), "H×W").shape
    chroma_shape = (height + 1) // 2, (width + 1) // 2
    actual = [(plane.shape, plane.dtype.name) for plane in planes[:3]]
    if actual != [((height, width), "uint8"), (chroma_shape, "uint8"), (chroma_shape, "uint8")]:
        raise InputError(f"planes should be 8-bit 4:2:0, not {actual}")
    return planes


def check_depth(value: object, unit: float | None) -> tuple[Image, float]:
    """Return depth as uint16 or float32, and its unit in meters. `unit` overrides the default."""
    image = _convert_to_image(
        value, "depth", (), "H×W distances (a colorized depth image cannot be used)"
    )
    if image.dtype.kind == "f":
        if unit is None:
            _check_plausible_meters(image)
        with np.errstate(over="ignore"):
            return image.astype(np.float32, copy=False), unit or 1.0
    if image.itemsize == 1 and unit is None:
        raise InputError(
            "8-bit depth cannot be millimeters: pass the sensor's 16-bit depth or, if the values "
            "are proportional to distance, set depth_unit to the meters per unit"
        )
    if isinstance(image, DeviceArray) and image.dtype.kind != "b":
        return image, unit or MILLIMETER
    dtype = np.uint16 if np.can_cast(image.dtype, np.uint16) else np.float32
    return image.astype(dtype, copy=False), unit or MILLIMETER


def _check_plausible_meters(image: Image) -> None:
    """Reject float depth that looks like millimeters, judging by a grid of up to 32×32 samples."""
    sample = np.asarray(image[:: 1 + len(image) // 32, :: 1 + image.shape[1] // 32], np.float64)
    valid_depths = sample[(sample > 0) & (sample < INVALID_DEPTH)]
    if 2 * np.count_nonzero(valid_depths > _MAX_PLAUSIBLE_METERS) > valid_depths.size:
        raise InputError(
            f"float depth is read as meters, but a typical value is {np.median(valid_depths):g}; "
            "set depth_unit=0.001 if it is millimeters, or depth_unit=1 if it really is meters"
        )


def check_depth_noise(noise: DepthNoise | None) -> DepthNoise | None:
    if noise is not None and not all(0 <= term <= _MAX_DEPTH_NOISE for term in noise):
        raise InputError(
            f"depth_noise should be two numbers from 0 to {_MAX_DEPTH_NOISE:g}, not {noise}"
        )
    return noise


def check_same_size(name: str, shape: tuple[int, ...], frame_shape: tuple[int, int]) -> None:
    """Raise `InputError` unless the array called `name` has the frame's height and width."""
    if shape[:2] != frame_shape:
        raise InputError(
            f"{name} is {describe_size(shape)}, but the frame is {describe_size(frame_shape)}"
        )


def check_region_mask(
    value: object, name: str, frame_shape: tuple[int, int]
) -> NDArray[np.bool_] | None:
    """Return a mask as booleans. True selects every pixel, and False or None gives None."""
    if value is None or isinstance(value, bool | np.bool_):
        return np.ones(frame_shape, bool) if value else None
    image = _convert_to_image(value, name, (), "an H×W mask or True")
    check_same_size(name, image.shape, frame_shape)
    if isinstance(image, DeviceArray) and image.dtype == np.uint8:
        return image
    return image.astype(bool, copy=False)


def check_output_mask(out: object, frame_shape: tuple[int, int], inputs: list[Image]) -> Mask:
    """Return `out` if a kernel can write the mask to it while reading `inputs`."""
    if not (isinstance(out, _ARRAY_TYPES) and out.dtype == np.uint8 and out.ndim == 2):
        raise InputError("out should be an H×W uint8 array")
    check_same_size("out", out.shape, frame_shape)
    if isinstance(out, np.ndarray):
        is_writable = out.flags.writeable and out.flags.c_contiguous
        overlaps_input = any(
            isinstance(image, np.ndarray) and np.may_share_memory(out, image) for image in inputs
        )
    else:
        is_writable = out.writable and out.is_contiguous
        overlaps_input = any(
            isinstance(image, DeviceArray) and out.overlaps(image) for image in inputs
        )
    if not is_writable:
        raise InputError("out should be writable and C-contiguous")
    if overlaps_input:
        raise InputError("out shares memory with the frame")
    return out  # type: ignore[return-value]


def check_time(time: object) -> float | None:
    if time is None:
        return None
    if not isinstance(time, Real) or not math.isfinite(time):
        raise InputError(f"time should be a finite number of seconds, not {time!r}")
    return float(time)
