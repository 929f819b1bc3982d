"""A thread pool that processes the chunks of one frame in parallel.

The calling thread starts at once, and worker threads join when they wake up: each thread claims
the next chunk from an atomic counter. So no thread waits for one that has not started, and a frame
that takes 0.1 ms still gains from a second core. Numba's own parallel loops are not used because
they abort the process when called from two threads, or after a fork.
"""

import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from figureground._jit.simd.intrinsics import LoweringContext, jit_inline, register_intrinsic

type WorkCounters = NDArray[np.int64]
"""The atomic counters of one `run_parallel` call."""

_COUNTER_COUNT = 3
_CLAIMED_CHUNKS, _FINISHED_CHUNKS, _CALLER_RETURNED = range(_COUNTER_COUNT)

_MAX_SPIN_COUNT = 50_000
"""The limit on the iterations of a busy wait, which take a few tenths of a millisecond in total."""
_POLL_INTERVAL_SECONDS = 5e-5

_CGROUP_CPU_MAX_PATH = Path("/sys/fs/cgroup/cpu.max")


def get_cpu_count() -> int:
    """Return the number of CPUs that the process's affinity mask and cgroup quota allow."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cpu_count = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    # A container's affinity mask lists every CPU of the host. Without a quota, the file has "max".
    with suppress(OSError, ValueError):
        quota, period = map(int, _CGROUP_CPU_MAX_PATH.read_text().split())
        return min(cpu_count, math.ceil(quota / period))
    return cpu_count


def allocate_counters() -> WorkCounters:
    return np.zeros(_COUNTER_COUNT, np.int64)


def _fetch_and_add(counters: WorkCounters, index: int, increment: int) -> int:
    """Atomically add `increment` to `counters[index]`, and return the previous value."""
    counters[index] += increment
    return int(counters[index]) - increment


@register_intrinsic(_fetch_and_add, types.int64)
def _emit_fetch_and_add(call: LoweringContext) -> ir.Value:
    increment = call.get_scalar(2, types.int64)
    address = call.get_address(0, call.get_scalar(1))
    counter = call.builder.bitcast(address, increment.type.as_pointer())
    return call.builder.atomic_rmw("add", counter, increment, "seq_cst")


@jit_inline
def claim_chunk(counters: WorkCounters) -> int:
    """Return the index of the next unclaimed chunk, which may be past the last one."""
    return _fetch_and_add(counters, _CLAIMED_CHUNKS, 1)


@jit_inline
def finish_chunk(counters: WorkCounters) -> None:
    _fetch_and_add(counters, _FINISHED_CHUNKS, 1)


@jit_inline
def spin_until_done(counters: WorkCounters, chunk_count: int, is_worker: bool) -> bool:
    """Busy-wait until all chunks are finished. Return False if `_MAX_SPIN_COUNT` is reached first.

    A worker waits longer, until the calling thread has reacquired the GIL. If the worker took the
    GIL first, the calling thread would sleep, and waking it takes longer than a small frame does.
    """
    index, target = (_CALLER_RETURNED, 1) if is_worker else (_FINISHED_CHUNKS, chunk_count)
    spin_count = 0
    while spin_count < _MAX_SPIN_COUNT and _fetch_and_add(counters, index, 0) < target:
        spin_count += 1
    return spin_count < _MAX_SPIN_COUNT


class _ThreadPool:
    """Daemon threads. `ThreadPoolExecutor` rejects tasks once the main thread has exited."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Return to the state without threads, which is that of a child process after a fork."""
        self._tasks: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._lock = threading.Lock()
        self._thread_count = 0

    def submit_task(self, task: Callable[[], object], worker_count: int) -> None:
        """Queue `task` `worker_count` times, and grow the pool to at least that many threads."""
        with self._lock:
            while self._thread_count < worker_count:
                threading.Thread(target=self._run_tasks, name="figureground", daemon=True).start()
                self._thread_count += 1
        for _ in range(worker_count):
            self._tasks.put(task)

    def _run_tasks(self) -> None:
        while True:
            self._tasks.get()()


_pool = _ThreadPool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


def run_parallel(
    kernel: Callable[..., bool], arguments: tuple[Any, ...], thread_count: int
) -> None:
    """Run `kernel(counters, is_worker, *arguments)` on up to `thread_count` threads.

    `kernel` loops over `claim_chunk` and `finish_chunk`, and returns the result of
    `spin_until_done`. The calling thread takes part, and returns when all chunks are finished.
    """
    counters = allocate_counters()
    try:
        if thread_count > 1:
            _pool.submit_task(lambda: kernel(counters, True, *arguments), thread_count - 1)
    finally:
        # Finish the frame even after Ctrl-C, since workers may already be writing to the model.
        while not kernel(counters, False, *arguments):
            time.sleep(_POLL_INTERVAL_SECONDS)
        counters[_CALLER_RETURNED] = 1
