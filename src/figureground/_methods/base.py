"""The base class of all methods, and the types that it exchanges with `Subtractor`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from figureground._backend.cpu import CpuBackend
from figureground._backend.cuda.arrays import DeviceArray
from figureground._backend.kernel_input import EMPTY_INPUT, EMPTY_MASK, KernelInput
from figureground._backend.kernel_pass import KernelPass, PassInvocation
from figureground._backend.protocol import Backend
from figureground._backend.tiling import (
    TileLayout,
    allocate_state_array,
    read_field_images,
    write_field_images,
)
from figureground._config.method import Settings as CommonSettings
from figureground._jit.simd import FloatVector, StateArray
from figureground._jit.thread_pool import get_cpu_count
from figureground._methods.stored_names import get_stored_name
from figureground._regions import clean_mask
from figureground.errors import SettingError
from figureground.frame import DepthNoise, Image, Mask

NO_DIAGNOSTICS: StateArray = np.zeros((0, 0), [("unused", np.float32)])
"""The `diagnostics` buffer outside of `Method.run_diagnostic`."""

_MAX_FRAME_INTERVAL = 1e6
"""Seconds. It keeps timers finite for any `fps` and any jump in the timestamps."""


class ModelShape(NamedTuple):
    """The frame size and the modalities that a model holds state for."""

    height: int
    width: int
    has_color: bool
    has_depth: bool
    depth_noise: DepthNoise | None = None
    """The noise model that the depth sensor reports, if any."""


class Components(NamedTuple):
    """The Gaussian mixture of every pixel, with its K components in rank order.

    Attributes
    ----------
    weights
        H×W×K. The weights of a pixel sum to 1, and an unused component has weight 0.
    means
        H×W×K×C, in 8-bit levels for color and in meters for depth.
    variances
        H×W×K×C, in the squares of those units.
    is_background
        H×W×K. Whether each component is part of the background.
    channels
        The names of the C channels.
    """

    weights: NDArray[np.float32]
    means: NDArray[np.float32]
    variances: NDArray[np.float32]
    is_background: NDArray[np.bool_]
    channels: tuple[str, ...]


def normalize_weight_images(weights: Image) -> Image:
    """Return K×H×W `weights` scaled to sum to 1 at each pixel that has any weight."""
    return np.asarray(weights / np.maximum(weights.sum(axis=0), np.finfo(np.float32).tiny))


def assemble_components(
    weights: Image, means: Image, variances: Image, is_background: Image, channels: tuple[str, ...]
) -> Components:
    """Return `Components` from K×H×W and K×H×W×C arrays. `weights` need not be normalized."""
    is_background = is_background & (weights > 0)
    arrays: list[Image] = [normalize_weight_images(weights), means, variances, is_background]
    weights, means, variances, is_background = (np.moveaxis(array, 0, 2) for array in arrays)
    return Components(weights, means, variances, is_background, channels)


class BackgroundImages(NamedTuple):
    """The background that a model has learned. A modality that it does not model is None."""

    rgb: Image | None
    """H×W×3 unrounded 8-bit levels."""
    depth: Image | None
    """H×W meters, with 0 where the depth is unreliable."""


class DistanceRecord(NamedTuple):
    """The output of a diagnostic pass that computes the distance from the background."""

    distance: FloatVector


class Method[SettingsT: CommonSettings](ABC):
    """The background model of one camera. Its caller validates all inputs.

    A subclass allocates its arrays in `allocate_buffers`, and processes them with `run_pass`.

    Parameters
    ----------
    settings
        An instance of the class attribute `Settings`.
    shape
        The frame size and modalities.
    backend
        The backend that runs the passes; by default the CPU.
    """

    summary: ClassVar[str]
    """One line that describes the method to users."""
    uses_depth: ClassVar[bool] = False
    Settings: type[SettingsT]

    STRUCTURAL_SETTINGS: ClassVar[tuple[str, ...]] = ()
    """The settings whose change requires new buffers and `convert_state`."""
    SAVED_BUFFERS: ClassVar[tuple[str, ...]]
    """The group-major state arrays in `buffers` whose fields are saved in model files."""
    SCALAR_FIELDS: ClassVar[tuple[str, ...]] = ()
    """The keys of `scalar_state`, which is saved in model files."""
    STORED_SCALAR_NAMES: ClassVar[tuple[str, ...]]
    """The stored names of `SCALAR_FIELDS`. It is derived from them."""

    camera_tampered = False
    """Whether the camera was moved or covered in the latest frame."""

    tile_layout: TileLayout
    buffers: Any
    """A flat named tuple of all arrays that passes access. `run_diagnostic` needs `diagnostics`."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.STORED_SCALAR_NAMES = tuple(map(get_stored_name, cls.SCALAR_FIELDS))

    def __init__(
        self, settings: SettingsT, shape: ModelShape, backend: Backend | None = None
    ) -> None:
        self.settings, self.shape, self.backend = settings, shape, backend or CpuBackend()
        self.frame_count = 0
        """The number of frames that the model has learned from."""
        self.timestamp = 0.0
        """The timestamp of the latest of them, in seconds."""
        self.scalar_state = dict.fromkeys(self.SCALAR_FIELDS, 0.0)
        self._available_thread_count = get_cpu_count()
        self.allocate_buffers()

    # What a subclass implements

    @abstractmethod
    def allocate_buffers(self) -> None:
        """Set `tile_layout`, and set `buffers` to those of an empty model."""

    @abstractmethod
    def rebuild_params(self) -> None:
        """Recompute the kernel parameters and derived buffers from the settings and the state."""

    @abstractmethod
    def absorb(self, kernel_input: KernelInput) -> None:
        """Make every pixel that is not frozen background at once, even in an empty model."""

    @abstractmethod
    def process_frame(
        self, kernel_input: KernelInput, mask: Mask, *, elapsed_seconds: float, learn: bool
    ) -> None:
        """Classify a frame into `mask`, and then update the model if `learn` is set."""

    @abstractmethod
    def compute_distance(self, kernel_input: KernelInput) -> Image:
        """Return each pixel's distance from the background. The foreground threshold is 1."""

    @abstractmethod
    def get_components(self) -> Components:
        """Return a copy of the Gaussians of every pixel."""

    @abstractmethod
    def get_background(self) -> BackgroundImages:
        """Return the background color and depth."""

    def get_saturated_mask(self) -> Image:
        """Return the pixels whose variance is too large to detect anything (Bouttefroy §3)."""
        raise SettingError("only stauffer-grimson, lee and bouttefroy define saturated pixels")

    def convert_state(self, state: dict[str, Image], old_settings: SettingsT) -> None:
        """Load the `read_state` of a model that has other `STRUCTURAL_SETTINGS`, or no depth."""
        self.write_state(state)

    def postprocess_mask(self, mask: Mask) -> None:
        """Remove small regions and fill small holes, in place."""
        clean_mask(
            mask, self.settings.min_area * mask.size, self.settings.max_hole_area * mask.size
        )

    @property
    def max_threads(self) -> int:
        """The maximum number of CPU threads for one pass."""
        return self.settings.threads or self._available_thread_count

    # Frames

    def initialize(self, kernel_input: KernelInput, timestamp: float | None) -> None:
        """Initialize an empty model from its first frame."""
        self.absorb(kernel_input)
        self.frame_count, self.timestamp = 1, timestamp or 0.0

    def prime(self, kernel_input: KernelInput) -> None:
        """Initialize an empty model from a frame that is known to contain no foreground."""
        self.initialize(kernel_input, None)

    def apply(
        self, kernel_input: KernelInput, mask: Mask, *, time: float | None, learn: bool
    ) -> None:
        """Write the postprocessed foreground mask of a frame to `mask`.

        Parameters
        ----------
        kernel_input
            The frame.
        mask
            A C-contiguous H×W uint8 array, on the host or on the device.
        time
            The timestamp in seconds. Without one, frames are 1/`fps` apart.
        learn
            Whether to update the model.
        """
        settings = self.settings
        if isinstance(mask, DeviceArray) and settings.cleanup:
            host_mask = np.empty(mask.shape, np.uint8)
            self.apply(kernel_input, host_mask, time=time, learn=learn)
            mask.backend.upload_mask(mask, host_mask)
            return
        # A timestamp that does not increase belongs to another recording.
        elapsed = (
            1 / settings.fps if time is None or time <= self.timestamp else time - self.timestamp
        )
        elapsed = min(elapsed, _MAX_FRAME_INTERVAL)
        self.process_frame(kernel_input, mask, elapsed_seconds=elapsed, learn=learn)
        if learn:
            self.frame_count += 1
            self.timestamp = self.timestamp + elapsed if time is None else time
        if settings.roi is not None:
            mask &= settings.roi
        if settings.cleanup:
            self.postprocess_mask(mask)
            # Hole filling may set pixels outside the region of interest.
            if settings.roi is not None:
                mask &= settings.roi

    # Kernel passes

    def run_pass(
        self,
        kernel_pass: KernelPass,
        params: tuple[Any, ...],
        kernel_input: KernelInput = EMPTY_INPUT,
        mask: Mask = EMPTY_MASK,
        *,
        update_groups: range = range(0),
    ) -> None:
        """Run a pass on `buffers`. `PassInvocation` describes the arguments."""
        invocation = PassInvocation(
            kernel_pass, self.buffers, params, kernel_input, self.tile_layout, mask, update_groups
        )
        self.backend.run_pass(
            invocation, host_buffers=("diagnostics",), max_threads=self.max_threads
        )

    def run_diagnostic(
        self,
        kernel_pass: KernelPass,
        params: tuple[Any, ...],
        record_type: type[NamedTuple],
        kernel_input: KernelInput = EMPTY_INPUT,
    ) -> list[Image]:
        """Run a pass that writes one `record_type` per pixel to `buffers.diagnostics`.

        That buffer is a temporary group-major state array with one component.

        Returns
        -------
        One H×W float32 image per field of `record_type`.
        """
        fields, layout = record_type._fields, self.tile_layout
        output = allocate_state_array(layout, 1, dict.fromkeys(fields, np.float32))
        self.buffers = self.buffers._replace(diagnostics=output)
        try:
            self.run_pass(kernel_pass, params, kernel_input)
        finally:
            self.buffers = self.buffers._replace(diagnostics=NO_DIAGNOSTICS)
        return [read_field_images(layout, output, field)[0] for field in fields]

    # State, keyed by identifier. A subclass that saves other arrays extends all three methods.

    @classmethod
    def get_state_shapes(
        cls, settings: SettingsT, shape: ModelShape
    ) -> dict[str, tuple[int, int, int]]:
        """Return the shape of each array of `read_state`, without allocating a model that large."""
        fields = cls(settings, shape._replace(height=1, width=1))._iter_saved_fields()
        return {field: (len(array), shape.height, shape.width) for field, array in fields}

    def read_state(self) -> dict[str, Image]:
        """Return all per-pixel state as K×H×W arrays, which do not depend on the tile layout."""
        self.backend.copy_to_host(*self._list_saved_buffers())
        return {
            field: read_field_images(self.tile_layout, array, field)
            for field, array in self._iter_saved_fields()
        }

    def write_state(self, state: Mapping[str, Image]) -> None:
        """Load arrays like those of `read_state`. A field that `state` lacks keeps its values."""
        saved_buffers = self._list_saved_buffers()
        self.backend.copy_to_host(*saved_buffers)
        for field, array in self._iter_saved_fields():
            if field in state:
                write_field_images(self.tile_layout, array, field, state[field])
        self.backend.copy_to_device(*saved_buffers)
        self.rebuild_params()

    def _iter_saved_fields(self) -> Iterator[tuple[str, StateArray]]:
        for name in self.SAVED_BUFFERS:
            array = getattr(self.buffers, name)
            yield from ((field, array) for field in array.dtype.names)

    def _list_saved_buffers(self) -> list[StateArray]:
        return [getattr(self.buffers, name) for name in self.SAVED_BUFFERS]

    # State, keyed by stored name, for model files

    def export_state(self) -> dict[str, Image]:
        """Return `read_state`, keyed by stored name."""
        return {get_stored_name(field): images for field, images in self.read_state().items()}

    def restore_state(self, stored_state: Mapping[str, Image]) -> None:
        """Load all the arrays of an exported state."""
        fields = self.get_state_shapes(self.settings, self.shape)
        self.write_state({field: stored_state[get_stored_name(field)] for field in fields})

    @property
    def stored_scalars(self) -> dict[str, float]:
        """A copy of `scalar_state`, keyed by stored name."""
        return {get_stored_name(field): value for field, value in self.scalar_state.items()}

    @stored_scalars.setter
    def stored_scalars(self, stored_scalars: Mapping[str, float]) -> None:
        fields = self.SCALAR_FIELDS
        self.scalar_state = {field: stored_scalars[get_stored_name(field)] for field in fields}

    # Reconfiguration

    def with_settings(self, settings: SettingsT, shape: ModelShape) -> Self:
        """Return the model with other settings or with depth added, keeping its learned state.

        The result is this object unless the buffers have to be reallocated.
        """
        if shape == self.shape and all(
            getattr(settings, name) == getattr(self.settings, name)
            for name in self.STRUCTURAL_SETTINGS
        ):
            self.settings = settings
            self.rebuild_params()
            return self
        replacement = self._create_replacement(settings, shape, self.backend)
        replacement.convert_state(self.read_state(), self.settings)
        return replacement

    def to_backend(self, backend: Backend) -> Self:
        """Return an exact copy of the model that runs on `backend`."""
        replacement = self._create_replacement(self.settings, self.shape, backend)
        replacement.write_state(self.read_state())
        return replacement

    def _create_replacement(self, settings: SettingsT, shape: ModelShape, backend: Backend) -> Self:
        """Return a model with empty buffers, and with the frame-level state of this one."""
        replacement = type(self)(settings, shape, backend)
        replacement.frame_count, replacement.timestamp = self.frame_count, self.timestamp
        replacement.scalar_state = dict(self.scalar_state)
        replacement.camera_tampered = self.camera_tampered
        return replacement
