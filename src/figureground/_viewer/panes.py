"""Render and encode the images on the page. A pane is one function and one entry of `PANES`."""

import io
import json
import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import PIL.Image

from figureground._subtractor import Subtractor
from figureground._viewer.session import FrameSnapshot, Session
from figureground.frame import Frame, Image
from figureground.outputs import colorize_depth, draw_mask, render_frame
from figureground.outputs.annotation import get_track_color
from figureground.outputs.display import make_palette
from figureground.runs.runner import get_bgr_background

# In pixels, by size name. Images are subsampled by an integer stride, which needs no copy.
MAX_SIDE_LENGTHS = {"large": 1400, "small": 420}
JPEG_QUALITY = 85

# The discontinuity between levels 127 and 128 marks the foreground threshold, a score of 0.5.
SCORE_PALETTE = make_palette(
    {0: "070b1a", 60: "13244d", 127: "3a6fb0", 128: "e8563f", 255: "fff3a8"}
)

type Subsample = Callable[[Image], Image]


def _draw_frame(_: Subtractor, snapshot: FrameSnapshot, subsample: Subsample) -> Image:
    return draw_mask(subsample(render_frame(snapshot.frame)), subsample(snapshot.mask))


def _draw_mask(_: Subtractor, snapshot: FrameSnapshot, subsample: Subsample) -> Image:
    return subsample(snapshot.mask)


def _draw_depth(_: Subtractor, snapshot: FrameSnapshot, subsample: Subsample) -> Image:
    depth = snapshot.frame.depth
    if depth is None:
        depth = np.zeros(snapshot.mask.shape, np.uint16)
    return colorize_depth(subsample(depth))


def _draw_background(subtractor: Subtractor, _: FrameSnapshot, subsample: Subsample) -> Image:
    color, depth = get_bgr_background(subtractor)
    if color is None:
        assert depth is not None, "a model has color or depth"
        return colorize_depth(subsample(depth))
    return render_frame(Frame(color=subsample(color)))


def _draw_score(subtractor: Subtractor, snapshot: FrameSnapshot, subsample: Subsample) -> Image:
    score = subsample(subtractor.score(snapshot.frame))
    return SCORE_PALETTE.take((score * 255.99).astype(np.uint8), axis=0)


class Pane(NamedTuple):
    draw: Callable[[Subtractor, FrameSnapshot, Subsample], Image]
    """Returns a uint8 image, gray or BGR."""
    reads_model: bool = False
    """Whether `draw` uses the subtractor. It then holds `Session.lock`, blocking the pipeline."""
    is_lossless: bool = False


PANES = {
    "frame": Pane(_draw_frame),
    "mask": Pane(_draw_mask, is_lossless=True),
    "depth": Pane(_draw_depth),
    "background": Pane(_draw_background, reads_model=True),
    "score": Pane(_draw_score, reads_model=True),
}


def render_pane(session: Session, pane: Pane, max_side_length: int) -> bytes:
    """Return one line of JSON metadata, followed by the pane's latest image as JPEG or PNG."""
    with session.lock if pane.reads_model else nullcontext():
        snapshot = session.snapshot
        stride = math.ceil(max(snapshot.mask.shape) / max_side_length)
        pixels = pane.draw(session.subtractor, snapshot, lambda image: image[::stride, ::stride])
    message = io.BytesIO()
    message.write(json.dumps(_build_metadata(snapshot)).encode() + b"\n")
    if pane.is_lossless:
        _to_pillow(pixels).save(message, "PNG", compress_level=1)
    else:
        _to_pillow(pixels).save(message, "JPEG", quality=JPEG_QUALITY)
    return message.getvalue()


def _to_pillow(image: Image) -> PIL.Image.Image:
    if image.ndim == 2:
        return PIL.Image.fromarray(image)
    height, width, _ = image.shape
    pixels = np.ascontiguousarray(image)
    return PIL.Image.frombuffer("RGB", (width, height), pixels, "raw", "BGR", 0, 1)


def _build_metadata(snapshot: FrameSnapshot) -> dict[str, Any]:
    """The page draws the boxes itself, at screen resolution, in the colors of `--overlay`."""
    return {
        "frame": snapshot.frame.index + 1,
        "tracks": [
            {
                "id": tracked_object.id,
                "box": list(map(float, tracked_object.box)),
                "distance": tracked_object.distance and float(tracked_object.distance),
                "color": get_track_color(tracked_object.id)[::-1],
            }
            for tracked_object in snapshot.objects
        ],
    }
