"""The key under which a compiled kernel is cached on disk.

Numba invalidates a cached kernel when the kernel's own file changes, but not when a function or a
constant that it inlines from another file does. So the key is a digest of everything that can
reach the machine code:

- the bytecode of the kernel, and of every function reachable through its globals and closure;
- the values of the constants that those functions read, wherever they are defined;
- the argument types, including the field names of named tuples;
- the source of this package, which holds the intrinsics and the compiler options.

Other edits, such as to a help string or to host code, leave the key unchanged.
"""

import hashlib
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types

from figureground._jit.simd.intrinsics import EMITTERS

_LIBRARY_PACKAGES = sys.stdlib_module_names | {"llvmlite", "numba", "numba_cuda", "numpy"}
_JIT_PACKAGE = __name__.rpartition(".")[0]


def compute_cache_key(
    function: Callable[..., Any], signature: tuple[types.Type, ...], variant: str
) -> str:
    """Return the name of `function` with a digest of everything that its machine code depends on.

    `variant` describes any further input to the compilation, such as the target GPU.
    """
    tokens = _DependencyWalker().describe_value((function, signature, variant))
    digest = hashlib.sha256(_digest_jit_source() + "\0".join(tokens).encode())
    return f"{function.__name__}_{digest.hexdigest()[:16]}"


@cache
def _digest_jit_source() -> bytes:
    paths = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


def _is_identified_by_name(module_name: str | None) -> bool:
    """Return whether the module is in a library, or in this package, whose source is digested."""
    name = module_name or ""
    return name.partition(".")[0] in _LIBRARY_PACKAGES or f"{name}.".startswith(f"{_JIT_PACKAGE}.")


class _DependencyWalker:
    """Serializes a value and all that it references to strings that are equal in every process."""

    def __init__(self) -> None:
        self._visit_order: dict[object, int] = {}

    def describe_value(self, value: Any, attribute_names: tuple[str, ...] = ()) -> Iterator[str]:
        """Yield tokens for `value`. For a module, only `attribute_names` are followed."""
        if isinstance(value, ModuleType):
            yield from self._describe_module(value, attribute_names)
        elif isinstance(value, type):
            yield from self._describe_class(value)
        elif isinstance(value, types.BaseTuple):
            # Numba's name for a named tuple type omits the field names.
            yield from self.describe_value((getattr(value, "instance_class", None), *value))
        elif isinstance(value, tuple | list):
            yield from self._describe_class(type(value))
            yield str(len(value))
            for item in value:
                yield from self.describe_value(item)
        elif isinstance(value, dict):
            yield from self.describe_value(list(value.items()))
        elif isinstance(value, set | frozenset):
            yield repr(sorted(map(repr, value)))
        elif isinstance(value, np.ndarray):
            yield f"{value.dtype!r} {value.shape} {value.tobytes().hex()}"
        elif isinstance(function := getattr(value, "py_func", value), FunctionType):
            yield from self._describe_function(function)
        else:
            # A repr that contains an address causes a cache miss, never a stale hit.
            yield repr(value)

    def _describe_module(self, module: ModuleType, names: tuple[str, ...]) -> Iterator[str]:
        yield module.__name__
        if not _is_identified_by_name(module.__name__) and (module, names) not in self._visit_order:
            self._visit_order[module, names] = len(self._visit_order)
            yield from self._describe_names(vars(module), names)

    def _describe_class(self, cls: type) -> Iterator[str]:
        yield f"{cls.__module__}.{cls.__qualname__}"
        # Kernels can use the fields of a named tuple and the members of an enum.
        for attribute in "_fields", "_field_defaults", "__members__":
            yield repr(getattr(cls, attribute, None))

    def _describe_function(self, function: FunctionType) -> Iterator[str]:
        if function in self._visit_order:
            yield f"#{self._visit_order[function]}"
            return
        self._visit_order[function] = len(self._visit_order)
        yield f"{function.__module__}.{function.__qualname__}"
        if _is_identified_by_name(function.__module__):
            return
        if function in EMITTERS:
            yield from self._describe_function(EMITTERS[function])
            return
        names: list[str] = []
        for code in _iter_code_objects(function.__code__):
            names += code.co_names
            yield f"{code.co_code.hex()} {code.co_names} {code.co_varnames} {code.co_freevars}"
            for constant in code.co_consts:
                is_docstring = constant is function.__doc__
                if not isinstance(constant, CodeType):
                    yield from self.describe_value(None if is_docstring else constant)
        yield from self.describe_value((function.__defaults__, function.__kwdefaults__))
        for cell in function.__closure__ or ():
            yield from self.describe_value(cell.cell_contents, tuple(names))
        yield from self._describe_names(function.__globals__, tuple(names))

    def _describe_names(self, namespace: dict[str, Any], names: tuple[str, ...]) -> Iterator[str]:
        for name in names:
            if name in namespace:
                yield name
                yield from self.describe_value(namespace[name], names)


def _iter_code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and the code objects of the functions nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_code_objects(constant)
