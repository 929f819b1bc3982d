"""The description of one pass over a frame, which every backend can compile and run."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from figureground._backend.kernel_input import KernelInput
from figureground._backend.pixel_loaders import Observation
from figureground._backend.tiling import Tile, TileLayout
from figureground._jit.simd import MaskVector, jit_inline
from figureground.frame import Mask

type Stage[ResultT] = Callable[[Any, Any, Tile, Observation], ResultT]
"""An inlined function of `(buffers, params, tile, observation)`."""


class KernelPass(NamedTuple):
    """The stages of one pass over a frame, and the buffers that they access.

    Every stage is optional, and takes `(buffers, params, tile, observation)`. `buffers` is a flat
    named tuple of arrays. `params` is a tuple of scalars, which may be nested.

    A stage may write only the pixels of its own tile, and must not read what the stages of other
    tiles write in the same pass. The result is therefore independent of the order of the tiles.
    For each tile, the stages run in the order in which they are listed here.
    """

    reads: tuple[str, ...]
    """The fields of `buffers` whose contents at the start of the pass affect its results."""
    writes: tuple[str, ...]
    """The fields of `buffers` that the pass may change.

    In a host buffer that is not also in `reads`, the elements that the pass skips become undefined.
    """
    process: Stage[None] | None = None
    """Runs on every tile."""
    classify: Stage[MaskVector] | None = None
    """Runs on every tile, and returns its foreground mask. It excludes `process`."""
    update: Stage[None] | None = None
    """Runs on the tiles of each group in `update_groups`."""
    prepare_update: Stage[None] | None = None
    """Runs on the tiles of the group after each one in `update_groups`."""

    @property
    def stages(self) -> tuple[Stage[Any], ...]:
        """The four stages in order, with a no-op for each one that is missing."""
        stages = self.process, self.classify, self.update, self.prepare_update
        return tuple(stage or _skip_tile for stage in stages)


@jit_inline
def _skip_tile(buffers: object, params: object, tile: Tile, observation: Observation) -> None:
    pass


class PassInvocation(NamedTuple):
    """A kernel pass, with the arguments of one execution."""

    kernel_pass: KernelPass
    buffers: Any
    params: tuple[Any, ...]
    """Every invocation of a pass must have the same scalar types here."""
    kernel_input: KernelInput
    layout: TileLayout
    mask: Mask
    """The H×W output of `classify`, or an empty array if the pass has no such stage."""
    update_groups: range = range(0)
    """The groups to update, modulo `layout.group_count`."""

    @property
    def specialization_key(self) -> Hashable:
        """A value that is equal for invocations that one compiled kernel can run."""
        return (
            self.kernel_pass,
            self.kernel_input.format_key,
            self.layout.compile_time_fields,
            len(self.mask) > 0,
            *[buffer.dtype for buffer in self.buffers],
        )

    def validate(self) -> None:
        """Raise `TypeError` if the arguments do not fit the pass. Call this before compiling."""
        kernel_pass = self.kernel_pass
        if unknown := {*kernel_pass.reads, *kernel_pass.writes} - {*self.buffers._fields}:
            raise TypeError(f"the pass declares {sorted(unknown)}, which are not in buffers")
        if _contains_array(self.params):
            raise TypeError("params must contain only scalars; pass arrays in buffers")
        if kernel_pass.classify and kernel_pass.process:
            raise TypeError("a pass with a classify stage cannot have a process stage")
        if (kernel_pass.classify is not None) != (len(self.mask) > 0):
            raise TypeError("mask must be given if and only if the pass has a classify stage")


def _contains_array(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(_contains_array, value))
    return isinstance(value, np.ndarray)
