"""The CUDA implementation of the `Backend` protocol."""

import weakref
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from figureground._backend.cuda import kernels
from figureground._backend.cuda.arrays import DeviceArray, compute_contiguous_strides
from figureground._backend.cuda.device_buffers import DeviceBufferCache
from figureground._backend.cuda.driver import call_driver
from figureground._backend.cuda.interop import allocate_mask_like, import_array
from figureground._backend.cuda.launcher import CudaKernel, LaunchExtent, flatten_arguments
from figureground._backend.cuda.streams import StreamScheduler
from figureground._backend.grid_pass import GridInvocation
from figureground._backend.kernel_pass import PassInvocation
from figureground._backend.pixel_loaders import InputBuffers
from figureground._jit.simd import LANE_COUNT
from figureground.frame import Image, Mask

_kernel_cache: dict[tuple[int, Hashable], CudaKernel] = {}
"""Loaded kernels, by device ordinal and specialization."""


class CudaBackend:
    """Runs the passes of one model on a GPU.

    It implements `Backend` and `DeviceArrayOperations`, which document its methods.
    """

    def __init__(self) -> None:
        self._scheduler = StreamScheduler()
        # A strong reference would be a cycle, which delays the release of device memory.
        self._device_buffers = DeviceBufferCache(self._scheduler, weakref.proxy(self))
        self._first_external_array: object = None

    def __enter__(self) -> Self:
        self._scheduler.__enter__()
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self._scheduler.nesting_depth == 1:
            self._device_buffers.release_images()
            self._first_external_array = None
        self._scheduler.__exit__()

    def run_pass(
        self, invocation: PassInvocation, *, host_buffers: Collection[str], max_threads: int
    ) -> None:
        _, buffers, params, _, layout, _, groups = invocation
        extent = kernels.compute_launch_extent(invocation)
        if 0 in extent:
            return
        with self._transfer_operands(invocation, host_buffers) as (inputs, mask):
            arguments = buffers, params, inputs, layout, (groups.start, groups.stop), mask
            self._launch_kernel(self._get_pass_kernel(invocation, arguments), arguments, extent)

    def run_grid(
        self, invocation: GridInvocation, *, host_buffers: Collection[str], max_threads: int
    ) -> None:
        with self._transfer_operands(invocation, host_buffers) as (inputs, mask):
            arguments = invocation.buffers, invocation.params, inputs, mask
            device = self._scheduler.device
            key = device.ordinal, invocation.specialization_key
            if key not in _kernel_cache:
                function = kernels.make_grid_kernel(invocation)
                _kernel_cache[key] = CudaKernel(device, function, (0, 0, *arguments))
            scalars = flatten_arguments(arguments, self._device_buffers.get_buffer)
            for step, (row_count, column_count) in enumerate(invocation.extents.tolist()):
                extent = -(-column_count // LANE_COUNT) * LANE_COUNT, row_count, 1
                step_scalars = [step, column_count, *scalars]
                _kernel_cache[key].launch(self._scheduler.stream, step_scalars, extent)

    @contextmanager
    def _transfer_operands(
        self, invocation: PassInvocation | GridInvocation, host_buffers: Collection[str]
    ) -> Iterator[tuple[InputBuffers, Any]]:
        """Yield the frame and the mask on the device, and copy the declared host buffers."""
        kernel_pass, mask = invocation.kernel_pass, invocation.mask

        def select_host_buffers(names: tuple[str, ...]) -> list[Image]:
            return [getattr(invocation.buffers, name) for name in names if name in host_buffers]

        with self:
            is_mask_on_host = isinstance(mask, np.ndarray)
            output: Any = self._allocate_array(mask.shape, np.uint8) if is_mask_on_host else mask
            self._device_buffers.copy_to_device(select_host_buffers(kernel_pass.reads))
            yield self._upload_inputs(invocation.kernel_input.buffers), output
            self._device_buffers.copy_to_host(select_host_buffers(kernel_pass.writes))
            if is_mask_on_host and mask.size:
                self._scheduler.download_bytes(mask.ctypes.data, output.address, mask.size)

    def copy_to_host(self, *buffers: Image) -> None:
        with self:
            self._device_buffers.copy_to_host(buffers)

    def copy_to_device(self, *buffers: Image) -> None:
        with self:
            self._device_buffers.copy_to_device(buffers)

    def wrap_array(self, value: object, name: str) -> object:
        imported = import_array(value, name, self._scheduler.device.ordinal, self)
        if imported is None:
            return value
        array, stream = imported
        self._scheduler.join_stream(stream)
        if self._first_external_array is None:
            self._first_external_array = value
        return array

    def allocate_mask(self, size: tuple[int, int]) -> object:
        if self._first_external_array is None:
            return np.empty(size, np.uint8)
        mask = allocate_mask_like(self._first_external_array, size)
        if mask is None:
            return replace(self._allocate_array(size, np.uint8), stream=self._scheduler.stream)
        return mask

    def download_array(self, array: DeviceArray) -> Image:
        if not array.size:
            return np.empty(array.shape, array.dtype)
        with self:
            if array.ndim == 2 and not array.is_contiguous:
                # Gathering on the device avoids transferring the gaps between the elements.
                source = array.view(f"u{array.itemsize}")
                target = self._allocate_array(source.shape, source.dtype)
                self._run_array_kernel(kernels.copy_image, source, target)
                array = target.view(array.dtype)
            low, high = array.byte_bounds
            memory = np.empty(high - low, np.uint8)
            self._scheduler.download_bytes(memory.ctypes.data, low, high - low)
        return np.ndarray(array.shape, array.dtype, memory, array.address - low, array.strides)

    def upload_mask(self, target: DeviceArray, source: Mask) -> None:
        with self:
            self._scheduler.upload_bytes(target.address, source.ctypes.data, source.size)

    def fill_mask(self, mask: DeviceArray, value: int) -> None:
        with self:
            call_driver("cuMemsetD8Async", mask.address, value, mask.size, self._scheduler.stream)

    def intersect_masks(self, mask: DeviceArray, other: Mask) -> None:
        with self:
            self._run_array_kernel(kernels.intersect_masks, mask, other)

    def convert_to_uint16(self, color: DeviceArray, low: float, high: float) -> DeviceArray | None:
        with self:
            if color.ndim == 2:
                one_channel = replace(color, shape=(*color.shape, 1), strides=(*color.strides, 0))
                converted = self.convert_to_uint16(one_channel, low, high)
                return None if converted is None else converted[..., 0]
            output = self._allocate_array(color.shape, np.uint16)
            out_of_range = self._allocate_array((1,), np.uint8)
            out_of_range.fill(0)
            limits = np.float32(low), np.float32(high)
            self._run_array_kernel(kernels.convert_to_uint16, color, output, *limits, out_of_range)
            return None if self.download_array(out_of_range)[0] else output

    def _allocate_array(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        dtype = np.dtype(dtype)
        strides = compute_contiguous_strides(shape, dtype.itemsize)
        array = DeviceArray(0, shape, strides, dtype, self)
        if array.size:
            with self:
                allocation = self._scheduler.allocate_memory(array.size * dtype.itemsize)
            array.address, array.owner = allocation.address, allocation
        return array

    def _upload_inputs(self, inputs: InputBuffers) -> InputBuffers:
        images = inputs.depth, inputs.freeze_mask, *inputs.color
        device_images: Any = map(self._device_buffers.get_image, images)
        depth, freeze_mask, *color = device_images
        return InputBuffers(
            tuple(color), inputs.color_transform, depth, inputs.depth_unit, freeze_mask
        )

    def _get_pass_kernel(
        self, invocation: PassInvocation, arguments: tuple[object, ...]
    ) -> CudaKernel:
        device = self._scheduler.device
        key = device.ordinal, invocation.specialization_key
        kernel = _kernel_cache.get(key)
        if kernel is None:
            invocation.validate()
            function = kernels.make_pass_kernel(invocation)
            kernel = _kernel_cache[key] = CudaKernel(device, function, arguments)
        return kernel

    def _run_array_kernel(self, function: Callable[..., None], *arguments: Any) -> None:
        """Launch `function` with one thread per element of its first argument, an image."""
        device = self._scheduler.device
        key = device.ordinal, (function, *(argument.dtype for argument in arguments))
        if key not in _kernel_cache:
            _kernel_cache[key] = CudaKernel(device, function, arguments)
        height, width, channel_count = (*arguments[0].shape, 1)[:3]
        self._launch_kernel(_kernel_cache[key], arguments, (width, height, channel_count))

    def _launch_kernel(
        self, kernel: CudaKernel, arguments: tuple[Any, ...], extent: LaunchExtent
    ) -> None:
        scalars = flatten_arguments(arguments, self._device_buffers.get_buffer)
        kernel.launch(self._scheduler.stream, scalars, extent)
