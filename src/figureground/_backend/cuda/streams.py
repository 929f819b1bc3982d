"""Ordering of one model's GPU work across its callers' streams, and pooling of device memory."""

import threading
import weakref
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from figureground._backend.cuda.driver import (
    CudaDevice,
    call_driver,
    create_event,
    create_stream,
    get_current_device,
)
from figureground.errors import DeviceError

_MAX_IDLE_SCOPES = 64
"""The number of scopes for which a free block stays pooled. `cuMemFree` stalls the whole device."""


class _FreeBlock(NamedTuple):
    address: int
    size: int
    released_in_scope: int


class DeviceAllocation:
    """Device memory that returns to the pool of its scheduler when it is no longer referenced."""

    # At interpreter exit, module globals may be cleared before the last allocation is deleted.
    _free_block_type = _FreeBlock

    def __init__(self, scheduler: "StreamScheduler", address: int, size: int) -> None:
        self._scheduler, self.address, self.size = scheduler, address, size

    def __del__(self) -> None:
        block = self._free_block_type(self.address, self.size, self._scheduler.scope_count)
        self._scheduler.free_blocks.append(block)


class StreamScheduler:
    """Orders GPU work in scopes. `with scheduler:` opens a scope, and may be nested.

    The work of a scope runs on the first stream that it joins. It starts after the previous scope,
    and after the work already queued on the other streams that it joins. Later work on those
    streams waits for the end of the scope. None of this blocks the host.
    """

    def __init__(self) -> None:
        self.device = get_current_device()
        self.free_blocks: deque[_FreeBlock] = deque()
        self.scope_count = self.nesting_depth = 0
        self._joined_streams: list[int] = []
        self._allocated_addresses: set[int] = set()
        self._lock = threading.RLock()
        with self:
            self._private_stream = create_stream()
            self._input_ready, self._scope_done = create_event(), create_event()
        weakref.finalize(
            self,
            _release_resources,
            self.device,
            self._private_stream,
            self._input_ready,
            self._scope_done,
            self._allocated_addresses,
        ).atexit = False

    def __enter__(self) -> None:
        self._lock.acquire()
        try:
            if not self.nesting_depth:
                call_driver("cuCtxPushCurrent", self.device.context)
        except BaseException:
            self._lock.release()
            raise
        self.nesting_depth += 1

    def __exit__(self, *exception_info: object) -> None:
        self.nesting_depth -= 1
        try:
            if not self.nesting_depth:
                self._close_scope()
        finally:
            self._lock.release()

    def _close_scope(self) -> None:
        streams, self._joined_streams = self._joined_streams, []
        self.scope_count += 1
        try:
            if streams:
                call_driver("cuEventRecord", self._scope_done, streams[0])
            for stream in streams[1:]:
                call_driver("cuStreamWaitEvent", stream, self._scope_done, 0)
            self._free_idle_blocks()
        finally:
            call_driver("cuCtxPopCurrent")

    def _free_idle_blocks(self) -> None:
        blocks = self.free_blocks
        while blocks and self.scope_count - blocks[0].released_in_scope > _MAX_IDLE_SCOPES:
            call_driver("cuEventSynchronize", self._scope_done)
            address = blocks.popleft().address
            self._allocated_addresses.remove(address)
            call_driver("cuMemFree", address)

    def join_stream(self, stream: int) -> None:
        """Order the current scope after the work queued on `stream`, and later work after it."""
        if stream in self._joined_streams:
            return
        if self._joined_streams:
            call_driver("cuEventRecord", self._input_ready, stream)
            call_driver("cuStreamWaitEvent", self._joined_streams[0], self._input_ready, 0)
        else:
            call_driver("cuStreamWaitEvent", stream, self._scope_done, 0)
        self._joined_streams.append(stream)

    @property
    def stream(self) -> int:
        """The stream of the current scope: a private, non-blocking one if none was joined."""
        if not self._joined_streams:
            self.join_stream(self._private_stream)
        return self._joined_streams[0]

    def allocate_memory(self, size: int) -> DeviceAllocation:
        """Return `size` bytes of device memory, from the pool if possible.

        Queued work may still use a pooled block. That is safe, because scopes run in order.
        """
        # A finalizer may append a block at any time, so iterate over a copy.
        for block in reversed(self.free_blocks.copy()):
            if block.size == size:
                self.free_blocks.remove(block)
                return DeviceAllocation(self, block.address, size)
        address = int(call_driver("cuMemAlloc", size))
        self._allocated_addresses.add(address)
        return DeviceAllocation(self, address, size)

    def upload_bytes(self, device_address: int, host_address: int, size: int) -> None:
        """Copy `size` bytes to the device, and wait for the copy."""
        call_driver("cuMemcpyHtoDAsync", device_address, host_address, size, self.stream)
        # A copy from pinned memory is asynchronous, and the caller may overwrite the source.
        call_driver("cuStreamSynchronize", self.stream)

    def download_bytes(self, host_address: int, device_address: int, size: int) -> None:
        """Copy `size` bytes to the host, and wait for the copy."""
        call_driver("cuMemcpyDtoHAsync", host_address, device_address, size, self.stream)
        call_driver("cuStreamSynchronize", self.stream)


def _release_resources(
    device: CudaDevice, stream: int, input_ready: object, scope_done: object, addresses: set[int]
) -> None:
    # After a fork or a device fault every driver call fails, and a finalizer cannot report it.
    with suppress(DeviceError):
        call_driver("cuCtxPushCurrent", device.context)
        try:
            call_driver("cuEventSynchronize", scope_done)
            for address in addresses:
                call_driver("cuMemFree", address)
            call_driver("cuEventDestroy", input_ready)
            call_driver("cuEventDestroy", scope_done)
            call_driver("cuStreamDestroy", stream)
        finally:
            call_driver("cuCtxPopCurrent")
