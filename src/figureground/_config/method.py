"""The settings that are common to all methods, and to all methods that use depth."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, ValidationInfo, field_validator

from figureground._config.base import MAX_THREADS, BaseOptions, define_setting
from figureground.frame import DepthNoise

DEFAULT_DEPTH_NOISE = DepthNoise(0.02, 0.004)


def split_pair(value: object) -> object:
    """Split the string `low,high` from the command line. Other values are returned unchanged."""
    return value.split(",") if isinstance(value, str) else value


RegionArea = Annotated[
    float,
    define_setting(
        ..., "Foreground regions smaller than this fraction of the frame are removed.", ge=0, le=1
    ),
]
HoleArea = Annotated[
    float,
    define_setting(..., "Holes smaller than this fraction of the frame are filled.", ge=0, le=1),
]


class Settings(BaseOptions):
    """The settings of every method. Each method adds its own in a subclass."""

    REQUIRES_RESET: ClassVar[tuple[str, ...]] = ("levels",)
    """Settings that define the meaning of the learned state, and can change only after a reset."""

    fps: float = define_setting(
        30.0, "The frame rate that is assumed when frames have no timestamps.", gt=0, le=1e6
    )
    threads: int | None = define_setting(
        None, "The maximum number of threads. The default is one per core.", ge=1, le=MAX_THREADS
    )
    device: Literal["cpu", "cuda"] = define_setting(
        "cpu", "The device that runs the model: cpu, or cuda for an NVIDIA GPU."
    )
    channels: Literal["bgr", "rgb"] = define_setting(
        "bgr", "The channel order of color arrays. A Frame is always BGR."
    )
    levels: Annotated[tuple[float, float] | None, BeforeValidator(split_pair)] = define_setting(
        None,
        "The 16-bit values that map to black and white. The default is the full range, or is "
        "calibrated on the first frame if that uses a narrow range, as thermal and 12-bit "
        "cameras do.",
    )
    depth_unit: float | None = define_setting(
        None,
        "Meters per unit of depth arrays that are not in a Frame. The default is 0.001 for "
        "integers and 1 for floats.",
        ge=1e-9,
        le=1e3,
    )
    roi: np.ndarray | None = define_setting(
        None,
        "The region of interest, as a mask of the frame's size. Pixels that are 0 are never "
        "foreground.",
        exclude=True,
    )
    cleanup: bool = define_setting(True, "Remove small regions and fill small holes.")
    min_area: RegionArea = 0.002
    max_hole_area: HoleArea = 0.002

    @property
    def background_quantile(self) -> float:
        """The temporal quantile of color that `Subtractor.prime` uses as the background."""
        return 0.5

    @field_validator("roi", mode="before")
    @classmethod
    def _convert_roi(cls, value: object) -> object:
        """Return a read-only uint8 copy, with 255 where any color channel is nonzero."""
        if value is None:
            return None
        image = np.asarray(value)
        if image.ndim not in (2, 3) or image.dtype.kind not in "buif":
            raise ValueError("should be an H×W array of numbers")
        is_inside = image != 0 if image.ndim == 2 else image[..., :3].any(axis=2)
        if not is_inside.any():
            raise ValueError("is 0 everywhere, so no pixel could be foreground")
        mask = np.ascontiguousarray(is_inside * np.uint8(255))
        mask.flags.writeable = False
        return mask

    @field_validator("levels")
    @classmethod
    def _check_levels(cls, value: tuple[float, float] | None) -> object:
        if value is not None and not (value[0] >= 0 and value[0] + 1 <= value[1] <= 2**20):
            raise ValueError(
                "should be two values from 0 to 2^20, with black below white by 1 or more"
            )
        return value


class DepthSettings(Settings):
    """The settings of every method that can use depth in addition to color."""

    REQUIRES_RESET = (*Settings.REQUIRES_RESET, "use_color", "use_depth")

    use_color: bool = define_setting(
        True, "Use color. If False, only depth is used (Harville's variant C)."
    )
    use_depth: bool = define_setting(
        True, "Use depth. If False, only color is used (Harville's variant B)."
    )
    depth_noise: float | None = define_setting(
        None,
        "The term a of the depth noise model σ = a + b·z², in meters. The default is the "
        f"source's value, or else {DEFAULT_DEPTH_NOISE.constant}.",
        ge=1e-4,
        le=100,
    )
    depth_noise_growth: float | None = define_setting(
        None,
        "The term b of the depth noise model σ = a + b·z², in 1/meters. The default is the "
        f"source's value, or else {DEFAULT_DEPTH_NOISE.growth}.",
        ge=0,
        le=10,
    )

    def resolve_depth_noise(self, source_noise: DepthNoise | None) -> DepthNoise:
        """Return each noise term from the settings, else `source_noise`, else the default."""
        constant, growth = source_noise or DEFAULT_DEPTH_NOISE
        return DepthNoise(
            self.depth_noise or max(constant, 1e-4),
            growth if self.depth_noise_growth is None else self.depth_noise_growth,
        )

    @field_validator("use_depth")
    @classmethod
    def _require_color_or_depth(cls, value: bool, info: ValidationInfo) -> bool:
        if not value and not info.data.get("use_color", True):
            raise ValueError("should be True when use_color is False")
        return value
