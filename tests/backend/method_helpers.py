"""Input that exercises every kernel pass, and the list of those passes."""

import sys
from functools import cache

import numpy as np

import figureground as fg
from figureground import scenes
from figureground._backend.grid_pass import GridPass
from figureground._backend.kernel_pass import KernelPass
from figureground._methods import METHODS


@cache
def render_ghost_clip():
    """Return 75×50 frames with a ghost and an illumination change. Rows end in a partial tile."""
    frames = list(scenes.make("ghost", size=(75, 50), fps=5))[:70]
    gains = [1.0] * 55 + [0.6] * 15
    return [
        ((frame.color * gain).astype(np.uint8), frame.depth)
        for frame, gain in zip(frames, gains, strict=True)
    ]


def select_inputs(method, clip):
    """Return the (color, depth) pairs of `clip`, without depth if `method` rejects it."""
    return [(color, depth if METHODS[method].uses_depth else None) for color, depth, *_ in clip]


def run_auto_on_large_frames(**settings):
    """Reach the passes for shadows and for downsampled frames. Return the masks and the model."""
    subtractor = fg.Subtractor(fps=5, shadows=True, **settings)
    frames = [[image.repeat(5, 0).repeat(5, 1) for image in frame] for frame in render_ghost_clip()]
    hold = np.tri(250, 375, -200)
    masks = [subtractor.apply(*frame, hold=hold) for frame in frames[20:36:4]]
    return np.array(masks), subtractor


def list_kernel_passes():
    """Return every pass that a method's module or class defines."""
    modules = [
        module for name, module in sys.modules.items() if name.startswith("figureground._methods.")
    ]
    values = [value for scope in (*modules, *METHODS.values()) for value in vars(scope).values()]
    return {value for value in values if isinstance(value, KernelPass | GridPass)}
