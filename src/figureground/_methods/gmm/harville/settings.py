"""Harville's settings. The defaults are those of the paper's Figure 1, where it gives one."""

from typing import Annotated, Literal

from pydantic import Field

from figureground._config.base import define_setting
from figureground._config.method import DepthSettings

# The approximations of §2.4, whose defaults differ between the two methods.
Deviations = Annotated[
    Literal["squared", "absolute"],
    Field(description="Whether equation 2 uses squared or absolute deviations (§2.4)."),
]
Ranking = Annotated[
    Literal["weight/variance", "weight"],
    Field(description="The sort key of the components (§2.4)."),
]
UpdatePeriod = Annotated[
    int,
    Field(
        description="N: the number of pixel groups. Each frame updates one group (§2.4).",
        ge=1,
        le=128,
    ),
]


class HarvilleSettings(DepthSettings):
    """The settings of harville."""

    REQUIRES_RESET = (*DepthSettings.REQUIRES_RESET, "chroma")

    components: int = define_setting(
        4, "K: the number of Gaussians per pixel. A value of 1 gives variant D.", ge=1, le=8
    )
    learning_rate: float = define_setting(
        0.0006, "α: the learning rate, which is the weight of each new frame.", ge=0, le=1
    )
    gate: float = define_setting(
        2.5, "β: the match threshold, in standard deviations.", gt=0, le=100
    )
    color_widening: float = define_setting(
        2.0, "The multiplier of the color match threshold where the depth matches.", ge=1, le=100
    )
    min_luma: float = define_setting(
        16.0, "Y_min: the luminance below which chroma is ignored.", ge=0, le=255
    )
    min_valid_fraction: float = define_setting(
        0.2,
        "ρ: the fraction of valid depth samples above which a component's depth is reliable.",
        ge=0,
        lt=1,
    )
    background_weight: float = define_setting(
        0.4,
        "T: components are added to the background until their total weight exceeds this.",
        gt=0,
        lt=1,
    )
    farthest_weight: float = define_setting(
        0.2, "T_D: the weight above which the farthest component is background.", ge=0, le=1
    )
    activity_rate: float = define_setting(
        0.09,
        "λ: the update rate of the activity, a moving average of frame differences.",
        ge=0,
        le=1,
    )
    activity_threshold: float = define_setting(
        5.0,
        "H: the activity, in 8-bit levels, above which the learning rate is reduced.",
        ge=0,
        le=255,
    )
    activity_slowdown: float = define_setting(
        5.0,
        "ξ: the divisor of the learning rate at active pixels. A value of 1 gives variant E.",
        ge=1,
        le=1e6,
    )

    deviations: Deviations = "squared"
    rank_by: Ranking = "weight/variance"
    update_every: UpdatePeriod = 1

    chroma: Literal["plain", "normalized"] = define_setting(
        "plain", "The chroma channels: plain for U and V, or normalized for U/Y and V/Y."
    )
    initial_luma_sigma: float = define_setting(
        18.0,
        "The luminance standard deviation of a new component, in 8-bit levels.",
        ge=0.01,
        le=255,
    )
    initial_chroma_sigma: float = define_setting(
        8.0, "The chroma standard deviation of a new component, in 8-bit levels.", ge=0.01, le=255
    )
    initial_depth_factor: float = define_setting(
        3.5,
        "The depth standard deviation of a new component, as a multiple of the sensor noise.",
        ge=1,
        le=100,
    )
    min_luma_sigma: float = define_setting(
        5.0, "The minimum luminance standard deviation, in 8-bit levels.", ge=0.01, le=255
    )
    min_chroma_sigma: float = define_setting(
        3.0, "The minimum chroma standard deviation, in 8-bit levels.", ge=0.01, le=255
    )


class HarvilleFastSettings(HarvilleSettings):
    """The settings of harville-fast, which enables the approximations of §2.4 by default."""

    deviations: Deviations = "absolute"
    rank_by: Ranking = "weight"
    update_every: UpdatePeriod = 16
