"""The stages that initialize and update the model, with the rules of `model_update`."""

from figureground._backend.grid_pass import FrameAccess, GridPass, GridTile
from figureground._jit.simd import MaskVector, any_lane, jit_inline, maximum, splat, where
from figureground._jit.simd.planes import (
    add_records,
    get_columns,
    load_planes,
    load_repeated,
    locate_part,
    scale_record,
    store_planes,
    store_pooled,
)
from figureground._methods.auto.buffers import AutoBuffers, AutoParams, DepthSums, Scalar
from figureground._methods.auto.classification import (
    CELL_PIXEL_WEIGHT,
    count_padded_columns,
    load_cell_measures,
    load_decision,
    load_neighbors,
)
from figureground._methods.auto.downsampling import (
    load_frame_color,
    load_frame_frozen,
    load_frozen_count,
    load_working_depth,
)
from figureground._methods.auto.features import find_maximum
from figureground._methods.auto.model_update import (
    GATE_RADIUS,
    compute_gates,
    initialize_color,
    initialize_depth,
    interpolate,
    update_cell,
    update_color,
    update_depth,
)
from figureground._methods.auto.records import (
    CELL_SIZE,
    CellModel,
    ColorModel,
    ColorResiduals,
    DepthModel,
    DepthResiduals,
    LearningGates,
    Yuv,
)

_EMISSIVE_SECONDS = 3.0
"""The time after which a screen or a lamp in a darkened room is absorbed."""


@jit_inline
def initialize_pixels(
    buffers: AutoBuffers, params: AutoParams, frame: FrameAccess, tile: GridTile
) -> None:
    """Replace the model of each working pixel that is not entirely frozen."""
    _, y, x = tile
    scale = params.geometry.scale
    rate = where(load_frozen_count(buffers, params, y, x) < splat(scale * scale), 1.0, 0.0)
    color = initialize_color(load_planes(Yuv, buffers.color, y, x), params.initial_visible_seconds)
    old_color = scale_record(load_planes(ColorModel, buffers.color_model, y, x), 1.0 - rate)
    store_planes(buffers.color_model, y, x, add_records(old_color, scale_record(color, rate)))
    if params.has_depth:
        depth = initialize_depth(load_working_depth(buffers, y, x))
        old_depth = scale_record(load_planes(DepthModel, buffers.depth_model, y, x), 1.0 - rate)
        store_planes(buffers.depth_model, y, x, add_records(old_depth, scale_record(depth, rate)))
    store_planes(buffers.detail_rate, y, x, Scalar(rate))
    store_planes(buffers.replaced_pixels, y, x, Scalar(rate))


@jit_inline
def _expire_emissive_pixels(
    buffers: AutoBuffers,
    params: AutoParams,
    y: int,
    x: int,
    model: ColorModel,
    was_visible: MaskVector,
) -> ColorModel:
    """Advance the timers of new foreground that is brighter than the background, and not nearer."""
    contrast = load_planes(ColorResiduals, buffers.color_residuals, y, x).contrast
    is_emissive = was_visible & (model.occluded_seconds > 0.0) & (contrast > 0.0)
    if params.has_depth:
        nearer = load_planes(DepthResiduals, buffers.depth_residuals, y, x).nearer_distance
        is_emissive = is_emissive & (nearer < 0.5)
    advanced = maximum(params.update.absorb_after - _EMISSIVE_SECONDS, model.occluded_seconds)
    return ColorModel(
        model.luma,
        model.u,
        model.v,
        model.luma_deviation,
        model.chroma_deviation,
        model.recent_luma,
        model.mode_luma,
        model.mode_seconds,
        model.visible_seconds,
        where(is_emissive, advanced, model.occluded_seconds),
    )


@jit_inline
def _update_pixels(buffers: AutoBuffers, params: AutoParams, y: int, x: int) -> LearningGates:
    probability = load_planes(Scalar, buffers.pixel_decision, y, x).value
    nearby = find_maximum(probability, load_neighbors(buffers.pixel_decision, y, x, GATE_RADIUS))
    model = load_planes(ColorModel, buffers.color_model, y, x)
    is_frozen = load_frozen_count(buffers, params, y, x) > 0.0
    is_margin = get_columns(x) >= splat(count_padded_columns(params))
    gates = compute_gates(
        probability,
        nearby,
        load_decision(buffers, y, x),
        model,
        where(is_frozen | is_margin, 0.0, 1.0),
    )
    if params.has_depth:
        depth_model = load_planes(DepthModel, buffers.depth_model, y, x)
        depth = load_working_depth(buffers, y, x)
        depth_model = update_depth(depth, depth_model, model, gates, params.update)
        store_planes(buffers.depth_model, y, x, depth_model)
    was_visible = model.occluded_seconds == 0.0
    model = update_color(load_planes(Yuv, buffers.color, y, x), model, gates, params.update)
    replaced = where(model.occluded_seconds == 0.0, gates.foreground * gates.enabled, 0.0)
    store_planes(buffers.replaced_pixels, y, x, Scalar(replaced))
    if params.has_just_darkened:
        model = _expire_emissive_pixels(buffers, params, y, x, model, was_visible)
    store_planes(buffers.color_model, y, x, model)
    # The detail of a background that has just been replaced is replaced too.
    detail_rate = gates.background / (1.0 + 0.6 * model.visible_seconds)
    store_planes(buffers.detail_rate, y, x, Scalar(detail_rate))
    return gates


