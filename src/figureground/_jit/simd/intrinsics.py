"""The two ways to make a function callable from kernels: inline it, or emit LLVM IR for it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, register_jitable

from figureground._jit.simd.types import (
    FLOAT32,
    INT1,
    INT8,
    INT32,
    LANE_COUNT,
    MASK_ELEMENT,
    SimdType,
    float_mask,
    float_vector,
    make_vector_constant,
    make_vector_type,
)

# Kernels neither allocate nor raise, so they need no reference counting and no error checks.
JIT_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a Python function callable from kernels, which inline it. Python can still call it."""
    register_jitable(forceinline=True, **JIT_OPTIONS)(function)
    return function


class LoweringContext(NamedTuple):
    """One call of an intrinsic that is being lowered to LLVM IR, with helpers that emit the IR.

    A `position` parameter is the index of one of the call's arguments.
    """

    target_context: Any
    builder: ir.IRBuilder
    arg_types: tuple[types.Type, ...]
    args: tuple[ir.Value, ...]
    return_type: types.Type

    @property
    def on_gpu(self) -> bool:
        """Whether the code is for a GPU thread, which holds one lane instead of a whole vector."""
        return not isinstance(self.target_context.get_value_type(float_vector), ir.VectorType)

    def get_lane_type(self, element: ir.Type) -> ir.Type:
        """Return a vector of `LANE_COUNT` times `element`, or `element` itself on a GPU."""
        return element if self.on_gpu else make_vector_type(element)

    def make_constant(self, element: ir.Type, value: float) -> ir.Constant:
        return element(value) if self.on_gpu else make_vector_constant(element, value)

    def make_result_tuple(self, items: Sequence[ir.Value]) -> ir.Value:
        return self.target_context.make_tuple(self.builder, self.return_type, items)

    def get_lane_index(self) -> ir.Value:
        """Return the index of the lane that a GPU thread holds."""
        thread_index = self.call_function("llvm.nvvm.read.ptx.sreg.tid.x", INT32, [])
        lane_index = self.builder.and_(thread_index, INT32(LANE_COUNT - 1))
        return self.builder.zext(lane_index, cgutils.intp_t)

    def get_lane_pointer(self, address: ir.Value, element: ir.Type) -> ir.Value:
        """Return a pointer to `LANE_COUNT` elements at `address`, or to a GPU thread's element."""
        pointer = self.builder.bitcast(address, self.get_lane_type(element).as_pointer())
        return self.builder.gep(pointer, [self.get_lane_index()]) if self.on_gpu else pointer

    # Vectors may be unaligned. On a GPU, `align=1` would split each access into single bytes.
    def load(self, pointer: ir.Value) -> ir.Value:
        return self.builder.load(pointer, align=None if self.on_gpu else 1)

    def store(self, value: ir.Value, pointer: ir.Value) -> None:
        self.builder.store(value, pointer, align=None if self.on_gpu else 1)

    def get_scalar(self, position: int, dtype: types.Type = types.intp) -> ir.Value:
        """Return an argument, cast to `dtype`."""
        value, value_type = self.args[position], self.arg_types[position]
        return self.target_context.cast(self.builder, value, value_type, dtype)

    def get_vector(self, position: int, simd_type: SimdType = float_vector) -> ir.Value:
        """Return an argument, converted by `to_vector`."""
        return self.to_vector(self.args[position], self.arg_types[position], simd_type)

    def get_vectors(self, simd_type: SimdType = float_vector) -> list[ir.Value]:
        return [self.get_vector(position, simd_type) for position in range(len(self.args))]

    def get_native_mask(self, position: int) -> ir.Value:
        """Return a mask or boolean argument in the representation of `to_native_mask`."""
        if self.arg_types[position] == float_mask:
            return self.args[position]
        return self.to_native_mask(self.get_vector(position))

    def to_vector(
        self, value: ir.Value, value_type: types.Type, simd_type: SimdType = float_vector
    ) -> ir.Value:
        """Broadcast a scalar to the lanes of `simd_type`, or convert a mask to one bit per lane.

        A number is cast to the element type, so Python's float64 literals become float32 here.
        """
        if value_type == float_mask and value.type == make_vector_type(INT32):
            return self.builder.icmp_signed("<", value, make_vector_constant(INT32, 0))
        if isinstance(value_type, SimdType):
            return value
        dtype = types.boolean if isinstance(value_type, types.Boolean) else simd_type.dtype
        scalar = self.target_context.cast(self.builder, value, value_type, dtype)
        return scalar if self.on_gpu else self.broadcast(scalar, simd_type.lane_count)

    def broadcast(self, scalar: ir.Value, lane_count: int) -> ir.Value:
        undefined = ir.Constant(make_vector_type(scalar.type, lane_count), ir.Undefined)
        vector = self.builder.insert_element(undefined, scalar, INT32(0))
        return self.shuffle(vector, undefined, [0] * lane_count)

    def shuffle(self, first: ir.Value, second: ir.Value, indices: Sequence[int]) -> ir.Value:
        """Return the elements at `indices` in the concatenation of two vectors."""
        selector = ir.Constant(make_vector_type(INT32, len(indices)), list(indices))
        return self.builder.shuffle_vector(first, second, selector)

    def to_native_mask(self, bits: ir.Value) -> ir.Value:
        """Convert one bit per lane to the `MASK_ELEMENT` lanes of a `float_mask`.

        Without the optimization barrier, LLVM packs the lanes into bytes and unpacks them again at
        every branch.
        """
        if self.on_gpu or bits.type.element == MASK_ELEMENT:
            return bits
        builder, integer_type = self.builder, make_vector_type(INT32)
        extended = builder.bitcast(builder.sext(bits, integer_type), make_vector_type(FLOAT32))
        return builder.bitcast(self.add_barrier(extended), integer_type)

    def add_barrier(self, value: ir.Value) -> ir.Value:
        """Return a float vector through an optimization barrier, unless it is a constant."""
        fenced = self.call_overloaded("arithmetic.fence", [value])
        is_constant = self.call_function(f"llvm.is.constant.v{LANE_COUNT}f32", INT1, [value])
        return self.builder.select(is_constant, value, fenced)

    def to_uint8(self, value: ir.Value) -> ir.Value:
        """Truncate floats and saturate them to 0..255, the fastest narrowing conversion on CPUs."""
        builder = self.builder
        integer = builder.fptosi(value, self.get_lane_type(INT32))
        for comparison, bound in ("<", 255), (">", 0):
            limit = self.make_constant(INT32, bound)
            integer = builder.select(
                builder.icmp_signed(comparison, integer, limit), integer, limit
            )
        return builder.trunc(integer, self.get_lane_type(INT8))

    def get_array(self, position: int) -> Any:
        """Return Numba's structure for an array argument, with `data`, `shape` and `strides`."""
        array_class = self.target_context.make_array(self.arg_types[position])
        return array_class(self.target_context, self.builder, self.args[position])

    def get_address(self, position: int, *indices: ir.Value) -> ir.Value:
        """Return a byte pointer to an element of an array. Negative indices do not wrap around."""
        array = self.get_array(position)
        strides = cgutils.unpack_tuple(self.builder, array.strides)
        pointer = self.builder.bitcast(array.data, cgutils.voidptr_t)
        for index, stride in zip(indices, strides, strict=False):
            pointer = self.builder.gep(pointer, [self.builder.mul(index, stride)])
        return pointer

    def prefetch(self, address: ir.Value) -> None:
        """Prefetch a cache line on a CPU. An invalid address is harmless."""
        if not self.on_gpu:
            read_access, max_locality, data_cache = INT32(0), INT32(3), INT32(1)
            operands = [address, read_access, max_locality, data_cache]
            self.call_function("llvm.prefetch.p0", ir.VoidType(), operands)

    def call_overloaded(self, name: str, vectors: Sequence[ir.Value]) -> ir.Value:
        """Call the LLVM intrinsic `llvm.<name>`, whose operands and result share a vector type."""
        vector_type = vectors[0].type
        suffix = f"v{vector_type.count}{vector_type.element.intrinsic_name}"
        return self.call_function(f"llvm.{name}.{suffix}", vector_type, vectors)

    def call_function(self, name: str, return_type: ir.Type, args: Sequence[ir.Value]) -> ir.Value:
        """Declare the external function `name`, and call it."""
        function_type = ir.FunctionType(return_type, [arg.type for arg in args])
        function = cgutils.get_or_insert_function(self.builder.module, function_type, name)
        return self.builder.call(function, args)


