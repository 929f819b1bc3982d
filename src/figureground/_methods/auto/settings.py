"""The settings of `auto`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, field_validator

from figureground._config.base import define_setting
from figureground._config.method import DepthSettings, HoleArea, RegionArea, split_pair


class AutoSettings(DepthSettings):
    sensitivity: float = define_setting(
        1.0, "Values above 1 detect fainter objects, with more false positives.", ge=0.1, le=10
    )
    absorb_after: float = define_setting(
        60.0, "Seconds after which a stationary object becomes background.", gt=0, le=1e6
    )
    polarity: Literal["both", "darker", "lighter"] = define_setting(
        "both", "Detect only objects that are darker, or lighter, than the background."
    )
    depth_range: Annotated[tuple[float, float] | None, BeforeValidator(split_pair)] = (
        define_setting(None, "Detect only objects between these two distances, in meters.")
    )
    shadows: bool = define_setting(False, "Mark moving shadows with 127, as OpenCV does.")
    min_area: RegionArea = 0.0002
    max_hole_area: HoleArea = 0.02

    @property
    def background_quantile(self) -> float:
        return {"both": 0.5, "darker": 0.95, "lighter": 0.05}[self.polarity]

    @field_validator("depth_range")
    @classmethod
    def _check_range(cls, value: tuple[float, float] | None) -> object:
        if value is not None and not 0 <= value[0] < value[1]:
            raise ValueError("should be two distances in meters, the nearer first")
        return value
