"""Training clips cut from labeled video in the layout of changedetection.net."""

import math
import re
from typing import NamedTuple

import av
import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from training.clips import BACKGROUND, FOREGROUND, SHADOW, UNLABELED, Clip
from training.synthetic.scene import draw_times
from training.synthetic.sensor import apply_gamma, record_color


class Recording(NamedTuple):
    name: str
    fps: float
    rgb: torch.Tensor
    labels: torch.Tensor
    usable_indices: np.ndarray
    """The frames that have a mask, and those before the first mask."""


def load_recording(directory, device):
    if (directory / "input").is_dir():
        paths = sorted((directory / "input").glob("*.jpg"))
        fps, frames = 30.0, [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    else:
        with av.open(str(directory / "input.mp4")) as container:
            fps = float(container.streams.video[0].average_rate)
            frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    labels = np.full((len(frames), *frames[0].shape[:2]), UNLABELED, np.uint8)
    labeled_indices = []
    for path in (directory / "groundtruth").glob("*.png"):
        index = int(re.findall(r"\d+", path.stem)[-1]) - 1
        mask = np.asarray(Image.open(path).convert("L"))
        labels[index] = np.where(np.isin(mask, (BACKGROUND, SHADOW, FOREGROUND)), mask, UNLABELED)
        labeled_indices.append(index)
    return Recording(
        directory.name,
        fps,
        torch.as_tensor(np.stack(frames), device=device).permute(0, 3, 1, 2),
        torch.as_tensor(labels, device=device),
        np.union1d(labeled_indices, np.arange(min(labeled_indices))),
    )


def draw_frame_indices(rng, recording, times):
    """Return frames around a labeled one. Time runs either way, and reverses at the ends."""
    last = recording.usable_indices[-1]
    frame_rate = max(recording.fps * rng.log_uniform(0.6, 1.6), 1 / np.diff(times).min())
    positions = times * frame_rate
    if rng.flip(0.75):
        is_labeled = recording.labels[recording.usable_indices, ::16, ::16] != UNLABELED
        target = rng.choice(recording.usable_indices[is_labeled.flatten(1).any(1).cpu().numpy()])
        positions = (positions - positions[2 * len(times) // 3]) * rng.choice([-1, 1, 1]) + target
    positions = last - np.abs(positions % (2 * last) - last)
    return recording.usable_indices[np.searchsorted(recording.usable_indices, positions)]


def cut_clip(rng, recording, frame_count, height, width):
    """Return a random crop, with its scale, orientation, colors and noise augmented."""
    times = draw_times(rng, frame_count)
    if recording.fps < 2:
        times = np.arange(frame_count) / recording.fps
    indices = draw_frame_indices(rng, recording, times)
    source_height, source_width = recording.labels.shape[1:]
    scale = min(source_height / height, source_width / width) * rng.log_uniform(0.55, 1)
    crop_height, crop_width = (
        math.floor(side * scale * rng.uniform(0.88, 1)) for side in (height, width)
    )
    top = rng.integers(source_height - crop_height + 1)
    left = rng.integers(source_width - crop_width + 1)
    crop = np.s_[..., top : top + crop_height, left : left + crop_width]
    rgb = recording.rgb[crop][indices].float()
    rgb = functional.interpolate(rgb, (height, width), mode="bilinear", antialias=True)
    labels = recording.labels[crop][indices][:, None]
    labels = functional.interpolate(labels, (height, width), mode="nearest-exact")[:, 0]

    is_gray = rng.flip(0.1)
    saturation = 0 if is_gray else rng.log_uniform(0.5, 1.5)
    rgb = rgb[:, rng.permutation(3)] if rng.flip(0.5) else rgb
    rgb = rgb.mean(dim=1, keepdim=True).lerp(rgb, saturation).clamp(0, 255)
    log_gain = rng.normal(-0.1, 0.25) + rng.draw_optional(0.4, 0.01, 0.15) * rng.draw_process(
        times, 4
    )
    gain = rgb.new_tensor(np.exp(log_gain)).view(-1, 1, 1, 1)
    rgb = (gain * apply_gamma(rgb, rng.log_uniform(0.7, 1.4))).clamp(0, 255)
    no, yes = (torch.full((frame_count,), flag, device=rgb.device) for flag in (False, True))
    return Clip(
        video=record_color(rng, rgb, is_gray),
        depth=torch.zeros_like(labels, dtype=torch.half),
        labels=labels,
        illumination=torch.zeros_like(labels),
        intervals=torch.as_tensor(np.diff(times, prepend=0), dtype=torch.float, device=rgb.device),
        is_tampered=no,
        is_reset=no,
        is_primed=no,
        has_color=yes,
        has_depth=no,
        is_synthetic=no,
    )
