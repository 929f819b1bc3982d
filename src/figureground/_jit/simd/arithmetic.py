"""Element-wise operators and functions on vectors.

The operand types select the float32 or the uint8 version, and scalars are broadcast.

Float operations round as IEEE 754 specifies, and the compiler may not fuse or reorder them, so
every kernel updates a model to the same bits. The results of `+`, `-` and `*` on uint8 vectors must
stay within 0..255.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, overload

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from figureground._jit.simd.intrinsics import LoweringContext, jit_inline, register_intrinsic
from figureground._jit.simd.types import (
    FLOAT32,
    INT8,
    INT16,
    INT32,
    LANE_COUNT,
    UINT8_LANE_COUNT,
    FloatOperand,
    FloatVector,
    MaskVector,
    SimdType,
    UInt8Operand,
    UInt8Vector,
    float_mask,
    float_vector,
    make_vector_constant,
    make_vector_type,
    uint8_mask,
    uint8_vector,
)

_EXP_CUTOFF = 30.0
_LN_2 = math.log(2)
_ROUNDING_BIAS = 1.5 * 2**23


@overload
def splat(value: FloatOperand) -> FloatVector: ...
@overload
def splat(value: int, dtype: type[np.uint8]) -> UInt8Vector: ...
def splat(value: Any, dtype: Any = np.float32) -> Any:
    """Broadcast a scalar to all lanes of a `FloatVector`, or of a `UInt8Vector`."""
    return dtype(value)


@overload
def where(
    mask: MaskVector | bool, if_true: FloatOperand, if_false: FloatOperand
) -> FloatVector: ...
@overload
def where(mask: MaskVector, if_true: UInt8Operand, if_false: UInt8Operand) -> UInt8Vector: ...
def where(mask: MaskVector | bool, if_true: Any, if_false: Any) -> Any:
    """Select `if_true` in the lanes where `mask` is set, and `if_false` in the others."""
    dtype = np.uint8 if np.uint8 in (type(if_true), type(if_false)) else np.float32
    return dtype(if_true if mask else if_false)


@overload
def minimum(a: FloatOperand, b: FloatOperand) -> FloatVector: ...
@overload
def minimum(a: UInt8Vector, b: UInt8Operand) -> UInt8Vector: ...
def minimum(a: Any, b: Any) -> Any:
    return where(a < b, a, b)


@overload
def maximum(a: FloatOperand, b: FloatOperand) -> FloatVector: ...
@overload
def maximum(a: UInt8Vector, b: UInt8Operand) -> UInt8Vector: ...
def maximum(a: Any, b: Any) -> Any:
    return where(a > b, a, b)


@jit_inline
def clip(value: FloatOperand, low: FloatOperand, high: FloatOperand) -> FloatVector:
    return minimum(maximum(value, low), high)


def sqrt(value: FloatVector) -> FloatVector:
    return np.float32(np.sqrt(value))


def multiply_add(a: FloatOperand, b: FloatOperand, c: FloatOperand) -> FloatVector:
    """Return a·b + c, with one instruction and one rounding on a CPU that has FMA."""
    return np.float32(a * b + c)


@jit_inline
def round_to_even(x: FloatVector) -> FloatVector:
    """Round to the nearest integer, for |x| < 2²². The biased sum has no fraction bits."""
    return (x + _ROUNDING_BIAS) - _ROUNDING_BIAS


def _exp2(exponent: FloatVector) -> FloatVector:
    """Return 2 to the power of an integer-valued `exponent`."""
    return np.float32(2.0 ** int(exponent))


@jit_inline
def exp_negative(x: FloatVector) -> FloatVector:
    """Return exp(−x) for x ≥ 0, to five digits. LLVM's own `exp` handles one lane at a time.

    Results below 1e-13 are flushed to 0, so that products never become denormal.
    """
    exponent = maximum(0.0 - x, -_EXP_CUTOFF)
    binary_exponent = round_to_even(exponent * (1 / _LN_2))
    r = exponent - binary_exponent * _LN_2
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120)))))
    return where(x < _EXP_CUTOFF, series * _exp2(binary_exponent), 0.0)


def subtract_saturated(a: UInt8Vector, b: UInt8Operand) -> UInt8Vector:
    return np.uint8(max(int(a) - int(b), 0))


@jit_inline
def absolute_difference(a: UInt8Vector, b: UInt8Vector) -> UInt8Vector:
    return maximum(a, b) - minimum(a, b)


def average(a: UInt8Vector, b: UInt8Vector) -> UInt8Vector:
    """Return the mean of `a` and `b`, rounded up."""
    return np.uint8((int(a) + int(b) + 1) // 2)


def hamming_distance(a: UInt8Vector, b: UInt8Vector) -> UInt8Vector:
    return np.uint8(int(a ^ b).bit_count())


def any_lane(mask: MaskVector) -> bool:
    """Return whether any lane of a float comparison is set.

    Use it to skip work that no lane needs. Doing that work must not change the unset lanes.
    """
    return bool(mask)


def mask_first_lanes(count: int) -> MaskVector:
    """Return a mask that selects the first `count` lanes of a `UInt8Vector`."""
    return np.bool_(count > 0)


type _Operation = Callable[..., ir.Value]
"""Emits one operation, given a `LoweringContext` and the operand vectors."""


def _use_instruction(name: str, *leading_args: str) -> _Operation:
    return lambda call, *operands: getattr(call.builder, name)(*leading_args, *operands)


def _use_llvm_intrinsic(name: str) -> _Operation:
    return lambda call, *operands: call.call_overloaded(name, operands)


def _use_float_select(comparison: str) -> _Operation:
    return lambda call, a, b: call.builder.select(call.builder.fcmp_ordered(comparison, a, b), a, b)


def _emit_average(call: LoweringContext, a: ir.Value, b: ir.Value) -> ir.Value:
    """LLVM reduces this pattern to one instruction on x86 and on ARM."""
    builder, one = call.builder, make_vector_constant(INT16, 1, UINT8_LANE_COUNT)
    total = builder.add(builder.add(builder.zext(a, one.type), builder.zext(b, one.type)), one)
    return builder.trunc(builder.lshr(total, one), a.type)


def _emit_hamming_distance(call: LoweringContext, a: ir.Value, b: ir.Value) -> ir.Value:
    return call.call_overloaded("ctpop", [call.builder.xor(a, b)])


def _emit_exp2(call: LoweringContext, exponent: ir.Value) -> ir.Value:
    """Write the biased exponent directly into the bits of a float32."""
    builder = call.builder
    integer = builder.fptosi(exponent, call.get_lane_type(INT32))
    biased = builder.add(integer, call.make_constant(INT32, 127))
    bits = builder.shl(biased, call.make_constant(INT32, 23))
    return builder.bitcast(bits, call.get_lane_type(FLOAT32))


# For each function: its float32 version and its uint8 version, or None where it has none.
type _OperationTable = dict[Callable[..., Any], tuple[_Operation | None, _Operation | None]]

_VECTOR_OPERATIONS: _OperationTable = {
    operator.add: (_use_instruction("fadd"), _use_instruction("add")),
    operator.sub: (_use_instruction("fsub"), _use_instruction("sub")),
    operator.mul: (_use_instruction("fmul"), _use_instruction("mul")),
    operator.truediv: (_use_instruction("fdiv"), None),
    abs: (_use_llvm_intrinsic("fabs"), None),
    where: (_use_instruction("select"), _use_instruction("select")),
    minimum: (_use_float_select("<"), _use_llvm_intrinsic("umin")),
    maximum: (_use_float_select(">"), _use_llvm_intrinsic("umax")),
    sqrt: (_use_llvm_intrinsic("sqrt"), None),
    multiply_add: (_use_llvm_intrinsic("fmuladd"), None),
    _exp2: (_emit_exp2, None),
    subtract_saturated: (None, _use_llvm_intrinsic("usub.sat")),
    average: (None, _emit_average),
    hamming_distance: (None, _emit_hamming_distance),
}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_LOGICAL_INSTRUCTIONS = {"and_": "and_", "or_": "or_", "xor": "xor", "invert": "not_"}
_MASK_OPERATIONS: _OperationTable = {
    getattr(operator, name): (
        _use_instruction("fcmp_ordered", symbol),
        _use_instruction("icmp_unsigned", symbol),
    )
    for name, symbol in _COMPARISONS.items()
} | {
    getattr(operator, name): (_use_instruction(instruction), _use_instruction(instruction))
    for name, instruction in _LOGICAL_INSTRUCTIONS.items()
}

_LIBDEVICE_FUNCTIONS: dict[object, str] = {
    operator.add: "__nv_fadd_rn",
    operator.sub: "__nv_fsub_rn",
    operator.mul: "__nv_fmul_rn",
    abs: "__nv_fabsf",
    sqrt: "__nv_fsqrt_rn",
    multiply_add: "__nv_fmaf_rn",
}
"""The GPU versions. NVVM would fuse plain multiplications and additions, but not these calls."""


def _register_elementwise(
    function: Callable[..., Any],
    float_operation: _Operation | None,
    uint8_operation: _Operation | None,
) -> None:
    operations = {float_vector: float_operation, uint8_vector: uint8_operation}
    masks = {float_vector: float_mask, uint8_vector: uint8_mask}
    # Numba's own versions of operators and builtins remain in charge of scalars.
    accepts_scalars = function.__module__ == __name__

    def get_operand_type(arg_types: tuple[types.Type, ...]) -> SimdType | None:
        lane_counts = {arg.lane_count for arg in arg_types if isinstance(arg, SimdType)}
        if lane_counts == {UINT8_LANE_COUNT}:
            return uint8_vector
        if lane_counts == {LANE_COUNT} or (accepts_scalars and not lane_counts):
            return float_vector
        return None

    def infer_return_type(*arg_types: types.Type) -> SimdType | None:
        operand_type = get_operand_type(arg_types)
        if operand_type is None or operations[operand_type] is None:
            return None
        return masks[operand_type] if function in _MASK_OPERATIONS else operand_type

    @register_intrinsic(function, infer_return_type)
    def emit_operation(call: LoweringContext) -> ir.Value:
        operand_type = get_operand_type(call.arg_types)
        assert operand_type is not None
        operation = operations[operand_type]
        assert operation is not None
        if call.on_gpu and function in _LIBDEVICE_FUNCTIONS:
            return call.call_function(_LIBDEVICE_FUNCTIONS[function], FLOAT32, call.get_vectors())
        if float_mask in call.arg_types and call.return_type == float_mask:
            return operation(call, *map(call.get_native_mask, range(len(call.args))))
        return operation(call, *call.get_vectors(operand_type))


for _function, _versions in (_VECTOR_OPERATIONS | _MASK_OPERATIONS).items():
    _register_elementwise(_function, *_versions)


def _infer_splat_type(_: types.Type, dtype_class: Any = None) -> SimdType | None:
    dtype = types.float32 if dtype_class is None else dtype_class.instance_type
    return {types.float32: float_vector, types.uint8: uint8_vector}.get(dtype)


@register_intrinsic(splat, _infer_splat_type)
def _emit_splat(call: LoweringContext) -> ir.Value:
    return call.get_vector(0, call.return_type)


@register_intrinsic(int, lambda arg_type: types.intp if arg_type == float_vector else None)
def _emit_int(call: LoweringContext) -> ir.Value:
    """Convert a scalar kernel parameter, which has the type `float_vector` on a GPU."""
    if not call.on_gpu:
        raise TypeError("int() requires a scalar, not a FloatVector")
    return call.builder.fptosi(call.get_vector(0), cgutils.intp_t)


@register_intrinsic(any_lane, types.boolean)
def _emit_any_lane(call: LoweringContext) -> ir.Value:
    if call.on_gpu:
        return call.get_vector(0)
    bits = call.builder.bitcast(call.get_vector(0), ir.IntType(LANE_COUNT))
    return call.builder.icmp_unsigned("!=", bits, bits.type(0))


@register_intrinsic(mask_first_lanes, uint8_mask)
def _emit_mask_first_lanes(call: LoweringContext) -> ir.Value:
    builder, count = call.builder, call.get_scalar(0)
    count = builder.select(builder.icmp_signed("<", count, count.type(0)), count.type(0), count)
    selects_all = builder.icmp_signed(">", count, count.type(UINT8_LANE_COUNT))
    limit = builder.select(selects_all, INT8(UINT8_LANE_COUNT), builder.trunc(count, INT8))
    indices = ir.Constant(make_vector_type(INT8, UINT8_LANE_COUNT), list(range(UINT8_LANE_COUNT)))
    return builder.icmp_signed("<", indices, call.broadcast(limit, UINT8_LANE_COUNT))
