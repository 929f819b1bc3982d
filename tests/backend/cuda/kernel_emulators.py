"""Two emulators that run a CUDA kernel on the CPU, from the parameter bytes of a launch."""

import ctypes
import re
import struct
from functools import cache
from types import SimpleNamespace
from unittest import mock

import llvmlite.binding as llvm
import numpy as np
from cuda.pathfinder import find_bitcode_lib
from numba.cuda import dispatcher
from numba.cuda.cudadrv import libs, nvrtc, nvvm
from numba.cuda.simulator.kernel import FakeCUDAKernel

from figureground._backend.cuda.arrays import DeviceArray
from figureground._jit.cuda_target import compile_to_ptx


def _make_template(value):
    """Return arguments of the same types that do not keep the original arrays allocated."""
    if isinstance(value, np.ndarray | DeviceArray):
        return np.empty((0,) * value.ndim, value.dtype)
    return (
        _make_tuple_like(value, map(_make_template, value)) if isinstance(value, tuple) else value
    )


def _make_tuple_like(example, items):
    return example._make(items) if hasattr(example, "_make") else tuple(items)


def _count_parameters(value):
    if isinstance(value, np.ndarray):
        return 5 + 2 * value.ndim
    return sum(map(_count_parameters, value)) if isinstance(value, tuple) else 1


def _unpack_arguments(template, parameters):
    def unpack_next(code):
        return struct.unpack_from(code, next(parameters))[0]

    if isinstance(template, tuple):
        return _make_tuple_like(
            template, [_unpack_arguments(item, parameters) for item in template]
        )
    if isinstance(template, np.ndarray):
        _, _, size, _, address, *axes = (
            unpack_next("q") for _ in range(_count_parameters(template))
        )
        shape, strides = tuple(axes[: template.ndim]), tuple(axes[template.ndim :])
        if not size:
            return np.empty(shape, template.dtype)
        interface = template.__array_interface__ | {"data": (address, False)}
        return np.asarray(
            SimpleNamespace(__array_interface__=interface | {"shape": shape, "strides": strides})
        )
    if isinstance(template, float | np.floating):
        return np.float32(unpack_next("f"))
    return unpack_next("?" if isinstance(template, bool | np.bool_) else "q")


class SimulatedKernel:
    """A kernel that runs as Python in Numba's CUDA simulator."""

    def __init__(self, function, example_arguments, capability):
        self.template = _make_template(example_arguments)
        self.parameter_count = _count_parameters(self.template)
        self.function = function

    def __call__(self, grid, block, parameters):
        arguments = _unpack_arguments(self.template, iter(parameters))
        # The simulator copies array arguments, but not arrays that a closure captures.
        FakeCUDAKernel(self._bind_arguments(arguments), device=False)[grid, block]()

    def _bind_arguments(self, arguments):
        function = self.function

        def run_thread():
            with np.errstate(all="ignore"):
                FakeCUDAKernel(function, device=True)(*arguments)

        return run_thread


_REGISTERS = [f"{name}.{axis}" for name in ("ctaid", "tid", "ntid") for axis in "xyz"]
_LIBDEVICE = {
    "fadd_rn": ("float %a, float %b", "fadd float %a, %b"),
    "fsub_rn": ("float %a, float %b", "fsub float %a, %b"),
    "fmul_rn": ("float %a, float %b", "fmul float %a, %b"),
    "fabsf": ("float %a", "call float @llvm.fabs.f32(float %a)"),
    "fsqrt_rn": ("float %a", "call float @llvm.sqrt.f32(float %a)"),
    "fmaf_rn": (
        "float %a, float %b, float %c",
        "call float @llvm.fmuladd.f32(float %a, float %b, float %c)",
    ),
}
_SUPPORT_IR = "\n".join(
    [
        "declare float @llvm.fabs.f32(float)",
        "declare float @llvm.sqrt.f32(float)",
        "declare float @llvm.fmuladd.f32(float, float, float)",
        "@registers = global [9 x i32] zeroinitializer",
        *(
            f"define float @__nv_{name}({parameters}) {{\n%r = {body}\nret float %r\n}}"
            for name, (parameters, body) in _LIBDEVICE.items()
        ),
        *(
            f"define i32 @sreg.{name}() {{\n%p = getelementptr i32, ptr @registers, i32 {index}\n"
            "%r = load i32, ptr %p\nret i32 %r\n}"
            for index, name in enumerate(_REGISTERS)
        ),
    ]
)