@jit_inline
def update_model(
    buffers: AutoBuffers, params: AutoParams, frame: FrameAccess, tile: GridTile
) -> None:
    """Update the pixels of a tile of cells, and then the cells."""
    top, zero = tile.y * CELL_SIZE, splat(0.0)
    for part in range(CELL_SIZE):
        x = locate_part(tile.x, part, CELL_SIZE)
        if x >= count_padded_columns(params):
            break
        gates = LearningGates(zero, zero, zero, zero)
        for y in range(top, top + CELL_SIZE):
            gates = add_records(gates, _update_pixels(buffers, params, y, x))
        store_pooled(buffers.cell_gates, tile.y, tile.x, part, CELL_SIZE, gates)
    gates = load_planes(LearningGates, buffers.cell_gates, tile.y, tile.x)
    color, depth = load_cell_measures(buffers, tile)
    model = load_planes(CellModel, buffers.cell_model, tile.y, tile.x)
    model = update_cell(color, depth, model, scale_record(gates, CELL_PIXEL_WEIGHT), params.update)
    store_planes(buffers.cell_model, tile.y, tile.x, model)


@jit_inline
def reset_cells(
    buffers: AutoBuffers, params: AutoParams, frame: FrameAccess, tile: GridTile
) -> None:
    """Clear the history of the cells whose background has just been replaced at once."""
    for part in range(CELL_SIZE):
        x = locate_part(tile.x, part, CELL_SIZE)
        if x >= count_padded_columns(params):
            break
        count = splat(0.0)
        for y in range(tile.y * CELL_SIZE, (tile.y + 1) * CELL_SIZE):
            count = count + load_planes(Scalar, buffers.replaced_pixels, y, x).value
        store_pooled(buffers.replaced_count, tile.y, tile.x, part, CELL_SIZE, Scalar(count))
    is_replaced = load_planes(Scalar, buffers.replaced_count, tile.y, tile.x).value > 2.0
    if any_lane(is_replaced):
        model = load_planes(CellModel, buffers.cell_model, tile.y, tile.x)
        model = scale_record(model, where(is_replaced, 0.0, 1.0))
        store_planes(buffers.cell_model, tile.y, tile.x, model)


@jit_inline
def update_detail(
    buffers: AutoBuffers, params: AutoParams, frame: FrameAccess, tile: GridTile
) -> None:
    """Update one of every `detail_row_step` rows of the full-resolution background."""
    y, x = params.first_detail_row + tile.y * params.detail_row_step, tile.x
    scale = params.geometry.scale
    if y >= params.geometry.height:
        return
    working_y = y // scale
    rate = load_repeated(Scalar, buffers.detail_rate, working_y, x, scale).value
    if params.has_frozen_pixels:
        rate = rate * (1.0 - load_frame_frozen(frame, y, x))
    color = load_frame_color(frame, y, x)
    mean = load_repeated(Yuv, buffers.color, working_y, x, scale)
    old = load_planes(Yuv, buffers.color_detail, y, x)
    detail = Yuv(
        interpolate(old.luma, color.luma - mean.luma, rate),
        interpolate(old.u, color.u - mean.u, rate),
        interpolate(old.v, color.v - mean.v, rate),
    )
    store_planes(buffers.color_detail, y, x, detail)
    if params.has_depth:
        sums = load_repeated(DepthSums, buffers.depth_sums, working_y, x, scale)
        depth = frame.load_depth(frame.inputs, y, x)
        offset = depth - sums.depth / maximum(sums.valid_count, 1.0)
        rate = where((depth > 0.0) & (sums.valid_count > 0.0), rate, 0.0)
        old_offset = load_planes(Scalar, buffers.depth_detail, y, x).value
        store_planes(buffers.depth_detail, y, x, Scalar(interpolate(old_offset, offset, rate)))


_PIXEL_STATE = "color_model", "depth_model"
_WORKING_IMAGE = "color", "depth_sums", "frozen_count"
INITIALIZE_PASS = GridPass(
    initialize_pixels,
    reads=(*_WORKING_IMAGE, *_PIXEL_STATE),
    writes=(*_PIXEL_STATE, "detail_rate", "replaced_pixels"),
)
UPDATE_PASS = GridPass(
    update_model,
    reads=(
        *_WORKING_IMAGE,
        *_PIXEL_STATE,
        *("cell_model", "color_cells", "depth_cells", "cell_decision", "pixel_decision"),
        *("color_residuals", "depth_residuals"),
    ),
    writes=(*_PIXEL_STATE, "cell_model", "cell_gates", "detail_rate", "replaced_pixels"),
)
RESET_CELLS_PASS = GridPass(
    reset_cells, reads=("replaced_pixels", "cell_model"), writes=("replaced_count", "cell_model")
)
DETAIL_PASS = GridPass(
    update_detail,
    reads=("color", "depth_sums", "detail_rate", "color_detail", "depth_detail"),
    writes=("color_detail", "depth_detail"),
)
