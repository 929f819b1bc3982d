"""The stages around the network: gain samples and features before it, and probabilities after."""

from figureground._backend.grid_pass import FrameAccess, GridPass, GridTile
from figureground._jit.simd import (
    FloatVector,
    MaskVector,
    any_lane,
    clip,
    jit_inline,
    maximum,
    splat,
    where,
)
from figureground._jit.simd.planes import (
    PlanarImage,
    add_records,
    get_columns,
    load_interpolated,
    load_planes,
    load_repeated,
    locate_part,
    scale_record,
    store_planes,
    store_pooled,
)
from figureground._methods.auto.buffers import AutoBuffers, AutoParams, PixelDecision, Scalar
from figureground._methods.auto.downsampling import load_working_depth
from figureground._methods.auto.features import (
    compute_color_features,
    compute_color_logit,
    compute_depth_features,
    compute_depth_logit,
    compute_prior_logit,
    find_maximum,
    measure_color,
    measure_depth,
    predict_luma,
    sigmoid,
)
from figureground._methods.auto.illumination import SAMPLE_SPACING, sample_gain
from figureground._methods.auto.records import (
    CELL_SIZE,
    CellDecision,
    CellModel,
    ColorFeatures,
    ColorMeasures,
    ColorModel,
    ColorResiduals,
    DepthMeasures,
    DepthModel,
    DepthResiduals,
    Neighbors,
    Yuv,
)
from figureground._methods.auto.tamper_detection import flag_color_cell, flag_depth_cell

CELL_PIXEL_WEIGHT = 1 / CELL_SIZE**2
_REJECTED_LOGIT = -1e4
_LEVELS_PER_RELATIVE_DEPTH = 200.0


@jit_inline
def load_neighbors(planes: PlanarImage, y: int, x: int, radius: int) -> Neighbors:
    """Load the first field of `planes` around a tile."""
    return Neighbors(
        load_planes(Scalar, planes, y, x - radius).value,
        load_planes(Scalar, planes, y, x + radius).value,
        load_planes(Scalar, planes, y - radius, x).value,
        load_planes(Scalar, planes, y + radius, x).value,
    )


@jit_inline
def collect_gain_samples(
    buffers: AutoBuffers, params: AutoParams, frame: FrameAccess, tile: GridTile
) -> None:
    y = tile.y * SAMPLE_SPACING
    for part in range(SAMPLE_SPACING):
        x = locate_part(tile.x, part, SAMPLE_SPACING)
        if x >= params.geometry.working_width:
            break
        luma = load_planes(Yuv, buffers.color, y, x).luma
        sample = sample_gain(luma, load_planes(ColorModel, buffers.color_model, y, x))
        is_inside = get_columns(x) < splat(params.geometry.working_width)
        mean = scale_record(sample, where(is_inside, 1 / SAMPLE_SPACING, 0.0))
        store_pooled(buffers.gain_samples, tile.y, tile.x, part, SAMPLE_SPACING, mean)


@jit_inline
def _measure_color_tile(buffers: AutoBuffers, params: AutoParams, y: int, x: int) -> ColorMeasures:
    measures = measure_color(
        load_planes(Yuv, buffers.color, y, x),
        load_neighbors(buffers.color, y, x, 1),
        load_planes(ColorModel, buffers.color_model, y, x),
        load_neighbors(buffers.color_model, y, x, 1),
        params.update.gain,
    )
    residuals = ColorResiduals(
        measures.luma_distance, measures.hue_distance, measures.contrast, measures.envelope_distance
    )
    store_planes(buffers.color_residuals, y, x, residuals)
    return measures


@jit_inline
def _measure_depth_tile(buffers: AutoBuffers, params: AutoParams, y: int, x: int) -> DepthMeasures:
    model = load_planes(DepthModel, buffers.depth_model, y, x)
    sigma = params.user.noise_constant + params.user.noise_growth * model.depth * model.depth
    measures = measure_depth(load_working_depth(buffers, y, x), model, sigma)
    residuals = DepthResiduals(measures.nearer_distance, measures.appeared)
    store_planes(buffers.depth_residuals, y, x, residuals)
    return measures


@jit_inline
def count_padded_columns(params: AutoParams) -> int:
    return (params.geometry.working_width + CELL_SIZE - 1) // CELL_SIZE * CELL_SIZE


