"""Drawing of masks, tracked objects, zones and lines on frames, and the overlay video."""

import math
from functools import lru_cache
from pathlib import Path
from typing import override

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from figureground._av_frames import BT709, get_plane_views
from figureground._config.tracking import Point
from figureground.frame import Frame, Image, Mask
from figureground.outputs.base import Sink
from figureground.outputs.canvas import YUV_601, YUV_709, BgrColor, Canvas, SparseOverlay, Sprite
from figureground.outputs.display import render_frame
from figureground.outputs.video import VideoWriter
from figureground.tracking import Findings, Zones

# Magenta is rare in real scenes, and yellow is bright enough to survive 4:2:0 subsampling.
TINT_COLOR = (255, 0, 255)
OUTLINE_COLOR = (0, 255, 255)
ZONE_COLOR = (255, 220, 60)
IGNORED_ZONE_COLOR = (170, 170, 170)
LINE_COLOR = (255, 255, 255)
TRACK_COLORS = (
    *((110, 230, 80), (60, 165, 255), (255, 180, 110)),
    *((140, 130, 255), (200, 235, 90), (255, 150, 205)),
)

# Line thickness and font size are proportional to the image height.
ROWS_PER_OUTLINE_PIXEL = 540
ROWS_PER_LINE_PIXEL = 270
ROWS_PER_FONT_PIXEL = 32
MIN_FONT_SIZE = 10


def draw_mask(bgr: Image, mask: Mask) -> Image:
    """Tint the foreground, and outline it along the inside of its contour.

    Parameters
    ----------
    bgr
        H×W×3 uint8. It is not modified.
    mask
        H×W, with 255 for foreground.

    Returns
    -------
    numpy.ndarray
        An annotated copy of `bgr`.
    """
    annotated = bgr.copy()
    _paint_mask(Canvas.from_bgr(annotated), mask)
    return annotated


def draw_findings(bgr: Image, findings: Findings) -> Image:
    """Draw the zones and lines, and each object's bounding box, ID and distance.

    Parameters
    ----------
    bgr
        H×W×3 uint8. It is not modified.
    findings
        The result of `Monitor.update` for the same frame.

    Returns
    -------
    numpy.ndarray
        An annotated copy of `bgr`.
    """
    annotated = bgr.copy()
    _paint_findings(Canvas.from_bgr(annotated), findings)
    return annotated


def get_track_color(track_id: int | None) -> BgrColor:
    """Return the color of a track's box. The colors repeat cyclically."""
    return TRACK_COLORS[((track_id or 0) - 1) % len(TRACK_COLORS)]


class OverlayWriter(Sink):
    """Writes the input video with the mask and the findings drawn on it, for visual inspection."""

    def __init__(self, path: Path, fps: float, threads: int | None = None) -> None:
        super().__init__(path)
        self._video = VideoWriter(path, fps, threads=threads)

    @override
    def write(self, frame: Frame | None, mask: Mask | None, findings: Findings | None) -> None:
        assert frame is not None and mask is not None, "needs_images is True"
        video_frame = self._video.convert_image(frame.planes or render_frame(frame))
        transforms = YUV_709 if video_frame.colorspace == BT709 else YUV_601
        canvas = Canvas(get_plane_views(video_frame), transforms)
        _paint_mask(canvas, mask)
        if findings is not None:
            _paint_findings(canvas, findings)
        self._video.encode_frame(video_frame, frame.time)

    @override
    def close(self) -> None:
        self._video.close()


def _paint_mask(canvas: Canvas, mask: Mask) -> None:
    thickness = _compute_thickness(len(mask), ROWS_PER_OUTLINE_PIXEL)
    canvas.tint_mask(mask, TINT_COLOR, OUTLINE_COLOR, thickness)


def _paint_findings(canvas: Canvas, findings: Findings) -> None:
    zones = findings.zones
    if zones.watched or zones.ignored or zones.lines:
        canvas.draw_overlay(_render_zones(zones, canvas.width, canvas.height))
    thickness = _compute_thickness(canvas.height, ROWS_PER_LINE_PIXEL)
    font_size = _compute_font_size(canvas.height)
    for tracked in findings.objects:
        if tracked.status != "missing":
            color = get_track_color(tracked.id)
            canvas.draw_rectangle(tracked.box, color, thickness)
            distance = "" if tracked.distance is None else f"  {tracked.distance:.1f} m"
            label = _render_label(f"{tracked.id}{distance}", color, font_size)
            canvas.draw_sprite(label, *_position_label(label, tracked.box[:2], canvas.width))


@lru_cache(4)
def _render_zones(zones: Zones, width: int, height: int) -> SparseOverlay:
    """Rasterize the zones and lines with their names."""
    # The image holds BGRA. Pillow does not interpret the order of the color channels.
    image = PIL.Image.new("RGBA", (width, height))
    draw = ImageDraw.Draw(image)
    thickness = _compute_thickness(height, ROWS_PER_LINE_PIXEL)
    font_size = _compute_font_size(height)

    def draw_label(text: str, point: Point, color: BgrColor) -> None:
        label = _render_label(text, color, font_size)
        image.paste(PIL.Image.fromarray(label.bgr), _position_label(label, point, width))

    for polygons, color in (zones.ignored, IGNORED_ZONE_COLOR), (zones.watched, ZONE_COLOR):
        for name, vertices in polygons.items():
            draw.line([*vertices, vertices[0]], color, thickness)
            draw_label(name, min(vertices, key=sum), color)
    for name, (start, end) in zones.lines.items():
        draw.line([start, end], LINE_COLOR, thickness)
        draw.polygon(_make_arrowhead(start, end, font_size), LINE_COLOR)
        draw_label(name, start, LINE_COLOR)
    return SparseOverlay(np.asarray(image))


def _make_arrowhead(start: Point, end: Point, size: int) -> list[Point]:
    """Return a triangle at the midpoint of a counting line that points in the "in" direction."""
    scale = size / 2 / math.dist(start, end)
    dx, dy = scale * (end[0] - start[0]), scale * (end[1] - start[1])
    x, y = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2
    return [(x - dx, y - dy), (x + dx, y + dy), (x + 2 * dy, y - 2 * dx)]


def _position_label(label: Sprite, point: Point, image_width: int) -> tuple[int, int]:
    """Return the (left, top) that puts `label` above and right of `point`, within the image."""
    left = min(point[0], image_width - label.width)
    return round(max(0, left)), round(max(0, point[1] - label.height))


@lru_cache(256)
def _render_label(text: str, background_color: BgrColor, font_size: int) -> Sprite:
    font, margin = ImageFont.load_default(font_size), font_size // 4
    size = round(font.getlength(text)) + 2 * margin, font_size + margin
    image = PIL.Image.new("RGB", size, background_color)
    ImageDraw.Draw(image).text((margin, 0), text, (0, 0, 0), font)
    return Sprite(np.asarray(image))


def _compute_font_size(image_height: int) -> int:
    return max(MIN_FONT_SIZE, image_height // ROWS_PER_FONT_PIXEL)


def _compute_thickness(image_height: int, rows_per_pixel: int) -> int:
    return max(1, round(image_height / rows_per_pixel))
