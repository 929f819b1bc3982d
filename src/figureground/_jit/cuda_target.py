"""Compilation for NVIDIA GPUs with numba-cuda, and the calling convention of its kernels.

Importing this module needs the `cuda` extra. Compiling also needs the CUDA toolkit's libraries.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numba_cuda
import numpy as np
from cuda.core import Linker, LinkerOptions, ObjectCode
from cuda.pathfinder import DynamicLibNotFoundError
from numba import cuda, types
from numba.core.caching import FunctionCache
from numba.cuda.cudadrv.error import CCSupportError, NvvmSupportError
from numba.cuda.datamodel import PrimitiveModel
from numba.cuda.models import register_model

from figureground._atomic_write import write_atomically
from figureground._jit.cache_key import compute_cache_key
from figureground._jit.simd.types import FLOAT32, INT1, SimdType, float_vector
from figureground.errors import DeviceError, FileError, require_extra

type ComputeCapability = tuple[int, int]

ENTRY_POINT = "figureground_kernel"
"""The name of the kernel in every compiled module."""


@register_model(SimdType)
class _SingleLaneModel(PrimitiveModel):  # type: ignore[misc]
    """The data model of a SIMD vector on a GPU, where each thread holds one lane as a scalar."""

    def __init__(self, manager: Any, numba_type: SimdType) -> None:
        super().__init__(manager, numba_type, FLOAT32 if numba_type == float_vector else INT1)


def _infer_type(value: Any) -> types.Type:
    """Return the Numba type of a scalar, a host or device array, or a tuple of those."""
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_infer_type(item) for item in value], type(value))
    if isinstance(value, float | np.floating):
        # Typed as float32, it would be promoted to float64 by any Python float literal.
        return float_vector
    if isinstance(value, bool | np.bool_):
        return types.boolean
    if isinstance(value, int | np.integer):
        return types.int64
    return types.Array(numba.from_dtype(value.dtype), value.ndim, "A")


def flatten_array_argument(
    address: int, size: int, itemsize: int, shape: tuple[int, ...], strides: tuple[int, ...]
) -> tuple[int, ...]:
    """Return the scalar kernel parameters that represent an array in Numba's calling convention."""
    meminfo = parent = 0
    return meminfo, parent, size, itemsize, address, *shape, *strides


def compile_to_ptx(
    function: Callable[..., None],
    example_arguments: tuple[object, ...],
    capability: ComputeCapability,
) -> str:
    """Compile a kernel for the types of `example_arguments`, under the name `ENTRY_POINT`."""
    ptx, _ = cuda.compile_ptx(function, tuple(map(_infer_type, example_arguments)), cc=capability)
    (mangled_name,) = re.findall(r"\.entry\s+([\w$]+)", ptx)
    return str(ptx.replace(mangled_name, ENTRY_POINT))


def assemble_ptx(ptx: str, capability: ComputeCapability) -> bytes:
    """Convert PTX to a cubin.

    The driver could do this, but it rejects PTX from a toolkit that is newer than itself.
    """
    options = LinkerOptions(arch="sm_{}{}".format(*capability))
    return bytes(Linker(ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin").code)


def build_cubin(
    function: Callable[..., None],
    example_arguments: tuple[object, ...],
    capability: ComputeCapability,
) -> bytes:
    """Return the machine code of a kernel, from the disk cache if possible.

    Parameters
    ----------
    function
        The Python function that each thread runs.
    example_arguments
        Arguments of the types that every launch passes.
    capability
        The major and minor compute capability of the GPU.
    """
    build_options = f"{capability} {numba.__version__} {numba_cuda.__version__}"
    cache_key = compute_cache_key(
        function, tuple(map(_infer_type, example_arguments)), build_options
    )
    cache_path = None
    # If no cache directory is writable, every process compiles the kernel.
    with suppress(RuntimeError, OSError):
        cache_path = Path(FunctionCache(function).cache_path, f"{cache_key}.cubin")
        if cubin := cache_path.read_bytes():
            return cubin
    with require_extra("cuda", "compiling for a GPU"):
        try:
            ptx = compile_to_ptx(function, example_arguments, capability)
            cubin = assemble_ptx(ptx, capability)
        except (DynamicLibNotFoundError, NvvmSupportError) as error:
            raise ImportError(error) from error
        except CCSupportError as error:
            raise DeviceError(f"this CUDA toolkit cannot compile for the GPU: {error}") from error
    if cache_path is not None:
        with suppress(FileError), write_atomically(cache_path) as file:
            file.write(cubin)
    return cubin
