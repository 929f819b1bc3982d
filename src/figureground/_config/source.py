"""The options for reading a recording or a camera."""

import os
from collections.abc import Sequence
from typing import Any, Self

from pydantic import field_validator, model_validator

from figureground._config.base import MAX_THREADS, BaseOptions, define_setting

type StrPath = str | os.PathLike[str]
type InputSpec = StrPath | Sequence[StrPath]
"""A path, a glob, a URL, a camera's name, or the files of one continuous recording."""

type PathPatterns = str | tuple[str, ...]
"""An `InputSpec` after `normalize_input`."""


def normalize_input(value: Any) -> Any:
    """Convert paths to strings and lists to tuples. A `Path` would collapse the // of a URL."""
    if isinstance(value, list | tuple):
        return tuple(map(normalize_input, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def get_codec_thread_count(threads: int | None) -> int:
    """Convert a thread limit for FFmpeg, where 0 means automatic and 16 is the advised maximum."""
    return min(threads or 0, 16)


class InputOptions(BaseOptions):
    """The options that `figureground.open` and `figureground.run` share."""

    depth: PathPatterns | None = define_setting(
        None, "A 16-bit or floating-point depth recording that is registered to the input."
    )
    depth_unit: float | None = define_setting(
        None,
        "Meters per unit of depth. The default is the recording's own unit, or else 0.001 for "
        "integers and 1 for floats.",
        gt=0,
    )
    fps: float | None = define_setting(
        None,
        "The frame rate. It sets the timestamps of images, and overrides those of a video.",
        gt=0,
    )
    right: PathPatterns | None = define_setting(
        None, "The right view of a stereo pair. The input is the left view."
    )
    side_by_side: bool = define_setting(
        False, "Each frame contains the left and right stereo views side by side."
    )
    calibration: str | None = define_setting(
        None,
        "An OpenCV stereo calibration file, used to rectify the views and to compute metric depth.",
    )
    max_disparity: int | None = define_setting(
        None,
        "The largest stereo disparity to search, in pixels. The default is a sixth of the width.",
        ge=2,
        le=256,
    )
    color_topic: str | None = define_setting(
        None, "The color topic to read from a bag that has several. 'none' reads no color."
    )
    depth_topic: str | None = define_setting(
        None, "The depth topic to read from a bag that has several. 'none' reads no depth."
    )
    start: float | None = define_setting(None, "Skip frames before this time, in seconds.", ge=0)
    end: float | None = define_setting(None, "Stop before this time, in seconds.", gt=0)

    @field_validator("depth", "right", "calibration", mode="before")
    @classmethod
    def _normalize_paths(cls, value: object) -> object:
        return normalize_input(value)

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.end is not None and self.end <= (self.start or 0):
            raise ValueError(f"end ({self.end:g} s) should come after start ({self.start:g} s)")
        depth_options = {
            "depth": self.depth,
            "right": self.right,
            "side_by_side": self.side_by_side,
        }
        if len(enabled := [name for name, value in depth_options.items() if value]) > 1:
            raise ValueError(f"{' and '.join(enabled)} each give the depth; choose one")
        if self.calibration is not None and not self.is_stereo:
            raise ValueError("calibration is for a stereo pair; give right or side_by_side too")
        return self

    @property
    def is_stereo(self) -> bool:
        return self.right is not None or self.side_by_side


class SourceOptions(InputOptions):
    """The options of `figureground.open`. A run takes `threads` from its method's settings."""

    threads: int | None = define_setting(
        None,
        "The maximum number of threads for decoding and stereo matching. The default is one per "
        "core.",
        ge=1,
        le=MAX_THREADS,
    )
