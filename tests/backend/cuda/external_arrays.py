"""GPU arrays of other libraries, and fakes of CuPy and PyTorch for machines without a GPU.

The fakes export the same CUDA Array Interface as CuPy 14 (version 3, with the current stream) and
PyTorch 2.13 (version 2, with no stream).
"""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from figureground._backend.cuda import driver
from figureground._backend.cuda.driver import LEGACY_STREAM


def call_in_context(name, *arguments):
    driver.call_driver("cuCtxPushCurrent", driver.get_current_device().context)
    try:
        return driver.call_driver(name, *arguments)
    finally:
        driver.call_driver("cuCtxPopCurrent")


def create_stream():
    return int(call_in_context("cuStreamCreate", 1))


class ExternalArray:
    """A device copy of a NumPy array with the same strides. The copy is only queued on `stream`."""

    def __init__(self, array, stream=LEGACY_STREAM):
        low, high = np.lib.array_utils.byte_bounds(array)
        start = int(call_in_context("cuMemAlloc", high - low))
        call_in_context("cuMemcpyHtoDAsync", start, low, high - low, stream)
        self.source, self.dtype = array, array.dtype
        self.interface = {
            "version": 3,
            "data": (start + array.ctypes.data - low, False),
            "shape": array.shape,
            "strides": None if array.flags.c_contiguous else array.strides,
            "typestr": array.dtype.str,
            "stream": stream,
        }

    @property
    def __cuda_array_interface__(self):
        return self.interface

    def __array__(self, *_, **__):
        raise TypeError("implicit conversion to a NumPy array is not allowed")


def download_array(array, stream=None):
    """Download a C-contiguous array, synchronizing only `stream` or the one in its interface."""
    interface = array.__cuda_array_interface__
    stream = stream or interface["stream"]
    host = np.empty(interface["shape"], interface["typestr"])
    call_in_context(
        "cuMemcpyDtoHAsync", host.ctypes.data, interface["data"][0], host.nbytes, stream
    )
    call_in_context("cuStreamSynchronize", stream)
    return host


_stream_stack = [LEGACY_STREAM]


@contextmanager
def _use_new_stream(*_, **__):
    _stream_stack.append(create_stream())
    yield
    _stream_stack.pop()


class _FakeCupyArray(ExternalArray):
    @property
    def __cuda_array_interface__(self):
        return self.interface | {"stream": _stream_stack[-1]}

    def get(self):
        return download_array(self)


class _FakeTensor(ExternalArray):
    device = "cuda:0"

    @property
    def __cuda_array_interface__(self):
        return {name: self.interface[name] for name in ("data", "shape", "strides", "typestr")} | {
            "version": 2
        }

    def detach(self):
        return self

    def cpu(self):
        return download_array(self, _stream_stack[-1])


FAKE_LIBRARIES = {
    "cupy": SimpleNamespace(
        ndarray=_FakeCupyArray,
        asarray=lambda array: _FakeCupyArray(array, _stream_stack[-1]),
        empty=lambda shape, dtype: _FakeCupyArray(np.full(shape, 7, dtype), _stream_stack[-1]),
        cuda=SimpleNamespace(Stream=_use_new_stream),
    ),
    "torch": SimpleNamespace(
        Tensor=_FakeTensor,
        uint8=np.uint8,
        as_tensor=lambda array, device: _FakeTensor(array, _stream_stack[-1]),
        empty=lambda shape, dtype, device: _FakeTensor(np.full(shape, 7, dtype), _stream_stack[-1]),
        cuda=SimpleNamespace(
            Stream=lambda: None,
            stream=_use_new_stream,
            # PyTorch reports the default stream as 0.
            current_stream=lambda device: SimpleNamespace(
                cuda_stream=0 if len(_stream_stack) == 1 else _stream_stack[-1]
            ),
        ),
    ),
}
