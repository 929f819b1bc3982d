"""Clips of the product's own simulator, which has a different renderer and depth sensor."""

import numpy as np
import torch
from torch.nn import functional

from figureground import scenes
from training.clips import FOREGROUND, SHADOW, Clip, convert_to_yuv, pack_i420
from training.synthetic.scene import draw_times

_FPS = 30
_FIRST_SEED = 1000
"""The seeds below this one are left for evaluation."""


def make_simulator_clip(rng, frame_count, height, width):
    """Return a `Clip` of a random short scene, which is rendered larger and then downsampled."""
    name, seed = rng.choice(scenes.SHORT_SCENES), int(rng.integers(_FIRST_SEED, 2**31))
    scene = scenes.make(str(name), seed=seed, size=(2 * width, 2 * height), fps=_FPS)
    times = draw_times(rng, frame_count)
    times *= min(1, 0.95 * scene.duration / times[-1])
    start = rng.uniform(0, min(5, 0.98 * scene.duration - times[-1]))
    frames = [scene.frame(int(_FPS * (start + time))) for time in times]
    color, depth, truth = (
        torch.tensor(np.stack([getattr(frame, field) for frame in frames]).astype(np.float32))
        for field in ("color", "depth", "truth")
    )
    rgb = functional.avg_pool2d(color.permute(0, 3, 1, 2)[:, rng.permutation(3)], 2)
    valid, foreground, shadow = (
        functional.avg_pool2d(flags.float(), 2)
        for flags in (depth > 0, truth == FOREGROUND, truth == SHADOW)
    )
    has_depth = rng.flip(0.8)
    meters = has_depth * functional.avg_pool2d(depth, 2) / valid.clamp(min=0.25) / 1000
    labels = torch.where(foreground > 0.4, FOREGROUND, SHADOW * (shadow > 0.4)).byte()
    no, yes = (torch.full((frame_count,), flag) for flag in (False, True))
    return Clip(
        video=pack_i420(convert_to_yuv(rgb * rng.log_uniform(0.6, 1.1))),
        depth=meters.half(),
        labels=labels,
        illumination=torch.zeros_like(labels),
        intervals=torch.tensor(np.diff(times, prepend=0), dtype=torch.float),
        is_tampered=no,
        is_reset=no,
        is_primed=no,
        has_color=yes,
        has_depth=yes & has_depth,
        is_synthetic=yes,
    )
