"""Access to planar float32 images, with resampling by powers of two, and to flat arrays.

A planar image is indexed by `[row, field, column]`, and kernels see a tile of it as a named tuple
of vectors. No access is bounds-checked, and a negative index reaches into the array's margin.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from figureground._jit.simd.intrinsics import LoweringContext, register_intrinsic
from figureground._jit.simd.state_array import infer_record_type
from figureground._jit.simd.types import (
    FLOAT32,
    INT32,
    LANE_COUNT,
    FloatOperand,
    FloatVector,
    float_vector,
    get_lane_index,
    make_vector_type,
)

type PlanarImage = NDArray[np.float32]

ROW_MARGIN = 2
"""The rows of zeros above and below an image. Its left and right margins are `LANE_COUNT` wide."""
RESAMPLING_FACTORS = 1, 2, 4, 8, 16
_FLOAT_BYTES = 4


def allocate_floats(count: int) -> NDArray[np.float32]:
    """Return zeros that start on a cache line."""
    memory = np.zeros(count + LANE_COUNT, np.float32)
    start = -memory.ctypes.data // _FLOAT_BYTES % LANE_COUNT
    return memory[start : start + count]


def allocate_planes(field_count: int, height: int, width: int) -> PlanarImage:
    """Return an image of zeros, as a view into an array with margins and whole tiles."""
    stride = -(-width // LANE_COUNT) * LANE_COUNT + 2 * LANE_COUNT
    row_count = height + 2 * ROW_MARGIN
    memory = allocate_floats(row_count * field_count * stride).reshape(row_count, -1, stride)
    return memory[ROW_MARGIN:-ROW_MARGIN, :, LANE_COUNT : LANE_COUNT + width]


def _get_pixel(planes: PlanarImage, y: int, x: int, record: Any) -> NDArray[np.float32]:
    """Return a view of the first fields of one pixel, as many as `record` or its class has.

    The pixel may lie in the margin.
    """
    row_stride, field_stride, _ = planes.strides
    offset = y * row_stride + x * _FLOAT_BYTES
    first = as_strided(planes, (2,), (offset,))[1:]
    return as_strided(first, (len(record._fields),), (field_stride,))


def get_columns(x: int) -> FloatVector:
    """Return the column of each lane of the tile that starts at `x`."""
    return np.float32(x + get_lane_index())


def locate_part(x: int, part: int, factor: int) -> int:
    """Return the start of one of the `factor` tiles that `store_pooled` reduces to the tile at `x`.

    On a CPU the parts are adjacent tiles. On a GPU each thread instead visits the `factor` pixels
    of its own output, so that threads need not exchange values.
    """
    return x * factor + get_lane_index() * (factor - 1) + part


def load_planes[Record: NamedTuple](
    record_class: type[Record], planes: PlanarImage, y: int, x: int
) -> Record:
    return record_class._make(_get_pixel(planes, y, x + get_lane_index(), record_class))


def store_planes(planes: PlanarImage, y: int, x: int, record: NamedTuple) -> None:
    _get_pixel(planes, y, x + get_lane_index(), record)[:] = record


def store_pooled(
    planes: PlanarImage, y: int, x: int, part: int, factor: int, record: NamedTuple
) -> None:
    """Store the sums of `factor` adjacent pixels. Call it for each part in order, from 0."""
    pixel = _get_pixel(planes, y, x + get_lane_index(), record)
    pixel[:] = np.array(record, np.float32) + (pixel if part else 0)


def load_repeated[Record: NamedTuple](
    record_class: type[Record], planes: PlanarImage, y: int, x: int, factor: int
) -> Record:
    """Load a tile of a row that is enlarged `factor` times by repeating its pixels."""
    return record_class._make(_get_pixel(planes, y, (x + get_lane_index()) // factor, record_class))


def load_interpolated[Record: NamedTuple](
    record_class: type[Record], planes: PlanarImage, y: int, x: int, factor: int
) -> Record:
    """Load a tile of a row that is enlarged `factor` times by linear interpolation."""
    column, remainder = divmod(2 * (x + get_lane_index()) + 1 - factor, 2 * factor)
    left, right = (_get_pixel(planes, y, column + side, record_class) for side in (0, 1))
    return record_class._make(left + np.float32(remainder / (2 * factor)) * (right - left))


def add_records[Record: NamedTuple](a: Record, b: Record) -> Record:
    return a._make(np.add(a, b, dtype=np.float32))


def scale_record[Record: NamedTuple](record: Record, factor: FloatOperand) -> Record:
    return record._make(np.multiply(record, factor, dtype=np.float32))


def load_strided(array: NDArray[np.float32], index: int, stride: int) -> FloatVector:
    """Load `array[index + lane * stride]` from a flat array. Strides 0 and 1 are the fast ones."""
    return np.float32(array[index + get_lane_index() * stride])


def store_adjacent(array: NDArray[np.float32], index: int, value: FloatVector) -> None:
    array[index + get_lane_index()] = value


def _emit_offset(call: LoweringContext, pointer: ir.Value, offset: ir.Value | int) -> ir.Value:
    floats = call.builder.bitcast(pointer, FLOAT32.as_pointer())
    return call.builder.gep(floats, [cgutils.intp_t(offset) if isinstance(offset, int) else offset])


def _emit_field_pointers(call: LoweringContext, position: int, field_count: int) -> list[ir.Value]:
    """Point at column 0 of each field, for the `planes, y` arguments that start at `position`."""
    y = call.get_scalar(position + 1)
    return [call.get_address(position, y, y.type(field)) for field in range(field_count)]


def _emit_span_pointer(call: LoweringContext, pointer: ir.Value, length: int) -> ir.Value:
    return call.builder.bitcast(pointer, make_vector_type(FLOAT32, length).as_pointer())


def _emit_fields(call: LoweringContext, position: int) -> list[ir.Value]:
    return [
        call.to_vector(call.builder.extract_value(call.args[position], index), field_type)
        for index, field_type in enumerate(call.arg_types[position])
    ]


def _emit_arithmetic(call: LoweringContext, name: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """Emit "fadd", "fsub" or "fmul" so that a GPU's compiler cannot fuse it with another."""
    if call.on_gpu:
        return call.call_function(f"__nv_{name}_rn", FLOAT32, [a, b])
    return getattr(call.builder, name)(a, b)


