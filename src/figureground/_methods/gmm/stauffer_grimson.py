"""Stauffer and Grimson 1999, as §2 of Bouttefroy et al. states it."""

from typing import override

import numpy as np

from figureground._backend.pixel_loaders import Observation
from figureground._backend.tiling import Tile
from figureground._config.base import define_setting
from figureground._jit.simd import FloatVector, MaskVector, any_lane, jit_inline, store_record
from figureground._methods.gmm.isotropic import (
    IsotropicBuffers,
    IsotropicGaussian,
    IsotropicParams,
    RgbSample,
    classify_and_update,
    compute_density,
    load_gaussian,
    make_frame_pass,
    update_mean,
    update_variance,
)
from figureground._methods.gmm.isotropic_method import IsotropicMethod, IsotropicSettings
from figureground._methods.gmm.mixture import Mixture, update_weights


class StaufferGrimsonSettings(IsotropicSettings):
    """The settings of stauffer-grimson and lee."""

    min_sigma: float = define_setting(
        12.0, "The minimum standard deviation, in 8-bit levels.", ge=0.5, le=1000
    )


@jit_inline
def compute_gaussian_rate(
    gaussian: IsotropicGaussian, color: RgbSample, alpha: FloatVector
) -> FloatVector:
    """Equation 6: β = α·N(x; μ, σ).

    A density over three channels is very small, so the Gaussian adapts very slowly.
    """
    return alpha * compute_density(gaussian, color)


@jit_inline
def _update_components(
    mixture: Mixture, color: RgbSample, match: FloatVector, params: IsotropicParams
) -> None:
    min_variance = params.update_params
    update_weights(mixture, match, params.learning_rate)
    for k in range(mixture.component_count):
        if any_lane(match == k):
            gaussian = load_gaussian(mixture, k)
            rate = compute_gaussian_rate(gaussian, color, params.learning_rate)
            updated = update_variance(update_mean(gaussian, color, rate), color, rate, min_variance)
            store_record(mixture.gaussians, k, mixture.tile_index, updated, match == k)


@jit_inline
def _classify_tile(
    buffers: IsotropicBuffers, params: IsotropicParams, tile: Tile, observation: Observation
) -> MaskVector:
    return classify_and_update(buffers, params, tile, observation, _update_components)


class StaufferGrimson(IsotropicMethod[StaufferGrimsonSettings]):
    """The method "stauffer-grimson"."""

    summary = "Stauffer and Grimson 1999: the classic mixture of Gaussians, in color."
    Settings = StaufferGrimsonSettings
    FRAME_PASS = make_frame_pass(_classify_tile)

    @override
    def specialize_params(self, params: IsotropicParams) -> IsotropicParams:
        return params._replace(update_params=np.float32(self.settings.min_sigma**2))
