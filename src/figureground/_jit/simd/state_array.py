"""Loads and stores of per-pixel model state, in an array-of-structures-of-arrays layout.

A state array is a structured array indexed by `[component, tile_index]`. Each element is the record
of one tile, in which each field has `LANE_COUNT` contiguous values. Kernels see a record as a named
tuple of `FloatVector`s. A field that the array lacks loads as the tuple's default, or 0, and is not
stored. So a model without depth has no depth fields, and the compiler removes the arithmetic on
them.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from figureground._jit.simd.intrinsics import LoweringContext, register_intrinsic
from figureground._jit.simd.types import (
    FLOAT32,
    INT8,
    INT32,
    FloatVector,
    MaskVector,
    float_vector,
    get_lane_index,
    make_vector_type,
)

type StateArray = NDArray[np.void]

CACHE_LINE_BYTES = 64

COMPACT_FLOAT = np.uint16
"""The dtype of a field that stores a number from 0 to 65,000 with 12 significant bits.

It holds bits 12 to 27 of a scaled float32. Unlike IEEE float16, it converts quickly on every CPU.
"""
_COMPACT_SHIFT = 12
_COMPACT_SCALE = 2.0**111
_COMPACT_MAX = 65000.0
_COMPACT_ROUNDING = 1 << (_COMPACT_SHIFT - 1)


def load_record[Record: NamedTuple](
    record_class: type[Record], state: StateArray, component: int, tile_index: int
) -> Record:
    """Load the fields of `record_class` from one component of a tile."""
    stored_names = state.dtype.names or ()
    return record_class._make(
        _decode_field(state[name][component, tile_index, get_lane_index()])
        if name in stored_names
        else np.float32(record_class._field_defaults.get(name, 0))
        for name in record_class._fields
    )


def store_record(
    state: StateArray,
    component: int,
    tile_index: int,
    record: NamedTuple,
    lane_mask: MaskVector | bool,
) -> None:
    """Store `record` in the lanes where `lane_mask` is set."""
    for name, value in zip(record._fields, record, strict=True):
        if lane_mask and name in (state.dtype.names or ()):
            field = state[name]
            encoded = _encode_field(np.float32(value), field.dtype)
            field[component, tile_index, get_lane_index()] = encoded


def swap_records(state: StateArray, component: int, tile_index: int, lane_mask: MaskVector) -> None:
    """Swap `component` and `component + 1` in the lanes where `lane_mask` is set."""
    for name in (state.dtype.names or ()) if lane_mask else ():
        pair = state[name][component : component + 2, tile_index, get_lane_index()]
        pair[:] = pair[1], pair[0]


def prefetch_record(state: StateArray, component: int, tile_index: int) -> None:
    """Start loading a record into the CPU cache. The indices may be out of bounds."""


def _decode_field(stored: Any) -> FloatVector:
    if stored.dtype == COMPACT_FLOAT:
        stored = np.uint32(int(stored) << _COMPACT_SHIFT).view(np.float32) * _COMPACT_SCALE
    return np.float32(stored)


def _encode_field(value: FloatVector, dtype: np.dtype[Any]) -> FloatVector | int:
    if dtype == COMPACT_FLOAT:
        bits = np.float32(np.fmin(value, _COMPACT_MAX) / _COMPACT_SCALE).view(np.uint32)
        return (int(bits) + _COMPACT_ROUNDING) >> _COMPACT_SHIFT
    return value if dtype == np.float32 else min(max(int(value), 0), 255)


def _emit_record_address(
    call: LoweringContext, position: int, component: ir.Value, tile_index: ir.Value
) -> ir.Value:
    offset = call.builder.mul(tile_index, tile_index.type(call.arg_types[position].dtype.size))
    return call.builder.gep(call.get_address(position, component), [offset])


def _emit_field_pointers(
    call: LoweringContext, position: int, component: ir.Value, tile_index: ir.Value
) -> dict[str, ir.Value]:
    """Return a pointer to each field of a record of the state array in argument `position`."""
    record_type = call.arg_types[position].dtype
    address = _emit_record_address(call, position, component, tile_index)
    return {
        name: call.get_lane_pointer(
            call.builder.gep(address, [INT32(record_type.offset(name))]),
            call.target_context.get_data_type(record_type.typeof(name).dtype),
        )
        for name in record_type.fields
    }


def _emit_decode_field(call: LoweringContext, stored: ir.Value) -> ir.Value:
    builder, float_type = call.builder, call.get_lane_type(FLOAT32)
    if stored.type == float_type:
        return stored
    if stored.type == call.get_lane_type(INT8):
        return builder.uitofp(stored, float_type)
    bits = builder.zext(stored, call.get_lane_type(INT32))
    bits = builder.shl(bits, call.make_constant(INT32, _COMPACT_SHIFT))
    scale = call.make_constant(FLOAT32, _COMPACT_SCALE)
    return builder.fmul(builder.bitcast(bits, float_type), scale)


def _emit_encode_field(call: LoweringContext, value: ir.Value, stored_type: ir.Type) -> ir.Value:
    builder, make_constant = call.builder, call.make_constant
    if stored_type == call.get_lane_type(FLOAT32):
        return value
    if stored_type == call.get_lane_type(INT8):
        return call.to_uint8(value)
    limit = make_constant(FLOAT32, _COMPACT_MAX)
    value = builder.select(builder.fcmp_ordered("<", value, limit), value, limit)
    scaled = builder.fmul(value, make_constant(FLOAT32, 1 / _COMPACT_SCALE))
    bits = builder.bitcast(scaled, call.get_lane_type(INT32))
    rounded = builder.add(bits, make_constant(INT32, _COMPACT_ROUNDING))
    return builder.trunc(builder.lshr(rounded, make_constant(INT32, _COMPACT_SHIFT)), stored_type)


def _skip_masked_threads(
    call: LoweringContext, lane_mask: ir.Value
) -> AbstractContextManager[object]:
    """A CPU stores the whole vector, but a masked-off GPU thread can skip its memory accesses."""
    return call.builder.if_then(lane_mask) if call.on_gpu else nullcontext()


def _emit_blended_store(
    call: LoweringContext, pointer: ir.Value, old: ir.Value, new: ir.Value, lane_mask: ir.Value
) -> None:
    value = call.builder.select(lane_mask, new, old)
    # Without the barrier, LLVM emits a masked store, which is many times slower on AMD CPUs.
    is_float_vector = value.type == make_vector_type(FLOAT32)
    call.store(call.add_barrier(value) if is_float_vector else value, pointer)


def infer_record_type(class_type: Any, *_: types.Type) -> types.Type:
    record_class = class_type.instance_class
    return types.NamedUniTuple(float_vector, len(record_class._fields), record_class)


@register_intrinsic(load_record, infer_record_type)
def _emit_load_record(call: LoweringContext) -> ir.Value:
    record_class = call.return_type.instance_class
    pointers = _emit_field_pointers(call, 1, call.get_scalar(2), call.get_scalar(3))
    values = [
        _emit_decode_field(call, call.load(pointers[name]))
        if name in pointers
        else call.make_constant(FLOAT32, float(record_class._field_defaults.get(name, 0)))
        for name in record_class._fields
    ]
    return call.make_result_tuple(values)


@register_intrinsic(store_record, types.void)
def _emit_store_record(call: LoweringContext) -> None:
    builder, record_type, lane_mask = call.builder, call.arg_types[3], call.get_vector(4)
    pointers = _emit_field_pointers(call, 0, call.get_scalar(1), call.get_scalar(2))
    with _skip_masked_threads(call, lane_mask):
        for index, name in enumerate(record_type.fields):
            if name in pointers:
                old = call.load(pointers[name])
                value = builder.extract_value(call.args[3], index)
                new = _emit_encode_field(call, call.to_vector(value, record_type[index]), old.type)
                _emit_blended_store(call, pointers[name], old, new, lane_mask)


@register_intrinsic(swap_records, types.void)
def _emit_swap_records(call: LoweringContext) -> None:
    component, tile_index, lane_mask = call.get_scalar(1), call.get_scalar(2), call.get_vector(3)
    pointers = _emit_field_pointers(call, 0, component, tile_index)
    next_component = call.builder.add(component, component.type(1))
    next_pointers = _emit_field_pointers(call, 0, next_component, tile_index)
    with _skip_masked_threads(call, lane_mask):
        for name in pointers:
            value, next_value = call.load(pointers[name]), call.load(next_pointers[name])
            _emit_blended_store(call, pointers[name], value, next_value, lane_mask)
            _emit_blended_store(call, next_pointers[name], next_value, value, lane_mask)


@register_intrinsic(prefetch_record, types.void)
def _emit_prefetch_record(call: LoweringContext) -> None:
    address = _emit_record_address(call, 0, call.get_scalar(1), call.get_scalar(2))
    for offset in range(0, call.arg_types[0].dtype.size, CACHE_LINE_BYTES):
        call.prefetch(call.builder.gep(address, [INT32(offset)]))