def _emit_for_factor(
    call: LoweringContext, position: int, emit: Callable[[int], list[ir.Value]]
) -> list[ir.Value]:
    """Branch on a resampling factor, since the shuffles for each must be constants."""
    factor_type, builder = call.arg_types[position], call.builder
    if isinstance(factor_type, types.IntegerLiteral):
        return emit(factor_type.literal_value)
    blocks = {factor: builder.append_basic_block() for factor in RESAMPLING_FACTORS}
    end, factor_value = builder.append_basic_block(), call.get_scalar(position)
    switch, results = builder.switch(factor_value, blocks[1]), []
    for factor, block in blocks.items():
        switch.add_case(factor_value.type(factor), block)
        builder.position_at_end(block)
        results.append(emit(factor))
        builder.branch(end)
    builder.position_at_end(end)
    phis = [builder.phi(value.type) for value in results[0]]
    for values, block in zip(results, blocks.values(), strict=True):
        for phi, value in zip(phis, values, strict=True):
            phi.add_incoming(value, block)
    return phis


def _emit_divide(call: LoweringContext, value: ir.Value, power_of_two: ir.Value) -> ir.Value:
    """Divide an integer, rounding down."""
    return call.builder.ashr(value, call.builder.cttz(power_of_two, cgutils.true_bit))


@register_intrinsic(get_columns, float_vector)
def _emit_get_columns(call: LoweringContext) -> ir.Value:
    if call.on_gpu:
        column = call.builder.add(call.get_scalar(0), call.get_lane_index())
        return call.builder.sitofp(column, FLOAT32)
    lanes = ir.Constant(make_vector_type(FLOAT32), list(map(float, range(LANE_COUNT))))
    return call.builder.fadd(call.get_vector(0), lanes)


