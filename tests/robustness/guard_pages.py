"""Run every CPU kernel with each of its arrays adjacent to an inaccessible guard page.

    python guard_pages.py WORKLOAD...

An access one byte outside an array's memory kills the process. Each kernel call gets copies of its
arrays, which end at a guard page in the first pass and start at one in the second. On success, the
names of all compiled kernels are printed.
"""

import ctypes
import faulthandler
import mmap
import sys
from functools import cache

import numpy as np

import figureground as fg
from figureground import _regions, stereo
from figureground._jit import compiler
from figureground._methods import METHODS
from figureground._methods.auto import buffers
from figureground.frame import CameraModel, Intrinsics, Planes
from figureground.outputs.canvas import YUV_709, Canvas
from figureground.sources.rgbd.registration import Registration
from figureground.tracking.moments import count_foreground

WIDTHS = range(1, 131)
BUFFER_BYTES = 2**22
PROT_NONE = 0


@cache
def allocate_guarded(_buffer_index):
    """Return a buffer between two guard pages. The same index returns the same buffer."""
    memory = np.frombuffer(mmap.mmap(-1, BUFFER_BYTES + 2 * mmap.PAGESIZE), np.uint8)
    for offset in 0, mmap.PAGESIZE + BUFFER_BYTES:
        page = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(page, ctypes.c_size_t(mmap.PAGESIZE), PROT_NONE) == 0
    return memory[mmap.PAGESIZE : -mmap.PAGESIZE]


def get_accessible_memory(array):
    """Return the bytes that a kernel may access through `array`, and their address.

    A view extends to its base array, so a planar image includes its margins. A structured state
    array does not include the alignment slack of its base.
    """
    while not array.dtype.names and isinstance(array.base, np.ndarray):
        array = array.base
    return array.ravel("K").view(np.uint8), array.ctypes.data


class GuardPageHarness:
    """Patches `compile_kernel` so that each kernel runs on guarded copies of its arrays."""

    def __init__(self):
        self.align_to_end, self.kernel_names = True, set()
        original = compiler.compile_kernel

        def compile_guarded(function, *arguments, **keywords):
            self.kernel_names.add(function.__name__)
            kernel = original(function, *arguments, **keywords)
            return lambda *kernel_arguments: self.call_kernel(kernel, kernel_arguments)

        for name, module in list(sys.modules.items()):
            if name.startswith("figureground.") and vars(module).get("compile_kernel") is original:
                module.compile_kernel = compile_guarded

    def call_kernel(self, kernel, arguments):
        copies = {}
        result = kernel(*self.relocate_arrays(arguments, copies))
        for original, copy in copies.values():
            if original.flags.writeable:
                original[:] = copy
        return result

    def relocate_arrays(self, value, copies):
        """Return `value` with each array, also in nested tuples, replaced by a guarded copy.

        `copies` maps an address to (original, copy), so that views of one buffer still alias.
        """
        if isinstance(value, tuple):
            items = [self.relocate_arrays(item, copies) for item in value]
            return tuple.__new__(type(value), items)
        if not isinstance(value, np.ndarray) or not value.nbytes:
            return value
        original, address = get_accessible_memory(value)
        if address not in copies:
            buffer = allocate_guarded(len(copies))
            copy = buffer[-len(original) :] if self.align_to_end else buffer[: len(original)]
            copy[:] = original
            copies[address] = original, copy
        offset = value.ctypes.data - address
        return np.ndarray(value.shape, value.dtype, copies[address][1], offset, value.strides)


def make_random_color(rng, height, width):
    return rng.integers(0, 256, (height, width, 3), np.uint8)


def make_random_depth(rng, height, width):
    return rng.choice(np.uint16([0, 1000, 3000, 65535]), (height, width))


def run_methods(rng, height, width):
    """Initialize and update each method with foreground on every border, and run diagnostics."""
    background, foreground = (
        make_random_color(rng, height, width),
        make_random_color(rng, height, width),
    )
    hold = np.eye(height, width)
    for name, method in METHODS.items():
        depth = make_random_depth(rng, height, width) if method.uses_depth else None
        subtractor, out = fg.Subtractor(name, threads=1), np.empty((height, width), np.uint8)
        subtractor.apply(background, depth, out=out)
        subtractor.apply(foreground, depth, out=out, hold=hold)
        # Diagnostics use the same pixel loaders and write whole tiles, so few widths suffice.
        if width % 16 in (0, 1):
            subtractor.score()
            subtractor.components()


