"""Device copies of host arrays."""

import weakref
from collections.abc import Iterable

import numpy as np
from numpy.lib.array_utils import byte_bounds

from figureground._backend.cuda.arrays import DeviceArray, DeviceArrayOperations
from figureground._backend.cuda.streams import StreamScheduler
from figureground._backend.kernel_input import PLACEHOLDER_IMAGE
from figureground.frame import Image

_ALLOCATION_ALIGNMENT = 256
"""Bytes. `cuMemAlloc` returns a multiple of this."""


def _get_base_array(array: Image) -> Image:
    """Return the array that owns the memory. For a planar image, it includes the margins."""
    return _get_base_array(array.base) if isinstance(array.base, np.ndarray) else array


class DeviceBufferCache:
    """Maps host arrays, by identity, to their copies in device memory.

    The copy of a model buffer lives as long as the host array. The copy of an input image lives
    until `release_images`, because the caller may reuse the array for the next frame.
    """

    def __init__(self, scheduler: StreamScheduler, operations: DeviceArrayOperations) -> None:
        self._scheduler, self._operations = scheduler, operations
        self._buffers: dict[int, tuple[weakref.ref[Image], DeviceArray]] = {}
        self._images: dict[int, tuple[Image, DeviceArray]] = {}
        # The weakref callbacks form a reference cycle with `_buffers`, which would keep the device
        # memory allocated until the next garbage collection.
        weakref.finalize(self, self._buffers.clear).atexit = False

    def get_buffer(self, array: Image) -> DeviceArray:
        """Return the device copy of a buffer, uploading it on first use. Views share memory."""
        buffers, key = self._buffers, id(array)
        if key not in buffers:
            base = _get_base_array(array)
            if base is array or not array.size:
                # The offset preserves the cache-line alignment of state arrays and planar images.
                device_array = self._upload_array(array, array.ctypes.data % _ALLOCATION_ALIGNMENT)
            else:
                device_base = self.get_buffer(base)
                address = device_base.address + array.ctypes.data - base.ctypes.data
                device_array = self._make_view(array, address, device_base)
            buffers[key] = weakref.ref(array, lambda _: buffers.pop(key)), device_array
        return buffers[key][1]

    def copy_to_host(self, arrays: Iterable[Image]) -> None:
        """Overwrite the base of each of `arrays` with its device copy."""
        for base in (_get_base_array(array) for array in arrays if array.size):
            device_address = self.get_buffer(base).address
            self._scheduler.download_bytes(base.ctypes.data, device_address, base.nbytes)

    def copy_to_device(self, arrays: Iterable[Image]) -> None:
        """Overwrite the device copy of the base of each of `arrays`."""
        for base in (_get_base_array(array) for array in arrays if array.size):
            device_address = self.get_buffer(base).address
            self._scheduler.upload_bytes(device_address, base.ctypes.data, base.nbytes)

    def get_image(self, image: Image | DeviceArray) -> DeviceArray:
        """Return an input image in device memory, uploading it if necessary."""
        if isinstance(image, DeviceArray):
            return image
        if image is PLACEHOLDER_IMAGE or not image.size:
            return self.get_buffer(image)
        if id(image) not in self._images:
            # An upload covers the whole address range, most of which a narrow crop does not use.
            is_compact = image.flags.aligned and abs(image.strides[0]) <= 2 * image[0].nbytes
            device_array = self._upload_array(image if is_compact else image.copy(), 0)
            self._images[id(image)] = image, device_array
        return self._images[id(image)][1]

    def release_images(self) -> None:
        """Drop the device copies of all input images."""
        self._images.clear()

    def _upload_array(self, array: Image, offset: int) -> DeviceArray:
        """Copy `array` to a new allocation, starting `offset` bytes into it."""
        if not array.size:
            return self._make_view(array, 0, None)
        low, high = byte_bounds(array)
        # The pool reuses blocks of equal size, so the size must not depend on `offset`.
        allocation = self._scheduler.allocate_memory(high - low + _ALLOCATION_ALIGNMENT)
        start = allocation.address + offset
        self._scheduler.upload_bytes(start, low, high - low)
        return self._make_view(array, start + array.ctypes.data - low, allocation)

    def _make_view(self, array: Image, address: int, owner: object) -> DeviceArray:
        shape, strides = array.shape, array.strides
        return DeviceArray(address, shape, strides, array.dtype, self._operations, owner)