@register_intrinsic(locate_part, types.intp)
def _emit_locate_part(call: LoweringContext) -> ir.Value:
    builder, (x, part, factor) = call.builder, map(call.get_scalar, range(3))
    if call.on_gpu:
        lane_offset = builder.mul(call.get_lane_index(), builder.sub(factor, x.type(1)))
        return builder.add(builder.mul(x, factor), builder.add(lane_offset, part))
    return builder.add(builder.mul(x, factor), builder.mul(part, x.type(LANE_COUNT)))


@register_intrinsic(load_planes, infer_record_type)
def _emit_load_planes(call: LoweringContext) -> ir.Value:
    pointers, x = _emit_field_pointers(call, 1, len(call.return_type)), call.get_scalar(3)
    tiles = (call.get_lane_pointer(_emit_offset(call, row, x), FLOAT32) for row in pointers)
    return call.make_result_tuple([call.load(tile) for tile in tiles])


@register_intrinsic(store_planes, types.void)
def _emit_store_planes(call: LoweringContext) -> None:
    values, x = _emit_fields(call, 3), call.get_scalar(2)
    for value, row in zip(values, _emit_field_pointers(call, 0, len(values)), strict=True):
        call.store(value, call.get_lane_pointer(_emit_offset(call, row, x), FLOAT32))


@register_intrinsic(store_pooled, types.void)
def _emit_store_pooled(call: LoweringContext) -> None:
    builder, values, part = call.builder, _emit_fields(call, 5), call.get_scalar(3)
    rows = _emit_field_pointers(call, 0, len(values))
    tiles = [_emit_offset(call, row, call.get_scalar(2)) for row in rows]
    if call.on_gpu:
        is_first = builder.icmp_signed("==", part, part.type(0))
        for value, tile in zip(values, tiles, strict=True):
            pointer = call.get_lane_pointer(tile, FLOAT32)
            total = _emit_arithmetic(call, "fadd", call.load(pointer), value)
            call.store(builder.select(is_first, value, total), pointer)
        return

    def emit_stores(factor: int) -> list[ir.Value]:
        length = LANE_COUNT // factor
        for value, tile in zip(values, tiles, strict=True):
            while (count := value.type.count) > length:
                even, odd = (call.shuffle(value, value, range(first, count, 2)) for first in (0, 1))
                value = builder.fadd(even, odd)
            target = _emit_offset(call, tile, builder.mul(part, part.type(length)))
            call.store(value, _emit_span_pointer(call, target, length))
        return []

    _emit_for_factor(call, 4, emit_stores)


def _emit_load_enlarged(
    call: LoweringContext, row: ir.Value, factor: int, columns: list[int]
) -> ir.Value:
    """Load, for each lane, the column at the given offset from the tile's first source pixel."""
    first = _emit_divide(call, call.get_scalar(3), cgutils.intp_t(factor))
    start = _emit_offset(call, _emit_offset(call, row, first), columns[0])
    length = 1 << (columns[-1] - columns[0]).bit_length()
    span = call.load(_emit_span_pointer(call, start, length))
    return call.shuffle(span, span, [column - columns[0] for column in columns])


