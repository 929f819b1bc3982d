"""The demo: run the default method on a simulated scene, and write a video and its score."""

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

from figureground import scenes
from figureground._atomic_write import write_atomically
from figureground._subtractor import Subtractor
from figureground.evaluation.metrics import FOREGROUND, Counts
from figureground.evaluation.reporting import validate_output_paths, write_json
from figureground.frame import Image, Mask
from figureground.outputs import VideoWriter, colorize_depth, render_frame

_FILENAMES = {"video": "demo.mp4", "image": "demo.png", "score": "score.json"}
_CAPTION_HEIGHT, _PANEL_MARGIN = 28, 4
_BACKGROUND_RGB, _TEXT_RGB = (24, 26, 32), (236, 238, 242)
# The extent of the demo's room. The color map's default range would show little contrast.
_DEPTH_RANGE_MM = 2500, 7000


class DemoResult(NamedTuple):
    method: str
    frame_count: int
    counts: Counts
    output_paths: dict[str, Path]


def run_demo(
    output_directory: str | os.PathLike[str],
    *,
    force: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> DemoResult:
    """Write a side-by-side video, one frame of it as a PNG, and the score as JSON."""
    paths = {name: Path(output_directory, filename) for name, filename in _FILENAMES.items()}
    validate_output_paths(paths, force=force)
    scene, subtractor, counts = scenes.make("demo"), Subtractor(), Counts()
    with VideoWriter(paths["video"], scene.fps) as video:
        for frame in scene:
            mask = subtractor.apply(frame)
            mask_caption = f"Found by {subtractor.method}"
            if frame.index in scene.scored:
                counts += Counts.of(mask, frame.truth)
            if counts.f_measure is not None:
                mask_caption += f"  (F so far {counts.f_measure:.2f})"
            montage = _make_montage(_render_panels(frame, mask, mask_caption))
            video.write(np.ascontiguousarray(np.asarray(montage)[..., ::-1]), frame.time)
            if frame.index == scene.get_frame_index(scene.moments["poster"]):
                _save_indexed_png(montage, paths["image"])
            if progress:
                progress(frame.index + 1, len(scene))

    settings = subtractor.settings.model_dump(mode="json")
    score = {"method": subtractor.method, **counts.compute_metrics(), "counts": asdict(counts)}
    write_json(paths["score"], {**score, "settings": settings})
    return DemoResult(subtractor.method, len(scene), counts, paths)


def _render_panels(frame: scenes.SceneFrame, mask: Mask, mask_caption: str) -> dict[str, Image]:
    """Return RGB or grayscale images, by caption."""
    depth_bgr = colorize_depth(np.asarray(frame.depth), _DEPTH_RANGE_MM)
    return {
        "Color": render_frame(frame)[..., ::-1],
        "Depth (black: invalid)": depth_bgr[..., ::-1],
        mask_caption: mask,
        "Ground truth": (frame.truth == FOREGROUND) * np.uint8(255),
    }


def _make_montage(panels: Mapping[str, Image]) -> PIL.Image.Image:
    """Place the panels in a row, each below its caption."""
    height, width = next(iter(panels.values())).shape[:2]
    stride = width + _PANEL_MARGIN
    size = (len(panels) * stride + _PANEL_MARGIN, _CAPTION_HEIGHT + height + _PANEL_MARGIN)
    montage = PIL.Image.new("RGB", size, _BACKGROUND_RGB)
    draw, font = PIL.ImageDraw.Draw(montage), PIL.ImageFont.load_default(16)
    for index, (caption, image) in enumerate(panels.items()):
        left = _PANEL_MARGIN + index * stride
        montage.paste(PIL.Image.fromarray(image), (left, _CAPTION_HEIGHT))
        position = left + _PANEL_MARGIN, _CAPTION_HEIGHT / 2
        draw.text(position, caption, _TEXT_RGB, font, anchor="lm")
    return montage


def _save_indexed_png(image: PIL.Image.Image, path: Path) -> None:
    """Quantizing to a palette halves the file size, because sensor noise compresses poorly."""
    with write_atomically(path) as file:
        image.quantize(method=PIL.Image.Quantize.MAXCOVERAGE, kmeans=200).save(file, "PNG")