@jit_inline
def extract_features(
    buffers: AutoBuffers, params: AutoParams, frame: FrameAccess, tile: GridTile
) -> None:
    """Compare the pixels of a tile of cells with the model, and store the network's inputs."""
    top = tile.y * CELL_SIZE
    for part in range(CELL_SIZE):
        x = locate_part(tile.x, part, CELL_SIZE)
        if x >= count_padded_columns(params):
            break
        color = _measure_color_tile(buffers, params, top, x)
        for y in range(top + 1, top + CELL_SIZE):
            color = add_records(color, _measure_color_tile(buffers, params, y, x))
        store_pooled(buffers.color_cells, tile.y, tile.x, part, CELL_SIZE, color)
        if params.has_depth:
            depth = _measure_depth_tile(buffers, params, top, x)
            for y in range(top + 1, top + CELL_SIZE):
                depth = add_records(depth, _measure_depth_tile(buffers, params, y, x))
            store_pooled(buffers.depth_cells, tile.y, tile.x, part, CELL_SIZE, depth)

    color, depth = load_cell_measures(buffers, tile)
    model = load_planes(CellModel, buffers.cell_model, tile.y, tile.x)
    features = compute_color_features(color, model, params.update.age)
    store_planes(buffers.color_features, tile.y, tile.x, features)
    if params.has_depth:
        store_planes(buffers.depth_features, tile.y, tile.x, compute_depth_features(depth, model))
    flags = flag_color_cell(features) if params.has_color else flag_depth_cell(depth)
    store_planes(buffers.cell_flags, tile.y, tile.x, flags)


@jit_inline
def load_cell_measures(buffers: AutoBuffers, tile: GridTile) -> tuple[ColorMeasures, DepthMeasures]:
    color = load_planes(ColorMeasures, buffers.color_cells, tile.y, tile.x)
    depth = load_planes(DepthMeasures, buffers.depth_cells, tile.y, tile.x)
    return scale_record(color, CELL_PIXEL_WEIGHT), scale_record(depth, CELL_PIXEL_WEIGHT)


@jit_inline
def locate_source_row(y: int, factor: int) -> tuple[int, FloatVector]:
    """Return the upper source row of a bilinear enlargement, and the weight of the lower one."""
    position = 2 * y + 1 + factor
    row = position // (2 * factor)
    return row - 1, splat(position - 2 * factor * row) / splat(2 * factor)


@jit_inline
def load_decision(buffers: AutoBuffers, y: int, x: int) -> CellDecision:
    """Interpolate the network's outputs at a tile of working pixels."""
    row, fraction = locate_source_row(y, CELL_SIZE)
    upper = load_interpolated(CellDecision, buffers.cell_decision, row, x, CELL_SIZE)
    lower = load_interpolated(CellDecision, buffers.cell_decision, row + 1, x, CELL_SIZE)
    return add_records(scale_record(upper, 1.0 - fraction), scale_record(lower, fraction))


@jit_inline
def compute_color_difference(color: Yuv, background: Yuv, gain: FloatVector) -> FloatVector:
    chroma = abs(color.u - background.u * gain) + abs(color.v - background.v * gain)
    return abs(color.luma - predict_luma(background.luma, gain)) + chroma


@jit_inline
def compute_depth_difference(depth: FloatVector, background: FloatVector) -> FloatVector:
    """Return how much nearer than the background a valid sample is, on the scale of luma."""
    relative = maximum(background - depth, 0.0) / (background + 1e-3)
    return where(depth > 0.0, _LEVELS_PER_RELATIVE_DEPTH * relative, 0.0)


@jit_inline
def _restrict_depth_range(
    buffers: AutoBuffers, params: AutoParams, y: int, x: int, probability: FloatVector
) -> FloatVector:
    """A pixel without valid depth is judged by its neighbors."""
    around = Neighbors(
        load_working_depth(buffers, y, x - 2),
        load_working_depth(buffers, y, x + 2),
        load_working_depth(buffers, y - 2, x),
        load_working_depth(buffers, y + 2, x),
    )
    depth = load_working_depth(buffers, y, x)
    depth = where(depth > 0.0, depth, find_maximum(depth, around))
    is_outside = (depth < params.user.min_depth) | (depth > params.user.max_depth)
    return where(is_outside & (depth > 0.0), 0.0, probability)


@jit_inline
def _compute_sensitivity_logit(pixel: ColorResiduals, params: AutoParams) -> FloatVector:
    """Shift the logit most where the pixel stands out from the noise, as a faint object does."""
    distance = maximum(pixel.luma_distance, pixel.hue_distance)
    salience = clip(4.0 * (distance - 0.35), 0.0, 1.0)
    return params.user.logit_offset + params.user.salient_logit_offset * salience


