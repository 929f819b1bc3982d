"""Calls to the CUDA driver API, with error codes converted to exceptions."""

from functools import cache
from typing import Any, NamedTuple

from cuda.bindings import driver as api

from figureground.errors import DeviceError

LEGACY_STREAM = 1
"""`CU_STREAM_LEGACY`, the handle of the default stream."""


class CudaDevice(NamedTuple):
    """One GPU."""

    ordinal: int
    context: object
    """The primary context, which CuPy and PyTorch also use."""
    capability: tuple[int, int]


def call_driver(function_name: str, *arguments: object) -> Any:
    """Call a driver function and return its first output, if any. Raise `DeviceError` on error."""
    status, *outputs = getattr(api, function_name)(*arguments)
    if status:
        raise DeviceError(f"the GPU driver's {function_name} failed with {status.name}")
    return outputs[0] if outputs else None


@cache
def _get_device(ordinal: int) -> CudaDevice:
    handle, attributes = call_driver("cuDeviceGet", ordinal), api.CUdevice_attribute
    major, minor = (
        call_driver("cuDeviceGetAttribute", attribute, handle)
        for attribute in (
            attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        )
    )
    return CudaDevice(ordinal, call_driver("cuDevicePrimaryCtxRetain", handle), (major, minor))


def get_current_device() -> CudaDevice:
    """Return the GPU of this thread's current context, or GPU 0 if there is no context."""
    try:
        call_driver("cuInit", 0)
    # The bindings raise RuntimeError if no driver is installed.
    except RuntimeError as error:
        raise DeviceError(
            f'device="cuda" needs an NVIDIA GPU and its driver, and found none ({error}); '
            'set device="cpu" to run without one'
        ) from error
    has_context = int(call_driver("cuCtxGetCurrent")) != 0
    return _get_device(int(call_driver("cuCtxGetDevice")) if has_context else 0)


def get_pointer_device(address: int) -> int:
    """Return the ordinal of the GPU on which `address` is allocated."""
    attribute = api.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(call_driver("cuPointerGetAttribute", attribute, address))


def create_stream() -> int:
    """Return a new stream that does not synchronize with the default stream."""
    return int(call_driver("cuStreamCreate", int(api.CUstream_flags.CU_STREAM_NON_BLOCKING)))


def create_event() -> object:
    """Return a new event that records no timing."""
    return call_driver("cuEventCreate", int(api.CUevent_flags.CU_EVENT_DISABLE_TIMING))
