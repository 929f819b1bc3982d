import ast
import os
import shutil
import subprocess
import sys
from collections import namedtuple
from pathlib import Path
from types import ModuleType
from unittest import mock

import numba
import pytest

from figureground._jit import cache_key
from figureground._jit.cache_key import compute_cache_key

PACKAGE_DIRECTORY = Path(cache_key.__file__).parents[1]

LIBRARY_SOURCE = '''
import enum
import numpy as np
from typing import NamedTuple
from figureground._jit.simd.intrinsics import register_intrinsic

HELP = "a help string"
GAIN = 2.0
OFFSET = 3
LOOKUP = np.arange(2000)
EMITTED = 11

class Record(NamedTuple):
    mean: float
    variance: float = 4.0

class Label(enum.IntEnum):
    SHADOW = 5

def get_constant(): ...

@register_intrinsic(get_constant, lambda: None)
def emit_constant(call):
    return EMITTED

def scale(x, bias=6):
    """A docstring."""
    # A comment.
    def add_one(y):
        return y + 1
    return add_one(x * GAIN) + bias + LOOKUP[x] + Record(x).mean + Label.SHADOW + get_constant()

def run_on_host():
    return 7
'''

KERNEL_SOURCE = """
def make_kernel(stride):
    def process(x):
        return scale(x) + library.OFFSET + stride
    return process

process = make_kernel(8)
"""

# Prints the cache keys of the kernels that several workloads request, without compiling.
PRINT_KEYS_SCRIPT = """
import numba
import numpy as np
import figureground as fg
from figureground._methods import METHODS

class Dispatcher:
    def __init__(self, function, **options):
        print(function.__qualname__)
    def enable_caching(self):
        pass
    def compile(self, signature):
        return lambda *arguments: True

numba.njit = Dispatcher
image = np.zeros((32, 64, 3), np.uint8)
for method in "harville", "harville-fast", "lee":
    fg.Subtractor(method, threads=1).apply(image)
fg.stereo.disparity(image, image, threads=1, check_order=False)
"""


def compute_key_after_edit(old="", new=""):
    assert old in LIBRARY_SOURCE + KERNEL_SOURCE
    library = ModuleType("library")
    # Numba looks up the module of an intrinsic when it is registered.
    with mock.patch.dict(sys.modules, library=library):
        exec(LIBRARY_SOURCE.replace(old, new), vars(library))
    namespace = {"__name__": "kernels", "library": library, "scale": library.scale}
    exec(KERNEL_SOURCE.replace(old, new), namespace)
    return compute_cache_key(namespace["process"], (), "")


def collect_keys(source_directory, hash_seed):
    environment = os.environ | {"PYTHONPATH": str(source_directory), "PYTHONHASHSEED": hash_seed}
    command = [sys.executable, "-c", PRINT_KEYS_SCRIPT]
    return subprocess.check_output(command, env=environment, text=True).split()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param("+ stride", "- stride", id="kernel body"),
        pytest.param("make_kernel(8)", "make_kernel(9)", id="closure variable"),
        pytest.param("x * GAIN", "x / GAIN", id="inlined function"),
        pytest.param("y + 1", "y + 2", id="nested function"),
        pytest.param("bias=6", "bias=7", id="default argument"),
        pytest.param("GAIN = 2.0", "GAIN = 2.5", id="constant value"),
        pytest.param("GAIN = 2.0", "GAIN = 2", id="constant type"),
        pytest.param("OFFSET = 3", "OFFSET = 4", id="module attribute"),
        pytest.param("np.arange(2000)", "np.arange(2000); LOOKUP[1000] = 0", id="array element"),
        pytest.param("variance:", "weight:", id="named tuple field"),
        pytest.param("float = 4.0", "float = 5.0", id="named tuple default"),
        pytest.param("SHADOW = 5", "SHADOW = 6", id="enum member"),
        pytest.param("EMITTED = 11", "EMITTED = 12", id="intrinsic"),
    ],
)
def test_key_changes_with_anything_the_kernel_inlines(old, new):
    assert compute_key_after_edit(old, new) != compute_key_after_edit()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a help string", "another help string"),
        ("A docstring.", "Another docstring."),
        ("# A comment.", "# Two lines\n    # of comment."),
        ("return 7", "return 8"),
    ],
)
def test_key_ignores_what_the_kernel_does_not_inline(old, new):
    assert compute_key_after_edit(old, new) == compute_key_after_edit()


def test_key_changes_with_signature_variant_and_jit_source(monkeypatch):
    def process(_): ...

    def compute_key(argument, variant=""):
        return compute_cache_key(process, (numba.typeof(argument),), variant)

    points = [namedtuple("Point", fields)(1, 2) for fields in ("x y", "y x")]
    keys = [*map(compute_key, [1, 1.0, (1, 2), *points]), compute_key(1, "sm_90")]
    monkeypatch.setattr(cache_key, "_digest_jit_source", lambda: b"edited")
    keys.append(compute_key(1))
    assert len(set(keys)) == len(keys)


def test_project_keys_ignore_help_strings_and_process(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "figureground", ignore=ignore)
    for path in [*package.glob("_config/*.py"), *package.glob("_methods/**/*.py")]:
        with path.open("a", encoding="utf-8") as file:
            file.write('\nHELP = "edited"\n')
    expected = collect_keys(PACKAGE_DIRECTORY.parent, hash_seed="1")
    assert len(expected) >= 6
    assert collect_keys(tmp_path, hash_seed="2") == expected


def list_imported_names(path):
    names = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    return names


def test_no_compiled_code_bypasses_the_key():
    """`_jit` is digested as source, and Numba's own extension API is not followed."""
    annotations = {"figureground.frame.Image", "figureground.frame.Mask"}
    # The last two are host code that defines nothing for kernels.
    allowed_modules = "figureground._jit.", "figureground.errors.", "figureground._atomic_write."
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        is_in_jit = path.is_relative_to(PACKAGE_DIRECTORY / "_jit")
        for name in list_imported_names(path):
            if not is_in_jit:
                assert not name.startswith(("numba.extending", "numba.core.extending")), path
            elif name.startswith("figureground."):
                assert name.startswith(allowed_modules) or name in annotations, path
