"""Normalization of the arguments of `Subtractor.apply`, and the format that they must keep."""

from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from figureground._backend.colorspace import (
    FULL_INTENSITY_RANGE,
    estimate_intensity_range,
    estimate_level_offset,
    find_reference_percentiles,
)
from figureground._backend.cuda.arrays import DeviceArray
from figureground._backend.kernel_input import KernelInput
from figureground._backend.protocol import Backend
from figureground._config.method import DepthSettings, Settings
from figureground._methods.base import ModelShape
from figureground._subtractor import validation
from figureground.errors import InputError
from figureground.frame import DepthNoise, Frame, Image, Planes

_STORED_KEYS = {
    "height": "height",
    "width": "width",
    "channel_count": "channels",
    "has_depth": "has_depth",
    "depth_noise": "sensor",
    "color_dtype": "sample_type",
    "levels": "levels",
    "reference_percentiles": "pedestal",
    "level_offset": "drift",
    "blank_value": "blank",
}
"""The key of each `InputFormat` field in a model file. Changing a key requires a migration."""

_CALIBRATION_FIELDS = {"levels", "reference_percentiles", "level_offset", "blank_value"}
_CHANNEL_DESCRIPTIONS = {
    0: "depth without color",
    1: "gray",
    3: "3-channel color",
    4: "4-channel color",
}

type _Uint16Value = Annotated[float, Field(ge=0, le=65535)]


class ValidatedFrame(NamedTuple):
    """The images of one frame, in the dtypes that the kernels read."""

    color: Image | Planes | None
    depth: Image | None
    shape: tuple[int, int]
    """Height and width."""
    channel_count: int
    """0 if there is no color."""
    is_rgb: bool
    depth_unit: float
    """Meters per unit of `depth`."""
    color_was_float: bool
    """Whether `color` was converted from floating point to uint16."""
    depth_noise: DepthNoise | None


def _is_float(image: object) -> bool:
    return (image if isinstance(image, DeviceArray) else np.asarray(image)).dtype.kind == "f"


def _wrap_device_arrays(backend: Backend, color: object, depth: object) -> tuple[object, object]:
    if isinstance(color, Planes):
        planes: Any = {name: backend.wrap_array(getattr(color, name), "a plane") for name in "yuv"}
        return color._replace(**planes), backend.wrap_array(depth, "depth")
    return backend.wrap_array(color, "color"), backend.wrap_array(depth, "depth")


def validate_frame(
    frame_or_color: object, depth: object, settings: Settings, backend: Backend
) -> ValidatedFrame:
    """Validate and convert a caller's images, and drop any that `settings` disables."""
    color, is_rgb, unit = frame_or_color, settings.channels == "rgb", settings.depth_unit
    depth_noise, depth_is_from_frame = None, False
    if isinstance(frame_or_color, Frame):
        color, is_rgb = frame_or_color.planes or frame_or_color.color, False
        if frame_or_color.depth is not None:
            if depth is not None:
                raise InputError("depth was given twice: in the frame and as the depth argument")
            depth, depth_is_from_frame = frame_or_color.depth, True
            depth_noise = validation.check_depth_noise(frame_or_color.depth_noise)
    color, depth = _wrap_device_arrays(backend, color, depth)
    if depth_is_from_frame:
        # Float depth in a `Frame` is in meters by contract. An explicit unit skips the
        # plausibility check, which would reject a distant scene.
        unit = 1.0 if _is_float(depth) else None
    if color is None and depth is None:
        raise InputError("the frame is None; has the video ended, or failed to open?")
    if isinstance(settings, DepthSettings) and not settings.use_depth:
        depth = None

    depth_image, depth_unit = (None, 1.0) if depth is None else validation.check_depth(depth, unit)
    color_image: Image | Planes | None = None
    was_float = False
    if isinstance(color, Planes):
        color_image, shape, channel_count = validation.check_planes(color), color.y.shape, 3
    elif color is not None:
        color_image = validation.check_color(color)
        shape = color_image.shape[:2]
        channel_count = 1 if color_image.ndim == 2 else color_image.shape[2]
        was_float = color_image.dtype == np.uint16 and _is_float(color)
    elif depth_image is not None:
        shape, channel_count = depth_image.shape, 0
    else:
        raise InputError("use_depth is False, and the frame has no color")
    if depth_image is not None:
        validation.check_same_size("depth", depth_image.shape, shape)
    if isinstance(settings, DepthSettings) and not settings.use_color:
        color_image, channel_count = None, 0
    return ValidatedFrame(
        color_image, depth_image, shape, channel_count, is_rgb, depth_unit, was_float, depth_noise
    )


