"""A fake CUDA driver that uses host memory.

Its streams run no work until the host waits for them, so a missing dependency between streams gives
wrong data deterministically. A module is a kernel emulator instead of machine code.
"""

import ctypes
from collections import defaultdict, deque
from itertools import count

import numpy as np
from cuda.bindings import driver as real_driver

COMPUTE_CAPABILITY = 9, 0


class FakeStream:
    def __init__(self):
        self.pending, self.enqueued_count = deque(), 0

    def enqueue(self, work):
        self.pending.append(work)
        self.enqueued_count += 1

    def run_until(self, enqueued_count):
        while self.enqueued_count - len(self.pending) < enqueued_count:
            self.pending.popleft()()


class FakeDriver:
    """Implements each driver function `cuSomeName` as the method `some_name`, and logs calls."""

    def __init__(self):
        self.handles = count(100)
        self.streams, self.events = defaultdict(FakeStream), {}
        self.memory, self.other_device_addresses = {}, set()
        self.context_depth, self.calls = 0, []

    def __getattr__(self, name):
        if not name.startswith("cu"):
            return getattr(real_driver, name)
        assert hasattr(real_driver, name)

        def call_function(*arguments):
            self.calls.append((name, *arguments))
            assert self.context_depth or name.startswith(("cuInit", "cuDevice", "cuCtx")), (
                "no context"
            )
            snake_case = "".join(f"_{c.lower()}" if c.isupper() else c for c in name[2:])
            return real_driver.CUresult.CUDA_SUCCESS, getattr(self, snake_case[1:])(*arguments)

        return call_function

    def _return_zero(self, *_):
        return 0

    init = device_get = device_primary_ctx_retain = ctx_get_current = _return_zero
    event_destroy = stream_destroy = _return_zero

    def device_get_attribute(self, attribute, device):
        return COMPUTE_CAPABILITY[attribute.name.endswith("MINOR")]

    def ctx_push_current(self, context):
        self.context_depth += 1

    def ctx_pop_current(self):
        self.context_depth -= 1

    def pointer_get_attribute(self, attribute, address):
        return int(address in self.other_device_addresses)

    def mem_alloc(self, size):
        memory = np.full(size + 256, 0xA5, np.uint8)
        address = memory.ctypes.data + -memory.ctypes.data % 256
        self.memory[address] = memory
        return address

    def mem_free(self, address):
        del self.memory[address]

    def _copy_memory(self, target, source, size, stream):
        self.streams[stream].enqueue(lambda: ctypes.memmove(target, source, size))

    memcpy_hto_d_async = memcpy_dto_h_async = _copy_memory

    def memset_d8_async(self, target, byte, size, stream):
        self.streams[stream].enqueue(lambda: ctypes.memset(target, byte, size))

    def stream_create(self, flags):
        return next(self.handles)

    def stream_synchronize(self, stream):
        self.streams[stream].run_until(self.streams[stream].enqueued_count)

    def stream_wait_event(self, stream, event, flags):
        source, enqueued_count = self.events[event]
        self.streams[stream].enqueue(lambda: source.run_until(enqueued_count))

    def event_create(self, flags):
        event = next(self.handles)
        self.events[event] = FakeStream(), 0
        return event

    def event_record(self, event, stream):
        self.events[event] = self.streams[stream], self.streams[stream].enqueued_count

    def event_synchronize(self, event):
        source, enqueued_count = self.events[event]
        source.run_until(enqueued_count)

    def module_load_data(self, code):
        return code

    def module_get_function(self, module, name):
        return module

    def launch_kernel(self, kernel, *arguments):
        grid, block, (_, stream, pointers, _) = arguments[:3], arguments[3:6], arguments[6:]
        assert min(*grid, *block) > 0 and max(grid[1:]) < 2**16 and np.prod(block) <= 1024
        addresses = (ctypes.c_void_p * kernel.parameter_count).from_address(pointers)
        parameters = [ctypes.string_at(address, 8) for address in addresses]
        self.streams[stream].enqueue(lambda: kernel(grid, block, parameters))
