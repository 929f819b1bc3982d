"""`auto` at the level of frames: downsample, compensate the gain, classify, upsample and learn."""

import math
from collections.abc import Mapping
from typing import NamedTuple, override

import numpy as np

from figureground._backend.colorspace import NEUTRAL_CHROMA, convert_yuv_to_rgb
from figureground._backend.cuda.arrays import DeviceArray
from figureground._backend.grid_pass import GridInvocation, GridPass, make_extents
from figureground._backend.kernel_input import EMPTY_INPUT, EMPTY_MASK, KernelInput
from figureground._jit.simd.planes import PlanarImage, allocate_planes
from figureground._methods.auto import classification, learning, records, upsampling
from figureground._methods.auto.buffers import (
    AutoBuffers,
    AutoParams,
    DepthSums,
    EdgeModel,
    PixelDecision,
    Scalar,
    UserParams,
    choose_geometry,
)
from figureground._methods.auto.downsampling import DOWNSAMPLE_PASS
from figureground._methods.auto.illumination import SAMPLE_SPACING, GainSample, compute_gain
from figureground._methods.auto.layers import NETWORK_PASS
from figureground._methods.auto.model_update import MAX_VISIBLE_SECONDS, MIN_UPDATE_INTERVAL
from figureground._methods.auto.network import NetworkPlan, load_weights
from figureground._methods.auto.records import UpdateParams
from figureground._methods.auto.settings import AutoSettings
from figureground._methods.auto.state import (
    DEVIATION_PER_SIGMA,
    compose_frame_state,
    decompose_frame_state,
    enlarge_to_frame,
    list_state_fields,
)
from figureground._methods.auto.tamper_detection import CellFlags, ViewState, assess_view
from figureground._methods.base import (
    BackgroundImages,
    Components,
    Method,
    ModelShape,
    assemble_components,
)
from figureground._regions.morphology import clean_mask
from figureground.frame import Image, Mask

SHADOW_VALUE = 127

_REJECTED_SIGNS = {"both": 0, "darker": 1, "lighter": -1}
_MIN_VALID_FRACTION = 0.2
"""The background has no depth where a smaller fraction of its samples is valid."""
_DETAIL_ROW_GROUPS = 16
"""At video rates, an update visits one of this many rows of the full-resolution background."""
_DETAIL_PERIOD = 1.0
"""Seconds. From this frame interval on, an update visits every row."""
_PIXELS_PER_THREAD = 40_000
_MAX_POINT_AREA, _POINT_LOGIT = 2.5, 4.0
"""The network takes an object of fewer working pixels for snow, so the Gaussian decides there."""
_DARKENING_GAIN, _DARKENING_SECONDS = 0.6, 1.0
"""What starts to stand out this soon after the gain falls this low is a screen or a lamp."""

_FLOOD_FRACTION = 0.92
"""A view with more foreground than this counts as lost, whatever the cause is."""
_MAX_TAMPER_STEP = 0.25
"""Seconds that one frame can count for, so that a single bad frame is never an alarm."""
_TAMPER_RESET_SECONDS = 0.7


