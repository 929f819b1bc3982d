"""Writers for video, images and tables, and functions that draw masks, objects and depth.

`figureground.run` uses these to write its outputs. They can also be called from a custom loop.
"""

from collections.abc import Callable
from pathlib import Path

from figureground._config.run import RunOptions
from figureground.outputs.annotation import OverlayWriter, draw_findings, draw_mask
from figureground.outputs.base import OutputTarget, Sink
from figureground.outputs.clips import ClipWriter
from figureground.outputs.display import colorize_depth, render_depth, render_frame
from figureground.outputs.image_writer import ImageWriter
from figureground.outputs.masks import make_mask_writer
from figureground.outputs.table_schemas import (
    CountTableWriter,
    EventTableWriter,
    MotTableWriter,
    ObjectTableWriter,
)
from figureground.outputs.table_writer import TableWriter
from figureground.outputs.validation import validate_output_targets
from figureground.outputs.video import H264, LOSSLESS_GRAY, VideoWriter

__all__ = [
    "H264",
    "LOSSLESS_GRAY",
    "OUTPUTS",
    "ImageWriter",
    "OutputTarget",
    "Sink",
    "TableWriter",
    "VideoWriter",
    "colorize_depth",
    "draw_findings",
    "draw_mask",
    "render_depth",
    "render_frame",
    "validate_output_targets",
]

OUTPUTS: dict[str, Callable[[Path, float, RunOptions], OutputTarget]] = {
    "masks": lambda path, fps, options: make_mask_writer(path, fps, options.threads),
    "overlay": lambda path, fps, options: OverlayWriter(path, fps, options.threads),
    "background": lambda path, *_: ImageWriter(path),
    "objects": lambda path, _, options: ObjectTableWriter(path, options.max_objects, options.scale),
    "mot": lambda path, *_: MotTableWriter(path),
    "events": lambda path, *_: EventTableWriter(path),
    "counts": lambda path, *_: CountTableWriter(path),
    "clips": lambda path, fps, options: ClipWriter(path, fps, options.padding, options.threads),
    "save_model": lambda path, *_: OutputTarget(path),
}
"""A factory for each output option of `run`. Its arguments are the path, the frame rate to assume
for frames that have no timestamp, and the run's options."""