class CompiledKernel:
    """A kernel that is compiled to PTX. The LLVM IR that was passed to NVVM runs on the CPU."""

    def __init__(self, function, example_arguments, capability):
        device = SimpleNamespace(compute_capability=capability)
        architecture = "compute_{}{}".format(*capability)
        libdevice = SimpleNamespace(info=find_bitcode_lib("device"))
        with (
            mock.patch.object(dispatcher, "get_current_device", return_value=device),
            # These two patches remove the only uses of NVRTC, which is a large dependency.
            mock.patch.object(libs, "get_cuda_paths", return_value={"libdevice": libdevice}),
            mock.patch.object(nvrtc, "get_arch_option", return_value=architecture),
            mock.patch.object(nvvm, "compile_ir", wraps=nvvm.compile_ir) as compile_ir,
        ):
            self.ptx = compile_to_ptx(function, example_arguments, capability)
        self.parameter_count = _count_parameters(_make_template(example_arguments))
        ptx_parameters = re.findall(r"\.param .*figureground_kernel_param", self.ptx)
        assert self.parameter_count == len(ptx_parameters)
        self._engine = _link_for_cpu(compile_ir.call_args.args[0])

    def __call__(self, grid, block, parameters):
        launch = self._engine.get_function_address("launch")
        launch = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int)(launch)
        threads = _shuffle_threads(grid, block)
        launch(b"".join(parameters), threads.ctypes.data, len(threads))


@cache
def _shuffle_threads(grid, block):
    """Return the special registers of each thread, in random order to expose dependencies."""
    indices = np.indices((*grid, *block), np.int32).reshape(6, -1).T
    threads = np.hstack([indices, np.broadcast_to(np.int32(block), (len(indices), 3))])
    return np.ascontiguousarray(np.random.default_rng(0).permutation(threads))


def _link_for_cpu(sources):
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target_machine = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=0, jit=True
    )
    modules = [
        llvm.parse_assembly(
            re.sub(r"(?m)^(target|!nvvm).*", "", source).replace("llvm.nvvm.read.ptx.", "")
        )
        for source in dict.fromkeys(sources)
    ]
    kernel = next(function for function in modules[0].functions if not function.is_declaration)
    llvm_types = [str(argument.type) for argument in kernel.arguments]
    loads = "\n".join(
        f"%p{i} = getelementptr i64, ptr %values, i32 {i}\n%v{i} = load {llvm_type}, ptr %p{i}"
        for i, llvm_type in enumerate(llvm_types)
    )
    operands = ", ".join(f"{llvm_type} %v{i}" for i, llvm_type in enumerate(llvm_types))
    linked_module = llvm.parse_assembly(f"""{_SUPPORT_IR}
        declare void @"{kernel.name}"({", ".join(llvm_types)})
        define void @launch(ptr %values, ptr %threads, i32 %count) {{
        start:
            {loads}
            br label %next
        next:
            %index = phi i32 [0, %start], [%next_index, %next]
            %thread = getelementptr [9 x i32], ptr %threads, i32 %index
            %registers = load [9 x i32], ptr %thread
            store [9 x i32] %registers, ptr @registers
            call void @"{kernel.name}"({operands})
            %next_index = add i32 %index, 1
            %more = icmp slt i32 %next_index, %count
            br i1 %more, label %next, label %end
        end:
            ret void
        }}""")
    for module in modules:
        linked_module.link_in(module)
    engine = llvm.create_mcjit_compiler(linked_module, target_machine)
    engine.finalize_object()
    return engine
