"""Exchange of arrays with CuPy, PyTorch and other libraries, via the CUDA Array Interface."""

import sys
from typing import Any

import numpy as np

from figureground._backend.cuda.arrays import (
    DeviceArray,
    DeviceArrayOperations,
    compute_contiguous_strides,
)
from figureground._backend.cuda.driver import LEGACY_STREAM, get_pointer_device
from figureground.errors import InputError


def _find_library(array: object, module_name: str, class_name: str) -> Any:
    """Return the module if `array` is an instance of its array class, and otherwise None.

    This imports nothing: a caller who has such an array has already imported its library.
    """
    module = sys.modules.get(module_name)
    return module if isinstance(array, getattr(module, class_name, ())) else None


def import_array(
    value: Any, name: str, device_ordinal: int, operations: DeviceArrayOperations
) -> tuple[DeviceArray, int] | None:
    """Wrap another library's GPU array without copying it.

    Parameters
    ----------
    value
        Any object.
    name
        The name of the argument, for error messages.
    device_ordinal
        The GPU that the array must be on.
    operations
        The backend that will use the array.

    Returns
    -------
    The array and the stream that its library uses for it, or None if `value` is not on a GPU.
    """
    torch = _find_library(value, "torch", "Tensor")
    try:
        interface = (value.detach() if torch else value).__cuda_array_interface__
    except AttributeError:
        return None
    if interface.get("mask") is not None:
        raise InputError(f"{name} is a masked array, which is not supported")
    dtype = np.dtype(interface["typestr"])
    if dtype.kind not in "buif":
        raise InputError(f"{name} should be of a type that NumPy has, not {value.dtype}")

    (address, is_read_only), shape = interface["data"], tuple(interface["shape"])
    strides = tuple(interface.get("strides") or compute_contiguous_strides(shape, dtype.itemsize))
    array = DeviceArray(int(address), shape, strides, dtype, operations, value, not is_read_only)
    # An invalid access in a kernel destroys the context for every GPU user in this process.
    if not dtype.isnative or any(offset % dtype.itemsize for offset in (array.address, *strides)):
        raise InputError(f"{name} is not aligned, or not in the GPU's byte order")
    if array.size and (array_ordinal := get_pointer_device(array.address)) != device_ordinal:
        raise InputError(
            f"{name} is on GPU {array_ordinal}, but the model is on GPU {device_ordinal}"
        )

    # PyTorch implements version 2 of the interface, which has no stream entry.
    torch_stream = torch.cuda.current_stream(value.device).cuda_stream if torch else None
    return array, int(torch_stream or interface.get("stream") or LEGACY_STREAM)


def allocate_mask_like(array: Any, size: tuple[int, int]) -> Any:
    """Return a uint8 array from the library of `array`, or None if that is not PyTorch or CuPy."""
    if torch := _find_library(array, "torch", "Tensor"):
        return torch.empty(size, dtype=torch.uint8, device=array.device)
    if cupy := _find_library(array, "cupy", "ndarray"):
        return cupy.empty(size, np.uint8)
    return None
