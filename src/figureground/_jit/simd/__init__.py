"""SIMD vectors that hold one value for each of several horizontally adjacent pixels.

Kernel code is written as if for one pixel. Compiled for a CPU, a `FloatVector` holds `LANE_COUNT`
pixels and a `UInt8Vector` holds `UINT8_LANE_COUNT`, and each operation becomes portable LLVM vector
IR. On a GPU each thread holds one lane of a `FloatVector`, and the same intrinsics emit scalar
instructions; `UInt8Vector` is for CPUs only. Called from Python, the same code runs on NumPy
scalars: the Python body of each operation defines its result for one pixel.
"""

from figureground._jit.simd.arithmetic import (
    absolute_difference,
    any_lane,
    average,
    clip,
    exp_negative,
    hamming_distance,
    mask_first_lanes,
    maximum,
    minimum,
    multiply_add,
    round_to_even,
    splat,
    sqrt,
    subtract_saturated,
    where,
)
from figureground._jit.simd.intrinsics import jit_inline
from figureground._jit.simd.state_array import (
    COMPACT_FLOAT,
    StateArray,
    load_record,
    prefetch_record,
    store_record,
    swap_records,
)
from figureground._jit.simd.types import (
    LANE_COUNT,
    UINT8_LANE_COUNT,
    FloatOperand,
    FloatVector,
    MaskVector,
    UInt8Vector,
)

__all__ = [
    "COMPACT_FLOAT",
    "LANE_COUNT",
    "UINT8_LANE_COUNT",
    "FloatOperand",
    "FloatVector",
    "MaskVector",
    "StateArray",
    "UInt8Vector",
    "absolute_difference",
    "any_lane",
    "average",
    "clip",
    "exp_negative",
    "hamming_distance",
    "jit_inline",
    "load_record",
    "mask_first_lanes",
    "maximum",
    "minimum",
    "multiply_add",
    "prefetch_record",
    "round_to_even",
    "splat",
    "sqrt",
    "store_record",
    "subtract_saturated",
    "swap_records",
    "where",
]
