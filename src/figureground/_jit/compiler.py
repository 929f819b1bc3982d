"""Compilation of Python functions to CPU kernels, which are cached on disk."""

import gc
import inspect
import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from types import FunctionType
from typing import Any, Concatenate

import numba
import numpy as np
from numba import types
from numba._dispatcher import compute_fingerprint
from numba.core.compiler_lock import global_compiler_lock

from figureground._jit.cache_key import compute_cache_key
from figureground._jit.simd.intrinsics import JIT_OPTIONS
from figureground._jit.thread_pool import WorkCounters, allocate_counters, run_parallel

_dispatchers: list[object] = []
"""Keeps the kernels alive: machine code is freed together with its dispatcher."""

_is_gc_paused = False


def _get_numba_type(value: object) -> types.Type:
    """Return an argument's Numba type. Arrays get layout "A", so one kernel serves all views."""
    if isinstance(value, np.ndarray):
        return types.Array(numba.from_dtype(value.dtype), value.ndim, "A")
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_get_numba_type(item) for item in value], type(value))
    return numba.typeof(value)


@contextmanager
def _pause_gc() -> Iterator[None]:
    """Disable the garbage collector, whose passes would take a tenth of a cold start.

    The collector's state is process-wide, so only one thread at a time may save and restore it.
    Numba's compiler lock serializes compilation anyway.
    """
    global _is_gc_paused
    with global_compiler_lock:
        if not gc.isenabled():
            yield
            return
        try:
            _is_gc_paused = True
            gc.disable()
            yield
        finally:
            gc.enable()
            _is_gc_paused = False


def _resume_gc_after_fork() -> None:
    """The thread that paused the collector does not exist in the child process."""
    global _is_gc_paused
    if _is_gc_paused:
        gc.enable()
        _is_gc_paused = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_gc_after_fork)


def compile_kernel(
    function: Callable[..., Any], example: tuple[object, ...], variant: str = ""
) -> Callable[..., Any]:
    """Compile `function` for the types of the arguments in `example`, or load it from the cache.

    The result releases the GIL, and takes only positional arguments. It does not check their types:
    the caller must do that, or use `kernel`. `variant` is added to the cache key.
    """
    signature = tuple(map(_get_numba_type, example))
    renamed = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    # A unique name gives each kernel its own cache files, so concurrent processes cannot mix them.
    renamed.__qualname__ = compute_cache_key(function, signature, variant)
    dispatcher = numba.njit(renamed, nogil=True, **JIT_OPTIONS)
    # Without a writable cache directory, each process compiles the kernel again.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    with _pause_gc():
        try:
            entry_point: Callable[..., Any] = dispatcher.compile(signature)
        except OSError:
            # The cache's disk is full. The dispatcher retains the kernel that it failed to save.
            entry_point = dispatcher.compile(signature)
    _dispatchers.append(dispatcher)
    return entry_point


def _fingerprint_each_argument(args: tuple[Any, ...]) -> Hashable:
    """Like `compute_fingerprint`, but faster if `args` contains named tuples.

    Numba would spend most of the time on their field names, so the class stands in for them.
    """
    return tuple(
        [
            (type(arg), compute_fingerprint(arg[:]))
            if isinstance(arg, tuple)
            else compute_fingerprint(arg)
            for arg in args
        ]
    )


class _Specializations:
    """The compiled versions of one function: one for each combination of argument types.

    Attributes
    ----------
    fingerprint_arguments
        Returns a key for the types of the arguments, many times faster than Numba infers them.
    by_fingerprint
        The entry point for each such key that has occurred.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.fingerprint_arguments: Callable[[tuple[Any, ...]], Hashable] = compute_fingerprint
        self.by_fingerprint: dict[Hashable, Callable[..., Any]] = {}
        self._function = function
        self._by_signature: dict[tuple[types.Type, ...], Callable[..., Any]] = {}

    def bind_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """Return all arguments in positional order, with the defaults filled in."""
        if not kwargs and len(args) == self._function.__code__.co_argcount:
            return args
        bound = inspect.signature(self._function).bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.args

    def get_entry_point(self, args: tuple[Any, ...]) -> Callable[..., Any]:
        """Return the kernel for the types of `args`, and compile it if there is none yet."""
        if entry_point := self.by_fingerprint.get(self.fingerprint_arguments(args)):
            return entry_point
        # Fingerprints include array layout and writability, so several share one signature.
        signature = tuple(map(_get_numba_type, args))
        with global_compiler_lock:
            if signature not in self._by_signature:
                self._by_signature[signature] = compile_kernel(self._function, args)
            # One function returns bytes and the other a tuple, so their keys cannot collide.
            if any(isinstance(arg, tuple) for arg in args):
                self.fingerprint_arguments = _fingerprint_each_argument
            entry_point = self._by_signature[signature]
            self.by_fingerprint[self.fingerprint_arguments(args)] = entry_point
        return entry_point


def kernel[**Params, Result](function: Callable[Params, Result]) -> Callable[Params, Result]:
    """Decorate a function so that it is compiled on first use for each set of argument types.

    Arguments may be numbers, arrays in native byte order, and tuples of those. An `int` and a
    `float` are different types, so convert at the call site to avoid a second compilation.
    """
    specializations = _Specializations(function)
    by_fingerprint = specializations.by_fingerprint

    @wraps(function)
    def call_kernel(*args: Params.args, **kwargs: Params.kwargs) -> Result:
        result: Result
        # A known fingerprint also implies the right number of arguments.
        entry_point = by_fingerprint.get(specializations.fingerprint_arguments(args))
        if entry_point is not None and not kwargs:
            result = entry_point(*args)
        else:
            arguments = specializations.bind_arguments(args, kwargs)
            result = specializations.get_entry_point(arguments)(*arguments)
        return result

    return call_kernel


def parallel_kernel[**Params](
    function: Callable[Concatenate[WorkCounters, bool, Params], bool],
) -> Callable[Concatenate[int, Params], None]:
    """Like `kernel`, for a function that `run_parallel` executes.

    The decorated function takes a thread count instead of its first two parameters.
    """
    specializations = _Specializations(function)
    example_prefix = allocate_counters(), False

    def call_kernel(thread_count: int, /, *args: Params.args, **kwargs: Params.kwargs) -> None:
        arguments = specializations.bind_arguments(example_prefix + args, kwargs)
        run_parallel(specializations.get_entry_point(arguments), arguments[2:], thread_count)

    return call_kernel
