"""Whether the camera still shows the scene that the model has learned.

A change of light leaves edges where they are, and even a large object leaves some of them intact.
Moving or covering the camera loses nearly all of them.
"""

from enum import Enum, auto
from typing import NamedTuple

from figureground._jit.compiler import kernel
from figureground._jit.simd import FloatVector, jit_inline, maximum, splat, where
from figureground._jit.simd.planes import PlanarImage
from figureground._methods.auto.records import ColorFeatures, DepthMeasures

# Thresholds on the features of a cell.
_MIN_EDGE, _MIN_CORRELATION, _MIN_DISTANCE, _MIN_MOTION = 0.45, 0.6, 0.28, 0.4
# Thresholds on fractions of the cells.
_MIN_STRUCTURE, _MAX_INTACT, _MAX_REMAINING, _MIN_CHANGED, _MAX_MOVING = 0.02, 0.1, 0.02, 0.9, 0.05
_MIN_GAIN, _MAX_GAIN = 0.1, 16.0
"""Beyond these, the frame or the background is black."""


class ViewState(Enum):
    NORMAL = auto()
    DISPLACED = auto()
    """The camera has moved."""
    BLANK = auto()
    """The frame or the background shows no scene, so that they cannot be compared."""


class CellFlags(NamedTuple):
    """Each field is 1 or 0 for a cell. Its mean over the cells is a fraction of the view."""

    had_structure: FloatVector
    has_structure: FloatVector
    is_intact: FloatVector
    is_changed: FloatVector
    is_moving: FloatVector


@jit_inline
def flag_color_cell(cell: ColorFeatures) -> CellFlags:
    had_edge = where(cell.background_edge > _MIN_EDGE, 1.0, 0.0)
    return CellFlags(
        had_edge,
        where(cell.frame_edge > _MIN_EDGE, 1.0, 0.0),
        where(cell.gradient_correlation > _MIN_CORRELATION, had_edge, 0.0),
        where(maximum(cell.luma_distance, cell.hue_distance) > _MIN_DISTANCE, 1.0, 0.0),
        where(cell.motion > _MIN_MOTION, 1.0, 0.0),
    )


@jit_inline
def flag_depth_cell(cell: DepthMeasures) -> CellFlags:
    """Without color, the structure of a cell is its valid depth, and its motion is unknown."""
    was_valid = where(cell.valid_fraction > 0.5, 1.0, 0.0)
    return CellFlags(
        was_valid,
        where(cell.valid_fraction - cell.vanished + cell.appeared > 0.5, 1.0, 0.0),
        where(cell.agreement > 0.2, was_valid, 0.0),
        where(cell.appeared > 0.2, 1.0, 0.0),
        splat(1.0),
    )


def assess_view(flags: PlanarImage, gain: float, tamper_logit: float) -> ViewState:
    """Classify the view from an image of `CellFlags`, and from the network's tamper logit."""
    if not _MIN_GAIN < gain < _MAX_GAIN:
        return ViewState.BLANK
    had_structure, has_structure, intact, changed, moving = _average_interior(flags)
    if changed > _MIN_CHANGED and had_structure < max(_MIN_STRUCTURE, has_structure / 3):
        return ViewState.BLANK
    if had_structure < _MIN_STRUCTURE or intact > _MAX_INTACT * had_structure:
        return ViewState.NORMAL
    if has_structure < _MAX_REMAINING * had_structure:
        return ViewState.BLANK
    # A camera that shakes loses its edges too, but it does not come to rest.
    is_displaced = tamper_logit > 0 or moving < _MAX_MOVING
    return ViewState.DISPLACED if is_displaced else ViewState.NORMAL


@kernel
def _average_interior(flags: PlanarImage) -> tuple[float, float, float, float, float]:
    """The outer cells are left out, since the border of the image is an edge that never moves."""
    height, _, width = flags.shape
    had_structure = has_structure = intact = changed = moving = 0.0
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            had_structure += flags[y, 0, x]
            has_structure += flags[y, 1, x]
            intact += flags[y, 2, x]
            changed += flags[y, 3, x]
            moving += flags[y, 4, x]
    count = max((height - 2) * (width - 2), 1)
    return (
        had_structure / count,
        has_structure / count,
        intact / count,
        changed / count,
        moving / count,
    )