type Emitter = Callable[[LoweringContext], ir.Value | None]

EMITTERS: dict[object, Any] = {}
"""The emitter of each intrinsic, which the cache key must cover instead of the Python body."""


def register_intrinsic(
    function: Callable[..., Any], return_type: types.Type | Callable[..., types.Type | None]
) -> Callable[[Emitter], Emitter]:
    """Compile calls of `function` to the LLVM IR that the decorated emitter builds.

    `return_type` is a Numba type, or a function that infers one from the argument types and returns
    None for unsupported ones. Unlike Numba's `overload`, this starts no nested compilation, which
    keeps a cold start short.
    """

    def register_emitter(emitter: Emitter) -> Emitter:
        @infer_global(function)
        class IntrinsicTemplate(AbstractTemplate):  # type: ignore[misc]
            prefer_literal = True

            def generic(self, arg_types: tuple[types.Type, ...], keyword_types: object) -> Any:
                if keyword_types:
                    return None
                is_fixed = isinstance(return_type, types.Type)
                inferred = return_type if is_fixed else return_type(*arg_types)
                return None if inferred is None else inferred(*arg_types)

            def get_impl_key(self, _: object) -> Emitter:
                return emitter

        def lower_call(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
            call = LoweringContext(context, builder, signature.args, args, signature.return_type)
            result = emitter(call)
            if result is None:
                return context.get_dummy_value()
            return call.to_native_mask(result) if call.return_type == float_mask else result

        lower_builtin(emitter, types.VarArg(types.Any))(lower_call)
        EMITTERS[function] = emitter
        return emitter

    return register_emitter
