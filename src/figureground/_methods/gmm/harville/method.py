"""The frame-level code of Harville's method: buffers, kernel parameters and queries."""

from typing import override

import numpy as np

from figureground._backend.colorspace import NEUTRAL_CHROMA, convert_yuv_to_rgb
from figureground._backend.kernel_input import KernelInput
from figureground._backend.tiling import TileLayout, allocate_state_array, read_field_images
from figureground._jit.simd import COMPACT_FLOAT
from figureground._methods.base import BackgroundImages, Components, assemble_components
from figureground._methods.gmm.harville import stages
from figureground._methods.gmm.harville.equations import (
    REFERENCE_LUMA,
    DispersionParams,
    LearningRateParams,
    MatchParams,
)
from figureground._methods.gmm.harville.settings import HarvilleFastSettings, HarvilleSettings
from figureground._methods.gmm.harville.stages import HarvilleBuffers, HarvilleParams
from figureground._methods.gmm.mixture import compound_rate
from figureground._methods.gmm.mixture_method import MixtureMethod
from figureground.frame import Image, Mask

_DISPERSION_FIELDS = {
    "luma": "luma_dispersion",
    "u": "chroma_dispersion",
    "v": "chroma_dispersion",
    "depth": "depth_dispersion",
}
"""The field that holds each channel's dispersion: its variance, or its standard deviation if the
setting `deviations` is ``absolute``."""