def run_auto(rng, height, width):
    """Exercise the shadow stage of `auto`, and its resampling at each factor."""
    buffers.MAX_WORKING_PIXELS = buffers.MAX_FINE_WORKING_PIXELS = 1 + height * width // 4 ** (
        width % 5
    )
    wall = make_random_color(rng, height, width) // 16 + 140
    ghost, shaded = wall.copy(), wall.copy()
    ghost[:, width // 2 :], shaded[:, -(width // 3 + 1) :] = 10, 100
    subtractor = fg.Subtractor(threads=1, fps=1, min_area=0, shadows=True)
    for color in ghost, wall, wall, shaded, wall // 2:
        subtractor.apply(color, np.uint16(color[..., 0]) * 20, hold=np.eye(height, width))
    subtractor.score()


def run_formats(rng, height, width):
    """Exercise each pixel loader. All methods share the loaders, so one method is enough."""
    color, depth = make_random_color(rng, height, width), make_random_depth(rng, height, width)
    chroma_planes = [color[::2, ::2, channel].copy() for channel in (1, 2)]
    frames = [
        (color[::-1], depth[::-1]),
        (color, depth / np.float32(1000)),
        (color[..., 0].copy(), depth),
        (color[..., 0].astype(np.uint16), None),
        (color.astype(np.uint16), depth),
        (np.dstack([color, color[..., 0]]), depth),
        (fg.Frame(color=Planes(color[..., 0].copy(), *chroma_planes, False, True, None)), None),
    ]
    for frame in frames:
        fg.Subtractor("harville", threads=1).apply(*frame)


def run_stereo_and_registration(rng, height, width):
    left, right = make_random_color(rng, height, width), make_random_color(rng, height, width)
    if width % 2:
        left, right = (np.dstack([view, view[..., 0]]) for view in (left, right))
    stereo.disparity(left, right, rng.choice([2, 17, 64, 256]), threads=1, check_order=False)

    def make_camera(width, height):
        return CameraModel(Intrinsics(width, width, width / 2, height / 2), width, height)

    pose = np.eye(4)
    pose[:3, 3] = rng.uniform(-0.5, 0.5, 3)
    registration = Registration(make_camera(width, height), make_camera(131 - width, 7), pose)
    registration(make_random_depth(rng, height, width))


def run_tracking(rng, height, width):
    touching_objects = np.full((max(width, 2), width), 255, np.uint8)
    touching_objects[: 2 * width // 3, width // 2] = 0
    speckles = [rng.random((height, width)) < density for density in (0.5, 0.95)]
    stripes = np.arange(width) % 2 == np.zeros((40, 1))
    for mask in touching_objects, *(np.uint8(255) * pattern for pattern in (*speckles, stripes)):
        millimeters = np.where(np.arange(width) < width // 2, 1000, 3000) + np.zeros_like(mask, int)
        depth = np.uint16(millimeters) if width % 2 else np.float32(millimeters / 1000)
        tracker = fg.Tracker(min_area=0.05)
        for variant in mask, mask[::-1, ::-1]:
            tracker.update(variant, fg.Frame(depth=depth))
        count_foreground(mask)
        chroma_planes = np.zeros((2, (len(mask) + 1) // 2, (width + 1) // 2), np.uint8)
        canvas = Canvas([np.zeros_like(mask), *map(np.copy, chroma_planes)], YUV_709)
        canvas.tint_mask(mask, (0, 0, 0), (0, 0, 0), 1 + width % 3)
        _regions.clean_mask(mask, 5, 5)


def run_overrun(rng, height, width):
    """Read one byte out of bounds, as a positive control for the guard pages."""
    read_past_end(np.zeros(width, np.uint8))


@compiler.kernel
def read_past_end(array):
    return array[len(array)]


WORKLOADS = {
    "methods": run_methods,
    "auto": run_auto,
    "formats": run_formats,
    "depth": run_stereo_and_registration,
    "tracking": run_tracking,
    "overrun": run_overrun,
}

if __name__ == "__main__":
    faulthandler.enable()
    harness, rng = GuardPageHarness(), np.random.default_rng(0)
    for harness.align_to_end in True, False:
        for width in WIDTHS:
            for name in sys.argv[1:]:
                WORKLOADS[name](rng, rng.choice([1, 2, 15, 16, 17, 33]), width)
    print(*harness.kernel_names)
