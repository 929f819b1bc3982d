"""Argument packing and kernel launches through the driver API.

A pass takes up to a hundred parameters in nested tuples. Numba's dispatcher inspects and converts
each of them at every launch, which takes longer than the GPU needs for a frame.
"""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from figureground._backend.cuda.arrays import DeviceArray
from figureground._backend.cuda.driver import CudaDevice, call_driver
from figureground._jit.cuda_target import ENTRY_POINT, build_cubin, flatten_array_argument
from figureground.frame import Image

type LaunchExtent = tuple[int, int, int]
"""The number of threads along x, y and z."""

_THREADS_PER_BLOCK = 128
_PARAMETER_STRIDE = 8
"""The bytes reserved for each scalar parameter. The driver knows how many of them to read."""


def flatten_arguments(
    arguments: tuple[Any, ...], get_device_copy: Callable[[Image], DeviceArray]
) -> list[object]:
    """Return the scalar parameters for `arguments`, with host arrays replaced by device copies."""
    scalars: list[object] = []
    for value in arguments:
        # Most values are float32, so that test comes first.
        if type(value) is np.float32:
            scalars.append(value)
        elif isinstance(value, tuple):
            scalars += flatten_arguments(value, get_device_copy)
        elif isinstance(value, np.ndarray | DeviceArray):
            array = get_device_copy(value) if isinstance(value, np.ndarray) else value
            scalars += flatten_array_argument(
                array.address, array.size, array.itemsize, array.shape, array.strides
            )
        else:
            scalars.append(value)
    return scalars


def _get_struct_format(scalar: object) -> str:
    if isinstance(scalar, float | np.floating):
        return "f4x"
    return "?7x" if isinstance(scalar, bool | np.bool_) else "q"


class CudaKernel:
    """A kernel loaded on one GPU. Every launch must pass the types of `example_arguments`."""

    def __init__(
        self,
        device: CudaDevice,
        function: Callable[..., None],
        example_arguments: tuple[object, ...],
    ) -> None:
        cubin = build_cubin(function, example_arguments, device.capability)
        module = call_driver("cuModuleLoadData", cubin)
        self._handle = call_driver("cuModuleGetFunction", module, ENTRY_POINT.encode())
        self._packer: struct.Struct | None = None

    def launch(self, stream: int, scalars: list[object], extent: LaunchExtent) -> None:
        """Queue at least `extent` threads along x, and exactly `extent` along y and z."""
        if self._packer is None:
            self._packer = struct.Struct("<" + "".join(map(_get_struct_format, scalars)))
        # The driver takes an array of pointers to the values. It follows the values in `memory`.
        count = len(scalars)
        memory = np.empty(2 * count, np.uint64)
        values_address = memory.ctypes.data
        pointers_address = values_address + _PARAMETER_STRIDE * count
        self._packer.pack_into(memory.data, 0, *scalars)
        memory[count:] = np.arange(values_address, pointers_address, _PARAMETER_STRIDE)

        block = min(extent[0], _THREADS_PER_BLOCK), 1, 1
        grid = -(-extent[0] // block[0]), *extent[1:]
        call_driver("cuLaunchKernel", self._handle, *grid, *block, 0, stream, pointers_address, 0)