class Harville(MixtureMethod[HarvilleSettings]):
    """The method "harville"."""

    summary = "Harville 2001: mixtures over color and depth that learn slowly under activity."
    uses_depth = True
    Settings = HarvilleSettings
    STRUCTURAL_SETTINGS = ("components", "deviations", "rank_by", "update_every")
    SAVED_BUFFERS = ("weights", "gaussians", "motion")
    DISTANCE_PASS = stages.DISTANCE_PASS
    BACKGROUND_SET_PASS = stages.BACKGROUND_SET_PASS

    buffers: HarvilleBuffers
    params: HarvilleParams

    @property
    def _has_periodic_updates(self) -> bool:
        return self.settings.update_every > 1

    @override
    def allocate_buffers(self) -> None:
        gaussian_fields, bounds_fields, motion_fields = [], [], []
        if self.shape.has_color:
            gaussian_fields += ["luma_dispersion", "luma", "u", "v", "chroma_dispersion"]
            bounds_fields += ["luma", "u", "v", "luma_threshold", "chroma_threshold"]
            motion_fields += ["activity", "previous_luma"]
        if self.shape.has_depth:
            gaussian_fields += ["depth", "depth_dispersion", "valid_fraction"]
            bounds_fields += ["depth", "depth_threshold"]
        component_count = self.settings.components
        layout = self.tile_layout = TileLayout.from_frame_size(
            self.shape.height, self.shape.width, component_count, self.settings.update_every
        )
        self.buffers = HarvilleBuffers(
            weights=allocate_state_array(layout, component_count, {"weight": np.float32}),
            gaussians=allocate_state_array(
                layout, component_count, dict.fromkeys(gaussian_fields, np.float32)
            ),
            motion=allocate_state_array(layout, 1, dict.fromkeys(motion_fields, np.float32)),
            bounds_cache=allocate_state_array(
                layout,
                1 if self._has_periodic_updates else 0,
                {**dict.fromkeys(bounds_fields, COMPACT_FLOAT), "background_count": np.uint8},
            ),
        )
        self.params = self._build_params()

    def _build_params(self) -> HarvilleParams:
        settings = self.settings
        update_period = settings.update_every
        depth_noise = settings.resolve_depth_noise(self.shape.depth_noise)
        reduced_rate = settings.learning_rate / settings.activity_slowdown
        return HarvilleParams(
            MatchParams(
                gate_sigmas=np.float32(settings.gate),
                color_widening=np.float32(settings.color_widening),
                min_luma=np.float32(settings.min_luma),
                min_valid_fraction=np.float32(settings.min_valid_fraction),
                is_depth_only=not self.shape.has_color,
            ),
            DispersionParams(
                use_absolute_deviations=settings.deviations == "absolute",
                initial_luma_sigma=np.float32(settings.initial_luma_sigma),
                initial_chroma_sigma=np.float32(settings.initial_chroma_sigma),
                initial_depth_factor=np.float32(settings.initial_depth_factor),
                min_luma_sigma=np.float32(settings.min_luma_sigma),
                min_chroma_sigma=np.float32(settings.min_chroma_sigma),
                depth_noise_constant=np.float32(depth_noise.constant),
                depth_noise_growth=np.float32(depth_noise.growth),
            ),
            LearningRateParams(
                base_rate=np.float32(compound_rate(settings.learning_rate, update_period)),
                reduced_rate=np.float32(compound_rate(reduced_rate, update_period)),
                activity_rate=np.float32(compound_rate(settings.activity_rate, update_period)),
                activity_threshold=np.float32(settings.activity_threshold),
            ),
            background_weight=np.float32(settings.background_weight),
            farthest_weight=np.float32(settings.farthest_weight),
            rank_by_weight=settings.rank_by == "weight",
            use_normalized_chroma=settings.chroma == "normalized",
            learn=False,
            min_sample_fraction=np.float32(0),
        )

    @override
    def rebuild_params(self) -> None:
        self.params = self._build_params()
        if self._has_periodic_updates:
            self.run_pass(stages.REFRESH_CACHE_PASS, self.params)

    @override
    def absorb(self, kernel_input: KernelInput) -> None:
        self.run_pass(stages.ABSORB_PASS, self.params, kernel_input)
        self.rebuild_params()

    @override
    def process_frame(
        self, kernel_input: KernelInput, mask: Mask, *, elapsed_seconds: float, learn: bool
    ) -> None:
        # Frame 0 is each pixel's first update, and each later update period adds one.
        update_count = 2 + (self.frame_count - 1) // self.settings.update_every
        params = self.params._replace(learn=learn, min_sample_fraction=np.float32(1 / update_count))
        if self._has_periodic_updates:
            # Each frame updates the next group of tiles, or no group unless `learn` is set.
            groups = range(self.frame_count, self.frame_count + learn)
            self.run_pass(
                stages.PERIODIC_UPDATE_PASS, params, kernel_input, mask, update_groups=groups
            )
        else:
            self.run_pass(stages.FULL_UPDATE_PASS, params, kernel_input, mask)

    @override
    def convert_state(self, state: dict[str, Image], old_settings: HarvilleSettings) -> None:
        if old_settings.deviations != self.settings.deviations:
            for field in state.keys() & _DISPERSION_FIELDS.values():
                state[field] **= 2 if old_settings.deviations == "absolute" else 0.5
        self.write_state(self.resize_mixtures(state))
        self.run_pass(stages.SORT_PASS, self.params)
        self.rebuild_params()

    @override
    def get_components(self) -> Components:
        state = self.read_state()
        channels = tuple(channel for channel in _DISPERSION_FIELDS if channel in state)
        dispersions = np.stack([state[_DISPERSION_FIELDS[name]] for name in channels], axis=-1)
        return assemble_components(
            weights=state["weight"],
            means=np.stack([state[name] for name in channels], axis=-1),
            variances=dispersions**2 if self.settings.deviations == "absolute" else dispersions,
            is_background=self.find_background_components(),
            channels=channels,
        )

    @override
    def get_background(self) -> BackgroundImages:
        """Return the means of the farthest background component, or else of the best-ranked."""
        farthest_index = self.compute_background_sets().preselected_index
        component_index = np.maximum(farthest_index, 0).astype(np.intp)[None]
        self.backend.copy_to_host(self.buffers.gaussians)

        def read_field(field: str) -> Image:
            images = read_field_images(self.tile_layout, self.buffers.gaussians, field)
            return np.asarray(np.take_along_axis(images, component_index, axis=0)[0])

        rgb = depth = None
        if self.shape.has_color:
            yuv = np.stack([read_field(channel) for channel in ("luma", "u", "v")], axis=-1)
            if self.settings.chroma == "normalized":
                luma, chroma = yuv[..., :1], yuv[..., 1:]
                chroma[:] = NEUTRAL_CHROMA + (chroma - NEUTRAL_CHROMA) * luma / REFERENCE_LUMA
            rgb = convert_yuv_to_rgb(yuv)
        if self.shape.has_depth:
            is_reliable = read_field("valid_fraction") > self.settings.min_valid_fraction
            depth = read_field("depth") * is_reliable
        return BackgroundImages(rgb, depth)


class HarvilleFast(Harville):
    """The method "harville-fast"."""

    summary = "Harville 2001 with all three approximations of its §2.4."
    Settings = HarvilleFastSettings
