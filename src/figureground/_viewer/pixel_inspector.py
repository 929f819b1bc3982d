"""The payload of the page's pixel inspector, which explains how one pixel was classified."""

from typing import Any

import numpy as np

from figureground._backend.colorspace import convert_yuv_to_rgb
from figureground._subtractor import Subtractor
from figureground._viewer.session import Session
from figureground.errors import SettingError
from figureground.frame import Frame, Image, Planes


def inspect_pixel(session: Session, x: int, y: int) -> dict[str, Any]:
    """Return a pixel's label, score and Gaussians, and its value in the model's channels."""
    with session.lock:
        subtractor, (frame, mask, _, time) = session.subtractor, session.snapshot
        height, width = mask.shape
        if not (0 <= x < width and 0 <= y < height):
            raise SettingError(f"({x}, {y}) is outside the {width}×{height} frame")
        weights, means, variances, is_background, channels = subtractor.components()
        score = subtractor.score(frame)[y, x]
        is_in_ignored_zone = session.monitor.get_zones(mask.shape).is_ignored(x, y)
        channel_values = _convert_to_model_channels(subtractor, frame, x, y)
    roi = subtractor.settings.roi
    return {
        "x": x,
        "y": y,
        "frame": frame.index + 1,
        "time": time,
        "method": subtractor.method,
        "label": int(mask[y, x]),
        "score": float(score),
        "ignored": is_in_ignored_zone or (roi is not None and not roi[y, x]),
        "depth_is_relative": frame.depth_is_relative,
        "channels": channels,
        "value": [channel_values.get(name) for name in channels],
        "color": _compute_display_color(subtractor, channel_values),
        "components": [
            {
                "weight": float(weights[y, x, rank]),
                "background": bool(is_background[y, x, rank]),
                "means": means[y, x, rank].tolist(),
                "sigmas": np.sqrt(variances[y, x, rank]).tolist(),
                "color": _compute_display_color(
                    subtractor, dict(zip(channels, means[y, x, rank], strict=True))
                ),
            }
            for rank in np.flatnonzero(weights[y, x])
        ],
    }


def _convert_to_model_channels(
    subtractor: Subtractor, frame: Frame, x: int, y: int
) -> dict[str, float]:
    """Return a pixel's value in the color space of `subtractor`, without an invalid depth.

    The first mean of a new model equals its first observation, so a one-pixel model performs the
    conversion, and no method's color space is duplicated here.
    """
    settings = dict(subtractor.settings) | {"roi": None, "levels": subtractor.levels}
    pixel_subtractor = Subtractor(subtractor.method, **settings)
    pixel_subtractor.apply(_crop_to_pixel(frame, x, y))
    components = pixel_subtractor.components()
    channel_values = dict(zip(components.channels, components.means[0, 0, 0].tolist(), strict=True))
    if not channel_values.get("depth"):
        channel_values.pop("depth", None)
    return channel_values


def _crop_to_pixel(frame: Frame, x: int, y: int) -> Frame:
    """Return a 1×1 frame in the pixel format of `frame`."""
    window = np.s_[y : y + 1, x : x + 1]
    chroma_window = np.s_[y // 2 : y // 2 + 1, x // 2 : x // 2 + 1]
    color: Image | Planes | None
    if planes := frame.planes:
        color = planes._replace(
            y=planes.y[window], u=planes.u[chroma_window], v=planes.v[chroma_window]
        )
    else:
        color = None if frame.color is None else frame.color[window]
    return Frame(color=color, depth=None if frame.depth is None else frame.depth[window])


def _compute_display_color(subtractor: Subtractor, values: dict[str, float]) -> list[int] | None:
    """Convert channel values to 8-bit RGB, or return None if the model has only depth."""
    if "red" in values:
        rgb = np.array([values[name] for name in ("red", "green", "blue")])
    elif "luma" not in values:
        return None
    elif getattr(subtractor.settings, "chroma", None) == "normalized":
        rgb = np.full(3, values["luma"])
    else:
        rgb = convert_yuv_to_rgb(np.array([values[name] for name in ("luma", "u", "v")]))
    return [round(level) for level in rgb.clip(0, 255).tolist()]