class InputFormat(BaseModel):
    """The size, channels and intensity range that the first frame fixes for all later frames."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        alias_generator=lambda name: _STORED_KEYS.get(name, name),
        validate_by_name=True,
    )

    height: int
    width: int
    channel_count: Literal[0, 1, 3, 4]
    has_depth: bool
    depth_noise: Annotated[DepthNoise | None, AfterValidator(validation.check_depth_noise)]
    color_dtype: Literal["uint8", "uint16", "float32"]
    levels: tuple[float, float]
    """The 16-bit values that map to black and white, before `level_offset` is added."""
    reference_percentiles: tuple[_Uint16Value, _Uint16Value] | None
    """Two percentiles of the calibration frame, against which drift is measured; or None."""
    level_offset: float = Field(default=0.0, ge=-65535, le=65535)
    """The drift of a thermal camera's values since calibration, as of the latest frame."""
    blank_value: int | None = Field(default=None, ge=0, le=65535)
    """The value of every pixel of the calibration frame, if that frame was constant."""

    @field_validator("levels")
    @classmethod
    def _check_levels(cls, levels: tuple[float, float]) -> tuple[float, float]:
        Settings.validate_options({"levels": levels})
        return levels

    @classmethod
    def from_first_frame(cls, frame: ValidatedFrame, settings: Settings) -> Self:
        """Return the format of `frame`. Unless `levels` is set, calibrate it on 16-bit color."""
        if frame.color is None and frame.depth is None:
            raise InputError("use_color is False, and the first frame has no depth")
        color_dtype, levels, percentiles, blank_value = "uint8", settings.levels, None, None
        if not isinstance(frame.color, Planes | None) and frame.color.dtype == np.uint16:
            color_dtype = "float32" if frame.color_was_float else "uint16"
            if levels is None:
                raw_values = np.asarray(frame.color)
                levels = estimate_intensity_range(raw_values)
                percentiles = find_reference_percentiles(raw_values, levels)
                blank_value = None if np.ptp(raw_values) else int(raw_values.flat[0])
        return cls.model_validate(
            {
                "height": frame.shape[0],
                "width": frame.shape[1],
                "channel_count": frame.channel_count,
                "has_depth": frame.depth is not None,
                "depth_noise": frame.depth_noise,
                "color_dtype": color_dtype,
                "levels": levels or FULL_INTENSITY_RANGE,
                "reference_percentiles": percentiles,
                "blank_value": blank_value,
            }
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def model_shape(self) -> ModelShape:
        return ModelShape(*self.shape, self.channel_count > 0, self.has_depth, self.depth_noise)

    @property
    def current_levels(self) -> tuple[float, float]:
        """The black and white points, including the drift."""
        black, white = self.levels
        return black + self.level_offset, white + self.level_offset

    def recalibrate_levels(self, frame: ValidatedFrame, settings: Settings) -> Self:
        """Return the format recalibrated on `frame`, if the calibration frame was not typical.

        Some cameras start with constant frames, or with frames so dark that the scene saturates.
        """
        is_automatic = settings.levels is None and self.levels != FULL_INTENSITY_RANGE
        if isinstance(frame.color, Planes | None) or (
            self.blank_value is None and not is_automatic
        ):
            return self
        samples = np.asarray(frame.color[::8, ::8])
        if self.blank_value is not None:
            if np.mean(samples == self.blank_value) > 0.5:
                return self
        elif not self.update_level_offset(frame)._is_overexposed(samples):
            return self
        calibrated = self.from_first_frame(frame, settings)
        return self.model_copy(update=calibrated.model_dump(include=_CALIBRATION_FIELDS))

    def _is_overexposed(self, samples: Image) -> bool:
        """Whether nearly all `samples` lie above the white level. A constant frame is a glitch."""
        return bool(np.mean(samples > self.current_levels[1]) > 0.97 and np.ptp(samples))

    def update_level_offset(self, frame: ValidatedFrame) -> Self:
        """Return the format with `level_offset` measured on `frame`."""
        if self.reference_percentiles is None or isinstance(frame.color, Planes | None):
            return self
        offset = estimate_level_offset(frame.color, self.levels, self.reference_percentiles)
        return self.model_copy(update={"level_offset": offset})

    def check_frame(self, frame: ValidatedFrame) -> None:
        """Raise `InputError` if `frame` has a different size or channel count."""
        if frame.shape != (self.height, self.width):
            actual, expected = map(validation.describe_size, (frame.shape, self.shape))
        elif frame.channel_count != self.channel_count:
            actual = _CHANNEL_DESCRIPTIONS[frame.channel_count]
            expected = _CHANNEL_DESCRIPTIONS[self.channel_count]
        else:
            return
        raise InputError(
            f"the frame is {actual}, but the model has learned from frames that are {expected}; "
            "call reset() to start again"
        )

    def make_kernel_input(self, frame: ValidatedFrame) -> KernelInput:
        """Return the kernel input for `frame`. Missing depth is passed as all invalid."""
        depth = frame.depth if self.has_depth else None
        if self.has_depth and depth is None:
            depth = np.broadcast_to(np.zeros(self.width, np.uint16), frame.shape)
        return KernelInput.from_images(
            frame.color,
            depth,
            rgb=frame.is_rgb,
            intensity_range=self.current_levels,
            depth_unit=frame.depth_unit,
        )

    def convert_model_colors(self, rgb_colors: Image, *, to_rgb: bool) -> Image:
        """Convert a model's float RGB in 0..255 to the input's dtype, range and channels."""
        channels = 1 if self.channel_count == 1 else slice(None, None, 1 if to_rgb else -1)
        image = rgb_colors[..., channels]
        if self.color_dtype == "uint8":
            return np.ascontiguousarray(np.rint(image).clip(0, 255), np.uint8)
        black, white = self.current_levels
        raw_values = (black + image * ((white - black) / 255)).clip(0, 65535)
        values = np.rint(raw_values) if self.color_dtype == "uint16" else raw_values / 65535
        return np.ascontiguousarray(values, self.color_dtype)