@jit_inline
def _raise_isolated_outliers(
    buffers: AutoBuffers,
    params: AutoParams,
    y: int,
    x: int,
    pixel: ColorResiduals,
    logit: FloatVector,
) -> FloatVector:
    around = load_neighbors(buffers.color_residuals, y, x, 2)
    is_outlier = (pixel.luma_distance > 0.6) & (pixel.envelope_distance > 0.55)
    is_isolated = find_maximum(splat(0.0), around) < 0.5
    return where(is_outlier & is_isolated, maximum(logit, params.user.point_logit), logit)


@jit_inline
def _is_stray_depth(buffers: AutoBuffers, y: int, x: int, pixel: DepthResiduals) -> MaskVector:
    """Whether samples appear out of range, with none near them in the last frames."""
    row, _ = locate_source_row(y, CELL_SIZE)
    upper = load_interpolated(CellModel, buffers.cell_model, row, x, CELL_SIZE)
    lower = load_interpolated(CellModel, buffers.cell_model, row + 1, x, CELL_SIZE)
    recent = maximum(upper.recent_depth_distance, lower.recent_depth_distance)
    return (pixel.appeared > 0.5) & (recent < 0.003)


@jit_inline
def classify_pixels(
    buffers: AutoBuffers, params: AutoParams, frame: FrameAccess, tile: GridTile
) -> None:
    _, y, x = tile
    if y == 0 and x == 0:
        buffers.tamper_logit[0] = buffers.network_tamper_logit[0]
    decision = load_decision(buffers, y, x)
    residuals = load_planes(ColorResiduals, buffers.color_residuals, y, x)
    logit = compute_color_logit(decision, residuals)
    color = load_planes(Yuv, buffers.color, y, x)
    background = load_planes(Yuv, buffers.color_model, y, x)
    difference = compute_color_difference(color, background, params.update.gain)
    nearer_distance = splat(0.0)
    if params.has_depth:
        depth_residuals = load_planes(DepthResiduals, buffers.depth_residuals, y, x)
        logit = logit + compute_depth_logit(decision, depth_residuals)
        nearer_distance = depth_residuals.nearer_distance
        if not params.has_color:
            logit = where(_is_stray_depth(buffers, y, x, depth_residuals), _REJECTED_LOGIT, logit)
        background_depth = load_planes(DepthModel, buffers.depth_model, y, x).depth
        depth = load_working_depth(buffers, y, x)
        difference = difference + compute_depth_difference(depth, background_depth)
    cell = load_repeated(ColorFeatures, buffers.color_features, y // CELL_SIZE, x, CELL_SIZE)
    nearer_sum = load_repeated(Scalar, buffers.depth_cells, y // CELL_SIZE, x, CELL_SIZE).value
    logit = logit + compute_prior_logit(
        residuals, nearer_distance, cell, nearer_sum * CELL_PIXEL_WEIGHT
    )
    if any_lane(params.user.point_logit > splat(0.0)):
        logit = _raise_isolated_outliers(buffers, params, y, x, residuals, logit)
    logit = logit + _compute_sensitivity_logit(residuals, params)
    is_rejected = residuals.contrast * params.user.rejected_sign > 0.0
    is_outside = get_columns(x) >= splat(params.geometry.working_width)
    probability = reported = where(is_rejected | is_outside, 0.0, sigmoid(logit))
    if params.has_depth:
        reported = _restrict_depth_range(buffers, params, y, x, probability)
    store_planes(buffers.pixel_decision, y, x, PixelDecision(probability, reported, difference))


GAIN_PASS = GridPass(collect_gain_samples, reads=("color", "color_model"), writes=("gain_samples",))
FEATURE_PASS = GridPass(
    extract_features,
    reads=("color", "depth_sums", "color_model", "depth_model", "cell_model", "depth_cells"),
    writes=(
        *("color_residuals", "color_cells", "color_features", "cell_flags"),
        *("depth_residuals", "depth_cells", "depth_features"),
    ),
)
CLASSIFY_PASS = GridPass(
    classify_pixels,
    reads=(
        *("color", "color_model", "color_residuals", "cell_decision", "network_tamper_logit"),
        *("depth_sums", "depth_model", "depth_residuals", "depth_cells", "cell_model"),
        "color_features",
    ),
    writes=("pixel_decision", "tamper_logit"),
)
