"""The settings and frame-level code of the methods with isotropic Gaussians."""

import math
from abc import abstractmethod
from typing import ClassVar, override

import numpy as np

from figureground._backend.kernel_input import KernelInput
from figureground._backend.kernel_pass import KernelPass
from figureground._backend.tiling import TileLayout, allocate_state_array, read_field_images
from figureground._config.base import define_setting
from figureground._config.method import Settings
from figureground._methods.base import (
    BackgroundImages,
    Components,
    assemble_components,
    normalize_weight_images,
)
from figureground._methods.gmm import isotropic
from figureground._methods.gmm.isotropic import IsotropicBuffers, IsotropicParams, RgbSample
from figureground._methods.gmm.mixture_method import MixtureMethod
from figureground.frame import Image, Mask


class IsotropicSettings(Settings):
    """The settings that stauffer-grimson, lee and bouttefroy share."""

    components: int = define_setting(3, "K: the number of Gaussians per pixel.", ge=2, le=8)
    learning_rate: float = define_setting(
        0.005, "α: the learning rate, which is the weight of each new frame.", ge=0, le=1
    )
    gate: float = define_setting(2.5, "τ: the match threshold, in standard deviations.", gt=0, le=7)
    background_weight: float = define_setting(
        0.7,
        "λ: components are added to the background until their total weight exceeds this.",
        gt=0,
        lt=1,
    )
    initial_weight: float = define_setting(
        0.005, "w₀: the weight of a new component.", ge=1e-9, le=1
    )
    initial_sigma: float = define_setting(
        20.0, "σ₀: the standard deviation of a new component, in 8-bit levels.", ge=0.5, le=1000
    )
    saturation_share: float = define_setting(
        0.5,
        "A pixel is saturated when a component's match interval covers this fraction of the "
        "intensity range.",
        gt=0,
        le=1,
    )


class IsotropicMethod[SettingsT: IsotropicSettings](MixtureMethod[SettingsT]):
    """A mixture of isotropic Gaussians over RGB. Subclasses define the component update."""

    STRUCTURAL_SETTINGS = ("components",)
    SAVED_BUFFERS = ("weights", "gaussians")
    DISTANCE_PASS = isotropic.DISTANCE_PASS
    BACKGROUND_SET_PASS = isotropic.BACKGROUND_SET_PASS

    FRAME_PASS: ClassVar[KernelPass]
    """The pass that classifies a frame and updates the model."""
    EXTRA_FIELDS: ClassVar[tuple[str, ...]] = ()
    """The fields of `IsotropicGaussian` that the method stores besides mean and variance."""

    buffers: IsotropicBuffers
    params: IsotropicParams

    @abstractmethod
    def specialize_params(self, params: IsotropicParams) -> IsotropicParams:
        """Return `params` with the method-specific values filled in."""

    @override
    def allocate_buffers(self) -> None:
        component_count = self.settings.components
        layout = TileLayout.from_frame_size(self.shape.height, self.shape.width, component_count)
        fields = "variance", *RgbSample._fields, *self.EXTRA_FIELDS
        self.tile_layout = layout
        self.buffers = IsotropicBuffers(
            weights=allocate_state_array(layout, component_count, {"weight": np.float32}),
            gaussians=allocate_state_array(
                layout, component_count, dict.fromkeys(fields, np.float32)
            ),
        )
        self.rebuild_params()

    @override
    def rebuild_params(self) -> None:
        settings = self.settings
        params = IsotropicParams(
            learning_rate=np.float32(settings.learning_rate),
            squared_gate=np.float32(settings.gate**2),
            background_weight=np.float32(settings.background_weight),
            initial_weight=np.float32(settings.initial_weight),
            initial_variance=np.float32(settings.initial_sigma**2),
            initial_mean_rate=np.float32(0),
            learn=False,
            update_params=(),
        )
        self.params = self.specialize_params(params)

    @override
    def absorb(self, kernel_input: KernelInput) -> None:
        self.run_pass(isotropic.ABSORB_PASS, self.params, kernel_input)

    @override
    def process_frame(
        self, kernel_input: KernelInput, mask: Mask, *, elapsed_seconds: float, learn: bool
    ) -> None:
        self.run_pass(self.FRAME_PASS, self.params._replace(learn=learn), kernel_input, mask)

    @override
    def convert_state(self, state: dict[str, Image], old_settings: SettingsT) -> None:
        state = self.resize_mixtures(state)
        self.write_state(state | {"weight": normalize_weight_images(state["weight"])})

    @override
    def get_components(self) -> Components:
        state = self.read_state()
        return assemble_components(
            weights=state["weight"],
            means=np.stack([state[channel] for channel in RgbSample._fields], axis=-1),
            variances=np.stack([state["variance"]] * 3, axis=-1),
            is_background=self.find_background_components(),
            channels=RgbSample._fields,
        )

    @override
    def get_background(self) -> BackgroundImages:
        top_ranked = self.buffers.gaussians[:1]
        self.backend.copy_to_host(top_ranked)
        means = [
            read_field_images(self.tile_layout, top_ranked, channel)[0]
            for channel in RgbSample._fields
        ]
        return BackgroundImages(np.stack(means, axis=-1), None)

    @override
    def get_saturated_mask(self) -> Image:
        """Return where a component's match interval, of width 2τσ, is too wide to discriminate.

        The limit is `saturation_share` of the distance from black to white in RGB space.
        """
        rgb_cube_diagonal = 255 * math.sqrt(3)
        min_sigma = self.settings.saturation_share * rgb_cube_diagonal / (2 * self.settings.gate)
        weights, gaussians, _ = self.buffers
        self.backend.copy_to_host(weights, gaussians)
        variances = read_field_images(self.tile_layout, gaussians, "variance")
        is_used = read_field_images(self.tile_layout, weights, "weight") > 0
        return np.asarray((is_used & (variances >= min_sigma**2)).any(axis=0))
