"""The vector types, as Python annotations, as Numba types and as LLVM types."""

import threading
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, register_model

LANE_COUNT = 16
"""The number of pixels in a `FloatVector`. That many adjacent pixels of a row form a tile."""
UINT8_LANE_COUNT = 64
"""The number of pixels in a `UInt8Vector`."""

# In Python, a vector is the NumPy scalar of one lane.
FloatVector = np.float32
UInt8Vector = np.uint8
MaskVector = np.bool_
"""The result of comparing two vectors of either type."""

type FloatOperand = FloatVector | float
"""A vector, or a scalar that is broadcast to all lanes."""
type UInt8Operand = UInt8Vector | int

INT1, INT8, INT16, INT32 = map(ir.IntType, (1, 8, 16, 32))
FLOAT32 = ir.FloatType()

_CPU_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
MASK_ELEMENT = INT1 if "+avx512f" in _CPU_FEATURES else INT32
"""Only AVX-512 has mask registers. Elsewhere, a comparison sets or clears all bits of a lane."""


def get_lane_index() -> int:
    """Return the lane that Python code processes: 0, or that of a thread in the CUDA simulator."""
    thread_index = getattr(threading.current_thread(), "threadIdx", None)
    return 0 if thread_index is None else int(thread_index.x % LANE_COUNT)


def make_vector_type(element: ir.Type, lane_count: int = LANE_COUNT) -> ir.VectorType:
    return ir.VectorType(element, lane_count)


def make_vector_constant(
    element: ir.Type, value: float, lane_count: int = LANE_COUNT
) -> ir.Constant:
    return ir.Constant(make_vector_type(element, lane_count), [value] * lane_count)


class SimdType(types.Type):  # type: ignore[misc]
    """Numba's type for a vector of `lane_count` values of the scalar type `dtype`."""

    def __init__(self, dtype: types.Type, lane_count: int) -> None:
        super().__init__(f"{dtype}x{lane_count}")
        self.dtype, self.lane_count = dtype, lane_count


float_vector = SimdType(types.float32, LANE_COUNT)
float_mask = SimdType(types.boolean, LANE_COUNT)
uint8_vector = SimdType(types.uint8, UINT8_LANE_COUNT)
uint8_mask = SimdType(types.boolean, UINT8_LANE_COUNT)

_LLVM_ELEMENTS = {
    float_vector: FLOAT32,
    float_mask: MASK_ELEMENT,
    uint8_vector: INT8,
    uint8_mask: INT1,
}


@register_model(SimdType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, simd_type: SimdType) -> None:
        llvm_type = make_vector_type(_LLVM_ELEMENTS[simd_type], simd_type.lane_count)
        super().__init__(manager, simd_type, llvm_type)