@register_intrinsic(load_repeated, infer_record_type)
def _emit_load_repeated(call: LoweringContext) -> ir.Value:
    rows = _emit_field_pointers(call, 1, len(call.return_type))
    if call.on_gpu:
        x = call.builder.add(call.get_scalar(3), call.get_lane_index())
        column = _emit_divide(call, x, call.get_scalar(4))
        return call.make_result_tuple([call.load(_emit_offset(call, row, column)) for row in rows])

    def emit_loads(factor: int) -> list[ir.Value]:
        columns = [lane // factor for lane in range(LANE_COUNT)]
        return [_emit_load_enlarged(call, row, factor, columns) for row in rows]

    return call.make_result_tuple(_emit_for_factor(call, 4, emit_loads))


@register_intrinsic(load_interpolated, infer_record_type)
def _emit_load_interpolated(call: LoweringContext) -> ir.Value:
    builder, rows = call.builder, _emit_field_pointers(call, 1, len(call.return_type))

    def emit_interpolation(left: ir.Value, right: ir.Value, fraction: ir.Value) -> ir.Value:
        step = _emit_arithmetic(call, "fmul", fraction, _emit_arithmetic(call, "fsub", right, left))
        return _emit_arithmetic(call, "fadd", left, step)

    if call.on_gpu:
        x, factor = builder.add(call.get_scalar(3), call.get_lane_index()), call.get_scalar(4)
        period = builder.add(factor, factor)
        position = builder.sub(builder.add(builder.add(x, x), x.type(1)), factor)
        column = _emit_divide(call, position, period)
        remainder = builder.sub(position, builder.mul(column, period))
        fraction = builder.fdiv(builder.sitofp(remainder, FLOAT32), builder.sitofp(period, FLOAT32))
        lefts = [_emit_offset(call, row, column) for row in rows]
        pairs = [(call.load(left), call.load(_emit_offset(call, left, 1))) for left in lefts]
        return call.make_result_tuple([emit_interpolation(*pair, fraction) for pair in pairs])

    def emit_loads(factor: int) -> list[ir.Value]:
        positions = [(lane + 0.5) / factor - 0.5 for lane in range(LANE_COUNT)]
        fractions = ir.Constant(make_vector_type(FLOAT32), [value % 1 for value in positions])
        left, right = ([int(value // 1) + side for value in positions] for side in (0, 1))
        return [
            emit_interpolation(
                _emit_load_enlarged(call, row, factor, left),
                _emit_load_enlarged(call, row, factor, right),
                fractions,
            )
            for row in rows
        ]

    return call.make_result_tuple(_emit_for_factor(call, 4, emit_loads))


def _get_first_type(first: types.Type, *_: Any) -> types.Type:
    return first


@register_intrinsic(add_records, _get_first_type)
def _emit_add_records(call: LoweringContext) -> ir.Value:
    pairs = zip(_emit_fields(call, 0), _emit_fields(call, 1), strict=True)
    return call.make_result_tuple([_emit_arithmetic(call, "fadd", a, b) for a, b in pairs])


@register_intrinsic(scale_record, _get_first_type)
def _emit_scale_record(call: LoweringContext) -> ir.Value:
    fields, factor = _emit_fields(call, 0), call.get_vector(1)
    return call.make_result_tuple([_emit_arithmetic(call, "fmul", a, factor) for a in fields])


@register_intrinsic(load_strided, float_vector)
def _emit_load_strided(call: LoweringContext) -> ir.Value:
    builder, stride = call.builder, call.get_scalar(2)
    first = _emit_offset(call, call.get_array(0).data, call.get_scalar(1))
    if call.on_gpu:
        return call.load(_emit_offset(call, first, builder.mul(call.get_lane_index(), stride)))
    constant_stride = getattr(call.arg_types[2], "literal_value", None)
    if constant_stride == 0:
        return call.broadcast(builder.load(first), LANE_COUNT)
    if constant_stride == 1:
        return call.load(call.get_lane_pointer(first, FLOAT32))
    vector = ir.Constant(make_vector_type(FLOAT32), ir.Undefined)
    for lane in range(LANE_COUNT):
        element = builder.load(_emit_offset(call, first, builder.mul(stride, stride.type(lane))))
        vector = builder.insert_element(vector, element, INT32(lane))
    return vector


@register_intrinsic(store_adjacent, types.void)
def _emit_store_adjacent(call: LoweringContext) -> None:
    first = _emit_offset(call, call.get_array(0).data, call.get_scalar(1))
    call.store(call.get_vector(2), call.get_lane_pointer(first, FLOAT32))