class Auto(Method[AutoSettings]):
    """The default method. docs/auto.md describes it."""

    summary = "The default: a Gaussian background model with a small network as its classifier."
    uses_depth = True
    Settings = AutoSettings
    STRUCTURAL_SETTINGS = ("min_area",)
    HOST_BUFFERS = "gain_samples", "cell_flags", "cell_gates", "tamper_logit", "score"
    SCALAR_FIELDS = (
        "model_age",
        "seconds_since_update",
        "detail_phase",
        "tamper_seconds",
        "foreground_fraction",
        "darkening_timer",
    )

    buffers: AutoBuffers
    _latest_view = ViewState.NORMAL

    @override
    def allocate_buffers(self) -> None:
        geometry = self._geometry = choose_geometry(
            self.shape.height, self.shape.width, self.settings.min_area
        )
        has_depth, is_scaled = self.shape.has_depth, geometry.scale > 1
        pixels, cells = geometry.padded_size, geometry.cell_counts
        working_size = geometry.working_height, geometry.working_width
        samples = -(-working_size[0] // SAMPLE_SPACING), -(-working_size[1] // SAMPLE_SPACING)
        network = self._network = NetworkPlan(
            load_weights(), *cells, has_depth=has_depth, is_parallel=self.settings.device == "cuda"
        )

        def allocate(
            record_class: type[NamedTuple], size: tuple[int, int], is_used: bool = True
        ) -> PlanarImage:
            return allocate_planes(len(record_class._fields), *(size if is_used else (1, 1)))

        self.buffers = AutoBuffers(
            color_model=allocate(records.ColorModel, pixels),
            depth_model=allocate(records.DepthModel, pixels, has_depth),
            cell_model=allocate(records.CellModel, cells),
            color_detail=allocate(records.Yuv, geometry[:2], is_scaled),
            depth_detail=allocate(Scalar, geometry[:2], is_scaled and has_depth),
            color=allocate(records.Yuv, pixels),
            depth_sums=allocate(DepthSums, pixels, has_depth),
            frozen_count=allocate(Scalar, pixels),
            gain_samples=allocate(GainSample, samples),
            color_residuals=allocate(records.ColorResiduals, pixels),
            depth_residuals=allocate(records.DepthResiduals, pixels, has_depth),
            color_cells=allocate(records.ColorMeasures, cells),
            depth_cells=allocate(records.DepthMeasures, cells),
            cell_flags=allocate(CellFlags, cells),
            color_features=network.color_features,
            depth_features=network.depth_features,
            cell_decision=network.decision,
            pixel_decision=allocate(PixelDecision, pixels),
            edge_model=allocate(EdgeModel, pixels),
            peak_probability=allocate(Scalar, pixels),
            cell_gates=allocate(records.LearningGates, cells),
            detail_rate=allocate(Scalar, pixels),
            replaced_pixels=allocate(Scalar, pixels),
            replaced_count=allocate(Scalar, cells),
            score=allocate(Scalar, (1, 1)),
            network_tamper_logit=network.tamper_logit,
            tamper_logit=np.zeros(1, np.float32),
        )
        self._working_extents, self._pixel_extents, self._cell_extents, self._sample_extents = (
            make_extents(size) for size in (working_size, pixels, cells, samples)
        )
        self.rebuild_params()

    @override
    def rebuild_params(self) -> None:
        settings = self.settings
        min_working_area = settings.min_area * math.prod(self._geometry[3:])
        values = (
            1.5 * math.log(settings.sensitivity),
            8 * (settings.sensitivity - 1),
            _POINT_LOGIT if min_working_area < _MAX_POINT_AREA else -np.inf,
            _REJECTED_SIGNS[settings.polarity],
            *(settings.depth_range or (0, np.inf)),
            *settings.resolve_depth_noise(self.shape.depth_noise),
        )
        self._user_params = UserParams._make(map(np.float32, values))
        self._thread_count = min(
            self.max_threads, 1 + self.shape.height * self.shape.width // _PIXELS_PER_THREAD
        )

    @override
    def absorb(self, kernel_input: KernelInput) -> None:
        self._initialize_pixels(kernel_input, 0.0)

    @override
    def prime(self, kernel_input: KernelInput) -> None:
        """A background from a whole recording is trusted as if it had been observed for long."""
        self._initialize_pixels(kernel_input, MAX_VISIBLE_SECONDS)
        self.frame_count, self.timestamp = 1, 0.0

    @override
    def process_frame(
        self, kernel_input: KernelInput, mask: Mask, *, elapsed_seconds: float, learn: bool
    ) -> None:
        params = self._classify(kernel_input)
        view = self._latest_view = assess_view(
            self.buffers.cell_flags, float(params.update.gain), self.buffers.tamper_logit[0]
        )
        if view is not ViewState.NORMAL:
            mask.fill(0)
        else:
            self._run_grid(upsampling.MASK_PASS, params, self._working_extents, kernel_input, mask)
        if not learn:
            return
        scalars = self.scalar_state
        if self._advance_tamper_timer(view, elapsed_seconds):
            self._reset_model(kernel_input)
            mask.fill(0)
        elif view is ViewState.NORMAL:
            scalars["seconds_since_update"] += elapsed_seconds
            if scalars["seconds_since_update"] >= MIN_UPDATE_INTERVAL:
                self._update_model(kernel_input, params)

    def _advance_tamper_timer(self, view: ViewState, elapsed_seconds: float) -> bool:
        """Set `camera_tampered`, and return whether the model needs a reset."""
        scalars = self.scalar_state
        is_lost = view is not ViewState.NORMAL or scalars["foreground_fraction"] > _FLOOD_FRACTION
        step = min(elapsed_seconds, _MAX_TAMPER_STEP)
        scalars["tamper_seconds"] = scalars["tamper_seconds"] + step if is_lost else 0.0
        needs_reset = scalars["tamper_seconds"] >= _TAMPER_RESET_SECONDS
        is_confirmed = view is not ViewState.NORMAL and scalars["tamper_seconds"] > _MAX_TAMPER_STEP
        self.camera_tampered = needs_reset or is_confirmed
        return needs_reset

    @override
    def apply(
        self, kernel_input: KernelInput, mask: Mask, *, time: float | None, learn: bool
    ) -> None:
        if not self.settings.shadows:
            super().apply(kernel_input, mask, time=time, learn=learn)
            return
        host_mask = mask if isinstance(mask, np.ndarray) else np.empty(mask.shape, np.uint8)
        super().apply(kernel_input, host_mask, time=time, learn=learn)
        if self._latest_view is ViewState.NORMAL:
            host_mask |= self._find_shadows() & SHADOW_VALUE
        if isinstance(mask, DeviceArray):
            mask.backend.upload_mask(mask, host_mask)

    def _find_shadows(self) -> Mask:
        """Return the mask of the moving shadows in the latest frame."""
        shadows = np.empty(self._geometry[3:], np.uint8)
        params, extents = self._make_params(EMPTY_INPUT), self._working_extents
        self._run_grid(upsampling.SHADOW_PASS, params, extents, mask=shadows)
        if self.settings.cleanup:
            clean_mask(shadows, self.settings.min_area * shadows.size, 0)
        shadows = enlarge_to_frame(shadows, self._geometry)
        return shadows if self.settings.roi is None else shadows & self.settings.roi

    def _make_params(
        self,
        kernel_input: KernelInput,
        *,
        gain: float = 1.0,
        interval: float = 0.0,
        initial_visible_seconds: float = 0.0,
        detail_rows: tuple[int, int] = (0, 1),
    ) -> AutoParams:
        update = interval, self.scalar_state["model_age"], gain, self.settings.absorb_after
        return AutoParams(
            self._geometry,
            self._user_params,
            UpdateParams._make(map(np.float32, update)),
            self.shape.has_color,
            self.shape.has_depth,
            len(kernel_input.buffers.freeze_mask) > 0,
            self.scalar_state["darkening_timer"] > 0,
            np.float32(initial_visible_seconds),
            *detail_rows,
        )

    def _run_grid(
        self,
        grid_pass: GridPass,
        params: AutoParams,
        extents: Image,
        kernel_input: KernelInput = EMPTY_INPUT,
        mask: Mask = EMPTY_MASK,
    ) -> None:
        invocation = GridInvocation(grid_pass, self.buffers, params, kernel_input, extents, mask)
        thread_count = 1 if extents is self._sample_extents else self._thread_count
        self.backend.run_grid(invocation, host_buffers=self.HOST_BUFFERS, max_threads=thread_count)

    def _classify(self, kernel_input: KernelInput) -> AutoParams:
        """Fill in `edge_model`. Return the parameters, with the gain of this frame."""
        params = self._make_params(kernel_input)
        self._run_grid(DOWNSAMPLE_PASS, params, self._working_extents, kernel_input)
        self._run_grid(classification.GAIN_PASS, params, self._sample_extents)
        params = self._make_params(kernel_input, gain=compute_gain(self.buffers.gain_samples))
        self._run_grid(classification.FEATURE_PASS, params, self._cell_extents)
        network = self._network
        invocation = GridInvocation(
            NETWORK_PASS, network.buffers, (), EMPTY_INPUT, network.extents, EMPTY_MASK
        )
        self.backend.run_grid(invocation, host_buffers=(), max_threads=1)
        self._run_grid(classification.CLASSIFY_PASS, params, self._working_extents)
        self._run_grid(upsampling.EDGE_PASS, params, self._working_extents)
        return params

    def _initialize_pixels(self, kernel_input: KernelInput, visible_seconds: float) -> None:
        params = self._make_params(kernel_input, initial_visible_seconds=visible_seconds)
        self._run_grid(DOWNSAMPLE_PASS, params, self._working_extents, kernel_input)
        self._run_grid(learning.INITIALIZE_PASS, params, self._pixel_extents)
        self._run_grid(learning.RESET_CELLS_PASS, params, self._cell_extents)
        self._update_detail(kernel_input, params)

    def _reset_model(self, kernel_input: KernelInput) -> None:
        self.absorb(kernel_input)
        self.scalar_state = dict.fromkeys(self.SCALAR_FIELDS, 0.0)

    def _update_model(self, kernel_input: KernelInput, params: AutoParams) -> None:
        scalars = self.scalar_state
        interval, scalars["seconds_since_update"] = scalars["seconds_since_update"], 0.0
        scalars["model_age"] += interval
        # After a long interval, what is new need not have come with the dark.
        has_darkened = params.update.gain < _DARKENING_GAIN and interval < _DARKENING_SECONDS
        remaining = _DARKENING_SECONDS if has_darkened else scalars["darkening_timer"] - interval
        scalars["darkening_timer"] = max(remaining, 0.0)
        scalars["detail_phase"] = (scalars["detail_phase"] + 1) % _DETAIL_ROW_GROUPS
        row_step = min(_DETAIL_ROW_GROUPS, 2 ** max(0, round(math.log2(_DETAIL_PERIOD / interval))))
        detail_rows = int(scalars["detail_phase"]) % row_step, row_step
        params = self._make_params(
            kernel_input, gain=float(params.update.gain), interval=interval, detail_rows=detail_rows
        )
        self._run_grid(learning.UPDATE_PASS, params, self._cell_extents)
        self._run_grid(learning.RESET_CELLS_PASS, params, self._cell_extents)
        foreground_count = float(self.buffers.cell_gates[:, 0].mean())
        scalars["foreground_fraction"] = foreground_count * classification.CELL_PIXEL_WEIGHT
        self._update_detail(kernel_input, params)

    def _update_detail(self, kernel_input: KernelInput, params: AutoParams) -> None:
        height, width, scale, _, _ = self._geometry
        if scale > 1:
            extents = make_extents((-(-height // params.detail_row_step), width))
            self._run_grid(learning.DETAIL_PASS, params, extents, kernel_input)

    @override
    def compute_distance(self, kernel_input: KernelInput) -> Image:
        """Return the odds of foreground."""
        frame_size, buffers = (self.shape.height, self.shape.width), self.buffers
        score = allocate_planes(1, *frame_size)
        self.buffers = buffers._replace(score=score)
        try:
            params = self._classify(kernel_input)
            self._run_grid(upsampling.SCORE_PASS, params, make_extents(frame_size), kernel_input)
        finally:
            self.buffers = buffers
        probability = score[:, 0].clip(0, 1 - 1e-6)
        return np.asarray(probability / (1 - probability))

    @override
    def get_components(self) -> Components:
        images = compose_frame_state(self.read_state(), self._geometry)
        gaussians = {}
        if self.shape.has_color:
            gaussians["luma"] = images["luma"], images["luma_deviation"]
            for name in "u", "v":
                gaussians[name] = images[name] + NEUTRAL_CHROMA, images["chroma_deviation"] / 2
        if self.shape.has_depth:
            is_reliable = images["valid_fraction"] > _MIN_VALID_FRACTION
            gaussians["depth"] = images["depth"].clip(0) * is_reliable, images["depth_deviation"]
        means, deviations = np.stack(list(gaussians.values()), axis=-1)[:, None]
        weights, variances = np.ones_like(means[..., 0]), (deviations / DEVIATION_PER_SIGMA) ** 2
        return assemble_components(weights, means, variances, weights > 0, tuple(gaussians))

    @override
    def get_background(self) -> BackgroundImages:
        means = self.get_components().means[:, :, 0]
        return BackgroundImages(
            convert_yuv_to_rgb(means[..., :3]) if self.shape.has_color else None,
            means[..., -1].copy() if self.shape.has_depth else None,
        )

    @override
    def convert_state(self, state: dict[str, Image], old_settings: AutoSettings) -> None:
        old_geometry = choose_geometry(self.shape.height, self.shape.width, old_settings.min_area)
        if old_geometry != self._geometry:
            state = decompose_frame_state(compose_frame_state(state, old_geometry), self._geometry)
        self.write_state(state)

    @classmethod
    @override
    def get_state_shapes(
        cls, settings: AutoSettings, shape: ModelShape
    ) -> dict[str, tuple[int, int, int]]:
        fields = list_state_fields(
            choose_geometry(shape.height, shape.width, settings.min_area), shape.has_depth
        )
        return {name: (1, *field.size) for name, field in fields.items()}

    def _view_state(self) -> tuple[dict[str, Image], list[Image]]:
        """Return each field of the state as a view, and their buffers, up to date on the host."""
        fields = list_state_fields(self._geometry, self.shape.has_depth)
        buffers = {
            field.buffer_name: getattr(self.buffers, field.buffer_name) for field in fields.values()
        }
        self.backend.copy_to_host(*buffers.values())
        views = {
            name: buffers[buffer_name][:, index] for name, (buffer_name, index, _) in fields.items()
        }
        return views, list(buffers.values())

    @override
    def read_state(self) -> dict[str, Image]:
        return {name: view[None].copy() for name, view in self._view_state()[0].items()}

    @override
    def write_state(self, state: Mapping[str, Image]) -> None:
        views, buffers = self._view_state()
        for name in views.keys() & state.keys():
            views[name][:] = state[name][0]
        self.backend.copy_to_device(*buffers)
