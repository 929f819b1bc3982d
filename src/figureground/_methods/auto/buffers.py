"""The buffers and parameters that the stages of `auto` share, at its three resolutions."""

from typing import NamedTuple

from figureground._jit.simd import FloatVector
from figureground._jit.simd.planes import RESAMPLING_FACTORS, PlanarImage
from figureground._methods.auto.records import CELL_SIZE, UpdateParams
from figureground.frame import Image

MAX_WORKING_PIXELS = 320 * 192
MAX_FINE_WORKING_PIXELS = 480 * 272
"""The limit if an object of `min_area` would otherwise be smaller than a working pixel."""


class Geometry(NamedTuple):
    """The sizes of the frame and of the working image."""

    height: int
    width: int
    scale: int
    working_height: int
    working_width: int

    @property
    def cell_counts(self) -> tuple[int, int]:
        """The rows and columns of cells. Where they overhang the working image, it is black."""
        return -(-self.working_height // CELL_SIZE), -(-self.working_width // CELL_SIZE)

    @property
    def padded_size(self) -> tuple[int, int]:
        """The rows and columns of the working pixels that the cells cover."""
        return CELL_SIZE * self.cell_counts[0], CELL_SIZE * self.cell_counts[1]


def make_geometry(height: int, width: int, scale: int) -> Geometry:
    return Geometry(height, width, scale, -(-height // scale), -(-width // scale))


def choose_geometry(height: int, width: int, min_area: float) -> Geometry:
    """Halve the frame until it is small enough. `min_area` is a fraction of the frame."""
    for scale in RESAMPLING_FACTORS:
        geometry = make_geometry(height, width, scale)
        can_halve = min_area * height * width >= (2 * scale) ** 2
        limit = MAX_WORKING_PIXELS if can_halve else MAX_FINE_WORKING_PIXELS
        if geometry.working_height * geometry.working_width <= limit:
            break
    return geometry


class DepthSums(NamedTuple):
    """Sums over the frame pixels of one working pixel."""

    depth: FloatVector
    valid_count: FloatVector


class Scalar(NamedTuple):
    """The record of a buffer that has one field."""

    value: FloatVector


class PixelDecision(NamedTuple):
    probability: FloatVector
    reported_probability: FloatVector
    """The same, but 0 outside `depth_range`. What lies there is not reported, nor learned."""
    difference: FloatVector
    """The size of the residual, which guides the upsampling."""


class EdgeModel(NamedTuple):
    """The foreground probability as a linear function of the difference from the background."""

    probability: FloatVector
    slope: FloatVector
    difference: FloatVector


class AutoBuffers(NamedTuple):
    """Each is a planar image of the record in its comment."""

    # The state.
    color_model: PlanarImage  # ColorModel
    depth_model: PlanarImage  # DepthModel
    cell_model: PlanarImage  # CellModel
    color_detail: PlanarImage  # Yuv
    """The full-resolution background, minus the mean of its working pixel."""
    depth_detail: PlanarImage  # Scalar
    # The working image.
    color: PlanarImage  # Yuv
    depth_sums: PlanarImage  # DepthSums
    frozen_count: PlanarImage  # Scalar
    # Intermediate results.
    gain_samples: PlanarImage  # GainSample
    color_residuals: PlanarImage  # ColorResiduals
    depth_residuals: PlanarImage  # DepthResiduals
    color_cells: PlanarImage  # ColorMeasures
    depth_cells: PlanarImage  # DepthMeasures
    cell_flags: PlanarImage  # CellFlags
    color_features: PlanarImage  # ColorFeatures
    depth_features: PlanarImage  # DepthFeatures
    cell_decision: PlanarImage  # CellDecision
    pixel_decision: PlanarImage  # PixelDecision
    edge_model: PlanarImage  # EdgeModel
    peak_probability: PlanarImage  # Scalar
    cell_gates: PlanarImage  # LearningGates
    detail_rate: PlanarImage  # Scalar
    replaced_pixels: PlanarImage  # Scalar
    replaced_count: PlanarImage  # Scalar
    score: PlanarImage  # Scalar
    network_tamper_logit: Image
    tamper_logit: Image
    """A copy for the host, which would otherwise have to download all activations."""


class UserParams(NamedTuple):
    logit_offset: FloatVector
    salient_logit_offset: FloatVector
    """What `sensitivity` adds to every logit, and what it adds where a pixel stands out."""
    point_logit: FloatVector
    """The least logit of an isolated outlier, if `min_area` admits objects that small."""
    rejected_sign: FloatVector
    """+1 to reject what is lighter than the background, -1 what is darker, or 0."""
    min_depth: FloatVector
    max_depth: FloatVector
    noise_constant: FloatVector
    noise_growth: FloatVector


class AutoParams(NamedTuple):
    geometry: Geometry
    user: UserParams
    update: UpdateParams
    has_color: bool
    has_depth: bool
    has_frozen_pixels: bool
    has_just_darkened: bool
    initial_visible_seconds: FloatVector
    first_detail_row: int
    detail_row_step: int
