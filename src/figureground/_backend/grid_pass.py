"""A pass over a grid of any size, for stages that address pixels and buffers themselves."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from figureground._backend.kernel_input import KernelInput
from figureground._backend.pixel_loaders import ColorLoader, DepthLoader, InputBuffers
from figureground.frame import Mask


class FrameAccess(NamedTuple):
    """The frame that a stage may load pixels from, and the mask that it may store to."""

    load_color: ColorLoader
    load_depth: DepthLoader
    inputs: InputBuffers
    mask: Mask


class GridTile(NamedTuple):
    step: int
    y: int
    x: int
    """The tile's first column, a multiple of the lane count."""


class GridPass(NamedTuple):
    """A stage that runs on every tile of a grid. `KernelPass` describes `reads` and `writes`.

    The pass has one or more steps, each with its own grid. A step sees all results of the earlier
    ones. Within a step, no tile may read what another tile writes.
    """

    stage: Callable[[Any, Any, FrameAccess, GridTile], None]
    """An inlined function of `(buffers, params, frame, tile)`."""
    reads: tuple[str, ...]
    writes: tuple[str, ...]


class GridInvocation(NamedTuple):
    """A grid pass, with the arguments of one execution."""

    kernel_pass: GridPass
    buffers: Any
    params: tuple[Any, ...]
    kernel_input: KernelInput
    extents: NDArray[np.int64]
    """The number of rows and of columns in each step."""
    mask: Mask

    @property
    def specialization_key(self) -> Hashable:
        """A value that is equal for invocations that one compiled kernel can run."""
        return self.kernel_pass, self.kernel_input.format_key


def make_extents(*sizes: tuple[int, int]) -> NDArray[np.int64]:
    return np.array(sizes, np.int64)
